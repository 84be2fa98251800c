//! Finding stored files, and making sure that they are sound.

use crate::dates::{bears_earlier_stamp, has_object_time, present};
use crate::layout::{lock, with_parent};
use crate::{Access, AtPath, Digest, Error, Kind, Node, Result, Store, hash_file};
use rustix::fs::{AtFlags, RawMode, Stat};
use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

pub(crate) fn mode(node: &Node) -> u32 {
    if node.kind == Kind::Executable { 0o555 } else { 0o444 }
}

fn looks_untouched(node: &Node, stat: &Stat) -> bool {
    stat.st_size as u64 == node.size
        && stat.st_mode & 0o777 == mode(node) as RawMode
        && (has_object_time(stat) || bears_earlier_stamp(node.digest, stat))
}

pub(crate) fn make_read_only(node: &Node, file: &File) -> io::Result<()> {
    file.set_permissions(Permissions::from_mode(mode(node)))
}

pub(crate) fn protect(node: &Node, file: &File) -> io::Result<()> {
    make_read_only(node, file)?;
    file.set_modified(present())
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
        if let Some(found) = self.reach_own(node, action)? {
            return Ok(Some(found));
        }
        let cache = self.link.as_ref().and_then(|link| link.cache.as_ref()).map(|(cache, _)| &**cache);
        self.base.as_deref().or(cache).map_or(Ok(None), |other| other.reach(node, action))
    }

    /// As [`Store::reach`], with no look at any other store.
    pub(crate) fn reach_own<T>(
        &self,
        node: &Node,
        action: &dyn Fn(&Path) -> io::Result<T>,
    ) -> Result<Option<T>> {
        // A commit may move it at any moment, but only from the first place to the second.
        let pending = lock(&self.pending).objects.get(node).cloned();
        for path in pending.into_iter().chain([self.object_path(node)]) {
            if let Some(found) = self.look(&path, || action(&path)).if_present("read", &path)? {
                return Ok(Some(found));
            }
        }
        Ok(None)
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
            return Err(self.set_aside(&path, "its contents do not match its hash"));
        } else if stat.st_size as u64 != node.size {
            return Err(Error::damaged(path, "a record gives it another size"));
        }
        let outdated = self.base.is_none() && !has_object_time(&stat);
        if self.access != Access::Read && (outdated || !looks_untouched(node, &stat)) {
            // A copy of the store loses its times. Only the owner can mend that; others hash again.
            // It may have been lent while it was read, and must then keep its time.
            let is_dated = rustix::fs::fstat(&file).is_ok_and(|now| has_object_time(&now));
            let _ = if is_dated { make_read_only(node, &file) } else { protect(node, &file) };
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
            return Err(self.set_aside(&self.object_path(node), "its contents do not match its hash"));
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
