//! The Slurm job that this process runs in, if any: what it was granted, and the variables that describe it.

use std::ffi::OsString;

/// How the variables start that Slurm sets in a job.
const OF_A_JOB: [&str; 7] = [
    "SLURM_",
    "SLURMD_",
    "SRUN_",
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "ZE_AFFINITY_MASK",
];
/// Of those, the ones that say how to reach the controller.
const OF_THE_CLUSTER: [&str; 4] = ["SLURM_CONF", "SLURM_CLUSTERS", "SLURM_JWT", "SLURM_SACK_"];

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The shell of `salloc` has a job's variables too, but may be on the login node.
fn on_node<T: std::str::FromStr>(name: &str) -> Option<T> {
    variable("SLURMD_NODENAME").and(variable(name))?.parse().ok()
}

pub fn job_id() -> Option<String> {
    variable("SLURM_JOB_ID")
}

/// The environment, less what describes this job. Slurm sets only the variables that apply to a new job, so the
/// rest would pass for that one's own.
pub fn variables_from_outside() -> impl Iterator<Item = (OsString, OsString)> {
    let job = job_id();
    std::env::vars_os().filter(move |(name, value)| {
        let Some(job) = &job else { return true };
        let is_among = |starts: &[&str]| starts.iter().any(|start| name.to_string_lossy().starts_with(start));
        // Many sites make a folder for each job, and remove it with the job.
        let is_scratch = name == "TMPDIR" && value.to_string_lossy().contains(job.as_str());
        !is_scratch && (!is_among(&OF_A_JOB) || is_among(&OF_THE_CLUSTER))
    })
}

pub fn cpus() -> Option<u32> {
    on_node("SLURM_CPUS_ON_NODE").filter(|&cpus| cpus > 0)
}

pub fn cpus_of_task() -> Option<u32> {
    on_node("SLURM_CPUS_PER_TASK").or_else(cpus)
}

/// In bytes. A site without cgroups may still kill a job that uses more.
pub fn memory() -> Option<u64> {
    let by_cpu = || on_node::<u64>("SLURM_MEM_PER_CPU")?.checked_mul(cpus()?.into());
    let mebibytes: u64 = on_node("SLURM_MEM_PER_NODE").or_else(by_cpu)?;
    // Zero asks for all of a node's.
    mebibytes.checked_mul(1 << 20).filter(|&bytes| bytes > 0)
}

pub fn has_gpus() -> bool {
    variable("SLURM_JOB_GPUS").or_else(|| variable("SLURM_GPUS_ON_NODE")).is_some()
}
