//! What this machine has.

use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::LazyLock;

pub(crate) fn host() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub(crate) fn cpus() -> u32 {
    std::thread::available_parallelism().map_or(1, |count| count.get() as u32)
}

/// In bytes: the machine's, or the limit of its container or job where that is less.
pub(crate) fn memory() -> u64 {
    let info = rustix::system::sysinfo();
    let limit = super::cgroup::memory_limit();
    (info.totalram * u64::from(info.mem_unit)).min(limit.unwrap_or(u64::MAX))
}

/// The kind of processor.
pub(crate) fn processor() -> &'static str {
    static NAME: LazyLock<String> = LazyLock::new(|| {
        let info = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let name =
            info.lines().find(|line| line.starts_with("model name")).and_then(|line| line.split_once(':'));
        name.map_or(std::env::consts::ARCH, |(_, name)| name.trim()).to_owned()
    });
    &NAME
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
/// and its copies are closed. The claim is a name in the kernel's table of sockets; nothing connects.
pub(crate) fn claim_gpu(name: &str) -> Option<OwnedFd> {
    let address = SocketAddr::from_abstract_name(format!("pipe-gpu-{}{name}", gpu_scope())).ok()?;
    UnixDatagram::bind_addr(&address).ok().map(OwnedFd::from)
}

/// Slurm may number each allocation's GPUs from 0, and itself keeps allocations apart. So in one that was granted
/// GPUs, a name is claimed only from the other runs there.
fn gpu_scope() -> String {
    let variable = |name| std::env::var(name).ok();
    let granted = ["SLURM_STEP_GPUS", "SLURM_JOB_GPUS", "SLURM_GPUS_ON_NODE"].into_iter().find_map(variable);
    let Some((job, granted)) = variable("SLURM_JOB_ID").zip(granted) else { return String::new() };
    // A socket's name is short.
    format!("{}-", &pipe_store::Digest::of(format!("{job} {granted}").as_bytes()).hex()[..16])
}
