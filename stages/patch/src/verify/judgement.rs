//! What a plan makes of a patch's text, and of the files that came with it.

use super::candidate;
use super::plan::Plan;
use super::scope::Constraints;
use crate::diff::{self, Change};
use crate::digest;
use anyhow::Result;
use pipe_builtin::Task;
use serde::Serialize;
use serde_json::{Value, json};
use std::collections::BTreeSet;

pub const NOTE: &str =
    "This is a static proxy. It is no proof of behaviour, and gives no authority to merge.";

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Category {
    Correctness,
    Scope,
    Provenance,
    Policy,
}

#[derive(Serialize)]
pub struct Finding {
    pub category: Category,
    pub message: String,
}

/// Any one rejects the patch.
#[derive(Default, Serialize)]
pub struct Findings(pub Vec<Finding>);

impl Findings {
    pub fn add(&mut self, category: Category, message: String) {
        self.0.push(Finding { category, message });
    }
}

/// How many entries of one of the plan's lists were found.
#[derive(Serialize)]
pub struct Tally {
    pub matched: usize,
    pub required: usize,
}

pub struct Judgement {
    pub patch_digest: String,
    pub added: Tally,
    pub removed: Tally,
    pub paths: BTreeSet<String>,
    pub findings: Findings,
    pub warnings: Vec<String>,
}

impl Judgement {
    /// Judges a patch, and the task's `candidate` if it has one. `changes` are what was read from `bytes`.
    pub fn of(
        task: &Task,
        plan: &Plan,
        scopes: &[Constraints],
        bytes: &[u8],
        changes: Result<Vec<Change>>,
    ) -> Result<Self> {
        let (mut findings, patch_digest) = (Findings::default(), digest::of_bytes(bytes));
        if let Some(limit) =
            plan.document.backend.max_candidate_bytes.filter(|&limit| bytes.len() as u64 > limit)
        {
            findings.add(
                Category::Policy,
                format!("the patch has {} bytes, over `max_candidate_bytes` of {limit}", bytes.len()),
            );
        }
        if let Some(folder) = task.optional("candidate")? {
            candidate::check(&folder.path, &plan.document, &patch_digest, &mut findings);
        }
        let changes = changes.unwrap_or_else(|error| {
            findings.add(Category::Correctness, format!("the patch cannot be read: {error:#}"));
            Vec::new()
        });

        let paths: BTreeSet<String> = changes.iter().flat_map(Change::paths).cloned().collect();
        for path in paths.iter().filter(|path| !diff::is_safe(path)) {
            findings.add(Category::Scope, format!("`{path}` is not a plain path inside the repository"));
        }
        for scope in scopes {
            scope.judge(&paths, &mut findings)?;
        }

        let occurs = |entry: &String, added: bool| {
            changes.iter().flat_map(|change| change.lines(added)).any(|line| match plan.meaning.whole_lines {
                true => line.strip_prefix(entry.as_bytes()).is_some_and(|rest| matches!(rest, b"" | b"\r")),
                false => memchr::memmem::find(line, entry.as_bytes()).is_some(),
            })
        };
        let mut tally = |entries: &[String], added: bool| {
            let kind = if added { "added" } else { "removed" };
            let relation = if plan.meaning.whole_lines { "equals" } else { "holds" };
            let missing: Vec<&String> = entries.iter().filter(|entry| !occurs(entry, added)).collect();
            for entry in &missing {
                findings.add(Category::Correctness, format!("no {kind} line {relation} `{entry}`"));
            }
            Tally { matched: entries.len() - missing.len(), required: entries.len() }
        };
        let (added, removed) = (tally(&plan.added, true), tally(&plan.removed, false));
        let restored = plan.removed.iter().filter(|entry| occurs(entry, false) && occurs(entry, true));
        let warnings =
            restored.map(|entry| format!("`{entry}` is removed, but an added line holds it again")).collect();
        Ok(Self { patch_digest, added, removed, paths, findings, warnings })
    }

    pub fn passes(&self) -> bool {
        self.findings.0.is_empty()
    }

    pub fn summary(&self, plan: &Plan) -> Value {
        json!({
            "status": if self.passes() { "passed" } else { "failed" },
            "recommendation": if self.passes() { "accept_candidate" } else { "reject_candidate" },
            "verifier_version": plan.meaning.verifier,
            "mode": plan.meaning.mode,
            "plan_digest": plan.digest,
            "patch_digest": self.patch_digest,
            "added": self.added,
            "removed": self.removed,
            "paths": self.paths,
            "findings": self.findings,
            "warnings": self.warnings,
            "note": NOTE,
        })
    }
}
