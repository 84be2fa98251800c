//! The commas and points in a file's scores, and whether they can be read only one way.

use super::cell;
use anyhow::{Result, bail};

/// The first line with each kind of mark.
#[derive(Debug, Default)]
pub struct Marks {
    pub point: Option<u64>,
    /// A comma that cannot part thousands, as in `0,5`.
    decimal_comma: Option<u64>,
    /// One that could, as in `1,234`, with its cell.
    doubtful_comma: Option<(u64, String)>,
}

impl Marks {
    pub fn see(&mut self, line: u64, score: &str) {
        match score.bytes().find(|byte| matches!(byte, b',' | b'.')) {
            Some(b'.') => _ = self.point.get_or_insert(line),
            Some(_) if cell::has_thousands(score) => {
                self.doubtful_comma.get_or_insert_with(|| (line, score.to_owned()));
            }
            Some(_) => _ = self.decimal_comma.get_or_insert(line),
            None => {}
        }
    }

    /// Adds those of later lines.
    pub fn append(&mut self, later: Self) {
        self.point = self.point.or(later.point);
        self.decimal_comma = self.decimal_comma.or(later.decimal_comma);
        self.doubtful_comma = self.doubtful_comma.take().or(later.doubtful_comma);
    }

    /// Fails if some scores have a comma, and others a point.
    pub fn check_one_kind(&self, file: &str) -> Result<()> {
        let doubtful = self.doubtful_comma.as_ref().map(|(line, _)| *line);
        if let (Some(comma), Some(point)) = (self.decimal_comma.into_iter().chain(doubtful).min(), self.point)
        {
            bail!(
                "{file}:{comma}: this score has a comma, but line {point} has a decimal point; write all scores one way, or give `score.table` `comma = \"thousands\"`"
            );
        }
        Ok(())
    }

    /// Fails if there are commas, and every one could part thousands.
    pub fn check_certain(&self, file: &str) -> Result<()> {
        if let (Some((line, score)), None) = (&self.doubtful_comma, self.decimal_comma) {
            let (large, small) = (score.replace(',', ""), score.replace(',', "."));
            bail!(
                "{file}:{line}: the score `{score}` could be {large} or {small}; give `score.table` `comma = \"thousands\"` or `comma = \"decimal\"`"
            );
        }
        Ok(())
    }
}
