//! Naming a file or folder on disk by its content.

use crate::cache::Identity;
use crate::file_system::FileSystem;
use crate::forest::{DEPTH, join};
use crate::platform::fetch_attributes;
use crate::tree::climb;
use crate::{AtPath, Entry, Error, Kind, Node, Result, Stat, StatCache, Store, Tree, hash_file, revalidate};
use rayon::prelude::*;
use std::fs::{self, DirEntry, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Says what a scan takes.
pub trait Guide: Sync {
    /// Whether to leave out `path`, which is relative to the scan's root. It is not opened.
    fn skips(&self, _path: &str, _is_folder: bool) -> bool {
        false
    }

    /// Whether a folder stays when all in it was skipped.
    fn keeps_emptied(&self) -> bool {
        true
    }

    /// What a link stands for: the path to scan in its place, or `None` to keep it as a link, which
    /// only one that stays `inside` may be. The error is the reason to refuse it.
    fn follow(&self, link: &Path, inside: bool) -> Result<Option<PathBuf>, String> {
        if inside {
            return Ok(None);
        }
        link.canonicalize()
            .map(Some)
            .map_err(|e| format!("this symbolic link is broken ({e}); fix or remove it"))
    }
}

/// Takes every file, and follows the links that lead out.
pub struct Everything;

impl Guide for Everything {}

/// A file as a scan saw it.
#[derive(Clone, Debug, PartialEq)]
pub struct Found {
    pub path: PathBuf,
    pub node: Node,
    pub stat: Stat,
    /// Whether it has one name, and the scan reached it through no link.
    pub alone: bool,
}

#[derive(Clone, Debug)]
pub struct Scanned {
    pub node: Node,
    pub files: Vec<Found>,
}

impl Store {
    /// Hashes what is at `root`, and stores nothing. A link at `root` leads out, by its nature.
    pub fn scan(&self, root: &Path, guide: &dyn Guide, cache: &StatCache) -> Result<Scanned> {
        let scan = Scan { store: self, guide, cache };
        let mut files = Vec::new();
        let metadata = current(root).at("read", root)?;
        let node = match scan.entry(root.to_owned(), &metadata, "", Position::default(), &mut files)? {
            Some(Entry::Node(node)) => node,
            _ => self.plant(Tree::default()),
        };
        Ok(Scanned { node, files })
    }
}

struct Scan<'a> {
    store: &'a Store,
    guide: &'a dyn Guide,
    cache: &'a StatCache,
}

#[derive(Clone, Copy, Default)]
struct Position<'a> {
    /// How many folders lie between here and the root, or the last followed link.
    depth: usize,
    nesting: usize,
    /// The last followed link.
    followed: Option<&'a Followed<'a>>,
}

struct Followed<'a> {
    target: PathBuf,
    earlier: Option<&'a Followed<'a>>,
}

impl Scan<'_> {
    fn entry(
        &self,
        path: PathBuf,
        metadata: &Metadata,
        relative: &str,
        position: Position,
        files: &mut Vec<Found>,
    ) -> Result<Option<Entry>> {
        if metadata.is_file() {
            let found = self.file(path, metadata, position)?;
            let node = found.node;
            files.push(found);
            Ok(Some(Entry::Node(node)))
        } else if metadata.is_dir() {
            Ok(self.folder(&path, relative, position, files)?.map(Entry::Node))
        } else if metadata.is_symlink() {
            self.link(&path, relative, position, files)
        } else {
            Err(Error::unusable(path, "it is a socket, pipe or device, which cannot be stored; leave it out"))
        }
    }

    fn file(&self, path: PathBuf, metadata: &Metadata, position: Position) -> Result<Found> {
        let stat = Stat::of(metadata);
        let identity = Identity::of(&path, metadata);
        let digest = match identity.as_ref().and_then(|identity| self.cache.get(identity)) {
            Some(digest) => digest,
            None => {
                let file = File::open(&path).at("read", &path)?;
                let learnable = identity.filter(|identity| self.cache.may_learn(&file, identity));
                let digest = hash_file(&file, metadata.len());
                if FileSystem::of(&path, metadata) != FileSystem::Local {
                    fetch_attributes(&path);
                }
                if Stat::of(&file.metadata().at("read", &path)?) != stat {
                    return Err(changed(path));
                }
                let digest = digest.at("read", &path)?;
                if let Some(identity) = learnable {
                    self.cache.learn(&identity, digest);
                }
                digest
            }
        };
        let kind = if metadata.mode() & 0o100 == 0 { Kind::File } else { Kind::Executable };
        let alone = metadata.nlink() == 1 && position.followed.is_none();
        Ok(Found { path, node: Node { kind, size: metadata.len(), digest }, stat, alone })
    }

    fn link(
        &self,
        path: &Path,
        relative: &str,
        position: Position,
        files: &mut Vec<Found>,
    ) -> Result<Option<Entry>> {
        let target = fs::read_link(path).at("read", path)?;
        let kept = target.to_str().filter(|text| climb(text).is_some_and(|ups| ups < position.depth));
        let Some(target) =
            self.guide.follow(path, kept.is_some()).map_err(|why| Error::unusable(path, why))?
        else {
            return Ok(kept.map(|text| Entry::Link(text.to_owned())));
        };
        if std::iter::successors(position.followed, |link| link.earlier).any(|link| link.target == target) {
            return Err(Error::unusable(path, "the symbolic links here form a loop; remove one"));
        }
        let metadata = current(&target).at("read", &target)?;
        let followed = Followed { target: target.clone(), earlier: position.followed };
        self.entry(
            target,
            &metadata,
            relative,
            Position { depth: 0, followed: Some(&followed), ..position },
            files,
        )
    }

    fn folder(
        &self,
        path: &Path,
        relative: &str,
        position: Position,
        files: &mut Vec<Found>,
    ) -> Result<Option<Node>> {
        if position.nesting > DEPTH {
            return Err(Error::unusable(path, format!("folders nest more than {DEPTH} deep here")));
        }
        let position = Position { depth: position.depth + 1, nesting: position.nesting + 1, ..position };
        let listed: Vec<DirEntry> = fs::read_dir(path).and_then(Iterator::collect).at("list", path)?;
        let batch = |entries: &[DirEntry]| {
            let (mut named, mut files) = (Vec::new(), Vec::new());
            for entry in entries {
                named.extend(self.child(entry, relative, position, &mut files)?);
            }
            Ok((named, files))
        };
        // Waking the pool costs more than a few entries do.
        let batches: Vec<Result<_>> = match listed.len() {
            0..=16 => vec![batch(&listed)],
            many => listed.par_chunks(many.div_ceil(64).max(4)).map(batch).collect(),
        };
        let mut named = Vec::with_capacity(listed.len());
        for batch in batches {
            let (more, found) = batch?;
            named.extend(more);
            files.extend(found);
        }
        let emptied = named.is_empty() && !listed.is_empty();
        Ok((!emptied || self.guide.keeps_emptied())
            .then(|| self.store.plant(Tree(named.into_iter().collect()))))
    }

    fn child(
        &self,
        entry: &DirEntry,
        parent: &str,
        position: Position,
        files: &mut Vec<Found>,
    ) -> Result<Option<(String, Entry)>> {
        let (path, name) = (entry.path(), entry.file_name());
        let relative = join(parent, &name.to_string_lossy());
        let kind = entry.file_type().at("read", &path)?;
        let is_folder = kind.is_dir() || kind.is_symlink() && path.is_dir();
        if self.guide.skips(&relative, is_folder) || is_folder && path == self.store.root {
            return Ok(None);
        }
        let Ok(name) = name.into_string() else {
            return Err(Error::unusable(path, "its name is not UTF-8, so it cannot be stored; rename it"));
        };
        // Its folder's attributes were fetched when that was reached, so only its own can be out of date.
        let metadata = entry.metadata().and_then(|cached| refreshed(&path, cached, fetch_attributes));
        let metadata = metadata.at("read", &path)?;
        Ok(self.entry(path, &metadata, &relative, position, files)?.map(|entry| (name, entry)))
    }
}

/// What is at `path` now, even if another machine has just changed it.
fn current(path: &Path) -> io::Result<Metadata> {
    refreshed(path, fs::symlink_metadata(path)?, |path| {
        revalidate(path);
    })
}

/// On a local disk this is `cached`, at no cost.
fn refreshed(path: &Path, cached: Metadata, fetch: fn(&Path)) -> io::Result<Metadata> {
    if FileSystem::of(path, &cached) == FileSystem::Local {
        return Ok(cached);
    }
    fetch(path);
    fs::symlink_metadata(path)
}

pub(crate) fn changed(path: PathBuf) -> Error {
    Error::unusable(path, "it changed while it was being read; run again once nothing writes to it")
}
