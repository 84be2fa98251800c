//! What a seal says of all that was tried and not chosen.

use super::Seal;
use super::disclosures::Failures;
use super::registration::Evidence;
use crate::plan::{GroupId, Link, TaskId};
use crate::{Error, Result};
use index_vec::IndexVec;
use indexmap::IndexMap;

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

/// Refuses a failure that could not have been a result, and what a run refuses downstream of a holdout.
pub(super) fn check(seal: &Seal) -> Result<()> {
    let mut is_spoiled = IndexVec::<TaskId, bool>::with_capacity(seal.plan.tasks.len());
    let mut groups: IndexVec<GroupId, _> = seal.plan.groups.iter().map(|_| None).collect();
    for (sealed, receipt) in seal.plan.tasks.iter().zip(&seal.receipts) {
        let task = &sealed.task;
        if receipt.failed.is_some_and(|status| !task.may_fail || !(1..=125).contains(&status)) {
            return Err(Error::damage(format!("{} has a failure that cannot be a result", task.name)));
        }
        let mut spoiled =
            task.reads_holdout() || task.links().filter_map(Link::task).any(|maker| is_spoiled[maker]);
        for &group in &task.after {
            spoiled |= *groups[group]
                .get_or_insert_with(|| seal.plan.groups[group].iter().any(|member| is_spoiled[*member]));
        }
        if spoiled && task.may_fail {
            return Err(Error::damage(format!("{} must not be downstream of a holdout", task.name)));
        }
        is_spoiled.push(spoiled);
    }
    Ok(())
}
