//! Assembling a seal from the tasks that a walk has finished.

use super::disclosures::{Disclosures, TaskShortcut};
use super::earlier::Earlier;
use super::environments::SealedEnvironments;
use super::others::Others;
use super::plan::{SealedPlan, SealedTask, Upstream};
use super::record::{FORMAT, Record, Seen, StoredPlan, basis};
use super::registration::{Evidence, Freeze, HeldClaim, dropped_seals, grounds};
use super::{Archive, Seal, SealReport};
use crate::bind::{Binder, Bound, Job};
use crate::judge::{Decision, GateReport, is_digest, judge};
use crate::ledger::seen::{Before, leaves};
use crate::ledger::{Context, LedgerIndex, OldDefinition, check_is_whole};
use crate::paths::relative;
use crate::plan::{Layout, Origin, Plan, Resolver, Source, SourceId, TaskId, Vertex};
use crate::{Error, Result, TaskStatus, stored};
use foldhash::{HashMap, HashSet};
use index_vec::IndexVec;
use itertools::Itertools;
use pipe_store::{Access, Act, Digest, Key, Kind, Node, Outcome, SealId, Store};
use serde::Serialize;
use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

/// A task's result.
#[derive(Clone, Debug)]
pub(crate) struct Finished {
    pub key: Key,
    pub outcome: Outcome,
    /// Whether it ran just now.
    pub ran: bool,
}

impl Finished {
    pub fn status(&self) -> TaskStatus {
        match (self.outcome.failed, self.ran) {
            (true, _) => TaskStatus::Failed,
            (false, true) => TaskStatus::Ran,
            (false, false) => TaskStatus::Refused,
        }
    }
}

/// It keeps what the seals of one walk share.
pub(crate) struct Assembler {
    store: Arc<Store>,
    /// Whether seals are stored. If not, only their ids are worked out.
    stores: bool,
    shared: Option<Rc<Shared>>,
    /// By claim.
    coverages: HashMap<Digest, Node>,
    /// These two by a freeze's entry.
    dropped: HashMap<Digest, Vec<String>>,
    before: HashMap<Digest, Before>,
    /// The store's seals of format 1, by the receipts that they rest on.
    old_seals: Option<HashMap<Digest, Vec<SealId>>>,
    others: Option<Others>,
    earlier: Option<Earlier>,
}

struct Shared {
    manifests: Vec<(String, Node)>,
    locks: BTreeMap<String, Node>,
    params: Rc<str>,
    sources: Rc<IndexVec<SourceId, Source>>,
    sources_node: Node,
}

struct Walked<'a> {
    plan: &'a Plan,
    binder: &'a mut Binder,
}

fn unfinished() -> Error {
    Error::failure("a seal was reached before the tasks that it needs")
}

impl Upstream for Walked<'_> {
    fn task(&mut self, id: TaskId) -> Result<SealedTask> {
        let (layout, task) = (&self.plan.layout, self.plan.task(id).ok_or_else(unfinished)?.clone());
        Ok(SealedTask {
            files: self.binder.files(layout, &task)?,
            probes: self.binder.probes(layout, &task)?,
            task,
        })
    }

    fn root(&self, origin: &Origin) -> Result<Node> {
        self.binder.roots.get(origin).copied().ok_or_else(unfinished)
    }

    fn resolver(&self) -> Resolver<'_> {
        self.plan.resolver()
    }
}

impl Assembler {
    pub fn new(store: Arc<Store>, stores: bool) -> Self {
        Self {
            store,
            stores,
            shared: None,
            coverages: HashMap::default(),
            dropped: HashMap::default(),
            before: HashMap::default(),
            old_seals: None,
            others: None,
            earlier: None,
        }
    }

    pub fn assemble<'a>(
        &mut self,
        context: &mut Context,
        id: TaskId,
        finished: &dyn Fn(TaskId) -> Option<&'a Finished>,
    ) -> Result<SealReport> {
        let (store, layout) = (self.store.clone(), &context.plan.layout);
        if store.access() == Access::Write {
            store.commit()?;
            context.registrar.refresh(&store)?;
        }
        let (shared, own) = (self.shared(layout)?, finished(id).ok_or_else(unfinished)?);
        let mut walked = Walked { plan: context.plan, binder: context.binder };
        let (plan, order) =
            SealedPlan::gather(&mut walked, id, shared.params.clone(), shared.sources.clone())?;
        let receipts = order.iter().map(|task| finished(*task).map(|done| (done.key, done.outcome.receipt)));
        let decision = own.outcome.output("decision").ok_or_else(unfinished)?;
        let judged = Decision::parse(&store.read(&decision)?)?;
        let mut environments = SealedEnvironments { files: shared.locks.clone(), machines: BTreeMap::new() };
        for name in plan.tasks.iter().filter_map(|sealed| sealed.task.environment.as_ref()).unique() {
            let machine = context.binder.environments.machine(name).ok_or_else(unfinished)?;
            environments.machines.insert(name.clone(), machine.clone());
        }
        let mut record = Record {
            environments,
            format: FORMAT,
            pipeline: layout.pipeline.name.clone(),
            stage: plan.own().name.clone(),
            verdict: judged.verdict,
            decision,
            plan: self.json(&StoredPlan::of(&plan))?,
            manifests: shared.manifests.clone(),
            receipts: receipts.collect::<Option<_>>().ok_or_else(unfinished)?,
            registration: Default::default(),
            definition: None,
            disclosures: Disclosures::default(),
            sources: Some(shared.sources_node),
            aliases: layout
                .pipeline
                .aliases
                .iter()
                .map(|alias| (alias.written.clone(), alias.real.clone()))
                .collect(),
            coverage: None,
            seen: Vec::new(),
        };
        let index = context.registrar.index.clone();
        // With a ledger that was lost, a retraction could be too.
        let head = store.receipt(own.key, own.outcome.receipt)?.ledger;
        if head.is_some_and(|entry| index.ledger.get(entry).is_none()) {
            check_is_whole(&store)?;
        }
        let freeze = self.find_freeze(context, id, &record, &plan)?;
        let receipts = record.receipts.clone();
        let evidence = Evidence {
            store: &store,
            view: index.whole(),
            pipeline: &layout.pipeline.name,
            plan: &plan,
            receipts: &receipts,
            gates: &judged.gates,
        };
        self.register(&evidence, layout, freeze.as_ref(), &mut record)?;
        // The receipts say, since a result stays when `unkeyed` is taken out of its stage.
        let mut unkeyed = BTreeSet::new();
        for done in order.iter().filter_map(|task| finished(*task)).filter(|done| done.outcome.saw_unkeyed) {
            unkeyed.extend(store.receipt(done.key, done.outcome.receipt)?.unkeyed);
        }
        record.disclosures.unkeyed = unkeyed.into_iter().collect();
        if !record.disclosures.searches.is_empty() {
            let others = self.others.take().map_or_else(|| Others::find(&store), Ok)?;
            self.others.insert(others).disclose(layout, &plan, &mut record);
        }
        let results = plan.tasks.iter().zip(order.iter().filter_map(|task| finished(*task)));
        let shortcuts =
            results.flat_map(|(sealed, done)| TaskShortcut::each(&sealed.task.name, &done.outcome.shortcuts));
        record.disclosures.add_shortcuts(shortcuts.collect(), &mut record.registration);

        let bytes = format!("{}\n", serde_json::json!(record)).into_bytes();
        if !own.ran && !store.seal_path(SealId::of(&bytes)).exists() {
            check_decision(&evidence, own.key, &decision)?;
            let states_the_same = |old: &Seal| {
                let but_entries =
                    |record: &Record| Disclosures { entries: Vec::new(), ..record.disclosures.clone() };
                (old.record.registration, old.record.definition) == (record.registration, record.definition)
                    && but_entries(&old.record) == but_entries(&record)
            };
            // It keeps its id, and so its signatures.
            if let Some(old) = self.old_seals(&index, &record, &plan)?.into_iter().find(states_the_same) {
                return old.report();
            }
        }
        let id = if self.stores { store.put_seal(&bytes)? } else { SealId::of(&bytes) };
        Ok(record.report(id, judged, &index))
    }

    fn object(&self, bytes: &[u8]) -> Result<Node> {
        Ok(if self.stores { self.store.put(Kind::File, bytes)? } else { Node::of(Kind::File, bytes) })
    }

    fn json(&self, value: &impl Serialize) -> Result<Node> {
        let bytes = serde_json::to_vec(value);
        self.object(&bytes.map_err(|error| Error::usage(format!("the plan cannot be sealed: {error}")))?)
    }

    fn shared(&mut self, layout: &Layout) -> Result<Rc<Shared>> {
        if let Some(shared) = &self.shared {
            return Ok(shared.clone());
        }
        let mut manifests = Vec::new();
        for text in layout.pipeline.texts.0.iter().unique_by(|text| &text.path) {
            manifests.push((relative(&text.path, &layout.project.root), self.object(text.text.as_bytes())?));
        }
        let sources: Vec<stored::Source> = stored::each(layout.sources.raw.clone());
        let mut locks = BTreeMap::new();
        for (path, text) in &layout.recipes.files {
            locks.insert(path.clone(), self.object(text.as_bytes())?);
        }
        let shared = Shared {
            locks,
            manifests,
            params: layout.pipeline.params.to_string().into(),
            sources: Rc::new(layout.sources.clone()),
            sources_node: self.json(&sources)?,
        };
        Ok(self.shared.insert(Rc::new(shared)).clone())
    }

    /// The store's seals of format 1 with these very manifests, plan and receipts.
    fn old_seals(
        &mut self,
        index: &Rc<LedgerIndex>,
        record: &Record,
        plan: &SealedPlan,
    ) -> Result<Vec<Seal>> {
        if self.old_seals.is_none() {
            let mut old_seals = HashMap::<Digest, Vec<SealId>>::default();
            for (id, old) in Record::all_in(&self.store)?.filter(|(_, old)| old.format == 1) {
                old_seals.entry(basis(&old.receipts)).or_default().push(id);
            }
            self.old_seals = Some(old_seals);
        }
        let archive = Archive::with_index(self.store.clone(), index.clone(), None);
        let ids = self.old_seals.as_ref().and_then(|seals| seals.get(&basis(&record.receipts)));
        let seals = ids.into_iter().flatten().filter_map(|id| archive.seal(*id).ok());
        let is_same = |old: &Seal| {
            let Record { pipeline, stage, verdict, decision, manifests, receipts, .. } = &old.record;
            (pipeline, stage, verdict, decision)
                == (&record.pipeline, &record.stage, &record.verdict, &record.decision)
                && (manifests, receipts) == (&record.manifests, &record.receipts)
                && plan.difference(&old.plan, 1).is_none()
        };
        Ok(seals.filter(is_same).collect())
    }

    /// The first freeze of the seal's claim that still stands. One of format 1 that is of this very
    /// definition comes before all.
    fn find_freeze(
        &mut self,
        context: &mut Context,
        id: TaskId,
        record: &Record,
        plan: &SealedPlan,
    ) -> Result<Option<Freeze>> {
        let (layout, index) = (&context.plan.layout, context.registrar.index.clone());
        let claim = context.registrar.claim(layout, context.binder, context.plan.stage(Vertex::Task(id)))?;
        let old = match context.registrar.old_definition(layout, context.binder)? {
            Some(OldDefinition { digest, partial: true })
                if index.definition_retraction(digest).is_none() =>
            {
                let sealed = self.old_seals(&index, record, plan)?;
                sealed.iter().any(|old| old.record.definition == Some(digest)).then_some(digest)
            }
            other => other.map(|old| old.digest),
        };
        let view = index.whole();
        let lacks_claims =
            |entry: &Digest| matches!(index.act(*entry), Some(Act::Freeze { claims: None, .. }));
        // Each freeze's entry and definition, and the entry that lists the claim.
        let mut candidates: Vec<(Digest, Digest, Option<Digest>)> = Vec::new();
        for (listing, definition) in claim.iter().flat_map(|claim| view.holders(claim.frozen.digest)) {
            let entries = view.freezes(definition).filter(|entry| *entry == listing || lacks_claims(entry));
            candidates.extend(entries.map(|entry| (entry, definition, Some(listing))));
        }
        if let Some(old) = old {
            candidates.extend(view.freezes(old).filter(lacks_claims).map(|entry| (entry, old, None)));
        }
        let Some(&(key, receipt)) = record.receipts.last().filter(|_| !candidates.is_empty()) else {
            return Ok(None);
        };
        let head = self.store.receipt(key, receipt)?.ledger;
        let best = candidates.into_iter().min_by_key(|&(entry, definition, _)| {
            let is_retracted = index.definition_retraction(definition).is_some();
            (Some(definition) != old, is_retracted, !index.follows(head, entry), index.rank(entry))
        });
        let Some((entry, definition, listing)) = best else { return Ok(None) };
        let claim = claim.zip(listing).map(|(claim, entry)| {
            let dropped = self.dropped.entry(entry).or_insert_with(|| dropped_seals(&index, entry, layout));
            HeldClaim { claim, entry, dropped_seals: dropped.clone() }
        });
        Ok(Some(Freeze { entry, definition, claim }))
    }

    fn register(
        &mut self,
        evidence: &Evidence,
        layout: &Layout,
        freeze: Option<&Freeze>,
        record: &mut Record,
    ) -> Result<()> {
        if let Some(HeldClaim { claim, .. }) = freeze.and_then(|freeze| freeze.claim.as_ref()) {
            for SealedTask { task, files, .. } in &evidence.plan.tasks {
                claim.check_files(&self.store, layout, task, files)?;
            }
            if !self.coverages.contains_key(&claim.frozen.digest) {
                self.coverages.insert(claim.frozen.digest, self.json(&claim.coverage)?);
            }
        }
        let registered = evidence.register(freeze, &mut |question| self.had_seen(evidence, question))?;
        if let Some(holdout) = registered.disclosures.holdouts.iter().find(|holdout| holdout.uses == 0) {
            return Err(Error::damage(format!(
                "the ledger has no opening of the holdout of `{}`",
                holdout.source
            )));
        }
        if let Some(HeldClaim { claim, .. }) = freeze.and_then(|freeze| freeze.claim.as_ref()) {
            record.coverage = self.coverages.get(&claim.frozen.digest).copied();
        }
        record.definition = freeze.map(|freeze| freeze.definition);
        record.registration = registered.registration;
        record.disclosures = registered.disclosures;
        record.seen = registered.seen.into_iter().collect();
        Ok(())
    }

    fn had_seen(&mut self, evidence: &Evidence, question: &Seen) -> Result<bool> {
        let earlier = match &mut self.earlier {
            Some(earlier) => earlier,
            unknown => unknown.insert(Earlier::find(&self.store)?),
        };
        if earlier.is_stated(question, evidence.receipts) {
            return Ok(true);
        }
        let (Seen::Report { freeze, .. }
        | Seen::Values { freeze, .. }
        | Seen::OtherProbes { freeze, .. }
        | Seen::OtherOutputs { freeze, .. }) = question;
        let before = match self.before.entry(*freeze) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(Before::freeze(&self.store, evidence.view.index, *freeze)?),
        };
        let (gate, input) = match question {
            Seen::Report { digest, .. } => return Ok(before.has_bytes(*digest)),
            Seen::Values { gate, input, .. } => (gate, input),
            Seen::OtherProbes { key, receipt, .. } => {
                return Ok(before.has_other_probes(&self.store.receipt(*key, *receipt)?));
            }
            Seen::OtherOutputs { key, receipt, .. } => {
                return earlier.has_other_outputs(&self.store, &evidence.view.index.ledger, *key, *receipt);
            }
        };
        let values = |gates: &[GateReport]| -> Vec<serde_json::Value> {
            let read = gates.iter().filter(|other| other.name == *gate).flat_map(grounds);
            read.filter(|(root, _)| root == input).map(|(_, value)| value.clone()).collect()
        };
        let were_seen = |values: &[serde_json::Value]| {
            let mut found = HashSet::default();
            values.iter().for_each(|value| leaves(value, &mut found));
            before.has_values(&found)
        };
        let stated = values(evidence.gates);
        if were_seen(&stated) || !stated.iter().any(is_digest) {
            return Ok(were_seen(&stated));
        }
        // In doubt, a value is not new.
        Ok(judge_again(evidence)?.is_none_or(|whole| were_seen(&values(&whole.gates))))
    }
}

/// The decision with every value in full. `None` where a report is not at hand, as when it is withheld.
fn judge_again(evidence: &Evidence) -> Result<Option<Decision>> {
    let SealedTask { task, files, probes } = evidence.plan.tasks[evidence.plan.tasks.last_idx()].clone();
    let inputs: Vec<Node> = task.staged().map(|(_, link)| evidence.node(link)).try_collect()?;
    if inputs.iter().any(|node| !node.is_tree() && evidence.store.open_object(node).is_err()) {
        return Ok(None);
    }
    let mut job = Job::new(
        task,
        Bound { files, probes, inputs, environment: None },
        "".as_ref(),
        &evidence.plan.sources,
    );
    job.in_place.fill(None);
    judge(evidence.store, &job).map(Some)
}

/// A stored decision may come from a release that compared large integers as floats.
fn check_decision(evidence: &Evidence, key: Key, stored: &Node) -> Result<()> {
    if judge_again(evidence)?.is_none_or(|decision| decision.bytes_of(stored).is_some()) {
        return Ok(());
    }
    let error = Error::damage("its gates, evaluated again, do not give its stored decision");
    Err(error.hint(format!("withdraw that with `pipe retract {} --reason TEXT`, and run again", key.short())))
}
