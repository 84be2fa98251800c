//! A job on its node: it takes its key's lock, runs its task, commits the result, and reports to its batch.

use super::batch::{Batch, Failure, Report};
use super::{LAG, allocation, probes};
use crate::execute::{Host, Job, Lease, perform, stored_result};
use crate::platform::{interrupt, machine};
use crate::{Builtins, Error, Project, Result};
use pipe_builtin::Backend;
use pipe_store::{Access, AtPath};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The hidden command of a Slurm job.
pub const JOB_COMMAND: &str = "__job";

/// What `sbatch` is given to run.
pub fn script(batch: &Batch) -> Result<Vec<u8>> {
    let program = std::env::current_exe().at("find", Path::new("the pipe program"))?;
    let words = [program.as_os_str(), JOB_COMMAND.as_ref(), batch.folder.as_os_str()];
    let command = shlex::bytes::try_join(words.map(|word| word.as_encoded_bytes()))
        .map_err(|error| Error::usage(error.to_string()))?;
    Ok([b"#!/bin/sh\nexec ", &command[..], b"\n"].concat())
}

/// Runs one job of the batch in `folder`, and records its result.
pub fn run_job(builtins: Builtins, folder: &Path) -> Result<()> {
    let batch = Batch { folder: folder.to_owned() };
    let index = std::env::var("SLURM_ARRAY_TASK_ID").ok().filter(|_| batch.is_array());
    let index = index.and_then(|index| index.parse().ok()).unwrap_or(0);
    batch.mark_begun(index);
    let report = crate::catch_panic(|| work(builtins, &batch, index));
    let report = report.unwrap_or_else(|error| Report::Failed(Failure::of(&error)));
    // Without it, the driver learns of the end from Slurm.
    let _ = batch.write_report(index, &report);
    match report {
        Report::Ran | Report::Reused => Ok(()),
        Report::Failed(failure) | Report::Differs(_, failure) => Err(failure.error()),
    }
}

/// What Slurm granted.
fn lease(job: &Job) -> Result<Lease> {
    let asked = job.task.resources.gpus as usize;
    let gpus = machine::listed_gpus().filter(|_| allocation::has_gpus() || asked > 0).unwrap_or_default();
    if (1..asked).contains(&gpus.len()) {
        let error = Error::usage(format!("it asks for {asked} GPUs, but Slurm granted {}", gpus.len()));
        return Err(error.hint("ask for as many in the `slurm` options as in `gpus`"));
    }
    if asked > 0 && gpus.is_empty() {
        tracing::warn!(
            "{} asks for a GPU, but runs without one, since Slurm listed none in CUDA_VISIBLE_DEVICES",
            job.task.name
        );
    }
    Ok(Lease { cpus: allocation::cpus_of_task().unwrap_or_else(machine::cpus), gpus, ..Lease::default() })
}

/// Asks less often as time goes by, to spare the file server.
fn wait_until(mut holds: impl FnMut(Duration) -> Result<bool>) -> Result<()> {
    let began = Instant::now();
    while !holds(began.elapsed())? {
        std::thread::sleep((began.elapsed() / 4).clamp(Duration::from_millis(200), Duration::from_secs(10)));
    }
    Ok(())
}

fn work(builtins: Builtins, batch: &Batch, index: usize) -> Result<Report> {
    let setting = batch.setting()?;
    let mut job = batch.job(index)?;
    // The driver retries, so that each attempt has the whole time limit, and may get another node.
    let retries = std::mem::take(&mut Arc::make_mut(&mut job.task).retries);
    let lease = lease(&job)?;
    let device = match setting.device {
        wanted if job.task.is_tensor() && (wanted.is_some() || !lease.gpus.is_empty()) => wanted,
        _ => Some(Backend::Cpu),
    };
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
    host.drifts = None;

    wait_until(|waited| {
        let mut given = job.stored_inputs().chain(job.bound.files.iter().map(|(_, node)| node));
        let all_show = given.all(|node| store.has_whole(node).unwrap_or(true))
            && job.environment.iter().all(|environment| host.environments.find(environment).is_some());
        Ok(all_show || waited > LAG)
    })?;
    wait_until(|_| Ok(store.try_lock(job.key)?))?;
    interrupt::catch();
    if !job.task.probes.is_empty()
        && stored_result(&store, &host.ledger, job.key)?.is_none()
        && let Some((number, error)) = probes::first_to_differ(&host, &job, &setting.unchecked_probes)?
    {
        return Ok(Report::Differs(number, Failure::of(&error)));
    }
    let performed = perform(&host, &job, &lease)?;
    store.commit()?;
    Ok(if performed.ran { Report::Ran } else { Report::Reused })
}
