//! Following the submitted jobs, through their reports in the store and, seldom, through `squeue`.

mod cancel;

use super::Ticket;
use super::batch::Batch;
use super::commands;
use super::inherit::Inherited;
use super::listing::{Listed, Listing};
use super::pace::Pace;
use super::request::Destination;
use super::tracked::{Seen, Tracked, Verdict};
use crate::execute::Host;
use crate::execute::isolation::Isolation;
use crate::plan::TaskId;
use crate::platform::NO_ISOLATION;
use crate::{Error, Result};
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use std::time::{Duration, Instant};

/// How long Slurm may fail to answer before the run gives up. The jobs go on.
const OUTAGE: Duration = Duration::from_secs(300);
/// A job that has not begun this long after it was submitted is worth an early question: it may never start.
const SLOW_START: Duration = Duration::from_secs(3);

/// The jobs of one batch that this run waits for.
struct Watched {
    batch: Batch,
    clusters: Option<String>,
    jobs: Vec<Tracked>,
    /// Whether this run sent it, and is to remove it.
    is_own: bool,
    /// False while the run that sent it is alive. Only that one then cancels its jobs.
    is_in_charge: bool,
    /// Whether that run was alive when this one took its jobs up, and so may have cancelled them.
    was_anothers: bool,
    since: Instant,
    /// What `sbatch` gave in place of an answer, until there is a sign of the jobs.
    doubt: Option<Error>,
}

pub struct Watch {
    batches: Vec<Watched>,
    pub pace: Pace,
    begun: HashSet<TaskId>,
    /// Whether jobs were cancelled since the last listing.
    has_cancelled: bool,
    /// Since when each cluster has failed to answer.
    outages: HashMap<Option<String>, Instant>,
    /// The reasons for waiting, and the jobs' warnings, that the user has been told of.
    told: HashSet<String>,
}

impl Watch {
    pub fn new(routine: Duration) -> Self {
        Self {
            batches: Vec::new(),
            pace: Pace::new(routine, Instant::now()),
            begun: HashSet::default(),
            has_cancelled: false,
            outages: HashMap::default(),
            told: HashSet::default(),
        }
    }

    pub fn len(&self) -> usize {
        self.batches.iter().map(|watched| watched.jobs.len()).sum()
    }

    pub fn batch_count(&self) -> usize {
        self.batches.len()
    }

    pub fn count(&self, destination: &Destination) -> usize {
        let jobs = self.batches.iter().flat_map(|watched| &watched.jobs);
        jobs.filter(|job| job.ticket.request.destination == *destination).count()
    }

    pub fn has_begun(&self, number: TaskId) -> bool {
        self.begun.contains(&number)
    }

    /// `answer` is the id that `sbatch` gave, or what it said instead.
    pub fn add(
        &mut self,
        batch: Batch,
        clusters: Option<String>,
        answer: Result<String>,
        tickets: impl ExactSizeIterator<Item = Ticket>,
    ) {
        let is_array = tickets.len() > 1;
        let track = |(index, ticket)| {
            let id =
                answer.as_ref().ok().map(|id| if is_array { format!("{id}_{index}") } else { id.clone() });
            Tracked::new(ticket, index, id)
        };
        let jobs = tickets.enumerate().map(track).collect();
        let since = Instant::now();
        self.batches.push(Watched {
            batch,
            clusters,
            jobs,
            is_own: true,
            is_in_charge: true,
            was_anothers: false,
            since,
            doubt: answer.err(),
        });
        self.pace.note_change(since);
    }

    /// A job that `is_outdated` is replaced if it has not started.
    pub fn take_up(&mut self, host: &Host, inherited: Inherited, ticket: Ticket, is_outdated: bool) {
        let Inherited { batch, clusters, index, id } = inherited;
        let mut job = Tracked::new(ticket, index, Some(id));
        job.is_outdated = is_outdated;
        match self.batches.iter_mut().find(|watched| watched.batch.folder == batch.folder) {
            Some(watched) => watched.jobs.push(job),
            None => {
                let (since, is_in_charge) = (Instant::now(), batch.take_charge(&host.store).unwrap_or(false));
                self.batches.push(Watched {
                    batch,
                    clusters,
                    jobs: vec![job],
                    is_own: false,
                    is_in_charge,
                    was_anothers: !is_in_charge,
                    since,
                    doubt: None,
                });
            }
        }
    }

    /// Does what is due, and gives the jobs that are over. The store is read only with `looks`, or after a listing.
    pub fn advance(&mut self, host: &Host, looks: bool, is_withdrawn: bool) -> Vec<(Ticket, Verdict)> {
        let mut over = Vec::new();
        let asks = !self.batches.is_empty() && self.pace.asks(Instant::now(), self.needs_listing());
        if asks {
            self.ask(is_withdrawn, &mut over);
        }
        if asks || looks {
            self.look(host, is_withdrawn, &mut over);
        }
        for (ticket, _) in &over {
            self.begun.remove(&ticket.number);
            self.pace.note_change(Instant::now());
        }
        over
    }

    fn needs_listing(&self) -> bool {
        let is_unheard_of =
            |job: &Tracked| matches!(job.seen, Seen::NotYet) && !self.has_begun(job.ticket.number);
        self.has_cancelled
            || self.batches.iter().any(|watched| {
                watched.jobs.iter().any(Tracked::needs_listing)
                    || watched.doubt.is_none()
                        && watched.since.elapsed() > SLOW_START
                        && watched.jobs.iter().all(is_unheard_of)
            })
    }

    fn ask(&mut self, is_withdrawn: bool, over: &mut Vec<(Ticket, Verdict)>) {
        self.has_cancelled = false;
        let all: Vec<_> = self.batches.iter().map(|watched| watched.clusters.clone()).unique().collect();
        for clusters in all {
            let error = match commands::list(clusters.as_deref()) {
                Ok(listing) => {
                    self.outages.remove(&clusters);
                    self.note(&clusters, &listing);
                    continue;
                }
                Err(error) => error,
            };
            if self.outages.entry(clusters.clone()).or_insert_with(Instant::now).elapsed() < OUTAGE {
                tracing::warn!("{error}; trying again");
                continue;
            }
            let error = error.hint("the jobs keep running; run pipe again to reattach to them");
            let lost = self.batches.extract_if(.., |watched| watched.clusters == clusters);
            over.extend(
                lost.flat_map(|watched| watched.jobs)
                    .map(|job| (job.ticket, Verdict::Hopeless(error.clone()))),
            );
        }
        let is_unwanted = |listed: &Listed| listed.is_hopeless() || is_withdrawn && listed.is_pending();
        self.cancel_pending(|job| job.listed().is_some_and(is_unwanted));
        self.cancel_outdated();
    }

    fn note(&mut self, clusters: &Option<String>, listing: &Listing) {
        for watched in self.batches.iter_mut().filter(|watched| watched.clusters == *clusters) {
            let name = watched.batch.name();
            if listing.has_batch(name) {
                watched.doubt = None;
            } else if watched.doubt.is_some() && watched.since.elapsed() < self.pace.routine {
                // A busy controller may have yet to come to it.
                continue;
            }
            for job in &mut watched.jobs {
                let listed = listing.job_or_remainder(name, job.index);
                job.seen = listed.cloned().map_or(Seen::Gone, Seen::Listed);
                let Some(listed) = listing.job(name, job.index) else { continue };
                job.id = Some(listed.id.clone());
                let is_usual = ["None", "Priority", "Resources"].contains(&listed.reason.as_str());
                if listed.is_pending()
                    && !is_usual
                    && !listed.is_hopeless()
                    && self.told.insert(listed.reason.clone())
                {
                    tracing::info!("{} waits on Slurm: {}", job.ticket.job.task.name, listed.reason);
                }
            }
        }
    }

    fn look(&mut self, host: &Host, is_withdrawn: bool, over: &mut Vec<(Ticket, Verdict)>) {
        for mut watched in std::mem::take(&mut self.batches) {
            let progress = watched.batch.progress().unwrap_or_default();
            if !progress.began.is_empty() {
                watched.doubt = None;
            }
            for mut job in std::mem::take(&mut watched.jobs) {
                if progress.began.contains(&job.index) && self.begun.insert(job.ticket.number) {
                    self.pace.note_change(Instant::now());
                }
                if job.report.is_none() && progress.ended.contains(&job.index) {
                    job.report = watched.batch.report(job.index);
                }
                let verdict = match (&watched.doubt, &job.seen) {
                    (Some(doubt), Seen::Gone) => Some(Verdict::NeverQueued(doubt.clone())),
                    _ => job.verdict(host, &watched.batch, is_withdrawn).map(|verdict| match verdict {
                        Verdict::Failed(error) | Verdict::Hopeless(error)
                            if job.is_outdated || watched.was_anothers && job.was_cancelled() =>
                        {
                            Verdict::NotOurs(error)
                        }
                        other => other,
                    }),
                };
                match verdict {
                    Some(verdict) => {
                        self.repeat_warnings(host, &watched.batch, &job, &verdict);
                        over.push((job.ticket, verdict));
                    }
                    None => watched.jobs.push(job),
                }
            }
            if !watched.jobs.is_empty() {
                self.batches.push(watched);
            } else if watched.is_own {
                watched.batch.remove();
            }
        }
    }

    /// A job's warnings would go with its batch. Every job of an array may give the same one.
    fn repeat_warnings(&mut self, host: &Host, batch: &Batch, job: &Tracked, verdict: &Verdict) {
        let output = batch.output(job.index).unwrap_or_default();
        let mut warnings =
            output.lines().filter_map(|line| line.trim_start().strip_prefix("WARN ")).collect_vec();
        // This one bears on the result, so it does not rest on an output that may be late or gone.
        if let Verdict::Done(performed) = verdict
            && job.ticket.job.task.sandbox
            && !self.told.contains(NO_ISOLATION)
            && let Ok(receipt) = host.store.receipt(job.ticket.job.key, performed.outcome.receipt)
            && receipt.isolation == Isolation::None.name()
        {
            warnings.push(NO_ISOLATION);
        }
        for warning in warnings {
            if self.told.insert(warning.to_owned()) {
                tracing::warn!("{warning}");
            }
        }
    }
}
