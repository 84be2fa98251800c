//! Sharing the store's bytes out among the things that a user knows, each byte once.

use crate::Result;
use crate::resumable::Resumable;
use foldhash::HashMap;
use pipe_store::{Digest, Key, Kind, Node, Store, Tally};
use serde::Serialize;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;
use walkdir::WalkDir;

/// Something that takes space.
#[derive(Clone, Debug, Serialize)]
pub struct Share {
    /// `source`, `stage`, `result`, `code`, `resume`, `pipeline`, `work`, `environments`, `cache`, `records`
    /// or `other`.
    pub kind: &'static str,
    pub name: String,
    /// Of a result or a resume folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<Key>,
    #[serde(flatten)]
    pub tally: Tally,
}

impl Share {
    pub(super) fn new(kind: &'static str, name: impl Into<String>, tally: Tally) -> Self {
        Self { kind, name: name.into(), key: None, tally }
    }

    pub(super) fn of_resume_folder(store: &Store, folder: &Resumable) -> Self {
        let task = folder.attempt.as_ref().map_or("", |attempt| &attempt.task);
        Self { key: Some(folder.key), ..Self::new("resume", task, tally(&store.resume_folder(folder.key))) }
    }
}

pub(super) fn sum(tallies: impl IntoIterator<Item = Tally>) -> Tally {
    let add = |all: Tally, one: Tally| Tally { files: all.files + one.files, bytes: all.bytes + one.bytes };
    tallies.into_iter().fold(Tally::default(), add)
}

fn files(path: &Path) -> impl Iterator<Item = std::fs::Metadata> {
    let entries = WalkDir::new(path).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    entries.filter_map(|entry| entry.metadata().ok())
}

pub(super) fn tally(path: &Path) -> Tally {
    sum(files(path).map(|file| Tally { files: 1, bytes: file.len() }))
}

/// Leaves out the files whose inodes are in `seen`, and adds the others.
pub(super) fn tally_once(path: &Path, seen: &mut foldhash::HashSet<u64>) -> Tally {
    sum(files(path).filter(|file| seen.insert(file.ino())).map(|file| Tally { files: 1, bytes: file.len() }))
}

/// When anything in a folder was last written.
pub(super) fn last_written(folder: &Path) -> Option<SystemTime> {
    WalkDir::new(folder)
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.metadata().ok()?.modified().ok())
        .max()
}

/// The objects that have not been put in a share yet, with their sizes.
pub(super) struct Unshared(HashMap<(Digest, bool), u64>);

/// A tree and a file with the same bytes are one object.
fn name(node: &Node) -> (Digest, bool) {
    (node.digest, node.kind == Kind::Executable)
}

impl Unshared {
    pub fn all(store: &Store) -> Result<Self> {
        Ok(Self(store.objects()?.iter().map(|node| (name(node), node.size)).collect()))
    }

    pub fn leave_out(&mut self, node: &Node) {
        self.0.remove(&name(node));
    }

    /// Takes those that lie under `roots`.
    pub fn take<'a>(&mut self, store: &Store, roots: impl IntoIterator<Item = &'a Node>) -> Result<Tally> {
        let (mut nodes, mut tally) = (foldhash::HashSet::default(), Tally::default());
        roots.into_iter().try_for_each(|root| store.closure(root, &mut nodes))?;
        nodes.iter().filter_map(|node| self.0.remove(&name(node))).for_each(|size| tally.add(size));
        Ok(tally)
    }

    pub fn rest(self) -> Tally {
        sum(self.0.into_values().map(|bytes| Tally { files: 1, bytes }))
    }
}
