//! A task's environment variables.

use super::{Job, Lease};
pub(super) use crate::bind::variables::{base, base_in_image, declared, passed};
pub(super) use crate::environment::Variables;
use crate::plan::Action;
use std::path::PathBuf;

/// What says where the user's downloads are cached.
const CACHES: [&str; 3] = ["XDG_CACHE_HOME", "HF_HOME", "TORCH_HOME"];

/// What a task gets unless `pass_env` or `env` says otherwise.
pub(super) fn defaults() -> Variables {
    let mut variables = Variables::new();
    variables.insert("SOURCE_DATE_EPOCH".into(), pipe_store::STORED_TIME.to_string().into());
    if let Some(order) = std::env::var_os("CUDA_DEVICE_ORDER") {
        variables.insert("CUDA_DEVICE_ORDER".into(), order);
    }
    for name in CACHES {
        variables.extend(folder_in(name).map(|folder| (name.into(), folder.into())));
    }
    variables
}

/// Made absolute, since a task starts in another folder.
fn folder_in(variable: &str) -> Option<PathBuf> {
    let path = std::path::absolute(std::env::var_os(variable)?).ok()?;
    Some(crate::paths::normalise(&path))
}

/// Where the user's caches lie, outermost first. They may not exist yet.
pub(super) fn cache_folders() -> Vec<PathBuf> {
    let mut folders: Vec<PathBuf> = CACHES.into_iter().filter_map(folder_in).collect();
    if folder_in("XDG_CACHE_HOME").is_none() {
        folders.extend(folder_in("HOME").filter(|home| home.is_dir()).map(|home| home.join(".cache")));
    }
    folders.sort();
    folders
}

/// What the engine says, before a task's own `env`.
pub(super) fn of_job(job: &Job, lease: &Lease, replay: bool) -> Variables {
    let mut variables = Variables::new();
    for name in ["PIPE_CPUS", "OMP_NUM_THREADS", "RAYON_NUM_THREADS"] {
        variables.insert(name.into(), lease.cpus.to_string().into());
    }
    variables.insert("CUDA_VISIBLE_DEVICES".into(), lease.gpus.join(",").into());
    variables.insert("PIPE_KEY".into(), job.key.to_string().into());
    if replay {
        variables.insert("PIPE_REPLAY".into(), "1".into());
    }
    // So that a built-in whose output has gained a field can tell a seal from before that. A command is not told.
    if let Action::Builtin { .. } = job.task.action {
        for (output, digest) in &job.sealed {
            variables.insert(format!("PIPE_SEALED_{output}").into(), digest.to_string().into());
        }
    }
    variables
}
