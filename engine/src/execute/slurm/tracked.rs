//! One submitted job, and what became of it: from the store, its own report, and what Slurm last said.

use super::batch::{Batch, Report};
use super::listing::Listed;
use super::{LAG, Ticket, withdrawn};
use crate::execute::{Host, Performed, stored_result};
use crate::{Cause, Error};
use itertools::Itertools;
use std::time::{Duration, Instant};

/// How long a task's own failure waits for Slurm to say that it was the cause, as it is when memory runs out.
const SECOND_OPINION: Duration = Duration::from_secs(5);

/// What `squeue` last said of a job.
pub enum Seen {
    NotYet,
    Listed(Listed),
    Gone,
}

pub enum Verdict {
    Done(Performed),
    /// Another attempt may do better.
    Failed(Error),
    /// It would not.
    Hopeless(Error),
    /// The probe with this number gives something else on the node.
    Differs(usize, Error),
    /// `sbatch` gave this in place of an answer, and the job never came to the queue.
    NeverQueued(Error),
    /// It was another run's job, and ended with this for a reason that need not hold for one of this run's.
    NotOurs(Error),
}

pub struct Tracked {
    pub ticket: Ticket,
    pub index: usize,
    pub id: Option<String>,
    pub seen: Seen,
    pub report: Option<Report>,
    /// Whether an earlier run submitted it, with other settings than this run's.
    pub is_outdated: bool,
    /// When it was first known to be over.
    over: Option<Instant>,
}

impl Tracked {
    pub fn new(ticket: Ticket, index: usize, id: Option<String>) -> Self {
        Self { ticket, index, id, seen: Seen::NotYet, report: None, is_outdated: false, over: None }
    }

    pub fn listed(&self) -> Option<&Listed> {
        if let Seen::Listed(listed) = &self.seen { Some(listed) } else { None }
    }

    pub fn was_cancelled(&self) -> bool {
        self.listed().is_none_or(|listed| listed.state == "CANCELLED")
    }

    fn has_left_queue(&self) -> bool {
        matches!(self.seen, Seen::Gone) || self.listed().is_some_and(Listed::has_ended)
    }

    /// Whether its verdict waits for `squeue`.
    pub fn needs_listing(&self) -> bool {
        matches!(self.report, Some(Report::Failed(_))) && !self.has_left_queue()
            || self.is_outdated && matches!(self.seen, Seen::NotYet)
    }

    fn name(&self) -> String {
        self.id.as_ref().map_or("its Slurm job".to_owned(), |id| format!("Slurm job {id}"))
    }

    /// `None` while there is more to wait for.
    pub fn verdict(&mut self, host: &Host, batch: &Batch, is_withdrawn: bool) -> Option<Verdict> {
        if let Some(listed) = self.listed().filter(|listed| listed.is_hopeless()) {
            let error = Error::failure(format!("Slurm can never start job {}: {}", listed.id, listed.reason));
            let hint = "ask for less in `resources` and `timeout`, or for another partition";
            return Some(Verdict::Hopeless(error.hint(hint)));
        }
        if self.report.is_none() && !self.has_left_queue() {
            return None;
        }
        match stored_result(&host.store, &host.ledger, self.ticket.job.key) {
            Ok(Some(outcome)) => {
                let ran = matches!(self.report, None | Some(Report::Ran));
                return Some(Verdict::Done(Performed { outcome, ran }));
            }
            Ok(None) => {}
            Err(error) => return Some(Verdict::Failed(error)),
        }
        let waited = self.over.get_or_insert_with(Instant::now).elapsed();
        if let Some(Report::Differs(number, failure)) = &self.report {
            return Some(Verdict::Differs(*number, failure.error()));
        }
        self.failure(batch, waited, is_withdrawn).map(Verdict::Failed)
    }

    /// Why a job that has been over for `waited` has no result.
    fn failure(&self, batch: &Batch, waited: Duration, is_withdrawn: bool) -> Option<Error> {
        let name = self.name();
        let state = self.listed().map(|listed| listed.state.as_str());
        let is_patient = waited < LAG;
        match (&self.report, self.listed().and_then(Listed::stopped)) {
            // Its result has yet to show here, whatever Slurm did to it after the commit.
            (Some(Report::Ran | Report::Reused), _) if is_patient => None,
            (None, _) if is_withdrawn && matches!(state, None | Some("CANCELLED")) => Some(withdrawn()),
            (_, Some(why)) => Some(Error::failure(format!("{name} {why} ({})", state.unwrap_or_default()))),
            (Some(Report::Failed(failure)), None) => match failure.error() {
                error if error.cause() != Cause::Interrupted => {
                    (self.has_left_queue() || waited > SECOND_OPINION).then_some(error)
                }
                _ if is_patient && !self.has_left_queue() => None,
                _ => Some(Error::failure(format!("{name} was stopped by a signal"))),
            },
            _ if is_patient && state != Some("FAILED") => None,
            _ => {
                let output = batch.output(self.index).or_else(|| (!is_patient).then(String::new))?;
                let said = output.lines().tail(10).map(|line| format!("\n  {line}")).join("");
                let state = state.unwrap_or("unknown to Slurm");
                let error = Error::failure(format!("{name} ended ({state}) and recorded nothing{said}"));
                let had_begun = batch.progress().is_some_and(|progress| progress.began.contains(&self.index));
                Some(error.hint(if had_begun {
                    "pipe was killed on the node, perhaps for lack of memory, or by a signal such as that of \
                     `--signal=B:USR1`, which it does not pass on to the task"
                } else {
                    "the store, the project and the pipe program must be at the same paths on every node"
                }))
            }
        }
    }
}
