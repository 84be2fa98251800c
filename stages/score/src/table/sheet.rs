//! Delimited text as people save it: any usual separator, a BOM, CRLF, empty rows, a title.

use super::grid::Grid;
use anyhow::{Context, Result, anyhow};
use csv::{ErrorKind, Reader, ReaderBuilder, StringRecord, Terminator};
use encoding_rs_io::DecodeReaderBytesBuilder;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

/// In the order tried: a file of semicolons may hold decimal commas, and any file may hold spaces.
const SEPARATORS: [u8; 4] = [b'\t', b';', b',', b' '];
/// How much of a file is searched for its header.
const HEAD_BYTES: u64 = 1 << 16;
/// Small enough to stay in the processor's cache from being read to being parsed.
const BLOCK_BYTES: u64 = 1 << 17;
/// For text with quotes, in which a stray one can make a line end in a cell pass for the end of a row.
const QUOTED_BLOCK_BYTES: u64 = 1 << 21;
/// Small enough to stay in the processor's cache while each of its columns is read.
const GRID_BYTES: usize = 1 << 14;

#[derive(Clone, Copy)]
struct Dialect {
    separator: u8,
    line_end: u8,
}

/// An open file, which is read in blocks of whole rows so that threads can share it.
pub struct Sheet {
    pub name: String,
    rest: BufReader<Box<dyn Read + Send>>,
    dialect: Dialect,
    /// The rows at the top, with the line of each.
    head: Vec<(u64, Vec<String>)>,
    text: Vec<u8>,
    lines: u64,
    skipped: u64,
    /// Of the file, as it lies on disk.
    pub size: u64,
}

/// Some whole rows of a sheet.
pub struct Block {
    name: String,
    /// It ends in a line feed.
    text: Vec<u8>,
    separator: u8,
    lines_before: u64,
    skipped: u64,
}

/// Goes through the rows of a block.
pub struct RowReader<'a> {
    block: &'a Block,
    reader: Reader<&'a [u8]>,
    record: StringRecord,
}

/// A row with at least one cell that is not empty.
pub struct Row<'a> {
    pub line: u64,
    record: &'a StringRecord,
    spaced: bool,
}

impl<'a> Row<'a> {
    pub fn cells(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let spaced = self.spaced;
        self.record.iter().map(str::trim_ascii).filter(move |cell| !spaced || !cell.is_empty())
    }
}

impl Sheet {
    pub fn open(path: &Path) -> Result<Self> {
        let name = path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned();
        let file = File::open(path).with_context(|| format!("cannot open {name}"))?;
        let size = file.metadata().map_or(0, |metadata| metadata.len());
        let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
        let mut rest = BufReader::new(Box::new(decoded) as Box<dyn Read + Send>);
        let mut text = Vec::new();
        rest.by_ref()
            .take(HEAD_BYTES)
            .read_to_end(&mut text)
            .with_context(|| format!("cannot read {name}"))?;
        let line_end = if text.contains(&b'\r') && !text.contains(&b'\n') { b'\r' } else { b'\n' };
        rest.read_until(line_end, &mut text)?;
        let dialect = Dialect { separator: b',', line_end };
        Ok(Self { name, rest, dialect, head: Vec::new(), text, lines: 0, skipped: 0, size })
    }

    /// Settles on the first separator under which `find` answers, given the rows at the top.
    pub fn detect<T>(&mut self, find: impl Fn(&[&[String]]) -> Option<T>) -> Result<Option<T>> {
        for separator in SEPARATORS {
            self.dialect.separator = separator;
            let block = self.block(self.text.clone());
            let mut reader = block.rows();
            self.head.clear();
            while let Some(row) = reader.row()? {
                self.head.push((row.line, row.cells().map(str::to_owned).collect()));
            }
            let rows: Vec<&[String]> = self.head.iter().map(|(_, cells)| cells.as_slice()).collect();
            if let Some(found) = find(&rows) {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// Leaves out the first `rows` of those that [`Sheet::detect`] saw.
    pub fn skip(&mut self, rows: usize) {
        self.skipped = rows.checked_sub(1).map_or(0, |last| self.head[last].0);
    }

    /// The first line that holds anything, for a message.
    pub fn first_line(&self) -> String {
        let text = String::from_utf8_lossy(&self.text);
        text.split(['\n', '\r']).find(|line| !line.trim().is_empty()).unwrap_or("").chars().take(80).collect()
    }

    pub fn next_block(&mut self) -> Result<Option<Block>> {
        let (mut text, line_end) = (std::mem::take(&mut self.text), self.dialect.line_end);
        text.reserve(BLOCK_BYTES as usize + 1024);
        let mut read = |count, text: &mut Vec<u8>| {
            let read = self.rest.by_ref().take(count).read_to_end(text);
            read.with_context(|| format!("cannot read {}", self.name))
        };
        read(BLOCK_BYTES, &mut text)?;
        if memchr::memchr(b'"', &text).is_some() {
            read(QUOTED_BLOCK_BYTES - BLOCK_BYTES, &mut text)?;
        }
        self.rest.read_until(line_end, &mut text)?;
        // After an odd number of quotes, a line end may lie inside a cell.
        let quotes = |text: &[u8]| memchr::memchr_iter(b'"', text).count() % 2;
        let mut open = quotes(&text);
        while let (1, start) = (open, text.len()) {
            if self.rest.read_until(line_end, &mut text)? == 0 {
                break;
            }
            open ^= quotes(&text[start..]);
        }
        if text.is_empty() {
            return Ok(None);
        }
        let lines = memchr::memchr_iter(line_end, &text).count() as u64;
        let block = self.block(text);
        self.lines += lines;
        Ok(Some(block))
    }

    fn block(&self, mut text: Vec<u8>) -> Block {
        // The reader counts lines by `\n`, and only once it has passed one.
        if self.dialect.line_end == b'\r' {
            text.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        }
        text.push(b'\n');
        let (name, separator) = (self.name.clone(), self.dialect.separator);
        Block { name, text, separator, lines_before: self.lines, skipped: self.skipped }
    }
}

impl Block {
    pub fn size(&self) -> u64 {
        self.text.len() as u64
    }

    pub fn rows(&self) -> RowReader<'_> {
        let reader = ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(self.separator)
            .terminator(Terminator::Any(b'\n'))
            .from_reader(&self.text[..]);
        RowReader { block: self, reader, record: StringRecord::new() }
    }

    /// Gives `read` every line after those skipped, as grids of `width` columns, each with the number of its first
    /// line. `None` as soon as the text proves to be no grid, or `read` gives that.
    pub fn grids(&self, width: usize, mut read: impl FnMut(&Grid, u64) -> Option<()>) -> Option<()> {
        let text = str::from_utf8(&self.text).ok()?;
        if text.starts_with('\u{feff}') || memchr::memchr(b'"', &self.text).is_some() {
            return None;
        }
        let (mut rest, mut line) = (&text[..=text.trim_end_matches('\n').len()], self.lines_before + 1);
        while line <= self.skipped {
            (rest, line) = (rest.split_once('\n')?.1, line + 1);
        }
        while !rest.is_empty() {
            let least = GRID_BYTES.min(rest.len() - 1);
            let (lines, after) = rest.split_at(least + memchr::memchr(b'\n', &rest.as_bytes()[least..])? + 1);
            let grid = Grid::cut(lines, self.separator, width)?;
            read(&grid, line)?;
            (rest, line) = (after, line + grid.rows() as u64);
        }
        Some(())
    }
}

impl RowReader<'_> {
    pub fn row(&mut self) -> Result<Option<Row<'_>>> {
        loop {
            let read = self.reader.read_record(&mut self.record);
            let line = self.block.lines_before + self.reader.position().line() - 1;
            match read {
                Ok(false) => return Ok(None),
                Ok(true)
                    if line <= self.block.skipped
                        || self.record.iter().all(|c| c.trim_ascii().is_empty()) => {}
                Ok(true) => {
                    return Ok(Some(Row {
                        line,
                        record: &self.record,
                        spaced: self.block.separator == b' ',
                    }));
                }
                Err(error) if matches!(error.kind(), ErrorKind::Utf8 { .. }) => {
                    return Err(anyhow!(
                        "{}:{line}: this is not UTF-8 text; save the file as CSV in UTF-8",
                        self.block.name
                    ));
                }
                Err(error) => return Err(error).with_context(|| format!("cannot read {}", self.block.name)),
            }
        }
    }
}
