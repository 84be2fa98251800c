//! `sbatch`, `squeue` and `scancel`. Nothing here needs `sacct`, which many clusters have off.

use super::allocation;
use super::listing::{FORMAT, Listing};
use crate::{Error, Result};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Output, Stdio};

/// What Slurm's clients say when the controller did not answer. It may have had the request all the same.
const NO_ANSWER: [&str; 7] = [
    "timed out",
    "Zero Bytes were transmitted",
    "Unable to contact slurm controller",
    "Message send failure",
    "Message receive failure",
    "Unexpected missing socket",
    "standby mode",
];
/// Limits that other users' jobs fill too. The last two are what `MaxJobCount` gives.
const SHARED_LIMITS: [&str; 4] = [
    "GrpSubmitJobs",
    "MaxSubmitJobsPerAccount",
    "Unable to create job record",
    "temporarily unable to accept",
];

/// What became of a call of `sbatch`.
pub enum Submission {
    /// The cluster is named only where one was asked for.
    Accepted {
        id: String,
        cluster: Option<String>,
    },
    /// The jobs may or may not be queued.
    Unanswered(Error),
    /// Too many jobs are queued. Unless the limit `is_shared`, they are all the user's own.
    Full {
        error: Error,
        is_shared: bool,
    },
    ArrayTooLong(Error),
    Refused(Error),
}

impl Submission {
    fn of(output: &Output) -> Self {
        if output.status.success() {
            let printed = String::from_utf8_lossy(&output.stdout);
            // A site's wrapper may print more.
            let accepted = printed.lines().rev().find_map(|line| {
                let mut fields = line.trim().split(';');
                let id = fields.next().filter(|id| id.parse::<u64>().is_ok())?;
                Some(Self::Accepted { id: id.to_owned(), cluster: fields.next().map(str::to_owned) })
            });
            return accepted
                .unwrap_or_else(|| Self::Unanswered(Error::failure("`sbatch` printed no job id")));
        }
        let error = failure("sbatch", output);
        let said = error.to_string();
        let says = |texts: &[&str]| texts.iter().any(|text| said.contains(text));
        // One message stands for every accounting limit. Most releases name the limit on the line before it.
        let is_unnamed_limit =
            says(&["job submit limit"]) && !says(&["error: QOS", "error: Assoc", "error: Max"]);
        if output.status.code().is_none() || says(&NO_ANSWER) {
            Self::Unanswered(error)
        } else if says(&["Invalid job array"]) {
            Self::ArrayTooLong(error)
        } else if says(&SHARED_LIMITS) || says(&["MaxSubmitJob"]) || is_unnamed_limit {
            Self::Full { error, is_shared: says(&SHARED_LIMITS) }
        } else {
            Self::Refused(error)
        }
    }
}

pub fn user() -> u32 {
    rustix::process::getuid().as_raw()
}

/// One of Slurm's programs, without the variables that start with any of `unwanted`.
fn client(program: &str, unwanted: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs(allocation::variables_from_outside().filter(|(name, _)| {
        !unwanted.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()))
    }));
    command
}

/// `squeue` or `scancel`, without the user's defaults for them, which could hide a job.
fn client_of(program: &str, clusters: Option<&str>) -> Command {
    let mut command = client(program, &["SQUEUE_", "SCANCEL_", "SLURM_CLUSTERS"]);
    command.args(clusters.map(|names| format!("--clusters={names}")));
    command
}

fn run(command: &mut Command, input: &[u8]) -> Result<Output> {
    // In a group of its own, so that Ctrl-C does not cut a submission short.
    let child =
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let output = child.and_then(|mut child| {
        let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input));
        child.wait_with_output()
    });
    output.map_err(|error| {
        Error::failure(format!("cannot run `{}`: {error}", command.get_program().display()))
            .hint("run pipe on a node of the Slurm cluster")
    })
}

fn failure(program: &str, output: &Output) -> Error {
    match String::from_utf8_lossy(&output.stderr).trim() {
        "" => Error::failure(format!("`{program}` ended with {}", output.status)),
        said => Error::failure(format!("`{program}` failed: {said}")),
    }
}

fn call(command: &mut Command) -> Result<String> {
    let output = run(command, b"")?;
    if !output.status.success() {
        return Err(failure(&command.get_program().to_string_lossy(), &output));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Submits `count` jobs that run `script` in `folder`, under the name `batch`.
pub fn submit(folder: &Path, batch: &str, count: usize, arguments: &[String], script: &[u8]) -> Submission {
    let mut sbatch = client("sbatch", &["SBATCH_ARRAY_INX"]);
    sbatch.env_remove("SBATCH_WAIT").args(["--nodes=1", "--ntasks=1", "--export=ALL"]).args(arguments);
    // Ours come last, since the jobs are found again by their name and output.
    let output = if count == 1 { "0.out" } else { "%a.out" };
    sbatch
        .args(["--parsable", "--no-requeue"])
        .args([format!("--job-name={batch}"), format!("--output={output}"), format!("--error={output}")])
        .args((count > 1).then(|| format!("--array=0-{}", count - 1)));
    run(sbatch.arg("--chdir").arg(folder), script)
        .map_or_else(Submission::Refused, |output| Submission::of(&output))
}

/// With one user, the controller sends only that user's jobs. Every other filter is applied by `squeue` itself,
/// to the jobs of the whole cluster.
fn squeue(clusters: Option<&str>) -> Command {
    let mut squeue = client_of("squeue", clusters);
    squeue.args(["--noheader", "--all"]).arg(format!("--user={}", user()));
    squeue
}

/// Every job of this user that Slurm remembers.
pub fn list(clusters: Option<&str>) -> Result<Listing> {
    let text = call(squeue(clusters).args(["--array", "--states=all"]).arg(format!("--format={FORMAT}")))?;
    Ok(Listing::parse(&text))
}

/// Whether this user has a job in the queue, besides the one that this process runs in.
pub fn has_jobs(clusters: Option<&str>) -> Result<bool> {
    let text = call(squeue(clusters).arg("--format=%A"))?;
    let own = allocation::job_id();
    Ok(text.lines().map(str::trim).any(|id| id.parse::<u64>().is_ok() && Some(id) != own.as_deref()))
}

/// Which jobs to cancel. An id means something only on one cluster, and a batch's name on all.
pub enum Cancel<'a> {
    Ids(&'a [String]),
    Batch(&'a str),
}

pub fn cancel(clusters: Option<&str>, which: Cancel, only_pending: bool) -> Result<()> {
    let scancel = |arguments: &[String]| {
        let mut scancel = client_of("scancel", clusters);
        call(scancel.arg("--quiet").args(only_pending.then_some("--state=PENDING")).args(arguments)).map(drop)
    };
    match which {
        Cancel::Ids(ids) => ids.chunks(4096).try_for_each(scancel),
        Cancel::Batch(name) => scancel(&[format!("--user={}", user()), format!("--name={name}")]),
    }
}
