//! Checking a seal's registration and disclosures against its ledger entries and receipts.

use super::Seal;
use super::disclosures::{Disclosures, HoldoutUse, Registration, TaskShortcut};
use super::record::Seen;
use super::registration::{Evidence, Freeze, HeldClaim, Memory, Registered, dropped_seals};
use crate::ledger::{Claim, Definer, LedgerIndex, definition_digest};
use crate::plan::{Layout, Origin, Task};
use crate::{Error, Result};
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use pipe_store::{Act, Digest, Node};
use serde_json::json;
use std::collections::hash_map::Entry;
use std::rc::Rc;

const OLD_FREEZE: &str =
    "its freeze is of format 1, which does not list claims, so what that covers is taken on trust";

/// It keeps what the seals of one layout share.
#[derive(Default)]
pub(super) struct Voucher {
    /// By a seal's stage and its coverage.
    claims: HashMap<(String, Node), Rc<Claim>>,
    /// For each freeze, the seals that it lists and that are gone.
    listings: HashMap<Digest, Vec<String>>,
}

fn contradicted(what: &str) -> Error {
    Error::damage(format!("the ledger and its receipts do not give what it states: {what}"))
}

/// Fails if an entry contradicts the definition that it names, whose digest is what a witness is given.
pub(super) fn check_entries(index: &LedgerIndex) -> Result<()> {
    let is_of_format_2 = |definition: Digest| {
        let has_stages = |entry| matches!(index.act(entry), Some(Act::Freeze { stages: Some(_), .. }));
        index.whole().freezes(definition).any(has_stages)
    };
    for (entry, line) in index.ledger.lines() {
        let is_sound = match &line.act {
            Act::Freeze { definition, claims, stages } => match (claims, stages) {
                // The digest is of their set, so it would not show one that is listed twice.
                (Some(claims), _) if !claims.iter().map(|claim| &claim.seal).all_unique() => false,
                (Some(claims), Some(stages)) => definition_digest(claims.iter(), *stages) == *definition,
                (_, None) => index.is_format_1(*definition),
                (None, Some(_)) => false,
            },
            Act::Open { definition, seen: None, .. } => !is_of_format_2(*definition),
            Act::Open { .. } | Act::Retract { .. } => true,
        };
        if !is_sound {
            return Err(Error::damage(format!(
                "the ledger entry {entry} does not fit the definition that it names"
            )));
        }
    }
    Ok(())
}

/// The freeze that a seal states, with no claim yet.
fn stated_freeze(seal: &Seal) -> Result<Option<Freeze>> {
    let Some(definition) = seal.record.definition else { return Ok(None) };
    let is_its_freeze = |entry: &Digest| matches!(seal.index.act(*entry), Some(Act::Freeze { definition: frozen, .. }) if *frozen == definition);
    let entry = seal.record.disclosures.entries.first().copied().filter(is_its_freeze);
    let entry = entry.ok_or_else(|| Error::damage("it claims a freeze that the ledger does not have"))?;
    Ok(Some(Freeze { entry, definition, claim: None }))
}

fn is_old(seal: &Seal, freeze: &Freeze) -> bool {
    matches!(seal.index.act(freeze.entry), Some(Act::Freeze { claims: None, .. }))
}

fn register(seal: &Seal, freeze: Option<&Freeze>, memory: Memory) -> Result<Registered> {
    let evidence = Evidence {
        store: &seal.store,
        view: seal.index.up_to(seal.entries()),
        pipeline: &seal.record.pipeline,
        plan: &seal.plan,
        receipts: &seal.record.receipts,
        gates: &seal.decision()?.gates,
    };
    evidence.register(freeze, memory)
}

fn unkeyed(seal: &Seal) -> Vec<String> {
    seal.receipts.iter().flat_map(|receipt| &receipt.unkeyed).sorted().dedup().cloned().collect()
}

fn shortcuts(seal: &Seal) -> Vec<TaskShortcut> {
    let results = seal.plan.tasks.iter().zip(&seal.receipts);
    results.flat_map(|(sealed, receipt)| TaskShortcut::each(&sealed.task.name, &receipt.shortcuts)).collect()
}

impl Voucher {
    pub fn check(&mut self, seal: &Seal, layout: &Layout, notes: &mut Vec<String>) -> Result<()> {
        let (record, mut freeze) = (&seal.record, stated_freeze(seal)?);
        match (&mut freeze, record.coverage) {
            (Some(freeze), Some(coverage)) => {
                freeze.claim = Some(self.held_claim(seal, layout, freeze, coverage)?)
            }
            (Some(freeze), None) if is_old(seal, freeze) => {}
            (None, None) => {}
            _ => return Err(contradicted("its claim")),
        }
        notes.extend(freeze.iter().filter(|freeze| is_old(seal, freeze)).map(|_| OLD_FREEZE.to_owned()));
        let stated: HashSet<&Seen> = record.seen.iter().collect();
        let mut derived = register(seal, freeze.as_ref(), &mut |question| Ok(stated.contains(question)))?;
        derived.disclosures.unkeyed = unkeyed(seal);
        for (derived, stated) in derived.disclosures.searches.iter_mut().zip(&record.disclosures.searches) {
            derived.other_results = stated.other_results;
        }
        derived.disclosures.add_shortcuts(shortcuts(seal), &mut derived.registration);
        let [ours, theirs] =
            [&derived.disclosures, &record.disclosures].map(|disclosures| json!(disclosures));
        let mut fields =
            [&ours, &theirs].into_iter().filter_map(|all| all.as_object()).flat_map(|all| all.keys());
        if let Some(field) = fields.find(|field| ours[field] != theirs[field]) {
            return Err(contradicted(&format!("`{field}`")));
        } else if derived.registration != record.registration {
            return Err(contradicted("its registration"));
        } else if !derived.seen.iter().eq(&record.seen) {
            return Err(contradicted("what had been seen"));
        } else if let Some(holdout) = derived.disclosures.holdouts.iter().find(|holdout| holdout.uses == 0) {
            return Err(contradicted(&format!("the holdout of `{}` was never opened", holdout.source)));
        }
        Ok(())
    }

    /// Works the claim out from the manifests, and finds it in the freeze.
    fn held_claim(
        &mut self,
        seal: &Seal,
        layout: &Layout,
        freeze: &Freeze,
        coverage: Node,
    ) -> Result<HeldClaim> {
        let claim = self.claim(seal, layout, coverage)?;
        for sealed in &seal.plan.tasks {
            claim.check_files(&seal.store, layout, &sealed.task, &sealed.files)?;
        }
        for (origin, node) in &seal.plan.roots {
            if let Origin::Source(source) = origin
                && let name = &seal.plan.sources[*source].name
                && claim.coverage.sources.get(name).is_some_and(|frozen| frozen != node)
            {
                return Err(Error::damage(format!("the source `{name}` is not the one that was frozen")));
            }
        }
        let view = seal.index.up_to(seal.entries());
        let lists_it = |(entry, definition): &(Digest, Digest)| {
            *definition == freeze.definition && (*entry == freeze.entry || is_old(seal, freeze))
        };
        let (entry, _) = view
            .holders(claim.frozen.digest)
            .find(lists_it)
            .ok_or_else(|| contradicted("its claim is not frozen"))?;
        let dropped = self.listings.entry(entry).or_insert_with(|| dropped_seals(&seal.index, entry, layout));
        Ok(HeldClaim { claim, entry, dropped_seals: dropped.clone() })
    }

    fn claim(&mut self, seal: &Seal, layout: &Layout, node: Node) -> Result<Rc<Claim>> {
        let place = match self.claims.entry((seal.plan.own().stage.clone(), node)) {
            Entry::Occupied(known) => return Ok(known.get().clone()),
            Entry::Vacant(place) => place,
        };
        let coverage = seal.coverage()?.unwrap_or_default();
        let claim = Definer::default().claim(layout, &mut &coverage, layout.stage_of(&seal.record.stage)?)?;
        if claim.coverage != coverage {
            return Err(contradicted("what its claim covers"));
        }
        Ok(place.insert(claim).clone())
    }
}

/// Format 1 does not say what had been seen, so it is held to the most that its records could have earned.
pub(super) fn check_format_1(seal: &Seal, notes: &mut Vec<String>) -> Result<()> {
    let (stated, freeze) = (&seal.record.disclosures, stated_freeze(seal)?);
    if freeze.as_ref().is_some_and(|freeze| !is_old(seal, freeze)) {
        return Err(contradicted("its freeze is of a later format than itself"));
    }
    notes.extend(freeze.iter().map(|_| OLD_FREEZE.to_owned()));
    let most = register(seal, freeze.as_ref(), &mut |_| Ok(false))?.disclosures;
    let gates = seal.decision()?.gates;
    let all_early = gates.iter().all(|gate| !gate.required || stated.preregistered.contains(&gate.name));
    let registration = match (&freeze, all_early) {
        (None, _) => Registration::None,
        (Some(_), false) => Registration::PostHoc,
        (Some(_), true) => Registration::Preregistered,
    };
    let frozen = stated.entries.iter().skip(usize::from(freeze.is_some())).filter_map(|entry| {
        match seal.index.act(*entry)? {
            Act::Freeze { definition, .. } => Some(definition),
            _ => None,
        }
    });
    let is_input = |name: &String| seal.plan.own().inputs.iter().any(|input| input.name == *name);
    let counts_all = stated.holdouts.len() == most.holdouts.len()
        && stated
            .holdouts
            .iter()
            .zip(&most.holdouts)
            .all(|(a, b)| a.source == b.source && a.uses >= b.uses && (a.seen, a.replaced) == (0, 0));
    let openers = stated.entries.iter().filter_map(|entry| match seal.index.act(*entry)? {
        Act::Open { definition, .. } => Some(*definition),
        _ => None,
    });
    let openers = openers.collect_vec();
    // It names the opening that began each use, and one of those is its own definition's.
    let names_uses = |holdout: &HoldoutUse| {
        holdout.uses <= openers.len()
            && (holdout.uses == 0 || seal.record.definition.is_some_and(|own| openers.contains(&own)))
    };
    let Disclosures {
        post_hoc_findings, dropped_findings, dropped_seals, varied_probes, varied_outputs, ..
    } = stated;
    let is_tried = |task: &Task| task.may_fail || task.trial.is_some() || task.is_summary();
    let checks = [
        (seal.record.registration == registration, "its registration"),
        (stated.preregistered.iter().all(|gate| most.preregistered.contains(gate)), "`preregistered`"),
        (most.known_inputs.iter().all(|name| stated.known_inputs.contains(name)), "`known_inputs`"),
        (stated.known_inputs.iter().all(is_input), "`known_inputs`"),
        (frozen.eq(&stated.freezes), "`freezes`"),
        (stated.retractions.iter().sorted().eq(most.retractions.iter().sorted()), "`retractions`"),
        (counts_all && stated.holdouts.iter().all(names_uses), "`holdouts`"),
        (stated.preregistered.iter().all_unique(), "`preregistered`"),
        (stated.unkeyed.is_empty() && unkeyed(seal).is_empty(), "`unkeyed`"),
        (stated.shortcuts.is_empty() && shortcuts(seal).is_empty(), "`shortcuts`"),
        (seal.plan.tasks.iter().all(|sealed| sealed.task.environment.is_none()), "its environments"),
        (stated.failures.is_empty() && stated.searches.is_empty(), "what was tried"),
        (!seal.plan.tasks.iter().any(|sealed| is_tried(&sealed.task)), "what was tried"),
        (
            [post_hoc_findings, dropped_findings, dropped_seals, varied_probes, varied_outputs]
                .iter()
                .all(|list| list.is_empty()),
            "its findings",
        ),
    ];
    if let Some((_, what)) = checks.into_iter().find(|(holds, _)| !holds) {
        return Err(contradicted(what));
    }
    // Format 1 could miss these in a ledger that came from another store.
    let undisclosed = most.freezes.iter().filter(|definition| !stated.freezes.contains(definition));
    notes.extend(
        undisclosed.map(|other| format!("it does not disclose the earlier freeze of {}", other.short())),
    );
    Ok(())
}
