//! The values of parameters, expressions and reports. Unlike JSON's, they may be non-finite.

use indexmap::IndexMap;
use itertools::Itertools;
use serde::{Serialize, Serializer};
use std::fmt;
use std::sync::Arc;

pub(crate) type Table = IndexMap<String, Value, foldhash::fast::RandomState>;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    Null,
    Bool(bool),
    /// At most 2^64 either way.
    Int(i128),
    /// The digits of a larger integer. A report may hold one, but nothing compares or computes with it.
    Huge(String),
    Float(f64),
    Text(String),
    List(Arc<Vec<Value>>),
    Table(Arc<Table>),
}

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
            Self::Huge(_) => "an integer beyond 2^64",
            Self::Float(_) => "a number",
            Self::Text(_) => "text",
            Self::List(_) => "a list",
            Self::Table(_) => "a table",
        }
    }

    /// The nearest float.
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

    /// The inverse of [`Value::leaves`], from each leaf as JSON.
    pub fn from_leaves(leaves: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Self {
        let mut table = Table::default();
        for (path, json) in leaves {
            let leaf = Self::parse_json(json.as_ref().as_bytes()).unwrap_or(Self::Null);
            Self::put_leaf(&mut table, path.as_ref(), leaf);
        }
        Self::table(table)
    }

    /// Where a step of the dotted `path` is taken, or is no plain name, the rest stays one key.
    pub fn put_leaf(mut table: &mut Table, mut path: &str, leaf: Value) {
        for _ in 0..32 {
            let Some((step, rest)) = path.split_once('.') else { break };
            if step.contains('[') || table.get(step).is_some_and(|taken| !matches!(taken, Self::Table(_))) {
                break;
            }
            let inner = table.entry(step.to_owned()).or_insert_with(|| Self::table(Table::default()));
            let Self::Table(inner) = inner else { return };
            (table, path) = (Arc::make_mut(inner), rest);
        }
        table.insert(path.to_owned(), leaf);
    }

    /// Strict JSON, in which a non-finite number is the text that Python writes for it. So is an integer
    /// that neither 64 bits nor a float can hold.
    pub fn to_json(&self) -> serde_json::Value {
        match self {
            Self::Null => serde_json::Value::Null,
            Self::Bool(flag) => (*flag).into(),
            Self::Int(n) => match serde_json::Number::from_i128(*n) {
                Some(number) => number.into(),
                None if *n as f64 as i128 == *n => (*n as f64).into(),
                None => n.to_string().into(),
            },
            // No verdict rests on its digits, and decisions have always recorded it so.
            Self::Huge(digits) => digits.parse::<f64>().ok().into(),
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
            Self::Huge(digits) => f.write_str(digits),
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
            Self::Int(n) => match i64::try_from(*n) {
                Ok(n) => n.serialize(serializer),
                Err(_) => n.serialize(serializer),
            },
            Self::Huge(digits) => digits.serialize(serializer),
            Self::Float(x) => x.serialize(serializer),
            Self::Text(text) => text.serialize(serializer),
            Self::List(items) => items.serialize(serializer),
            Self::Table(table) => table.serialize(serializer),
        }
    }
}
