//! Finding the jobs that this user's earlier runs left in the queue, and removing the batches that are done with.

use super::batch::{Batch, Origin};
use super::commands;
use crate::Result;
use crate::execute::{Host, local_result};
use foldhash::HashMap;
use pipe_store::Key;
use std::collections::hash_map::Entry;

/// A job that is still alive.
pub struct Inherited {
    pub batch: Batch,
    pub clusters: Option<String>,
    pub index: usize,
    pub id: String,
}

/// Another user's batches are left alone: with `PrivateData=jobs`, their jobs are not listed.
pub fn live_jobs(host: &Host) -> Result<HashMap<Key, Inherited>> {
    let mut batches = Vec::new();
    for batch in Batch::all(&host.store)? {
        if let Some(origin) = batch.origin().filter(|origin| origin.user == commands::user()) {
            // Read before the queue is, so that a batch that is being sent does not seem forgotten.
            batches.push((batch.was_sent(), batch.keys()?, origin, batch));
        }
    }
    let mut listings = HashMap::default();
    let mut live = HashMap::default();
    for (was_sent, keys, origin, batch) in batches {
        let clusters = origin.clusters.clone();
        let listing = match listings.entry(clusters.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => unknown.insert(match commands::list(clusters.as_deref()) {
                Ok(listing) => Some(listing),
                // This run may have no use for that cluster, and the lock keeps a task from running twice.
                Err(error) => {
                    tracing::warn!("{error}; the jobs of earlier runs are not taken up");
                    None
                }
            }),
        };
        let Some(listing) = listing else { continue };
        for (index, key) in keys.iter().enumerate() {
            if let Some(listed) = listing.job(batch.name(), index).filter(|listed| !listed.has_ended()) {
                let id = listed.id.clone();
                live.insert(*key, Inherited { batch: batch.clone(), clusters: clusters.clone(), index, id });
            }
        }
        // While Slurm remembers a job, its own driver may yet ask why it failed.
        if listing.has_batch(batch.name()) {
            continue;
        }
        // From another machine, it may have gone to another cluster that shares the file system.
        let is_forgotten = was_sent && origin == Origin::here(clusters);
        let has_result = |key: &Key| matches!(local_result(&host.store, &host.ledger, *key), Ok(Some(_)));
        if is_forgotten || !keys.is_empty() && keys.iter().all(has_result) {
            batch.remove();
        }
    }
    Ok(live)
}
