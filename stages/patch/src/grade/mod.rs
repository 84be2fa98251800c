//! `patch.grade`: says what a patch did, from the reports of its tests before and after.

mod compare;
mod junit;
mod names;
mod run;
#[cfg(test)]
mod tests;

pub use compare::Outcome;

use crate::apply::Applied;
use crate::digest;
use anyhow::{Context, Result, ensure};
use compare::{List, Lists, Test, Verdict};
use pipe_builtin::{Builtin, Input, Invalid, Output, Staged, Task};
use run::{Run, Runs};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::HashSet;
use std::num::NonZeroUsize;

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Grade {
    /// The tests that the patch must fix, as `CLASS::NAME` or pytest's node ids. By default, all that failed
    /// `before`.
    fail_to_pass: Option<Vec<String>>,
    /// The tests that it must not break. By default, all others that passed `before`.
    pass_to_pass: Option<Vec<String>>,
    /// How many runs `after` must gather. With fewer, as when `failed = "skip"` left some out, the outcome is
    /// `no_report`.
    repeats: Option<NonZeroUsize>,
}

impl Builtin for Grade {
    const NAME: &'static str = "patch.grade";
    const ABOUT: &'static str =
        "Grades a patch by the JUnit reports of its tests; the task succeeds whatever the grade";
    const INPUTS: &'static [Input] = &[
        Input::required(
            "before",
            "a JUnit file or a folder of them, from the unpatched code. It may gather repeats",
        ),
        Input::required("after", "the same, from the patched code"),
        Input::optional(
            "applied",
            "the `result` of `patch.apply`, which says which patch this is and whether it fitted",
        ),
    ];

    fn outputs() -> Vec<Output> {
        let about = "`outcome`, `reason`, `fail_to_pass`, `pass_to_pass`, `runs`, `patch_digest`, `source_digest`, \
                     `tree_digest`, `warnings`, and `tests`, each with its `name`, `list`, `before`, `after` and `change`";
        vec![Output::new("result", "result.json", about)]
    }

    fn check(&self, _: &[&str]) -> Result<(), Invalid> {
        let to_fix: HashSet<&String> = self.fail_to_pass.iter().flatten().collect();
        match self.pass_to_pass.iter().flatten().find(|name| to_fix.contains(name)) {
            Some(name) => {
                Err(Invalid::new("pass_to_pass", format!("`{name}` is in `fail_to_pass` too; list it once")))
            }
            None => Ok(()),
        }
    }

    fn run(self, task: &Task) -> Result<()> {
        let applied = task.optional("applied")?.map(|file| digest::read::<Applied>(&file.path)).transpose();
        let applied = applied.context("the input `applied` must be the `result` of `patch.apply`")?;
        let applied = applied.map(|(applied, _)| applied);
        let (verdict, tests) = match &applied {
            Some(Applied { applied: false, reason, .. }) => {
                let reason = reason.clone().unwrap_or_default();
                (Verdict { outcome: Outcome::NotApplied, reason }, Vec::new())
            }
            _ => match self.compare(task) {
                Ok(tests) => (compare::verdict(&tests), tests),
                // A fault of the disk says nothing of the patch, and must not be stored as its result.
                Err(error) if error.is::<std::io::Error>() => return Err(error),
                Err(error) => {
                    (Verdict { outcome: Outcome::NoReport, reason: format!("{error:#}") }, Vec::new())
                }
            },
        };
        let result = json!({
            "outcome": verdict.outcome,
            "reason": verdict.reason,
            "fail_to_pass": compare::tally(&tests, List::FailToPass),
            "pass_to_pass": compare::tally(&tests, List::PassToPass),
            "runs": { "before": gathered(task, "before").len(), "after": gathered(task, "after").len() },
            "patch_digest": applied.as_ref().map(|applied| &applied.patch_digest),
            "source_digest": applied.as_ref().map(|applied| &applied.source_digest),
            "tree_digest": applied.as_ref().map(|applied| &applied.tree_digest),
            "warnings": tests.iter().filter_map(Test::warning).collect::<Vec<_>>(),
            "tests": tests,
        });
        task.write_json("result", &result)
    }
}

impl Grade {
    fn compare(&self, task: &Task) -> Result<Vec<Test>> {
        let (before, after) = (runs(task, "before")?, runs(task, "after")?);
        if let Some(repeats) = self.repeats {
            let found = after.0.len();
            ensure!(
                found >= repeats.get(),
                "`after` gathers {found} of the {repeats} runs that `repeats` asks for"
            );
        }
        let lists =
            Lists { fail_to_pass: self.fail_to_pass.as_deref(), pass_to_pass: self.pass_to_pass.as_deref() };
        Ok(compare::tests(&before, &after, &lists))
    }
}

fn gathered<'a>(task: &'a Task, input: &str) -> &'a [Staged] {
    task.inputs.get(input).map_or(&[], Vec::as_slice)
}

/// One repeat with no report spoils them all: it may be the one in which the patch hangs.
fn runs(task: &Task, input: &str) -> Result<Runs> {
    let reports = gathered(task, input);
    ensure!(!reports.is_empty(), "`{input}` gathers no run");
    let mut runs = Vec::new();
    for (number, report) in (1..).zip(reports) {
        let run = Run::read(&report.path);
        runs.push(run.with_context(|| format!("run {number} of `{input}` has no whole report"))?);
    }
    Ok(Runs(runs))
}
