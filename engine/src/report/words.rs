//! Values as short text. What is cut off is counted.

use crate::language::Value;
use itertools::Itertools;
use pipe_chart::{counted, number};

/// The most items, and characters, that are shown of one value.
const ITEMS: usize = 6;
const CHARACTERS: usize = 240;

pub(super) fn clipped(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => {
            format!("{}… ({})", &text[..end], counted(text[end..].chars().count(), "more character"))
        }
        None => text.to_owned(),
    }
}

/// Numbers have six significant digits, and text has no quotes.
pub(super) fn plain(value: &Value) -> String {
    if let Value::Text(text) = value { clipped(text, CHARACTERS) } else { brief(value) }
}

/// Numbers have six significant digits.
pub(super) fn brief(value: &Value) -> String {
    clipped(&written(value, &number, 2), CHARACTERS)
}

/// Numbers have every digit.
pub(super) fn exact(value: &Value) -> String {
    clipped(&written(value, &|x| Value::Float(x).to_string(), 2), CHARACTERS)
}

fn written(value: &Value, float: &dyn Fn(f64) -> String, depth: usize) -> String {
    let inner = |item: &Value| written(item, float, depth - 1);
    match value {
        Value::Float(x) => float(*x),
        Value::List(items) if depth == 0 => format!("[{}]", counted(items.len(), "item")),
        Value::Table(table) if depth == 0 => format!("{{{}}}", counted(table.len(), "field")),
        Value::List(items) => format!("[{}]", some(items.iter().map(inner), ITEMS)),
        Value::Table(table) => {
            format!("{{{}}}", some(table.iter().map(|(key, item)| format!("{key}: {}", inner(item))), ITEMS))
        }
        other => other.to_string(),
    }
}

/// The first `most`, and the count of the rest.
pub(super) fn some(all: impl ExactSizeIterator<Item = impl std::fmt::Display>, most: usize) -> String {
    match (all.len().saturating_sub(most), all.take(most).join(", ")) {
        (0, shown) => shown,
        (more, shown) => format!("{shown} and {more} more"),
    }
}

/// The cell in a task's name, as in `seed=1`. It is empty for a task of no matrix.
pub(super) fn cell_of(task: &str) -> &str {
    task.split_once('[').and_then(|(_, cell)| cell.strip_suffix(']')).unwrap_or_default()
}
