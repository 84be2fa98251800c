//! Finding the jobs that this user's earlier runs left in the queue, and removing the batches that are done with.

use super::batch::{Batch, Origin};
use super::{Ticket, commands};
use crate::Result;
use crate::execute::{Host, Isolation, local_result};
use crate::plan::Command;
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

impl Inherited {
    /// Whether it was submitted as `ticket` would be now. A key covers none of these settings.
    pub fn matches(&self, ticket: &Ticket, unchecked: &[String]) -> bool {
        let (Ok(theirs), Ok(setting)) = (self.batch.job(self.index), self.batch.setting()) else {
            return true;
        };
        let resumes_as_asked = ticket.job.resume_from.is_none_or(|from| theirs.resume_from == Some(from));
        let (theirs, ours) = (&theirs.task, &ticket.job.task);
        let stores_failure_early = ours.may_fail && theirs.retries == 0 && ours.retries > 0;
        let skips_more = ours
            .probes
            .iter()
            .map(Command::text)
            .any(|probe| setting.unchecked_probes.contains(&probe) && !unchecked.contains(&probe));
        theirs.timeout == ours.timeout
            && resumes_as_asked
            && setting.isolation == Isolation::wanted()
            && self.batch.request().is_none_or(|request| request == ticket.request.arguments)
            && !stores_failure_early
            && !skips_more
    }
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
                    tracing::warn!("{error}; cannot reattach to the jobs of earlier runs");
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
