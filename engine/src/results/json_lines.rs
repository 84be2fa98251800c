//! The cells of a log in JSON Lines.

use super::curves::{Cell, Visit};
use crate::language::Value;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use std::borrow::Cow;
use std::io::{self, BufRead, Read};
use std::ops::Range;

/// A longer line is no line of a log.
const LONGEST_LINE: u64 = 16 << 20;

/// The cells of one line. They are held back until all of it is known to be sound.
#[derive(Default)]
struct Line {
    /// The names and texts, end to end.
    text: String,
    cells: Vec<(Range<usize>, Pending)>,
    path: String,
}

enum Pending {
    Number(f64),
    Text(Range<usize>),
}

impl Line {
    fn keep(&mut self, text: &str) -> Range<usize> {
        self.text += text;
        self.text.len() - text.len()..self.text.len()
    }

    fn push(&mut self, cell: Cell) {
        let start = self.text.len();
        self.text += &self.path;
        let name = start..self.text.len();
        let pending = match cell {
            Cell::Number(x) => Pending::Number(x),
            Cell::Text(text) => Pending::Text(self.keep(text)),
        };
        self.cells.push((name, pending));
    }

    fn clear(&mut self) {
        self.text.clear();
        self.cells.clear();
        self.path.clear();
    }

    /// Says whether the bytes are a JSON object.
    fn parse(&mut self, bytes: &[u8]) -> bool {
        self.clear();
        let mut parser = serde_json::Deserializer::from_slice(bytes);
        if parser.deserialize_map(&mut *self).is_ok() && parser.end().is_ok() {
            return true;
        }
        // The slower reader takes Python's `NaN`.
        self.clear();
        let Ok(table @ Value::Table(_)) = Value::parse_json_settings(bytes) else { return false };
        table.leaves("", &mut |name, leaf| {
            name.clone_into(&mut self.path);
            match (leaf.number(), leaf) {
                (Some(x), _) => self.push(Cell::Number(x)),
                (_, Value::Text(text)) => self.push(text_cell(text)),
                (_, Value::Bool(_) | Value::Huge(_)) => self.push(Cell::Text(&leaf.to_string())),
                _ => {}
            }
        });
        true
    }
}

/// Strict JSON has no other way to write a number that is not finite.
fn text_cell(text: &str) -> Cell<'_> {
    match text {
        "NaN" => Cell::Number(f64::NAN),
        "Infinity" => Cell::Number(f64::INFINITY),
        "-Infinity" => Cell::Number(f64::NEG_INFINITY),
        _ => Cell::Text(text),
    }
}

#[derive(serde::Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> DeserializeSeed<'de> for &mut Line {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Line {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a value")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E: serde::de::Error>(self, flag: bool) -> Result<(), E> {
        self.visit_str(if flag { "true" } else { "false" })
    }

    fn visit_i64<E: serde::de::Error>(self, n: i64) -> Result<(), E> {
        self.visit_f64(n as f64)
    }

    fn visit_u64<E: serde::de::Error>(self, n: u64) -> Result<(), E> {
        self.visit_f64(n as f64)
    }

    fn visit_f64<E>(self, x: f64) -> Result<(), E> {
        self.push(Cell::Number(x));
        Ok(())
    }

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        self.push(text_cell(text));
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element::<IgnoredAny>()?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let outer = self.path.len();
        while let Some(Name(name)) = map.next_key()? {
            self.path += if outer == 0 { "" } else { "." };
            self.path += &name;
            map.next_value_seed(&mut *self)?;
            self.path.truncate(outer);
        }
        Ok(())
    }
}

/// Gives the number of lines that could not be read.
pub(super) fn scan(mut file: impl BufRead, visit: Visit) -> io::Result<usize> {
    let (mut bytes, mut line) = (Vec::new(), Line::default());
    let (mut row, mut skipped) = (0, 0);
    loop {
        bytes.clear();
        match file.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut bytes)? as u64 {
            0 => return Ok(skipped),
            LONGEST_LINE if !bytes.ends_with(b"\n") => drop(file.skip_until(b'\n')?),
            _ => {}
        }
        if bytes.trim_ascii().is_empty() {
            continue;
        } else if !line.parse(&bytes) {
            skipped += 1;
            continue;
        }
        for (name, pending) in &line.cells {
            let cell = match pending {
                Pending::Number(x) => Cell::Number(*x),
                Pending::Text(text) => Cell::Text(&line.text[text.clone()]),
            };
            visit(row, &line.text[name.clone()], cell);
        }
        row += 1;
    }
}
