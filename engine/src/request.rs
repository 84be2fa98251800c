//! What a command is asked to do.

use crate::Overrides;
use pipe_builtin::Backend;
use std::path::PathBuf;
use std::time::Duration;

/// A pipeline, and the part of it that is meant.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub file: PathBuf,
    pub overrides: Overrides,
    /// Stages or tasks. With none, the seals and the stages that nothing refers to.
    pub targets: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct RunOptions {
    /// The CPUs to share out. By default, all.
    pub jobs: Option<u32>,
    pub keep_going: bool,
    /// Makes the refusal of a target's task an error.
    pub fresh: bool,
    pub open_holdout: bool,
    /// By default CUDA where it works, else the CPU.
    pub device: Option<Backend>,
    /// The view's folder. By default, `outputs` in the project's.
    pub outputs: Option<PathBuf>,
    /// With some, even none at all, tasks go to Slurm with these extra arguments for `sbatch`.
    pub slurm: Option<Vec<String>>,
    /// The most jobs to have in Slurm's queue, waiting or running. By default, 5,000.
    pub slurm_max_jobs: Option<u32>,
    /// The time between routine calls of `squeue`. By default, 30 seconds.
    pub slurm_poll: Option<Duration>,
    /// Whether a Slurm job runs its task without first checking that its node gives the same probe output.
    pub slurm_skip_probes: bool,
    /// The command line, for the record of the run.
    pub arguments: Vec<String>,
    /// The start of a key whose resume folder the one target starts from. With `last`, each target starts
    /// from that of its own last attempt at another key.
    pub resume_from: Option<String>,
    pub echo: Echo,
    /// Whether the report gives each output's path in the store.
    pub paths: bool,
}

/// How much of what running tasks print becomes [`crate::Event`]s.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Echo {
    #[default]
    Nothing,
    LastLine,
    EveryLine,
}
