//! Running tasks as Slurm jobs, over a store that the nodes share.
//!
//! A job takes its key's lock and records its own result, so the store alone says what succeeded. Slurm
//! is asked only whether a job is still alive, and why not. No decision compares two machines' clocks.

mod batch;
mod commands;

pub use batch::{JOB_COMMAND, run_job};

use super::{Executor, Host, Job, Local, Offer, Performed, stored_result};
use crate::linux::interrupt;
use crate::plan::{Sources, Task, TaskId};
use crate::{Cause, Error, Result, RunOptions};
use batch::Setting;
use commands::{Listed, Listing, Slot};
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use pipe_builtin::Backend;
use pipe_store::{Key, remove};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Slurm's default `MaxArraySize` allows this many. It is halved where a cluster refuses it.
const ARRAY: usize = 1000;
/// Polls come this far apart: sooner after a change, later as nothing happens.
const POLL: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(10)];
/// How long a job's files may take to show here. NFS caches a folder's entries for up to a minute.
const LAG: Duration = Duration::from_secs(90);
/// How long Slurm may fail to answer before the run gives up. The jobs go on.
const OUTAGE: Duration = Duration::from_secs(300);

type Ended = Vec<(TaskId, Result<Performed>)>;

struct Ticket {
    number: TaskId,
    job: Arc<Job>,
    retries: u32,
}

struct Watched {
    ticket: Ticket,
    slot: Slot,
    /// When it was first seen to have ended with nothing to show.
    silent: Option<Instant>,
}

/// What is to become of the jobs that have not started.
#[derive(Clone, Copy, PartialEq)]
enum Unstarted {
    Wanted,
    ToCancel,
    Cancelled,
}

pub(crate) struct Slurm {
    host: Arc<Host>,
    /// Seals are judged in the driver.
    local: Local,
    setting: Setting,
    options: RunOptions,
    root: PathBuf,
    array: usize,
    unsent: Vec<Ticket>,
    watched: Vec<Watched>,
    /// The live jobs of earlier drivers. `None` until they are first needed.
    inherited: Option<HashMap<Key, Slot>>,
    /// The batches that this driver sent, and is to remove.
    own: HashSet<String>,
    unstarted: Unstarted,
    /// The reasons for waiting, and the jobs' warnings, that the user has been told of.
    told: HashSet<String>,
    changed: Instant,
    polled: Instant,
    answered: Instant,
}

impl Slurm {
    pub fn new(host: Arc<Host>, sources: &Sources, options: &RunOptions) -> Result<Self> {
        let store = host.store.root().to_owned();
        let now = Instant::now();
        Ok(Self {
            local: Local::new(host.clone(), None)?,
            root: store.join("slurm"),
            setting: Setting {
                project: host.project.clone(),
                store,
                environments: host.environments.folder.clone(),
                sources: sources.to_vec(),
                device: options.device,
                tested_backends: host.devices.tested().to_vec(),
            },
            options: options.clone(),
            array: ARRAY,
            changed: now,
            polled: now,
            answered: now,
            host,
            unsent: Vec::new(),
            watched: Vec::new(),
            inherited: None,
            own: HashSet::default(),
            unstarted: Unstarted::Wanted,
            told: HashSet::default(),
        })
    }

    fn is_withdrawn(&self) -> bool {
        self.unstarted != Unstarted::Wanted
    }

    /// Finds the jobs that earlier drivers left alive, and drops the batches that have none.
    fn inherit(&self) -> Result<HashMap<Key, Slot>> {
        let batches = batch::existing(&self.root);
        let mut live = HashMap::default();
        let was_sent: Vec<bool> =
            batches.iter().map(|(name, _)| self.root.join(name).join("sent").exists()).collect();
        let listing = if batches.is_empty() {
            Listing::default()
        } else {
            commands::list(batches.iter().map(|(name, _)| name))?
        };
        for ((name, keys), was_sent) in batches.into_iter().zip(was_sent) {
            for (index, key) in keys.into_iter().enumerate() {
                let slot = Slot { batch: name.clone(), index };
                if listing.job(&slot).is_some_and(|listed| !listed.has_ended()) {
                    live.insert(key, slot);
                }
            }
            // While Slurm remembers a job, its own driver may yet ask why it failed.
            if was_sent && !listing.has_batch(&name) {
                let _ = remove(&self.root.join(&name));
            }
        }
        Ok(live)
    }

    /// Submits what waits, with one array for all that ask the same.
    fn send(&mut self, ended: &mut Ended) -> Result<()> {
        if self.inherited.is_none() {
            self.inherited = Some(self.inherit()?);
        }
        let mut groups = indexmap::IndexMap::<Vec<String>, Vec<Ticket>>::new();
        for ticket in std::mem::take(&mut self.unsent) {
            if let Some(slot) = self.inherited.as_mut().and_then(|live| live.remove(&ticket.job.key)) {
                tracing::info!("taking up {}, which is already on the cluster", ticket.job.task.name);
                self.watched.push(Watched { ticket, slot, silent: None });
            } else if let Err(error) = self.host.store.fetch(ticket.job.stored_inputs()) {
                ended.push((ticket.number, Err(error.into())));
            } else if let Err(error) = self.host.built(&ticket.job) {
                // The driver builds, since nodes are often offline.
                ended.push((ticket.number, Err(error)));
            } else {
                let on_cuda = ticket.job.task.is_tensor() && self.options.device == Some(Backend::Cuda);
                let mut request = commands::request(&ticket.job.task, self.options.jobs, on_cuda.into());
                request.extend(self.options.slurm.iter().flatten().cloned());
                groups.entry(request).or_default().push(ticket);
            }
        }
        // The nodes see only what is committed.
        self.host.store.commit()?;
        for (request, mut tickets) in groups {
            while !tickets.is_empty() {
                let count = tickets.len().min(self.array);
                let name = batch::create(
                    &self.root,
                    &self.setting,
                    tickets[..count].iter().map(|ticket| &*ticket.job),
                )?;
                let folder = self.root.join(&name);
                let sent = commands::submit(&folder, &name, count, &request, &batch::script(&folder)?);
                if sent.is_ok() {
                    let _ = std::fs::write(folder.join("sent"), "");
                } else {
                    let _ = remove(&folder);
                }
                match sent {
                    Err(error) if count > 1 && error.to_string().contains("Invalid job array") => {
                        self.array = count / 2
                    }
                    Err(error) => {
                        ended.extend(tickets.drain(..).map(|ticket| (ticket.number, Err(error.clone()))))
                    }
                    Ok(()) => {
                        let watch = |(index, ticket)| Watched {
                            ticket,
                            slot: Slot { batch: name.clone(), index },
                            silent: None,
                        };
                        self.watched.extend(tickets.drain(..count).enumerate().map(watch));
                        self.own.insert(name);
                    }
                }
            }
        }
        self.changed = Instant::now();
        self.answered = self.changed;
        Ok(())
    }

    fn poll(&mut self, ended: &mut Ended) -> Result<()> {
        self.polled = Instant::now();
        let listing = match commands::list(self.watched.iter().map(|watched| &watched.slot.batch)) {
            Ok(listing) => listing,
            Err(error) if self.answered.elapsed() < OUTAGE && !interrupt::is_raised() => {
                tracing::warn!("{error}; trying again");
                self.polled += POLL[1];
                return Ok(());
            }
            Err(error) => {
                let error = error.hint("the jobs go on; run pipe again to take them up");
                ended.extend(
                    self.watched.drain(..).map(|watched| (watched.ticket.number, Err(error.clone()))),
                );
                self.own.clear();
                return Ok(());
            }
        };
        self.answered = Instant::now();
        let ids = |wanted: &dyn Fn(&Listed) -> bool| {
            self.watched
                .iter()
                .filter_map(|w| listing.job(&w.slot))
                .filter(|job| wanted(job))
                .map(|job| job.id.as_str())
                .collect_vec()
        };
        if interrupt::is_raised() {
            let cancelled = commands::cancel(&ids(&|job| !job.has_ended()), false);
            let interrupted = || Err(Error::new(Cause::Interrupted, "it was interrupted"));
            ended.extend(self.watched.drain(..).map(|watched| (watched.ticket.number, interrupted())));
            return cancelled;
        }
        let withdraws = self.unstarted == Unstarted::ToCancel;
        if let Err(error) =
            commands::cancel(&ids(&|job| job.is_hopeless() || withdraws && job.state == "PENDING"), true)
        {
            tracing::warn!("{error}");
        }
        if withdraws {
            self.unstarted = Unstarted::Cancelled;
        }

        for mut watched in std::mem::take(&mut self.watched) {
            let listed = listing.job_or_remainder(&watched.slot);
            let Some(outcome) = self.outcome(&mut watched, listed) else {
                self.watched.push(watched);
                continue;
            };
            self.changed = Instant::now();
            let Watched { mut ticket, .. } = watched;
            let may_retry =
                ticket.retries > 0 && !self.is_withdrawn() && !listed.is_some_and(Listed::is_hopeless);
            match outcome {
                Err(error) if error.cause() == Cause::Failure && may_retry => {
                    tracing::warn!(
                        "{} failed ({}); retrying",
                        ticket.job.task.name,
                        error.to_string().lines().next().unwrap_or_default()
                    );
                    ticket.retries -= 1;
                    // The job must know which attempt is its last.
                    Arc::make_mut(&mut Arc::make_mut(&mut ticket.job).task).retries = ticket.retries;
                    self.unsent.push(ticket);
                }
                outcome => ended.push((ticket.number, outcome)),
            }
        }
        let busy: HashSet<&String> = self.watched.iter().map(|watched| &watched.slot.batch).collect();
        self.own.retain(|name| busy.contains(name) || remove(&self.root.join(name)).is_err());
        Ok(())
    }

    /// Logs the warnings of a job that succeeded, which would otherwise go with its batch. Every job of an
    /// array may give the same one.
    fn repeat_warnings(&mut self, output: &str) {
        for warning in output.lines().filter_map(|line| line.trim_start().strip_prefix("WARN ")) {
            if self.told.insert(warning.to_owned()) {
                tracing::warn!("{warning}");
            }
        }
    }

    /// `None` while there is more to wait for.
    fn outcome(&mut self, watched: &mut Watched, listed: Option<&Listed>) -> Option<Result<Performed>> {
        let folder = self.root.join(&watched.slot.batch);
        let index = watched.slot.index;
        let job = &watched.ticket.job;
        if let Some(job) = listed.filter(|job| job.is_hopeless()) {
            let error = Error::failure(format!("Slurm can never start job {}: {}", job.id, job.reason));
            return Some(Err(
                error.hint("ask for less in `resources` and `timeout`, or for another partition")
            ));
        } else if let Some(waiting) = listed.filter(|job| !job.has_ended() && job.state != "COMPLETING") {
            let usual = ["None", "Priority", "Resources"].contains(&waiting.reason.as_str());
            if waiting.state == "PENDING" && !usual && self.told.insert(waiting.reason.clone()) {
                tracing::info!("{} waits on Slurm: {}", job.task.name, waiting.reason);
            }
            return None;
        }
        let output = batch::output(&folder, index);
        if let Some(result) = stored_result(&self.host.store, &self.host.ledger, job.key).transpose() {
            self.repeat_warnings(output.as_deref().unwrap_or_default());
            return Some(result.map(|outcome| Performed { outcome, ran: true }));
        }
        let id = listed.map_or("its Slurm job".to_owned(), |job| format!("Slurm job {}", job.id));
        match listed.and_then(|job| Some((job.stopped()?, &job.state))) {
            Some((_, state)) if state == "CANCELLED" && self.is_withdrawn() => {
                return Some(Err(withdrawn()));
            }
            Some((why, state)) => return Some(Err(Error::failure(format!("{id} {why} ({state})")))),
            None => {}
        }
        let patient = watched.silent.get_or_insert_with(Instant::now).elapsed() < LAG;
        match (batch::failure(&folder, index), listed.map(|job| job.state.as_str())) {
            // Slurm has yet to say whether it stopped the job.
            (_, Some("COMPLETING")) if patient => None,
            (Some(error), _) if error.cause() == Cause::Interrupted => {
                Some(Err(Error::failure(format!("{id} was stopped by a signal"))))
            }
            (Some(error), _) => Some(Err(error)),
            (None, None) if self.is_withdrawn() => Some(Err(withdrawn())),
            (None, state) if patient && (state != Some("FAILED") || output.is_none()) => None,
            (None, state) => {
                let said = output
                    .iter()
                    .flat_map(|text| text.lines())
                    .tail(10)
                    .map(|line| format!("\n  {line}"))
                    .join("");
                let error = Error::failure(format!(
                    "{id} ended ({}) and recorded nothing{said}",
                    state.unwrap_or("unknown to Slurm")
                ));
                Some(Err(error.hint(
                    "the store, the project and the pipe program must lie at the same paths on every node",
                )))
            }
        }
    }
}

fn withdrawn() -> Error {
    Error::new(Cause::Interrupted, "it was withdrawn")
}

impl Executor for Slurm {
    /// The cluster judges what it can give.
    fn admit(&self, _: &Task) -> Result<()> {
        Ok(())
    }

    fn offer(&mut self, number: TaskId, job: &Arc<Job>) -> Result<Offer> {
        if job.task.is_seal() || job.task.is_summary() {
            return self.local.offer(number, job);
        }
        self.unsent.push(Ticket { number, job: job.clone(), retries: job.task.retries });
        Ok(Offer::Taken)
    }

    fn withdraw(&mut self) {
        if !self.is_withdrawn() {
            self.unstarted = Unstarted::ToCancel;
        }
    }

    fn wait(&mut self) -> Result<Ended> {
        let mut ended = Vec::new();
        if self.is_withdrawn() {
            ended.extend(self.unsent.drain(..).map(|ticket| (ticket.number, Err(withdrawn()))));
        } else if !self.unsent.is_empty() {
            let numbers = self.unsent.iter().map(|ticket| ticket.number).collect_vec();
            if let Err(error) = self.send(&mut ended) {
                let settled: HashSet<TaskId> = ended
                    .iter()
                    .map(|end| end.0)
                    .chain(self.watched.iter().map(|w| w.ticket.number))
                    .collect();
                ended.extend(
                    numbers
                        .into_iter()
                        .filter(|number| !settled.contains(number))
                        .map(|number| (number, Err(error.clone()))),
                );
                self.unsent.clear();
            }
        }
        ended.extend(self.local.wait()?);
        // A long listing is a load on the controller, so it is asked for less often.
        let pause = (self.changed.elapsed() / 8)
            .max(Duration::from_millis(2 * self.watched.len() as u64))
            .clamp(POLL[0], POLL[1]);
        if !self.watched.is_empty()
            && (self.polled.elapsed() > pause || interrupt::is_raised())
            && let Err(error) = self.poll(&mut ended)
        {
            tracing::warn!("{error}");
        }
        Ok(ended)
    }
}
