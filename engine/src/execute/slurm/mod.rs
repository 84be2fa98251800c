//! Running tasks as Slurm jobs, over a store that the nodes share.
//!
//! A job takes its key's lock and records its own result, so the store alone says what succeeded. Slurm
//! is asked only whether a job is still alive, and why not. No decision compares two machines' clocks.

pub(super) mod allocation;
mod batch;
mod commands;
mod inherit;
mod listing;
mod node;
mod pace;
mod probes;
mod request;
mod room;
mod submit;
mod tracked;
mod watch;

pub(crate) use batch::queued_jobs;
pub use node::{JOB_COMMAND, run_job};

use super::{Executor, Host, Isolation, Job, Local, Offer, Performed, local_result};
use crate::plan::{Sources, Task, TaskId};
use crate::platform::interrupt;
use crate::{Cause, Error, Result, RunOptions};
use batch::Setting;
use foldhash::HashMap;
use inherit::Inherited;
use pipe_store::Key;
use request::Request;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};
use submit::Backlog;
use tracked::Verdict;
use watch::Watch;

/// How long a job's files may take to show here. NFS caches a folder's entries for up to a minute.
const LAG: Duration = Duration::from_secs(90);
/// How often a job is submitted again at no cost to its `retries`, because its task never got to start.
const RESUBMISSIONS: u32 = 3;

type Ended = Vec<(TaskId, Result<Performed>)>;

/// A job that was taken. Until it ends, it is in exactly one of the executor's lists.
struct Ticket {
    number: TaskId,
    /// Its task's `retries` are those that are left.
    job: Arc<Job>,
    request: Rc<Request>,
    resubmissions: u32,
}

pub(crate) struct Slurm {
    host: Arc<Host>,
    /// Seals are judged in the driver.
    local: Local,
    options: RunOptions,
    /// Those that were just taken, or are to be tried again.
    fresh: Vec<Ticket>,
    /// Those whose key another run holds. A job would only wait for it, and hold its node meanwhile.
    locked: Vec<Ticket>,
    backlog: Backlog,
    watch: Watch,
    /// The live jobs of earlier runs. `None` until they are first needed.
    inherited: Option<HashMap<Key, Inherited>>,
    unchecked: probes::Unchecked,
    is_withdrawn: bool,
}

impl Slurm {
    pub fn new(host: Arc<Host>, sources: &Sources, options: &RunOptions) -> Result<Self> {
        let setting = Setting {
            project: host.project.clone(),
            store: host.store.root().to_owned(),
            environments: host.environments.folder.clone(),
            sources: sources.to_vec(),
            device: options.device,
            tested_backends: host.devices.tested().to_vec(),
            unchecked_probes: Vec::new(),
            isolation: Isolation::wanted(),
        };
        let routine =
            options.slurm_poll.map_or(pace::ROUTINE, |interval| interval.clamp(pace::GAP, pace::LONGEST));
        Ok(Self {
            local: Local::new(host.clone(), None)?,
            host,
            options: options.clone(),
            fresh: Vec::new(),
            locked: Vec::new(),
            backlog: Backlog::new(setting, options.slurm_max_jobs, routine),
            watch: Watch::new(routine),
            inherited: None,
            unchecked: probes::Unchecked::new(options.slurm_skip_probes),
            is_withdrawn: false,
        })
    }

    /// Moves each fresh job on, and sees that the nodes will find what it needs.
    fn sort_fresh(&mut self, ended: &mut Ended) {
        let mut ready = Vec::new();
        for ticket in std::mem::take(&mut self.fresh) {
            match self.next_step(&ticket.job) {
                Ok(Step::TakeUp(inherited)) => self.take_up(inherited, ticket),
                Ok(Step::AwaitLock) => self.locked.push(ticket),
                Ok(Step::Reuse(performed)) => ended.push((ticket.number, Ok(performed))),
                Ok(Step::Submit) => ready.push(ticket),
                Err(error) => ended.push((ticket.number, Err(error))),
            }
        }
        if ready.is_empty() {
            return;
        }
        self.backlog.setting.unchecked_probes = self.unchecked.commands();
        // The nodes see only what is committed.
        match self.host.store.commit().map_err(Error::from) {
            Ok(()) => ready.into_iter().for_each(|ticket| self.backlog.push(ticket)),
            Err(error) => ended.extend(ready.into_iter().map(|ticket| (ticket.number, Err(error.clone())))),
        }
    }

    fn take_up(&mut self, inherited: Inherited, ticket: Ticket) {
        let name = &ticket.job.task.name;
        let is_outdated = !inherited.matches(&ticket, &self.unchecked.commands());
        if is_outdated {
            tracing::warn!(
                "{name} is already on the cluster, with an earlier run's settings. If it has started, or that run is \
                 alive, it keeps them; otherwise it is submitted again"
            );
        } else {
            tracing::info!("reattaching to {name}, which is already on the cluster");
        }
        self.watch.take_up(&self.host, inherited, ticket, is_outdated);
    }

    fn next_step(&mut self, job: &Job) -> Result<Step> {
        let host = &*self.host;
        let inherited = match &mut self.inherited {
            Some(inherited) => inherited,
            unread => unread.insert(inherit::live_jobs(host)?),
        };
        if let Some(inherited) = inherited.remove(&job.key) {
            self.unchecked.learn(host, job)?;
            return Ok(Step::TakeUp(inherited));
        }
        if host.store.is_running(job.key)? {
            return Ok(Step::AwaitLock);
        }
        if let Some(outcome) = local_result(&host.store, &host.ledger, job.key)? {
            return Ok(Step::Reuse(Performed { outcome, ran: false }));
        }
        host.store.fetch(job.stored_inputs())?;
        // The driver builds, since nodes are often offline.
        host.built(job)?;
        self.unchecked.learn(host, job)?;
        Ok(Step::Submit)
    }

    /// Ends a job that is over, or has it submitted again.
    fn conclude(&mut self, mut ticket: Ticket, verdict: Verdict, ended: &mut Ended) {
        let may_resubmit = ticket.resubmissions < RESUBMISSIONS;
        let error = match verdict {
            Verdict::Done(performed) => return ended.push((ticket.number, Ok(performed))),
            Verdict::NeverQueued(_) | Verdict::NotOurs(_) if may_resubmit => return self.resubmit(ticket),
            Verdict::Differs(number, error) => {
                match self.unchecked.is_volatile(&self.host, &ticket.job, number) {
                    Ok(true) if may_resubmit => return self.resubmit(ticket),
                    Ok(_) => error,
                    Err(changed) => return ended.push((ticket.number, Err(changed))),
                }
            }
            Verdict::Hopeless(error) | Verdict::NeverQueued(error) | Verdict::NotOurs(error) => {
                return ended.push((ticket.number, Err(error)));
            }
            Verdict::Failed(error) => error,
        };
        if error.cause() != Cause::Failure || ticket.job.task.retries == 0 || self.is_withdrawn {
            return ended.push((ticket.number, Err(error)));
        }
        let message = error.to_string();
        tracing::warn!(
            "{} failed ({}); retrying",
            ticket.job.task.name,
            message.lines().next().unwrap_or_default()
        );
        // The job must know which attempt is its last.
        Arc::make_mut(&mut Arc::make_mut(&mut ticket.job).task).retries -= 1;
        self.fresh.push(ticket);
    }

    fn resubmit(&mut self, ticket: Ticket) {
        self.fresh.push(Ticket { resubmissions: ticket.resubmissions + 1, ..ticket });
    }
}

enum Step {
    TakeUp(Inherited),
    AwaitLock,
    Reuse(Performed),
    Submit,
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
        let request = Rc::new(Request::new(&job.task, &self.options, |name| std::env::var(name).ok()));
        self.fresh.push(Ticket { number, job: job.clone(), request, resubmissions: 0 });
        Ok(Offer::Taken)
    }

    fn withdraw(&mut self) {
        if !std::mem::replace(&mut self.is_withdrawn, true) && !interrupt::is_raised() {
            self.watch.take_charge(&self.host);
            // `wait` ends whatever is fresh.
            self.fresh.extend(self.watch.withdraw());
        }
    }

    fn wait(&mut self) -> Result<Ended> {
        // First, so that its error cannot lose the end of a job on the cluster.
        let mut ended = self.local.wait()?;
        if interrupt::is_raised() {
            self.watch.take_charge(&self.host);
            let interrupted = || Err(Error::new(Cause::Interrupted, "it was interrupted"));
            ended.extend(self.watch.abandon().into_iter().map(|ticket| (ticket.number, interrupted())));
        }
        let looks = self.watch.pace.looks(Instant::now(), self.watch.batch_count() + self.locked.len());
        if self.is_withdrawn || interrupt::is_raised() {
            let unsent = self.fresh.drain(..).chain(self.locked.drain(..)).chain(self.backlog.drain());
            ended.extend(unsent.map(|ticket| (ticket.number, Err(withdrawn()))));
        } else {
            if looks {
                self.fresh.append(&mut self.locked);
            }
            self.sort_fresh(&mut ended);
            self.backlog.send(&self.host.store, &mut self.watch, &mut ended);
        }
        for (ticket, verdict) in self.watch.advance(&self.host, looks, self.is_withdrawn) {
            self.conclude(ticket, verdict, &mut ended);
        }
        Ok(ended)
    }

    fn has_begun(&self, number: TaskId) -> bool {
        self.watch.has_begun(number)
    }

    fn glance_interval(&self) -> Duration {
        Duration::from_secs(1)
    }
}
