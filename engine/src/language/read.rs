//! Reading values: from JSON as Python writes it, and from any format that serde reads.
//!
//! The JSON parser takes no `NaN` and rounds a long integer, so those are handed to it as strings that begin
//! with a NUL. A real string that begins with one is given a second.

use super::{Table, Value};
use serde::de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use std::fmt;

const MARK: &str = r#""\u0000"#;
const NON_FINITE: [(&str, f64); 3] =
    [("NaN", f64::NAN), ("Infinity", f64::INFINITY), ("-Infinity", f64::NEG_INFINITY)];

impl Value {
    /// Reads JSON as Python writes it, with `NaN` and `Infinity`. A repeated key is an error.
    pub fn parse_json(bytes: &[u8]) -> Result<Self, String> {
        Reader { marked: true, unique_keys: true }.json(bytes)
    }

    /// For a file of parameters, where a repeated key such as `"//"` often holds comments. The last wins.
    pub fn parse_json_settings(bytes: &[u8]) -> Result<Self, String> {
        Reader { marked: true, unique_keys: false }.json(bytes)
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Reader { marked: false, unique_keys: false }.deserialize(deserializer)
    }
}

fn mark(text: &str) -> String {
    let (mut marked, mut rest) = (String::with_capacity(text.len()), text);
    while let Some(start) =
        rest.bytes().position(|byte| matches!(byte, b'"' | b'-' | b'0'..=b'9' | b'N' | b'I'))
    {
        let (token, after) = rest[start..].split_at(token_length(&rest[start..]));
        marked += &rest[..start];
        if let Some(inside) = token.strip_prefix(MARK) {
            marked.extend([MARK, r"\u0000", inside]);
        } else if is_long_integer(token) || NON_FINITE.iter().any(|(word, _)| *word == token) {
            marked.extend([MARK, token, "\""]);
        } else {
            marked += token;
        }
        rest = after;
    }
    marked + rest
}

/// Of the string, number or non-finite word that `text` begins with.
fn token_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    if bytes[0] == b'"' {
        let mut at = 1;
        while at < bytes.len() && bytes[at] != b'"' {
            at += if bytes[at] == b'\\' { 2 } else { 1 };
        }
        return bytes.len().min(at + 1);
    }
    if let Some((word, _)) = NON_FINITE.iter().find(|(word, _)| text.starts_with(word)) {
        return word.len();
    }
    let is_numeric = |byte: &&u8| matches!(byte, b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-');
    bytes.iter().take_while(is_numeric).count().max(1)
}

/// Whether it is an integer that 64 bits cannot hold.
fn is_long_integer(token: &str) -> bool {
    let digits = token.strip_prefix('-').unwrap_or(token);
    digits.len() >= 19
        && !digits.starts_with('0')
        && digits.bytes().all(|byte| byte.is_ascii_digit())
        && token.parse::<i64>().is_err()
        && token.parse::<u64>().is_err()
}

#[derive(Clone, Copy)]
struct Reader {
    /// Whether the text has been through [`mark`].
    marked: bool,
    unique_keys: bool,
}

impl Reader {
    fn json(self, bytes: &[u8]) -> Result<Value, String> {
        let text = mark(&encoding_rs::UTF_8.decode(bytes).0);
        let mut parser = serde_json::Deserializer::from_str(&text);
        let value = self.deserialize(&mut parser).map_err(|error| error.to_string())?;
        parser.end().map_err(|error| error.to_string())?;
        Ok(value)
    }

    fn unmark(self, text: String) -> Value {
        let Some(token) = text.strip_prefix('\0').filter(|_| self.marked) else { return Value::Text(text) };
        match NON_FINITE.iter().find(|(word, _)| *word == token) {
            Some((_, x)) => Value::Float(*x),
            None if token.starts_with('\0') => Value::Text(token.to_owned()),
            None => Value::from_digits(token),
        }
    }
}

impl<'de> DeserializeSeed<'de> for Reader {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(Value::Bool(flag))
    }

    fn visit_i64<E>(self, n: i64) -> Result<Value, E> {
        Ok(Value::Int(n.into()))
    }

    fn visit_u64<E>(self, n: u64) -> Result<Value, E> {
        Ok(Value::Int(n.into()))
    }

    fn visit_i128<E>(self, n: i128) -> Result<Value, E> {
        Ok(Value::from_digits(&n.to_string()))
    }

    fn visit_u128<E>(self, n: u128) -> Result<Value, E> {
        Ok(Value::from_digits(&n.to_string()))
    }

    fn visit_f64<E>(self, x: f64) -> Result<Value, E> {
        Ok(Value::Float(x))
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(self.unmark(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = sequence.next_element_seed(self)? {
            items.push(item);
        }
        Ok(Value::list(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut table = Table::default();
        while let Some(key) = map.next_key()? {
            let Value::Text(key) = self.unmark(key) else {
                return Err(Error::custom("key must be a string"));
            };
            if self.unique_keys && table.contains_key(&key) {
                return Err(Error::custom(format!("the key `{key:.80}` is repeated")));
            }
            table.insert(key, map.next_value_seed(self)?);
        }
        Ok(Value::table(table))
    }
}
