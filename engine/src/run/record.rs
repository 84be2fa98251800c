//! What a run leaves besides results: its record as the latest, what it held out, and its outputs.

use super::held::held;
use super::name::{RunName, run_name};
use super::outputs::{self, Paths};
use super::view;
use super::walk::Walk;
use crate::{Observer, Request, Result};
use foldhash::HashSet;
use pipe_store::{Journal, Key, Node, Run, Unsealed};
use std::path::PathBuf;

pub(super) struct Recorder {
    name: RunName,
    journal: Journal,
    /// The folder of all pipelines' outputs. `None` in a rehearsal, which does not become the latest run.
    outputs: Option<PathBuf>,
    has_begun: bool,
    /// What the journal has not been told yet.
    keys: Vec<Key>,
    reads: Vec<Node>,
}

/// How many seals the run needs. A stage that has no cells yet counts as one.
fn needed_seals(walk: &Walk) -> usize {
    let seals = walk.plan.layout.stages.indices().filter(|stage| walk.plan.layout.is_seal(*stage));
    seals.flat_map(|stage| walk.plan.members(stage)).filter(|member| walk.states().is_wanted(*member)).count()
}

impl Recorder {
    pub fn new(walk: &Walk, outputs: Option<PathBuf>) -> Result<Self> {
        let name = run_name(&walk.store, &walk.plan.layout, outputs.is_some())?;
        let journal = walk.store.journal(&walk.plan.layout.project.root, &name.record);
        Ok(Self { name, journal, outputs, has_begun: false, keys: Vec::new(), reads: Vec::new() })
    }

    pub fn note(&mut self, key: Key, reads: impl IntoIterator<Item = Node>) {
        self.keys.push(key);
        self.reads.extend(reads);
    }

    /// Writes down, before tasks start, what a kill must not erase.
    pub fn flush(&mut self, walk: &Walk) -> Result<()> {
        if !std::mem::replace(&mut self.has_begun, true) {
            self.mark_unsealed(walk)?;
        }
        if !self.keys.is_empty() {
            self.journal.finished(&std::mem::take(&mut self.keys))?;
        }
        Ok(self.journal.reads(self.reads.drain(..))?)
    }

    /// For a run that stops before any work. What stopped it is the error to report.
    pub fn give_up(&self, walk: &Walk) {
        if let Err(error) = self.mark_unsealed(walk) {
            tracing::warn!("an older seal still counts as the latest: {error}");
        }
    }

    /// If the run lacks a seal that it needs, sees that no older one passes for its own.
    fn mark_unsealed(&self, walk: &Walk) -> Result<()> {
        let (layout, made) = (&walk.plan.layout, walk.sealing.seals().len());
        if self.outputs.is_some() && made < needed_seals(walk) {
            let unsealed = Unsealed { pipeline: layout.pipeline.name.clone(), partly: false };
            walk.store.put_unsealed(&layout.project.root, Some(&unsealed))?;
        }
        Ok(())
    }

    /// Makes the run durable, notes it as the latest, and shows its outputs. Gives their paths if `wants_paths`.
    pub fn conclude(
        &mut self,
        walk: &Walk,
        request: &Request,
        went_well: bool,
        wants_paths: bool,
        observe: Observer,
    ) -> Result<Paths> {
        let (store, held) = (&walk.store, held(walk, observe));
        let committed = store.commit();
        self.mark_unsealed(walk)?;
        let held = held?;
        held.values().try_for_each(|held| store.hold(&held.whole, Some(&held.rest)))?;
        committed?;
        if went_well {
            self.journal.drop_reads()?;
        }
        let Some(folder) = &self.outputs else {
            self.journal.finished(&self.keys)?;
            return if wants_paths { outputs::paths(walk, &held) } else { Ok(Paths::default()) };
        };
        let is_whole = request.targets.is_empty();
        let run = self.put_run(walk, is_whole && went_well)?;
        if went_well {
            self.journal.drop_finished()?;
        }
        let mut shown = outputs::placed(walk, &held)?;
        if !is_whole {
            shown.extend(outputs::of_other_tasks(walk, request, &run.earlier));
        }
        view::show(store, &folder.join(&self.name.folder), shown)?;
        if wants_paths { outputs::paths(walk, &held) } else { Ok(Paths::default()) }
    }

    fn put_run(&self, walk: &Walk, is_complete: bool) -> Result<Run> {
        let (store, layout) = (&walk.store, &walk.plan.layout);
        let (root, pipeline) = (&layout.project.root, &layout.pipeline.name);
        let mut tasks = Vec::with_capacity(walk.states().task_count());
        tasks.extend(walk.done().map(|(_, task, finished)| (task.name.clone(), finished.key)));
        let mut run = Run {
            tasks,
            sources: itertools::sorted(walk.binder.roots.values().copied()).collect(),
            seals: walk.sealing.seals().iter().map(|seal| seal.id).collect(),
            pipeline: (self.name.record != *pipeline).then(|| pipeline.clone()),
            ..Run::default()
        };
        if !is_complete {
            let before = store.run(root, &self.name.record)?.unwrap_or_default();
            let names: HashSet<&String> = run.tasks.iter().map(|(name, _)| name).collect();
            let earlier =
                before.tasks.iter().chain(&before.earlier).filter(|(name, _)| !names.contains(name));
            run.earlier = earlier.cloned().collect();
            run.complete =
                before.complete.or_else(|| Some(before.tasks.iter().map(|(_, key)| *key).collect()));
        }
        store.put_run(root, &self.name.record, &run)?;
        if (1..needed_seals(walk)).contains(&run.seals.len()) {
            store.put_unsealed(root, Some(&Unsealed { pipeline: pipeline.clone(), partly: true }))?;
        }
        Ok(run)
    }
}
