//! Laying stored files and trees out on disk.

use crate::forest::DEPTH;
use crate::objects::{STORED_TIME, mode, protect, stored_time};
use crate::tree::climb;
use crate::{AtPath, Entry, Error, Node, Result, Store};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, symlink};
use std::path::Path;

/// The largest file that is copied where a link would let an edit reach the store.
pub const SMALL: u64 = 16 << 20;

/// How files are laid out. Each is hashed first. A writable copy has a fresh mtime, and all else
/// has [`STORED_TIME`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// Writable copies.
    Copy,
    /// Writable copies of small files, and hard links to large ones.
    LinkLarge,
    /// As `LinkLarge`, with the copies read-only.
    ReadOnly,
    /// Hard links, for a place where nothing can write.
    Link,
}

impl Placement {
    fn is_writable(self) -> bool {
        matches!(self, Self::Copy | Self::LinkLarge)
    }
}

impl Store {
    /// Puts `node` at `destination`, which must not exist, and whose parent must.
    pub fn checkout(&self, node: &Node, destination: &Path, placement: Placement) -> Result<()> {
        self.lay(node, destination, placement, 0)
    }

    fn lay(&self, node: &Node, destination: &Path, placement: Placement, depth: usize) -> Result<()> {
        if !node.is_tree() {
            return self.lay_file(node, destination, placement);
        }
        let tree = self.tree(node)?;
        fs::create_dir(destination).at("create", destination)?;
        for (name, entry) in &tree.0 {
            let path = destination.join(name);
            match entry {
                Entry::Node(child) if depth <= DEPTH => self.lay(child, &path, placement, depth + 1)?,
                Entry::Link(target) if climb(target).is_some_and(|ups| ups <= depth) => {
                    symlink(target, &path).at("create", &path)?;
                }
                _ => return Err(Error::unusable(path, "it leads out of its folder, or nests too deep")),
            }
        }
        if !placement.is_writable() {
            let dated = File::open(destination).and_then(|folder| folder.set_modified(stored_time()));
            dated.at("write", destination)?;
        }
        Ok(())
    }

    fn lay_file(&self, node: &Node, destination: &Path, placement: Placement) -> Result<()> {
        let large = node.size > SMALL;
        if placement == Placement::Link || placement != Placement::Copy && large {
            self.vouch(node)?;
            // A link fails across file systems, and past 65,000 names.
            if let Ok(Some(())) = self.reach(node, &|path| fs::hard_link(path, destination)) {
                // A file of an earlier release, in a store that is not ours to change, has another time.
                let modified = fs::metadata(destination).at("read", destination)?.mtime();
                if placement.is_writable() || modified == i64::from(STORED_TIME) {
                    return Ok(());
                }
                fs::remove_file(destination).at("remove", destination)?;
            }
        }
        let writable = placement.is_writable();
        let mode = mode(node) | if writable { 0o222 } else { 0 };
        let create = || File::options().write(true).create_new(true).mode(mode).open(destination);
        let copied = if large {
            self.vouch(node)?;
            let mut object = self.open_object(node)?;
            create().and_then(|mut file| io::copy(&mut object, &mut file).map(|_| file))
        } else {
            let bytes = self.read(node)?;
            create().and_then(|mut file| file.write_all(&bytes).map(|()| file))
        };
        copied.and_then(|file| if writable { Ok(()) } else { protect(node, &file) }).at("write", destination)
    }
}
