//! Writing YAML. Its bytes enter keys, so they are ours to pin: a library's would change with its releases.

use super::{Entry, Node};
use crate::language::Value;
use itertools::Itertools;

/// What has no spelling of its own is written so that versions 1.1 and 1.2 read it alike.
pub(crate) fn write(node: &Node) -> String {
    let table = match node {
        Node::Table(table) if !table.is_empty() => table,
        _ => return inline(node, Place::Block) + "\n",
    };
    let mut text = String::new();
    for (name, entry) in table {
        text += &format!("{}:", key(name, entry, Place::Block));
        match &entry.node {
            Node::Table(inner) if !inner.is_empty() => {
                write(&entry.node).lines().for_each(|line| text += &format!("\n  {line}"));
            }
            node => text += &format!(" {}", inline(node, Place::Block)),
        }
        text.push('\n');
    }
    text
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Block,
    /// In `[…]` or `{…}`.
    Flow,
}

impl Place {
    /// Whether a scalar that stood bare somewhere can do so here.
    fn takes(self, bare: &str) -> bool {
        let is_flow_syntax = bare.contains([',', '[', ']', '{', '}', '?']) || bare.starts_with(':');
        let is_block_syntax = bare.contains('\n') || bare.ends_with(':') || matches!(bare, "" | "-" | "?");
        !(is_block_syntax || self == Self::Flow && is_flow_syntax)
    }
}

fn key(name: &str, entry: &Entry, place: Place) -> String {
    if entry.is_key_bare && place.takes(name) { name.to_owned() } else { scalar_text(name) }
}

fn inline(node: &Node, place: Place) -> String {
    match node {
        Node::Scalar { bare: Some(bare), .. } if place.takes(bare) => bare.clone(),
        Node::Scalar { value, .. } => scalar(value),
        Node::List(items) => format!("[{}]", items.iter().map(|item| inline(item, Place::Flow)).join(", ")),
        Node::Table(table) => {
            let mut entries = table.iter().map(|(name, entry)| {
                format!("{}: {}", key(name, entry, Place::Flow), inline(&entry.node, Place::Flow))
            });
            format!("{{{}}}", entries.join(", "))
        }
    }
}

fn scalar(value: &Value) -> String {
    match value {
        Value::Text(text) => scalar_text(text),
        Value::Float(x) if x.is_nan() => ".nan".to_owned(),
        Value::Float(x) if x.is_infinite() => if *x > 0.0 { ".inf" } else { "-.inf" }.to_owned(),
        // PyYAML reads `1e-05` as text.
        Value::Float(_) if !value.to_string().contains('.') => value.to_string().replace('e', ".0e"),
        other => other.to_string(),
    }
}

fn scalar_text(text: &str) -> String {
    let word = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-./".contains(&byte));
    let reserved = ["null", "true", "false", "yes", "no", "on", "off", "y", "n", "nan", "inf", "infinity"];
    let plain = word && !reserved.contains(&text.to_lowercase().as_str());
    if plain { text.to_owned() } else { serde_json::Value::from(text).to_string() }
}
