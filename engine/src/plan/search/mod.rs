//! A stage that searches.
//!
//! Its cells are known from the start: one for each trial, budget and cell of its matrix, and then one task for its
//! summary. A trial is an outline until the results that it is drawn from are in, and a cell of a later budget is
//! never wanted unless its trial goes on to it. The summary needs every trial, and whatever refers to the stage
//! needs the summary, so no seal can rest on a part of a search.

mod declare;
mod pick;
mod progress;
mod space;
mod summary;

pub(crate) use declare::{Objective, Search};
pub(super) use progress::Progress;

use super::axes::Cells;
use super::{CellId, GroupId, Resolver, StageId, TaskId};

/// The axis of the trials' numbers, and the name of a trial's values in a template.
pub(crate) const TRIAL: &str = "trial";
/// The input that `carry` gives.
pub(super) const PREVIOUS: &str = "previous";
/// The summary's outputs, each with its path.
const OUTPUTS: [(&str, &str); 2] = [("best", "best.json"), ("trials", "trials.json")];

/// A search whose stage has its cells.
#[derive(Clone, Copy)]
pub(super) struct Trials<'a> {
    resolver: Resolver<'a>,
    stage: StageId,
    search: &'a Search,
    cells: &'a Cells,
}

/// Where a cell lies in its search.
#[derive(Clone, Copy)]
struct Place {
    trial: usize,
    /// Which of the budgets.
    rung: usize,
}

impl<'a> Resolver<'a> {
    pub(super) fn trials(&self, stage: StageId) -> Option<Trials<'a>> {
        let search = self.layout.stages[stage].search.as_deref()?;
        Some(Trials { resolver: *self, stage, search, cells: self.cells(stage)? })
    }
}

impl Trials<'_> {
    pub fn is_summary(&self, cell: CellId) -> bool {
        cell.index() == self.cells.count()
    }

    fn summary_task(&self) -> TaskId {
        self.cells.task(CellId::new(self.cells.count()))
    }

    pub fn summary_group(&self) -> GroupId {
        self.group([self.summary_task()].into_iter())
    }

    /// The tasks that are sure to be needed: each trial at the first budget, and the summary.
    pub fn certain(&self) -> Vec<TaskId> {
        self.tasks(0..self.search.trials, 0).chain([self.summary_task()]).collect()
    }

    fn place(&self, cell: CellId) -> Place {
        let step = cell.index() / self.cells.matrix_count();
        Place { trial: step / self.search.rungs(), rung: step % self.search.rungs() }
    }

    /// The tasks of some trials at one budget.
    fn tasks(&self, trials: impl Iterator<Item = usize>, rung: usize) -> impl Iterator<Item = TaskId> {
        let (cells, each, rungs) = (self.cells, self.cells.matrix_count(), self.search.rungs());
        let first = move |trial: usize| (trial * rungs + rung) * each;
        trials
            .flat_map(move |trial| first(trial)..first(trial) + each)
            .map(move |cell| cells.task(CellId::new(cell)))
    }

    fn group(&self, tasks: impl Iterator<Item = TaskId>) -> GroupId {
        self.resolver.expansions.group_of_tasks(self.stage, tasks.collect())
    }
}
