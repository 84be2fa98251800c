//! Any POSIX system.

use crate::requirements::is_unsupported;
use std::fs::File;
use std::io;
use std::path::Path;

pub(crate) fn fetch_attributes(path: &Path) {
    super::fetch_by_opening(path);
}

/// POSIX lets a write through a memory map show in a file's times late, or never. So no digest is kept by them.
pub(crate) fn expose_writes(_: &File) -> bool {
    false
}

pub(crate) const FEW: usize = 1;

/// Makes a file or folder durable, on any file system.
///
/// On macOS `sync_all` also has the drive empty its cache. That is slow, and SMB and FUSE may not offer it.
pub fn sync_file(file: &File) -> io::Result<()> {
    match file.sync_all() {
        Err(error) if is_unsupported(&error) || error.raw_os_error() == Some(libc::ENOTTY) => {
            Ok(rustix::fs::fsync(file)?)
        }
        other => other,
    }
}

/// The drive's cache is emptied once, for all.
pub(crate) fn sync_many(root: &Path, paths: impl Iterator<Item = impl AsRef<Path>>) -> io::Result<()> {
    for path in paths {
        rustix::fs::fsync(File::open(path)?)?;
    }
    sync_file(&File::open(root)?)
}
