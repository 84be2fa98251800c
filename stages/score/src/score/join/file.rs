//! Finding the columns of one file, and reading it.

use super::Join;
use crate::table::read::{self, Role, Rows};
use crate::table::sheet::Sheet;
use crate::table::{cell, listed, repeated_name};
use anyhow::{Context, Result, bail, ensure};
use std::path::Path;

impl Join {
    /// Reads one detector's file, or with no detector the file of labels. A file that `is_lone` needs no ids.
    pub(super) fn read(&self, path: &Path, detector: Option<&str>, is_lone: bool) -> Result<Rows> {
        let mut sheet = Sheet::open(path)?;
        let file = sheet.name.clone();
        let mut header = sheet.detect(|rows| {
            let at = rows
                .iter()
                .position(|row| row.len() > 1 && row.iter().any(|name| cell::alike(name, self.id())))?;
            Some((at + 1, rows[at].to_vec()))
        })?;
        if let (None, Some(detector), true) = (&header, detector, is_lone && self.id.is_none()) {
            header = self.header_without_id(&mut sheet, detector)?;
        }
        let (skip, names) = match header {
            Some(header) => header,
            None => self.headerless(&mut sheet, detector, is_lone)?,
        };
        sheet.skip(skip);

        let label = self.label.as_deref().unwrap_or("label");
        let role = |name: &String| match Role::of(name) {
            _ if cell::alike(name, self.id()) => Role::Id,
            _ if cell::alike(name, label) => Role::Label,
            kept @ (Role::Group | Role::Split | Role::Undetermined) => kept,
            _ => Role::Ignored,
        };
        let mut roles: Vec<Role> = names.iter().map(role).collect();
        let find = |wanted: &str| names.iter().position(|name| cell::alike(name, wanted));
        let has = || listed(names.iter().map(String::as_str));
        match detector {
            Some(detector) => {
                let at = match &self.score {
                    Some(score) => find(score),
                    None => find("score").or_else(|| find(detector)),
                };
                let wanted = self.score.as_deref().unwrap_or("score");
                let at = at.with_context(|| {
                    format!("{file} has no column `{wanted}`, only {}; name one with `score`", has())
                })?;
                ensure!(roles[at] != Role::Id, "`score` and `id` name the same column of {file}");
                roles[at] = Role::Detector(detector.to_owned());
            }
            None => ensure!(
                find(label).is_some(),
                "{file} has no column `{label}`, only {}; name one with `label`",
                has()
            ),
        }
        let used = |twice: &&String| find(twice).is_some_and(|at| roles[at] != Role::Ignored);
        let read_twice =
            (0..roles.len()).find(|&at| roles[at] != Role::Ignored && roles[..at].contains(&roles[at]));
        if let Some(name) = repeated_name(&names).filter(used).or(read_twice.map(|at| &names[at])) {
            bail!("{file} has two columns named `{name}`; rename one");
        }

        let rows = read::rows(sheet, &roles, self.spelling())?;
        if self.comma.is_none() && !self.is_version_1 {
            rows.marks.check_certain(&file)?;
        }
        ensure!(rows.table.len() > 0, "{file} has no rows under its header");
        let no_positive = rows.table.labels.iter().flatten().all(|&label| label != Some(true));
        if let (Some(positive), true) = (&self.positive, no_positive && rows.other_labels.len() > 1) {
            let found = listed(rows.other_labels.iter().map(String::as_str));
            bail!("no label in {file} is `{positive}`; set `positive` to one of {found}");
        }
        Ok(rows)
    }

    /// How many rows lead up to the data, and the last of them: one that names the score. A title may
    /// name it too, but has no score below.
    fn header_without_id(&self, sheet: &mut Sheet, detector: &str) -> Result<Option<(usize, Vec<String>)>> {
        let is_score = |name: &String| match &self.score {
            Some(score) => cell::alike(name, score),
            None => cell::alike(name, "score") || cell::alike(name, detector),
        };
        let is_header = |row: &[String], next: &[String]| {
            let below = row.iter().position(is_score).and_then(|column| next.get(column));
            row.len() == next.len() && below.is_some_and(|text| self.spelling().score(text).is_some())
        };
        let above_a_score = sheet.detect(|rows| {
            let at = rows.windows(2).position(|pair| is_header(pair[0], pair[1]))?;
            Some((at + 1, rows[at].to_vec()))
        })?;
        if above_a_score.is_some() || !self.columns_of(Some(detector)).is_empty() {
            return Ok(above_a_score);
        }
        // Then the row below is at fault, and reading it will say how.
        sheet.detect(|rows| {
            let at = rows.iter().position(|row| row.iter().any(is_score))?;
            Some((at + 1, rows[at].to_vec()))
        })
    }

    /// The names of the fields of a file with no header. A file of labels may leave out the score.
    fn headerless(
        &self,
        sheet: &mut Sheet,
        detector: Option<&str>,
        is_lone: bool,
    ) -> Result<(usize, Vec<String>)> {
        let (file, first) = (sheet.name.clone(), sheet.first_line());
        ensure!(!first.is_empty(), "{file} is empty");
        let (columns, id) = (self.columns_of(detector), self.id());
        if columns.is_empty() && is_lone && self.id.is_none() {
            bail!(
                "{file} has no header with `id` or `score` (it starts `{first}`); name its columns with `id` and `score`, or give `columns`"
            );
        } else if columns.is_empty() {
            bail!(
                "{file} has no header with `{id}` (it starts `{first}`); name the column with `id`, or give `columns`"
            );
        }
        ensure!(
            is_lone || columns.iter().any(|name| cell::alike(name, id)),
            "the `columns` of {file} have no `{id}`, by which to join it to the other files; name that field"
        );
        let score = self.score.as_deref().unwrap_or("score");
        let unscored: Vec<String> =
            columns.iter().filter(|name| !cell::alike(name, score)).cloned().collect();
        let has_label =
            columns.iter().any(|name| cell::alike(name, self.label.as_deref().unwrap_or("label")));
        let layouts = if detector.is_none() && has_label { vec![columns, &unscored] } else { vec![columns] };
        let width = |row: &[String]| row.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
        let found = sheet.detect(|rows| {
            layouts
                .iter()
                .find(|names| 2 * rows.iter().filter(|row| width(row) == names.len()).count() > rows.len())
        })?;
        let count = columns.len();
        let names = found.with_context(|| {
            let own = if detector.is_some() { "a table of `columns` by detector" } else { "`label_columns`" };
            format!("the rows of {file} do not have the {count} fields of `columns`: `{first}`; {own} gives it its own")
        })?;
        Ok((0, names.to_vec()))
    }
}
