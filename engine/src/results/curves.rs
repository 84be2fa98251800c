//! Reading curves: JSON Lines, CSV, TSV and TensorBoard's event files. A bad line is counted, and stops nothing.

use super::{Datum, Heading, Role, Sheet, events, json_lines, separated};
use crate::language::{Table, Value};
use crate::{Error, Result};
use encoding_rs_io::DecodeReaderBytesBuilder;
use indexmap::IndexMap;
use itertools::Itertools;
use pipe_store::AtPath;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// As many cells as may be held at once, which is about 700 MB.
const MOST_CELLS: usize = 25_000_000;
pub(super) const NO_LINES: &str = "none of its lines can be read";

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
    Separated(PathBuf),
    /// Each file, after its path in the folder.
    Events(Vec<(String, PathBuf)>),
}

#[derive(Clone, Debug)]
pub struct CurveFile {
    format: Format,
    /// Whether a task may be in the middle of its last line.
    is_growing: bool,
}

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
    fn new(format: Format) -> Self {
        Self { format, is_growing: false }
    }

    /// A file, by its name, or a folder that has event files in it. It may still be growing, so a last line
    /// with no end is not read: `1e-05` may so far be `1`.
    pub fn at(path: &Path) -> Option<Self> {
        if !path.is_dir() {
            return Some(Self { is_growing: true, ..Self::of(&path.to_string_lossy(), path.to_owned())? });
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
        Some(Self::new(match extension(name).as_str() {
            "jsonl" | "ndjson" => Format::Lines(path),
            "csv" | "tsv" => Format::Separated(path),
            _ if events::is_event_file(name) => Format::Events(vec![(String::new(), path)]),
            _ => return None,
        }))
    }

    pub(super) fn of_lines(path: PathBuf) -> Self {
        Self::new(Format::Lines(path))
    }

    pub(crate) fn of_events(files: Vec<(String, PathBuf)>) -> Option<Self> {
        (!files.is_empty()).then_some(Self::new(Format::Events(files)))
    }

    /// Gives each cell with its row and column, and then the number of lines that could not be read.
    /// Nested fields have dotted names. Rows come as they were written, so a step may repeat.
    pub fn scan(&self, visit: &mut dyn FnMut(u32, &str, Cell)) -> Result<usize> {
        self.scan_start(u64::MAX, visit)
    }

    /// As [`CurveFile::scan`], but only for the first `length` bytes of a file of text.
    pub(super) fn scan_start(&self, length: u64, visit: Visit) -> Result<usize> {
        let open = |path: &Path| {
            let file = File::open(path)?;
            let length = if self.is_growing { length.min(whole_lines(&file)?) } else { length };
            let text =
                DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file.take(length));
            Ok(BufReader::with_capacity(1 << 16, text))
        };
        Ok(match &self.format {
            Format::Lines(path) => {
                open(path).and_then(|text| json_lines::scan(text, visit)).at("read", path)?
            }
            Format::Separated(path) => {
                open(path).and_then(|text| separated::scan(text, visit)).at("read", path)?
            }
            Format::Events(files) => events::scan(files, visit)?,
        })
    }

    /// Whether a number at its end could be only the start of one. JSON has brackets that tell.
    pub(super) fn may_be_cut(&self) -> bool {
        let Format::Separated(path) = &self.format else { return false };
        let lacks_end = |file: File| Ok(whole_lines(&file)? < file.metadata()?.len());
        !self.is_growing && File::open(path).and_then(lacks_end).unwrap_or_default()
    }

    pub(super) fn is_events(&self) -> bool {
        matches!(self.format, Format::Events(_))
    }

    pub fn read(&self) -> Result<Curves> {
        self.read_start(u64::MAX, &|_| true)
    }

    pub(super) fn read_start(&self, length: u64, is_wanted: &dyn Fn(&str) -> bool) -> Result<Curves> {
        let (mut curves, mut count) = (Curves::default(), 0);
        curves.skipped = self.scan_start(length, &mut |row, name, cell| {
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
            return Err(Error::failure(NO_LINES));
        }
        Ok(curves)
    }
}

/// The length of a file up to its last line end.
fn whole_lines(file: &File) -> io::Result<u64> {
    let (mut end, mut block) = (file.metadata()?.len(), [0; 4096]);
    while end > 0 {
        let start = end.saturating_sub(block.len() as u64);
        let read = file.read_at(&mut block[..(end - start) as usize], start)?;
        if let Some(at) = memchr::memrchr(b'\n', &block[..read]) {
            return Ok(start + at as u64 + 1);
        }
        end = start;
    }
    Ok(0)
}

impl Column {
    /// Steps are read as floats, but should not be shown so.
    fn make_whole(&mut self) {
        let whole = |cell: &Datum| match *cell {
            Datum::Number(x) if x.fract() == 0.0 && x.abs() < 1e15 => Some(x as i64),
            _ => None,
        };
        if self.cells.iter().all(|cell| whole(cell).is_some()) {
            self.cells.iter_mut().for_each(|cell| *cell = whole(cell).map_or(Datum::Missing, Datum::Integer));
        }
    }
}

impl Curves {
    /// One row for each line that could be read.
    pub fn sheet(self) -> Result<Sheet> {
        if self.rows as usize * self.columns.len() > MOST_CELLS {
            let (rows, columns) = (self.rows, self.columns.len());
            let message = format!("{rows} rows of {columns} columns are more than {MOST_CELLS} cells");
            return Err(Error::failure(message).hint("read the file that `pipe path` gives"));
        }
        let rows = vec![vec![Datum::Missing; self.columns.len()]; self.rows as usize];
        let mut sheet = Sheet { rows, ..Sheet::default() };
        for (index, (name, mut column)) in self.columns.into_iter().enumerate() {
            column.make_whole();
            let varies = !column.cells.iter().all_equal();
            sheet.columns.push(Heading { name, role: Role::Value, varies });
            for (row, cell) in column.rows.into_iter().zip(column.cells) {
                sheet.rows[row as usize][index] = cell;
            }
        }
        Ok(sheet)
    }

    /// Each column as a list. One named `a.b` is both `["a.b"]` and `.a.b`.
    pub(super) fn into_value(self) -> Value {
        let mut table = Table::default();
        for (name, mut column) in self.columns {
            column.make_whole();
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
