//! Executing one task: its work folder, its isolation, its process and its receipt.

mod activation;
mod attempt;
pub(crate) mod bash;
mod borrow;
mod builtin;
mod drift;
mod environment;
mod harvest;
mod hint;
mod isolation;
mod lease;
mod local;
mod lost;
mod mask;
mod result;
mod shared;
mod slurm;
mod temporary;
mod tensor;
mod world;

pub(crate) use attempt::{Session, shell};
pub(crate) use builtin::PROGRESS;
pub use builtin::{BUILTIN_COMMAND, run_builtin};
pub(crate) use isolation::Isolation;
pub(crate) use lease::Lease;
pub(crate) use local::Local;
pub(crate) use result::{Performed, is_retracted, local_result, perform, stored_result};
pub use slurm::{JOB_COMMAND, run_job};
pub(crate) use slurm::{Slurm, queued_jobs};
pub(crate) use temporary::replay_folder;
pub(crate) use world::position;

pub(crate) use crate::bind::Job;
use crate::device::{Chosen, Devices, cpu};
use crate::environment::{Cache, Kind};
use crate::plan::{Location, Sources, Task, TaskId};
use crate::{Builtins, Project, Result};
use pipe_builtin::{Backend, Device};
use pipe_store::{Ledger, Store};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// What all the tasks of one command share.
pub(crate) struct Host {
    pub store: Arc<Store>,
    pub ledger: Ledger,
    pub project: PathBuf,
    /// The real paths that tasks may not see, besides the project.
    pub hidden: Vec<PathBuf>,
    pub builtins: Builtins,
    /// Whether tasks are replayed: they run though they have results, and record none.
    pub replay: bool,
    /// Whether a task that fails here will be sent again, so that this is not its last attempt.
    driver_retries: bool,
    /// `None` takes CUDA if it works.
    wanted: Option<Backend>,
    devices: Devices,
    chosen: OnceLock<Result<Chosen>>,
    isolation: OnceLock<Result<Isolation>>,
    bash: OnceLock<Result<()>>,
    pub environments: Cache,
    undeclared: activation::Undeclared,
    /// `None` on a Slurm node, which compares every probe itself.
    drifts: Option<drift::Drifts>,
    stat_caches: borrow::StatCaches,
    lost_paths: lost::LostPaths,
}

impl Host {
    /// A back end that was asked for by name is opened now.
    pub fn new(
        project: &Project,
        store: Arc<Store>,
        sources: &Sources,
        wanted: Option<Backend>,
    ) -> Result<Self> {
        let paths = sources.iter().filter_map(|source| match &source.place {
            Location::Path { path, .. } => Some(project.root.join(path)),
            _ => None,
        });
        let environments = Cache::new(project, store.clone());
        let hidden = paths
            .chain(environments.apart())
            .chain([project.store.clone(), store.root().to_owned()])
            .filter_map(|path| path.canonicalize().ok());
        let host = Self {
            hidden: hidden.collect(),
            ledger: store.ledger()?,
            devices: Devices::new(project, Some(store.root())),
            store,
            project: project.root.clone(),
            builtins: project.builtins.clone(),
            replay: false,
            driver_retries: false,
            wanted,
            chosen: OnceLock::new(),
            isolation: OnceLock::new(),
            bash: OnceLock::new(),
            environments,
            undeclared: activation::Undeclared::default(),
            drifts: Some(drift::Drifts::new()),
            stat_caches: borrow::StatCaches::default(),
            lost_paths: lost::LostPaths::default(),
        };
        if wanted.is_some_and(|backend| backend != Backend::Cpu) {
            host.tensor_device()?;
        }
        Ok(host)
    }

    fn tensor_device(&self) -> Result<&Chosen> {
        self.chosen.get_or_init(|| self.devices.choose(self.wanted)).as_ref().map_err(Clone::clone)
    }

    /// `None` for a task that is no tensor built-in.
    fn chosen(&self, task: &Task) -> Result<Option<&Chosen>> {
        task.is_tensor().then(|| self.tensor_device()).transpose()
    }

    /// `None` unless the task is a tensor built-in on a GPU that has passed its test.
    fn tested_gpu(&self, task: &Task) -> Result<Option<&Chosen>> {
        Ok(self.chosen(task)?.filter(|chosen| chosen.is_tested()))
    }

    pub fn device(&self, task: &Task) -> Result<Device> {
        Ok(self.chosen(task)?.map_or_else(cpu, |chosen| chosen.setup.device.clone()))
    }

    fn isolation(&self, job: &Job) -> Result<Isolation> {
        if job.environment.as_ref().is_some_and(|environment| environment.kind == Kind::Image) {
            Ok(Isolation::Container)
        } else if job.task.sandbox {
            self.isolation.get_or_init(|| Isolation::choose(self)).clone()
        } else {
            Ok(Isolation::None)
        }
    }
}

/// What an executor makes of a job that it is offered.
pub(crate) enum Offer {
    Taken,
    /// What it asks for is in use.
    NoRoom,
    /// Another run is executing its key.
    Locked,
}

/// Where tasks run. Every executor keeps these promises, and `tests/executors.rs` holds each one to them.
///
/// - **Ending.** A job that is taken comes back from [`Executor::wait`] exactly once, whatever goes wrong with it.
/// - **Locking.** A task runs only under its key's lock, and only if the key has no result once the lock is held.
///   A result that another run recorded comes back with `ran` false.
/// - **Retries.** A failed task is attempted `retries` more times, each with its whole `timeout` and with the same
///   resume folder. `may_fail` applies to the last attempt alone. An interrupted task is not retried.
/// - **Committing.** The process that ran a task records it, and holds the lock until the result is durable. A
///   result that comes back can be read through the store at once; the caller's last commit makes it durable if it
///   is not yet. An attempt that fails leaves no result.
/// - **Cancelling.** After [`Executor::withdraw`], tasks that are running finish and are recorded. After an
///   interrupt they are stopped, and record nothing.
pub(crate) trait Executor {
    /// Refuses a task that could never run here.
    fn admit(&self, task: &Task) -> Result<()>;

    fn offer(&mut self, number: TaskId, job: &Arc<Job>) -> Result<Offer>;

    /// Gives up the jobs that were taken and have not started. Each ends as interrupted.
    fn withdraw(&mut self) {}

    /// Gives the jobs that have ended, after a short wait at most. Once a stop has been asked for,
    /// every job ends soon.
    fn wait(&mut self) -> Result<Vec<(TaskId, Result<Performed>)>>;

    /// Whether a job that was taken may have a work folder by now.
    fn has_begun(&self, _: TaskId) -> bool {
        true
    }

    /// How often the work folders of its jobs may be read, to show their progress.
    fn glance_interval(&self) -> Duration {
        Duration::from_millis(100)
    }
}
