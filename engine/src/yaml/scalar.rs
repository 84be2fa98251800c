//! What a scalar with no quotes means, and where the versions of YAML disagree about it.

use super::Keep;
use crate::language::Value;

/// By version 1.2, with the `_` and `0b` that Python's readers allow in numbers.
pub(super) fn resolve(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" => Value::Bool(true),
        "false" | "False" | "FALSE" => Value::Bool(false),
        _ => integer(text).or_else(|| float(text)).unwrap_or_else(|| Value::Text(text.to_owned())),
    }
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['-', '+']).unwrap_or(text)
}

pub(super) fn integer(text: &str) -> Option<Value> {
    let body = unsigned(text);
    let (radix, digits) = match body.split_at_checked(2) {
        Some(("0x", digits)) => (16, digits),
        Some(("0o", digits)) => (8, digits),
        Some(("0b", digits)) => (2, digits),
        _ => (10, body),
    };
    let digits = digits.replace('_', "");
    if body.starts_with('_') || digits.is_empty() || !digits.chars().all(|c| c.is_digit(radix)) {
        return None;
    }
    let sign = if text.starts_with('-') { "-" } else { "" };
    Some(match u128::from_str_radix(&digits, radix) {
        Ok(size) => Value::from_digits(&format!("{sign}{size}")),
        Err(_) => Value::Huge(text.to_owned()),
    })
}

pub(super) fn float(text: &str) -> Option<Value> {
    let number = match unsigned(text) {
        ".inf" | ".Inf" | ".INF" if text.starts_with('-') => f64::NEG_INFINITY,
        ".inf" | ".Inf" | ".INF" => f64::INFINITY,
        ".nan" | ".NaN" | ".NAN" if text.starts_with('.') => f64::NAN,
        body if body.starts_with(|c: char| c.is_ascii_digit() || c == '.') => {
            let (digits, power) = text.split_at(text.find(['e', 'E']).unwrap_or(text.len()));
            (digits.replace('_', "") + power).parse().ok()?
        }
        _ => return None,
    };
    Some(Value::Float(number))
}

/// Whether version 1.1 reads it otherwise: as a boolean, a date, or a number in base 8 or 60.
pub(super) fn is_ambiguous(text: &str) -> bool {
    const BOOLEANS: [&str; 12] =
        ["yes", "Yes", "YES", "no", "No", "NO", "on", "On", "ON", "off", "Off", "OFF"];
    let is_made_of = |others: &str| {
        let body = unsigned(text);
        body.starts_with(|c: char| c.is_ascii_digit())
            && body.chars().all(|c| c.is_ascii_digit() || others.contains(c))
    };
    let is_octal = is_made_of("_") && unsigned(text).len() > 1 && unsigned(text).starts_with('0');
    let is_base_60 = is_made_of("_:.") && text.contains(':') && !text.ends_with(':');
    let is_date = is_made_of("-+:. TtZ")
        && text.find('-') == Some(4)
        && text.len() >= 10
        && text.matches('-').count() >= 2
        && !text.contains(": ")
        && !text.ends_with([':', ' ']);
    BOOLEANS.contains(&text) || is_octal || is_base_60 || is_date
}

/// How to write `value` with no quotes, where a file had `old` and spelled it `spelled`.
pub(super) fn spelling(value: &Value, old: &Value, spelled: &str, keep: Keep) -> Option<String> {
    // As text, so that NaN equals itself and 1 does not equal 1.0.
    if value.to_string() == old.to_string() {
        return (keep == Keep::All || is_ambiguous(spelled)).then(|| spelled.to_owned());
    }
    // After `--set augment=no` in the place of `yes`, quotes would make it true in Python.
    let Value::Text(text) = value else { return None };
    let is_alike = is_ambiguous(text) || matches!(resolve(text), Value::Bool(_));
    (is_ambiguous(spelled) && is_alike).then(|| text.clone())
}
