//! Making what was taken in durable, in groups.
//!
//! The order is the promise: sync the bytes, name the objects, sync, name the receipts, sync, link
//! the results, sync, unlock. After a crash at any point a result is whole or absent.

use crate::layout::{lock, with_parent};
use crate::platform::{FEW, sync_file, sync_many};
use crate::{AtPath, Error, Key, Node, ReceiptId, Result, Store};
use foldhash::HashMap;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::mem::take;
use std::path::{Path, PathBuf};

/// Makes a folder durable, with all that it holds.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    let entries = walkdir::WalkDir::new(folder).into_iter().flatten();
    let kept = entries.filter(|entry| entry.file_type().is_file() || entry.file_type().is_dir());
    sync_many(folder, kept.map(walkdir::DirEntry::into_path))
}

#[derive(Default)]
pub(crate) struct Pending {
    pub(crate) objects: HashMap<Node, PathBuf>,
    pub(crate) receipts: Vec<Recorded>,
    /// Locks to free once all that is pending now is durable.
    pub(crate) keys: Vec<Key>,
}

pub(crate) struct Recorded {
    pub(crate) key: Key,
    pub(crate) id: ReceiptId,
    pub(crate) path: PathBuf,
    /// Whether it becomes its key's result.
    pub(crate) in_use: bool,
}

impl Store {
    /// Whether [`Store::commit`] has anything to do.
    pub fn is_dirty(&self) -> bool {
        let pending = lock(&self.pending);
        !(pending.objects.is_empty() && pending.receipts.is_empty() && pending.keys.is_empty())
    }

    /// Frees a key's lock at the next commit, and removes its work folder. If the commit fails, the
    /// folder is kept, since it holds the only copy of the outputs that will last.
    pub fn unlock_at_commit(&self, key: Key) {
        lock(&self.pending).keys.push(key);
    }

    /// Makes all that was taken in or recorded before this call durable. After one failure every
    /// later call fails too, since a second `fsync` may report success for bytes that the first lost.
    pub fn commit(&self) -> Result<()> {
        let mut failed = lock(&self.committing);
        let (objects, receipts, keys) = {
            let mut pending = lock(&self.pending);
            (pending.objects.clone(), take(&mut pending.receipts), take(&mut pending.keys))
        };
        // Set first, so that a panic counts as a failure.
        let committed = if std::mem::replace(&mut *failed, true) {
            Err(io::Error::other("an earlier write failed")).at("write to", &self.root)
        } else {
            self.commit_group(objects, receipts)
        };
        if committed.is_err() {
            for &key in &keys {
                let folder = self.keep_work(key);
                if folder.exists() {
                    tracing::warn!(
                        "a finished task was not recorded; its outputs are in {}",
                        folder.display()
                    );
                }
            }
            return committed;
        }
        *failed = false;
        drop(failed);
        for key in keys {
            self.discard_work(key);
            self.unlock(key)?;
        }
        Ok(())
    }

    fn commit_group(&self, objects: HashMap<Node, PathBuf>, receipts: Vec<Recorded>) -> Result<()> {
        let written = objects.values().chain(receipts.iter().map(|receipt| &receipt.path));
        self.sync(written.map(PathBuf::as_path).collect())?;

        self.name(objects.iter().map(|(node, path)| (path.clone(), self.object_path(node))))?;
        lock(&self.pending).objects.retain(|node, _| !objects.contains_key(node));

        let mut names = Vec::new();
        for receipt in &receipts {
            let name = self.receipt_path(receipt.key, receipt.id);
            match with_parent(&name, || fs::hard_link(&receipt.path, &name)) {
                Err(e) if e.kind() == io::ErrorKind::AlreadyExists => {}
                other => other.at("write", &name)?,
            }
            names.push(name);
        }
        self.sync_names(&names)?;

        let results = receipts.into_iter().filter(|receipt| receipt.in_use);
        self.name(results.map(|receipt| (receipt.path, self.result_path(receipt.key))))
    }

    /// Moves durable files to their names, and makes the names durable.
    fn name(&self, moves: impl Iterator<Item = (PathBuf, PathBuf)>) -> Result<()> {
        let mut names = Vec::new();
        for (from, to) in moves {
            with_parent(&to, || fs::rename(&from, &to)).at("write", &to)?;
            names.push(to);
        }
        self.sync_names(&names)
    }

    /// Syncs the folders that lead to `names`, any of which may be new.
    pub(crate) fn sync_names(&self, names: &[PathBuf]) -> Result<()> {
        let folders =
            names.iter().flat_map(|name| name.ancestors().skip(1).take_while(|f| f.starts_with(&self.root)));
        self.sync(folders.collect())
    }

    fn sync(&self, paths: BTreeSet<&Path>) -> Result<()> {
        if paths.len() > FEW {
            return sync_many(&self.root, paths.into_iter()).at("sync", &self.root);
        }
        paths
            .into_iter()
            .try_for_each(|path| File::open(path).and_then(|file| sync_file(&file)).at("sync", path))
    }

    /// Writes a record durably, after all that is pending. Unless `replace`, it never takes another's
    /// place, and gives false if there is one.
    pub(crate) fn publish(&self, path: &Path, bytes: &[u8], replace: bool) -> Result<bool> {
        if self.access != crate::Access::Write {
            return Err(Error::unusable(&self.root, "this store is open for reading"));
        }
        self.commit()?;
        let temporary = self.temporary()?;
        let write = || {
            let mut file = File::create_new(&temporary)?;
            file.write_all(bytes)?;
            sync_file(&file)?;
            with_parent(path, || {
                if replace { fs::rename(&temporary, path) } else { fs::hard_link(&temporary, path) }
            })
        };
        match write() {
            Err(e) if e.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            other => {
                other.at("write", path).and_then(|()| self.sync_names(&[path.to_owned()])).map(|()| true)
            }
        }
    }
}
