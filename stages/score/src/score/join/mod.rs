//! `score.table`: joins score files by id.

mod file;
mod joined;
mod version_1;

pub use version_1::JoinVersion1;

use crate::Ranking;
use crate::measure::classes;
use crate::table::read::Role;
use crate::table::spelling::{Comma, IdAs, Spelling};
use crate::table::{cell, listed, repeated_name};
use anyhow::{Result, bail, ensure};
use indexmap::IndexMap;
use joined::Joined;
use pipe_builtin::{Builtin, Input, Invalid, Output, Task};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const LABELS: &str = "labels";
/// In a table of `columns`, the files that it does not name.
const OTHERS: &str = "*";

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Join {
    /// The fields of a file with no header, such as `["id", "group", "label", "score"]`. Or a table of such lists by
    /// detector, with `labels` for that input and `"*"` for the rest.
    columns: Columns,
    /// The fields of `labels`, if it has no header and they are not `columns`.
    label_columns: Vec<String>,
    /// The column of ids, if not `id`. A lone file needs none: its rows are numbered.
    id: Option<String>,
    /// `basename` or `stem`: the part of each id that counts, so that paths join to names.
    id_as: Option<IdAs>,
    /// The column of labels, if not `label`.
    label: Option<String>,
    /// The column of scores, if not `score` or the detector's name.
    score: Option<String>,
    /// The positive label's text. Without it, labels are 1 and 0.
    positive: Option<String>,
    /// The negative label's text, or a list of them. Any other label is then an error.
    negative: Labels,
    /// Detectors whose lower scores mean the positive class.
    negate: Vec<String>,
    /// `decimal` or `thousands`: what the comma in `1,234` is, where no other score of its file shows that.
    comma: Option<Comma>,
    #[serde(skip)]
    is_version_1: bool,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(untagged, expecting = "expected a list of fields' names, or a table of such lists by detector")]
#[schemars(inline)]
enum Columns {
    Shared(Vec<String>),
    ByFile(BTreeMap<String, Vec<String>>),
}

impl Default for Columns {
    fn default() -> Self {
        Self::Shared(Vec::new())
    }
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(untagged, expecting = "expected a label's text in quotes, or a list of them")]
#[schemars(inline)]
enum Labels {
    One(String),
    Several(Vec<String>),
}

impl Default for Labels {
    fn default() -> Self {
        Self::Several(Vec::new())
    }
}

impl Builtin for Join {
    const NAME: &'static str = "score.table";
    const VERSION: u32 = 2;
    const ABOUT: &'static str = "Joins detectors' score files by id into one table";
    const INPUTS: &'static [Input] = &[
        Input::optional("scores", "a folder whose .txt, .csv and .tsv files are detectors, named by stem"),
        Input::optional(LABELS, "a file of ids and labels"),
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
        if inputs.iter().all(|&name| name == LABELS) {
            return Err(Invalid::new(
                "",
                "there are no scores to join; give a file for each detector, or a folder `scores`",
            ));
        }
        let may_be_lone = inputs.len() == 1 && self.id.is_none() && !self.is_version_1;
        let lacks_id =
            |names: &[String]| !names.is_empty() && !names.iter().any(|name| cell::alike(name, self.id()));
        let no_id = |field| Err(Invalid::new(field, format!("no field is named `{}`", self.id())));
        match &self.columns {
            Columns::Shared(names) if lacks_id(names) && !may_be_lone => return no_id("columns"),
            _ if lacks_id(&self.label_columns) => return no_id("label_columns"),
            Columns::ByFile(by_file) if by_file.contains_key(LABELS) && !self.label_columns.is_empty() => {
                return Err(Invalid::new("label_columns", "`columns.labels` says the same; give only one"));
            }
            _ => {}
        }
        let Spelling { positive, negative, .. } = self.spelling();
        if let Some(both) = positive.filter(|text| negative.iter().any(|other| cell::same_label(other, text)))
        {
            return Err(Invalid::new(
                "negative",
                format!("`{both}` is the positive label; set `positive` to another"),
            ));
        }
        Ok(())
    }

    fn run(self, task: &Task) -> Result<()> {
        let files = files(task)?;
        self.check_names(&files)?;
        let labels = task.optional(LABELS)?;
        let is_lone = files.len() == 1 && labels.is_none() && !self.is_version_1;
        let detectors = files.iter().map(|(name, path)| (Some(name.as_str()), path));
        let (mut joined, mut negatives) = (Joined::default(), Vec::<String>::new());
        for (detector, path) in detectors.chain(labels.map(|labels| (None, &labels.path))) {
            let rows = self.read(path, detector, is_lone)?;
            for label in &rows.other_labels {
                if !negatives.iter().any(|known| cell::same_label(known, label)) {
                    negatives.push(label.clone());
                }
            }
            joined.add(rows)?;
        }
        let Joined { mut table, mut warnings, .. } = joined;
        if let (Some(label), None) = (&self.label, &table.labels) {
            bail!("no file has the column `{label}` that `label` names");
        }

        if negatives.len() > 1 && !self.is_version_1 {
            warnings.push(format!(
                "the labels {} all count as negative; if that is meant, list them in `negative`",
                listed(negatives.iter().map(String::as_str))
            ));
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
    for name in task.inputs.keys().filter(|name| *name != LABELS) {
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

    fn spelling(&self) -> Spelling<'_> {
        let negative = match &self.negative {
            Labels::One(label) => std::slice::from_ref(label),
            Labels::Several(labels) => labels,
        };
        Spelling {
            positive: self.positive.as_deref().or((!negative.is_empty()).then_some("1")),
            negative,
            na_is_negative: self.is_version_1,
            comma: self.comma,
            id_as: self.id_as,
        }
    }

    /// The fields of a detector's file, or with no detector those of `labels`. Empty where none are given.
    fn columns_of(&self, detector: Option<&str>) -> &[String] {
        match &self.columns {
            _ if detector.is_none() && !self.label_columns.is_empty() => &self.label_columns,
            Columns::Shared(columns) => columns,
            Columns::ByFile(by_file) => {
                let own = by_file.iter().find(|(name, _)| cell::alike(name, detector.unwrap_or(LABELS)));
                own.map(|(_, columns)| columns).or(by_file.get(OTHERS)).map_or(&[], Vec::as_slice)
            }
        }
    }

    /// Refuses a parameter that names a detector which is not there.
    fn check_names(&self, files: &[(String, PathBuf)]) -> Result<()> {
        let mut named: Vec<(&str, &String)> = self.negate.iter().map(|name| ("negate", name)).collect();
        if let Columns::ByFile(by_file) = &self.columns {
            let detectors = by_file.keys().filter(|name| ![LABELS, OTHERS].contains(&name.as_str()));
            named.extend(detectors.map(|name| ("columns", name)));
        }
        let known = || files.iter().map(|(name, _)| name.as_str());
        for (field, name) in named {
            ensure!(
                known().any(|known| cell::alike(known, name)),
                "`{field}` names `{name}`, but the detectors are {}",
                listed(known())
            );
        }
        Ok(())
    }
}
