//! Exact integers: their limit, and how they compare with floats.

use super::Value;
use std::cmp::Ordering;

/// The largest integer, of either sign.
const LIMIT: u128 = 1 << 64;

pub(crate) const TOO_LARGE: &str =
    "this integer is beyond 2^64; write it as text, or as a float such as 1e20";

impl Value {
    /// `None` beyond the limit.
    pub fn integer(n: i128) -> Option<Self> {
        (n.unsigned_abs() <= LIMIT).then_some(Self::Int(n))
    }

    /// `digits` may have a sign, and any length.
    pub fn from_digits(digits: &str) -> Self {
        digits.parse().ok().and_then(Self::integer).unwrap_or_else(|| Self::Huge(digits.to_owned()))
    }

    /// The integer that it equals, whether it is an integer or a float.
    pub fn whole(&self) -> Option<i128> {
        match *self {
            Self::Int(n) => Some(n),
            Self::Float(x) if x.fract() == 0.0 && x.abs() < i128::MAX as f64 => Some(x as i128),
            _ => None,
        }
    }

    /// Orders two numbers exactly.
    pub fn order_numbers(&self, other: &Self) -> Option<Ordering> {
        match (self.whole(), other.whole()) {
            (Some(a), Some(b)) => Some(a.cmp(&b)),
            // One has a fraction or is beyond every integer, so rounding the other cannot change the order.
            _ => self.number()?.partial_cmp(&other.number()?),
        }
    }

    /// Whether it is the number that `text` gives, in any spelling.
    pub fn is_spelled(&self, text: &str) -> bool {
        let spelled = text.parse().map(Self::Int).or_else(|_| text.parse().map(Self::Float));
        spelled.is_ok_and(|spelled| self.order_numbers(&spelled) == Some(Ordering::Equal))
    }

    /// The first integer in it that is beyond the limit.
    pub fn find_huge(&self) -> Option<&Self> {
        match self {
            Self::Huge(_) => Some(self),
            Self::List(items) => items.iter().find_map(Self::find_huge),
            Self::Table(table) => table.values().find_map(Self::find_huge),
            _ => None,
        }
    }
}

/// A decision as format 1 wrote it, where an integer above 2^63 was recorded as the nearest float. Only the
/// recorded values change, so a verdict that rested on the rounding is not given again.
pub(crate) fn with_rounded_integers(decision: &[u8]) -> Vec<u8> {
    fn round(value: &mut serde_json::Value) {
        match value {
            serde_json::Value::Array(items) => items.iter_mut().for_each(round),
            serde_json::Value::Object(fields) => fields.values_mut().for_each(round),
            _ if value.is_u64() && !value.is_i64() => *value = value.as_f64().into(),
            _ => {}
        }
    }
    let Ok(mut document) = serde_json::from_slice(decision) else { return decision.to_vec() };
    round(&mut document);
    format!("{document:#}\n").into_bytes()
}
