//! YAML, for `params_from`, `write` and DVC's files.
//!
//! `pipe` reads version 1.2, as DVC does. Most scripts read 1.1, in which a bare `no` is false and `010` is 8.
//! So a [`Node`] remembers how each scalar was spelled, and a task is handed that spelling.

mod read;
mod scalar;
#[cfg(test)]
mod tests;
mod write;

pub(crate) use read::{read, read_as_first_released};
pub(crate) use write::write;

use crate::language::Value;
use indexmap::IndexMap;

#[derive(Clone, Debug)]
pub(crate) enum Node {
    Scalar {
        value: Value,
        /// Its text, where it stands with no quotes and no tag.
        bare: Option<String>,
    },
    List(Vec<Node>),
    Table(IndexMap<String, Entry>),
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    is_key_bare: bool,
    node: Node,
}

/// Which of a file's spellings to take over.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Keep {
    All,
    /// Those whose meaning [`write`] would otherwise change.
    Ambiguous,
}

impl Node {
    /// With no spelling of its own.
    pub fn of(value: &Value) -> Self {
        match value {
            Value::List(items) => Self::List(items.iter().map(Self::of).collect()),
            Value::Table(table) => {
                Self::table(table.iter().map(|(key, value)| (key.clone(), Self::of(value))))
            }
            scalar => Self::Scalar { value: scalar.clone(), bare: None },
        }
    }

    pub fn table(entries: impl IntoIterator<Item = (String, Self)>) -> Self {
        Self::Table(
            entries.into_iter().map(|(key, node)| (key, Entry { is_key_bare: false, node })).collect(),
        )
    }

    pub fn value(&self) -> Value {
        match self {
            Self::Scalar { value, .. } => value.clone(),
            Self::List(items) => Value::list(items.iter().map(Self::value).collect()),
            Self::Table(table) => {
                Value::table(table.iter().map(|(key, entry)| (key.clone(), entry.node.value())).collect())
            }
        }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        let Self::Table(table) = self else { return None };
        table.get(key).map(|entry| &entry.node)
    }

    /// Spells each key and value as `original` does in the same place, unless the value has changed since.
    pub fn spell_as(&mut self, original: &Self, keep: Keep) {
        match (self, original) {
            (Self::Table(table), Self::Table(originals)) => {
                for (key, entry) in table {
                    let Some(original) = originals.get(key) else { continue };
                    let is_text =
                        matches!(scalar::resolve(key), Value::Text(_)) && !scalar::is_ambiguous(key);
                    entry.is_key_bare = original.is_key_bare && (keep == Keep::All || !is_text);
                    entry.node.spell_as(&original.node, keep);
                }
            }
            (Self::List(items), Self::List(originals)) => {
                // An item beyond the end is spelled like the last.
                let originals = originals.iter().chain(originals.last().into_iter().cycle());
                items.iter_mut().zip(originals).for_each(|(item, original)| item.spell_as(original, keep));
            }
            (Self::Scalar { value, bare }, Self::Scalar { value: old, bare: spelling }) => {
                *bare = spelling.as_deref().and_then(|spelling| scalar::spelling(value, old, spelling, keep));
            }
            _ => {}
        }
    }
}
