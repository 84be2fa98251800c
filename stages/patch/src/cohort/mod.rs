//! `patch.cohort`: the share of patches that resolve their bugs, and how often a plan misjudges them.

mod members;
mod rate;
#[cfg(test)]
mod tests;

use crate::grade::Outcome;
use anyhow::{Result, bail, ensure};
use members::Member;
use pipe_builtin::{Builtin, Input, Invalid, Output, Task};
use rate::Rate;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Cohort {
    /// How many members it must have. Give this or the input `patches`, so that none can go missing.
    size: Option<NonZeroUsize>,
    /// `true` lets patches that give the same tree from the same source each count, as when two samples of a model
    /// agree.
    allow_duplicates: bool,
}

#[derive(Serialize)]
struct Summary {
    resolved: Rate,
    outcomes: BTreeMap<Outcome, usize>,
    duplicates: usize,
    #[serde(flatten)]
    plan: Option<PlanErrors>,
    members: Vec<Member>,
}

#[derive(Serialize)]
struct PlanErrors {
    /// Of the patches that are not resolved, those that the plan passed.
    false_accepts: Rate,
    /// Of the patches that are resolved, those that it did not.
    false_rejects: Rate,
    plan_digests: BTreeSet<String>,
}

impl Builtin for Cohort {
    const NAME: &'static str = "patch.cohort";
    const ABOUT: &'static str =
        "Gives the resolve rate of graded patches, and a plan's rates of false accepts and false rejects";
    const INPUTS: &'static [Input] = &[
        Input::required("grades", "the `result` of each `patch.grade`, gathered"),
        Input::optional(
            "patches",
            "a folder of all the patches, or those files gathered. Each must have one grade",
        ),
        Input::optional("verified", "the `result` of `patch.verify` for each patch, gathered"),
    ];

    fn outputs() -> Vec<Output> {
        let about = "`resolved`, `outcomes`, `duplicates` and `members`; with `verified`, also `false_accepts`, \
                     `false_rejects` and `plan_digests`. A rate has `count`, `total`, `rate`, and Wilson's 95% \
                     `low` and `high`";
        vec![Output::new("result", "result.json", about)]
    }

    fn check(&self, inputs: &[&str]) -> Result<(), Invalid> {
        if self.size.is_none() && !inputs.contains(&"patches") {
            let message = "give the input `patches` or `with.size`, so that a missing member is noticed";
            return Err(Invalid::new("", message));
        }
        Ok(())
    }

    fn run(self, task: &Task) -> Result<()> {
        let grades = task.inputs.get("grades").into_iter().flatten();
        let mut members = grades.map(Member::read).collect::<Result<Vec<_>>>()?;
        let count = members.len();
        ensure!(count > 0, "`grades` gathers no cell, so there is no rate to give");
        if let Some(size) = self.size {
            ensure!(
                count == size.get(),
                "`grades` gathers {count}, but `size` is {size}; gather each member once"
            );
        }
        let duplicates = members::duplicates(&members);
        if let Some(first) = duplicates.first().filter(|_| !self.allow_duplicates) {
            bail!(
                "{first}. Gather repeats in the `after` of one grade, or set `allow_duplicates = true` to count both"
            );
        }
        if let Some(patches) = task.inputs.get("patches") {
            members::check_patches(&members, patches)?;
        }

        let mut plan = None;
        if let Some(results) = task.inputs.get("verified") {
            let (verifications, mut plan_digests) =
                (members::verifications(&members, results)?, BTreeSet::new());
            for (member, verification) in members.iter_mut().zip(verifications) {
                member.accepted = Some(verification.accepted);
                plan_digests.insert(verification.plan_digest);
            }
            let (good, bad): (Vec<&Member>, Vec<&Member>) =
                members.iter().partition(|member| member.outcome == Outcome::Resolved);
            plan = Some(PlanErrors {
                false_accepts: Rate::of(bad.iter().map(|member| member.accepted == Some(true))),
                false_rejects: Rate::of(good.iter().map(|member| member.accepted == Some(false))),
                plan_digests,
            });
        }
        let count_of = |outcome: Outcome| members.iter().filter(|member| member.outcome == outcome).count();
        let summary = Summary {
            resolved: Rate::of(members.iter().map(|member| member.outcome == Outcome::Resolved)),
            outcomes: Outcome::ALL.into_iter().map(|outcome| (outcome, count_of(outcome))).collect(),
            duplicates: duplicates.len(),
            plan,
            members,
        };
        task.write_json("result", &summary)
    }
}
