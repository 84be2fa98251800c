//! Linux: namespaces or Landlock isolate a task, and a keeper process sees to it that none of its processes escapes.

mod cgroup;
mod keeper;
mod landlock;
mod launch;
mod leftovers;
pub(super) mod machine;
mod mounts;
mod processes;
mod sandbox;
mod supervise;

pub(super) use launch::run;
pub(crate) use sandbox::{Confinement, ISOLATION_FIX, NO_ISOLATION, Sandbox};

/// The names of files that the system itself leaves in users' folders.
pub(crate) const LITTER: &[&str] = &[];

/// The path by which to start this program again. It works where a task cannot see the program's own folder, and
/// after the program's file has been replaced.
pub(crate) fn own_program() -> std::path::PathBuf {
    "/proc/self/exe".into()
}
