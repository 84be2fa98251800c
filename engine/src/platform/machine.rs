//! What this machine has.

use super::system::machine::claim;
pub(crate) use super::system::machine::{memory, mount_of, processor};
use std::os::fd::OwnedFd;

/// A mounted file system.
pub(crate) struct MountPoint {
    pub kind: String,
    pub options: Vec<String>,
}

impl MountPoint {
    pub fn has(&self, option: &str) -> bool {
        self.options.iter().any(|own| own == option)
    }
}

pub(crate) fn host() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub(crate) fn cpus() -> u32 {
    std::thread::available_parallelism().map_or(1, |count| count.get() as u32)
}

/// The GPUs that `CUDA_VISIBLE_DEVICES` lists, if it is set.
pub(crate) fn listed_gpus() -> Option<Vec<String>> {
    let listed = std::env::var("CUDA_VISIBLE_DEVICES").ok()?;
    let names =
        listed.split(',').map(str::trim).take_while(|name| !name.is_empty() && !name.starts_with('-'));
    Some(itertools::Itertools::unique(names).map(str::to_owned).collect())
}

/// The names that this many GPUs have when none is hidden.
pub(crate) fn numbered(count: usize) -> Vec<String> {
    (0..count).map(|number| number.to_string()).collect()
}

/// The GPUs to lease, as `CUDA_VISIBLE_DEVICES` names them.
pub(crate) fn gpus() -> Vec<String> {
    listed_gpus().unwrap_or_else(|| {
        let is_card =
            |name: &str| name.strip_prefix("nvidia").is_some_and(|number| number.parse::<u32>().is_ok());
        let entries = std::fs::read_dir("/dev").into_iter().flatten().flatten();
        match entries.filter(|entry| is_card(&entry.file_name().to_string_lossy())).count() {
            0 => numbered(cards_by_nvidia_smi()),
            count => numbered(count),
        }
    })
}

/// WSL2 has no device file for a card, and elsewhere there may be none until the driver is first used.
fn cards_by_nvidia_smi() -> usize {
    let list = |program: String| {
        let limit = std::time::Duration::from_secs(60);
        super::ask(vec![program.into(), "-L".into()], std::env::vars_os(), "/".as_ref(), limit)
    };
    let listing = list("nvidia-smi".into()).or_else(|_| list(format!("{}/nvidia-smi", super::nvidia::WSL)));
    listing.unwrap_or_default().lines().filter(|line| line.starts_with("GPU ")).count()
}

/// Takes a GPU from every other `pipe` on the machine, whatever its user or store, until the descriptor
/// and its copies are closed.
pub(crate) fn claim_gpu(name: &str) -> Option<OwnedFd> {
    claim(&format!("pipe-gpu-{}{name}", gpu_scope()))
}

/// Slurm may number each allocation's GPUs from 0, and itself keeps allocations apart. So in one that was granted
/// GPUs, a name is claimed only from the other runs there.
fn gpu_scope() -> String {
    let variable = |name| std::env::var(name).ok();
    let granted = ["SLURM_STEP_GPUS", "SLURM_JOB_GPUS", "SLURM_GPUS_ON_NODE"].into_iter().find_map(variable);
    let Some((job, granted)) = variable("SLURM_JOB_ID").zip(granted) else { return String::new() };
    // A claim's name is short.
    format!("{}-", &pipe_store::Digest::of(format!("{job} {granted}").as_bytes()).hex()[..16])
}
