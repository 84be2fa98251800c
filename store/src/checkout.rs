//! Laying stored files and trees out on disk.

use crate::dates::input_time;
use crate::forest::DEPTH;
use crate::objects::{make_read_only, mode};
use crate::tree::climb;
use crate::{AtPath, Entry, Error, Node, Result, Store};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::Path;
use std::sync::LazyLock;

/// The largest file that is copied where a link would let an edit reach the store.
pub const SMALL: u64 = 16 << 20;

/// How files are laid out. Each is hashed first. A copy has a fresh mtime, and a link has its object's.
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

/// Whom files are laid out for.
#[derive(Clone, Copy, PartialEq)]
enum Reader {
    User,
    Task,
}

/// For scratch space that is purged by mtime, where an object must never have the time of an input.
static COPIES_INPUTS: LazyLock<bool> = LazyLock::new(|| {
    std::env::var_os("PIPE_COPY_INPUTS").is_some_and(|value| !value.is_empty() && value != "0")
});

impl Store {
    /// Puts `node` at `destination`, which must not exist, and whose parent must.
    pub fn checkout(&self, node: &Node, destination: &Path, placement: Placement) -> Result<()> {
        self.lay(node, destination, placement, Reader::User, 0)
    }

    /// As [`Store::checkout`], for a task's input. All of it has [`crate::STORED_TIME`] while this handle lives.
    pub fn lend(&self, node: &Node, destination: &Path, placement: Placement) -> Result<()> {
        self.lay(node, destination, placement, Reader::Task, 0)
    }

    fn lay(
        &self,
        node: &Node,
        destination: &Path,
        placement: Placement,
        reader: Reader,
        depth: usize,
    ) -> Result<()> {
        if !node.is_tree() {
            return self.lay_file(node, destination, placement, reader);
        }
        let tree = self.tree(node)?;
        fs::create_dir(destination).at("create", destination)?;
        for (name, entry) in &tree.0 {
            let path = destination.join(name);
            match entry {
                Entry::Node(child) if depth <= DEPTH => {
                    self.lay(child, &path, placement, reader, depth + 1)?
                }
                Entry::Link(target) if climb(target).is_some_and(|ups| ups <= depth) => {
                    symlink(target, &path).at("create", &path)?;
                }
                _ => return Err(Error::unusable(path, "it leads out of its folder, or nests too deep")),
            }
        }
        if reader == Reader::Task {
            let dated = File::open(destination).and_then(|folder| folder.set_modified(input_time()));
            dated.at("write", destination)?;
        }
        Ok(())
    }

    fn lay_file(&self, node: &Node, destination: &Path, placement: Placement, reader: Reader) -> Result<()> {
        let large = node.size > SMALL;
        let links = placement == Placement::Link || placement != Placement::Copy && large;
        if links && !(reader == Reader::Task && *COPIES_INPUTS) {
            self.vouch(node)?;
            // A link fails across file systems, and past 65,000 names.
            if let Ok(Some(())) = self.reach(node, &|path| fs::hard_link(path, destination)) {
                if reader == Reader::User || self.date_as_input(node, destination)? {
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
        let file = copied.at("write", destination)?;
        if !writable {
            make_read_only(node, &file).at("write", destination)?;
        }
        if reader == Reader::Task {
            file.set_modified(input_time()).at("write", destination)?;
        }
        Ok(())
    }
}
