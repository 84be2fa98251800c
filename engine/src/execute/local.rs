//! Running tasks on this machine, each watched by a thread.

use super::lease::Leases;
use super::{Executor, Host, Job, Lease, Offer, Performed, perform};
use crate::plan::{Task, TaskId};
use crate::platform::interrupt;
use crate::{Error, Result, catch_panic};
use foldhash::HashSet;
use pipe_store::Key;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::runtime::{Builder, Runtime};
use tokio::task::{JoinHandle, JoinSet};

const TICK: Duration = Duration::from_millis(100);
/// The longest that a finished task waits to be committed with others.
const GROUP: Duration = Duration::from_millis(250);

pub(crate) struct Local {
    host: Arc<Host>,
    leases: Leases,
    running: JoinSet<Ended>,
    keys: HashSet<Key>,
    commit: Option<JoinHandle<pipe_store::Result<()>>>,
    committed: Instant,
    /// Once one commit has failed so will all, which is worth one message.
    commit_failed: bool,
    perform: fn(&Host, &Job, &Lease) -> Result<Performed>,
    runtime: Runtime,
}

struct Ended {
    number: TaskId,
    key: Key,
    lease: Lease,
    performed: Result<Performed>,
}

impl Local {
    pub fn new(host: Arc<Host>, jobs: Option<u32>) -> Result<Self> {
        let threads = jobs.unwrap_or(0) as usize + 1024;
        let runtime = Builder::new_current_thread()
            .enable_time()
            .max_blocking_threads(threads)
            .build()
            .map_err(broken)?;
        Ok(Self {
            host,
            leases: Leases::new(jobs),
            running: JoinSet::new(),
            keys: HashSet::default(),
            commit: None,
            committed: Instant::now(),
            commit_failed: false,
            perform,
            runtime,
        })
    }

    pub fn lease(&mut self, task: &Task) -> Result<Option<Lease>> {
        let cards = self.host.chosen(task)?.map_or(&[][..], |chosen| &chosen.setup.cards);
        Ok(self.leases.take(&task.resources, cards))
    }

    fn commit_in_background(&mut self) -> Result<()> {
        if let Some(finished) = self.commit.take_if(|commit| commit.is_finished()) {
            let result = self.runtime.block_on(finished).map_err(broken).and_then(|result| Ok(result?));
            self.commit_failed = result.is_err();
            result?;
        }
        let may_commit = self.commit.is_none() && !self.commit_failed && !self.host.replay;
        if may_commit && self.committed.elapsed() > GROUP && self.host.store.is_dirty() {
            let store = self.host.store.clone();
            self.commit = Some(self.runtime.spawn_blocking(move || store.commit()));
            self.committed = Instant::now();
        }
        Ok(())
    }
}

impl Drop for Local {
    /// The runtime waits for its threads, so a panic of the scheduler must first stop their tasks.
    fn drop(&mut self) {
        if std::thread::panicking() {
            interrupt::raise();
        }
    }
}

fn broken(error: impl std::fmt::Display) -> Error {
    Error::failure(format!("a thread of the scheduler failed: {error}"))
}

impl Executor for Local {
    fn admit(&self, task: &Task) -> Result<()> {
        self.leases.admit(&task.resources)
    }

    fn offer(&mut self, number: TaskId, job: &Arc<Job>) -> Result<Offer> {
        let Some(lease) = self.lease(&job.task)? else { return Ok(Offer::NoRoom) };
        if self.keys.contains(&job.key) || !self.host.store.try_lock(job.key)? {
            self.leases.give_back(lease);
            return Ok(Offer::Locked);
        }
        self.keys.insert(job.key);
        let host = self.host.clone();
        let job = job.clone();
        let perform = self.perform;
        let work = move || {
            let performed = catch_panic(|| perform(&host, &job, &lease));
            // The lock on a new result is freed by its commit.
            let awaits_commit = !host.replay && performed.as_ref().is_ok_and(|performed| performed.ran);
            let unlocked = if awaits_commit { Ok(()) } else { host.store.unlock(job.key) };
            Ended { number, key: job.key, lease, performed: unlocked.map_err(Error::from).and(performed) }
        };
        self.running.spawn_blocking_on(work, self.runtime.handle());
        Ok(Offer::Taken)
    }

    fn wait(&mut self) -> Result<Vec<(TaskId, Result<Performed>)>> {
        self.commit_in_background()?;
        let first = self.runtime.block_on(async {
            if self.running.is_empty() {
                tokio::time::sleep(TICK).await;
            }
            tokio::time::timeout(TICK, self.running.join_next()).await.ok().flatten()
        });
        let mut ended = Vec::new();
        for joined in first.into_iter().chain(std::iter::from_fn(|| self.running.try_join_next())) {
            let Ended { number, key, lease, performed } = joined.map_err(broken)?;
            self.keys.remove(&key);
            self.leases.give_back(lease);
            ended.push((number, performed));
        }
        Ok(ended)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Builtins, Cause, Project};
    use pipe_store::{Access, Store};

    #[test]
    fn a_panic_fails_its_job_and_frees_its_key_and_lease() {
        let folder = tempfile::tempdir().unwrap();
        let builtins = Builtins { entries: Vec::new(), probe: |_| Err(String::new()), build: "" };
        let project = Project::find(Some(folder.path()), builtins).unwrap();
        let host =
            Host::new(&project, project.open(Access::Write).unwrap(), &index_vec::IndexVec::new(), None)
                .unwrap();
        let mut local = Local::new(Arc::new(host), Some(1)).unwrap();
        local.perform = |_, job, _| panic!("{} is a slip", job.in_place.len());
        let key = Key::of(&[]);
        let job = Arc::new(Job {
            environment: None,
            resume_from: None,
            sealed: Vec::new(),
            task: Arc::default(),
            key,
            bound: Default::default(),
            in_place: Vec::new(),
        });
        for number in [7, 8].map(TaskId::new) {
            assert!(matches!(local.offer(number, &job).unwrap(), Offer::Taken));
            let (ended, performed) = loop {
                if let Some(ended) = local.wait().unwrap().pop() {
                    break ended;
                }
            };
            let error = performed.err().unwrap();
            assert_eq!((ended, error.cause()), (number, Cause::Failure));
            assert_eq!(error.to_string(), "internal error: 0 is a slip");
            assert!(!Store::open(folder.path(), Access::Write).unwrap().is_running(key).unwrap());
        }
    }
}
