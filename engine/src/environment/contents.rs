//! What an environment holds, and the text of it that joins a key.

use super::archives::Place;
use super::machine::minor;
use super::python::Local;
use super::{Kind, Machine, Recipe};
use crate::paths::{normalise, way};
use crate::{Error, Result};
use itertools::Itertools;
use pipe_store::{Digest, Node};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The name of the part of a key that holds [`Environment::key_text`].
pub(crate) const PART: &str = "environment";
/// Starts the line of that part which says where the lock lies.
const FOLDER: &str = "\n(folder) ";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Format {
    Python,
    Conda,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Package {
    pub format: Format,
    pub name: String,
    pub version: String,
    /// Hashes, a commit or a build's name. Never an address, which a mirror would change.
    pub identity: Vec<String>,
    /// The local files that it may be installed from.
    pub places: Vec<Place>,
}

impl Package {
    /// The version of one that is pinned by a hash or a commit alone.
    pub const ANY_VERSION: &str = "*";

    pub fn new(format: Format, name: &str, version: &str, identity: Vec<String>) -> Self {
        Self { format, name: name.to_owned(), version: version.to_owned(), identity, places: Vec::new() }
    }
}

/// What a lock selects for one machine.
#[derive(Debug, Default)]
pub(super) struct Contents {
    pub packages: Vec<Package>,
    pub locals: Vec<Local>,
    /// What else changes the packages or their activation, such as options for compiling them.
    pub settings: Vec<String>,
    /// Whether the machine gives only Python's minor version, and its releases would not all get these packages.
    pub turns_on_patch: bool,
}

impl Contents {
    /// Sorted.
    pub fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for Package { name, version, identity, .. } in &self.packages {
            lines.push(format!("{name} {version} {}", hash(&identity.iter().sorted().dedup().join("\n"))));
        }
        for local in &self.locals {
            let whole = serde_json::to_string(local).expect("text is always JSON");
            lines.push(format!("{} {} {}", local.name, local.version, hash(&whole)));
        }
        if !self.settings.is_empty() {
            lines.push(format!("(settings) {}", hash(&self.settings.join("\0"))));
        }
        lines.into_iter().sorted().dedup().collect()
    }
}

/// A recipe, resolved for one machine.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Environment {
    pub name: String,
    pub kind: Kind,
    pub machine: Machine,
    /// The lock's folder, from the project's.
    folder: String,
    /// A line for each thing that it holds: a name, a version and perhaps a hash. Stored keys rest on it.
    pub(super) text: String,
    pub(super) locals: Vec<Local>,
    /// The stored `.sif` file.
    image: Option<Node>,
    /// A Slurm job has none, since the driver has built the environment.
    #[serde(skip)]
    pub(super) plan: Option<BuildPlan>,
}

#[derive(Debug)]
pub(super) struct BuildPlan {
    pub recipe: Arc<Recipe>,
    pub packages: Vec<Package>,
}

impl Environment {
    pub(super) fn new(
        recipe: Arc<Recipe>,
        machine: Machine,
        mut contents: Contents,
        image: Option<Node>,
    ) -> Result<Self> {
        let packages = contents.packages.clone();
        for (name, hashes) in &machine.archives {
            let package =
                contents.packages.iter_mut().find(|it| it.name == *name && it.is_unhashed_archive());
            // A seal states the machine, and could state any.
            let unknown = || Error::damage(format!("{}: no local file gives it {name}", recipe.subject()));
            package.ok_or_else(unknown)?.identity.extend(hashes.iter().cloned());
        }
        let mut lines = contents.lines();
        let python = recipe.python.clone().or(machine.python.as_deref().map(minor));
        lines.extend(python.map(|python| format!("python {python}")));
        lines.extend(recipe.image_digest().map(|digest| format!("image {digest}")));
        lines.extend(image.map(|file| format!("image {}", file.digest)));
        let kind = recipe.kind;
        lines.push(format!("(kind) {}", kind.key()));
        let text = lines.into_iter().sorted().join("\n");
        let (name, folder) = (recipe.name.clone(), recipe.folder.clone());
        let plan = Some(BuildPlan { recipe, packages });
        Ok(Self { name, kind, machine, folder, text, locals: contents.locals, image, plan })
    }

    /// Its part of the key of a task whose manifest lies in `folder`.
    pub fn key_text(&self, folder: &str) -> String {
        // Where the lock lies decides which of a task's `files` it imports.
        if self.locals.is_empty() && self.kind != Kind::Pixi {
            return self.text.clone();
        }
        format!("{}{FOLDER}./{}", self.text, way(folder, &self.folder))
    }

    /// The lock's folder, where a manifest's `folder` stands at `place`.
    pub fn top(&self, folder: &str, place: &Path) -> PathBuf {
        normalise(&place.join(way(folder, &self.folder)))
    }

    /// The content of its `.sif` file.
    pub fn image(&self) -> Option<Node> {
        self.image
    }
}

/// What is installed, of all that [`Environment::key_text`] says.
pub(super) fn installed_text(key_text: &str) -> &str {
    key_text.rsplit_once(FOLDER).map_or(key_text, |(text, _)| text)
}

/// 128 bits, since every receipt holds one for each package.
pub(super) fn hash(text: &str) -> String {
    Digest::of(text.as_bytes()).hex()[..32].to_owned()
}

/// How two lists of `NAME VERSION …` lines differ, as in `numpy: 2.1.0 → 2.2.0`. Other versions come first.
pub(crate) fn changes(old: &str, new: &str) -> Vec<String> {
    let mut names: BTreeMap<&str, [Vec<&str>; 2]> = BTreeMap::new();
    for (side, text) in [old, new].into_iter().enumerate() {
        for (name, rest) in text.lines().filter_map(|line| line.split_once(' ')) {
            names.entry(name).or_default()[side].push(rest);
        }
    }
    let versions = |rests: &[&str]| rests.iter().filter_map(|rest| rest.split(' ').next()).join(" and ");
    let (mut moved, mut others) = (Vec::new(), Vec::new());
    for (name, [before, after]) in names.into_iter().filter(|(_, [before, after])| before != after) {
        let (before, after) = (versions(&before), versions(&after));
        if name == "(settings)" {
            others.push("the environment's settings changed".to_owned());
        } else if before.is_empty() {
            others.push(format!("{name} {after} added"));
        } else if after.is_empty() {
            others.push(format!("{name} {before} removed"));
        } else if before == after {
            others.push(format!("{name}: another build of {after}"));
        } else {
            moved.push(format!("{name}: {before} → {after}"));
        }
    }
    moved.extend(others);
    moved
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_is_told_by_package() {
        let told = changes("a 1 x\nb 1 x\nc 1 x\nnumpy 2.1.0 x", "b 1 y\nc 1 x\nd 2 x\nnumpy 2.2.0 y");
        assert_eq!(told, ["numpy: 2.1.0 → 2.2.0", "a 1 removed", "b: another build of 1", "d 2 added"]);
    }
}
