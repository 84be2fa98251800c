//! From a parser's events to a [`Node`], with aliases and `<<` written out.

use super::{Entry, Node, scalar};
use crate::language::Value;
use base64::prelude::{BASE64_STANDARD, Engine};
use foldhash::HashMap;
use indexmap::IndexMap;
use serde_saphyr::granit_parser::{Event, Parser, StrInput, Tag};

const DEPTH: usize = 128;
/// How much aliases may add, counting each value as 64 bytes and its text.
const ALIASED_BYTES: usize = 128 << 20;

pub(crate) fn read(text: &str) -> Result<Node, String> {
    let mut reader =
        Reader { parser: Parser::new_from_str(text), anchors: HashMap::default(), aliased: 0, line: 1 };
    let mut document = None;
    loop {
        match reader.next()? {
            Event::StreamEnd { .. } => return Ok(document.unwrap_or(Node::of(&Value::Null))),
            Event::DocumentStart { .. } if document.is_some() => {
                return Err(reader.error("a second document starts here; give each a file of its own"));
            }
            event if event.is_node() => document = Some(reader.node(event, 0)?),
            _ => {}
        }
    }
}

/// The reading that older seals were made with, in which `07` is a float and `.inf` an error.
pub(crate) fn read_as_first_released(text: &str) -> Result<Value, String> {
    let mut options = serde_saphyr::Options::default();
    options.strict_booleans = true;
    options.with_snippet = false;
    serde_saphyr::from_str_with_options(text, options).map_err(|error| error.to_string())
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Node>,
    aliased: usize,
    /// Of the last event.
    line: usize,
}

impl<'a> Reader<'a> {
    fn error(&self, message: &str) -> String {
        format!("line {}: {message}", self.line)
    }

    fn next(&mut self) -> Result<Event<'a>, String> {
        loop {
            let Some(next) = self.parser.next() else { return Err(self.error("the text ends too soon")) };
            let (event, span) = next.map_err(|error| error.to_string())?;
            self.line = span.start.line();
            let is_boundary = matches!(
                event,
                Event::DocumentStart { .. }
                    | Event::StreamEnd { .. }
                    | Event::SequenceEnd { .. }
                    | Event::MappingEnd { .. }
            );
            if is_boundary || event.is_node() {
                return Ok(event);
            }
        }
    }

    fn node(&mut self, event: Event<'a>, depth: usize) -> Result<Node, String> {
        if depth > DEPTH {
            return Err(self.error("values nest more than 128 deep"));
        }
        let node = match &event {
            Event::Alias { anchor_id, .. } => return self.alias(*anchor_id, depth),
            Event::Scalar { value, style, tag, .. } => {
                resolve(value, style.is_plain(), tag.as_deref()).map_err(|message| self.error(&message))?
            }
            Event::SequenceStart { .. } => self.list(depth + 1)?,
            Event::MappingStart { .. } => self.table(depth + 1)?,
            _ => return Err(self.error("expected a value")),
        };
        self.anchors.extend(event.anchor_id().map(|id| (id, node.clone())));
        Ok(node)
    }

    fn alias(&mut self, id: usize, depth: usize) -> Result<Node, String> {
        let node =
            self.anchors.get(&id).ok_or_else(|| self.error("this alias lies inside its own anchor"))?;
        let size = size(node, depth).ok_or_else(|| self.error("values nest more than 128 deep"))?;
        self.aliased += size;
        if self.aliased > ALIASED_BYTES {
            return Err(self.error("aliases repeat over 128 MiB of values; use fewer of them"));
        }
        Ok(node.clone())
    }

    fn list(&mut self, depth: usize) -> Result<Node, String> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd { .. } => return Ok(Node::List(items)),
                event => items.push(self.node(event, depth)?),
            }
        }
    }

    fn table(&mut self, depth: usize) -> Result<Node, String> {
        let (mut table, mut merged) = (IndexMap::new(), Vec::new());
        loop {
            let event = self.next()?;
            if matches!(event, Event::MappingEnd { .. }) {
                break;
            }
            let (key, is_key_bare) = match self.node(event, depth)? {
                Node::Scalar { bare: Some(text), .. } => (text, true),
                Node::Scalar { value, .. } => (value.scalar().unwrap_or(value.to_string()), false),
                _ => return Err(self.error("a key cannot be a list or a table; put it in quotes")),
            };
            if table.contains_key(&key) {
                return Err(self.error(&format!("the key `{key:.80}` is repeated; remove one")));
            }
            let event = self.next()?;
            match (self.node(event, depth)?, is_key_bare && key == "<<") {
                (Node::List(items), true) => merged.extend(items),
                (node, true) => merged.push(node),
                (node, false) => drop(table.insert(key, Entry { is_key_bare, node })),
            }
        }
        // In the order that Python's readers give: the last merged table's keys first, and the table's own last.
        let mut whole = IndexMap::new();
        for node in merged.into_iter().rev() {
            match node {
                Node::Table(entries) => whole.extend(entries),
                Node::Scalar { value: Value::Null, .. } => {}
                _ => return Err(self.error("`<<` takes a table, or a list of tables")),
            }
        }
        if whole.is_empty() {
            return Ok(Node::Table(table));
        }
        whole.extend(table);
        Ok(Node::Table(whole))
    }
}

/// `None` where it would nest too deep.
fn size(node: &Node, depth: usize) -> Option<usize> {
    let inside: Option<usize> = match node {
        _ if depth > DEPTH => None,
        Node::Scalar { value: Value::Text(text) | Value::Huge(text), .. } => Some(text.len()),
        Node::Scalar { bare, .. } => Some(bare.as_ref().map_or(0, String::len)),
        Node::List(items) => items.iter().map(|item| size(item, depth + 1)).sum(),
        Node::Table(table) => {
            table.iter().map(|(key, entry)| Some(key.len() + size(&entry.node, depth + 1)?)).sum()
        }
    };
    Some(64 + inside?)
}

/// A tag that is an application's own is passed over.
fn resolve(text: &str, is_plain: bool, tag: Option<&Tag>) -> Result<Node, String> {
    let as_text = || Some(Value::Text(text.to_owned()));
    let written = tag.map(Tag::original).unwrap_or_default();
    let kind = tag.and_then(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:"));
    let value = match kind.as_deref() {
        Some("str" | "timestamp") => as_text(),
        Some("int") => scalar::integer(text.trim()),
        Some("float") => scalar::float(text.trim()),
        Some("bool") => Some(scalar::resolve(text.trim())).filter(|value| matches!(value, Value::Bool(_))),
        Some("null") => Some(Value::Null),
        Some("binary") => {
            let bytes = BASE64_STANDARD.decode(text.replace(char::is_whitespace, "")).ok();
            bytes.and_then(|bytes| String::from_utf8(bytes).ok()).map(Value::Text)
        }
        _ if is_plain && written != "!" => Some(scalar::resolve(text)),
        _ => as_text(),
    };
    let value = value.ok_or_else(|| format!("`{text:.80}` cannot be read as {written}; remove the tag"))?;
    Ok(Node::Scalar { value, bare: (is_plain && tag.is_none()).then(|| text.to_owned()) })
}
