//! Taking bytes in. They can be read at once, and get their names at the next commit.

use crate::forest::nodes;
use crate::layout::lock;
use crate::objects::protect;
use crate::scan::changed;
use crate::{AtPath, Error, Found, Kind, Node, Result, Scanned, Store, hash_file};
use foldhash::HashSet;
use rayon::prelude::*;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// How much of a file is copied between two reports of progress.
const PIECE: u64 = 32 << 20;

/// Removes a file that could not be written whole. On a full disk, the rest of the run needs its room.
fn discard_partial<T>(path: &Path, written: io::Result<T>) -> io::Result<T> {
    written.inspect_err(|_| drop(fs::remove_file(path)))
}

impl Store {
    pub fn put(&self, kind: Kind, bytes: &[u8]) -> Result<Node> {
        let node = Node::of(kind, bytes);
        if self.lacks(&node)? {
            let path = self.temporary()?;
            let mut file = File::create_new(&path).at("write", &path)?;
            discard_partial(&path, file.write_all(bytes)).at("write", &path)?;
            self.admit(node, &file, path)?;
        }
        Ok(node)
    }

    /// Stores what `reader` gives, which must be `node`. `origin` names the reader if it is not.
    pub fn receive(&self, node: &Node, reader: &mut dyn Read, origin: &Path) -> Result<()> {
        let path = self.temporary()?;
        let mut file =
            File::options().read(true).write(true).create_new(true).open(&path).at("write", &path)?;
        let copied = io::copy(&mut reader.take(node.size.saturating_add(1)), &mut file);
        discard_partial(&path, copied).at("write", &path)?;
        self.adopt_file(node, path, origin)
    }

    /// Stores the file at `path`, which [`Store::temporary`] gave, if it is `node`.
    pub fn adopt_file(&self, node: &Node, path: PathBuf, origin: &Path) -> Result<()> {
        let file = File::open(&path).at("read", &path)?;
        let size = file.metadata().at("read", &path)?.len();
        if size != node.size || hash_file(&file, size).at("read", &path)? != node.digest {
            return Err(Error::damaged(origin, "its contents do not match its hash"));
        }
        self.admit(*node, &file, path)
    }

    /// Stores copies of the scanned files that are not here yet, and their trees.
    pub fn copy_in(&self, scanned: &Scanned) -> Result<()> {
        self.take_each(scanned, |found| self.copy(found))
    }

    /// As [`Store::copy_in`]. `meter` is told the bytes copied and all that will be, first with none copied.
    pub fn copy_in_metered(&self, scanned: &Scanned, meter: &(dyn Fn(u64, u64) + Sync)) -> Result<()> {
        let files = scanned.files.par_iter().with_min_len(16);
        let lacking = files.map(|found| Ok(self.lacks(&found.node)?.then_some(found)));
        let mut lacking: Vec<&Found> = lacking.filter_map(Result::transpose).collect::<Result<_>>()?;
        let mut seen = HashSet::default();
        lacking.retain(|found| seen.insert(found.node));
        let (total, done) = (lacking.iter().map(|found| found.node.size).sum(), Mutex::new(0));
        let copied = |bytes| {
            let mut done = lock(&done);
            *done += bytes;
            meter(*done, total);
        };
        copied(0);
        lacking.par_iter().try_for_each(|found| self.copy_metered(found, &copied))?;
        self.keep(&scanned.node)
    }

    /// As [`Store::copy_in`], but takes the files away wherever nothing else can reach them.
    pub fn move_in(&self, scanned: &Scanned) -> Result<()> {
        // A link inside the scan may lead to a file that the scan also names directly.
        for found in scanned.files.iter().filter(|found| !found.alone) {
            if self.lacks(&found.node)? {
                self.copy(found)?;
            }
        }
        self.take_each(scanned, |found| {
            let path = self.temporary()?;
            if !found.alone || fs::rename(&found.path, &path).is_err() {
                return self.copy(found);
            }
            self.admit(found.node, &File::open(&path).at("read", &path)?, path)
        })
    }

    /// As [`Store::move_in`], but the files also stay where they are, read-only, in case the commit fails.
    /// Nothing may write to them any more.
    pub fn link_in(&self, scanned: &Scanned) -> Result<()> {
        self.take_each(scanned, |found| {
            let path = self.temporary()?;
            if !found.alone || fs::hard_link(&found.path, &path).is_err() {
                return self.copy(found);
            }
            self.admit(found.node, &File::open(&path).at("read", &path)?, path)
        })
    }

    /// Stores the trees under `node` that are only in memory.
    pub fn keep(&self, node: &Node) -> Result<()> {
        let (mut ahead, mut seen) = (vec![*node], HashSet::default());
        while let Some(node) = ahead.pop() {
            if node.is_tree() && seen.insert(node) {
                let tree = self.tree(&node)?;
                if self.lacks(&node)? {
                    self.put(Kind::Tree, &tree.encode())?;
                }
                ahead.extend(nodes(&tree).filter(Node::is_tree));
            }
        }
        Ok(())
    }

    fn take_each(&self, scanned: &Scanned, take: impl Fn(&Found) -> Result<()> + Sync) -> Result<()> {
        let one = |found: &Found| if self.lacks(&found.node)? { take(found) } else { Ok(()) };
        match scanned.files.len() {
            0..=16 => scanned.files.iter().try_for_each(one)?,
            _ => scanned.files.par_iter().try_for_each(one)?,
        }
        self.keep(&scanned.node)
    }

    /// Whether to take these bytes in. Sound bytes are at hand, so a damaged copy is only a warning.
    fn lacks(&self, node: &Node) -> Result<bool> {
        match self.has(node) {
            Err(damage @ Error::Damaged { .. }) => {
                tracing::warn!("{damage}. An intact copy replaces it");
                Ok(true)
            }
            other => other.map(|has| !has),
        }
    }

    fn copy(&self, found: &Found) -> Result<()> {
        self.copy_metered(found, &|_| {})
    }

    fn copy_metered(&self, found: &Found, copied: &dyn Fn(u64)) -> Result<()> {
        let path = self.temporary()?;
        let copy = || -> io::Result<()> {
            let (from, mut to) = (File::open(&found.path)?, File::create_new(&path)?);
            loop {
                // The kernel shares the blocks where the file system can.
                let bytes = io::copy(&mut (&from).take(PIECE), &mut to)?;
                copied(bytes);
                if bytes < PIECE {
                    return Ok(());
                }
            }
        };
        discard_partial(&path, copy()).at("copy into the store", &found.path)?;
        match self.adopt_file(&found.node, path, &found.path) {
            Err(Error::Damaged { path, .. }) => Err(changed(path)),
            other => other,
        }
    }

    fn admit(&self, node: Node, file: &File, path: PathBuf) -> Result<()> {
        protect(&node, file).at("protect", &path)?;
        if node.size > crate::SMALL {
            lock(&self.hashed).insert(node);
        }
        lock(&self.pending).objects.entry(node).or_insert(path);
        Ok(())
    }
}
