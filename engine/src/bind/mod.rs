//! Giving a task's files, probes and inputs their digests, and so the task its key.

mod fetch;
mod files;
mod generated;
mod guard;
mod parts;
mod source;

pub(crate) use files::Files;
pub(crate) use guard::Survey;
pub(crate) use parts::{differences, parts};
pub(crate) use source::{InPlace, follow, without};

use crate::execute::probe;
use crate::plan::{Command, Link, Location, Origin, Plan, Step, Task};
use crate::seal::{SealedPlan, SealedTask};
use crate::{Error, Result};
use foldhash::HashMap;
use guard::Guard;
use pipe_store::{Access, Node, StatCache, Store};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// All of a task's key that its manifest does not give.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Bound {
    pub files: Files,
    pub probes: Vec<String>,
    /// Beside [`Task::staged`].
    pub inputs: Vec<Node>,
}

/// Its folder, its command and its `env`.
type Probe = (String, Command, Vec<(String, String)>);

/// Reads each file, source and probe once, so that all of a run sees them as they were at its start.
/// With a store that may be written, what it reads is also stored.
pub(crate) struct Binder {
    store: Arc<Store>,
    guard: Guard,
    /// For every `files` entry of the pipeline.
    cache: StatCache,
    files: HashMap<(String, Vec<String>), Files>,
    probes: HashMap<Probe, String>,
    /// Each source and holdout that has been read.
    pub roots: HashMap<Origin, Node>,
    followed: HashMap<(Node, Vec<Step>), Node>,
    /// Whether probes give what a seal holds, and never run.
    sealed: bool,
}

impl Binder {
    pub fn new(plan: &Plan, store: Arc<Store>) -> Result<Self> {
        let cache = store.stat_cache(&plan.pipeline.texts.file(0).path);
        let (files, probes, roots, followed) = Default::default();
        Ok(Self { guard: Guard::new(plan)?, store, cache, files, probes, roots, followed, sealed: false })
    }

    /// Takes from a seal its probes' output, and each source that is not at hand. Gives those sources' names.
    pub fn take_from(&mut self, plan: &Plan, sealed: &SealedPlan) -> Vec<String> {
        self.sealed = true;
        for SealedTask { task, probes, .. } in &sealed.tasks {
            let keys = task
                .probes
                .iter()
                .map(|command| (task.folder.clone(), command.clone(), probe::settings(task)));
            self.probes.extend(keys.zip(probes.iter().cloned()));
        }
        let mut taken = Vec::new();
        for (origin, node) in &sealed.roots {
            let (Origin::Source(index) | Origin::Holdout(index)) = *origin else { continue };
            let Some((source, was)) = plan.sources.get(index).zip(sealed.sources.get(index)) else {
                continue;
            };
            let absent = match &source.place {
                Location::Path { path, .. } => !plan.project.root.join(path).exists(),
                place => *place == was.place,
            };
            if absent || *origin == Origin::Holdout(index) {
                self.roots.insert(origin.clone(), *node);
                taken.extend((*origin == Origin::Source(index)).then(|| source.name.clone()));
            }
        }
        taken
    }

    /// Reads all that a task takes from outside, but for holdouts.
    pub fn prepare(&mut self, plan: &Plan, index: usize) -> Result<()> {
        let task = &plan.tasks[index];
        self.files(plan, index)?;
        self.probes(plan, index)?;
        for link in task.links().filter(|link| matches!(link.origin, Origin::Source(_))) {
            if let Some(root) = self.root(plan, &link.origin)?.filter(|_| link.holdout().is_none()) {
                self.follow(plan, link, root).map_err(|error| plan.blame(index, "inputs", error))?;
            }
        }
        Ok(())
    }

    pub fn save(&self) {
        self.store.save_stat_cache(&self.cache);
    }

    pub fn files(&mut self, plan: &Plan, index: usize) -> Result<Files> {
        let task = &plan.tasks[index];
        if task.files.is_empty() {
            return Ok(Files::default());
        }
        let key = (task.folder.clone(), task.files.clone());
        if let Some(files) = self.files.get(&key) {
            return Ok(files.clone());
        }
        let folder = crate::paths::normalise(&plan.project.root.join(&task.folder));
        let files = files::read(&self.store, &self.guard, &self.cache, &folder, &task.files);
        Ok(self.files.entry(key).or_insert(files.map_err(|error| plan.blame(index, "files", error))?).clone())
    }

    pub fn probes(&mut self, plan: &Plan, index: usize) -> Result<Vec<String>> {
        let (task, mut outputs): (&Task, _) = (&plan.tasks[index], Vec::new());
        for command in &task.probes {
            let key = (task.folder.clone(), command.clone(), probe::settings(task));
            if !self.sealed && !self.probes.contains_key(&key) {
                let output = probe::run(command, &plan.project.root.join(&task.folder), &key.2);
                self.probes.insert(key.clone(), output.map_err(|error| plan.blame(index, "probes", error))?);
            }
            outputs.push(self.probes.get(&key).cloned().unwrap_or_default());
        }
        Ok(outputs)
    }

    /// A source or holdout. `None` for a download that only a run may make.
    pub fn root(&mut self, plan: &Plan, origin: &Origin) -> Result<Option<Node>> {
        let (Origin::Source(index) | Origin::Holdout(index)) = *origin else { return Ok(None) };
        if let Some(node) = self.roots.get(origin) {
            return Ok(Some(*node));
        }
        let source = &plan.sources[index];
        let node = match &source.place {
            Location::Path { path, snapshot } => {
                let keeps =
                    *snapshot && self.store.access() == Access::Write && *origin == Origin::Source(index);
                source::read(
                    &self.store,
                    &self.guard,
                    &InPlace::whole(&plan.project.root, path, source, origin),
                    keeps,
                )
                .map(Some)
            }
            place => fetch::fetch(&self.store, place, &plan.project.root),
        };
        let node =
            node.map_err(|error| plan.blame_source(index, error.about(format!("source `{}`", source.name))))?;
        self.roots.extend(node.map(|node| (origin.clone(), node)));
        Ok(node)
    }

    /// Stores a `path` source's holdout, once its use is on record.
    pub fn keep_holdout(&self, plan: &Plan, origin: &Origin) -> Result<()> {
        let Origin::Holdout(index) = *origin else { return Ok(()) };
        let Location::Path { path, snapshot } = &plan.sources[index].place else { return Ok(()) };
        let place = InPlace::whole(&plan.project.root, path, &plan.sources[index], origin);
        if Some(&source::read(&self.store, &self.guard, &place, *snapshot)?) != self.roots.get(origin) {
            return Err(Error::damage(format!(
                "the holdout of `{}` changed while it was opened",
                plan.sources[index].name
            )));
        }
        Ok(())
    }

    /// What a link gives, where `root` is its origin.
    pub fn follow(&mut self, plan: &Plan, link: &Link, root: Node) -> Result<Node> {
        if link.steps.is_empty() {
            return Ok(root);
        }
        let key = (root, link.steps.clone());
        if let Some(node) = self.followed.get(&key) {
            return Ok(*node);
        }
        let node = follow(&self.store, &plan.sources, root, &link.steps)?;
        if self.store.access() == Access::Write {
            self.store.keep(&node)?;
        }
        Ok(*self.followed.entry(key).or_insert(node))
    }
}
