//! What a seal says of how it came about. These types are a released format.

use pipe_store::{Digest, Shortcut};
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Registration {
    /// Its claim is not frozen.
    #[default]
    None,
    PostHoc,
    /// Every required gate reads a report that is new since the freeze.
    Preregistered,
}

impl fmt::Display for Registration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["none", "post_hoc", "preregistered"][*self as usize])
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Disclosures {
    /// The gates that are preregistered.
    pub preregistered: Vec<String>,
    /// The gate inputs whose bytes existed before the freeze.
    pub known_inputs: Vec<String>,
    /// The pipeline's earlier frozen definitions.
    pub freezes: Vec<Digest>,
    pub retractions: Vec<String>,
    pub holdouts: Vec<HoldoutUse>,
    /// The ledger entries that all this rests on. The freeze comes first.
    pub entries: Vec<Digest>,
    /// The findings that were added or changed after the freeze.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub post_hoc_findings: Vec<String>,
    /// The findings that were frozen, and are gone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dropped_findings: Vec<String>,
    /// The other seals that were frozen with this one, and are gone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dropped_seals: Vec<String>,
    /// The tasks that have also run since the freeze with other output from their probes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub varied_probes: Vec<String>,
    /// The tasks that have also run with the same key, and gave other outputs or lost that receipt.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub varied_outputs: Vec<String>,
    /// The folders that its tasks could read and write, though no key covers them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unkeyed: Vec<String>,
    /// The stages with tasks that failed, as `may_fail` allows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<Failures>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub searches: Vec<Searched>,
    /// The results that were accepted, or resumed from another key's folder.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shortcuts: Vec<TaskShortcut>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TaskShortcut {
    pub task: String,
    pub shortcut: Shortcut,
}

impl TaskShortcut {
    pub(crate) fn each<'a>(task: &'a str, shortcuts: &'a [Shortcut]) -> impl Iterator<Item = Self> {
        shortcuts.iter().map(|shortcut| Self { task: task.to_owned(), shortcut: shortcut.clone() })
    }
}

impl fmt::Display for TaskShortcut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.task, self.shortcut)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Searched {
    pub stage: String,
    pub trials: usize,
    /// How many of those drew the values of an earlier one, and so share its result.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub repeats: usize,
    /// How many results of the stage the author's store held besides. Only that store can tell.
    pub other_results: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Failures {
    pub stage: String,
    pub failed: usize,
    /// How many of the stage's tasks the seal holds.
    pub tasks: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HoldoutUse {
    pub source: String,
    /// How often it has been used, this use included.
    pub uses: usize,
    /// How many of its files a task had read before it was opened.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub seen: usize,
    /// How many holdouts with none of its files the pipeline had opened under this name.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub replaced: usize,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

impl Disclosures {
    /// Under any shortcut, the reports may not be those of the frozen code, so no gate is preregistered.
    pub(super) fn add_shortcuts(&mut self, shortcuts: Vec<TaskShortcut>, registration: &mut Registration) {
        if !shortcuts.is_empty() && *registration != Registration::None {
            *registration = Registration::PostHoc;
            self.preregistered.clear();
        }
        self.shortcuts = shortcuts;
    }

    /// In sentences.
    pub fn lines(&self) -> Vec<String> {
        let mut lines: Vec<String> = self.shortcuts.iter().map(TaskShortcut::to_string).collect();
        lines.extend(
            self.known_inputs.iter().map(|name| format!("the input `{name}` existed before the freeze")),
        );
        for name in &self.post_hoc_findings {
            lines.push(format!("the finding `{name}` is post hoc: it was added or changed after the freeze"));
        }
        lines.extend(
            self.dropped_findings.iter().map(|name| format!("the frozen finding `{name}` was dropped")),
        );
        lines.extend(self.dropped_seals.iter().map(|name| format!("the frozen seal `{name}` was dropped")));
        for task in &self.varied_probes {
            lines.push(format!("{task} has also run since the freeze with other output from its probes"));
        }
        for task in &self.varied_outputs {
            lines.push(format!(
                "{task} has run more than once on the same inputs, and the other result differs or was lost"
            ));
        }
        lines.extend(
            self.freezes.iter().map(|other| format!("an earlier definition was frozen: {}", other.short())),
        );
        for folder in &self.unkeyed {
            lines.push(format!("a task could read and write the folder `{folder}`, which no key covers"));
        }
        lines.extend(self.retractions.iter().cloned());
        for Searched { stage, trials, repeats, other_results } in &self.searches {
            let distinct =
                (*repeats > 0).then(|| format!(", of which {} distinct", trials.saturating_sub(*repeats)));
            lines.push(format!("trials of the search `{stage}`: {trials}{}", distinct.unwrap_or_default()));
            if *other_results > 0 {
                lines.push(format!("other results of `{stage}` in the author's store: {other_results}"));
            }
        }
        for Failures { stage, failed, tasks } in &self.failures {
            lines.push(format!("tasks of `{stage}` that failed: {failed} of {tasks}"));
        }
        for HoldoutUse { source, uses, seen, replaced } in &self.holdouts {
            lines.push(format!("uses of the holdout of `{source}`: {uses}"));
            if *seen > 0 {
                lines.push(format!(
                    "files of the holdout of `{source}` that a task had read before it was opened: {seen}"
                ));
            }
            if *replaced > 0 {
                lines.push(format!("other holdouts that this pipeline had opened as `{source}`: {replaced}"));
            }
        }
        lines
    }
}
