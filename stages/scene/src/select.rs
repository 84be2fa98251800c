//! `scene.select`: chooses scenes by a hash of their ids.

use crate::collection::{MANIFEST, check_splits, files, folders};
use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use pipe_builtin::{Builtin, Input, Invalid, Output, Task};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};
use std::fs;
use std::path::Path;

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Select {
    /// The folder of the collection to choose from, such as `train`.
    split: String,
    /// How many to take: those with the lowest SHA-256 of `SALT:SPLIT:SCENE_ID`.
    count: Option<usize>,
    /// The scenes to take, instead of `count`.
    ids: Option<Vec<String>>,
    /// Text that is mixed into the hash. Change it for a different selection.
    #[serde(default = "salt")]
    salt: String,
}

fn salt() -> String {
    "v6-pilot".into()
}

#[derive(Deserialize)]
struct Named {
    scene_id: String,
}

impl Builtin for Select {
    const NAME: &'static str = "scene.select";
    const ABOUT: &'static str = "Chooses scenes of one split by a hash of their ids, reading nothing else";
    const INPUTS: &'static [Input] = &[Input::required("scenes", "a collection")];

    fn outputs() -> Vec<Output> {
        vec![
            Output::new("scenes", "scenes", "the chosen scenes, as a collection"),
            Output::new(
                "selection",
                "selection.json",
                "`rule`, `split`, `candidates`, `selected` and each one's hash in `manifests`",
            ),
        ]
    }

    fn check(&self, _: &[&str]) -> Result<(), Invalid> {
        check_splits("split", std::iter::once(self.split.as_str()))?;
        match (self.count, &self.ids) {
            (Some(1..), None) => Ok(()),
            (None, Some(ids)) if !ids.is_empty() => Ok(()),
            _ => Err(Invalid::new("", "give either a `count` of 1 or more, or a list of `ids`")),
        }
    }

    fn run(self, task: &Task) -> Result<()> {
        let (root, split) = (task.input("scenes")?, &self.split);
        if !root.join(split).is_dir() {
            let mut there: Vec<String> =
                fs::read_dir(root).into_iter().flatten().flatten().map(|e| files::name(&e.path())).collect();
            there.sort();
            there.truncate(12);
            bail!(
                "the collection has no folder `{split}`, only [{}]; each scene must be at SPLIT/SCENE/{MANIFEST}, so add scenes to that split",
                there.join(", ")
            );
        }
        let mut found = IndexMap::new();
        for folder in folders(&root.join(split), |folder| folder.join(MANIFEST).is_file())? {
            let named: Named =
                files::json(&folder.join(MANIFEST)).with_context(|| format!("in {}", folder.display()))?;
            if let Some(other) = found.insert(named.scene_id, folder.clone()) {
                bail!("{} and {} have the same `scene_id`; change one", other.display(), folder.display());
            }
        }
        let candidates = found.len();
        found.sort_by_cached_key(|id, _| {
            <[u8; 32]>::from(Sha256::digest(format!("{}:{split}:{id}", self.salt)))
        });
        let rule = match (self.count, &self.ids) {
            (Some(count), _) => {
                ensure!(
                    count <= candidates,
                    "`{split}` has {candidates} scenes, fewer than the {count} asked for; add scenes, or lower `count` or the parameter that sets it"
                );
                found.truncate(count);
                format!("the lowest SHA-256 of {}:{split}:SCENE_ID", self.salt)
            }
            (None, ids) => {
                let ids = ids.as_deref().unwrap_or_default();
                let unknown: Vec<&str> =
                    ids.iter().map(String::as_str).filter(|&id| !found.contains_key(id)).collect();
                ensure!(
                    unknown.is_empty(),
                    "`{split}` has no scene with these `ids`: {}",
                    unknown.join(", ")
                );
                found.retain(|id, _| ids.contains(id));
                "allowlist".into()
            }
        };
        let mut manifests = IndexMap::new();
        for (id, folder) in &found {
            copy(folder, &task.output("scenes")?.join(folder.strip_prefix(root)?))?;
            manifests.insert(
                id,
                format!("sha256:{}", hex::encode(Sha256::digest(files::bytes(&folder.join(MANIFEST))?))),
            );
        }
        let selected: Vec<&String> = found.keys().collect();
        let selection = json!({ "rule": rule, "split": split, "candidates": candidates, "selected": selected, "manifests": manifests });
        task.write_json("selection", &selection)
    }
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    for entry in walkdir::WalkDir::new(from).follow_links(true) {
        let entry = entry?;
        let target = to.join(entry.path().strip_prefix(from)?);
        let done = if entry.file_type().is_dir() {
            fs::create_dir_all(&target)
        } else {
            fs::copy(entry.path(), &target).map(drop)
        };
        done.with_context(|| format!("cannot write {}", target.display()))?;
    }
    Ok(())
}
