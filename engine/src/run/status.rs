//! `pipe status`: where each task stands, and why.

use super::name::run_name;
use super::results::{Results, Sealing};
use super::states::State;
use super::walk::{Turn, Walk};
use crate::bind::{Job, differences, parts};
use crate::ledger::Permit;
use crate::plan::{GroupId, Plan, Vertex, graph};
use crate::seal::Assembler;
use crate::{Event, Observer, Project, Request, Result};
use foldhash::HashMap;
use itertools::Itertools;
use pipe_store::{Access, Key, Receipt, Store};
use serde::Serialize;

/// How many of the tasks that one waits for are named.
const NAMED: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    Done,
    Running,
    Pending,
    Waiting,
}

#[derive(Clone, Debug, Serialize)]
pub struct Status {
    pub name: String,
    pub status: Standing,
    pub reasons: Vec<String>,
    pub key: Option<Key>,
}

impl Project {
    pub fn status(&self, request: &Request, observe: Observer) -> Result<Vec<Status>> {
        statuses(&mut self.look(request, Access::Inspect, observe)?)
    }

    /// A walk that runs nothing.
    pub(super) fn look(&self, request: &Request, access: Access, observe: Observer) -> Result<Walk> {
        let plan = Plan::resolve(self, &request.file, &request.overrides)?;
        plan.layout.warnings.iter().for_each(|warning| observe(Event::Warning(warning)));
        let store = self.open(access)?;
        let sealing = Sealing::Assemble(Box::new(Assembler::new(store.clone(), false)), Vec::new());
        let mut walk = Walk::new(plan, store, Permit::Look, Results::stored(), sealing)?;
        walk.begin(&request.targets).map(|()| walk)
    }
}

/// Walks as far as results go.
pub(super) fn statuses(walk: &mut Walk) -> Result<Vec<Status>> {
    let (mut reasons, mut last_run) = (HashMap::<Vertex, Vec<String>>::default(), None);
    while let Some((vertex, turn)) = walk.next() {
        let why = match turn {
            Turn::Refused(_) | Turn::Skipped => continue,
            Turn::Broken(error) => return Err(error),
            Turn::Unknown(reason) => vec![reason],
            Turn::Due(_, job) => why_due(walk, &job, &mut last_run)?,
        };
        reasons.insert(vertex, why);
    }
    walk.check_stall()?;
    let (mut statuses, mut blockers) = (Vec::new(), HashMap::default());
    for member in walk.listed() {
        let (status, key, reasons) = match (walk.states().get(member), reasons.remove(&member)) {
            (State::Done { finished, .. }, _) if finished.outcome.failed => {
                (Standing::Done, Some(finished.key), vec!["it failed, which `may_fail` allows".to_owned()])
            }
            (State::Done { finished, .. }, _) => (Standing::Done, Some(finished.key), Vec::new()),
            (State::Due(key), _) if walk.store.is_running(*key)? => {
                let log = walk.store.work_folder(*key).with_extension("log");
                (Standing::Running, Some(*key), vec![format!("log: {}", log.display())])
            }
            (State::Due(key), Some(reasons)) => (Standing::Pending, Some(*key), reasons),
            (_, Some(reasons)) => (Standing::Pending, None, reasons),
            (_, None) => (Standing::Waiting, None, vec![why_waiting(walk, member, &mut blockers)]),
        };
        statuses.push(Status { name: walk.plan.name(member), status, reasons, key });
    }
    Ok(statuses)
}

/// `blockers` keeps the first few of each group that have not passed.
fn why_waiting(walk: &Walk, member: Vertex, blockers: &mut HashMap<GroupId, Vec<Vertex>>) -> String {
    let blocks = |need: &Vertex| !walk.states().has_passed(*need);
    let mut needs = Vec::new();
    for need in graph::needs(&walk.plan, member).into_iter().filter(blocks) {
        match need {
            Vertex::Group(group) => needs.extend_from_slice(blockers.entry(group).or_insert_with(|| {
                walk.plan.group(group).iter().copied().map(Vertex::Task).filter(blocks).take(NAMED).collect()
            })),
            other => needs.push(other),
        }
    }
    let names = needs.into_iter().unique().take(NAMED).map(|need| walk.plan.name(need)).join(", ");
    if walk.states().is_skipped(member) {
        return format!("skipped, since a seal does not pass: after {names}");
    }
    format!("waits for {names}")
}

/// `last_run` keeps the key that each task had when it last had a result.
fn why_due(walk: &Walk, job: &Job, last_run: &mut Option<HashMap<String, Key>>) -> Result<Vec<String>> {
    let (store, layout) = (&walk.store, &walk.plan.layout);
    if let Results::Sealed(named) = &walk.results {
        return Ok(match named.get(&job.task.name) {
            Some((key, outcome)) => changes(store, &store.receipt(*key, outcome.receipt)?, job),
            None => vec!["the seal has no such task".to_owned()],
        });
    }
    if last_run.is_none() {
        let run =
            store.run(&layout.project.root, &run_name(store, layout, false)?.record)?.unwrap_or_default();
        *last_run = Some(run.earlier.into_iter().chain(run.tasks).collect());
    }
    let mut reasons = Vec::new();
    if let Some(outcome) = store.outcome(job.key)? {
        reasons.push(match walk.registrar.index.ledger.result_retraction(outcome.receipt) {
            Some(why) => format!("its result was retracted: {why}"),
            None => "its outputs are missing from the store".to_owned(),
        });
    } else if let Some(&key) = last_run.as_ref().and_then(|last| last.get(&job.task.name))
        && let Some(outcome) = store.outcome(key)?
    {
        reasons = changes(store, &store.receipt(key, outcome.receipt)?, job);
    }
    if store.failed_folder(job.key).exists() {
        reasons.push("failed last time".to_owned());
    }
    if reasons.is_empty() {
        reasons.push("never run".to_owned());
    }
    Ok(reasons)
}

/// How a job differs from an earlier one.
fn changes(store: &Store, earlier: &Receipt, job: &Job) -> Vec<String> {
    let mut changes = Vec::new();
    for (name, new) in &job.task.params {
        changes.extend(
            earlier.params.get(name).filter(|old| *old != new).map(|old| format!("{name}: {old} → {new}")),
        );
    }
    changes.extend(differences(store, &earlier.parts, &parts(&job.task, &job.bound), !changes.is_empty()));
    changes
}
