//! A batch's folder under `slurm/` in the store, and the job that reads it on a node.
//!
//! The driver writes `setting`, each job as `N.job`, and last `keys`, all before it submits. So a driver
//! that starts later finds every job that could be queued. A job that fails leaves its reason in `N.failed`.

use crate::execute::{Host, Job, Lease, perform};
use crate::linux::{interrupt, machine};
use crate::plan::Source;
use crate::{Builtins, Cause, Error, Project, Result};
use pipe_builtin::Backend;
use pipe_store::{Access, AtPath, Key};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The hidden command of a Slurm job.
pub const JOB_COMMAND: &str = "__job";

/// What all the jobs of a run share.
#[derive(Serialize, Deserialize)]
pub struct Setting {
    pub project: PathBuf,
    pub store: PathBuf,
    /// Where the driver built them.
    pub environments: PathBuf,
    pub sources: index_vec::IndexVec<crate::plan::SourceId, Source>,
    pub device: Option<Backend>,
    #[serde(default)]
    pub tested_backends: Vec<Backend>,
}

fn write(path: &Path, value: &impl Serialize) -> Result<()> {
    let draft = path.with_added_extension("new");
    let written = serde_json::to_vec(value).map_err(Into::into).and_then(|bytes| fs::write(&draft, bytes));
    Ok(written.and_then(|()| fs::rename(&draft, path)).at("write", path)?)
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    Ok(fs::read(path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)).at("read", path)?)
}

/// Makes a batch's folder under `root`, and gives its name.
pub fn create<'a>(root: &Path, setting: &Setting, jobs: impl Iterator<Item = &'a Job>) -> Result<String> {
    fs::create_dir_all(root).at("create", root)?;
    let folder =
        tempfile::Builder::new().prefix("pipe-").rand_bytes(12).tempdir_in(root).at("write in", root)?.keep();
    write(&folder.join("setting"), setting)?;
    let keys = jobs
        .enumerate()
        .map(|(index, job)| write(&folder.join(format!("{index}.job")), job).map(|()| job.key));
    write(&folder.join("keys"), &keys.collect::<Result<Vec<Key>>>()?)?;
    Ok(folder.file_name().unwrap_or_default().to_string_lossy().into_owned())
}

/// Each batch under `root`, with its keys.
pub fn existing(root: &Path) -> Vec<(String, Vec<Key>)> {
    let folders = fs::read_dir(root).into_iter().flatten().flatten();
    folders
        .filter_map(|folder| {
            Some((folder.file_name().into_string().ok()?, read(&folder.path().join("keys")).ok()?))
        })
        .collect()
}

pub fn script(folder: &Path) -> Result<Vec<u8>> {
    let program = std::env::current_exe().at("find", Path::new("the pipe program"))?;
    let words =
        [program.as_os_str(), JOB_COMMAND.as_ref(), folder.as_os_str()].map(|word| word.as_encoded_bytes());
    let command = shlex::bytes::try_join(words).map_err(|error| Error::usage(error.to_string()))?;
    Ok([b"#!/bin/sh\nexec ", &command[..], b"\n"].concat())
}

#[derive(Serialize, Deserialize)]
struct Failure {
    cause: Cause,
    message: String,
    hint: String,
}

/// Why a job says that it failed.
pub fn failure(folder: &Path, index: usize) -> Option<Error> {
    let Failure { cause, message, hint } = read(&folder.join(format!("{index}.failed"))).ok()?;
    Some(Error::new(cause, message).hint(hint))
}

/// What `pipe` and Slurm printed in a job. The task's own log is in its receipt.
pub fn output(folder: &Path, index: usize) -> Option<String> {
    fs::read_to_string(folder.join(format!("{index}.out"))).ok()
}

/// Runs one job of the batch in `folder`, and records its result.
pub fn run_job(builtins: Builtins, folder: &Path) -> Result<()> {
    let index = std::env::var("SLURM_ARRAY_TASK_ID")
        .ok()
        .filter(|_| folder.join("1.job").exists())
        .unwrap_or("0".to_owned());
    crate::catch_panic(|| work(builtins, folder, &index)).inspect_err(|error| {
        let hint = miette::Diagnostic::help(error).map(|hint| hint.to_string()).unwrap_or_default();
        let failure = Failure { cause: error.cause(), message: error.to_string(), hint };
        let _ = write(&folder.join(format!("{index}.failed")), &failure);
    })
}

fn work(builtins: Builtins, folder: &Path, index: &str) -> Result<()> {
    let setting: Setting = read(&folder.join("setting"))?;
    let mut job: Job = read(&folder.join(format!("{index}.job")))?;
    // The driver retries, so that each attempt has the whole time limit, and may get another node.
    let retries = std::mem::take(&mut Arc::make_mut(&mut job.task).retries);
    let variable = |name| std::env::var(name).unwrap_or_default();
    let cpus = ["SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"]
        .into_iter()
        .find_map(|name| variable(name).parse().ok());
    let granted = !["SLURM_JOB_GPUS", "SLURM_GPUS_ON_NODE"].into_iter().all(|name| variable(name).is_empty());
    let visible = variable("CUDA_VISIBLE_DEVICES");
    let gpus: Vec<String> = visible
        .split_terminator(',')
        .filter(|_| granted || job.task.resources.gpus > 0)
        .map(str::to_owned)
        .collect();
    let device = match setting.device {
        wanted if job.task.is_tensor() && (wanted.is_some() || !gpus.is_empty()) => wanted,
        _ => Some(Backend::Cpu),
    };
    let lease = Lease { cpus: cpus.unwrap_or_else(machine::cpus), gpus, ..Lease::default() };

    let project = Project {
        root: setting.project,
        store: setting.store,
        builtins,
        remote: None,
        copy_meter: None,
        tested_backends: setting.tested_backends,
    };
    let store = project.open(Access::Write)?;
    let mut host = Host::new(&project, store.clone(), &setting.sources, device)?;
    host.environments.folder = setting.environments;
    host.driver_retries = retries > 0;
    let began = Instant::now();
    let pause = || std::thread::sleep(Duration::from_millis(200));
    let lacks = |node| !store.has_whole(node).unwrap_or(true);
    let lacks_environment = || job.environment.iter().any(|it| host.environments.find(it).is_none());
    while (job.stored_inputs().chain(job.bound.files.iter().map(|(_, node)| node)).any(lacks)
        || lacks_environment())
        && began.elapsed() < super::LAG
    {
        pause();
    }
    while !store.try_lock(job.key)? {
        pause();
    }
    interrupt::catch();
    perform(&host, &job, &lease)?;
    Ok(store.commit()?)
}
