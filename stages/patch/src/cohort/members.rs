//! The members of a cohort, and the checks that each is there once.

use crate::digest;
use crate::grade::Outcome;
use crate::verify::EXTENSION;
use anyhow::{Context, Result, bail};
use pipe_builtin::Staged;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::{BTreeMap, HashMap, VecDeque};

#[derive(Deserialize, Serialize)]
pub struct Member {
    #[serde(skip_deserializing)]
    pub name: String,
    pub outcome: Outcome,
    reason: String,
    patch_digest: Option<String>,
    #[serde(skip_serializing)]
    source_digest: Option<String>,
    #[serde(skip_serializing)]
    tree_digest: Option<String>,
    /// Whether the plan passed it.
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub accepted: Option<bool>,
    /// The source, and the tree that the patch gives or else its bytes. Where the grade names none, all of the grade.
    #[serde(skip)]
    identity: String,
}

/// What `patch.verify` said of one patch.
pub struct Verification {
    pub accepted: bool,
    pub plan_digest: String,
}

#[derive(Deserialize)]
struct Summary {
    patch_digest: String,
    plan_digest: String,
}

/// The engine puts each gathered file in a folder that is named after its cell.
fn cell(file: &Staged) -> String {
    let folder = file.path.parent().and_then(|folder| folder.file_name());
    folder.unwrap_or_default().to_string_lossy().into_owned()
}

impl Member {
    pub fn read(grade: &Staged) -> Result<Self> {
        let name = cell(grade);
        let (member, digest): (Self, _) = digest::read(&grade.path)
            .with_context(|| format!("`{name}` in `grades` is not a `result` of `patch.grade`"))?;
        let change = member.tree_digest.as_ref().or(member.patch_digest.as_ref());
        let identity = match (change, &member.source_digest) {
            (Some(change), Some(source)) => format!("{change} {source}"),
            _ => digest,
        };
        Ok(Self { name, identity, ..member })
    }
}

/// A sentence for each member that repeats an earlier one.
pub fn duplicates(members: &[Member]) -> Vec<String> {
    let (mut seen, mut found) = (HashMap::new(), Vec::new());
    for member in members {
        let Some(earlier) = seen.insert(&member.identity, &member.name) else { continue };
        let what = match member.patch_digest {
            Some(_) if member.tree_digest.is_some() => "patches that give the same tree from the same source",
            Some(_) => "the same patch of the same source",
            None => "the same grade, with no input `applied` to tell them apart",
        };
        found.push(format!("`{earlier}` and `{}` are {what}", member.name));
    }
    found
}

/// Something of a patch's, such as its file.
struct Item<T> {
    name: String,
    patch_digest: String,
    value: T,
}

/// Gives each member its own item of `input`, by the patch's digest, and refuses any that is left on either side.
/// Those of equal patches pair in order.
fn pair<T>(members: &[Member], items: Vec<Item<T>>, input: &str) -> Result<Vec<T>> {
    let mut by_patch: BTreeMap<String, VecDeque<Item<T>>> = BTreeMap::new();
    for item in items {
        by_patch.entry(item.patch_digest.clone()).or_default().push_back(item);
    }
    let mut paired = Vec::new();
    for Member { name, patch_digest, .. } in members {
        let Some(patch) = patch_digest else {
            bail!("`{name}` cannot be matched with `{input}`; give `patch.grade` the input `applied`");
        };
        let Some(item) = by_patch.get_mut(patch).and_then(VecDeque::pop_front) else {
            bail!("the patch of `{name}` is not in `{input}`; give the same patches to both");
        };
        paired.push(item.value);
    }
    match by_patch.values().flatten().next() {
        Some(Item { name, .. }) => {
            bail!("`{name}` in `{input}` has no grade of its own; `grades` must gather one for each")
        }
        None => Ok(paired),
    }
}

/// Refuses a cohort that is not just these patches. Each of `patches` is a file or a folder.
pub fn check_patches(members: &[Member], patches: &[Staged]) -> Result<()> {
    let mut items = Vec::new();
    for given in patches {
        let above = given.path.parent().and_then(|folder| folder.parent());
        for entry in walkdir::WalkDir::new(&given.path).follow_links(true).sort_by_file_name() {
            let file = entry?.into_path();
            if file.is_file() {
                let inside = above.and_then(|above| file.strip_prefix(above).ok()).unwrap_or(&file);
                let patch_digest = digest::of_bytes(&std::fs::read(&file)?);
                items.push(Item { name: inside.display().to_string(), patch_digest, value: () });
            }
        }
    }
    pair(members, items, "patches").map(drop)
}

/// The verification of each member, in their order. Results may be in either of `patch.verify`'s formats.
pub fn verifications(members: &[Member], results: &[Staged]) -> Result<Vec<Verification>> {
    let mut items = Vec::new();
    for file in results {
        let name = cell(file);
        let wrong = || format!("`{name}` in `verified` is not a `result` of `patch.verify`");
        let (result, _): (Value, _) = digest::read(&file.path).with_context(wrong)?;
        let summary = result["extensions"].get(EXTENSION).unwrap_or(&result);
        let Summary { patch_digest, plan_digest } = Summary::deserialize(summary).with_context(wrong)?;
        let accepted = result["status"].as_str().with_context(wrong)? == "passed";
        items.push(Item { name, patch_digest, value: Verification { accepted, plan_digest } });
    }
    pair(members, items, "verified")
}
