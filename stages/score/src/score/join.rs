//! `score.table`: joins score files by id.

use crate::Ranking;
use crate::measure::classes;
use crate::table::read::{self, Role, Rows};
use crate::table::sheet::Sheet;
use crate::table::{Table, Texts, cell, listed, repeated_name};
use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use pipe_builtin::{Builtin, Input, Invalid, Output, Task};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::path::{Path, PathBuf};

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Join {
    /// The fields of a file with no header, such as `["id", "group", "label", "score"]`.
    columns: Vec<String>,
    /// The column of ids, if not `id`.
    id: Option<String>,
    /// The column of labels, if not `label`.
    label: Option<String>,
    /// The column of scores, if not `score` or the detector's name.
    score: Option<String>,
    /// The positive label's text. Without it, labels are 1 and 0.
    positive: Option<String>,
    /// Detectors whose lower scores mean the positive class.
    negate: Vec<String>,
}

impl Builtin for Join {
    const NAME: &'static str = "score.table";
    const ABOUT: &'static str = "Joins detectors' score files by id into one table";
    const INPUTS: &'static [Input] = &[
        Input::optional("scores", "a folder whose .txt, .csv and .tsv files are detectors, named by stem"),
        Input::optional("labels", "a file of ids and labels"),
        Input::optional("*", "one detector's file, named by the input"),
    ];

    fn outputs() -> Vec<Output> {
        vec![
            Output::new(
                "table",
                "table.csv",
                "the first file's rows, then the ids that only later files have",
            ),
            Output::new(
                "report",
                "report.json",
                "`rows`, each detector's `missing` rows and `auroc`, and `warnings`",
            ),
        ]
    }

    fn check(&self, inputs: &[&str]) -> Result<(), Invalid> {
        if inputs.iter().all(|&name| name == "labels") {
            return Err(Invalid::new(
                "",
                "there are no scores to join; give a file for each detector, or a folder `scores`",
            ));
        }
        if !self.columns.is_empty() && !self.columns.iter().any(|name| cell::alike(name, self.id())) {
            return Err(Invalid::new("columns", format!("no field is named `{}`", self.id())));
        }
        Ok(())
    }

    fn run(self, task: &Task) -> Result<()> {
        let files = files(task)?;
        for name in &self.negate {
            let known = || files.iter().map(|(name, _)| name.as_str());
            ensure!(
                known().any(|k| cell::alike(k, name)),
                "`negate` names `{name}`, but the detectors are {}",
                listed(known())
            );
        }
        let mut joined = Joined::default();
        for (name, path) in &files {
            joined.add(self.read(path, Some(name))?)?;
        }
        if let Some(labels) = task.optional("labels")? {
            joined.add(self.read(&labels.path, None)?)?;
        }
        let Joined { mut table, mut warnings, .. } = joined;
        if let (Some(label), None) = (&self.label, &table.labels) {
            bail!("no file has the column `{label}` that `label` names");
        }

        let mut detectors = IndexMap::new();
        for (name, scores) in &mut table.detectors {
            if self.negate.iter().any(|negated| cell::alike(negated, name)) {
                scores.iter_mut().for_each(|score| *score = 0.0 - *score);
            }
            let [positives, negatives] = classes(scores, table.labels.as_deref().unwrap_or_default());
            let auroc = Ranking::of(&positives, &negatives).separation().auroc;
            if let Some(auroc) = auroc.filter(|&auroc| auroc < 0.5) {
                warnings.push(format!(
                    "`{name}` has an AUROC of {auroc:.3}, so it points the other way; see `negate`"
                ));
            }
            let missing = scores.iter().filter(|score| score.is_nan()).count();
            detectors.insert(name.clone(), json!({ "missing": missing, "auroc": auroc }));
        }
        warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
        let count = |class| table.labels.iter().flatten().filter(|&&label| label == Some(class)).count();
        table.write(task.output("table")?)?;
        let report = json!({
            "rows": table.len(), "positives": count(true), "negatives": count(false),
            "detectors": detectors, "warnings": warnings,
        });
        task.write_json("report", &report)
    }
}

/// Each detector's name and file.
fn files(task: &Task) -> Result<Vec<(String, PathBuf)>> {
    let mut files = Vec::new();
    for name in task.inputs.keys().filter(|name| *name != "labels") {
        let path = task.input(name)?;
        if !path.is_dir() {
            files.push((name.clone(), path.to_owned()));
            continue;
        }
        ensure!(
            name == "scores",
            "input `{name}` is a folder; name a file in it, or call the input `scores`"
        );
        let mut inside =
            std::fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
        let stem = |path: &Path| path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let is_scores = |path: &Path| {
            path.extension().is_some_and(|e| ["txt", "csv", "tsv"].iter().any(|k| e.eq_ignore_ascii_case(k)))
        };
        inside.retain(|path| path.is_file() && is_scores(path) && !stem(path).starts_with('.'));
        inside.sort();
        ensure!(!inside.is_empty(), "the folder `scores` holds no .txt, .csv or .tsv file");
        files.extend(inside.into_iter().map(|path| (stem(&path), path)));
    }
    let names: Vec<String> = files.iter().map(|(name, _)| name.clone()).collect();
    if let Some(name) = repeated_name(&names) {
        bail!("two detectors are named `{name}`; rename one file or input");
    }
    if let Some(name) = names.iter().find(|name| !matches!(Role::of(name), Role::Detector(_))) {
        bail!(
            "a detector cannot be named `{name}`, which is a column of every table; rename its file or input"
        );
    }
    Ok(files)
}

impl Join {
    fn id(&self) -> &str {
        self.id.as_deref().unwrap_or("id")
    }

    /// Reads one detector's file, or with no detector the file of labels.
    fn read(&self, path: &Path, detector: Option<&str>) -> Result<Rows> {
        let mut sheet = Sheet::open(path)?;
        let file = sheet.name.clone();
        let header = sheet.detect(|rows| {
            let at = rows
                .iter()
                .position(|row| row.len() > 1 && row.iter().any(|name| cell::alike(name, self.id())))?;
            Some((at + 1, rows[at].to_vec()))
        })?;
        let (skip, names) = match header {
            Some(header) => header,
            None => self.headerless(&mut sheet, detector.is_some())?,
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

        let rows = read::rows(sheet, &roles, self.positive.as_deref())?;
        ensure!(rows.table.len() > 0, "{file} has no rows under its header");
        let no_positive = rows.table.labels.iter().flatten().all(|&label| label != Some(true));
        if let (Some(positive), true) = (&self.positive, no_positive && rows.other_labels.len() > 1) {
            let found = listed(rows.other_labels.iter().map(String::as_str));
            bail!("no label in {file} is `{positive}`; set `positive` to one of {found}");
        }
        Ok(rows)
    }

    /// The names of the fields of a file with no header. A file of labels may leave out the score.
    fn headerless(&self, sheet: &mut Sheet, scored: bool) -> Result<(usize, Vec<String>)> {
        let (file, first) = (sheet.name.clone(), sheet.first_line());
        ensure!(!first.is_empty(), "{file} is empty");
        if self.columns.is_empty() {
            let id = self.id();
            bail!(
                "{file} has no header with `{id}` (it starts `{first}`); name the column with `id`, or give `columns`"
            );
        }
        let score = self.score.as_deref().unwrap_or("score");
        let unscored: Vec<String> =
            self.columns.iter().filter(|name| !cell::alike(name, score)).cloned().collect();
        let layouts = if scored { vec![&self.columns] } else { vec![&self.columns, &unscored] };
        let width = |row: &[String]| row.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
        let found = sheet.detect(|rows| {
            layouts
                .iter()
                .find(|names| 2 * rows.iter().filter(|row| width(row) == names.len()).count() > rows.len())
        })?;
        let count = self.columns.len();
        let names = found.with_context(|| {
            format!("the rows of {file} do not have the {count} fields of `columns`: `{first}`")
        })?;
        Ok((0, (*names).clone()))
    }
}

/// The files so far, joined.
#[derive(Default)]
struct Joined {
    table: Table,
    files: Vec<String>,
    /// For each label, the file and line that it came from.
    labelled: Vec<(u32, u32)>,
    warnings: Vec<String>,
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

    fn add(&mut self, Rows { file, table: new, lines, .. }: Rows) -> Result<()> {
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
