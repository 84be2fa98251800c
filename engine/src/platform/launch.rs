//! A program to run, and how it ended.

use super::system::{self, Confinement};
use super::watch::Watch;
use std::ffi::OsString;
use std::io::{self, Write};
use std::os::fd::BorrowedFd;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

#[derive(Default)]
pub(crate) struct Launch<'a> {
    pub arguments: Vec<OsString>,
    pub environment: Vec<(OsString, OsString)>,
    /// As the task sees it.
    pub folder: PathBuf,
    /// From [`super::Sandbox::confine`].
    pub confinement: Option<Confinement>,
    /// Where stdout and stderr go. With none, the task has this process's terminal.
    pub output: Option<BorrowedFd<'a>>,
    /// Where stderr goes, if not with stdout.
    pub errors: Option<BorrowedFd<'a>>,
    /// Locks to hold for as long as any process of the task lives.
    pub locks: Vec<BorrowedFd<'a>>,
    /// A link that goes when the task does, even if this process is killed.
    pub link: Option<tempfile::TempPath>,
    pub timeout: Option<Duration>,
    /// With none, every process that outlives the command is killed at once.
    pub drain: Option<Drain>,
}

/// The task whose outputs may still be written after its command has ended, as by `gzip` in `> >(gzip > out)`.
#[cfg_attr(any(feature = "portable", not(target_os = "linux")), expect(dead_code))]
pub(crate) struct Drain {
    pub task: String,
    /// The folder that it starts in, and its outputs, as it sees them.
    pub folder: PathBuf,
    pub outputs: Vec<PathBuf>,
}

#[derive(Debug)]
pub(crate) enum Ending {
    Exited(ExitStatus),
    /// The program could not be started.
    Unstarted(io::Error),
    /// The command succeeded, but left processes that were still running this much later. Only a system that cannot
    /// tell whether they had an output to write ends a task so.
    #[cfg_attr(all(target_os = "linux", not(feature = "portable")), expect(dead_code))]
    Outlived(Duration),
    TimedOut,
    Interrupted,
}

/// A pipe to read while the task runs, and where to write what comes.
pub(crate) struct Relay<'a> {
    pub from: &'a io::PipeReader,
    pub to: &'a mut dyn Write,
}

impl Launch<'_> {
    /// Returns when every process of the task is dead. An error means that its world could not be made.
    pub fn run(self, relay: Option<Relay>) -> io::Result<Ending> {
        let watch = Watch::new(&self, relay);
        system::run(self, watch)
    }
}
