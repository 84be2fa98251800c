//! Whether two lists share an item, in linear time.
//!
//! The answer is that of comparing every pair with `==`, and so is the error where a pair cannot be compared.

use super::Value;
use super::eval::unsound;
use super::functions::equal;
use foldhash::{HashMap, HashSet};
use std::collections::BTreeMap;

pub(super) fn disjoint(left: &[Value], right: &[Value]) -> Result<bool, String> {
    let shape = Shape::of(right);
    if let Some(item) = left.iter().find(|item| shape.clashes(item)) {
        let shape = Shape::of(std::slice::from_ref(item));
        for other in right.iter().filter(|other| shape.clashes(other)) {
            equal(item, other)?;
        }
    }
    let known: HashSet<Identity> = right.iter().map(Identity::of).collect();
    Ok(!left.iter().any(|item| known.contains(&Identity::of(item))))
}

/// Values can be compared only within one of these.
#[derive(Clone, Copy, PartialEq)]
enum Sort {
    Bool,
    Number,
    Text,
    List,
    Table,
}

impl Sort {
    /// `None` for what cannot be compared with anything.
    fn of(value: &Value) -> Option<Self> {
        match value {
            _ if unsound(value).is_some() => None,
            Value::Null | Value::Huge(_) => None,
            Value::Bool(_) => Some(Self::Bool),
            Value::Int(_) | Value::Float(_) => Some(Self::Number),
            Value::Text(_) => Some(Self::Text),
            Value::List(_) => Some(Self::List),
            Value::Table(_) => Some(Self::Table),
        }
    }
}

/// Which sorts some values have, at the top and at each index and key inside them.
#[derive(Default)]
struct Shape<'a> {
    sorts: Sorts,
    items: Vec<Shape<'a>>,
    fields: HashMap<&'a str, Shape<'a>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Sorts {
    #[default]
    Empty,
    Only(Sort),
    /// Whatever is compared with these meets one that it cannot be compared with.
    Mixed,
}

impl<'a> Shape<'a> {
    fn of(values: &'a [Value]) -> Self {
        let mut shape = Self::default();
        values.iter().for_each(|value| shape.add(value));
        shape
    }

    fn add(&mut self, value: &'a Value) {
        self.sorts = match Sort::of(value) {
            Some(sort) if self.sorts == Sorts::Empty || self.sorts == Sorts::Only(sort) => Sorts::Only(sort),
            _ => Sorts::Mixed,
        };
        match value {
            Value::List(items) => {
                self.items.resize_with(self.items.len().max(items.len()), Self::default);
                self.items.iter_mut().zip(items.iter()).for_each(|(shape, item)| shape.add(item));
            }
            Value::Table(table) => {
                table.iter().for_each(|(key, field)| self.fields.entry(key).or_default().add(field));
            }
            _ => {}
        }
    }

    /// Whether comparing `value` with one of the values is an error.
    fn clashes(&self, value: &Value) -> bool {
        match (self.sorts, value) {
            (Sorts::Empty, _) => false,
            (Sorts::Mixed, _) => true,
            (Sorts::Only(sort), _) if Sort::of(value) != Some(sort) => true,
            (_, Value::List(items)) => {
                self.items.iter().zip(items.iter()).any(|(shape, item)| shape.clashes(item))
            }
            (_, Value::Table(table)) => table
                .iter()
                .any(|(key, field)| self.fields.get(key.as_str()).is_some_and(|shape| shape.clashes(field))),
            _ => false,
        }
    }
}

/// The same for equal values: 2 is 2.0, and a table's order does not count.
#[derive(PartialEq, Eq, Hash)]
enum Identity<'a> {
    /// Two of these never meet, since that is a clash.
    Incomparable,
    Bool(bool),
    Whole(i128),
    FloatBits(u64),
    Text(&'a str),
    List(Vec<Identity<'a>>),
    Table(BTreeMap<&'a str, Identity<'a>>),
}

impl<'a> Identity<'a> {
    fn of(value: &'a Value) -> Self {
        match value {
            Value::Null | Value::Huge(_) => Self::Incomparable,
            Value::Bool(flag) => Self::Bool(*flag),
            Value::Int(n) => Self::Whole(*n),
            Value::Float(x) => value.whole().map_or(Self::FloatBits(x.to_bits()), Self::Whole),
            Value::Text(text) => Self::Text(text),
            Value::List(items) => Self::List(items.iter().map(Self::of).collect()),
            Value::Table(table) => {
                Self::Table(table.iter().map(|(key, field)| (key.as_str(), Self::of(field))).collect())
            }
        }
    }
}
