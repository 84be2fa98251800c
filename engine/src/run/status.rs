//! `pipe status`: where each task stands, and why.

use super::name::run_name;
use super::results::{Results, Sealing};
use super::states::State;
use super::walk::{Found, Turn, Walk};
use crate::bind::{Job, differences, parts};
use crate::ledger::Permit;
use crate::plan::{GroupId, Plan, Task, Vertex, graph};
use crate::seal::Assembler;
use crate::{Event, Observer, Project, Request, Result};
use foldhash::HashMap;
use itertools::Itertools;
use pipe_store::{Access, Key, Kind, Node, Part, Receipt, Store};
use serde::Serialize;
use std::sync::Arc;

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
        let plan = Plan::resolve(self, request)?;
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
    for member in walk.listed().collect_vec() {
        let (status, key, mut reasons) = match (walk.states().get(member), reasons.remove(&member)) {
            (State::Done { finished, .. }, _) => {
                let shortcuts = finished.outcome.shortcuts.iter().map(ToString::to_string);
                let failure =
                    finished.outcome.failed.then(|| "it failed, which `may_fail` allows".to_owned());
                (Standing::Done, Some(finished.key), failure.into_iter().chain(shortcuts).collect())
            }
            (State::Due(key), _) if walk.store.is_running(*key)? => {
                let log = walk.store.work_folder(*key).with_extension("log");
                (Standing::Running, Some(*key), vec![format!("log: {}", log.display())])
            }
            (State::Due(key), Some(reasons)) => (Standing::Pending, Some(*key), reasons),
            (_, Some(reasons)) => (Standing::Pending, None, reasons),
            (_, None) => (Standing::Waiting, None, vec![why_waiting(walk, member, &mut blockers)]),
        };
        if let (Standing::Waiting, Vertex::Task(id)) = (status, member)
            && let Some(task) = walk.plan.task(id).cloned()
        {
            // What keeps these from being told is reported when the task's turn comes.
            reasons.extend(own_changes(walk, task, &mut last_run).unwrap_or_default());
        }
        statuses.push(Status { name: walk.plan.name(member), status, reasons, key });
    }
    Ok(statuses)
}

/// `blockers` keeps the first few of each group that have not passed.
pub(super) fn why_waiting(
    walk: &Walk,
    member: Vertex,
    blockers: &mut HashMap<GroupId, Vec<Vertex>>,
) -> String {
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

/// The key that each task had when it last had a result. It is read when it is first needed.
type LastRun = Option<HashMap<String, Key>>;

/// The result that a task of this name is explained against.
fn earlier_receipt(walk: &Walk, task: &str, last_run: &mut LastRun) -> Result<Option<Receipt>> {
    let (store, layout) = (&walk.store, &walk.plan.layout);
    if let Results::Sealed(named) = &walk.results {
        return Ok(named.get(task).map(|(key, outcome)| store.receipt(*key, outcome.receipt)).transpose()?);
    }
    if last_run.is_none() {
        let run =
            store.run(&layout.project.root, &run_name(store, layout, false)?.record)?.unwrap_or_default();
        *last_run = Some(run.earlier.into_iter().chain(run.tasks).collect());
    }
    let Some(&key) = last_run.as_ref().and_then(|last| last.get(task)) else { return Ok(None) };
    Ok(store.outcome(key)?.map(|outcome| store.receipt(key, outcome.receipt)).transpose()?)
}

/// Why a waiting task would run even if all that it waits for gave the same bytes as before.
fn own_changes(walk: &mut Walk, task: Arc<Task>, last_run: &mut LastRun) -> Result<Vec<String>> {
    let Some(mut earlier) = earlier_receipt(walk, &task.name, last_run)? else { return Ok(Vec::new()) };
    if !walk.binder.can_probe(&walk.plan.layout, &task)? {
        return Ok(Vec::new());
    }
    let (mut nodes, mut unknown) = (Vec::new(), Vec::new());
    for input in &task.inputs {
        for (_, link) in &input.items {
            let is_made = link.task().is_none_or(|maker| walk.states().finished(maker).is_some());
            if is_made
                && link.holdout().is_none()
                && let Found::Node(node) = walk.node(link)?
            {
                nodes.push(node);
            } else {
                // Its part is dropped below.
                nodes.push(Node::of(Kind::File, &[]));
                unknown.push(input.name.as_str());
            }
        }
    }
    unknown.dedup();
    let is_known = |part: &Part| !matches!(part.name.split_once(' '), Some(("input" | "gather", name)) if unknown.contains(&name));
    let mut now = parts(&task, &walk.job(task.clone(), nodes)?.bound);
    now.retain(is_known);
    earlier.parts.retain(is_known);
    Ok(changes(&walk.store, &earlier, &task, &now))
}

fn why_due(walk: &Walk, job: &Job, last_run: &mut LastRun) -> Result<Vec<String>> {
    let store = &walk.store;
    let since = |earlier: Receipt| changes(store, &earlier, &job.task, &parts(&job.task, &job.bound));
    if let Results::Sealed(_) = &walk.results {
        let earlier = earlier_receipt(walk, &job.task.name, last_run)?;
        return Ok(earlier.map_or_else(|| vec!["the seal has no such task".to_owned()], since));
    }
    let mut reasons = Vec::new();
    if let Some(outcome) = store.outcome(job.key)? {
        reasons.push(match walk.registrar.index.ledger.result_retraction(outcome.receipt) {
            Some(why) => format!("its result was retracted: {why}"),
            None => "its outputs are missing from the store".to_owned(),
        });
    } else if let Some(earlier) = earlier_receipt(walk, &job.task.name, last_run)? {
        reasons = since(earlier);
    }
    if store.failed_folder(job.key).exists() {
        reasons.push("failed last time".to_owned());
    }
    if reasons.is_empty() {
        reasons.push("never run".to_owned());
    }
    Ok(reasons)
}

/// How a task with these parts differs from an earlier one.
pub(super) fn changes(store: &Store, earlier: &Receipt, task: &Task, parts: &[Part]) -> Vec<String> {
    let mut changes = Vec::new();
    for (name, new) in &task.params {
        changes.extend(
            earlier.params.get(name).filter(|old| *old != new).map(|old| format!("{name}: {old} → {new}")),
        );
    }
    changes.extend(differences(store, &earlier.parts, parts, !changes.is_empty()));
    changes
}
