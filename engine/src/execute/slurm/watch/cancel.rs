//! Cancelling jobs. A run cancels only those of the batches that it is in charge of.

use super::Watch;
use crate::Result;
use crate::execute::Host;
use crate::execute::slurm::Ticket;
use crate::execute::slurm::commands::{self, Cancel};
use crate::execute::slurm::listing::Listed;
use crate::execute::slurm::tracked::Tracked;
use crate::platform::interrupt;
use foldhash::HashMap;
use itertools::Itertools;

impl Watch {
    /// Cancels those that the last listing showed waiting. With `--state`, scancel would take their whole array.
    pub(super) fn cancel_outdated(&mut self) {
        for watched in self.batches.iter().filter(|watched| watched.is_in_charge) {
            let waiting = |job: &&Tracked| job.is_outdated && job.listed().is_some_and(Listed::is_pending);
            let ids = watched.jobs.iter().filter(waiting).filter_map(|job| job.id.clone()).collect_vec();
            if !ids.is_empty() && is_one_cluster(watched.clusters.as_deref()) {
                self.has_cancelled = true;
                if let Err(error) = commands::cancel(watched.clusters.as_deref(), Cancel::Ids(&ids), false) {
                    tracing::warn!("{error}");
                }
            }
        }
    }

    /// Takes charge of the batches whose runs have ended since they were taken up.
    pub fn take_charge(&mut self, host: &Host) {
        for watched in self.batches.iter_mut().filter(|watched| !watched.is_in_charge) {
            watched.is_in_charge = watched.batch.take_charge(&host.store).unwrap_or(false);
        }
    }

    /// Cancels the jobs that have not started. A listing then shows which those were. Gives up at once the jobs that
    /// another run is in charge of.
    pub fn withdraw(&mut self) -> Vec<Ticket> {
        let others = self.batches.extract_if(.., |watched| !watched.is_in_charge);
        let tickets = others.flat_map(|watched| watched.jobs).map(|job| job.ticket).collect();
        self.cancel_pending(|job| job.report.is_none());
        tickets
    }

    pub(super) fn cancel_pending(&mut self, is_unwanted: impl Fn(&Tracked) -> bool) {
        self.has_cancelled |= self.batches.iter().flat_map(|watched| &watched.jobs).any(&is_unwanted);
        if let Err(error) = self.cancel(is_unwanted, true) {
            tracing::warn!("{error}");
        }
    }

    /// Cancels every job, and gives them up. A terminal that was lost is no request to cancel.
    pub fn abandon(&mut self) -> Vec<Ticket> {
        const LEFT: &str = "the jobs keep running, and the same `pipe run` reattaches to them";
        if interrupt::is_hangup() && !self.batches.is_empty() {
            tracing::warn!("the terminal has closed; {LEFT}");
        } else if let Err(error) = self.cancel(|job| job.report.is_none(), false) {
            tracing::warn!("{error}; {LEFT}");
        } else {
            self.batches.iter().filter(|watched| watched.is_own).for_each(|own| own.batch.remove());
        }
        self.batches.drain(..).flat_map(|watched| watched.jobs).map(|job| job.ticket).collect()
    }

    /// A failure on one cluster does not spare the jobs on another.
    fn cancel(&self, is_unwanted: impl Fn(&Tracked) -> bool, only_pending: bool) -> Result<()> {
        let mut ids = HashMap::<Option<&str>, Vec<String>>::default();
        let mut result = Ok(());
        for watched in self.batches.iter().filter(|watched| watched.is_in_charge) {
            let clusters = watched.clusters.as_deref();
            let unwanted = watched.jobs.iter().filter(|job| is_unwanted(job));
            let known = unwanted.map(|job| job.id.clone().filter(|_| is_one_cluster(clusters)));
            match known.collect::<Option<Vec<_>>>() {
                Some(known) => ids.entry(clusters).or_default().extend(known),
                None => {
                    let whole = Cancel::Batch(watched.batch.name());
                    result = result.and(commands::cancel(clusters, whole, only_pending));
                }
            }
        }
        for (clusters, ids) in ids {
            result = result.and(commands::cancel(clusters, Cancel::Ids(&ids), only_pending));
        }
        result
    }
}

/// Only then does an id name one job.
fn is_one_cluster(clusters: Option<&str>) -> bool {
    !clusters.is_some_and(|names| names == "all" || names.contains(','))
}
