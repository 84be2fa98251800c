//! Replaying a seal's tasks in a scratch store.

use super::grade::Grader;
use super::{Grade, Replayed, VerifyOptions};
use crate::bind::InPlace;
use crate::execute::{Host, Local, replay_folder};
use crate::language::suggest;
use crate::plan::{Link, Location, Origin, Source, Task, Vertex};
use crate::platform::interrupt;
use crate::run::{Queue, Schedule};
use crate::seal::{Checked, Seal};
use crate::{Cause, Error, Event, Observer, Project, Result, TaskStatus};
use foldhash::HashSet;
use pipe_store::{Node, Store};
use std::sync::Arc;

/// Checks the sources that lie outside the store, and then replays the tasks if it `replays`.
pub(super) fn replay(
    project: &Project,
    seal: &Seal,
    checked: &Checked,
    replays: bool,
    options: &VerifyOptions,
    observe: Observer,
) -> Result<Vec<Replayed>> {
    let tasks = || seal.plan.tasks.iter().map(|sealed| &*sealed.task);
    let is_chosen =
        |task: &Task| options.stage.as_ref().is_none_or(|name| [&task.stage, &task.name].contains(&name));
    if let Some(name) = options.stage.as_ref().filter(|_| !tasks().any(is_chosen)) {
        let error = Error::usage(format!("the seal has no stage `{name}`"));
        return Err(error.hint(suggest(name, tasks().map(|task| &task.stage))));
    }
    let lies_in_place = |source: &Source| matches!(source.place, Location::Path { snapshot: false, .. });
    if !replays && !seal.plan.sources.iter().any(lies_in_place) {
        return Ok(Vec::new());
    }
    let scratch = replay_folder(&project.root)?;
    let store = Arc::new(Store::scratch(scratch.path(), seal.store.clone())?);
    if !seal.thin {
        check_in_place(project, seal, &store, tasks().filter(|task| is_chosen(task) && !task.is_seal()))?;
    }
    if !replays {
        return Ok(Vec::new());
    }
    let mut host = Host::new(project, store.clone(), &seal.plan.sources, options.device)?;
    host.replay = true;
    let host = Arc::new(host);
    let mut replay = Replay {
        seal,
        queue: Queue::new(Box::new(Local::new(host.clone(), options.jobs)?), store, observe),
        grader: Grader::new(project, seal, checked, host, options.end_to_end)?,
        schedule: Schedule::default(),
        observe,
        ended: 0,
    };
    for (id, sealed) in seal.plan.tasks.iter_enumerated() {
        // A seal always waits for the replayed reports; other tasks do only from end to end.
        let links = sealed.task.links().filter(|_| options.end_to_end || sealed.task.is_seal());
        replay.schedule.add(Vertex::Task(id), links.filter_map(Link::task).map(Vertex::Task));
    }
    interrupt::catch();
    if let Err(error) = replay.work(&checked.withheld, &is_chosen) {
        replay.queue.clear();
        while !replay.queue.is_empty() {
            replay.queue.turn()?;
        }
        return Err(error);
    }
    let mut reports = replay.grader.into_reports();
    if options.stage.is_some() {
        demand_a_comparison(
            &mut reports,
            &tasks().filter(|task| is_chosen(task)).map(|task| &task.name).collect(),
        );
    }
    Ok(reports)
}

/// A stage that was asked for by name does not reproduce on trust alone.
fn demand_a_comparison(reports: &mut [Replayed], chosen: &HashSet<&String>) {
    let is_trusted = |report: &Replayed| {
        !report.outputs.is_empty() && report.outputs.values().all(|grade| *grade == Grade::Unchecked)
    };
    let reports: Vec<_> = reports.iter_mut().filter(|report| chosen.contains(&report.name)).collect();
    if reports.iter().all(|report| is_trusted(report)) {
        let why = "none of its outputs was compared; give one a `replay` rule, or replay a built-in on the device and build that ran it";
        reports.into_iter().for_each(|report| report.not_replayed = Some(why.to_owned()));
    }
}

struct Replay<'a> {
    seal: &'a Seal,
    queue: Queue<'a>,
    grader: Grader<'a>,
    schedule: Schedule,
    observe: Observer<'a>,
    ended: usize,
}

impl Replay<'_> {
    fn work(&mut self, withheld: &HashSet<Node>, is_chosen: &dyn Fn(&Task) -> bool) -> Result<()> {
        loop {
            while let Some(vertex @ Vertex::Task(id)) = self.schedule.next() {
                let task = &self.seal.plan.tasks[id].task;
                let is_wanted = is_chosen(task) || task.is_seal();
                match if is_wanted { self.grader.begin(id, withheld, &*self.queue.executor)? } else { None } {
                    Some(job) => self.queue.push(id, job, 0),
                    None => self.end(vertex),
                }
            }
            if self.queue.is_empty() {
                return Ok(());
            }
            let ended = self.queue.turn()?;
            if interrupt::is_raised() {
                return Err(Error::new(Cause::Interrupted, "interrupted"));
            }
            for (id, job, performed) in ended {
                let status = if performed.is_ok() { TaskStatus::Ran } else { TaskStatus::Failed };
                (self.observe)(Event::Ended { task: &job.task.name, status });
                self.grader.grade(id, performed.map(|performed| performed.outcome))?;
                self.end(Vertex::Task(id));
            }
        }
    }

    fn end(&mut self, vertex: Vertex) {
        self.schedule.end(vertex);
        self.ended += 1;
        (self.observe)(Event::Counted { ended: self.ended, total: self.seal.plan.tasks.len() });
    }
}

fn check_in_place<'a>(
    project: &Project,
    seal: &Seal,
    store: &Store,
    readers: impl Iterator<Item = &'a Task>,
) -> Result<()> {
    let origins: HashSet<&Origin> = readers.flat_map(Task::staged).map(|(_, link)| &link.origin).collect();
    for (origin, node) in seal.plan.roots.iter().filter(|(origin, _)| origins.contains(origin)) {
        let link = Link { origin: origin.clone(), steps: Vec::new() };
        let Some(source) = InPlace::of(&project.root, &seal.plan.sources, &link) else { continue };
        if source.survey(store)?.scanned.node != *node {
            return Err(Error::damage(format!(
                "the source at {} is not as it was sealed",
                source.root.display()
            )));
        }
    }
    Ok(())
}
