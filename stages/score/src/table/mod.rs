//! A score table: a CSV with `id`, some optional columns, and one column for each detector.

pub(crate) mod cell;
pub(crate) mod decimal;
mod finder;
mod grid;
pub(crate) mod groups;
mod marks;
pub(crate) mod read;
pub(crate) mod sheet;
pub(crate) mod spelling;
mod texts;
pub(crate) mod write;

pub use texts::Texts;

use anyhow::{Context, Result, bail};
use indexmap::IndexMap;
use read::Role;
use sheet::Sheet;
use spelling::Spelling;
use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::Path;

/// The column of log-likelihood ratios.
pub(crate) const LLR: &str = "llr";

/// Every column has one entry for each id.
#[derive(Clone, Debug, Default)]
pub struct Table {
    pub ids: Texts,
    pub labels: Option<Vec<Option<bool>>>,
    pub groups: Option<Texts>,
    pub splits: Option<Texts>,
    pub undetermined: Option<Vec<bool>>,
    pub suppressed: Option<Vec<bool>>,
    /// A missing score is NaN.
    pub detectors: IndexMap<String, Vec<f64>>,
}

/// The rows of one split, or all of them.
pub(crate) struct Part(Option<Vec<bool>>);

impl Part {
    pub fn of<'a, T: Copy>(&self, column: &'a [T]) -> Cow<'a, [T]> {
        match &self.0 {
            None => column.into(),
            Some(kept) => {
                column.iter().zip(kept).filter(|(_, kept)| **kept).map(|(&value, _)| value).collect()
            }
        }
    }

    /// Its rows, in a table of `count`.
    pub fn rows(&self, count: usize) -> impl Iterator<Item = usize> {
        (0..count).filter(|&row| self.0.as_ref().is_none_or(|kept| kept[row]))
    }
}

impl Table {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let mut sheet = Sheet::open(path)?;
        let is_header = |row: &[String]| row.len() > 1 && row.iter().any(|name| cell::alike(name, "id"));
        let header = sheet
            .detect(|rows| rows.iter().position(|row| is_header(row)).map(|at| (at, rows[at].to_vec())))?;
        let Some((at, names)) = header else {
            let (name, first) = (&sheet.name, sheet.first_line());
            bail!(
                "{name} has no header with `id` and a detector (it starts `{first}`); make a table with `score.table`"
            );
        };
        if let Some(name) = repeated_name(&names) {
            bail!("{} has two columns named `{name}`; rename one", sheet.name);
        }
        sheet.skip(at + 1);
        let roles: Vec<Role> = names.iter().map(|name| Role::of(name)).collect();
        let rows = read::rows(sheet, &roles, Spelling::default())?;
        // A refusal is no result, so it needs no new version. But what was sealed before must still replay.
        if std::env::var_os("PIPE_REPLAY").is_none() {
            rows.marks.check_certain(&rows.file)?;
        }
        Ok(rows.table)
    }

    pub(crate) fn len(&self) -> usize {
        self.ids.len()
    }

    /// Adds the rows of a table with the same columns.
    fn append(&mut self, other: &Self) {
        fn both<T>(ours: &mut Option<T>, theirs: &Option<T>, append: impl Fn(&mut T, &T)) {
            ours.iter_mut().zip(theirs).for_each(|(ours, theirs)| append(ours, theirs));
        }
        self.ids.append(&other.ids);
        both(&mut self.labels, &other.labels, |a, b| a.extend(b));
        both(&mut self.groups, &other.groups, Texts::append);
        both(&mut self.splits, &other.splits, Texts::append);
        both(&mut self.undetermined, &other.undetermined, |a, b| a.extend(b));
        both(&mut self.suppressed, &other.suppressed, |a, b| a.extend(b));
        self.detectors.values_mut().zip(other.detectors.values()).for_each(|(a, b)| a.extend(b));
    }

    /// Makes room for `times` as many rows as it has.
    fn reserve_times(&mut self, times: usize) {
        let more = self.len() * times;
        [Some(&mut self.ids), self.groups.as_mut(), self.splits.as_mut()]
            .into_iter()
            .flatten()
            .for_each(|texts| texts.reserve_times(times));
        self.labels.iter_mut().for_each(|labels| labels.reserve(more));
        self.detectors.values_mut().for_each(|scores| scores.reserve(more));
    }

    /// The place of the detector `name`, in any letter case.
    pub(crate) fn position(&self, name: &str) -> Result<usize> {
        self.detectors.keys().position(|known| cell::alike(known, name)).with_context(|| {
            format!(
                "the table has no detector `{name}`; it has {}",
                listed(self.detectors.keys().map(String::as_str))
            )
        })
    }

    pub(crate) fn scores(&self, name: &str) -> Result<&[f64]> {
        Ok(&self.detectors[self.position(name)?])
    }

    /// The detectors that `fuse.apply` did not add.
    pub(crate) fn raw_detectors(&self) -> impl Iterator<Item = &str> {
        let has_llr = self.has_fused_llr();
        let is_added = move |name: &str| matches!(name, "fused" | "probability") || has_llr && name == LLR;
        self.detectors.keys().map(String::as_str).filter(move |name| !is_added(name))
    }

    /// Whether `llr` is what `fuse.apply` added, and not a detector of that name.
    pub(crate) fn has_fused_llr(&self) -> bool {
        self.detectors.get(LLR).is_some_and(|llr| self.detectors.get("fused") == Some(llr))
    }

    pub(crate) fn labels(&self) -> Result<&[Option<bool>]> {
        self.labels.as_deref().context("the table has no `label` column; give `score.table` a `labels` input")
    }

    pub(crate) fn part(&self, split: Option<&str>) -> Result<Part> {
        let Some(split) = split else { return Ok(Part(None)) };
        let Some(splits) = &self.splits else {
            bail!("the table has no `split` column, so no rows of `{split}`; add one with `score.split`");
        };
        let kept: Vec<bool> = splits.iter().map(|name| cell::alike(name, split)).collect();
        if !kept.contains(&true) {
            let known: BTreeSet<&str> = splits.iter().collect();
            bail!(
                "no row of the table is in the split `{split}`; its splits are {}",
                listed(known.into_iter())
            );
        }
        Ok(Part(Some(kept)))
    }

    /// As [`Table::part`], less the rows of some groups. Each must be in the table, so that no slip leaves it in.
    pub(crate) fn part_without(&self, split: Option<&str>, without: &[String]) -> Result<Part> {
        let part = self.part(split)?;
        if without.is_empty() {
            return Ok(part);
        }
        let groups =
            self.groups.as_ref().context("`without` names groups, but the table has no `group` column")?;
        let mut kept = part.0.unwrap_or_else(|| vec![true; self.len()]);
        for name in without {
            let mut rows =
                groups.iter().zip(&mut kept).filter(|(group, _)| cell::alike(group, name)).peekable();
            if rows.peek().is_none() {
                let known: BTreeSet<&str> = groups.iter().collect();
                bail!("`without` names `{name}`, but the table's groups are {}", listed(known.into_iter()));
            }
            rows.for_each(|(_, kept)| *kept = false);
        }
        Ok(Part(Some(kept)))
    }
}

/// A name that stands twice, in any letter case.
pub(crate) fn repeated_name(names: &[String]) -> Option<&String> {
    let mut seen = BTreeSet::new();
    names.iter().find(|name| !name.is_empty() && !seen.insert(name.to_lowercase()))
}

/// The first few names, for a message.
pub(crate) fn listed<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let mut shown: Vec<String> = names.take(13).map(|name| format!("`{name}`")).collect();
    if let Some(last) = shown.get_mut(12) {
        *last = "…".into();
    }
    if shown.is_empty() { "none".into() } else { shown.join(", ") }
}
