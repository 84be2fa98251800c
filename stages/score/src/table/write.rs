//! Writing a table, with its rows formatted by all threads.

use super::{Table, Texts, cell};
use anyhow::{Context, Result};
use rayon::prelude::*;
use std::fs::File;
use std::io::Write;
use std::path::Path;

const BATCH_ROWS: usize = 1 << 12;

/// One row in the making.
pub struct Line {
    text: Vec<u8>,
    separator: u8,
}

impl Line {
    /// Adds `text` as it is, quoted where it must be.
    #[inline]
    pub fn exact(&mut self, text: &str) {
        let needs_quotes = |byte| byte == self.separator || byte <= b'"' && b"\"\n\r".contains(&byte);
        if text.bytes().any(needs_quotes) {
            self.text.extend(format!("\"{}\"", text.replace('"', "\"\"")).bytes());
        } else {
            self.text.extend_from_slice(text.as_bytes());
        }
        self.text.push(self.separator);
    }

    /// Adds `text` so that no spreadsheet runs it.
    #[inline]
    pub fn text(&mut self, text: &str) {
        self.exact(&cell::guard(text));
    }

    #[inline]
    pub fn score(&mut self, value: f64) {
        cell::write_score(&mut self.text, value);
        self.text.push(self.separator);
    }

    pub fn flag(&mut self, value: Option<bool>) {
        self.text.extend(value.map(|set| b'0' + u8::from(set)));
        self.text.push(self.separator);
    }

    fn end(&mut self) {
        self.text.pop();
        self.text.push(b'\n');
    }
}

/// Writes `header`, unless it is empty, and then `count` rows that `fill` makes.
pub fn rows(
    path: &Path,
    separator: u8,
    header: &[&str],
    count: usize,
    fill: impl Fn(usize, &mut Line) + Sync,
) -> Result<()> {
    let write = || -> std::io::Result<()> {
        let mut file = File::create(path)?;
        let start = || Line { text: Vec::new(), separator };
        if !header.is_empty() {
            let mut line = start();
            header.iter().for_each(|name| line.exact(name));
            line.end();
            file.write_all(&line.text)?;
        }
        let batch = |first: &usize| {
            let mut line = start();
            for row in *first..count.min(first + BATCH_ROWS) {
                fill(row, &mut line);
                line.end();
                if row == *first {
                    line.text.reserve(line.text.len().min(1 << 10) * BATCH_ROWS * 5 / 4);
                }
            }
            line.text
        };
        let firsts: Vec<usize> = (0..count).step_by(BATCH_ROWS).collect();
        let mut ready: Vec<Vec<u8>> = Vec::new();
        for round in firsts.chunks(4 * rayon::current_num_threads()).chain([&[][..]]) {
            let flush = || ready.iter().try_for_each(|text| file.write_all(text));
            let (written, next) = rayon::join(flush, || round.par_iter().map(batch).collect());
            written?;
            ready = next;
        }
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

impl Table {
    pub fn write(&self, path: &Path) -> Result<()> {
        enum Column<'a> {
            Texts(&'a Texts),
            Labels(&'a [Option<bool>]),
            Flags(&'a [bool]),
            Scores(&'a [f64]),
        }
        let mut columns = vec![("id", Column::Texts(&self.ids))];
        columns.extend(self.labels.as_deref().map(|labels| ("label", Column::Labels(labels))));
        columns.extend(self.groups.as_ref().map(|groups| ("group", Column::Texts(groups))));
        columns.extend(self.splits.as_ref().map(|splits| ("split", Column::Texts(splits))));
        columns.extend(self.undetermined.as_deref().map(|flags| ("undetermined", Column::Flags(flags))));
        columns.extend(self.detectors.iter().map(|(name, scores)| (name.as_str(), Column::Scores(scores))));
        if let Some(flags) = &self.suppressed {
            let at = columns.iter().position(|(name, _)| *name == "probability").unwrap_or(columns.len());
            columns.insert(at, ("suppressed", Column::Flags(flags)));
        }
        let names: Vec<_> = columns.iter().map(|(name, _)| cell::guard(name)).collect();
        let header: Vec<&str> = names.iter().map(AsRef::as_ref).collect();
        rows(path, b',', &header, self.len(), |row, line| {
            for (_, column) in &columns {
                match column {
                    Column::Texts(texts) => line.text(texts.get(row)),
                    Column::Labels(labels) => line.flag(labels[row]),
                    Column::Flags(flags) => line.flag(Some(flags[row])),
                    Column::Scores(scores) => line.score(scores[row]),
                }
            }
        })
    }
}
