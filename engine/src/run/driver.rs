//! `pipe run`.

use super::walk::Turn;
use super::{Event, Observer, Purpose, Queue, Request, RunOptions, RunReport, State, TaskStatus, Walk, view};
use crate::execute::{Executor, Host, Job, Local, Performed, Slurm};
use crate::linux::interrupt;
use crate::plan::{Origin, Plan};
use crate::{Cause, Error, Project, Result};
use foldhash::{HashMap, HashSet};
use pipe_store::{Access, Key, Run};
use std::collections::hash_map::Entry;
use std::sync::Arc;

impl Project {
    /// An error means that nothing was started. What goes wrong later is in the report.
    pub fn run(&self, request: &Request, options: &RunOptions, observe: Observer) -> Result<RunReport> {
        let plan = Plan::resolve(self, &request.file, &request.overrides)?;
        request.targets.iter().try_for_each(|target| plan.select(target).map(drop))?;
        let store = self.open(Access::Write)?;
        // On a cluster, the devices are the nodes' to open.
        let device = options.device.filter(|_| options.slurm.is_none());
        let host = Arc::new(Host::new(self, store.clone(), &plan.sources, device)?);
        let mut walk = Walk::new(
            plan,
            store.clone(),
            request,
            Purpose::Run { open_holdout: options.open_holdout },
            observe,
        )?;
        walk.begin()?;
        let executor: Box<dyn Executor> = match options.slurm {
            Some(_) => Box::new(Slurm::new(host, &walk.plan.sources, options)?),
            None => Box::new(Local::new(host, options.jobs)?),
        };
        let queue = Queue::new(executor, store, observe);
        let (heights, twins, errors) = Default::default();
        let mut driver = Driver { walk, queue, options, observe, heights, twins, errors, ended: 0 };
        driver.take_turns()?;
        if driver.errors.is_empty() {
            driver.admit()?;
        }
        while let Err(error) = driver.work() {
            driver.fail(error);
        }
        if let Err(error) = driver.conclude() {
            driver.fail(error);
        }
        let Driver { mut walk, mut errors, .. } = driver;
        errors.extend(
            interrupt::is_raised()
                .then(|| Error::new(Cause::Interrupted, "interrupted; finished tasks are kept")),
        );
        let (tasks, seals) = (walk.task_reports(), std::mem::take(&mut walk.seals));
        // Freeing a large plan piece by piece would take a good part of a run that has nothing to do.
        std::mem::forget((walk.plan, walk.states));
        Ok(RunReport { tasks, seals, error: errors.into_iter().min_by_key(Error::cause) })
    }
}

struct Driver<'a> {
    walk: Walk<'a>,
    queue: Queue<'a>,
    options: &'a RunOptions,
    observe: Observer<'a>,
    heights: Vec<u32>,
    /// For each key in the queue, the other tasks that share it.
    twins: HashMap<Key, Vec<usize>>,
    errors: Vec<Error>,
    ended: usize,
}

impl Driver<'_> {
    fn is_stopping(&self) -> bool {
        interrupt::is_raised() || !self.errors.is_empty() && !self.options.keep_going
    }

    /// Passes over every task that has a result, and queues those that are due.
    fn take_turns(&mut self) -> Result<()> {
        while let Some((index, turn)) = self.walk.next() {
            match turn {
                Turn::Refused => {
                    self.end(index, TaskStatus::Refused);
                    self.check_fresh(index)?;
                }
                Turn::Skipped => self.end(index, TaskStatus::Skipped),
                Turn::Due(job) => self.push(index, job),
                Turn::Unknown(reason) => self.fail_task(index, Error::failure(reason)),
                Turn::Broken(error) => self.fail_task(index, error),
            }
        }
        let total = self.walk.needed.len();
        (self.observe)(Event::Counted { ended: self.ended, total });
        Ok(())
    }

    fn check_fresh(&self, index: usize) -> Result<()> {
        if !self.options.fresh || self.walk.done(index).is_some_and(|done| self.walk.was_executed(done.key)) {
            return Ok(());
        }
        let (plan, mut named) = (&self.walk.plan, self.walk.targets.is_empty());
        for target in self.walk.targets {
            named |= plan.select(target)?.contains(&index);
        }
        if !named {
            return Ok(());
        }
        Err(Error::refused(format!("--fresh: {} has a result already", plan.tasks[index].name))
            .hint("change what it depends on, or withdraw the result with `pipe retract`"))
    }

    /// Refuses, before any work, a task that could never run here.
    fn admit(&self) -> Result<()> {
        let (walk, mut seen) = (&self.walk, HashSet::default());
        let unfinished = (0..walk.needed.len())
            .filter(|&i| walk.needed[i] && matches!(walk.states[i], State::Waiting | State::Due(_)));
        for (index, task) in unfinished
            .map(|index| (index, &walk.plan.tasks[index]))
            .filter(|(_, task)| seen.insert(&task.resources))
        {
            self.queue
                .executor
                .admit(task)
                .map_err(|error| walk.plan.blame(index, "resources", error.about(&task.name)))?;
        }
        Ok(())
    }

    fn push(&mut self, index: usize, job: Job) {
        if self.heights.len() != self.walk.plan.tasks.len() {
            self.heights = self.walk.plan.heights();
        }
        match (self.queue.executor.admit(&job.task), self.twins.entry(job.key)) {
            (Err(error), _) => {
                self.fail_task(index, self.walk.plan.blame(index, "resources", error.about(&job.task.name)))
            }
            (_, Entry::Occupied(mut twins)) => twins.get_mut().push(index),
            (_, Entry::Vacant(twins)) => {
                twins.insert(Vec::new());
                self.queue.push(index, job, self.heights[index]);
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
            for (index, job, performed) in self.queue.turn().inspect_err(|_| self.queue.clear())? {
                self.finish(index, &job, performed);
            }
            if !self.is_stopping() {
                self.take_turns().inspect_err(|_| self.queue.clear())?;
            }
        }
    }

    fn finish(&mut self, index: usize, job: &Job, performed: Result<Performed>) {
        let twins = self.twins.remove(&job.key).unwrap_or_default();
        let Performed { outcome, ran } = match performed {
            Ok(performed) => performed,
            // It was withdrawn before it started, so it is blocked.
            Err(error) if error.cause() == Cause::Interrupted && !interrupt::is_raised() => return,
            Err(error) => {
                self.walk.states[index] = State::Failed(Some(job.key));
                return self.fail_task(index, error.about(format!("{} failed", job.task.name)));
            }
        };
        for (index, ran) in [(index, ran)].into_iter().chain(twins.into_iter().map(|twin| (twin, false))) {
            match self
                .walk
                .complete(index, job.key, outcome.clone(), ran)
                .and_then(|()| self.check_fresh(index))
            {
                Ok(()) => self.end(index, if ran { TaskStatus::Ran } else { TaskStatus::Refused }),
                Err(error) => self.fail(error),
            }
        }
    }

    fn end(&mut self, index: usize, status: TaskStatus) {
        self.ended += 1;
        (self.observe)(Event::Ended { task: &self.walk.plan.tasks[index].name, status });
    }

    fn fail_task(&mut self, index: usize, error: Error) {
        if !matches!(self.walk.states[index], State::Failed(_)) {
            self.walk.states[index] = State::Failed(None);
        }
        self.fail(error);
        self.end(index, TaskStatus::Failed);
    }

    fn fail(&mut self, error: Error) {
        if error.cause() != Cause::Interrupted {
            (self.observe)(Event::Failed(&error));
        }
        self.errors.push(error);
    }

    /// Makes the run durable, notes it as the latest, and shows its outputs.
    fn conclude(&self) -> Result<()> {
        let (walk, store, project) = (&self.walk, &self.walk.store, self.walk.plan.project);
        let (pipeline, held) = (&walk.plan.pipeline.name, walk.held());
        let committed = store.commit();
        let held = held?;
        held.iter().try_for_each(|(_, whole, rest)| store.hold(whole, Some(rest)))?;
        committed?;
        let listed = walk.listed();
        let done =
            || listed.iter().filter_map(|&index| Some((index, &walk.plan.tasks[index], walk.done(index)?)));

        let mut run = Run { tasks: Vec::with_capacity(listed.len()), ..Run::default() };
        run.tasks.extend(done().map(|(_, task, done)| (task.name.clone(), done.key)));
        let whole = walk.targets.is_empty()
            && listed.iter().all(|&index| matches!(walk.states[index], State::Done(_) | State::Skipped));
        if !whole {
            let before = store.run(&project.root, pipeline)?.unwrap_or_default();
            let names: HashSet<&String> = done().map(|(_, task, _)| &task.name).collect();
            run.earlier = before
                .tasks
                .iter()
                .chain(&before.earlier)
                .filter(|(name, _)| !names.contains(name))
                .cloned()
                .collect();
            run.complete =
                before.complete.or_else(|| Some(before.tasks.iter().map(|(_, key)| *key).collect()));
        }
        run.sources = itertools::sorted(walk.binder.roots.values().copied()).collect();
        run.seals = walk.seals.iter().map(|seal| seal.id).collect();
        store.put_run(&project.root, pipeline, &run)?;
        drop(run);

        let mut shown = Vec::with_capacity(listed.len());
        for (index, task, done) in done() {
            for (output, node) in
                task.outputs.iter().filter_map(|output| Some((output, done.outcome.output(&output.name)?)))
            {
                let is_it = |origin: &Origin| matches!(origin, Origin::Output(task, name) if *task == index && *name == output.name);
                let node = held.iter().find(|(origin, ..)| is_it(origin)).map_or(node, |(_, _, rest)| *rest);
                shown.push((crate::paths::escape(&task.name) + "/" + &output.path, node));
            }
        }
        let outputs = self.options.outputs.clone().unwrap_or_else(|| project.root.join("outputs"));
        view::show(store, &outputs.join(crate::paths::escape(pipeline)), shown)
    }
}
