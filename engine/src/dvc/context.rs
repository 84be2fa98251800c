//! DVC's `${…}`: the values in scope, the parameter that each comes from, and what a text becomes with them.

use super::Fallible;
use crate::language::{Table, Value, python_text};
use itertools::Itertools;
use std::sync::Arc;

/// The keys and indices that lead to a value.
pub type Steps = Vec<String>;

/// A stretch of a text.
pub enum Piece {
    Plain(String),
    Named(Steps, Value),
}

pub fn get<'a>(value: &'a Value, key: &str) -> Option<&'a Value> {
    match value {
        Value::Table(table) => table.get(key),
        Value::List(items) => {
            let index: isize = key.parse().ok()?;
            items.get(if index < 0 { items.len().checked_add_signed(index)? } else { index.unsigned_abs() })
        }
        _ => None,
    }
}

pub fn descend<'a>(value: &'a Value, steps: &[String]) -> Option<&'a Value> {
    steps.iter().try_fold(value, |value, step| get(value, step))
}

/// A list's items, nothing for no value, or the value alone.
pub fn items(value: Option<&Value>) -> &[Value] {
    match value {
        Some(Value::List(items)) => items,
        None | Some(Value::Null) => &[],
        Some(one) => std::slice::from_ref(one),
    }
}

pub fn fields(value: Option<&Value>) -> impl Iterator<Item = (&String, &Value)> {
    value
        .into_iter()
        .flat_map(|value| if let Value::Table(table) = value { Some(table.iter()) } else { None })
        .flatten()
}

/// Each value in `value` that is no table or list, with the steps to it after `at`.
pub fn leaves(at: Steps, value: &Value) -> Vec<(Steps, &Value)> {
    let below = |step: String, inner| leaves([at.clone(), vec![step]].concat(), inner);
    match value {
        Value::Table(table) => table.iter().flat_map(|(key, inner)| below(key.clone(), inner)).collect(),
        Value::List(items) => {
            items.iter().enumerate().flat_map(|(n, item)| below(n.to_string(), item)).collect()
        }
        leaf => vec![(at, leaf)],
    }
}

/// Lays `value` over the `key` of `table`, leaf by leaf.
pub fn merge(table: &mut Value, key: &str, value: &Value) {
    let Value::Table(table) = table else { return };
    let table = Arc::make_mut(table);
    match (table.get_mut(key), value) {
        (Some(inner @ Value::Table(_)), Value::Table(more)) => {
            more.iter().for_each(|(key, value)| merge(inner, key, value));
        }
        _ => drop(table.insert(key.to_owned(), value.clone())),
    }
}

/// A value that stands alone in a path or a name.
pub fn spell(value: &Value) -> Fallible<String> {
    python_text(value).ok_or_else(|| format!("{value} cannot be used inside a string; name one of its items"))
}

#[derive(Clone)]
pub struct Context {
    values: Value,
    bindings: Vec<Binding>,
}

/// A name that stands for a parameter of the manifest, or for a value in dvc.yaml itself.
#[derive(Clone)]
struct Binding {
    name: Steps,
    value: Value,
    parameter: Option<Steps>,
}

impl Context {
    pub fn new() -> Self {
        Self { values: Value::table(Table::default()), bindings: Vec::new() }
    }

    pub fn bind(&mut self, name: &[&str], value: &Value, parameter: Option<Steps>) {
        let Some((first, rest)) = name.split_first() else { return };
        let nest = |inner, key: &&str| Value::table(Table::from_iter([((*key).to_owned(), inner)]));
        merge(&mut self.values, first, &rest.iter().rev().fold(value.clone(), nest));
        let name = name.iter().map(|step| (*step).to_owned()).collect();
        self.bindings.push(Binding { name, value: value.clone(), parameter });
    }

    pub fn unbind(&mut self, name: &str) {
        if let Value::Table(values) = &mut self.values {
            Arc::make_mut(values).shift_remove(name);
        }
        self.bindings.retain(|binding| binding.name[0] != name);
    }

    /// The parameter that gives all of a name's value, if one does.
    pub fn parameter(&self, name: &[String]) -> Option<Steps> {
        let is_pieced_together =
            self.bindings.iter().any(|b| b.name.len() > name.len() && b.name.starts_with(name));
        self.origins(name).all_equal_value().ok().flatten().filter(|_| !is_pieced_together)
    }

    /// Every parameter that gives some of a name's value.
    pub fn parameters(&self, name: &[String]) -> Vec<Steps> {
        self.origins(name).flatten().collect()
    }

    fn origins(&self, name: &[String]) -> impl Iterator<Item = Option<Steps>> {
        self.bindings.iter().filter_map(move |binding| {
            let rest = match name.strip_prefix(&binding.name[..]) {
                Some(rest) => descend(&binding.value, rest).map(|_| rest)?,
                None => binding.name.starts_with(name).then_some(&[][..])?,
            };
            Some(binding.parameter.as_ref().map(|parameter| [parameter, rest].concat()))
        })
    }

    pub fn pieces(&self, text: &str) -> Fallible<Vec<Piece>> {
        let (mut pieces, mut plain, mut rest) = (Vec::new(), String::new(), text);
        while let Some((before, after)) = rest.split_once("${") {
            let closed = after.split_once('}').filter(|(name, _)| !name.contains('\n'));
            let Some((name, beyond)) = closed.filter(|_| !before.ends_with('\\')) else {
                plain.extend([before.strip_suffix('\\').unwrap_or(before), "${"]);
                rest = after;
                continue;
            };
            let steps = name.split(['.', '[', ']']).map(str::trim).filter(|step| !step.is_empty());
            let steps: Steps = steps.map(str::to_owned).collect();
            let value = descend(&self.values, &steps).filter(|_| !steps.is_empty()).ok_or_else(|| {
                format!("`${{{name}}}` is not in params.yaml or `vars`; for a shell's variable, write `\\${{{name}}}`")
            })?;
            pieces.push(Piece::Plain(std::mem::take(&mut plain) + before));
            pieces.push(Piece::Named(steps, value.clone()));
            rest = beyond;
        }
        pieces.push(Piece::Plain(plain + rest));
        pieces.retain(|piece| !matches!(piece, Piece::Plain(text) if text.is_empty()));
        Ok(pieces)
    }

    /// `value` with every name replaced, in keys too. Each parameter that was read is added to `read`.
    pub fn resolve(&self, value: &Value, read: &mut Vec<Steps>) -> Fallible<Value> {
        Ok(match value {
            Value::Text(text) => {
                let (pieces, mut spelled) = (self.pieces(text)?, String::new());
                for piece in &pieces {
                    match piece {
                        Piece::Plain(text) => spelled += text,
                        Piece::Named(name, value) => {
                            read.extend(self.parameters(name));
                            if pieces.len() == 1 {
                                return Ok(value.clone());
                            }
                            spelled += &spell(value)?;
                        }
                    }
                }
                Value::Text(spelled)
            }
            Value::List(items) => {
                Value::list(items.iter().map(|item| self.resolve(item, read)).try_collect()?)
            }
            Value::Table(table) => {
                let mut resolved = Table::default();
                for (key, value) in table.iter() {
                    let key = spell(&self.resolve(&Value::Text(key.clone()), read)?)?;
                    resolved.insert(key, self.resolve(value, read)?);
                }
                Value::table(resolved)
            }
            other => other.clone(),
        })
    }
}
