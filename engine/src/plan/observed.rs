//! What a plan learns from results, where its shape turns on them.

use super::{Blocked, GroupId, Resolver, TaskId};

/// What became of a task that may fail, or is of a search.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Observed {
    Failed,
    /// If it is a trial's, the objective is null or not finite.
    Done,
    Objective(f64),
}

impl Resolver<'_> {
    pub(super) fn observed(&self, task: TaskId) -> Option<Observed> {
        self.expansions.observed.get(&task).copied()
    }

    /// Is blocked until all of these tasks have results. They are of one stage.
    pub(super) fn await_results(&self, tasks: impl Iterator<Item = TaskId> + Clone) -> Result<(), Blocked> {
        match tasks.clone().find(|task| self.observed(*task).is_none()) {
            Some(task) => Err(Blocked::Results(self.group_with(task, tasks))),
            None => Ok(()),
        }
    }

    /// The group of some tasks of the stage that `member` is of.
    pub(super) fn group_with(&self, member: TaskId, tasks: impl Iterator<Item = TaskId>) -> GroupId {
        self.expansions.group_of_tasks(self.position(member).0, tasks.collect())
    }
}
