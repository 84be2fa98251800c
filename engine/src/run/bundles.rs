//! `pipe check --seal`: walking the present pipeline over the receipts that some bundles' seals name.

use super::Check;
use super::results::{Results, Sealing};
use super::status::statuses;
use super::walk::Walk;
use crate::language::Value;
use crate::ledger::{Permit, Registrar};
use crate::paths::relative;
use crate::plan::{Layout, Location, Named, Origin, Plan, Vertex, graph, written};
use crate::seal::{Checker, Depth, Seal, unpack, versions};
use crate::{Error, Event, Observer, Project, Request, Result, SealReport, Trust};
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use pipe_store::{Access, Digest, Store};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

impl Project {
    /// Checks against bundles. It runs nothing, and needs no store, data or environment.
    pub fn check_bundles(
        &self,
        request: &Request,
        bundles: &[PathBuf],
        trust: &Trust,
        observe: Observer,
    ) -> Result<Check> {
        let seals = unpack(bundles, Some(&self.open(Access::Read)?.ledger()?))?;
        let layout = Layout::load(self, &request.file, &request.overrides, versions(&seals))?;
        let (mut check, plan) = (Check::default(), Plan::new(layout, &[])?);
        plan.layout.warnings.iter().for_each(|warning| observe(Event::Warning(warning)));
        let first = seals.first().ok_or_else(|| Error::usage("there is no bundle to check against"))?;
        let (mut checker, mut targets) = (Checker::new(self), Vec::new());
        for seal in &seals {
            check.notes.extend(checker.check(seal, Depth::Records)?.notes);
            if trust.signers.is_some() {
                trust.accept(seal)?;
            }
            check.seals.push(seal.report()?);
            match plan.select(&seal.record.stage) {
                Ok(_) => targets.push(seal.record.stage.clone()),
                Err(_) => check.differences.push(format!("the pipeline has no seal `{}`", seal.record.stage)),
            }
        }
        for seal in seals.iter().unique_by(|seal| (&seal.record.manifests, &seal.plan.params)) {
            check.differences.extend(manifest_differences(&plan.layout, seal)?);
        }
        let store = Arc::new(Store::open(first.store.root(), Access::Read)?);
        let mut walk = Walk::new(plan, store, Permit::Sealed, named_results(&seals), Sealing::Given)?;
        assume_what_is_absent(&mut walk, &seals, &mut check.notes);
        if !targets.is_empty() {
            walk.begin(&targets)?;
            check.tasks = statuses(&mut walk)?;
        }
        if check.is_complete() {
            check.differences.extend(result_differences(&walk, &seals));
        }
        if check.is_complete() {
            add_retractions(&mut walk, Registrar::new(first.index.ledger.clone()), &mut check.seals)?;
        }
        check.differences.extend(missing_bundles(&walk.plan, &request.targets, &seals)?);
        let disclosed = check.seals.iter().flat_map(|seal| &seal.disclosures.shortcuts);
        check.shortcuts = disclosed.unique().cloned().collect();
        check.differences = check.differences.into_iter().unique().collect();
        check.notes = check.notes.into_iter().unique().collect();
        Ok(check)
    }
}

/// Where seals disagree about a task, the first one's result is taken, and the others then differ.
fn named_results(seals: &[Seal]) -> Results {
    let mut named = HashMap::default();
    for seal in seals {
        for ((sealed, receipt), (key, id)) in
            seal.plan.tasks.iter().zip(&seal.receipts).zip(&seal.record.receipts)
        {
            named.entry(sealed.task.name.clone()).or_insert_with(|| (*key, receipt.outcome(*id)));
        }
    }
    Results::Sealed(named)
}

/// Takes from the seals what cannot be had here: probes' output, platforms, holdouts, and the sources that are away.
fn assume_what_is_absent(walk: &mut Walk, seals: &[Seal], notes: &mut Vec<String>) {
    let tasks = || seals.iter().flat_map(|seal| &seal.plan.tasks);
    walk.binder.assume_probes(tasks().map(|sealed| (&*sealed.task, &sealed.probes[..])));
    let machines = seals.iter().flat_map(|seal| seal.record.environments.machines.clone());
    walk.binder.environments.stated = Some(machines.collect());
    let layout = &walk.plan.layout;
    for seal in seals {
        for (origin, node) in &seal.plan.roots {
            let Some(was) = origin.source().map(|source| &seal.plan.sources[source]) else { continue };
            let Some(Named::Source(id)) = layout.find(&was.name) else { continue };
            let is_absent = match &layout.sources[id].place {
                Location::Path { path, .. } => !layout.project.root.join(path).exists(),
                place => *place == was.place,
            };
            if let Origin::Holdout(_) = origin {
                walk.binder.roots.entry(Origin::Holdout(id)).or_insert(*node);
                notes
                    .push(format!("the holdout of `{}` was not read, and was taken from the seal", was.name));
            } else if is_absent {
                walk.binder.roots.entry(Origin::Source(id)).or_insert(*node);
                notes.push(format!("the source `{}` is absent, and was taken from the seal", was.name));
            }
        }
    }
    if tasks().any(|sealed| !sealed.probes.is_empty()) {
        notes.push("probe output was taken from the seal".to_owned());
    }
}

/// A seal that was made before its freeze names no definition, so the present pipeline's stands for it.
fn add_retractions(walk: &mut Walk, mut registrar: Registrar, reports: &mut [SealReport]) -> Result<()> {
    let layout = &walk.plan.layout;
    for report in reports.iter_mut().filter(|report| report.definition.is_none() && report.passes()) {
        let why = registrar.retraction(layout, &mut walk.binder, layout.stage_of(&report.stage)?)?;
        report.retracted = why.map(|why| format!("its definition was retracted: {why}"));
    }
    Ok(())
}

/// The seals whose every result is not the one that the present pipeline has.
fn result_differences(walk: &Walk, seals: &[Seal]) -> Vec<String> {
    let finished = walk.listed().filter_map(|member| match member {
        Vertex::Task(id) => Some((walk.plan.name(member), walk.states().finished(id)?)),
        _ => None,
    });
    let finished: HashMap<String, _> = finished.collect();
    let mut differences = Vec::new();
    for seal in seals {
        let differing = seal.plan.tasks.iter().zip(&seal.receipts).rfind(|(sealed, receipt)| {
            finished.get(&sealed.task.name).is_none_or(|now| {
                now.key != receipt.key
                    || now.outcome.failed != receipt.failed.is_some()
                    || now.outcome.outputs.iter().any(|(name, node)| receipt.outputs.get(name) != Some(node))
            })
        });
        differences.extend(differing.map(|(sealed, _)| {
            format!(
                "`{}` is not the decision that was sealed: it depends on another result of {}",
                seal.record.stage, sealed.task.name
            )
        }));
    }
    differences
}

/// A line for each seal that the targets need, and that no bundle holds.
fn missing_bundles(plan: &Plan, targets: &[String], seals: &[Seal]) -> Result<Vec<String>> {
    let (layout, needed) = (&plan.layout, graph::upstream(plan, graph::ends(plan, targets)?));
    // What is not resolved yet could need any cell of any stage that it names.
    let unresolved = plan.all_members().filter(|member| needed[*member] && plan.outline(*member).is_some());
    let (mut ahead, mut could_be_needed) =
        (unresolved.map(|member| Named::Stage(plan.stage(member))).collect_vec(), BTreeSet::new());
    while let Some(named) = ahead.pop() {
        if could_be_needed.insert(named) {
            let written = match named {
                Named::Stage(stage) => written::stage(layout, stage),
                Named::Source(source) => written::source(layout, source),
            };
            let written = written.map_err(|error| layout.report(error))?;
            ahead.extend(written.reads.iter().chain(&written.after).copied());
        }
    }
    let held: HashSet<&str> = seals.iter().map(|seal| seal.record.stage.as_str()).collect();
    let mut missing = Vec::new();
    for stage in layout.stages.indices().filter(|stage| layout.is_seal(*stage)) {
        for member in plan.members(stage) {
            let (name, is_needed) =
                (plan.name(member), needed[member] || could_be_needed.contains(&Named::Stage(stage)));
            if is_needed && (matches!(member, Vertex::Axes(_)) || !held.contains(name.as_str())) {
                missing.push(format!("no bundle holds the seal `{name}`; give it with another --seal"));
            }
        }
    }
    Ok(missing)
}

fn manifest_differences(layout: &Layout, seal: &Seal) -> Result<Vec<String>> {
    let digests: HashSet<Digest> = seal.record.manifests.iter().map(|(_, node)| node.digest).collect();
    let texts = &layout.pipeline.texts.0;
    let changed = texts.iter().filter(|text| !digests.contains(&Digest::of(text.text.as_bytes())));
    let mut differences: Vec<String> = changed
        .map(|text| format!("{} is not as it was sealed", relative(&text.path, &layout.project.root)))
        .collect();
    let leaves = |params: &Value| {
        let mut leaves = BTreeMap::new();
        params.leaves("", &mut |name, value| drop(leaves.insert(name.to_owned(), value.to_string())));
        leaves
    };
    let (sealed, now) = (leaves(&seal.params()?), leaves(&layout.pipeline.params));
    for name in sealed.keys().chain(now.keys()).unique().filter(|name| sealed.get(*name) != now.get(*name)) {
        let [sealed, now] = [&sealed, &now].map(|leaves| leaves.get(name).map_or("nothing", String::as_str));
        differences.push(format!("{name}: {sealed} → {now}"));
    }
    Ok(differences)
}
