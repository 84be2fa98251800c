//! Reading curves: JSON Lines, CSV, TSV and TensorBoard's event files. A bad line is counted, and stops nothing.

use super::{Datum, events};
use crate::language::{Table, Value};
use crate::{Error, Result};
use indexmap::IndexMap;
use pipe_store::AtPath;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

/// A longer line is no line of a log.
const LONGEST_LINE: u64 = 16 << 20;
/// As many cells as may be held at once, which is about 700 MB.
const MOST_CELLS: usize = 25_000_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell<'a> {
    Number(f64),
    Text(&'a str),
}

/// Told each cell, after its row and the name of its column.
pub(super) type Visit<'a> = &'a mut dyn FnMut(u32, &str, Cell);

#[derive(Clone, Debug)]
enum Format {
    Lines(PathBuf),
    Separated(PathBuf, u8),
    /// Each file, after its path in the folder.
    Events(Vec<(String, PathBuf)>),
}

#[derive(Clone, Debug)]
pub struct CurveFile(Format);

#[derive(Clone, Debug, Default)]
pub struct Curves {
    pub columns: IndexMap<String, Column>,
    pub rows: u32,
    /// How many lines could not be read.
    pub skipped: usize,
}

/// `cells[i]` is on the row `rows[i]`. A row that lacks the column has no cell.
#[derive(Clone, Debug, Default)]
pub struct Column {
    pub rows: Vec<u32>,
    pub cells: Vec<Datum>,
}

pub(super) fn extension(path: &str) -> String {
    Path::new(path).extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

impl CurveFile {
    /// A file, by its name, or a folder that has event files in it.
    pub fn at(path: &Path) -> Option<Self> {
        if !path.is_dir() {
            return Self::of(&path.to_string_lossy(), path.to_owned());
        }
        let entries = walkdir::WalkDir::new(path).sort_by_file_name().into_iter().flatten();
        let files = entries.filter(|entry| entry.file_type().is_file()).map(|entry| {
            let inside = crate::paths::relative(entry.path(), path);
            (inside, entry.into_path())
        });
        Self::of_events(files.filter(|(inside, _)| events::is_event_file(inside)).collect())
    }

    /// The bytes at `path`, in the format that `name` implies.
    pub fn of(name: &str, path: PathBuf) -> Option<Self> {
        Some(Self(match extension(name).as_str() {
            "jsonl" | "ndjson" => Format::Lines(path),
            "csv" => Format::Separated(path, b','),
            "tsv" => Format::Separated(path, b'\t'),
            _ if events::is_event_file(name) => Format::Events(vec![(String::new(), path)]),
            _ => return None,
        }))
    }

    pub(super) fn of_lines(path: PathBuf) -> Self {
        Self(Format::Lines(path))
    }

    pub(super) fn of_events(files: Vec<(String, PathBuf)>) -> Option<Self> {
        (!files.is_empty()).then_some(Self(Format::Events(files)))
    }

    /// Gives each cell with its row and column, and then the number of lines that could not be read.
    /// Nested fields have dotted names. Rows come as they were written, so a step may repeat.
    pub fn scan(&self, visit: &mut dyn FnMut(u32, &str, Cell)) -> Result<usize> {
        let open = |path: &Path| File::open(path).map(|file| BufReader::with_capacity(1 << 16, file));
        match &self.0 {
            Format::Lines(path) => {
                Ok(open(path).and_then(|file| scan_lines(file, visit)).at("read", path)?)
            }
            Format::Separated(path, separator) => {
                Ok(open(path).and_then(|file| scan_separated(file, *separator, visit)).at("read", path)?)
            }
            Format::Events(files) => events::scan(files, visit),
        }
    }

    pub fn read(&self) -> Result<Curves> {
        self.read_some(&|_| true)
    }

    pub(super) fn read_some(&self, is_wanted: &dyn Fn(&str) -> bool) -> Result<Curves> {
        let (mut curves, mut count) = (Curves::default(), 0);
        curves.skipped = self.scan(&mut |row, name, cell| {
            curves.rows = row + 1;
            if !is_wanted(name) {
                return;
            }
            count += 1;
            if count > MOST_CELLS {
                return;
            }
            let known = curves.columns.get_index_of(name);
            let index =
                known.unwrap_or_else(|| curves.columns.insert_full(name.to_owned(), Column::default()).0);
            curves.columns[index].rows.push(row);
            curves.columns[index].cells.push(match cell {
                Cell::Number(x) => Datum::Number(x),
                Cell::Text(text) => Datum::Text(text.into()),
            });
        })?;
        if count > MOST_CELLS {
            return Err(Error::failure(format!(
                "it has {count} cells, and at most {MOST_CELLS} are read at once"
            )));
        } else if curves.rows == 0 && curves.skipped > 0 {
            return Err(Error::failure("none of its lines can be read"));
        }
        Ok(curves)
    }
}

impl Curves {
    /// Each column as a list. One named `a.b` is both `["a.b"]` and `.a.b`.
    pub(super) fn into_value(self) -> Value {
        let mut table = Table::default();
        for (name, column) in self.columns {
            let item = |datum| match datum {
                Datum::Number(x) => Value::Float(x),
                Datum::Text(text) => Value::Text(text.into()),
                Datum::Integer(n) => Value::Int(n.into()),
                Datum::Missing => Value::Null,
            };
            let list = Value::list(column.cells.into_iter().map(item).collect());
            Value::put_leaf(&mut table, &name, list.clone());
            table.insert(name, list);
        }
        Value::table(table)
    }
}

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

fn scan_lines(mut file: impl BufRead, visit: Visit) -> io::Result<usize> {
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

fn scan_separated(file: impl Read, separator: u8, visit: Visit) -> io::Result<usize> {
    let mut reader = csv::ReaderBuilder::new().delimiter(separator).flexible(true).from_reader(file);
    let mut names = indexmap::IndexSet::<String>::new();
    for name in reader.byte_headers()? {
        let Some(name) = str::from_utf8(name).ok().filter(|name| !name.contains('\0')) else { return Ok(1) };
        // Two columns of one name must not be drawn as one.
        if !names.insert(name.trim().to_owned()) {
            (names.len() + 1..).find(|number| names.insert(format!("{} ({number})", name.trim())));
        }
    }
    let (mut record, mut row, mut skipped) = (csv::ByteRecord::new(), 0, 0);
    while reader.read_byte_record(&mut record)? {
        if record.len() != names.len() {
            skipped += 1;
            continue;
        }
        for (name, field) in names.iter().zip(&record) {
            let text = String::from_utf8_lossy(field.trim_ascii());
            if !text.is_empty() {
                visit(row, name, text.parse().map_or(Cell::Text(&text), Cell::Number));
            }
        }
        row += 1;
    }
    Ok(skipped)
}
