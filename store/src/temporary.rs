//! Temporary files and folders, listed so that a command that a signal ends can still remove them.

use crate::layout::lock;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use tempfile::{Builder, NamedTempFile, TempDir};

/// Their names are random, so one that is gone is never another's.
static MADE: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// A new folder in `parent`.
pub fn temporary_folder(parent: &Path, prefix: &str) -> io::Result<TempDir> {
    listed(|| Builder::new().prefix(prefix).tempdir_in(parent), TempDir::path)
}

/// A new file in `parent`, with the permissions that any other new file would have.
pub fn temporary_file(parent: &Path) -> io::Result<NamedTempFile> {
    listed(|| Builder::new().make_in(parent, |path| File::create_new(path)), NamedTempFile::path)
}

/// Gives `action` every one that this process may still have. No other is made until it returns.
pub fn with_temporaries<T>(action: impl FnOnce(&[PathBuf]) -> T) -> T {
    action(&lock(&MADE))
}

fn listed<T>(make: impl FnOnce() -> io::Result<T>, path_of: fn(&T) -> &Path) -> io::Result<T> {
    let mut made = lock(&MADE);
    made.retain(|path| path.exists());
    let temporary = make()?;
    made.push(path_of(&temporary).to_owned());
    Ok(temporary)
}
