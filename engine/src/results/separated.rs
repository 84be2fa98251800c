//! The cells of a CSV or TSV log, as scripts and spreadsheets write it.

use super::curves::{Cell, Visit};
use csv::{ByteRecord, ReaderBuilder};
use indexmap::IndexSet;
use itertools::Itertools;
use std::cell::LazyCell;
use std::io::{self, Read};

/// So many bytes, and of those so many records, tell the separator and the number of columns.
const SAMPLE: u64 = 1 << 20;
const SAMPLE_RECORDS: usize = 20;

fn reader<R: Read>(bytes: R, separator: u8) -> csv::Reader<R> {
    ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(bytes)
}

fn filled(record: &ByteRecord) -> usize {
    record.iter().filter(|field| !field.trim_ascii().is_empty()).count()
}

struct Dialect {
    separator: u8,
    columns: usize,
    /// How many records of the sample have so many columns.
    records: usize,
}

impl Dialect {
    fn of(sample: &[u8], separator: u8) -> Self {
        let records = reader(sample, separator).into_byte_records().map_while(Result::ok);
        let widths =
            records.filter(|record| filled(record) > 0).take(SAMPLE_RECORDS).map(|record| record.len());
        let commonest = widths.counts().into_iter().map(|(columns, records)| (records, columns)).max();
        let (records, columns) = commonest.unwrap_or_default();
        Self { separator, columns, records }
    }

    /// The separator that cuts the most lines alike. A comma may be a decimal point, so it loses a tie.
    fn find(sample: &[u8]) -> Self {
        let dialects = [b',', b';', b'\t'].into_iter().map(|separator| Self::of(sample, separator));
        let best = dialects.filter(|dialect| dialect.columns > 1).max_by_key(|dialect| dialect.records);
        best.unwrap_or_else(|| Self::of(sample, b','))
    }

    /// A spreadsheet pads a title with empty cells.
    fn is_header(&self, record: &ByteRecord) -> bool {
        let is_title = self.columns > 1 && filled(record) == 1 && !record[0].is_empty();
        record.len() == self.columns && filled(record) > 0 && !is_title
    }

    fn cell<'a>(&self, text: &'a str) -> Cell<'a> {
        let with_comma = || (self.separator == b';').then(|| text.replacen(',', ".", 1).parse().ok())?;
        text.parse().ok().or_else(with_comma).map_or(Cell::Text(text), Cell::Number)
    }
}

/// The mark in a number such as `1.000` or `12,500`, which may be a decimal mark or set off the thousands.
fn doubtful_mark(text: &[u8]) -> Option<u8> {
    let digits = text.strip_prefix(b"-").or_else(|| text.strip_prefix(b"+")).unwrap_or(text);
    let (whole, [mark @ (b'.' | b','), rest @ ..]) = digits.split_last_chunk::<4>()? else { return None };
    let is_grouped = matches!(whole, [b'1'..=b'9', ..]) && whole.len() <= 3;
    (is_grouped && whole.iter().chain(rest).all(u8::is_ascii_digit)).then_some(*mark)
}

/// The decimal marks that a sample has beyond doubt.
struct Marks {
    point: bool,
    comma: bool,
}

impl Marks {
    fn of(sample: &[u8], separator: u8) -> Self {
        let mut marks = Self { point: false, comma: false };
        for record in reader(sample, separator).into_byte_records().map_while(Result::ok) {
            for field in record.iter().map(<[u8]>::trim_ascii).filter(|field| doubtful_mark(field).is_none())
            {
                let text = String::from_utf8_lossy(field);
                marks.point |= text.contains('.') && text.parse::<f64>().is_ok();
                marks.comma |= text.contains(',') && text.replacen(',', ".", 1).parse::<f64>().is_ok();
            }
        }
        marks
    }

    /// Whether to read `mark` as a decimal mark could be wrong. Only with semicolons is a comma read as one.
    fn leave_in_doubt(&self, mark: u8, separator: u8) -> bool {
        match (mark, separator) {
            (b'.', b';') => self.comma || !self.point,
            (b'.', _) => self.comma && !self.point,
            (_, b';') => self.point,
            _ => false,
        }
    }
}

/// `None` where the header is no text.
fn names(header: &ByteRecord) -> Option<IndexSet<String>> {
    let mut names = IndexSet::new();
    for name in header {
        let name = String::from_utf8_lossy(name.trim_ascii());
        if name.contains('\0') {
            return None;
        }
        // Two columns of one name must not be drawn as one.
        if !names.insert(name.to_string()) {
            (names.len() + 1..).find(|number| names.insert(format!("{name} ({number})")));
        }
    }
    Some(names)
}

/// Gives the number of lines that could not be read.
pub(super) fn scan(mut file: impl Read, visit: Visit) -> io::Result<usize> {
    let mut sample = Vec::new();
    file.by_ref().take(SAMPLE).read_to_end(&mut sample)?;
    let dialect = Dialect::find(&sample);
    let marks = LazyCell::new(|| Marks::of(&sample, dialect.separator));
    let mut reader = reader(sample.as_slice().chain(file), dialect.separator);
    let (mut header, mut titles) = (ByteRecord::new(), 0);
    while !dialect.is_header(&header) {
        titles += usize::from(filled(&header) > 0);
        if !reader.read_byte_record(&mut header)? {
            return Ok(titles);
        }
    }
    let Some(names) = names(&header) else { return Ok(1) };
    let (mut record, mut row, mut skipped) = (ByteRecord::new(), 0, 0);
    while reader.read_byte_record(&mut record)? {
        // A script that resumes may write its header again.
        if filled(&record) == 0 || record == header {
            continue;
        } else if record.len() != names.len() {
            skipped += 1;
            continue;
        }
        for (name, field) in names.iter().zip(&record) {
            let text = String::from_utf8_lossy(field.trim_ascii());
            if doubtful_mark(text.as_bytes())
                .is_some_and(|mark| marks.leave_in_doubt(mark, dialect.separator))
            {
                return Err(io::Error::other(format!(
                    "`{text}` in the column `{name}` is ambiguous, since its mark may set off thousands; \
                     write one decimal mark throughout, and no thousands separator"
                )));
            } else if !text.is_empty() {
                visit(row, name, dialect.cell(&text));
            }
        }
        row += 1;
    }
    Ok(skipped)
}
