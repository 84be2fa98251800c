//! Describing a task for the record of a run: the parameters and the code that lie behind it.

use super::walk::Walk;
use crate::Result;
use crate::history::Described;
use crate::language::Value;
use crate::plan::written::{Shape, shape};
use crate::plan::{Link, Origin, StageId, Task, TaskId, Vertex};
use foldhash::HashMap;
use itertools::Itertools;
use pipe_store::{Digest, Key};
use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::fmt::Write;

/// What a task hands down to those that read it.
struct Lineage {
    /// By dotted name, as JSON.
    params: BTreeMap<String, String>,
    code: Digest,
    /// `code`, and a trial's values: the rows of its readers do not show those, and must not pool across them.
    with_trial: Digest,
    data: Digest,
    after_holdout: bool,
    after_shortcut: bool,
}

#[derive(Default)]
pub(super) struct Describer {
    shapes: HashMap<StageId, Shape>,
    lineages: HashMap<TaskId, Lineage>,
}

fn makers(task: &Task) -> impl Iterator<Item = TaskId> {
    task.links().filter_map(Link::task).unique()
}

impl Describer {
    /// The tasks that it reads must be done. `None` for a task that is not resolved.
    pub fn describe(&mut self, walk: &mut Walk, id: TaskId, key: Key) -> Result<Option<Described>> {
        let Some(task) = walk.plan.task(id).cloned() else { return Ok(None) };
        // With a stack of its own, since a chain of stages may be long.
        let mut ahead = vec![id];
        while let Some(&next) = ahead.last() {
            let Some(resolved) = walk.plan.task(next).cloned() else { return Ok(None) };
            let waiting = ahead.len();
            ahead.extend(makers(&resolved).filter(|maker| !self.lineages.contains_key(maker)));
            if ahead.len() == waiting {
                ahead.pop();
                if !self.lineages.contains_key(&next) {
                    let lineage = self.lineage(walk, next, &resolved)?;
                    self.lineages.insert(next, lineage);
                }
            }
        }
        let lineage = &self.lineages[&id];
        Ok(Some(Described {
            name: task.name.clone(),
            key,
            params: Value::from_leaves(&lineage.params).to_string(),
            matrix: Value::from_leaves(task.cell.iter().map(|(axis, value)| (axis, value))).to_string(),
            trial: task
                .trial
                .as_ref()
                .map(|trial| Value::from_leaves(trial.values.iter().cloned()).to_string()),
            is_summary: task.is_summary(),
            code: lineage.code,
            needs: makers(&task).filter_map(|maker| Some(walk.states().finished(maker)?.key)).collect(),
            data: Some(lineage.data),
            after_holdout: lineage.after_holdout,
            after_shortcut: lineage.after_shortcut,
            due: false,
        }))
    }

    fn lineage(&mut self, walk: &mut Walk, id: TaskId, task: &Task) -> Result<Lineage> {
        let (layout, stage) = (&walk.plan.layout, walk.plan.stage(Vertex::Task(id)));
        let shape = match self.shapes.entry(stage) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(shape(layout, stage).map_err(|error| layout.report(error))?),
        };
        let (files, probes) = (walk.binder.files(layout, task)?, walk.binder.probes(layout, task)?);
        let environment = walk.binder.environment(layout, task)?.map(|it| it.key_text(&task.folder));
        let mut code = format!("{}{files:?}{probes:?}{}", shape.text, environment.unwrap_or_default());
        let mut params: BTreeMap<_, _> = shape.source_params.iter().chain(&task.params).cloned().collect();
        let mut after_holdout = task.links().any(|link| link.holdout().is_some());
        for input in &task.inputs {
            let origin = |(_, link): &(String, Link)| match &link.origin {
                Origin::Output(maker, _) => Some(self.lineages[maker].with_trial),
                source => walk.binder.roots.get(source).map(|node| node.digest),
            };
            let origins = input.items.iter().filter_map(origin).unique().join(" ");
            let is_rehearsed = input.items.iter().any(|(_, link)| link.is_rehearsed());
            let _ = write!(code, "\n{} {} {is_rehearsed} {origins}", input.name, input.items.len());
        }
        let data = |link: &Link| match link.task() {
            Some(maker) => Some(self.lineages[&maker].data),
            None => walk.binder.roots.get(&link.origin).map(|node| node.digest),
        };
        let data = Digest::of(task.links().filter_map(data).unique().join(" ").as_bytes());
        let mut after_shortcut = false;
        for maker in makers(task) {
            let upstream = &self.lineages[&maker];
            after_shortcut |= upstream.after_shortcut
                || walk.states().finished(maker).is_some_and(|done| !done.outcome.shortcuts.is_empty());
            after_holdout |= upstream.after_holdout;
            for (name, value) in &upstream.params {
                // Modules have parameters of their own, so one name may have two values.
                if params.entry(name.clone()).or_insert_with(|| value.clone()) != value {
                    params.insert(
                        format!("{}:{name}", walk.plan.stage_name(Vertex::Task(maker))),
                        value.clone(),
                    );
                }
            }
        }
        let code = Digest::of(code.as_bytes());
        let with_trial = task
            .trial
            .as_ref()
            .map_or(code, |trial| Digest::of(format!("{code}{:?}", trial.values).as_bytes()));
        Ok(Lineage { params, code, with_trial, data, after_holdout, after_shortcut })
    }
}
