//! All that the engine needs from the operating system beyond POSIX.
//!
//! `linux` and `portable` each supply the items that are taken from `system` below, and no other module names
//! either. `portable` has no isolation. It serves macOS, and the feature `portable` selects it on Linux too, so that
//! it can be tested there.

#![allow(unsafe_code)]

mod ask;
pub(crate) mod clock;
pub(crate) mod interrupt;
mod launch;
pub(crate) mod machine;
pub(crate) mod nvidia;
mod open_files;
mod reach;
mod watch;

#[cfg_attr(all(target_os = "linux", not(feature = "portable")), path = "linux/mod.rs")]
#[cfg_attr(not(all(target_os = "linux", not(feature = "portable"))), path = "portable/mod.rs")]
mod system;

pub(crate) use ask::{ask, opening};
pub(crate) use launch::{Drain, Ending, Launch, Relay};
pub(crate) use reach::{Grants, Mount, Reach};
pub(crate) use system::{ISOLATION_FIX, LITTER, NO_ISOLATION, Sandbox, own_program};
