//! The rows of each group.

use super::Table;
use anyhow::{Context, Result};
use std::collections::BTreeMap;

pub struct Group<'a> {
    /// Empty for the rows that have no group.
    pub name: &'a str,
    /// Its labelled rows, in the table's order.
    pub positives: Vec<usize>,
    pub negatives: Vec<usize>,
}

impl Table {
    /// The groups of the labelled ones among `rows`, by name. Names that differ only in letter case are one.
    pub(crate) fn grouped(&self, rows: impl Iterator<Item = usize>) -> Result<Vec<Group<'_>>> {
        let names =
            self.groups.as_ref().context("the table has no `group` column; add one to a score file")?;
        let labels = self.labels()?;
        let mut groups = BTreeMap::new();
        for row in rows {
            let (Some(is_positive), name) = (labels[row], names.get(row)) else { continue };
            let empty = || Group { name, positives: Vec::new(), negatives: Vec::new() };
            let group = groups.entry(name.to_lowercase()).or_insert_with(empty);
            group.name = group.name.min(name);
            if is_positive { group.positives.push(row) } else { group.negatives.push(row) }
        }
        Ok(groups.into_values().collect())
    }
}

impl Group<'_> {
    /// The rows on which it is measured: its own, and those of `all` groups in the class that it lacks.
    pub fn judged_rows(&self, all: &[Self]) -> Vec<usize> {
        let mut rows = [self.positives.as_slice(), &self.negatives].concat();
        if self.positives.is_empty() {
            rows.extend(all.iter().flat_map(|group| &group.positives));
        } else if self.negatives.is_empty() {
            rows.extend(all.iter().flat_map(|group| &group.negatives));
        }
        rows
    }
}

pub fn picked<T: Copy>(column: &[T], rows: &[usize]) -> Vec<T> {
    rows.iter().map(|&row| column[row]).collect()
}
