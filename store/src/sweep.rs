//! Passes over every object: hashing them all, and dropping the unwanted.

use crate::resume::holds_another_users_files;
use crate::sharing::{LEFTOVER, is_denied};
use crate::{AtPath, Digest, Error, Kind, Node, Result, Store, remove};
use foldhash::HashSet;
use rayon::prelude::*;
use serde::Serialize;
use std::fs;

const WORK: [&str; 3] = ["tmp", "work", "failed"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Tally {
    pub files: u64,
    pub bytes: u64,
}

impl Tally {
    pub fn add(&mut self, bytes: u64) {
        self.files += 1;
        self.bytes += bytes;
    }
}

impl Store {
    /// Every object. Its name does not say whether it is a tree, so a tree is given as a file.
    pub fn objects(&self) -> Result<Vec<Node>> {
        let mut nodes = Vec::new();
        for name in self.fanned("objects", "")? {
            let (hex, kind) =
                name.strip_suffix(".x").map_or((&*name, Kind::File), |hex| (hex, Kind::Executable));
            let Some(digest) = Digest::from_hex(hex) else { continue };
            let path = self.object_path(&Node { kind, size: 0, digest });
            let metadata = fs::metadata(&path).if_present("read", &path)?;
            nodes.extend(metadata.map(|metadata| Node { kind, size: metadata.len(), digest }));
        }
        Ok(nodes)
    }

    /// Hashes every object, and gives what is wrong with each that fails.
    pub fn rehash_all(&self) -> Result<(Tally, Vec<Error>)> {
        let (objects, mut tally) = (self.objects()?, Tally::default());
        objects.iter().for_each(|node| tally.add(node.size));
        Ok((tally, objects.par_iter().filter_map(|node| self.rehash(node).err()).collect()))
    }

    /// Drops every object that is not `live`, and what dead runs left behind. Unless it is a `dry_run`,
    /// the caller must have called [`Store::exclude_others`] before it worked out what is live.
    pub fn sweep(&self, live: &HashSet<Node>, dry_run: bool) -> Result<Tally> {
        let name = |node: &Node| (node.digest, node.kind == Kind::Executable);
        let live: HashSet<_> = live.iter().map(name).collect();
        let mut tally = Tally::default();
        let (kept, dead): (Vec<_>, Vec<_>) =
            self.objects()?.into_iter().partition(|node| live.contains(&name(node)));
        for node in &dead {
            tally.add(node.size);
            if !dry_run {
                remove(&self.object_path(node))?;
            }
        }
        for folder in WORK {
            let path = self.root.join(folder);
            let files =
                walkdir::WalkDir::new(&path).into_iter().flatten().filter(|e| e.file_type().is_file());
            files.filter_map(|entry| entry.metadata().ok()).for_each(|metadata| tally.add(metadata.len()));
        }
        if !dry_run {
            self.drop_leftovers()?;
            self.correct_dates(kept.iter())?;
        }
        Ok(tally)
    }

    /// Drops what dead runs left, but for what only another user can.
    fn drop_leftovers(&self) -> Result<()> {
        let mut paths = Vec::new();
        for folder in WORK {
            paths.extend(self.names(&[folder])?.iter().map(|name| self.path(&[folder, name])));
        }
        let pins = self.pins()?;
        let is_pinned = |name: &str| pins.iter().any(|key| name.contains(&*key.hex()));
        for name in
            self.names(&["resume"])?.iter().filter(|name| name.starts_with(LEFTOVER) && !is_pinned(name))
        {
            // The group may be allowed to delete checkpoints that it cannot read, and so has not copied.
            match self.path(&["resume", name]) {
                path if holds_another_users_files(&path) => say_whose(&path),
                path => paths.push(path),
            }
        }
        for folder in ["cache", "cache/environments"] {
            let names = self.names(&[folder])?.into_iter().filter(|name| name.starts_with(LEFTOVER));
            paths.extend(names.map(|name| self.path(&[folder, &name])));
        }
        for path in paths {
            match remove(&path) {
                Err(error) if is_denied(&error) => say_whose(&path),
                other => other?,
            }
        }
        for folder in WORK {
            // It goes only if it is empty.
            let _ = fs::remove_dir(self.path(&[folder]));
        }
        Ok(())
    }
}

fn say_whose(leftover: &std::path::Path) {
    tracing::warn!("{} is another user's, and stays until they run `pipe gc`", leftover.display());
}
