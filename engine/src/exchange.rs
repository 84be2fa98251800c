//! `pipe push` and `pipe pull`: what travels between a store and a remote.

use crate::execute::{is_retracted, local_result};
use crate::seal::{Archive, retract_accepted_copies};
use crate::{Error, Event, Observer, Project, Result};
use foldhash::HashSet;
use itertools::Itertools;
use pipe_store::{Access, Key, Node, Remote, SealId, Shipment, Store, Tally};
use serde::Serialize;

/// What a push or a pull moved.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Moved {
    pub objects: Tally,
    pub receipts: usize,
    pub seals: Vec<SealId>,
    /// The keys whose receipts give different outputs.
    pub conflicts: Vec<Conflict>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Conflict {
    pub key: Key,
    pub task: String,
}

/// The files that are held out, and the trees that show which they are.
fn holdouts(store: &Store) -> Result<(HashSet<Node>, HashSet<Node>)> {
    let (mut files, mut trees) = (HashSet::default(), HashSet::default());
    for (whole, rest) in store.holdouts()? {
        files.extend(store.held_files(&whole, rest.as_ref())?);
        std::iter::once(whole).chain(rest).try_for_each(|root| store.closure(&root, &mut trees))?;
    }
    trees.retain(Node::is_tree);
    Ok((files, trees))
}

impl Project {
    fn remote_url(&self) -> Result<&str> {
        self.remote
            .as_deref()
            .ok_or_else(|| Error::usage("there is no remote").hint("give --remote, or set PIPE_REMOTE"))
    }

    /// Sends every result and seal that is whole here, and the ledger.
    pub fn push(&self, logs: bool, with_holdout: bool, observe: Observer) -> Result<Moved> {
        let (url, store) = (self.remote_url()?, self.clone().with_remote(None).open_existing()?);
        if store.access() != Access::Write {
            return Err(Error::usage("there is no store here to push").hint("run a pipeline first"));
        }
        let (remote, (mut held, trees)) = (Remote::connect(url, true)?, holdouts(&store)?);
        let mut shipment = Shipment { objects: trees, ..Shipment::default() };
        let mut optional = HashSet::default();
        for (key, id) in store.receipts("")? {
            let receipt = store.receipt(key, id)?;
            if receipt
                .outputs
                .values()
                .try_fold(true, |all, node| store.has_whole(node).map(|whole| all && whole))?
            {
                receipt.outputs.values().try_for_each(|node| store.closure(node, &mut shipment.objects))?;
                optional.extend(receipt.log.filter(|_| logs).into_iter().chain(receipt.package_list()));
                shipment.receipts.push((key, id));
            }
        }
        // A result that came from this remote may have left its bytes there.
        let mut there = Store::open(store.root(), Access::Read)?;
        there.attach(Remote::connect(url, false)?)?;
        let there = Archive::new(std::sync::Arc::new(there))?;
        let whole: HashSet<_> = shipment.receipts.iter().copied().collect();
        for id in store.seals()?.into_iter().filter(|&id| !store.is_forgotten(id)) {
            let seal = there.seal(id)?;
            if seal.record.receipts.iter().all(|&(key, id)| {
                whole.contains(&(key, id)) || there.store.remote_receipts(key).contains(&id)
            }) {
                let contents = seal.contents()?;
                shipment.objects.extend(contents.records.into_iter().chain(contents.bulk));
                held.extend(contents.held);
                shipment.seals.push(id);
            } else {
                tracing::warn!(
                    "the seal {} is not pushed, because some of its outputs are not in this store",
                    id.short()
                );
            }
        }
        for node in std::mem::take(&mut shipment.objects)
            .into_iter()
            .chain(optional.into_iter().filter(|node| store.has(node).unwrap_or(false)))
        {
            let is_kept_back = if store.has(&node)? {
                held.contains(&node) && !with_holdout
            } else {
                store.is_withheld(&node)
            };
            if is_kept_back { &mut shipment.withheld } else { &mut shipment.objects }.insert(node);
        }
        let objects =
            store.push(remote, &mut shipment, &|done, total| observe(Event::Moving { done, total }))?;
        Ok(Moved { objects, receipts: shipment.receipts.len(), seals: shipment.seals, conflicts: Vec::new() })
    }

    /// Takes in all that the remote has: its ledger first, then objects, then what names them.
    pub fn pull(&self, with_holdout: bool, observe: Observer) -> Result<Moved> {
        let (url, store) = (self.remote_url()?, self.open(Access::Write)?);
        let held = if with_holdout { HashSet::default() } else { holdouts(&store)?.0 };
        let objects = store.pull_objects(&held, &|done, total| observe(Event::Moving { done, total }))?;
        store.withhold(held.into_iter().filter(|node| store.has(node).is_ok_and(|has| !has)))?;
        let ((receipts, seals), ledger) = (store.pull_records()?, store.ledger()?);

        let mut conflicts = Vec::new();
        for (key, ids) in &store.receipts("")?.into_iter().chunk_by(|(key, _)| *key) {
            let live: Vec<_> = ids.map(|(_, id)| id).filter(|&id| !is_retracted(&ledger, id)).collect();
            let offered: Vec<_> = store.remote_receipts(key).filter(|id| live.contains(id)).collect();
            if offered.is_empty() {
                continue;
            }
            let receipts: Vec<_> = live.iter().map(|&id| store.receipt(key, id)).try_collect()?;
            if !receipts.iter().map(|receipt| &receipt.outputs).all_equal() {
                conflicts.push(Conflict { key, task: receipts[0].task.clone() });
            }
            let adoptable = live
                .iter()
                .zip(&receipts)
                .find(|(id, receipt)| offered.contains(id) && receipt.shortcuts.is_empty());
            if let Some((&theirs, receipt)) = adoptable
                && local_result(&store, &ledger, key)?.is_none()
            {
                for (name, node) in &receipt.outputs {
                    if !store.has_whole(node)? {
                        let error = Error::damage(format!(
                            "{url} lacks part of the output `{name}` of {}",
                            receipt.task
                        ));
                        return Err(error.hint("push again from the store that made it"));
                    }
                }
                store.add_receipt(key, &store.receipt_bytes(key, theirs)?, true)?;
            }
        }
        store.commit()?;
        retract_accepted_copies(&store)?;
        Ok(Moved { objects, receipts: receipts.len(), seals, conflicts })
    }
}
