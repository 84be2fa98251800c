//! Keeping scans of the user's files away from holdouts.

use crate::paths::{Globs, file_name};
use crate::plan::{Layout, Location};
use crate::{Error, Result};
use pipe_store::{Everything, Guide, Scanned, Stat, StatCache, Store};
use std::collections::{BTreeMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use walkdir::WalkDir;

pub(super) struct Guard {
    project: PathBuf,
    /// The real path of each held-out file or folder, with its source's name.
    held: BTreeMap<PathBuf, String>,
    /// The last step of each.
    names: HashSet<OsString>,
    /// Whether other machines can change the project.
    pub is_on_network: bool,
}

/// A scan, with each real path at which the disk is not as the tree says: what was left out, and links.
pub(crate) struct Survey {
    pub scanned: Scanned,
    pub irregular: Vec<PathBuf>,
}

impl Guard {
    pub fn new(layout: &Layout) -> Result<Self> {
        let mut held = BTreeMap::<PathBuf, String>::new();
        for source in layout.sources.iter().filter(|source| !source.holdout.is_empty()) {
            let Location::Path { path, .. } = &source.place else { continue };
            let (root, globs) = (layout.project.root.join(path), source.held_out()?);
            for path in held_paths(&root, &globs) {
                held.extend(path.canonicalize().map(|real| (real, source.name.clone())));
            }
        }
        let names = held.keys().filter_map(|path| path.file_name()).map(OsStr::to_owned).collect();
        let project = layout.project.root.clone();
        Ok(Self { is_on_network: pipe_store::revalidate(&project), project, held, names })
    }

    /// One that holds nothing out.
    pub fn lenient(project: &Path) -> Self {
        Self {
            project: project.to_owned(),
            held: BTreeMap::new(),
            names: HashSet::new(),
            is_on_network: false,
        }
    }

    pub fn project(&self) -> &Path {
        &self.project
    }

    fn holding(&self, real: &Path) -> Option<&String> {
        real.ancestors().find_map(|path| self.held.get(path))
    }

    /// Scans `root` less what `skips` picks. To reach a holdout by any other way is an error.
    pub fn scan(
        &self,
        store: &Store,
        cache: &StatCache,
        root: &Path,
        skips: &(dyn Fn(&str, bool) -> bool + Sync),
    ) -> Result<Survey> {
        let real = root
            .canonicalize()
            .map_err(|error| Error::usage(format!("cannot read {}: {error}", root.display())))?;
        if let Some(source) = self.holding(&real) {
            return Err(reached(root, source));
        }
        let guide = Guarded {
            guard: self,
            root: &real,
            skips,
            irregular: Mutex::default(),
            reached: Mutex::default(),
        };
        let scanned = store.scan(&real, &guide, cache).map_err(unreadable)?;
        if let Some(error) = guide.reached.into_inner().ok().flatten() {
            return Err(error);
        }
        self.check_hard_links(&scanned)?;
        Ok(Survey { scanned, irregular: guide.irregular.into_inner().unwrap_or_default() })
    }

    fn check_hard_links(&self, scanned: &Scanned) -> Result<()> {
        let shared = || scanned.files.iter().filter(|found| !found.alone && found.node.size > 0);
        if shared().next().is_none() {
            return Ok(());
        }
        let mut inodes = BTreeMap::new();
        for (held, source) in &self.held {
            let files = WalkDir::new(held)
                .follow_links(true)
                .into_iter()
                .filter_map(|entry| entry.ok()?.metadata().ok());
            inodes.extend(files.map(|metadata| (Stat::of(&metadata).inode(), source)));
        }
        shared()
            .find_map(|found| Some(reached(&found.path, inodes.get(&found.stat.inode())?)))
            .map_or(Ok(()), Err)
    }
}

/// The outermost paths under `root` that `globs` match. It reads only names, and what cannot be listed
/// here is reported when the source is read.
fn held_paths(root: &Path, globs: &Globs) -> Vec<PathBuf> {
    /// More would let a loop of links run on.
    const MOST_LINKS: usize = 2;
    let mut held = Vec::new();
    let mut folders = vec![(root.to_owned(), 0)];
    while let Some((folder, links_followed)) = folders.pop() {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let path = entry.path();
            if path.strip_prefix(root).is_ok_and(|inside| globs.matches(&inside.to_string_lossy())) {
                held.push(path);
                continue;
            }
            match entry.file_type() {
                Ok(kind) if kind.is_dir() => folders.push((path, links_followed)),
                Ok(kind) if kind.is_symlink() && links_followed < MOST_LINKS => {
                    folders.push((path, links_followed + 1))
                }
                _ => {}
            }
        }
    }
    held
}

/// A file of the user's that cannot be opened is a wrong source, not a failing machine.
fn unreadable(error: pipe_store::Error) -> Error {
    let denied = matches!(&error, pipe_store::Error::Io { cause, .. } if cause.kind() == std::io::ErrorKind::PermissionDenied);
    if denied { Error::usage(error.to_string()) } else { error.into() }
}

fn reached(path: &Path, source: &str) -> Error {
    Error::usage(format!("{} is in the holdout of `{source}`", path.display()))
        .hint(format!("leave it out; only `{source}.holdout` may read it"))
}

struct Guarded<'a> {
    guard: &'a Guard,
    root: &'a Path,
    skips: &'a (dyn Fn(&str, bool) -> bool + Sync),
    irregular: Mutex<Vec<PathBuf>>,
    reached: Mutex<Option<Error>>,
}

impl Guarded<'_> {
    fn note(&self, path: &Path) {
        let real = path.parent().and_then(|parent| parent.canonicalize().ok()).zip(path.file_name());
        if let (Ok(mut irregular), Some((parent, name))) = (self.irregular.lock(), real) {
            irregular.push(parent.join(name));
        }
    }
}

impl Guide for Guarded<'_> {
    fn skips(&self, path: &str, is_folder: bool) -> bool {
        let full = || self.root.join(path);
        if (self.skips)(path, is_folder) || crate::platform::LITTER.contains(&file_name(path)) {
            self.note(&full());
            return true;
        }
        // Only an entry with the name of something held out is worth the calls that find its real path.
        let suspect = self.guard.names.contains(OsStr::new(file_name(path)));
        let real = suspect.then(|| full().canonicalize().ok()).flatten();
        let Some(source) = real.and_then(|real| self.guard.held.get(&real)) else { return false };
        if let Ok(mut first) = self.reached.lock() {
            first.get_or_insert_with(|| reached(&full(), source));
        }
        true
    }

    fn keeps_emptied(&self) -> bool {
        false
    }

    fn follow(&self, link: &Path, inside: bool) -> Result<Option<PathBuf>, String> {
        self.note(link);
        let real = link.canonicalize().ok();
        // What lies beyond a link is checked entry by entry, in `skips`.
        match real.as_ref().and_then(|real| self.guard.holding(real)) {
            Some(source) => Err(format!("this link leads to the holdout of `{source}`; remove it")),
            None => Everything.follow(link, inside),
        }
    }
}
