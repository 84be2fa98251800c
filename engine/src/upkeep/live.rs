//! Which objects and environments `gc` must keep.

use crate::Result;
use crate::environment::PART;
use crate::execute::{is_retracted, queued_jobs};
use crate::ledger::seen::{given, is_decision};
use crate::seal::Archive;
use foldhash::HashSet;
use pipe_store::{Key, Node, PipelineId, Receipt, SealId, Store};
use std::sync::Arc;

/// What may go.
pub(super) struct Policy<'a> {
    pub forgotten: &'a [SealId],
    pub deleted: &'a [PipelineId],
    pub pins: &'a HashSet<Key>,
    /// Whether a result that no seal, pin or latest run needs stays all the same.
    pub keeps_unused: &'a dyn Fn(&Receipt) -> bool,
}

#[derive(Default)]
pub(super) struct Live {
    pub objects: HashSet<Node>,
    /// By their parts of keys.
    pub environments: HashSet<String>,
    /// The keys whose resume folders queued Slurm jobs will start from.
    pub resumed: HashSet<Key>,
    /// The receipts whose outputs nothing keeps for their sake.
    pub released: Vec<Released>,
}

pub(super) struct Released {
    pub task: String,
    pub key: Key,
    /// Its outputs and log.
    pub nodes: Vec<Node>,
}

pub(super) fn live(store: &Arc<Store>, policy: &Policy) -> Result<Live> {
    let (archive, mut live) = (Archive::new(store.clone())?, Live::default());
    let mut current: HashSet<Key> = store.noted_keys_except(policy.deleted)?.into_iter().collect();
    for (_, run) in store.runs_except(policy.deleted)? {
        current.extend(run.tasks.iter().map(|(_, key)| *key).chain(run.complete.into_iter().flatten()));
        run.sources.iter().try_for_each(|node| store.closure(node, &mut live.objects))?;
    }
    let (mut sealed, mut freed) = (HashSet::default(), HashSet::default());
    for id in store.seals()? {
        let seal = archive.seal(id)?;
        let (contents, keys) = (seal.contents()?, seal.receipts.iter().map(|receipt| receipt.key));
        live.objects.extend(contents.records);
        if seal.thin || policy.forgotten.contains(&id) {
            freed.extend(keys);
        } else {
            sealed.extend(keys);
            live.objects.extend(contents.bulk.into_iter().chain(contents.logs));
        }
    }
    // What has been held out, read or made is told by trees, so those stay. Each set is its own, since
    // `closure` passes over a tree that is there already.
    let (mut known, mut results) = (HashSet::default(), HashSet::default());
    let held = store.holdouts()?.into_iter().flat_map(|(whole, rest)| [Some(whole), rest]).flatten();
    held.chain(store.noted_reads()?).try_for_each(|node| store.closure(&node, &mut known))?;
    // A job outlives its driver, and holds no lock while it waits.
    for job in queued_jobs(store)? {
        let files = job.bound.files.iter().map(|(_, node)| node);
        files.chain(&job.bound.inputs).try_for_each(|node| store.closure(node, &mut results))?;
        live.environments.extend(job.bound.environment);
        live.resumed.extend([job.key].into_iter().chain(job.resume_from));
    }
    for (key, id) in store.receipts("")? {
        let receipt = store.receipt(key, id)?;
        if current.contains(&key) {
            let parts = receipt.parts.iter().filter(|part| part.name == PART);
            live.environments.extend(parts.map(|part| part.text.clone()));
        }
        let named = || receipt.outputs.values().chain(given(&receipt));
        named().try_for_each(|node| store.closure(node, &mut known))?;
        live.objects.extend(receipt.package_list());
        if is_decision(&receipt) {
            // Whether a later gate is preregistered turns on what these held and read.
            live.objects.extend(named());
        }
        let in_use = store.outcome(key)?.is_some_and(|outcome| outcome.receipt == id);
        let is_wanted = current.contains(&key)
            || sealed.contains(&key)
            || !freed.contains(&key) && (policy.keeps_unused)(&receipt);
        if in_use && (policy.pins.contains(&key) || is_wanted && !is_retracted(&archive.index.ledger, id)) {
            named().chain(&receipt.log).try_for_each(|node| store.closure(node, &mut results))?;
        } else {
            if in_use && !freed.contains(&key) && !is_retracted(&archive.index.ledger, id) {
                live.objects.extend(crate::results::small_values(&receipt));
            }
            let nodes = receipt.outputs.values().chain(&receipt.log).copied().collect();
            live.released.push(Released { task: receipt.task, key, nodes });
        }
    }
    live.objects.extend(known.into_iter().filter(Node::is_tree).chain(results));
    Ok(live)
}
