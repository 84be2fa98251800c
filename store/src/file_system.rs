//! What kind of file system a path lies on, and seeing past a network client's caches.
//!
//! An NFS client keeps a file's attributes, and that a name is absent, for up to a minute. It looks a name up
//! again once it sees that the folder has changed, so the cure for both is to fetch attributes from the server.

use crate::platform::{fetch_attributes, kind_of};
use crate::{AtPath, Store};
use foldhash::HashMap;
use std::cell::RefCell;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileSystem {
    /// Only this kernel changes it, and every change to a file moves its ctime.
    Local,
    /// Its ctime is as good, but other machines change it too.
    Network,
    /// Its ctime may be a copy of mtime, or the time of creation: FAT, exFAT, SMB, most of FUSE, and all that is
    /// not known to be better. Other machines may change it.
    Other,
}

impl FileSystem {
    /// Of the file at `path`, whose `metadata` this is. Each thread asks the kernel once for each device.
    pub fn of(path: &Path, metadata: &Metadata) -> Self {
        thread_local!(static KNOWN: RefCell<HashMap<u64, FileSystem>> = RefCell::default());
        // `statfs` follows a link, perhaps to another device.
        let path = if metadata.is_symlink() { path.parent().unwrap_or(path) } else { path };
        KNOWN.with_borrow_mut(|known| match known.get(&metadata.dev()) {
            Some(kind) => *kind,
            None => match rustix::fs::statfs(path) {
                Ok(system) => *known.entry(metadata.dev()).or_insert(kind_of(&system)),
                Err(_) => Self::Other,
            },
        })
    }

    /// Of `path`, or of the nearest folder above it that exists.
    pub fn at(path: &Path) -> Self {
        let nearest = path.ancestors().find_map(|path| Some(Self::of(path, &fs::metadata(path).ok()?)));
        nearest.unwrap_or(Self::Other)
    }
}

/// Fetches the attributes of each step from `top` down to `path`. The top is first, since a folder that has
/// changed may no longer hold the same file under a name.
fn fetch_way(top: &Path, path: &Path) {
    let steps: Vec<&Path> = path.ancestors().take_while(|step| step.starts_with(top)).collect();
    steps.into_iter().rev().for_each(fetch_attributes);
}

/// Makes this machine see what others have done to `path` by now: made, changed, replaced or removed it.
/// False on a local disk, where there is no need.
pub fn revalidate(path: &Path) -> bool {
    let Ok(path) = std::path::absolute(path) else { return false };
    let is_needed = FileSystem::at(&path) != FileSystem::Local;
    if is_needed {
        fetch_way(Path::new("/"), &path);
    }
    is_needed
}

impl Store {
    /// As [`revalidate`], for a path in this store. On a local disk it makes no system call.
    pub(crate) fn revalidate(&self, path: &Path) {
        if self.file_system != FileSystem::Local {
            fetch_way(&self.root, path);
        }
    }

    /// Runs `look`, and believes that `path` is absent only once the server has said so.
    pub(crate) fn look<T, E: Into<io::Error>>(
        &self,
        path: &Path,
        look: impl Fn() -> Result<T, E>,
    ) -> io::Result<T> {
        match look().map_err(Into::into) {
            Err(error)
                if error.kind() == io::ErrorKind::NotFound && self.file_system != FileSystem::Local =>
            {
                fetch_way(&self.root, path.parent().unwrap_or(path));
                look().map_err(Into::into)
            }
            other => other,
        }
    }

    pub(crate) fn exists(&self, path: &Path) -> bool {
        self.look(path, || fs::metadata(path)).is_ok()
    }

    /// The bytes of one of the store's files, if it is there.
    pub(crate) fn read_file(&self, path: &Path) -> crate::Result<Option<Vec<u8>>> {
        self.look(path, || fs::read(path)).if_present("read", path)
    }
}
