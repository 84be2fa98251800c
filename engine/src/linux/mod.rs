//! The engine's system calls that are particular to Linux. A port replaces this folder.

#![allow(unsafe_code)]

pub(crate) mod clock;
pub(crate) mod interrupt;
mod keeper;
mod landlock;
mod launch;
mod leftovers;
pub(crate) mod machine;
mod mounts;
mod processes;
mod watch;

pub(crate) use landlock::Rules;
pub(crate) use launch::{Ending, Launch, Namespaces, Relay};
pub(crate) use leftovers::Drain;
pub(crate) use mounts::{Mounts, SHARED_MEMORY};
