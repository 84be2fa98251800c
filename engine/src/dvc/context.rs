//! DVC's `${…}`: the values in scope, and what a text becomes with them.

use crate::language::{Table, Value};
use itertools::Itertools;
use std::sync::Arc;

pub type Fallible<T> = Result<T, String>;

/// A stretch of a text.
pub enum Piece {
    Plain(String),
    /// The steps of a name, and its value.
    Named(Vec<String>, Value),
}

pub fn get<'a>(value: &'a Value, key: &str) -> Option<&'a Value> {
    match value {
        Value::Table(table) => table.get(key),
        Value::List(items) => items.get(key.parse::<usize>().ok()?),
        _ => None,
    }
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

/// Lays `more` over `table`, leaf by leaf.
pub fn merge(table: &mut Table, more: &Value) {
    for (key, value) in fields(Some(more)) {
        match (table.get_mut(key), value) {
            (Some(Value::Table(inner)), Value::Table(_)) => merge(Arc::make_mut(inner), value),
            _ => drop(table.insert(key.clone(), value.clone())),
        }
    }
}

pub fn pieces(text: &str, scope: &Value) -> Fallible<Vec<Piece>> {
    let (mut pieces, mut rest) = (Vec::new(), text);
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('\\') {
            pieces.push(Piece::Plain(format!("{before}${{")));
            rest = after;
            continue;
        }
        let (name, after) =
            after.split_once('}').ok_or_else(|| format!("`${{` is not closed in `{text}`"))?;
        let steps: Vec<String> =
            name.trim().split(['.', '[', ']']).filter(|step| !step.is_empty()).map(str::to_owned).collect();
        let value = steps.iter().try_fold(scope, |value, step| get(value, step));
        let value = value.ok_or_else(|| format!("`${{{name}}}` is not in params.yaml or `vars`"))?;
        pieces.extend([Piece::Plain(before.to_owned()), Piece::Named(steps, value.clone())]);
        rest = after;
    }
    pieces.push(Piece::Plain(rest.to_owned()));
    pieces.retain(|piece| !matches!(piece, Piece::Plain(text) if text.is_empty()));
    Ok(pieces)
}

/// A value as DVC writes it into a text. A table becomes options, as for argparse.
pub fn spell(value: &Value) -> Fallible<String> {
    let word = |value: &Value| {
        let text = value.scalar().ok_or_else(|| format!("{value} cannot stand in a command"))?;
        Ok::<_, String>(shlex::try_quote(&text).map_err(|error| error.to_string())?.into_owned())
    };
    match value {
        Value::Table(_) => {
            let mut options = Vec::new();
            value.leaves("", &mut |name, value| match value {
                Value::Bool(set) => options.extend(set.then(|| Ok(format!("--{name}")))),
                Value::List(items) => options.push(
                    items
                        .iter()
                        .map(word)
                        .collect::<Fallible<Vec<_>>>()
                        .map(|words| format!("--{name} {}", words.join(" "))),
                ),
                Value::Null => options.push(Ok(format!("--{name} None"))),
                _ => options.push(word(value).map(|word| format!("--{name} {word}"))),
            });
            Ok(options.into_iter().collect::<Fallible<Vec<_>>>()?.join(" "))
        }
        Value::Null => Ok("None".to_owned()),
        _ => value.scalar().ok_or_else(|| format!("the list {value} cannot stand in a text")),
    }
}

/// `value` with every name replaced, in keys too. Each name that was read is given to `used`.
pub fn resolve(value: &Value, scope: &Value, used: &mut dyn FnMut(String)) -> Fallible<Value> {
    Ok(match value {
        Value::Text(text) => {
            let pieces = pieces(text, scope)?;
            let mut spelt = String::new();
            for piece in &pieces {
                match piece {
                    Piece::Plain(text) => spelt += text,
                    Piece::Named(steps, value) => {
                        used(steps.join("."));
                        if pieces.len() == 1 {
                            return Ok(value.clone());
                        }
                        spelt += &spell(value)?;
                    }
                }
            }
            Value::Text(spelt)
        }
        Value::List(items) => Value::list(items.iter().map(|item| resolve(item, scope, used)).try_collect()?),
        Value::Table(table) => {
            let mut resolved = Table::default();
            for (key, value) in table.iter() {
                resolved.insert(
                    spell(&resolve(&Value::Text(key.clone()), scope, used)?)?,
                    resolve(value, scope, used)?,
                );
            }
            Value::table(resolved)
        }
        other => other.clone(),
    })
}
