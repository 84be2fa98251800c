//! Any POSIX system. Nothing isolates a task, and its processes are known only as a process group.

mod launch;
pub(super) mod machine;
mod sandbox;
mod watchdog;

pub(super) use launch::run;
pub(crate) use sandbox::{Confinement, ISOLATION_FIX, NO_ISOLATION, Sandbox};
use std::path::PathBuf;
use std::sync::LazyLock;

/// Finder writes one in each folder that it shows.
pub(crate) const LITTER: &[&str] = &[".DS_Store"];

/// The path by which to start this program again.
pub(crate) fn own_program() -> PathBuf {
    // macOS gives the path as it was typed, and a task starts in another folder.
    static PATH: LazyLock<PathBuf> =
        LazyLock::new(|| std::env::current_exe().and_then(std::fs::canonicalize).unwrap_or_default());
    PATH.clone()
}
