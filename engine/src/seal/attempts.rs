//! What a seal says of all that was tried and not chosen.

use super::Seal;
use super::disclosures::{Failures, Searched};
use super::registration::Evidence;
use crate::plan::{Action, GroupId, Link, Task, TaskId};
use crate::{Error, Result};
use index_vec::IndexVec;
use indexmap::IndexMap;
use itertools::Itertools;
use pipe_store::{Kind, Node};

pub(super) fn failures(evidence: &Evidence) -> Result<Vec<Failures>> {
    let mut stages = IndexMap::<&str, Failures>::new();
    for (id, sealed) in evidence.plan.tasks.iter_enumerated().filter(|(_, sealed)| sealed.task.may_fail) {
        let stage = &sealed.task.stage;
        let counts =
            stages.entry(stage).or_insert_with(|| Failures { stage: stage.clone(), failed: 0, tasks: 0 });
        counts.tasks += 1;
        counts.failed += usize::from(evidence.receipt(id)?.failed.is_some());
    }
    Ok(stages.into_values().filter(|counts| counts.failed > 0).collect())
}

/// With no `other_results` yet.
pub(super) fn searches(evidence: &Evidence) -> Vec<Searched> {
    let tasks = || evidence.plan.tasks.iter().map(|sealed| &sealed.task);
    let trials = tasks().filter_map(|task| Some((&task.stage, task.trial.as_ref()?))).into_group_map();
    let searched = |summary: &Task| {
        let Action::Search { budget, .. } = &summary.action else { return None };
        let own = || trials.get(&summary.stage).into_iter().flatten().unique_by(|trial| trial.number);
        let is_drawn = |(name, _): &&(String, String)| Some(name) != budget.as_ref();
        let distinct = own().map(|trial| trial.values.iter().filter(is_drawn).collect_vec()).unique().count();
        let trials = own().count();
        Some(Searched { stage: summary.stage.clone(), trials, repeats: trials - distinct, other_results: 0 })
    };
    tasks().filter_map(|task| searched(task)).collect()
}

/// Refuses a failure or a summary that could not have been a result, and what a run refuses downstream of a holdout.
pub(super) fn check(seal: &Seal) -> Result<()> {
    let mut is_spoiled = IndexVec::<TaskId, bool>::with_capacity(seal.plan.tasks.len());
    let mut groups: IndexVec<GroupId, _> = seal.plan.groups.iter().map(|_| None).collect();
    for (sealed, receipt) in seal.plan.tasks.iter().zip(&seal.receipts) {
        let task = &sealed.task;
        if receipt.failed.is_some_and(|status| !task.may_fail || !(1..=125).contains(&status)) {
            return Err(Error::damage(format!("{} has a failure that cannot be a result", task.name)));
        }
        if let Action::Search { best, .. } = &task.action {
            let is_given = |(name, text): (&String, &String)| {
                receipt.outputs.get(name) == Some(&Node::of(Kind::File, text.as_bytes()))
            };
            if best.is_none() || !task.summarised().all(is_given) {
                return Err(Error::damage(format!(
                    "the outputs of {} are not what its trials give",
                    task.name
                )));
            }
        }
        let mut spoiled =
            task.reads_holdout() || task.links().filter_map(Link::task).any(|maker| is_spoiled[maker]);
        for &group in &task.after {
            spoiled |= *groups[group]
                .get_or_insert_with(|| seal.plan.groups[group].iter().any(|member| is_spoiled[*member]));
        }
        if spoiled && (task.may_fail || task.trial.is_some()) {
            return Err(Error::damage(format!("{} must not be downstream of a holdout", task.name)));
        }
        is_spoiled.push(spoiled);
    }
    Ok(())
}
