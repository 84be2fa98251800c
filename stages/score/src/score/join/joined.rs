//! Putting files' rows together by id.

use crate::table::read::Rows;
use crate::table::{Table, Texts, cell};
use anyhow::{Result, bail};

/// The files so far, joined.
#[derive(Default)]
pub struct Joined {
    pub table: Table,
    files: Vec<String>,
    /// For each label, the file and line that it came from.
    labelled: Vec<(u32, u32)>,
    pub warnings: Vec<String>,
}

/// For each joined row, the row of one file that has its id.
enum Alignment {
    /// The file has these many ids: all of them, in the same order.
    Same(usize),
    Other(Vec<Option<u32>>),
}

impl Alignment {
    fn len(&self) -> usize {
        match self {
            Self::Same(count) => *count,
            Self::Other(rows) => rows.len(),
        }
    }

    fn iter(&self) -> impl Iterator<Item = Option<usize>> {
        (0..self.len()).map(move |here| match self {
            Self::Same(_) => Some(here),
            Self::Other(rows) => rows[here].map(|row| row as usize),
        })
    }
}

impl Joined {
    /// Adds the ids that are new.
    fn align(&mut self, file: &str, ids: Texts) -> Alignment {
        let joined = &mut self.table.ids;
        if self.files.is_empty() || *joined == ids {
            *joined = ids;
            return Alignment::Same(joined.len());
        }
        let mut rows = joined.rows_in(&ids);
        let mut known = vec![false; ids.len()];
        rows.iter().flatten().for_each(|&row| known[row as usize] = true);
        for row in (0..ids.len()).filter(|&row| !known[row]) {
            joined.push(ids.get(row));
            rows.push(Some(row as u32));
        }
        if !known.contains(&true) {
            self.warnings.push(format!("{file} shares no id with the files before it"));
        }
        Alignment::Other(rows)
    }

    pub fn add(&mut self, Rows { file, table: new, lines, .. }: Rows) -> Result<()> {
        let rows = self.align(&file, new.ids);
        let table = &mut self.table;
        table.detectors.values_mut().for_each(|scores| scores.resize(rows.len(), f64::NAN));
        for (name, scores) in new.detectors {
            let aligned = match rows {
                Alignment::Same(_) => scores,
                Alignment::Other(_) => {
                    rows.iter().map(|row| row.map_or(f64::NAN, |row| scores[row])).collect()
                }
            };
            table.detectors.insert(name, aligned);
        }
        if table.undetermined.is_some() || new.undetermined.is_some() {
            let flags = table.undetermined.get_or_insert_default();
            flags.resize(rows.len(), false);
            for (flag, row) in flags.iter_mut().zip(rows.iter()) {
                *flag |= row.zip(new.undetermined.as_ref()).is_some_and(|(row, theirs)| theirs[row]);
            }
        }
        if table.labels.is_some() || new.labels.is_some() {
            let labels = table.labels.get_or_insert_default();
            labels.resize(rows.len(), None);
            self.labelled.resize(rows.len(), (0, 0));
            for (here, row) in rows.iter().enumerate() {
                let Some((row, Some(label))) = row.zip(new.labels.as_ref()).map(|(row, l)| (row, l[row]))
                else {
                    continue;
                };
                match labels[here].replace(label) {
                    None => self.labelled[here] = (self.files.len() as u32, lines[row]),
                    Some(earlier) if earlier == label => {}
                    Some(_) => {
                        let (id, (other, line)) = (table.ids.get(here), self.labelled[here]);
                        let other = &self.files[other as usize];
                        bail!(
                            "{file}:{}: the label of `{id}` disagrees with {other}:{line}; correct one",
                            lines[row]
                        );
                    }
                }
            }
        }
        // Detectors' authors spell groups in their own ways, so the first file's stand.
        let is_whole = |groups: &Texts| groups.len() == rows.len() && !groups.iter().any(str::is_empty);
        if !table.groups.as_ref().is_some_and(is_whole) {
            merge_texts(&mut table.groups, new.groups, &rows);
        }
        if merge_texts(&mut table.splits, new.splits, &rows) {
            self.warnings.push(format!("{file} gives some ids another `split`; the earlier file's is kept"));
        }
        self.files.push(file);
        Ok(())
    }
}

/// Fills the gaps in `ours` from `theirs`, and says whether the two disagree anywhere.
fn merge_texts(ours: &mut Option<Texts>, theirs: Option<Texts>, rows: &Alignment) -> bool {
    if ours.is_none() && theirs.is_none() {
        return false;
    } else if matches!(rows, Alignment::Same(_)) && (ours.is_none() || theirs.is_none() || *ours == theirs) {
        *ours = ours.take().or(theirs);
        return false;
    }
    let (old, mut differ) = (ours.take().unwrap_or_default(), false);
    let merged = rows.iter().enumerate().map(|(here, row)| {
        let first = if here < old.len() { old.get(here) } else { "" };
        let second = row.zip(theirs.as_ref()).map_or("", |(row, theirs)| theirs.get(row));
        differ |= !first.is_empty() && !second.is_empty() && !cell::alike(first, second);
        if first.is_empty() { second } else { first }
    });
    *ours = Some(merged.collect());
    differ
}
