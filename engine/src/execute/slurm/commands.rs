//! `sbatch`, `squeue` and `scancel`. Nothing here needs `sacct`, which many clusters have off.

use crate::plan::Task;
use crate::{Error, Result};
use foldhash::HashMap;
use itertools::Itertools;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

/// One job as `squeue` lists it.
pub struct Listed {
    pub id: String,
    pub state: String,
    pub reason: String,
}

/// Which job of which batch.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Slot {
    pub batch: String,
    pub index: usize,
}

#[derive(Default)]
pub struct Listing {
    jobs: HashMap<Slot, Listed>,
    /// By batch. The part of an array that was cancelled before it started may stay one row, with a range
    /// or no index.
    remainders: HashMap<String, Listed>,
}

impl Listing {
    /// The job's own row.
    pub fn job(&self, slot: &Slot) -> Option<&Listed> {
        self.jobs.get(slot)
    }

    pub fn job_or_remainder(&self, slot: &Slot) -> Option<&Listed> {
        self.job(slot).or_else(|| self.remainders.get(&slot.batch))
    }

    pub fn has_batch(&self, batch: &str) -> bool {
        self.remainders.contains_key(batch) || self.jobs.keys().any(|slot| slot.batch == batch)
    }
}

/// Reasons for waiting that no amount of it cures.
const HOPELESS: [&str; 9] = [
    "PartitionTimeLimit",
    "PartitionNodeLimit",
    "PartitionConfig",
    "BadConstraints",
    "DependencyNeverSatisfied",
    "InvalidAccount",
    "InvalidQOS",
    "PerJob",
    "launch failed",
];

impl Listed {
    /// Why Slurm ended it, if it did.
    pub fn stopped(&self) -> Option<&'static str> {
        Some(match self.state.as_str() {
            "CANCELLED" | "REVOKED" => "was cancelled",
            "TIMEOUT" | "DEADLINE" => "timed out",
            "NODE_FAIL" | "BOOT_FAIL" => "lost its node",
            "OUT_OF_MEMORY" => "ran out of memory; raise `memory` in `resources`",
            "PREEMPTED" => "was preempted",
            _ => return None,
        })
    }

    pub fn has_ended(&self) -> bool {
        self.stopped().is_some() || matches!(self.state.as_str(), "COMPLETED" | "FAILED" | "SPECIAL_EXIT")
    }

    pub fn is_hopeless(&self) -> bool {
        self.state == "PENDING" && HOPELESS.iter().any(|reason| self.reason.contains(reason))
    }
}

fn call(command: &mut Command, input: &[u8]) -> Result<String> {
    let name = command.get_program().display().to_string();
    // In a group of its own, so that Ctrl-C does not cut a submission short.
    let child =
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let output = child.and_then(|mut child| {
        let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input));
        child.wait_with_output()
    });
    let unstarted = |error| {
        Error::failure(format!("cannot run `{name}`: {error}"))
            .hint("run pipe on a node of the Slurm cluster")
    };
    let output = output.map_err(unstarted)?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => Err(Error::failure(format!(
            "`{name}` failed: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        ))),
    }
}

/// What `sbatch` is asked for a task. One that asks for every CPU gets `all_cpus`, or else a whole node.
pub fn request(task: &Task, all_cpus: Option<u32>, least_gpus: u32) -> Vec<String> {
    let asked = &task.resources;
    let gpus = asked.gpus.max(least_gpus);
    let mut options = vec![
        asked.cpus.or(all_cpus).map_or("--exclusive".to_owned(), |cpus| format!("--cpus-per-task={cpus}")),
    ];
    options.extend((asked.memory > 0).then(|| format!("--mem={}M", asked.memory.div_ceil(1 << 20))));
    options.extend((gpus > 0).then(|| format!("--gres=gpu:{gpus}")));
    options.extend(task.timeout.map(|seconds| format!("--time={}", (seconds / 60.0).ceil().max(1.0))));
    for (name, value) in &asked.slurm {
        let name = name.replace('_', "-");
        options.extend(match value.as_str() {
            "true" => Some(format!("--{name}")),
            "false" => None,
            _ => Some(format!("--{name}={value}")),
        });
    }
    options
}

/// Submits `count` jobs that run `script` in `folder`, under the name `batch`.
pub fn submit(folder: &Path, batch: &str, count: usize, options: &[String], script: &[u8]) -> Result<()> {
    let mut sbatch = Command::new("sbatch");
    // Ours come last, since the jobs are found again by their name and output.
    sbatch
        .args(["--nodes=1", "--ntasks=1", "--export=ALL"])
        .args(options)
        .arg("--no-requeue")
        .arg(format!("--job-name={batch}"));
    match count {
        1 => sbatch.arg("--output=0.out"),
        _ => sbatch.arg("--output=%a.out").arg(format!("--array=0-{}", count - 1)),
    };
    call(sbatch.arg("--chdir").arg(folder), script).map(drop)
}

/// Every job of these batches that Slurm remembers.
pub fn list<'a>(batches: impl Iterator<Item = &'a String>) -> Result<Listing> {
    let mut squeue = Command::new("squeue");
    // A user's own defaults for `squeue` could hide a job.
    squeue
        .env_clear()
        .envs(std::env::vars_os().filter(|(name, _)| !name.as_encoded_bytes().starts_with(b"SQUEUE_")));
    squeue.args(["--noheader", "--all", "--array", "--states=all", "--format=%j|%K|%i|%T|%r"]);
    let text = call(squeue.arg(format!("--name={}", batches.unique().join(","))), b"")?;
    let mut listing = Listing::default();
    for (batch, index, id, state, reason) in
        text.lines().filter_map(|line| line.trim().splitn(5, '|').collect_tuple())
    {
        let listed = Listed { id: id.to_owned(), state: state.to_owned(), reason: reason.to_owned() };
        let batch = batch.to_owned();
        match index.parse() {
            Ok(index) => listing.jobs.insert(Slot { batch, index }, listed),
            Err(_) if id.contains('_') || listed.stopped().is_some() => {
                listing.remainders.insert(batch, listed)
            }
            Err(_) => listing.jobs.insert(Slot { batch, index: 0 }, listed),
        };
    }
    Ok(listing)
}

pub fn cancel(ids: &[&str], only_pending: bool) -> Result<()> {
    let cancel = |ids: &[&str]| {
        call(
            Command::new("scancel").arg("--quiet").args(only_pending.then_some("--state=PENDING")).args(ids),
            b"",
        )
    };
    ids.chunks(4096).try_for_each(|ids| cancel(ids).map(drop))
}
