//! Giving a task's files, probes and inputs their digests, and so the task its key.

mod axis;
mod environments;
mod fetch;
mod files;
mod generated;
mod guard;
mod parts;
pub(crate) mod probe;
mod rehearsal;
mod source;
mod unkeyed;
pub(crate) mod variables;

pub(crate) use axis::axis_values;
pub(crate) use environments::image_among;
pub(crate) use files::Files;
pub(crate) use guard::Survey;
pub(crate) use parts::{differences, is_summary, parts};
pub(crate) use source::{InPlace, follow, without};

use crate::environment::{Built, Environment};
use crate::plan::{Layout, Link, Location, Origin, SourceId, Sources, Step, Task};
use crate::{Error, Result};
use environments::Environments;
use foldhash::HashMap;
use guard::Guard;
use pipe_store::{Access, AtPath, Key, Node, StatCache, Store};
use probe::Probe;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use unkeyed::Unkeyed;

/// All of a task's key that its manifest does not give.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Bound {
    pub files: Files,
    pub probes: Vec<String>,
    /// Beside [`Task::staged`].
    pub inputs: Vec<Node>,
    /// What its environment holds.
    pub environment: Option<String>,
}

/// A task, with all that its key covers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Job {
    pub task: Arc<Task>,
    pub key: Key,
    pub bound: Bound,
    /// Beside the inputs: where each lies, if it is not in the store.
    pub in_place: Vec<Option<InPlace>>,
    /// What to run it in. A job that is only checked has none.
    pub environment: Option<Arc<Environment>>,
    /// The key whose resume folder it is to start from.
    #[serde(default)]
    pub resume_from: Option<Key>,
    /// In a replay, the digest that the seal has of each output.
    #[serde(skip)]
    pub sealed: Vec<(String, pipe_store::Digest)>,
}

impl Job {
    pub fn new(task: Arc<Task>, bound: Bound, project: &std::path::Path, sources: &Sources) -> Self {
        let in_place = task.staged().map(|(_, link)| InPlace::of(project, sources, link)).collect();
        Self {
            key: Key::of(&parts(&task, &bound)),
            task,
            bound,
            in_place,
            environment: None,
            resume_from: None,
            sealed: Vec::new(),
        }
    }

    /// Every file and input that it is given.
    pub fn given(&self) -> impl Iterator<Item = Node> {
        self.bound.files.iter().map(|(_, node)| node).chain(&self.bound.inputs).copied()
    }

    /// The inputs that do not lie in place.
    pub fn stored_inputs(&self) -> impl Iterator<Item = &Node> {
        self.bound
            .inputs
            .iter()
            .zip(&self.in_place)
            .filter(|(_, place)| place.is_none())
            .map(|(node, _)| node)
    }
}

/// Reads each file, source and probe once, so that all of a run sees them as they were at its start.
/// With a store that may be written, what it reads is also stored.
pub(crate) struct Binder {
    store: Arc<Store>,
    guard: Guard,
    /// For every `files` entry of the pipeline.
    cache: StatCache,
    files: HashMap<(String, Vec<String>), Files>,
    probes: HashMap<Probe, String>,
    pub environments: Environments,
    unkeyed: Unkeyed,
    /// Each source and holdout that has been read.
    pub roots: HashMap<Origin, Node>,
    followed: HashMap<(Node, Vec<Step>), Node>,
    /// Whether probes give what a seal holds, and never run.
    sealed: bool,
}

impl Binder {
    pub fn new(layout: &Layout, store: Arc<Store>) -> Result<Self> {
        Ok(Self {
            guard: Guard::new(layout)?,
            cache: store.stat_cache(&layout.pipeline.texts.file(0).path),
            environments: Environments::new(layout, store.clone()),
            unkeyed: Unkeyed::default(),
            store,
            files: HashMap::default(),
            probes: HashMap::default(),
            roots: HashMap::default(),
            followed: HashMap::default(),
            sealed: false,
        })
    }

    /// From now on no probe runs, and those of each of these tasks give the outputs beside it.
    pub fn assume_probes<'a>(&mut self, tasks: impl Iterator<Item = (&'a Task, &'a [String])>) {
        self.sealed = true;
        for (task, outputs) in tasks {
            let keys = task.probes.iter().map(|command| Probe::of(task, command));
            self.probes.extend(keys.zip(outputs.iter().cloned()));
        }
    }

    /// Reads all that a task takes from outside, but for holdouts.
    pub fn prepare(&mut self, layout: &Layout, task: &Task) -> Result<()> {
        self.files(layout, task)?;
        let unkeyed = self.unkeyed.add_folders(layout, task, &self.environments.cache.folder);
        unkeyed.map_err(|error| layout.blame(&task.stage, "unkeyed", error))?;
        // Probes in an environment wait for their task's turn, so that nothing is built before all is checked.
        if self.environment(layout, task)?.is_none() {
            self.probes(layout, task)?;
        }
        for link in task.links().filter(|link| matches!(link.origin, Origin::Source(_))) {
            if let Some(root) = self.root(layout, &link.origin)?.filter(|_| link.holdout().is_none()) {
                self.follow(layout, link, root)
                    .map_err(|error| layout.blame(&task.stage, "inputs", error))?;
            }
        }
        Ok(())
    }

    pub fn save(&self) {
        self.store.save_stat_cache(&self.cache);
    }

    pub fn files(&mut self, layout: &Layout, task: &Task) -> Result<Files> {
        self.files_in(layout, &task.folder, &task.files)
            .map_err(|error| layout.blame(&task.stage, "files", error))
    }

    /// `folder` is from the project's.
    pub fn files_in(&mut self, layout: &Layout, folder: &str, patterns: &[String]) -> Result<Files> {
        if patterns.is_empty() {
            return Ok(Files::default());
        }
        let key = (folder.to_owned(), patterns.to_vec());
        if let Some(files) = self.files.get(&key) {
            return Ok(files.clone());
        }
        let folder = crate::paths::normalise(&layout.project.root.join(folder));
        let files = files::read(&self.store, &self.guard, &self.cache, &folder, patterns)?;
        self.unkeyed.add_files(&folder, &files)?;
        Ok(self.files.entry(key).or_insert(files).clone())
    }

    pub fn environment(&mut self, layout: &Layout, task: &Task) -> Result<Option<Arc<Environment>>> {
        let Some(name) = &task.environment else { return Ok(None) };
        let (recipe, files) = (&layout.recipes.by_name[name], self.files(layout, task)?);
        let resolved = image_among(recipe, &task.folder, &files)
            .and_then(|image| self.environments.resolve(recipe, image));
        resolved.map(Some).map_err(|error| layout.blame(&task.stage, "environment", error))
    }

    /// Whether a task's probes can be had. They cannot in an environment that only a run may build.
    pub fn can_probe(&mut self, layout: &Layout, task: &Task) -> Result<bool> {
        if self.sealed || task.probes.is_empty() {
            return Ok(true);
        }
        let Some(environment) = self.environment(layout, task)? else { return Ok(true) };
        Ok(self.environments.built(&environment)?.is_some())
    }

    pub fn probes(&mut self, layout: &Layout, task: &Task) -> Result<Vec<String>> {
        let mut outputs = Vec::new();
        for command in &task.probes {
            let key = Probe::of(task, command);
            if !self.sealed && !self.probes.contains_key(&key) {
                let environment = self.environment(layout, task)?;
                let built = environment.as_ref().map(|environment| self.built(environment)).transpose()?;
                let within = environment.as_deref().zip(built.as_deref());
                let output = probe::run(task, command, &layout.project.root.join(&task.folder), within);
                self.probes
                    .insert(key.clone(), output.map_err(|error| layout.blame(&task.stage, "probes", error))?);
            }
            outputs.push(self.probes.get(&key).cloned().unwrap_or_default());
        }
        Ok(outputs)
    }

    fn built(&mut self, environment: &Environment) -> Result<Arc<Built>> {
        let unbuilt = || Error::failure(format!("the environment `{}` has not been built", environment.name));
        self.environments.built(environment)?.ok_or_else(unbuilt)
    }

    /// A source or holdout. `None` for a download that only a run may make.
    pub fn root(&mut self, layout: &Layout, origin: &Origin) -> Result<Option<Node>> {
        let Some(id) = origin.source() else { return Ok(None) };
        if let Some(node) = self.roots.get(origin) {
            return Ok(Some(*node));
        }
        let (source, project) = (&layout.sources[id], &layout.project.root);
        let node = match &source.place {
            Location::Path { path, snapshot } => {
                let keeps =
                    *snapshot && self.store.access() == Access::Write && *origin == Origin::Source(id);
                let place = InPlace::whole(project, path, source, origin);
                source::read(&self.store, &self.guard, &layout.project, &source.name, &place, keeps).map(Some)
            }
            place => fetch::fetch(&self.store, place, project),
        };
        let blame =
            |error: Error| layout.blame(&source.name, "", error.about(format!("source `{}`", source.name)));
        let node = node.map_err(blame)?;
        self.roots.extend(node.map(|node| (origin.clone(), node)));
        Ok(node)
    }

    /// Stores a `path` source's holdout, once its use is on record.
    pub fn keep_holdout(&self, layout: &Layout, id: SourceId) -> Result<()> {
        let (source, origin) = (&layout.sources[id], Origin::Holdout(id));
        let Location::Path { path, snapshot } = &source.place else { return Ok(()) };
        let place = InPlace::whole(&layout.project.root, path, source, &origin);
        let node = source::read(&self.store, &self.guard, &layout.project, &source.name, &place, *snapshot)?;
        if Some(&node) != self.roots.get(&origin) {
            return Err(Error::damage(format!(
                "the holdout of `{}` changed while it was opened",
                source.name
            )));
        }
        Ok(())
    }

    /// What a link gives, where `root` is its origin.
    pub fn follow(&mut self, layout: &Layout, link: &Link, root: Node) -> Result<Node> {
        if link.steps.is_empty() {
            return Ok(root);
        }
        let key = (root, link.steps.clone());
        if let Some(node) = self.followed.get(&key) {
            return Ok(*node);
        }
        let node = follow(&self.store, &layout.sources, root, &link.steps)?;
        if self.store.access() == Access::Write {
            self.store.keep(&node)?;
            rehearsal::store_stand_in(&self.store, layout, link, root)?;
        }
        Ok(*self.followed.entry(key).or_insert(node))
    }

    /// The bytes of the file that a link gives. Those of a `path` source may be on disk alone, and a run
    /// then stores them, since its seals will need them.
    pub fn read(&self, layout: &Layout, link: &Link, node: &Node) -> Result<Vec<u8>> {
        let Some(path) = source::on_disk(layout, link).filter(|_| !self.store.has(node).unwrap_or(false))
        else {
            return Ok(self.store.read(node)?);
        };
        if !path.exists() {
            return Ok(self.store.read(node)?);
        }
        let bytes = std::fs::read(&path).at("read", &path)?;
        if pipe_store::Digest::of(&bytes) != node.digest {
            return Err(
                Error::failure(format!("{} changed while it was read", path.display())).hint("try again")
            );
        } else if self.store.access() == Access::Write {
            self.store.put(node.kind, &bytes)?;
        }
        Ok(bytes)
    }
}
