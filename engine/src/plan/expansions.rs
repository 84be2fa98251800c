//! What a layout gains as it is resolved: the cells of run-time stages, and the groups that `after` names.

use super::axes::Cells;
use super::layout::Holds;
use super::search::Progress;
use super::{GroupId, Layout, Link, Named, Observed, Resolver, SourceId, StageId, TaskId};
use crate::language::Value;
use crate::manifest::{Item, ManifestError};
use foldhash::HashMap;
use indexmap::IndexMap;
use std::cell::RefCell;
use std::sync::Arc;

pub(super) struct Expanded {
    pub cells: Cells,
    /// Where its axes came from.
    pub axes: Vec<Link>,
}

/// Some of a stage's tasks.
#[derive(PartialEq, Eq, Hash)]
enum Selection {
    /// Those with these values of their axes.
    Cells(Vec<(String, String)>),
    Tasks(Arc<[TaskId]>),
}

type Groups = IndexMap<(StageId, Selection), Arc<[TaskId]>, foldhash::fast::RandomState>;

#[derive(Default)]
pub(crate) struct Expansions {
    pub(super) stages: HashMap<StageId, Expanded>,
    /// The first task of each of those that has any, in order.
    pub(super) starts: Vec<(TaskId, StageId)>,
    task_count: usize,
    pub(super) holds: Holds,
    groups: RefCell<Groups>,
    pub(super) observed: HashMap<TaskId, Observed>,
    pub(super) searches: RefCell<HashMap<StageId, Progress>>,
    /// In a rehearsal, the reference that takes the place of each holdout.
    pub(super) stand_ins: HashMap<SourceId, Item>,
}

impl Expansions {
    /// Gives a run-time stage its cells. `values` holds those of each axis, read through `axes`.
    pub fn expand(
        &mut self,
        layout: &Layout,
        stage: StageId,
        axes: Vec<Link>,
        values: &[Vec<Value>],
    ) -> Result<(), ManifestError> {
        let span = layout.declared(Named::Stage(stage)).span;
        let cells = layout.stages[stage].matrix.cells(values, self.next_task(layout), span)?;
        if cells.count() == 0 && layout.is_seal(stage) {
            let error = ManifestError::new(
                span,
                "this seal has a run-time axis with no values, so it has nothing to check",
            );
            return Err(error.hint("see why the file or folder that the axis comes from is empty"));
        } else if cells.count() == 0 && layout.stages[stage].search.is_some() {
            let error = ManifestError::new(
                span,
                "this search has a run-time axis with no values, so no trial has a value",
            );
            return Err(error.hint("see why the file or folder that the axis comes from is empty"));
        }
        self.insert(layout, stage, Expanded { cells, axes })
    }

    /// Takes back the latest expansion, whose cells could not be resolved.
    pub(super) fn undo(&mut self, stage: StageId) {
        let Some(Expanded { cells, .. }) = self.stages.remove(&stage) else { return };
        self.task_count -= cells.task_count();
        self.searches.get_mut().remove(&stage);
        self.starts.pop_if(|(_, last)| *last == stage);
        self.holds.retain(|origin, _| origin.task().is_none_or(|task| task < cells.first));
    }

    pub(super) fn next_task(&self, layout: &Layout) -> TaskId {
        TaskId::new(layout.task_count + self.task_count)
    }

    pub(super) fn insert(
        &mut self,
        layout: &Layout,
        stage: StageId,
        new: Expanded,
    ) -> Result<(), ManifestError> {
        self.starts.extend((new.cells.count() > 0).then_some((new.cells.first, stage)));
        self.task_count += new.cells.task_count();
        self.stages.insert(stage, new);
        let mut holds = std::mem::take(&mut self.holds);
        for &source in layout.late_holds.get(&stage).into_iter().flatten() {
            Resolver::new(layout, self).add_holds(source, &mut holds)?;
        }
        self.holds = holds;
        Ok(())
    }

    pub fn observe(&mut self, task: TaskId, observed: Observed) {
        self.observed.insert(task, observed);
    }

    pub fn group(&self, group: GroupId) -> Arc<[TaskId]> {
        self.groups.borrow()[group.index()].clone()
    }

    pub(super) fn group_stage(&self, group: GroupId) -> StageId {
        self.groups.borrow().keys()[group.index()].0
    }

    /// The group of the cells that have the `fixed` values. `tasks` is asked only the first time.
    pub(super) fn group_of(
        &self,
        stage: StageId,
        fixed: &[(String, String)],
        tasks: impl FnOnce() -> Result<Arc<[TaskId]>, ManifestError>,
    ) -> Result<GroupId, ManifestError> {
        let (mut groups, selection) = (self.groups.borrow_mut(), (stage, Selection::Cells(fixed.to_vec())));
        if let Some(index) = groups.get_index_of(&selection) {
            return Ok(GroupId::new(index));
        }
        Ok(GroupId::new(groups.insert_full(selection, tasks()?).0))
    }

    pub(super) fn group_of_tasks(&self, stage: StageId, tasks: Arc<[TaskId]>) -> GroupId {
        GroupId::new(self.groups.borrow_mut().insert_full((stage, Selection::Tasks(tasks.clone())), tasks).0)
    }
}
