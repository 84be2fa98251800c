//! The values of parameters, expressions and reports. Unlike JSON's, they may be non-finite.

use indexmap::IndexMap;
use itertools::Itertools;
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::fmt;
use std::sync::Arc;

pub(crate) type Table = IndexMap<String, Value, foldhash::fast::RandomState>;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(String),
    List(Arc<Vec<Value>>),
    Table(Arc<Table>),
}

/// Python writes these bare. They are handed to the JSON parser as strings that begin with a NUL.
const NON_FINITE: [(&str, f64); 3] =
    [("NaN", f64::NAN), ("Infinity", f64::INFINITY), ("-Infinity", f64::NEG_INFINITY)];

impl Value {
    pub fn list(items: Vec<Value>) -> Self {
        Self::List(Arc::new(items))
    }

    pub fn table(table: Table) -> Self {
        Self::Table(Arc::new(table))
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "a boolean",
            Self::Int(_) => "an integer",
            Self::Float(_) => "a number",
            Self::Text(_) => "text",
            Self::List(_) => "a list",
            Self::Table(_) => "a table",
        }
    }

    pub fn number(&self) -> Option<f64> {
        match *self {
            Self::Int(n) => Some(n as f64),
            Self::Float(x) => Some(x),
            _ => None,
        }
    }

    /// The text that a template gives for a boolean, number or text. It enters keys.
    pub fn scalar(&self) -> Option<String> {
        match self {
            Self::Text(text) => Some(text.clone()),
            Self::Bool(_) | Self::Int(_) | Self::Float(_) => Some(self.to_string()),
            _ => None,
        }
    }

    /// Every value that is not a table with entries, by its dotted path.
    pub fn leaves(&self, path: &str, found: &mut impl FnMut(&str, &Value)) {
        match self {
            Self::Table(table) if !table.is_empty() => {
                for (key, value) in table.iter() {
                    value.leaves(&if path.is_empty() { key.clone() } else { format!("{path}.{key}") }, found);
                }
            }
            leaf => found(path, leaf),
        }
    }

    /// Reads JSON as Python writes it, with `NaN` and `Infinity`.
    pub fn parse_json(bytes: &[u8]) -> Result<Self, String> {
        let text = encoding_rs::UTF_8.decode(bytes).0;
        let (mut strict, mut rest) = (Vec::with_capacity(text.len()), text.as_bytes());
        let mut quoted = false;
        while let Some(&byte) = rest.first() {
            let word = NON_FINITE.iter().find(|(word, _)| !quoted && rest.starts_with(word.as_bytes()));
            let length =
                word.map_or(if byte == b'\\' { rest.len().min(2) } else { 1 }, |(word, _)| word.len());
            match word {
                Some((word, _)) => strict.extend(format!("\"\\u0000{word}\"").bytes()),
                None => strict.extend(&rest[..length]),
            }
            quoted ^= byte == b'"';
            rest = &rest[length..];
        }
        serde_json::from_slice(&strict).map_err(|error| error.to_string())
    }

    /// Strict JSON, in which a non-finite number is the text that Python writes for it.
    pub fn to_json(&self) -> serde_json::Value {
        match self {
            Self::Null => serde_json::Value::Null,
            Self::Bool(flag) => (*flag).into(),
            Self::Int(n) => (*n).into(),
            Self::Float(x) if x.is_finite() => (*x).into(),
            Self::Float(_) => self.to_string().into(),
            Self::Text(text) => text.as_str().into(),
            Self::List(items) => items.iter().map(Self::to_json).collect(),
            Self::Table(table) => table.iter().map(|(key, value)| (key.clone(), value.to_json())).collect(),
        }
    }
}

/// JSON as Python writes it, which [`Value::parse_json`] reads back.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quote = |text: &str| serde_json::Value::from(text);
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(flag) => flag.fmt(f),
            Self::Int(n) => n.fmt(f),
            Self::Float(x) if x.is_nan() => f.write_str("NaN"),
            Self::Float(x) if x.is_infinite() => f.write_str(if *x > 0.0 { "Infinity" } else { "-Infinity" }),
            Self::Float(x) if *x == 0.0 || (1e-4..1e16).contains(&x.abs()) => {
                write!(f, "{x}{}", if x.fract() == 0.0 { ".0" } else { "" })
            }
            Self::Float(x) => {
                let text = format!("{x:e}");
                let (digits, power) = text.split_once('e').ok_or(fmt::Error)?;
                write!(f, "{digits}e{:+03}", power.parse::<i32>().map_err(|_| fmt::Error)?)
            }
            Self::Text(text) => quote(text).fmt(f),
            Self::List(items) => write!(f, "[{}]", items.iter().format(", ")),
            Self::Table(table) => {
                write!(
                    f,
                    "{{{}}}",
                    table.iter().map(|(key, value)| format!("{}: {value}", quote(key))).format(", ")
                )
            }
        }
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_none(),
            Self::Bool(flag) => flag.serialize(serializer),
            Self::Int(n) => n.serialize(serializer),
            Self::Float(x) => x.serialize(serializer),
            Self::Text(text) => text.serialize(serializer),
            Self::List(items) => items.serialize(serializer),
            Self::Table(table) => table.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Any)
    }
}

struct Any;

impl<'de> Visitor<'de> for Any {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(Value::Bool(flag))
    }

    fn visit_i64<E>(self, n: i64) -> Result<Value, E> {
        Ok(Value::Int(n))
    }

    fn visit_u64<E>(self, n: u64) -> Result<Value, E> {
        Ok(i64::try_from(n).map_or(Value::Float(n as f64), Value::Int))
    }

    fn visit_f64<E>(self, x: f64) -> Result<Value, E> {
        Ok(Value::Float(x))
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        let marked = NON_FINITE.iter().find(|(word, _)| text.strip_prefix('\0') == Some(word));
        Ok(marked.map_or_else(|| Value::Text(text.to_owned()), |(_, x)| Value::Float(*x)))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| sequence.next_element().transpose()).try_collect().map(Value::list)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).try_collect().map(Value::table)
    }
}
