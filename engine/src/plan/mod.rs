//! From declared stages to tasks: matrices expanded, templates substituted, references linked.

mod action;
mod axes;
mod cell;
pub(crate) mod environments;
mod expansions;
pub(crate) mod format1;
pub(crate) mod graph;
mod ids;
mod keys;
mod labels;
mod layout;
mod links;
mod observed;
mod outline;
mod search;
mod settings;
pub(crate) mod source;
mod task;
mod unkeyed;
mod unspoiled;
mod write;
pub(crate) mod written;

pub(crate) use cell::resolve as resolve_task;
pub(crate) use environments::{LockFiles, Recipes};
pub(crate) use expansions::Expansions;
pub(crate) use ids::*;
pub(crate) use keys::StageKey;
pub(crate) use layout::{Bindings, Layout, Named, Stage, Versions};
pub(crate) use links::{Blocked, Resolver};
pub(crate) use observed::Observed;
pub(crate) use outline::Outline;
pub(crate) use search::{Objective, TRIAL};
pub(crate) use task::*;
pub(crate) use unspoiled::Unspoiled;

use crate::language::{Value, suggest};
use crate::manifest::{Item, ManifestError, Span};
use crate::{Error, Project, Request, Result};
use foldhash::HashMap;
use index_vec::IndexVec;
use outline::outline;
use std::sync::Arc;

enum Planned {
    /// With what it needs, which several passes ask for, and which would cost each a visit to the task.
    Task(Arc<Task>, Box<[Vertex]>),
    /// It refers to a stage whose run-time axes have not been read, or turns on results that are not known.
    Outline(Box<Outline>),
}

/// A layout with every task that is known so far.
pub(crate) struct Plan {
    pub layout: Layout,
    expansions: Expansions,
    tasks: IndexVec<TaskId, Planned>,
    /// The run-time stages that have no cells yet.
    unexpanded: HashMap<StageId, Outline>,
}

impl Plan {
    /// Checks the whole pipeline.
    pub fn resolve(project: &Project, request: &Request) -> Result<Self> {
        Self::new(project.layout(request)?, &[])
    }

    /// `stand_ins` has each `NAME.holdout` that a rehearsal replaces, with the reference that does.
    pub fn new(layout: Layout, stand_ins: &[(String, String)]) -> Result<Self> {
        let tasks = IndexVec::with_capacity(layout.task_count);
        let mut plan =
            Self { layout, expansions: Expansions::default(), tasks, unexpanded: HashMap::default() };
        stand_ins.iter().try_for_each(|(holdout, reference)| plan.rehearse(holdout, reference))?;
        plan.resolve_new_tasks().map_err(|error| plan.layout.report(error))?;
        for stage in plan.layout.stages.indices() {
            if plan.resolver().cells(stage).is_none() {
                let outline =
                    outline(plan.resolver(), stage, None).map_err(|error| plan.layout.report(error))?;
                plan.unexpanded.insert(stage, outline);
            }
        }
        graph::check_cycles(&plan)?;
        let mut unspoiled = Unspoiled::default();
        plan.all_members().try_for_each(|member| unspoiled.check(&plan, member))?;
        Ok(plan)
    }

    fn rehearse(&mut self, holdout: &str, reference: &str) -> Result<()> {
        let holdouts = self.layout.sources.iter_enumerated().filter(|(_, source)| !source.holdout.is_empty());
        let holdouts: Vec<_> =
            holdouts.map(|(id, source)| (id, format!("{}.holdout", source.name))).collect();
        let Some(&(source, _)) = holdouts.iter().find(|(_, name)| name == holdout) else {
            let hint = suggest(holdout, holdouts.iter().map(|(_, name)| name));
            return Err(Error::usage(format!("--rehearse: there is no holdout `{holdout}`")).hint(hint));
        };
        let span: Span = self.layout.declared(Named::Source(source)).span;
        let item = Item::from_value(&Value::Text(reference.to_owned()), span);
        if let Err(Blocked::Invalid(error)) = self.resolver().stand_in(source, &item, 0) {
            return Err(self.layout.report(error));
        } else if self.expansions.stand_ins.insert(source, item).is_some() {
            return Err(Error::usage(format!("--rehearse: `{holdout}` is given twice")));
        }
        Ok(())
    }

    pub fn resolver(&self) -> Resolver<'_> {
        Resolver::new(&self.layout, &self.expansions)
    }

    pub fn task_count(&self) -> usize {
        self.tasks.len()
    }

    /// `None` while it is an outline.
    pub fn task(&self, task: TaskId) -> Option<&Arc<Task>> {
        if let Planned::Task(task, _) = &self.tasks[task] { Some(task) } else { None }
    }

    /// `None` for a task that is resolved, a stage that is expanded, and a group.
    pub fn outline(&self, vertex: Vertex) -> Option<&Outline> {
        match vertex {
            Vertex::Task(task) => match &self.tasks[task] {
                Planned::Outline(outline) => Some(outline),
                Planned::Task(..) => None,
            },
            Vertex::Axes(stage) => self.unexpanded.get(&stage),
            Vertex::Group(_) => None,
        }
    }

    pub fn group(&self, group: GroupId) -> Arc<[TaskId]> {
        self.expansions.group(group)
    }

    pub fn stage(&self, vertex: Vertex) -> StageId {
        match vertex {
            Vertex::Task(task) => self.resolver().position(task).0,
            Vertex::Group(group) => self.expansions.group_stage(group),
            Vertex::Axes(stage) => stage,
        }
    }

    pub fn stage_name(&self, vertex: Vertex) -> &str {
        self.layout.name(Named::Stage(self.stage(vertex)))
    }

    /// A task's name, and otherwise the stage's.
    pub fn name(&self, vertex: Vertex) -> String {
        match vertex {
            Vertex::Task(id) => {
                self.task(id).map_or_else(|| self.resolver().task_name(id), |t| t.name.clone())
            }
            other => self.stage_name(other).to_owned(),
        }
    }

    /// A stage's tasks, or its axes while it has none.
    pub fn members(&self, stage: StageId) -> impl Iterator<Item = Vertex> {
        let cells = self.resolver().cells(stage);
        let tasks = cells.into_iter().flat_map(|cells| cells.tasks()).map(Vertex::Task);
        tasks.chain(cells.is_none().then_some(Vertex::Axes(stage)))
    }

    /// The members that are needed of a stage that is. A search comes to need more as it goes.
    pub fn certain_members(&self, stage: StageId) -> Vec<Vertex> {
        match self.resolver().trials(stage) {
            Some(trials) => trials.certain().into_iter().map(Vertex::Task).collect(),
            None => self.members(stage).collect(),
        }
    }

    /// The members of every stage, in the order of the manifests.
    pub fn all_members(&self) -> impl Iterator<Item = Vertex> {
        self.layout.stages.indices().flat_map(|stage| self.members(stage))
    }

    /// The members that a target picks out.
    pub fn select(&self, target: &str) -> Result<Vec<Vertex>> {
        let (stage, resolver) = (self.layout.stage_of(target)?, self.resolver());
        let Some(cells) = resolver.cells(stage) else { return Ok(vec![Vertex::Axes(stage)]) };
        Ok(resolver.select(target, cells)?.into_iter().map(Vertex::Task).collect())
    }

    /// Gives a run-time stage its cells. It costs no more than they do: a task that referred to the stage
    /// stays an outline until it is given to [`Plan::resolve_again`].
    pub fn expand(&mut self, stage: StageId, axes: Vec<Link>, values: &[Vec<Value>]) -> Result<()> {
        let expanded = self.expansions.expand(&self.layout, stage, axes, values);
        if let Err(error) = expanded.and_then(|()| self.resolve_new_tasks()) {
            self.expansions.undo(stage);
            return Err(self.layout.report(error));
        }
        self.unexpanded.remove(&stage);
        Ok(())
    }

    pub fn observe(&mut self, task: TaskId, observed: Observed) {
        self.expansions.observe(task, observed);
    }

    pub fn resolve_again(&mut self, task: TaskId) -> Result<()> {
        self.tasks[task] = self.plan(task).map_err(|error| self.layout.report(error))?;
        Ok(())
    }

    /// All or none.
    fn resolve_new_tasks(&mut self) -> Result<(), ManifestError> {
        let new = self.tasks.len()..self.expansions.next_task(&self.layout).index();
        let planned: Vec<Planned> = new.map(|id| self.plan(TaskId::new(id))).collect::<Result<_, _>>()?;
        self.tasks.extend(planned);
        Ok(())
    }

    fn plan(&self, task: TaskId) -> Result<Planned, ManifestError> {
        match resolve_task(self.resolver(), task) {
            Ok(task) => {
                let mut needs = Vec::with_capacity(task.inputs.len() + task.after.len());
                task.links().filter_map(Link::task).for_each(|maker| needs.push(Vertex::Task(maker)));
                needs.extend(task.after.iter().copied().map(Vertex::Group));
                Ok(Planned::Task(Arc::new(task), needs.into()))
            }
            Err(Blocked::Invalid(error)) => Err(error),
            Err(Blocked::Axes(_) | Blocked::Results(_) | Blocked::Postponed) => {
                let (stage, cell) = self.resolver().position(task);
                Ok(Planned::Outline(Box::new(outline(self.resolver(), stage, Some(cell))?)))
            }
        }
    }
}
