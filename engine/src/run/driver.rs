//! `pipe run`: handing the tasks that are due to an executor.

use super::outputs::Paths;
use super::poster::Poster;
use super::record::Recorder;
use super::report::task_reports;
use super::results::{Results, Sealing};
use super::resume::Resumer;
use super::scribe::Scribe;
use super::states::State;
use super::walk::{Turn, Walk};
use super::{Queue, Rehearsal, RunReport};
use crate::execute::{Executor, Host, Job, Local, Performed, Slurm};
use crate::ledger::{Permit, warn_of_unmatched_patterns};
use crate::paths::OUTPUTS;
use crate::plan::{Plan, Task, TaskId, Vertex, VertexMap, graph};
use crate::platform::interrupt;
use crate::seal::{Assembler, Finished};
use crate::{Cause, Error, Event, Observer, Project, Request, Result, RunOptions, TaskStatus};
use foldhash::{HashMap, HashSet};
use pipe_store::{Access, Key};
use std::collections::hash_map::Entry;
use std::sync::Arc;

impl Project {
    /// An error means that nothing was started. What goes wrong later is in the report.
    pub fn run(&self, request: &Request, options: &RunOptions, observe: Observer) -> Result<RunReport> {
        Ok(self.drive(request, options, &[], observe)?.run)
    }

    /// Runs with other data in the place of holdouts, and seals nothing. `stand_ins` has each `NAME.holdout`,
    /// with the reference that replaces it.
    pub fn rehearse(
        &self,
        request: &Request,
        options: &RunOptions,
        stand_ins: &[(String, String)],
        observe: Observer,
    ) -> Result<Rehearsal> {
        if stand_ins.is_empty() || options.open_holdout {
            return Err(Error::usage("a rehearsal replaces a holdout, and opens none"));
        }
        self.drive(request, options, stand_ins, observe)
    }

    fn drive(
        &self,
        request: &Request,
        options: &RunOptions,
        stand_ins: &[(String, String)],
        observe: Observer,
    ) -> Result<Rehearsal> {
        let plan = Plan::new(self.layout(request)?, stand_ins)?;
        request.targets.iter().try_for_each(|target| plan.select(target).map(drop))?;
        plan.layout.warnings.iter().for_each(|warning| observe(Event::Warning(warning)));
        warn_of_unmatched_patterns(&plan.layout, observe)?;
        let store = self.open(Access::Write)?;
        // On a cluster, the devices are the nodes' to open.
        let device = options.device.filter(|_| options.slurm.is_none());
        let host = Arc::new(Host::new(self, store.clone(), &plan.layout.sources, device)?);
        let (permit, sealing, outputs) = if stand_ins.is_empty() {
            let permit = if options.open_holdout { Permit::Open } else { Permit::Closed };
            let sealing = Sealing::Assemble(Box::new(Assembler::new(store.clone(), true)), Vec::new());
            (permit, sealing, Some(options.outputs.clone().unwrap_or_else(|| self.root.join(OUTPUTS))))
        } else {
            (Permit::Rehearsal, Sealing::Rehearse(Vec::new()), None)
        };
        let resumer = Resumer::new(&plan, &store, &request.targets, options.resume_from.as_deref())?;
        let mut walk = Walk::new(plan, store.clone(), permit, Results::stored(), sealing)?;
        let recorder = Recorder::new(&walk, outputs)?;
        let scribe = Scribe::new(&walk, &options.arguments);
        let executor = walk.begin(&request.targets).and_then(|()| -> Result<Box<dyn Executor>> {
            Ok(match options.slurm {
                Some(_) => Box::new(Slurm::new(host, &walk.plan.layout.sources, options)?),
                None => Box::new(Local::new(host, options.jobs)?),
            })
        });
        let executor = executor.inspect_err(|_| recorder.give_up(&walk))?;
        let driver = Driver {
            walk,
            queue: Queue::new(executor, store, observe).with_echo(options.echo),
            recorder,
            scribe,
            resumer,
            request,
            poster: Poster::default(),
            options,
            observe,
            heights: None,
            twins: HashMap::default(),
            errors: Vec::new(),
            ended: 0,
        };
        driver.run()
    }
}

struct Driver<'a> {
    walk: Walk,
    queue: Queue<'a>,
    recorder: Recorder,
    scribe: Scribe,
    resumer: Resumer,
    request: &'a Request,
    poster: Poster,
    options: &'a RunOptions,
    observe: Observer<'a>,
    /// Worked out when the first task is due.
    heights: Option<VertexMap<u32>>,
    /// For each key in the queue, the other tasks that share it.
    twins: HashMap<Key, Vec<TaskId>>,
    errors: Vec<Error>,
    ended: usize,
}

impl Driver<'_> {
    fn run(mut self) -> Result<Rehearsal> {
        if let Err(error) = self.take_turns().and_then(|()| self.admit()) {
            self.recorder.give_up(&self.walk);
            return Err(error);
        }
        while let Err(error) = self.work() {
            self.fail(error);
        }
        if let Err(error) = self.check_all_ended() {
            self.fail(error);
        }
        let went_well = self.errors.is_empty() && !interrupt::is_raised();
        let concluded =
            self.recorder.conclude(&self.walk, self.request, went_well, self.options.paths, self.observe);
        let paths = concluded.unwrap_or_else(|error| {
            self.fail(error);
            Paths::default()
        });
        let Self { mut walk, mut errors, mut scribe, .. } = self;
        errors.extend(
            interrupt::is_raised()
                .then(|| Error::new(Cause::Interrupted, "interrupted; finished tasks are kept")),
        );
        let error = errors.into_iter().min_by_key(Error::cause);
        scribe.end(&mut walk, error.as_ref());
        let run =
            RunReport { tasks: task_reports(&walk, paths), seals: walk.sealing.seals().to_vec(), error };
        let rehearsed = walk.sealing.rehearsed().to_vec();
        walk.abandon();
        Ok(Rehearsal { run, rehearsed })
    }

    fn is_stopping(&self) -> bool {
        interrupt::is_raised() || !self.errors.is_empty() && !self.options.keep_going
    }

    /// A run that met no error must not pass for whole while a task still waits.
    fn check_all_ended(&self) -> Result<()> {
        if !self.errors.is_empty() || interrupt::is_raised() {
            return Ok(());
        }
        let Some(member) = self.walk.listed().find(|member| !self.walk.states().has_ended(*member)) else {
            return Ok(());
        };
        self.walk.check_stall()?;
        Err(Error::failure(format!("{} never ran", self.walk.plan.name(member))))
    }

    /// Passes over every task that has a result, and queues those that are due.
    fn take_turns(&mut self) -> Result<()> {
        while let Some((vertex, turn)) = self.walk.next() {
            match turn {
                Turn::Refused(id) => self.end_done(id)?,
                Turn::Skipped => self.end(vertex, TaskStatus::Skipped),
                Turn::Due(id, job) => self.push(id, job),
                Turn::Unknown(reason) => self.fail_task(vertex, Error::failure(reason)),
                Turn::Broken(error) => self.fail_task(vertex, error),
            }
        }
        let total = self.walk.states().task_count().max(self.ended);
        (self.observe)(Event::Counted { ended: self.ended, total });
        Ok(())
    }

    fn end_done(&mut self, id: TaskId) -> Result<()> {
        let Some(finished @ &Finished { key, ran, .. }) = self.walk.states().finished(id) else {
            return Ok(());
        };
        let status = finished.status();
        self.end(Vertex::Task(id), status);
        if ran {
            self.scribe.ran(self.walk.plan.name(Vertex::Task(id)), key, status == TaskStatus::Failed);
            return Ok(());
        }
        self.recorder.note(key, []);
        if !self.options.fresh || self.walk.results.is_fresh(key) {
            return Ok(());
        }
        let (plan, mut is_named) = (&self.walk.plan, self.request.targets.is_empty());
        for target in &self.request.targets {
            is_named |= plan.layout.stage_of(target)? == plan.stage(Vertex::Task(id))
                && plan.select(target)?.contains(&Vertex::Task(id));
        }
        if !is_named {
            return Ok(());
        }
        Err(Error::refused(format!("--fresh: {} has a result already", plan.name(Vertex::Task(id))))
            .hint("change what it depends on, or withdraw the result with `pipe retract`"))
    }

    /// Refuses, before any work, a task that could never run here.
    fn admit(&mut self) -> Result<()> {
        if self.errors.is_empty() {
            self.walk.check_environments()?;
        }
        let (walk, mut seen) = (&self.walk, HashSet::default());
        let is_unfinished =
            |member: &Vertex| matches!(walk.states().get(*member), State::Waiting | State::Due(_));
        for member in walk.listed().filter(|member| self.errors.is_empty() && is_unfinished(member)) {
            let resources = match (member, walk.plan.outline(member)) {
                (_, Some(outline)) => outline.resources.as_ref(),
                (Vertex::Task(id), None) => walk.plan.task(id).map(|task| &task.resources),
                (_, None) => None,
            };
            if let Some(resources) = resources.filter(|resources| seen.insert(*resources)) {
                self.admit_task(member, &Task { resources: resources.clone(), ..Task::default() })?;
            }
        }
        Ok(())
    }

    fn admit_task(&self, member: Vertex, task: &Task) -> Result<()> {
        let plan = &self.walk.plan;
        let blame = |error: Error| {
            plan.layout.blame(plan.stage_name(member), "resources", error.about(plan.name(member)))
        };
        self.queue.executor.admit(task).map_err(blame)
    }

    fn push(&mut self, id: TaskId, mut job: Job) {
        let vertex = Vertex::Task(id);
        if let Err(error) = self.admit_task(vertex, &job.task) {
            return self.fail_task(vertex, error);
        }
        match self.resumer.choose(&mut self.walk, id, job.key) {
            Ok(from) => job.resume_from = from,
            Err(error) => return self.fail_task(vertex, error),
        }
        self.scribe.due(&mut self.walk, id, job.key);
        self.poster.due(vertex, &job);
        match self.twins.entry(job.key) {
            Entry::Occupied(mut twins) => twins.get_mut().push(id),
            Entry::Vacant(twins) => {
                twins.insert(Vec::new());
                self.recorder.note(job.key, job.given());
                let plan = &self.walk.plan;
                let heights = self.heights.get_or_insert_with(|| graph::heights(plan));
                // A cell that came later is as high as its stage was.
                self.queue.push(id, job, heights[vertex].max(heights[Vertex::Axes(plan.stage(vertex))]));
            }
        }
    }

    /// Runs until no job is left. After an error it may be called again, to see the running jobs out.
    fn work(&mut self) -> Result<()> {
        if !self.queue.is_empty() {
            interrupt::catch();
        }
        loop {
            if self.is_stopping() {
                self.queue.clear();
            }
            if self.queue.is_empty() {
                return Ok(());
            }
            self.step().inspect_err(|_| self.queue.clear())?;
        }
    }

    fn step(&mut self) -> Result<()> {
        self.recorder.flush(&self.walk)?;
        self.poster.flush(&self.walk, self.scribe.id());
        self.scribe.flush(&self.walk);
        for (id, job, performed) in self.queue.turn()? {
            self.finish(id, &job, performed);
        }
        if self.is_stopping() { Ok(()) } else { self.take_turns() }
    }

    fn finish(&mut self, id: TaskId, job: &Job, performed: Result<Performed>) {
        let twins = self.twins.remove(&job.key).unwrap_or_default();
        let Performed { outcome, ran } = match performed {
            Ok(performed) => performed,
            // It was withdrawn before it started, so it is blocked.
            Err(error) if error.cause() == Cause::Interrupted && !interrupt::is_raised() => return,
            Err(error) => {
                return self.fail_task(Vertex::Task(id), error.about(format!("{} failed", job.task.name)));
            }
        };
        for (id, ran) in [(id, ran)].into_iter().chain(twins.into_iter().map(|twin| (twin, false))) {
            if let Err(error) =
                self.walk.complete(id, Finished { key: job.key, outcome: outcome.clone(), ran })
            {
                self.fail_task(Vertex::Task(id), error.about(self.walk.plan.name(Vertex::Task(id))));
            } else if let Err(error) = self.end_done(id) {
                self.fail(error);
            }
        }
    }

    fn end(&mut self, vertex: Vertex, status: TaskStatus) {
        self.ended += 1;
        self.poster.ended(vertex);
        (self.observe)(Event::Ended { task: &self.walk.plan.name(vertex), status });
    }

    fn fail_task(&mut self, vertex: Vertex, error: Error) {
        self.walk.fail(vertex);
        self.scribe.failed(&self.walk, vertex, self.queue.started(vertex), &error);
        self.fail(error);
        self.end(vertex, TaskStatus::Failed);
    }

    fn fail(&mut self, error: Error) {
        if error.cause() != Cause::Interrupted {
            (self.observe)(Event::Failed(&error));
        }
        self.errors.push(error);
    }
}
