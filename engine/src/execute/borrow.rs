//! Lending a task the files of a source with `snapshot = false`, and making sure that they stay as they are.

use super::Host;
use super::isolation::Isolation;
use crate::bind::{InPlace, Survey};
use crate::{Error, Result};
use foldhash::HashMap;
use pipe_store::{AtPath, Entry, Node, SMALL, StatCache, Store};
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

/// Each source's stat cache, which is read once however many tasks use the source.
#[derive(Default)]
pub(super) struct StatCaches(Mutex<HashMap<PathBuf, Arc<StatCache>>>);

impl StatCaches {
    fn of(&self, store: &Store, root: &Path) -> Arc<StatCache> {
        let mut caches = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        caches.entry(root.to_owned()).or_insert_with(|| Arc::new(store.stat_cache(root))).clone()
    }
}

/// A file or folder that a task reads where it lies.
pub(super) struct Borrowed {
    pub real: PathBuf,
    /// In the work folder.
    pub place: PathBuf,
}

/// One input that lies in place.
pub(super) struct Loan<'a> {
    source: &'a InPlace,
    cache: Arc<StatCache>,
    /// The part of the source that was surveyed.
    part: &'a str,
    before: Survey,
    pub borrowed: Vec<Borrowed>,
}

impl<'a> Loan<'a> {
    /// Checks that the source still holds `node`, and lays it out at `place`.
    pub fn new(
        host: &Host,
        source: &'a InPlace,
        node: &Node,
        place: &Path,
        isolation: Isolation,
    ) -> Result<Self> {
        let store = &*host.store;
        let cache = host.stat_caches.of(store, &source.root);
        let (part, before) = match source.survey_part(store, &cache, &source.inside) {
            Ok(survey) if survey.scanned.node == *node || source.inside.is_empty() => {
                (&*source.inside, survey)
            }
            // What a link out of the part stands for, or what is wrong, shows only in the whole.
            _ => ("", source.survey_part(store, &cache, "")?),
        };
        let found = match part == source.inside {
            true => before.scanned.node,
            false => store.part(&before.scanned.node, &source.inside)?.ok_or_else(|| changed(source))?,
        };
        // The input may be this less another source's holdout, but it may hold nothing else.
        if found != *node {
            let all: HashMap<_, _> = store.list(&found)?.into_iter().collect();
            if !store.list(node)?.iter().all(|(path, entry)| all.get(path) == Some(entry)) {
                return Err(changed(source));
            }
        }
        let mut lender = Lender {
            store,
            mounts: isolation.mounts(),
            irregular: (found == *node).then_some(&before.irregular),
            borrowed: Vec::new(),
        };
        lender.lend(node, &source.path_of(&source.inside), place)?;
        let borrowed = lender.borrowed;
        Ok(Self { source, cache, part, before, borrowed })
    }

    /// When the newest of its files was written.
    pub fn modified(&self) -> Option<SystemTime> {
        self.before.scanned.files.iter().map(|found| found.stat.modified()).max()
    }

    /// Fails if a file has changed since the loan was made, even if it was changed back.
    pub fn check(&self, store: &Store) -> Result<()> {
        let before = &self.before.scanned;
        match self.source.survey_part(store, &self.cache, self.part) {
            Ok(Survey { scanned, .. }) if scanned.node == before.node && scanned.files == before.files => {
                Ok(())
            }
            _ => Err(changed(self.source)),
        }
    }
}

/// Mounts whole whatever is on disk just as the input has it. With no mounts, it copies small files and
/// links to large ones.
struct Lender<'a> {
    store: &'a Store,
    mounts: bool,
    /// Where the disk is not as the input says. `None` where that may be anywhere.
    irregular: Option<&'a [PathBuf]>,
    borrowed: Vec<Borrowed>,
}

impl Lender<'_> {
    fn lend(&mut self, node: &Node, real: &Path, place: &Path) -> Result<()> {
        let real = real.canonicalize().at("read", real)?;
        if node.is_tree() {
            fs::create_dir(place).at("create", place)?;
            let is_regular =
                self.irregular.is_some_and(|paths| !paths.iter().any(|path| path.starts_with(&real)));
            if !(self.mounts && is_regular) {
                return self.lend_entries(node, &real, place);
            }
        } else if self.mounts {
            File::create_new(place).at("write", place)?;
        } else if node.size > SMALL {
            symlink(&real, place).at("write", place)?;
        } else {
            return Ok(copy_with_time(&real, place).at("write", place)?);
        }
        self.borrowed.push(Borrowed { real, place: place.to_owned() });
        Ok(())
    }

    fn lend_entries(&mut self, node: &Node, real: &Path, place: &Path) -> Result<()> {
        for (name, entry) in &self.store.tree(node)?.0 {
            match entry {
                Entry::Node(child) => self.lend(child, &real.join(name), &place.join(name))?,
                Entry::Link(target) => symlink(target, place.join(name)).at("write in", place)?,
            }
        }
        Ok(())
    }
}

/// So that an index is as much newer than its data as it is on disk.
fn copy_with_time(from: &Path, to: &Path) -> std::io::Result<()> {
    fs::copy(from, to)?;
    File::open(to)?.set_modified(fs::metadata(from)?.modified()?)
}

fn changed(source: &InPlace) -> Error {
    Error::damage(format!("the source at {} changed during the run", source.root.display()))
        .hint("a source with `snapshot = false` must stay as it is until its tasks end")
}
