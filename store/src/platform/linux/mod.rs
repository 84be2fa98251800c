//! Linux.

mod mapped;

pub(crate) use mapped::expose_writes;
use rustix::fs::{AtFlags, CWD, NFS_SUPER_MAGIC, StatxFlags, fstatfs, statx, syncfs};
use std::fs::File;
use std::io;
use std::path::Path;

/// Fetches the attributes of one file or folder from its server. A failure shows when the path is next used.
pub(crate) fn fetch_attributes(path: &Path) {
    let fetched = statx(CWD, path, AtFlags::STATX_FORCE_SYNC, StatxFlags::BASIC_STATS);
    if matches!(fetched, Err(rustix::io::Errno::NOSYS)) {
        super::fetch_by_opening(path);
    }
}

/// Up to this many files are synced one by one, and not by [`sync_many`].
pub(crate) const FEW: usize = 32;

/// Makes a file or folder durable, on any file system.
pub fn sync_file(file: &File) -> io::Result<()> {
    file.sync_all()
}

/// Makes `paths` durable, which are on the file system of `root`. It also waits for every other writer there.
pub(crate) fn sync_many(root: &Path, mut paths: impl Iterator<Item = impl AsRef<Path>>) -> io::Result<()> {
    let root = File::open(root)?;
    if fstatfs(&root)?.f_type == NFS_SUPER_MAGIC {
        paths.try_for_each(|path| File::open(path)?.sync_all())
    } else {
        Ok(syncfs(&root)?)
    }
}
