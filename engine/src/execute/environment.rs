//! A task's environment variables, and the Python environments that it may read.

use super::{Job, Lease};
pub(super) use crate::bind::variables::{Variables, base};
use crate::paths::Globs;
use crate::plan::Task;
use std::path::{Path, PathBuf};

/// What says where the user's downloads are cached.
const CACHES: [&str; 3] = ["XDG_CACHE_HOME", "HF_HOME", "TORCH_HOME"];

/// The variables that `pass_env` hands through.
pub(super) fn passed(task: &Task) -> Variables {
    if task.pass_env.is_empty() {
        return Variables::new();
    }
    let globs = Globs::new(&task.pass_env).unwrap_or_default();
    std::env::vars_os().filter(|(name, _)| globs.matches(&name.to_string_lossy())).collect()
}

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
    variables
}

pub(super) fn is_python_environment(folder: &Path) -> bool {
    folder.join("pyvenv.cfg").exists() || folder.join("conda-meta").exists()
}

/// The Python environments that are in use, or that lie at the top of the project.
pub(super) fn python_environments(project: &Path) -> Vec<PathBuf> {
    let active = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(std::env::var_os).map(PathBuf::from);
    let path = std::env::var_os("PATH").unwrap_or_default();
    let on_path = std::env::split_paths(&path).filter_map(|bin| Some(bin.parent()?.to_owned()));
    let entries = project.read_dir().into_iter().flatten().flatten();
    let at_top =
        entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path());
    let found = on_path.chain(at_top).filter(|folder| is_python_environment(folder)).chain(active);
    let mut real: Vec<PathBuf> =
        found.filter_map(|folder| folder.canonicalize().ok()).filter(|f| !project.starts_with(f)).collect();
    real.sort();
    real.dedup_by(|inner, outer| inner.starts_with(outer));
    real
}

/// The folders of the project, from its top, that editable installs put on Python's path.
pub(super) fn editable_folders(environments: &[PathBuf], project: &Path) -> Vec<PathBuf> {
    let list = |folder: PathBuf| folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let sites = environments
        .iter()
        .flat_map(|root| list(root.join("lib")))
        .map(|python| python.join("site-packages"));
    let mut folders = Vec::new();
    for file in sites.flat_map(list) {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        // A `.pth` file lists folders. setuptools' finder maps each package to its own folder, in quotes.
        let is_finder = name.starts_with("__editable__") && name.ends_with("finder.py");
        if is_finder || name.ends_with(".pth") {
            let text = std::fs::read_to_string(&file).unwrap_or_default();
            let named = text
                .split(['\n', '\''])
                .map(Path::new)
                .filter_map(|path| if is_finder { path.parent() } else { Some(path) });
            folders.extend(named.filter_map(|path| Some(path.strip_prefix(project).ok()?.to_owned())));
        }
    }
    folders
}
