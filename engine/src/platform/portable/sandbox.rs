//! POSIX has no way to isolate a task, so these types have no values.

use crate::platform::{Launch, Reach};
use std::io;
use std::path::Path;

pub(crate) const NO_ISOLATION: &str = "tasks run with no isolation, which only the Linux build of pipe has. \
     A task can read files that it did not declare, and then its result can go stale";
pub(crate) const ISOLATION_FIX: &str =
    "only the Linux build isolates tasks: run `pipe verify` there before you trust a result";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Sandbox {}

pub(crate) enum Confinement {}

impl Sandbox {
    pub fn named(_: &str, _: &Path) -> Option<Self> {
        None
    }

    pub fn name(self) -> &'static str {
        match self {}
    }

    pub fn description(self) -> &'static str {
        match self {}
    }

    pub fn mounts(self) -> bool {
        match self {}
    }

    pub fn confine(self, _: &Launch, _: &impl Reach) -> io::Result<Confinement> {
        match self {}
    }
}
