//! The one traversal behind `run`, `status` and `check`. It gives each task its key as soon as its
//! inputs are known, and passes over those that have a result. What to do with the rest is the caller's.

use super::packages::PackageWatch;
use super::results::{Results, Sealing};
use super::shortcuts::ShortcutGuard;
use super::states::{State, States};
use crate::bind::{Binder, Bound, Job, axis_values};
use crate::ledger::{Context, Holdouts, Permit, Reach, Registrar};
use crate::observe::observe;
use crate::plan::environments::sole_choice;
use crate::plan::{Blocked, Link, Origin, Plan, StageId, Task, TaskId, Unspoiled, Vertex, graph};
use crate::seal::{Finished, TaskShortcut};
use crate::{Error, Result};
use foldhash::{HashMap, HashSet};
use pipe_store::{Node, Store};
use std::sync::Arc;

/// What became of a task, or of a stage's axes, whose turn came.
pub(super) enum Turn {
    /// It has a result.
    Refused(TaskId),
    Skipped,
    Due(TaskId, Job),
    /// Its key cannot be known without a run, for this reason.
    Unknown(String),
    Broken(Error),
}

/// What a link gives.
pub(super) enum Found {
    Node(Node),
    /// It cannot be known without a run, for this reason.
    Unknown(String),
}

pub(super) struct Walk {
    pub plan: Plan,
    pub store: Arc<Store>,
    pub binder: Binder,
    pub registrar: Registrar,
    pub results: Results,
    pub sealing: Sealing,
    holdouts: Holdouts,
    guard: Option<ShortcutGuard>,
    packages: PackageWatch,
    unspoiled: Unspoiled,
    states: States,
    /// The targets in each run-time stage that has no cells yet.
    late_targets: HashMap<StageId, Vec<String>>,
}

/// Borrows what holdouts and seals draw on, and leaves the rest of a walk free.
macro_rules! context {
    ($walk:ident) => {
        &mut Context { plan: &$walk.plan, binder: &mut $walk.binder, registrar: &mut $walk.registrar }
    };
}

impl Walk {
    /// Reads nothing of the user's files yet: [`Walk::begin`] does.
    pub fn new(
        plan: Plan,
        store: Arc<Store>,
        permit: Permit,
        results: Results,
        sealing: Sealing,
    ) -> Result<Self> {
        Ok(Self {
            binder: Binder::new(&plan.layout, store.clone())?,
            registrar: Registrar::new(store.ledger()?),
            holdouts: Holdouts::new(permit, store.clone()),
            guard: (permit == Permit::Open).then(ShortcutGuard::default),
            packages: PackageWatch::default(),
            unspoiled: Unspoiled::default(),
            states: States::with_room_for(plan.task_count()),
            late_targets: HashMap::default(),
            plan,
            store,
            results,
            sealing,
        })
    }

    pub fn begin(&mut self, targets: &[String]) -> Result<()> {
        let ends = graph::ends(&self.plan, targets)?;
        let whole_stages = ends.iter().filter(|end| targets.is_empty() && matches!(end, Vertex::Axes(_)));
        for target in
            whole_stages.map(|end| self.plan.stage_name(*end)).chain(targets.iter().map(String::as_str))
        {
            let stage = self.plan.layout.stage_of(target)?;
            if self.plan.resolver().cells(stage).is_none() {
                self.late_targets.entry(stage).or_default().push(target.to_owned());
            }
        }
        self.want(ends)?;
        if let Sealing::Assemble(..) = self.sealing {
            self.registrar.check_knowable(&self.plan.layout, &mut self.binder)?;
        }
        self.binder.save();
        Ok(())
    }

    /// Freeing a large plan piece by piece would take a good part of a run that has nothing to do.
    pub fn abandon(self) {
        std::mem::forget((self.plan, self.states));
    }

    pub fn states(&self) -> &States {
        &self.states
    }

    /// The wanted tasks, and the wanted stages that have no cells yet, in the order of the manifests.
    pub fn listed(&self) -> impl Iterator<Item = Vertex> {
        self.plan.all_members().filter(|member| self.states.is_wanted(*member))
    }

    /// The listed tasks that have results.
    pub fn done(&self) -> impl Iterator<Item = (TaskId, &Task, &Finished)> {
        self.listed().filter_map(|member| {
            let Vertex::Task(id) = member else { return None };
            Some((id, &**self.plan.task(id)?, self.states.finished(id)?))
        })
    }

    pub fn shortcuts(&self) -> Vec<TaskShortcut> {
        self.done()
            .flat_map(|(_, task, done)| TaskShortcut::each(&task.name, &done.outcome.shortcuts))
            .collect()
    }

    /// Makes vertices part of the walk, with all that they are known to need.
    fn want(&mut self, mut ahead: Vec<Vertex>) -> Result<()> {
        let mut new = Vec::new();
        while let Some(vertex) = ahead.pop() {
            if !self.states.is_wanted(vertex) {
                self.states.set(vertex, State::Waiting);
                // A seal has nothing that only an empty stage would have read.
                if !matches!((vertex, &self.sealing), (Vertex::Axes(_), Sealing::Given)) {
                    ahead.extend(graph::needs(&self.plan, vertex));
                }
                new.push(vertex);
            }
        }
        new.sort_unstable();
        new.into_iter().try_for_each(|vertex| self.enter(vertex))
    }

    /// Reads what a wanted vertex takes from outside, and lets it wait for its turn.
    fn enter(&mut self, vertex: Vertex) -> Result<()> {
        if let Vertex::Task(id) = vertex
            && let Some(task) = self.plan.task(id)
        {
            self.binder.prepare(&self.plan.layout, task)?;
            if !task.axes.is_empty() {
                let stage = self.plan.stage(vertex);
                if self.plan.layout.stages[stage].matrix.is_run_time() {
                    self.holdouts.note_selection(stage, task);
                }
            }
        }
        for (source, _) in graph::links(&self.plan, vertex).filter_map(Link::holdout) {
            let admitted = self.holdouts.admit(context!(self), source);
            admitted
                .map_err(|error| self.plan.layout.blame(self.plan.stage_name(vertex), "inputs", error))?;
        }
        let needs = match (vertex, self.plan.outline(vertex)) {
            // Its turn finds what the axes themselves need.
            (Vertex::Axes(_), _) => Vec::new(),
            (_, Some(outline)) => outline.awaited().collect(),
            (_, None) => graph::needs(&self.plan, vertex),
        };
        self.states.wait(vertex, needs);
        Ok(())
    }

    /// Takes the next task whose inputs are known.
    pub fn next(&mut self) -> Option<(Vertex, Turn)> {
        loop {
            let vertex = match &mut self.guard {
                Some(guard) => guard.next(&self.plan, &mut self.states),
                None => self.states.next(),
            }?;
            let turn = match vertex {
                Vertex::Task(id) => match self.plan.task(id).cloned() {
                    Some(task) => self.task_turn(id, task).map(Some),
                    None => self.outline_turn(id),
                },
                Vertex::Axes(stage) => self.axes_turn(stage),
                Vertex::Group(group) => {
                    let passed =
                        self.plan.group(group).iter().all(|task| self.states.has_passed(Vertex::Task(*task)));
                    self.states.set(vertex, if passed { State::Passed } else { State::Skipped });
                    Ok(None)
                }
            };
            match turn {
                Ok(None) => {}
                Ok(Some(turn)) => return Some((vertex, turn)),
                Err(error) => {
                    self.fail(vertex);
                    return Some((vertex, Turn::Broken(error.about(self.plan.name(vertex)))));
                }
            }
        }
    }

    fn check_shortcuts(&mut self, vertex: Vertex) -> Result<()> {
        self.guard.as_mut().map_or(Ok(()), |guard| guard.check(&self.plan, &self.states, vertex))
    }

    fn skips(&mut self, vertex: Vertex, needs: &[Vertex]) -> bool {
        let skips = needs.iter().any(|need| self.states.is_skipped(*need));
        if skips {
            self.states.set(vertex, State::Skipped);
        }
        skips
    }

    /// Gives a vertex another turn later, unless all of `needs` have ended.
    fn waits(&mut self, vertex: Vertex, needs: Vec<Vertex>) -> Result<bool> {
        if needs.iter().all(|need| self.states.has_ended(*need)) {
            return Ok(false);
        }
        self.want(needs.clone())?;
        self.states.wait(vertex, needs);
        Ok(true)
    }

    /// What a stage with no cells yet is known to need, with the cells of the run-time stages that it names.
    fn needs_of_any_cell(&self, axes: Vertex) -> Vec<Vertex> {
        let waits = self.plan.outline(axes).into_iter().flat_map(|outline| &outline.waits);
        let cells = waits.flat_map(|stage| self.plan.certain_members(*stage));
        graph::needs(&self.plan, axes).into_iter().chain(cells).collect()
    }

    /// The stages that it waited for have their cells now, and the tasks their results.
    fn outline_turn(&mut self, id: TaskId) -> Result<Option<Turn>> {
        let vertex = Vertex::Task(id);
        if self.skips(vertex, &graph::needs(&self.plan, vertex)) {
            return Ok(Some(Turn::Skipped));
        }
        self.plan.resolve_again(id)?;
        if self.plan.outline(vertex).is_some_and(|outline| outline.awaited().next().is_none()) {
            return Err(Error::usage("it reads a value that is never known"));
        }
        self.want(graph::needs(&self.plan, vertex))?;
        self.enter(vertex).map(|()| None)
    }

    fn axes_turn(&mut self, stage: StageId) -> Result<Option<Turn>> {
        let vertex = Vertex::Axes(stage);
        let (links, mut needs) = match self.plan.resolver().axis_links(stage) {
            Ok(links) => (links, Vec::new()),
            Err(Blocked::Axes(other)) => (Vec::new(), vec![Vertex::Axes(other)]),
            Err(Blocked::Results(group)) => (Vec::new(), vec![Vertex::Group(group)]),
            Err(Blocked::Invalid(error)) => return Err(self.plan.layout.report(error)),
            Err(Blocked::Postponed) => {
                return Err(Error::usage("its axis reads a value that is never known"));
            }
        };
        needs.extend(links.iter().filter_map(Link::task).map(Vertex::Task));
        if links.iter().any(|link| link.holdout().is_some()) {
            // No holdout is spent on a stage that a failed seal will skip.
            needs.extend(
                self.plan
                    .outline(vertex)
                    .iter()
                    .flat_map(|outline| &outline.after)
                    .copied()
                    .map(Vertex::Group),
            );
        }
        if self.skips(vertex, &needs) {
            return Ok(Some(Turn::Skipped));
        } else if self.waits(vertex, needs)? {
            return Ok(None);
        }
        let name = self.plan.stage_name(vertex).to_owned();
        if let Some(reason) = links.iter().find_map(|link| self.failure_behind(link)) {
            return Ok(Some(Turn::Unknown(format!("{name} {reason}"))));
        }
        self.check_shortcuts(vertex)?;
        let mut values = Vec::new();
        for link in &links {
            let node =
                match self.node(link).map_err(|error| self.plan.layout.blame(&name, "matrix", error))? {
                    Found::Node(node) => node,
                    Found::Unknown(reason) => return Ok(Some(Turn::Unknown(reason))),
                };
            if let Reach::Closed = self.holdouts.read(context!(self), vertex, [link].into_iter())? {
                return Ok(Some(Turn::Unknown(
                    "its axis is in a holdout that has not been opened for it".to_owned(),
                )));
            }
            let read = axis_values(&self.store, &node, || self.binder.read(&self.plan.layout, link, &node));
            values.push(read.map_err(|error| self.plan.layout.blame(&name, "matrix", error))?);
        }
        // A seal with no cell is an error, which must not wait for what the seal would have read.
        let may_be_empty = !self.plan.layout.is_seal(stage);
        if may_be_empty && values.iter().any(Vec::is_empty) && !matches!(self.sealing, Sealing::Given) {
            // It has no cell to be skipped, so a failed seal would not stop what comes after it.
            let needs = self.needs_of_any_cell(vertex);
            if self.skips(vertex, &needs) {
                return Ok(Some(Turn::Skipped));
            } else if self.waits(vertex, needs)? {
                return Ok(None);
            }
        }
        self.plan.expand(stage, links, &values)?;
        for target in self.late_targets.remove(&stage).unwrap_or_default() {
            match self.plan.select(&target) {
                // The cell that a bundle names is gone, which is a difference for the caller to find.
                Err(_) if matches!(self.sealing, Sealing::Given) => {}
                cells => self.want(cells?)?,
            }
        }
        self.states.set(vertex, State::Passed);
        Ok(None)
    }

    fn task_turn(&mut self, id: TaskId, task: Arc<Task>) -> Result<Turn> {
        let vertex = Vertex::Task(id);
        if self.skips(vertex, &graph::needs(&self.plan, vertex)) {
            return Ok(Turn::Skipped);
        }
        self.unspoiled.check(&self.plan, vertex)?;
        // Before any input is found, since that may spend a holdout.
        self.check_shortcuts(vertex)?;
        if let Some(reason) = task.staged().find_map(|(_, link)| self.failure_behind(link)) {
            return Ok(Turn::Unknown(format!("{} {reason}", task.name)));
        }
        let mut inputs = Vec::with_capacity(task.inputs.len());
        for (_, link) in task.staged() {
            match self.node(link).map_err(|error| self.plan.layout.blame(&task.stage, "inputs", error))? {
                Found::Node(node) => inputs.push(node),
                Found::Unknown(reason) => return Ok(Turn::Unknown(reason)),
            }
        }
        if !self.binder.can_probe(&self.plan.layout, &task)? {
            return Ok(Turn::Unknown("its probes run in an environment that has not been built".to_owned()));
        }
        let job = self.job(task, inputs)?;
        if let Some(outcome) = self.results.find(&self.store, &self.registrar.index.ledger, &job)? {
            if matches!(self.results, Results::Stored { .. }) && !self.results.is_fresh(job.key) {
                self.packages.reuse(&self.store, &self.plan.layout.project.root, &job, &outcome)?;
            }
            self.complete(id, Finished { key: job.key, outcome, ran: false })?;
            return Ok(Turn::Refused(id));
        }
        self.holdouts.read(context!(self), vertex, job.task.staged().map(|(_, link)| link))?;
        self.states.set(vertex, State::Due(job.key));
        Ok(Turn::Due(id, job))
    }

    /// Why a link gives nothing, if the task behind it failed.
    fn failure_behind(&self, link: &Link) -> Option<String> {
        let maker = link
            .task()
            .filter(|maker| self.states.finished(*maker).is_some_and(|done| done.outcome.failed))?;
        Some(format!(
            "reads {}, which failed and has no outputs; gather it with `failed = \"skip\"`, or run with `--retry-failed`",
            self.plan.name(Vertex::Task(maker))
        ))
    }

    pub fn job(&mut self, task: Arc<Task>, inputs: Vec<Node>) -> Result<Job> {
        let layout = &self.plan.layout;
        let environment = self.binder.environment(layout, &task)?;
        let bound = Bound {
            environment: environment.as_ref().map(|environment| environment.key_text(&task.folder)),
            files: self.binder.files(layout, &task)?,
            probes: self.binder.probes(layout, &task)?,
            inputs,
        };
        Ok(Job { environment, ..Job::new(task, bound, &layout.project.root, &layout.sources) })
    }

    /// Fails if something that may yet run needs an environment that cannot be had here.
    pub fn check_environments(&mut self) -> Result<()> {
        let layout = &self.plan.layout;
        if layout.recipes.by_name.is_empty() {
            return Ok(());
        }
        let mut seen = HashSet::default();
        for member in self.plan.all_members() {
            if !self.states.is_wanted(member)
                || !matches!(self.states.get(member), State::Waiting | State::Due(_))
            {
                continue;
            }
            let stage = self.plan.stage(member);
            let blame = |error| layout.blame(self.plan.stage_name(member), "environment", error);
            let task = if let Vertex::Task(id) = member { self.plan.task(id) } else { None };
            let environment = match task {
                Some(task) => self.binder.environment(layout, task)?,
                None => match sole_choice(layout, stage) {
                    Some(recipe) => Some(self.binder.environments.resolve(recipe, None).map_err(blame)?),
                    None => None,
                },
            };
            if let Some(environment) = environment.filter(|environment| seen.insert(environment.name.clone()))
            {
                self.binder.environments.cache.check_buildable(&environment).map_err(blame)?;
            }
        }
        Ok(())
    }

    /// What a link gives. The task that makes it, if any, must be done.
    pub fn node(&mut self, link: &Link) -> Result<Found> {
        let output = match &link.origin {
            Origin::Output(task, name) => {
                let output = self.states.finished(*task).and_then(|finished| finished.outcome.output(name));
                Some(output.ok_or_else(|| {
                    Error::damage(format!("the result that it reads has no output `{name}`"))
                })?)
            }
            _ => None,
        };
        if let Some((source, whole)) = link.holdout()
            && let Reach::Closed = self.holdouts.reach(context!(self), source, &whole, output)?
        {
            let name = &self.plan.layout.sources[source].name;
            return Ok(Found::Unknown(format!("the holdout of `{name}`, as it is now, has not been opened")));
        }
        let root =
            if output.is_some() { output } else { self.binder.root(&self.plan.layout, &link.origin)? };
        match root {
            Some(root) => self.binder.follow(&self.plan.layout, link, root).map(Found::Node),
            None => Ok(Found::Unknown("a source has not been fetched yet".to_owned())),
        }
    }

    /// Gives a task its result. A seal is assembled now, since what comes after it turns on its standing.
    pub fn complete(&mut self, id: TaskId, finished: Finished) -> Result<()> {
        self.results.add(&finished);
        if let Some(guard) = self.guard.as_mut().filter(|_| !finished.outcome.shortcuts.is_empty()) {
            guard.note(id);
        }
        let stage = &self.plan.layout.stages[self.plan.stage(Vertex::Task(id))];
        if let Some(task) = self.plan.task(id).filter(|_| stage.is_observed) {
            let observed = observe(&self.store, stage, task, &finished.outcome);
            let observed = observed.map_err(|error| self.plan.layout.blame(&task.stage, "search", error))?;
            self.plan.observe(id, observed);
        }
        let mut passes = true;
        if self.plan.task(id).is_some_and(|task| task.is_seal()) {
            passes = self.sealing.reach(context!(self), &self.store, &self.states, id, &finished)?;
        }
        self.states.set(Vertex::Task(id), State::Done { finished, passes });
        Ok(())
    }

    pub fn fail(&mut self, vertex: Vertex) {
        let key = match self.states.get(vertex) {
            State::Due(key) | State::Failed(Some(key)) => Some(*key),
            _ => None,
        };
        self.states.set(vertex, State::Failed(key));
    }

    /// Where something still waits, finds any cycle that a run-time axis has closed.
    pub fn check_stall(&self) -> Result<()> {
        let has_grown = self.plan.layout.stages.iter().any(|stage| stage.cells.is_none());
        if has_grown && self.listed().any(|member| matches!(self.states.get(member), State::Waiting)) {
            graph::check_cycles(&self.plan)?;
        }
        Ok(())
    }
}
