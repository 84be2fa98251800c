//! The engine's system calls that are particular to Linux. A port replaces this folder.

#![allow(unsafe_code)]

pub(crate) mod clock;
pub(crate) mod interrupt;
mod keeper;
mod landlock;
mod launch;
pub(crate) mod machine;
mod mounts;

pub(crate) use landlock::Rules;
pub(crate) use launch::{Ending, Launch, Namespaces};
pub(crate) use mounts::Mounts;
