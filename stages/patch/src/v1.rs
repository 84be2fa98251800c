//! Version 1 of `patch.verify` and `patch.apply`, which give some wrong results. They stay as they are, so that
//! their seals replay.

use crate::apply::Tree;
use crate::diff::{self, Change, Hunk};
use crate::digest;
use crate::verify::{self, Constraints, Judgement, Plan};
use anyhow::{Context, Result, ensure};
use diffy::Line;
use diffy::patch_set::{FilePatch, ParseOptions, PatchSet};
use pipe_builtin::{Builtin, Input, Invalid, Output, Task};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::path::Path;

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct VerifyV1 {
    /// As in version 2.
    allowed_paths: Option<Vec<String>>,
    /// As in version 2.
    forbidden_paths: Option<Vec<String>>,
}

impl VerifyV1 {
    fn constraints(&self) -> Constraints {
        Constraints {
            allowed_paths: self.allowed_paths.clone(),
            forbidden_paths: self.forbidden_paths.clone(),
        }
    }
}

impl Builtin for VerifyV1 {
    const NAME: &'static str = "patch.verify";
    const ABOUT: &'static str =
        "Kept for old seals: it passes a candidate that was made for another work unit";
    const INPUTS: &'static [Input] = verify::Verify::INPUTS;

    fn outputs() -> Vec<Output> {
        vec![Output::new("result", "result.json", "as in version 2")]
    }

    fn check(&self, _: &[&str]) -> Result<(), Invalid> {
        self.constraints().check()
    }

    fn run(self, task: &Task) -> Result<()> {
        let plan = Plan::read(task.input("plan")?).context("the plan is rejected")?;
        let mut scopes = vec![self.constraints()];
        scopes.extend(task.optional("work_unit")?.map(|unit| bind(&plan, &unit.path)).transpose()?);
        let bytes = std::fs::read(task.input("patch")?).context("the input `patch` must be a file")?;
        let text = diff::tidy(&bytes);
        let judgement = match parse(&text) {
            Ok(files) => Judgement::of(task, &plan, &scopes, &bytes, files.iter().map(change).collect())?,
            Err(error) => Judgement::of(task, &plan, &scopes, &bytes, Err(error))?,
        };
        task.write_json("result", &judgement.summary(&plan))
    }
}

/// The constraints of a work unit, which must be the one that the plan is bound to.
fn bind(plan: &Plan, work_unit: &Path) -> Result<Constraints> {
    let (unit, digest): (Value, _) = digest::read(work_unit).context("the work unit cannot be read")?;
    plan.check_bound("work_unit_id", &unit["id"])?;
    plan.check_bound("work_unit_version", &unit["version"])?;
    plan.check_bound("source_revision", &unit["provenance"]["source_revision"])?;
    plan.check_bound("work_unit_digest", &digest.into())?;
    Constraints::of(&unit)
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ApplyV1 {}

impl Builtin for ApplyV1 {
    const NAME: &'static str = "patch.apply";
    const ABOUT: &'static str =
        "Kept for old seals: it can misplace a hunk that moves, and misreads some `-U0` and plain patches";
    const INPUTS: &'static [Input] = &[
        Input::required("source", "a folder"),
        Input::required("patch", "as `git diff` or `git format-patch` writes it"),
    ];

    fn outputs() -> Vec<Output> {
        vec![Output::new("tree", "tree", "the patched folder")]
    }

    fn run(self, task: &Task) -> Result<()> {
        let original = Tree::read(task.input("source")?)?;
        let bytes = std::fs::read(task.input("patch")?).context("the input `patch` must be a file")?;
        let (text, mut tree) = (diff::tidy(&bytes), original.clone());
        for file in parse(&text).context("the patch cannot be read")? {
            let change = change(&file)?;
            let edit = |before: &[u8]| {
                ensure!(is_anchored(before, &change.hunks), "a hunk at its start or end does not fit");
                let patch = file.patch().as_text().context("it is a binary file")?;
                diffy::apply_bytes(before, patch).context("a hunk does not fit")
            };
            tree.change(&original, &change, edit)
                .with_context(|| format!("the patch does not apply to `{}`", change.name()))?;
        }
        tree.write(task.output("tree")?)
    }
}

fn is_anchored(before: &[u8], hunks: &[Hunk]) -> bool {
    hunks.iter().all(|hunk| {
        let old: Vec<u8> = hunk.old_lines().flatten().copied().collect();
        let at_end = matches!(hunk.lines.first(), Some(Line::Context(_))) && !hunk.ends_in_context();
        let whole = hunk.old_start == 0 && hunk.new_start == 1;
        (hunk.old_start > 1 || before.starts_with(&old))
            && (!at_end || before.ends_with(&old))
            && (!whole || before.is_empty())
    })
}

fn change<'a>(file: &'a FilePatch<[u8]>) -> Result<Change<'a>> {
    let (mut change, text) = (Change::from_headers(file)?, file.patch().as_text());
    change.is_binary = text.is_none();
    for hunk in text.iter().flat_map(|text| text.hunks()) {
        let (old_start, new_start) = (hunk.old_range().start(), hunk.new_range().start());
        change.hunks.push(Hunk { old_start, new_start, lines: hunk.lines().to_vec() });
    }
    Ok(change)
}

fn parse(bytes: &[u8]) -> Result<Vec<FilePatch<'_, [u8]>>> {
    ensure!(!bytes.trim_ascii().is_empty(), "it is empty");
    let starting =
        |start: &[u8]| bytes.split(|&byte| byte == b'\n').filter(|line| line.starts_with(start)).count();
    let options =
        if starting(b"diff --git ") > 0 { ParseOptions::gitdiff() } else { ParseOptions::unidiff() };
    let (mut files, mut hunks) = (Vec::new(), 0);
    for file in PatchSet::parse_bytes(bytes, options) {
        let file = file?;
        hunks += change(&file)?.hunks.len();
        files.push(file);
    }
    // The parser passes over what lies between files, where git would find and apply a hunk.
    ensure!(hunks == starting(b"@@ -"), "a hunk lies outside the headers of any file");
    Ok(files)
}
