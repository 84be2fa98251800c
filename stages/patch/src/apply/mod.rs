//! `patch.apply`: applies a patch to a tree.

mod hunks;
#[cfg(test)]
mod tests;
mod tree;

pub use tree::Tree;

use crate::diff::{self, Change};
use crate::digest;
use anyhow::{Context, Result};
use pipe_builtin::{Builtin, Input, Output, Task};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::path::Path;

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Apply {
    /// `"report"` makes a patch that does not fit, or cannot be read, a result: `applied` is false, and `tree` is
    /// the source. With `"error"` the task fails.
    on_conflict: OnConflict,
}

#[derive(Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum OnConflict {
    #[default]
    Error,
    Report,
}

/// Its result.json.
#[derive(Deserialize, Serialize)]
pub struct Applied {
    pub applied: bool,
    pub reason: Option<String>,
    pub patch_digest: String,
    pub source_digest: String,
    /// Of the patched tree, so it is the same for patches that do the same. `None` if the patch did not apply.
    pub tree_digest: Option<String>,
}

impl Builtin for Apply {
    const NAME: &'static str = "patch.apply";
    const VERSION: u32 = 2;
    const ABOUT: &'static str = "Applies a patch of text files to a tree, as `git apply` does";
    const INPUTS: &'static [Input] = &[
        Input::required("source", "a folder"),
        Input::required(
            "patch",
            "as `git diff`, `git format-patch` or `diff -u` writes it, with any context",
        ),
    ];

    fn outputs() -> Vec<Output> {
        vec![
            Output::new("tree", "tree", "the patched folder"),
            Output::new(
                "result",
                "result.json",
                "`applied`, `reason`, `patch_digest`, `source_digest` and `tree_digest`",
            ),
        ]
    }

    fn run(self, task: &Task) -> Result<()> {
        let source = task.optional("source")?.context("input `source` is missing")?;
        let original = Tree::read(&source.path)?;
        let bytes = std::fs::read(task.input("patch")?).context("the input `patch` must be a file")?;
        let (tree, reason) = match patched(&original, &diff::tidy(&bytes)) {
            Ok(tree) => (tree, None),
            // A fault of the disk says nothing of the patch, and must not be stored as its result.
            Err(error) if self.on_conflict == OnConflict::Error || error.is::<std::io::Error>() => {
                return Err(error);
            }
            Err(error) => (original, Some(format!("{error:#}"))),
        };
        tree.write(task.output("tree")?)?;
        let tree_digest = reason.is_none().then(|| tree.digest()).transpose()?;
        let result = Applied {
            applied: reason.is_none(),
            reason,
            patch_digest: digest::of_bytes(&bytes),
            source_digest: source.digest.clone(),
            tree_digest,
        };
        task.write_json("result", &result)
    }
}

fn patched(original: &Tree, patch: &[u8]) -> Result<Tree> {
    let changes = diff::parse(patch).context("the patch cannot be read")?;
    let has_context = changes.iter().any(Change::has_context);
    let conflict = |change: &Change| format!("the patch does not apply to `{}`", change.name());
    let mut tree = original.clone();
    for change in &changes {
        tree.change(original, change, |before| hunks::apply(before, change, has_context))
            .with_context(|| conflict(change))?;
    }
    // Only now, since a later change may clear the way for an earlier one.
    for change in &changes {
        if let Some(path) = &change.to {
            tree.check(Path::new(path)).with_context(|| conflict(change))?;
        }
    }
    Ok(tree)
}
