//! What the ledger says of a seal: whether its gates came before its results, and what it must disclose.
//!
//! A run and the checker both come here. They differ only in who answers for what the store had seen.

use super::disclosures::{Disclosures, HoldoutUse, Registration};
use super::plan::SealedPlan;
use super::record::{Seen, basis};
use crate::bind::follow;
use crate::judge::{GateReport, Verdict};
use crate::language::Expr;
use crate::ledger::{Claim, LedgerIndex, Opening, View, file_names};
use crate::plan::{Layout, Link, Named, Origin, SourceId, TaskId};
use crate::{Error, Result};
use foldhash::{HashMap, HashSet};
use index_vec::IndexVec;
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use pipe_store::{Act, Digest, Key, Node, Receipt, ReceiptId, Store, Subject};
use std::collections::hash_map::Entry;
use std::rc::Rc;

/// The freeze that a seal is registered by.
pub(super) struct Freeze {
    pub entry: Digest,
    pub definition: Digest,
    /// `None` where the freeze is of format 1, and covers the whole definition.
    pub claim: Option<HeldClaim>,
}

pub(super) struct HeldClaim {
    pub claim: Rc<Claim>,
    /// The entry that lists it. Only under a freeze of format 1 is that a later one.
    pub entry: Digest,
    pub dropped_seals: Vec<String>,
}

/// The seals that the freeze at `entry` lists, and the manifests no longer have.
pub(super) fn dropped_seals(index: &LedgerIndex, entry: Digest, layout: &Layout) -> Vec<String> {
    let Some(Act::Freeze { claims: Some(claims), .. }) = index.act(entry) else { return Vec::new() };
    let is_there =
        |name: &str| matches!(layout.find(name), Some(Named::Stage(stage)) if layout.is_seal(stage));
    claims.iter().map(|claim| claim.seal.clone()).filter(|name| !is_there(name)).collect()
}

/// The records that a registration follows from.
pub(super) struct Evidence<'a> {
    pub store: &'a Store,
    pub view: View<'a>,
    pub pipeline: &'a str,
    pub plan: &'a SealedPlan,
    pub receipts: &'a [(Key, ReceiptId)],
    pub gates: &'a [GateReport],
}

/// Says whether the author's store had seen something.
pub(super) type Memory<'a> = &'a mut dyn FnMut(&Seen) -> Result<bool>;

#[derive(Default)]
pub(super) struct Registered {
    pub registration: Registration,
    pub disclosures: Disclosures,
    /// Each question that the memory answered with yes.
    pub seen: IndexSet<Seen>,
}

/// How a seal's inputs stand to one freeze.
#[derive(Default)]
struct Inputs {
    known: Vec<String>,
    /// For each input with a new report, whether one comes from a holdout.
    new: HashMap<String, bool>,
}

/// The values that a gate's verdict rests on, each after the input, `params` or `matrix` that it is from.
/// What only `when` read has no part in a pass or a fail.
pub(super) fn grounds(gate: &GateReport) -> impl Iterator<Item = (String, &serde_json::Value)> {
    let paths = |text: &str| Expr::parse(text).map(|expr| expr.paths()).unwrap_or_default();
    let passed_when = gate.when.is_some() && matches!(gate.verdict, Verdict::Pass | Verdict::Fail);
    let checked: HashSet<&str> = paths(&gate.check).into_iter().map(|path| &gate.check[path.at]).collect();
    let read = gate.values.iter().filter(move |(path, _)| !passed_when || checked.contains(path.as_str()));
    read.filter_map(move |(path, value)| Some((paths(path).into_iter().next()?.root, value)))
}

impl Evidence<'_> {
    pub fn register(&self, freeze: Option<&Freeze>, memory: Memory) -> Result<Registered> {
        let mut registered = Registered::default();
        let disclosures = &mut registered.disclosures;
        disclosures.entries.extend(freeze.map(|freeze| freeze.entry));
        disclosures.entries.extend(freeze.and_then(|freeze| freeze.claim.as_ref()).map(|held| held.entry));
        self.disclose_history(freeze, disclosures);
        disclosures.failures = super::attempts::failures(self)?;
        disclosures.searches = super::attempts::searches(self);
        let seen_holdouts = self.disclose_holdouts(freeze, disclosures)?;
        if let Some(freeze) = freeze {
            let mut ask = |question: &Seen| {
                let answer = memory(question)?;
                registered.seen.extend(answer.then(|| question.clone()));
                Ok(answer)
            };
            self.disclose_gates(freeze, &seen_holdouts, &mut ask, disclosures)?;
            if freeze.claim.is_some() {
                self.disclose_reruns(freeze.entry, &mut ask, disclosures)?;
            }
            let is_early =
                |gate: &GateReport| !gate.required || disclosures.preregistered.contains(&gate.name);
            let all = self.gates.iter().all(is_early);
            registered.registration = if all { Registration::Preregistered } else { Registration::PostHoc };
        }
        disclosures.entries = disclosures.entries.iter().copied().unique().collect();
        Ok(registered)
    }

    pub fn receipt(&self, task: TaskId) -> Result<Receipt> {
        let (key, id) = self.receipts[task.index()];
        Ok(self.store.receipt(key, id)?)
    }

    pub fn node(&self, link: &Link) -> Result<Node> {
        let root = match &link.origin {
            Origin::Output(task, name) => self.receipt(*task)?.outputs.get(name).copied(),
            source => self.plan.roots.get(source).copied(),
        };
        let root = root.ok_or_else(|| Error::damage("its plan names an input that it does not have"))?;
        follow(self.store, &self.plan.sources, root, &link.steps)
    }

    /// A probe is outside every claim, and a task whose result is lost runs again. Either could choose among
    /// results that all count as the first.
    fn disclose_reruns(&self, freeze: Digest, memory: Memory, disclosures: &mut Disclosures) -> Result<()> {
        for (sealed, &(key, receipt)) in self.plan.tasks.iter().zip(self.receipts) {
            if !sealed.probes.is_empty() && memory(&Seen::OtherProbes { freeze, key, receipt })? {
                disclosures.varied_probes.push(sealed.task.name.clone());
            }
            if memory(&Seen::OtherOutputs { freeze, key, receipt })? {
                disclosures.varied_outputs.push(sealed.task.name.clone());
            }
        }
        Ok(())
    }

    /// The pipeline's earlier freezes, and the retractions that bear on the seal.
    fn disclose_history(&self, freeze: Option<&Freeze>, disclosures: &mut Disclosures) {
        let (index, own) = (self.view.index, freeze.map(|freeze| freeze.definition));
        let concerning = self.view.concerning(self.pipeline, self.receipts.iter().map(|(key, _)| *key));
        let own_basis = std::cell::LazyCell::new(|| basis(self.receipts));
        let mut listed = HashSet::default();
        for entry in concerning {
            let is_earlier = freeze.is_none_or(|freeze| index.follows(Some(freeze.entry), entry));
            match index.act(entry) {
                Some(Act::Freeze { definition, .. })
                    if is_earlier && Some(*definition) != own && listed.insert(*definition) =>
                {
                    disclosures.freezes.push(*definition);
                }
                Some(Act::Retract { subject, reason }) => disclosures.retractions.push(match subject {
                    // Its own retraction lies beside a seal, and leaves its id alone.
                    Subject::Seal { id, basis } if *basis != *own_basis => {
                        format!("the seal {} was retracted: {reason}", id.short())
                    }
                    Subject::Definition(other) if Some(*other) != own => {
                        format!("the definition {} was retracted: {reason}", other.short())
                    }
                    Subject::Result { key, .. } => {
                        format!("a result of {} was retracted: {reason}", key.short())
                    }
                    _ => continue,
                }),
                _ => continue,
            }
            disclosures.entries.push(entry);
        }
    }

    /// Gives the sources whose holdouts had been read before they were opened.
    fn disclose_holdouts(
        &self,
        freeze: Option<&Freeze>,
        disclosures: &mut Disclosures,
    ) -> Result<Vec<SourceId>> {
        let mut wholes = IndexMap::<SourceId, IndexSet<Link>>::new();
        for (source, whole) in
            self.plan.tasks.iter().flat_map(|sealed| sealed.task.links()).filter_map(Link::holdout)
        {
            wholes.entry(source).or_default().insert(whole);
        }
        let mut seen_holdouts = Vec::new();
        for (source, wholes) in wholes {
            let name = &self.plan.sources[source].name;
            let (mut own, mut replaced) = (Vec::new(), IndexMap::new());
            for whole in &wholes {
                let Some((entry, opening)) = self.opening(name, &self.node(whole)?, freeze)? else {
                    own.clear();
                    break;
                };
                disclosures.entries.push(entry);
                own.push(opening);
                replaced.extend(self.view.before_in_place(self.pipeline, entry, &opening));
            }
            let related = self.view.related(&own);
            replaced.retain(|holdout, _| related.iter().all(|(_, opening)| opening.holdout != *holdout));
            let uses = Opening::uses(&related);
            // Which openings are related turns on their definitions' claims.
            let definitions =
                related.iter().filter(|(entry, _)| uses.contains(entry)).map(|(_, other)| other);
            let definitions = definitions.chain(&own).map(|opening| opening.definition).unique();
            let others = definitions.filter(|other| freeze.is_none_or(|freeze| freeze.definition != *other));
            disclosures
                .entries
                .extend(others.filter_map(|other| self.view.claims(other)).map(|(entry, _)| entry));
            let seen = own.iter().filter_map(|opening| opening.seen).fold(0, usize::saturating_add);
            seen_holdouts.extend((seen > 0).then_some(source));
            disclosures.holdouts.push(HoldoutUse {
                source: name.clone(),
                uses: uses.len(),
                seen,
                replaced: replaced.len(),
            });
            disclosures.entries.extend(uses.into_iter().chain(replaced.into_values()));
        }
        Ok(seen_holdouts)
    }

    /// The first opening of a holdout for the seal's claim. With none, the last that could be for it.
    fn opening(
        &self,
        source: &str,
        holdout: &Node,
        freeze: Option<&Freeze>,
    ) -> Result<Option<(Digest, Opening<'_>)>> {
        let is_for_claim = |opening: &Opening| {
            let Some(freeze) = freeze else { return false };
            let holds = |held: &HeldClaim| {
                self.view.holders(held.claim.frozen.digest).any(|(_, holder)| holder == opening.definition)
            };
            opening.definition == freeze.definition || freeze.claim.as_ref().is_some_and(holds)
        };
        let same: Vec<_> =
            self.view.openings(source).filter(|(_, opening)| opening.holdout == holdout.digest).collect();
        // Format 1 lists no claims, so where it has a part, the ledger cannot say which are for this one.
        let has_claim = freeze.is_some_and(|freeze| freeze.claim.is_some());
        let last = same.iter().rfind(|(_, opening)| !has_claim || opening.seen.is_none());
        let found = same.iter().find(|(_, opening)| is_for_claim(opening)).or(last).copied();
        if let Some((entry, opening)) = found
            && opening.files != file_names(self.store, holdout)?
        {
            return Err(Error::damage(format!(
                "the ledger entry {entry} lists other files than its holdout has"
            )));
        }
        Ok(found)
    }

    fn disclose_gates(
        &self,
        freeze: &Freeze,
        seen_holdouts: &[SourceId],
        memory: Memory,
        disclosures: &mut Disclosures,
    ) -> Result<()> {
        let from_holdout = self.tasks_from_holdouts();
        let mut inputs = HashMap::default();
        inputs.insert(freeze.entry, self.inputs(freeze.entry, &from_holdout, memory)?);
        disclosures.known_inputs.clone_from(&inputs[&freeze.entry].known);
        let is_claimed = |source: &SourceId| {
            freeze.claim.as_ref().is_none_or(|held| held.claim.upstream.contains(&Named::Source(*source)))
        };
        let rests_on_seen = seen_holdouts.iter().any(is_claimed);
        for gate in self.gates {
            let since = self.frozen_since(freeze, gate);
            let mut is_early = false;
            if let Some(since) = since.filter(|_| !rests_on_seen) {
                disclosures.entries.push(since);
                if let Entry::Vacant(place) = inputs.entry(since) {
                    place.insert(self.inputs(since, &from_holdout, memory)?);
                }
                for input in grounds(gate).map(|(input, _)| input).unique() {
                    is_early = match inputs[&since].new.get(&input) {
                        None => false,
                        Some(true) => gate.required || seen_holdouts.is_empty(),
                        Some(false) => {
                            !memory(&Seen::Values { freeze: since, gate: gate.name.clone(), input })?
                        }
                    };
                    if is_early {
                        break;
                    }
                }
            }
            if is_early {
                disclosures.preregistered.push(gate.name.clone());
            } else if since != Some(freeze.entry) {
                disclosures.post_hoc_findings.push(gate.name.clone());
            }
        }
        if let Some(held) = &freeze.claim {
            let frozen = self.view.index.frozen_claim(held.entry, held.claim.frozen.digest);
            let findings =
                frozen.into_iter().flat_map(|frozen| &frozen.findings).map(|(name, _)| name.clone());
            disclosures.dropped_findings =
                findings.filter(|name| self.gates.iter().all(|gate| gate.name != *name)).collect();
            disclosures.dropped_seals.clone_from(&held.dropped_seals);
        }
        Ok(())
    }

    /// The entry that first froze a gate as it is now. A finding may have come later than its seal's claim.
    fn frozen_since(&self, freeze: &Freeze, gate: &GateReport) -> Option<Digest> {
        let Some(held) = freeze.claim.as_ref().filter(|_| !gate.required) else { return Some(freeze.entry) };
        let (index, own) = (self.view.index, &held.claim.frozen);
        let finding = own.findings.iter().find(|(name, _)| *name == gate.name)?;
        let has_it = |entry: &Digest| {
            index.frozen_claim(*entry, own.digest).is_some_and(|c| c.findings.contains(finding))
        };
        if has_it(&held.entry) {
            return Some(freeze.entry);
        }
        let holders = self.view.holders(own.digest).map(|(entry, _)| entry);
        holders.filter(|entry| index.follows(Some(*entry), freeze.entry)).find(has_it)
    }

    fn inputs(
        &self,
        freeze: Digest,
        from_holdout: &IndexVec<TaskId, bool>,
        memory: Memory,
    ) -> Result<Inputs> {
        let (mut inputs, mut searches) = (Inputs::default(), HashMap::default());
        for input in &self.plan.own().inputs {
            for (_, link) in &input.items {
                let Some(maker) = link.task() else {
                    inputs.known.extend(link.holdout().is_none().then(|| input.name.clone()));
                    continue;
                };
                let task = &self.plan.tasks[maker].task;
                let mut is_known = memory(&Seen::Report { freeze, digest: self.node(link)?.digest })?;
                if !is_known && (task.is_summary() || task.trial.is_some()) {
                    is_known = match searches.entry(&task.stage) {
                        Entry::Occupied(known) => *known.get(),
                        Entry::Vacant(place) => {
                            *place.insert(self.has_known_trial(&task.stage, freeze, memory)?)
                        }
                    };
                }
                if is_known {
                    inputs.known.push(input.name.clone());
                } else if self.view.index.follows(self.receipt(maker)?.ledger, freeze) {
                    *inputs.new.entry(input.name.clone()).or_default() |= from_holdout[maker];
                }
            }
        }
        inputs.known.dedup();
        Ok(inputs)
    }

    /// Whether a trial ran before the freeze, or only gave again what was seen then. A search is new only as a
    /// whole, since a worthless trial can always be added to it.
    fn has_known_trial(&self, stage: &str, freeze: Digest, memory: Memory) -> Result<bool> {
        let tasks = self.plan.tasks.iter().map(|sealed| &sealed.task);
        for summary in tasks.filter(|task| task.is_summary() && task.stage == stage) {
            for trial in summary.after.iter().flat_map(|group| &self.plan.groups[*group]) {
                if !self.view.index.follows(self.receipt(*trial)?.ledger, freeze) {
                    return Ok(true);
                }
            }
            for objective in &summary.axes {
                if memory(&Seen::Report { freeze, digest: self.node(objective)?.digest })? {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// By inputs alone: to come `after` a task that read a holdout is not to have read it.
    fn tasks_from_holdouts(&self) -> IndexVec<TaskId, bool> {
        let mut from_holdout = IndexVec::with_capacity(self.plan.tasks.len());
        for sealed in &self.plan.tasks {
            let reaches = |link: &Link| {
                link.holdout().is_some() || link.task().is_some_and(|maker| from_holdout[maker])
            };
            let reads = sealed.task.staged().any(|(_, link)| reaches(link));
            from_holdout.push(reads);
        }
        from_holdout
    }
}
