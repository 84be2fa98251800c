//! What a task may reach, described for a sandbox to enforce.

// A system with no sandbox reads none of it.
#![cfg_attr(any(feature = "portable", not(target_os = "linux")), expect(dead_code))]

use std::io;
use std::path::{Path, PathBuf};

/// One step in making a task's view of the file system. A later step covers an earlier one.
pub(crate) enum Mount {
    /// Shows `from` at `to`.
    Bind { from: PathBuf, to: PathBuf, writable: bool },
    /// Makes a folder empty, or a file one that cannot be opened.
    Hide(PathBuf),
}

/// Real paths. A task may use everything but what is in `forbidden`, and the exceptions.
pub(crate) struct Grants {
    pub forbidden: Vec<PathBuf>,
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
}

/// A sandbox asks for whichever description it can enforce.
pub(crate) trait Reach {
    fn mounts(&self) -> io::Result<Vec<Mount>>;

    fn grants(&self) -> Grants;

    /// Whether the task's project, or one of its variables, is a path in `folder`.
    fn points_into(&self, folder: &Path) -> bool;
}
