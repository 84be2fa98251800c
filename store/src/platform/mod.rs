//! All that the store needs from the operating system beyond POSIX and locks that belong to an open file.
//!
//! `linux` and `portable` each supply the items that are taken from `system` below. `portable` serves macOS, and the
//! feature `portable` selects it on Linux too, so that it can be tested there.

mod kinds;

#[cfg_attr(all(target_os = "linux", not(feature = "portable")), path = "linux/mod.rs")]
#[cfg_attr(not(all(target_os = "linux", not(feature = "portable"))), path = "portable.rs")]
mod system;

pub(crate) use kinds::kind_of;
pub use system::sync_file;
pub(crate) use system::{FEW, expose_writes, fetch_attributes, sync_many};

use std::fs::{self, File};
use std::path::Path;

/// Opening a file fetches its attributes from its server, unless the mount is `nocto`.
fn fetch_by_opening(path: &Path) {
    // A device or a pipe must not be opened.
    if fs::metadata(path).is_ok_and(|metadata| metadata.is_file() || metadata.is_dir()) {
        let _ = File::open(path);
    }
}
