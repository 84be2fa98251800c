//! From the text of a TOML file to items.

use super::{Data, Field, Item, ManifestError, Span};
use crate::language::{TOO_LARGE, Value};
use std::mem::MaybeUninit;
use toml_spanner::{Arena, TableStyle, Value as Toml};

/// The parser sets no limit on dotted keys. This one bounds every recursion over an item.
const DEPTH: usize = 128;

impl Item {
    pub fn parse(file: u32, text: &str) -> Result<Self, ManifestError> {
        let arena = Arena::new();
        let document = toml_spanner::parse(text, &arena).map_err(|error| {
            let message = format!("invalid TOML: {}", error.message(text));
            // The parser may mark one byte of a longer character.
            let at = error.span().range();
            ManifestError::new(
                Span::new(file, text.floor_char_boundary(at.start)..text.ceil_char_boundary(at.end)),
                message,
            )
        })?;
        convert(document.table().as_item(), Span::new(file, 0..0), 0)
    }
}

/// `named` is the place of its key, or of the list that holds it.
fn convert(item: &toml_spanner::Item, named: Span, depth: usize) -> Result<Item, ManifestError> {
    if depth > DEPTH {
        return Err(
            ManifestError::new(named, format!("this value nests more than {DEPTH} deep")).hint("flatten it")
        );
    }
    // A table without braces may lie all over the file, so its key stands for it.
    let scattered = item.as_table().is_some_and(|table| table.style() != TableStyle::Inline);
    let span = if scattered { named } else { Span::new(named.file, item.span().range()) };
    let data = match item.value() {
        Toml::String(text) if text.contains('\0') => {
            return Err(ManifestError::new(span, "text cannot hold a NUL"));
        }
        Toml::String(text) => Data::Scalar(Value::Text((*text).to_owned())),
        Toml::Integer(n) => {
            Data::Scalar(Value::integer(n.as_i128()).ok_or_else(|| ManifestError::new(span, TOO_LARGE))?)
        }
        Toml::Float(x) => Data::Scalar(Value::Float(*x)),
        Toml::Boolean(flag) => Data::Scalar(Value::Bool(*flag)),
        Toml::DateTime(time) => Data::Scalar(Value::Text(time.format(&mut MaybeUninit::uninit()).to_owned())),
        Toml::Array(items) => {
            let mut list = Vec::with_capacity(items.len());
            for item in items.iter() {
                list.push(convert(item, span, depth + 1)?);
            }
            Data::List(list)
        }
        Toml::Table(table) => {
            let mut fields = Vec::with_capacity(table.len());
            for (key, item) in table.iter() {
                let span = Span::new(span.file, key.span.range());
                fields.push(Field { name: key.name.to_owned(), span, item: convert(item, span, depth + 1)? });
            }
            Data::Table(fields)
        }
    };
    Ok(Item { span, data })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_value_is_read_in_the_order_written() {
        let text = "z = [0x10, 1_000, -1e-3, inf, true]\ny.b = \"\\u00e9\\t\"\ny.a = '''\nx\\n'''\n\
                    day = 2026-01-02\nat = 1979-05-27 07:32:00.5Z\n[[x]]\nk = { 'a.b' = 1 }\n[[x]]\n";
        let json = r#"{"z": [16, 1000, -0.001, Infinity, true], "y": {"b": "é\t", "a": "x\\n"}, "day": "2026-01-02", "at": "1979-05-27T07:32:00.5Z", "x": [{"k": {"a.b": 1}}, {}]}"#;
        assert_eq!(Item::parse(0, text).unwrap().literal().to_string(), json);
    }

    #[test]
    fn a_fault_points_at_its_cause() {
        let deep = "a.".repeat(100_000) + "a = 1";
        for (text, at) in [
            ("a = 18446744073709551617", 4..24),
            ("a = 1\na = 2", 6..7),
            ("a = 1 é", 6..8),
            ("a = \"\\u0000\"", 4..12),
            (&deep, 256..257),
        ] {
            assert_eq!(Item::parse(0, text).unwrap_err().span(), Some(Span::new(0, at)));
        }
    }
}
