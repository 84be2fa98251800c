//! Keeping what a shortcut gave away from holdouts.
//!
//! Such a result need not be the frozen code's. To score it, and then retract it, would try any number of models on
//! a holdout for one use.

use super::states::States;
use crate::plan::{Plan, TaskId, Vertex, graph};
use crate::{Error, Result};
use std::collections::VecDeque;

/// Of a run that may open holdouts.
#[derive(Default)]
pub(super) struct ShortcutGuard {
    /// Each task whose result took a shortcut, at its own vertex and at the axes that were made from it.
    taken: Vec<(Vertex, TaskId)>,
    /// Readers of holdouts. Their turns come after all others, so that nothing is spent before the shortcuts are known.
    readers: VecDeque<Vertex>,
    /// How many shortcuts and wanted tasks there were when the whole run was last found clear.
    cleared: (usize, usize),
}

fn reads_holdout(plan: &Plan, vertex: Vertex) -> bool {
    graph::links(plan, vertex).any(|link| link.holdout().is_some())
}

impl ShortcutGuard {
    pub fn note(&mut self, task: TaskId) {
        self.taken.push((Vertex::Task(task), task));
    }

    /// The vertex whose turn it is.
    pub fn next(&mut self, plan: &Plan, states: &mut States) -> Option<Vertex> {
        while let Some(vertex) = states.next() {
            if !reads_holdout(plan, vertex) {
                return Some(vertex);
            }
            self.readers.push_back(vertex);
        }
        self.readers.pop_front()
    }

    /// Refuses a vertex in which a holdout and a shortcut meet. A holdout's reader answers for all of the run.
    pub fn check(&mut self, plan: &Plan, states: &States, vertex: Vertex) -> Result<()> {
        if self.taken.is_empty() {
            return Ok(());
        }
        let now = (self.taken.len(), states.task_count());
        if self.cleared != now && reads_holdout(plan, vertex) {
            self.check_all(plan, states, plan.all_members().filter(|member| states.is_wanted(*member)))?;
            self.cleared = now;
        }
        self.check_all(plan, states, [vertex].into_iter())?;
        if let Vertex::Axes(_) = vertex {
            // Once the stage has its cells, the plan no longer says what its axes needed.
            self.taken.extend(self.shortcut_behind(plan, vec![vertex]).map(|task| (vertex, task)));
        }
        Ok(())
    }

    fn shortcut_behind(&self, plan: &Plan, ends: Vec<Vertex>) -> Option<TaskId> {
        let upstream = graph::upstream(plan, ends);
        self.taken.iter().find(|(vertex, _)| upstream[*vertex]).map(|(_, task)| *task)
    }

    fn check_all(&self, plan: &Plan, states: &States, vertices: impl Iterator<Item = Vertex>) -> Result<()> {
        let exposed = vertices.filter(|vertex| graph::is_downstream_of_holdout(plan, vec![*vertex]));
        let met = self.shortcut_behind(plan, exposed.collect());
        let Some((task, finished)) = met.and_then(|task| Some((task, states.finished(task)?))) else {
            return Ok(());
        };
        let (name, key) = (plan.name(Vertex::Task(task)), finished.key.short());
        let message = format!(
            "`{name}` was accepted or resumed, so nothing that depends on it may be used with a holdout"
        );
        Err(Error::refused(message)
            .hint(format!("run `pipe retract {key} --reason TEXT`, so that it runs from the start")))
    }
}
