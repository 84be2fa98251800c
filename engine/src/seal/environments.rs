//! What a seal holds of its environments, and deriving their part of each key from that.

use super::Seal;
use crate::bind::image_among;
use crate::environment::{Machine, PART};
use crate::plan::{LockFiles, Recipes, TaskId};
use crate::{Error, Result};
use pipe_store::Node;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

/// A released format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SealedEnvironments {
    /// The lock and project files of all that the manifests declare, by their paths from the project's folder.
    pub files: BTreeMap<String, Node>,
    /// What each one that its tasks use was resolved for, by name.
    pub machines: BTreeMap<String, Machine>,
}

impl SealedEnvironments {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.machines.is_empty()
    }
}

impl Seal {
    pub(super) fn lock_files(&self) -> Result<LockFiles> {
        let mut files = LockFiles::new();
        for (path, node) in &self.record.environments.files {
            let text = String::from_utf8(self.store.read(node)?);
            files.insert(path.clone(), text.map_err(|_| Error::damage(format!("{path} is not text")))?);
        }
        Ok(files)
    }

    /// The environment's part of a task's key, as its receipt has it. [`difference`] derives it.
    pub(super) fn environment_text(&self, task: TaskId) -> Option<String> {
        self.plan.tasks[task].task.environment.as_ref()?;
        let part = self.receipts[task].parts.iter().find(|part| part.name == PART);
        Some(part.map(|part| part.text.clone()).unwrap_or_default())
    }
}

/// The first thing that a seal states otherwise than its lock files give it. `recipes` were read from those.
pub(super) fn difference(seal: &Seal, recipes: &Recipes) -> Result<Option<String>> {
    let stated = &seal.record.environments;
    if !recipes.files.keys().eq(stated.files.keys()) {
        return Ok(Some("the lock files that are read".to_owned()));
    }
    let mut resolved = BTreeMap::new();
    for (id, sealed) in seal.plan.tasks.iter_enumerated() {
        let (task, Some(name)) = (&sealed.task, &sealed.task.environment) else { continue };
        let Some((recipe, machine)) = recipes.by_name.get(name).zip(stated.machines.get(name)) else {
            return Ok(Some(format!("the environment of {}", task.name)));
        };
        let image = image_among(recipe, &task.folder, &sealed.files)?;
        let environment = match resolved.entry(name) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(recipe.resolve(machine.clone(), image)?),
        };
        if environment.image() != image
            || seal.environment_text(id) != Some(environment.key_text(&task.folder))
        {
            return Ok(Some(format!("the packages of {}", task.name)));
        }
    }
    Ok((resolved.len() != stated.machines.len()).then(|| "the environments that are used".to_owned()))
}
