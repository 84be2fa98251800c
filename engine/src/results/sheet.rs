//! Rows as a flat table.

use super::row::{OWN_NAMES, parsed};
use super::{Results, Row};
use crate::language::Value;
use indexmap::IndexMap;
use rayon::prelude::*;
use serde::{Serialize, Serializer};
use std::fmt;

/// How many rows are flattened at once, which bounds memory.
const BATCH: usize = 2048;

#[derive(Clone, Debug, PartialEq)]
pub enum Datum {
    Missing,
    Integer(i64),
    Number(f64),
    Text(Box<str>),
}

impl From<&Value> for Datum {
    fn from(value: &Value) -> Self {
        let text = || Self::Text(value.to_string().into());
        match value {
            Value::Null => Self::Missing,
            Value::Int(n) => i64::try_from(*n).map_or_else(|_| text(), Self::Integer),
            Value::Float(x) => Self::Number(*x),
            Value::Text(text) => Self::Text(text.as_str().into()),
            _ => text(),
        }
    }
}

/// With every digit.
impl fmt::Display for Datum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing => Ok(()),
            Self::Integer(n) => n.fmt(f),
            Self::Number(x) => Value::Float(*x).fmt(f),
            Self::Text(text) => f.write_str(text),
        }
    }
}

impl Serialize for Datum {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Missing => serializer.serialize_none(),
            Self::Integer(n) => serializer.serialize_i64(*n),
            Self::Number(x) if x.is_finite() => serializer.serialize_f64(*x),
            other => serializer.collect_str(other),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// `key`, `task`, `status`, `started`, `seconds`, `commit`, and `n` of a pool.
    Fact,
    /// A parameter or an axis.
    Setting,
    Value,
}

#[derive(Clone, Debug, Serialize)]
pub struct Heading {
    pub name: String,
    pub role: Role,
    /// Whether any two rows differ in it.
    pub varies: bool,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Sheet {
    pub columns: Vec<Heading>,
    pub rows: Vec<Vec<Datum>>,
}

struct Entry {
    name: String,
    role: Role,
    datum: Datum,
}

/// Each leaf, under the expression that reads it.
fn flatten(name: String, value: &Value, role: Role, entries: &mut Vec<Entry>) {
    let Value::Table(table) = value else { return entries.push(Entry { name, role, datum: value.into() }) };
    for (key, inner) in table.iter() {
        let is_plain = key.starts_with(|c: char| !c.is_ascii_digit())
            && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let path = if is_plain {
            [&name, ".", key].concat()
        } else {
            format!("{name}[{}]", Value::Text(key.clone()))
        };
        flatten(path, inner, role, entries);
    }
}

fn entries(row: &Row) -> Vec<Entry> {
    let text = |text: &str| Datum::Text(text.into());
    let facts = [
        ("key", text(&row.key.hex())),
        ("task", text(&row.task)),
        ("status", text(row.status.word())),
        ("started", text(&row.started)),
        ("seconds", Datum::Number(row.seconds)),
        ("commit", row.commit.as_deref().map_or(Datum::Missing, text)),
    ];
    let count = (!row.pooled.is_empty()).then_some(("n", Datum::Integer(row.pooled.len() as i64)));
    let mut entries = Vec::with_capacity(64);
    entries.extend(facts.into_iter().chain(count).map(|(name, datum)| Entry {
        name: name.to_owned(),
        role: Role::Fact,
        datum,
    }));
    if !row.columns.is_empty() {
        row.columns
            .iter()
            .for_each(|(name, value)| flatten(name.to_string(), value, Role::Value, &mut entries));
    }
    flatten("params".to_owned(), &parsed(&row.params), Role::Setting, &mut entries);
    flatten("matrix".to_owned(), &parsed(&row.matrix), Role::Setting, &mut entries);
    if let (true, Value::Table(outputs)) = (row.columns.is_empty(), row.value_table()) {
        for (name, value) in outputs.iter() {
            let is_taken = OWN_NAMES.contains(&name.as_str()) || name == "started" || name == "n";
            flatten(
                if is_taken { format!("outputs.{name}") } else { name.clone() },
                value,
                Role::Value,
                &mut entries,
            );
        }
    }
    entries
}

impl Results {
    /// Facts, then settings, then the query's columns or else all values. A column of the query that is also a
    /// fact or a setting comes once, as a value.
    pub fn sheet(&self) -> Sheet {
        let mut roles = IndexMap::<String, Role, foldhash::fast::RandomState>::default();
        let mut rows = Vec::with_capacity(self.rows.len());
        for batch in self.rows.chunks(BATCH) {
            for entries in batch.par_iter().map(entries).collect::<Vec<_>>() {
                let mut cells = vec![Datum::Missing; roles.len()];
                for Entry { name, role, datum } in entries {
                    let column = roles.entry(name);
                    let index = column.index();
                    let known = column.or_insert(role);
                    *known = role.max(*known);
                    cells.resize(roles.len(), Datum::Missing);
                    cells[index] = datum;
                }
                rows.push(cells);
            }
        }
        let mut order: Vec<usize> = (0..roles.len()).collect();
        order.sort_by_key(|&index| roles[index]);
        rows.par_iter_mut().for_each(|cells| {
            let mut take = |index| cells.get_mut(index).map(|cell| std::mem::replace(cell, Datum::Missing));
            *cells = order.iter().map(|&index| take(index).unwrap_or(Datum::Missing)).collect();
        });
        let heading = |(place, &index): (usize, &usize)| {
            let (name, &role) = roles.get_index(index).expect("the order is of these columns");
            Heading { name: name.clone(), role, varies: rows.iter().any(|row| row[place] != rows[0][place]) }
        };
        Sheet { columns: order.iter().enumerate().map(heading).collect(), rows }
    }
}
