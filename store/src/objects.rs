//! Finding stored files, and making sure that they are sound.

use crate::layout::{lock, with_parent};
use crate::{Access, AtPath, Digest, Error, Kind, Node, Result, Store, hash_file};
use rustix::fs::{AtFlags, Stat};
use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// The mtime of every stored file, in seconds since 1970. So one `stat` shows a write, even by root, and
/// no input looks older than another. Zip and every file system can hold it.
pub const STORED_TIME: u32 = 1_000_000_000;

pub(crate) fn stored_time() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(STORED_TIME.into())
}

/// The mtime of a receipt, and of a file that an earlier release stored: an even second from 2001 to 2018.
pub(crate) fn stamp(digest: Digest) -> SystemTime {
    let [a, b, c, d, ..] = digest.0;
    SystemTime::UNIX_EPOCH
        + Duration::from_secs(1_000_000_000 + 2 * u64::from(u32::from_le_bytes([a, b, c, d]) >> 4))
}

pub(crate) fn mode(node: &Node) -> u32 {
    if node.kind == Kind::Executable { 0o555 } else { 0o444 }
}

pub(crate) fn bears_stamp(digest: Digest, stat: &Stat) -> bool {
    let modified = Duration::new(stat.st_mtime as u64, stat.st_mtime_nsec as u32);
    SystemTime::UNIX_EPOCH.checked_add(modified) == Some(stamp(digest))
}

fn has_stored_time(stat: &Stat) -> bool {
    stat.st_mtime == i64::from(STORED_TIME) && stat.st_mtime_nsec == 0
}

fn looks_untouched(node: &Node, stat: &Stat) -> bool {
    stat.st_size as u64 == node.size
        && stat.st_mode & 0o777 == mode(node)
        && (has_stored_time(stat) || bears_stamp(node.digest, stat))
}

pub(crate) fn protect(node: &Node, file: &File) -> io::Result<()> {
    file.set_permissions(Permissions::from_mode(mode(node)))?;
    file.set_modified(stored_time())
}

impl Store {
    /// Where the object lies once it is committed.
    pub fn object_path(&self, node: &Node) -> PathBuf {
        let hex = &*node.digest.hex();
        let mut path = self.path(&["objects", &hex[..2], hex]);
        if node.kind == Kind::Executable {
            path.as_mut_os_string().push(".x");
        }
        path
    }

    /// Applies `action` to the object's file, committed or not. `None` where there is none.
    pub(crate) fn reach<T>(&self, node: &Node, action: &dyn Fn(&Path) -> io::Result<T>) -> Result<Option<T>> {
        // A commit may move it at any moment, but only from the first place to the second.
        let pending = lock(&self.pending).objects.get(node).cloned();
        for path in pending.into_iter().chain([self.object_path(node)]) {
            if let Some(found) = action(&path).if_present("read", &path)? {
                return Ok(Some(found));
            }
        }
        let cache = self.link.as_ref().and_then(|link| link.cache.as_ref()).map(|(cache, _)| &**cache);
        self.base.as_deref().or(cache).map_or(Ok(None), |other| other.reach(node, action))
    }

    /// Whether this one object is here. It is hashed only if it shows signs of a write.
    pub fn has(&self, node: &Node) -> Result<bool> {
        let stat = |path: &Path| {
            let (folder, way) = self.near(path);
            Ok(rustix::fs::statat(folder, way, AtFlags::empty())?)
        };
        match self.reach(node, &stat)? {
            None => Ok(false),
            Some(stat) if looks_untouched(node, &stat) => Ok(true),
            Some(_) => self.rehash(node).map(|()| true),
        }
    }

    /// Makes sure of a file before a task gets it: it is hashed, once for each handle.
    pub(crate) fn vouch(&self, node: &Node) -> Result<()> {
        let hashed = lock(&self.hashed).contains(node);
        if hashed && self.has(node)? { Ok(()) } else { self.rehash(node) }
    }

    /// Hashes an object past every cache.
    pub fn rehash(&self, node: &Node) -> Result<()> {
        let (file, path) = (self.open_object(node)?, self.object_path(node));
        let stat = rustix::fs::fstat(&file).at("read", &path)?;
        if hash_file(&file, stat.st_size as u64).at("read", &path)? != node.digest {
            return Err(self.set_aside(&path, "its bytes do not match its name"));
        } else if stat.st_size as u64 != node.size {
            return Err(Error::damaged(path, "a record gives it another size"));
        }
        let outdated = self.base.is_none() && !has_stored_time(&stat);
        if self.access != Access::Read && (outdated || !looks_untouched(node, &stat)) {
            // A copy of the store loses its times. Only the owner can mend that; others hash again.
            let _ = protect(node, &file);
        }
        lock(&self.hashed).insert(*node);
        Ok(())
    }

    /// The object, unchecked. It is fetched if only a remote has it.
    pub fn open_object(&self, node: &Node) -> Result<File> {
        let open = || self.reach(node, &|path| File::open(path));
        match open()? {
            Some(file) => Ok(file),
            None => {
                self.fetch_each([*node], &|_, _| {}).and_then(|_| open()?.ok_or(Error::Absent(node.digest)))
            }
        }
    }

    /// The object's bytes, checked.
    pub fn read(&self, node: &Node) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open_object(node)?.read_to_end(&mut bytes).at("read", &self.object_path(node))?;
        if Digest::of(&bytes) != node.digest {
            return Err(self.set_aside(&self.object_path(node), "its bytes do not match its name"));
        }
        Ok(bytes)
    }

    /// Moves a damaged file to `damaged/` where this handle may, and gives the error that names it.
    pub(crate) fn set_aside(&self, path: &Path, detail: &str) -> Error {
        let aside = self.root.join("damaged").join(path.file_name().unwrap_or_default());
        if self.access != Access::Read && with_parent(&aside, || fs::rename(path, &aside)).is_ok() {
            return Error::damaged(path, format!("{detail}. It was moved to {}", aside.display()));
        }
        let held = self.base.as_ref().zip(path.strip_prefix(&self.root).ok());
        Error::damaged(held.map_or(path.to_owned(), |(base, inside)| base.root.join(inside)), detail)
    }
}
