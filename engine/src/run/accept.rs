//! `pipe accept`: taking a task's last result for its present key, where only its `files` have changed.

use super::name::run_name;
use super::results::{Results, Sealing};
use super::resume::refuse_after_holdout;
use super::scribe::Scribe;
use super::status::{changes, why_waiting};
use super::walk::{Turn, Walk};
use crate::bind::{Job, differences, parts};
use crate::execute::local_result;
use crate::history::{self, Owner, Record};
use crate::ledger::Permit;
use crate::paths::relative;
use crate::plan::{Plan, TaskId, Vertex};
use crate::seal::Finished;
use crate::{Error, Event, Observer, Project, Request, Result};
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use pipe_builtin::Rule;
use pipe_store::{Access, Key, Outcome, Part, Receipt, Shortcut, Store};
use serde::Serialize;
use std::time::SystemTime;

#[derive(Clone, Debug, Serialize)]
pub struct Accepted {
    pub task: String,
    pub key: Key,
    /// The key of the result that was taken.
    pub from: Key,
    /// How its files differ from those that made the result.
    pub changes: Vec<String>,
}

impl Project {
    /// Accepts every target that lacks a result, or none. `arguments` are the command line, for the record.
    pub fn accept(
        &self,
        request: &Request,
        reason: &str,
        arguments: &[String],
        observe: Observer,
    ) -> Result<Vec<Accepted>> {
        if reason.trim().is_empty() {
            return Err(Error::usage("an acceptance needs a reason"));
        } else if request.targets.is_empty() {
            return Err(
                Error::usage("name the tasks to accept").hint("`pipe status` lists those that would run")
            );
        }
        let plan = Plan::resolve(self, request)?;
        plan.layout.warnings.iter().for_each(|warning| observe(Event::Warning(warning)));
        for target in &request.targets {
            refuse_after_holdout(&plan, plan.select(target)?, target)?;
            if plan.layout.is_seal(plan.layout.stage_of(target)?) {
                return Err(Error::refused(format!(
                    "`{target}` is a seal, whose gates are always evaluated"
                )));
            }
        }
        let store = self.open(Access::Write)?;
        let mut walk = Walk::new(plan, store.clone(), Permit::Look, Results::stored(), Sealing::Given)?;
        let mut scribe = Scribe::new(&walk, arguments);
        walk.begin(&request.targets)?;
        let (earlier, mut accepted) = (earlier_keys(&walk)?, Vec::new());
        let (mut targets, mut task_count) = (HashSet::default(), 0);
        while let Some((vertex, turn)) = walk.next() {
            match turn {
                Turn::Broken(error) => return Err(error),
                Turn::Due(id, job) => {
                    // A run-time axis may have added some.
                    if task_count != walk.plan.task_count() {
                        task_count = walk.plan.task_count();
                        targets.extend(members(&walk.plan, request)?);
                    }
                    if targets.contains(&vertex) {
                        let keys = earlier.get(&job.task.name).map_or(&[][..], Vec::as_slice);
                        accepted.push((id, accept_one(&mut walk, id, &job, keys, reason)?));
                    }
                }
                _ => {}
            }
        }
        members(&walk.plan, request)?.into_iter().try_for_each(|member| check_is_done(&walk, member))?;
        store.commit()?;
        if !accepted.is_empty() {
            let keys = accepted.iter().map(|(_, task)| task.key).collect_vec();
            store.journal(&self.root, &run_name(&store, &walk.plan.layout, false)?.record).finished(&keys)?;
            for (id, task) in &accepted {
                scribe.due(&mut walk, *id, task.key);
                scribe.accepted(task.task.clone(), task.key);
            }
            scribe.end(&mut walk, None);
        }
        Ok(accepted.into_iter().map(|(_, task)| task).collect())
    }
}

fn members(plan: &Plan, request: &Request) -> Result<Vec<Vertex>> {
    // A search's summary costs nothing, so the next run makes it.
    let is_summary = |member: &Vertex| matches!(member, Vertex::Task(id) if plan.task(*id).is_some_and(|it| it.is_summary()));
    let selected = request.targets.iter().map(|target| plan.select(target)).flatten_ok();
    selected.filter_ok(|member| !is_summary(member)).collect()
}

fn check_is_done(walk: &Walk, member: Vertex) -> Result<()> {
    if walk.states().has_passed(member) {
        return Ok(());
    }
    let why = why_waiting(walk, member, &mut HashMap::default());
    let message = format!("the key of `{}` is not known yet ({why})", walk.plan.name(member));
    Err(Error::refused(message).hint("accept or run what it needs first"))
}

/// The keys that each task of this pipeline has had, the latest first.
fn earlier_keys(walk: &Walk) -> Result<HashMap<String, Vec<Key>>> {
    let (store, layout) = (&walk.store, &walk.plan.layout);
    let (root, records) = (&layout.project.root, history::records(store)?);
    let manifest = relative(&layout.pipeline.texts.file(0).path, root);
    let is_ours =
        |record: &&Record| record.header.manifest == manifest && record.owner(root, store) == Owner::This;
    let (mut listed, mut met) = (HashSet::default(), Vec::new());
    for record in records.iter().rev().filter(is_ours) {
        if listed.insert(record.original(&records).kept.id) {
            met.extend(record.met(&records));
        } else {
            met.extend(record.due());
        }
    }
    // A store from before runs were recorded has only this.
    let run = store.run(root, &run_name(store, layout, false)?.record)?.unwrap_or_default();
    met.extend(run.tasks.iter().chain(&run.earlier).map(|(name, key)| (name.as_str(), *key)));
    let mut keys = HashMap::<String, Vec<Key>>::default();
    for (name, key) in met.into_iter().unique() {
        keys.entry(name.to_owned()).or_default().push(key);
    }
    Ok(keys)
}

fn but_files(parts: &[Part]) -> Vec<Part> {
    parts.iter().filter(|it| !it.name.starts_with("file ")).cloned().collect()
}

/// The latest that differs from `now` only in its files. If none does, the latest of all, to say what differs.
fn last_result(store: &Store, earlier: &[Key], now: &[Part]) -> Result<Option<(Key, Outcome, Receipt)>> {
    let (wanted, mut latest) = (but_files(now), None);
    for &key in earlier {
        let Some(outcome) = store.outcome(key)? else { continue };
        let receipt = store.receipt(key, outcome.receipt)?;
        if but_files(&receipt.parts) == wanted {
            return Ok(Some((key, outcome, receipt)));
        }
        latest.get_or_insert((key, outcome, receipt));
    }
    Ok(latest)
}

/// Records the result for the next commit, and lets the walk go on from it.
fn accept_one(walk: &mut Walk, id: TaskId, job: &Job, earlier: &[Key], reason: &str) -> Result<Accepted> {
    let (store, task, ledger) = (walk.store.clone(), &job.task, &walk.registrar.index.ledger);
    let refused =
        |why: String| Error::refused(format!("`{}` cannot be accepted: {why}", task.name)).hint("run it");
    refuse_after_holdout(&walk.plan, vec![Vertex::Task(id)], &task.name)?;
    if let Some(output) = task.outputs.iter().find(|output| output.rule == Some(Rule::Unchecked)) {
        return Err(refused(format!(
            "its output `{}` is unchecked, so a replay could not detect a wrong result",
            output.name
        )));
    } else if !store.try_lock(job.key)? {
        return Err(refused("it is running".to_owned()).hint("wait for it, or stop it"));
    } else if store.outcome(job.key)?.is_some() {
        return Err(refused("its current key had a result, which was retracted or deleted".to_owned()));
    }
    let now = parts(task, &job.bound);
    let (from, outcome, last) =
        last_result(&store, earlier, &now)?.ok_or_else(|| refused("it has no result yet".to_owned()))?;
    if let Some(why) = ledger.result_retraction(outcome.receipt) {
        return Err(refused(format!("its last result was retracted: {why}")));
    } else if outcome.failed {
        return Err(refused("its last result is a failure".to_owned()));
    } else if local_result(&store, ledger, from)?.is_none() {
        return Err(refused("the outputs of its last result are not in this store".to_owned()));
    }
    if but_files(&last.parts) != but_files(&now) {
        let last = Receipt { parts: but_files(&last.parts), ..last };
        let changes = changes(&store, &last, task, &but_files(&now)).join("; ");
        return Err(refused(format!("more than its `files` differ from its last result: {changes}")));
    }
    if store.failed_folder(job.key).exists() {
        tracing::warn!("{} failed when it was last run with its current files", task.name);
    }
    let changes = differences(&store, &last.parts, &now, false);
    // All else stays, since it tells how the outputs were made.
    let params = task.params.iter().cloned().collect();
    let mut receipt = Receipt { key: job.key, task: task.name.clone(), parts: now, params, ..last };
    receipt.shortcuts.push(Shortcut::Accepted {
        from,
        receipt: outcome.receipt,
        reason: reason.to_owned(),
        time: humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
    });
    walk.complete(id, Finished { key: job.key, outcome: store.record(&receipt)?, ran: true })?;
    Ok(Accepted { task: task.name.clone(), key: job.key, from, changes })
}
