//! The engine's system calls that are particular to Linux. A port replaces this folder.

#![allow(unsafe_code)]

mod ask;
mod cgroup;
pub(crate) mod clock;
pub(crate) mod interrupt;
mod keeper;
mod landlock;
mod launch;
mod leftovers;
pub(crate) mod machine;
mod mounts;
pub(crate) mod nvidia;
mod processes;
mod watch;

pub(crate) use ask::{ask, opening};
pub(crate) use landlock::Rules;
pub(crate) use launch::{Ending, Launch, Namespaces, Relay};
pub(crate) use leftovers::Drain;
pub(crate) use mounts::{Mounts, SHARED_MEMORY};
