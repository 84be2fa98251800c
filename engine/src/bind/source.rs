//! Reading `path` sources, and cutting from any source or output what a link asks for.

use super::generated::Generated;
use super::guard::{Guard, Survey};
use crate::paths::{Globs, join};
use crate::plan::{Layout, Link, Location, Origin, Source, SourceId, Sources, Step};
use crate::{Cause, Error, Project, Result};
use bytesize::ByteSize;
use pipe_store::{Access, Node, Scanned, StatCache, Store};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::sync::Once;

/// Where a source, or its holdout, lies on disk.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct InPlace {
    project: PathBuf,
    pub root: PathBuf,
    holdout: Vec<String>,
    /// Whether it is the holdout that is meant.
    only: bool,
    /// The part that an input takes.
    pub inside: String,
}

impl InPlace {
    pub fn whole(project: &Path, path: &Path, source: &Source, origin: &Origin) -> Self {
        let only = matches!(origin, Origin::Holdout(_));
        Self {
            project: project.to_owned(),
            root: project.join(path),
            holdout: source.holdout.clone(),
            only,
            inside: String::new(),
        }
    }

    /// For a link to a source with `snapshot = false`. One that filters further has no one place.
    pub fn of(project: &Path, sources: &Sources, link: &Link) -> Option<Self> {
        let source = sources.get(link.origin.source()?).filter(|_| !link.is_rehearsed())?;
        let Location::Path { path, snapshot: false } = &source.place else { return None };
        Some(Self { inside: link.inside(), ..Self::whole(project, path, source, &link.origin) })
    }

    /// Scans the whole source, with no regard for other sources' holdouts.
    pub fn survey(&self, store: &Store) -> Result<Survey> {
        self.scan_whole(store, &Guard::lenient(&self.project))
    }

    /// As [`InPlace::survey`], of what lies at `part` alone. `cache` is [`Store::stat_cache`] of the root.
    pub fn survey_part(&self, store: &Store, cache: &StatCache, part: &str) -> Result<Survey> {
        self.scan(store, &Guard::lenient(&self.project), cache, part)
    }

    fn scan_whole(&self, store: &Store, guard: &Guard) -> Result<Survey> {
        let cache = store.stat_cache(&self.root);
        let survey = self.scan(store, guard, &cache, "")?;
        store.save_stat_cache(&cache);
        Ok(survey)
    }

    fn scan(&self, store: &Store, guard: &Guard, cache: &StatCache, part: &str) -> Result<Survey> {
        // Another machine may have made it, or turned a link on the way to it.
        pipe_store::revalidate(&self.root);
        let Ok(real) = self.root.canonicalize() else {
            let error = Error::usage(format!("{} does not exist", self.root.display()));
            return Err(error.hint("correct its `path`, or give another with `--source NAME=PATH`"));
        };
        let globs = Globs::new(&self.holdout).map_err(Error::usage)?;
        let generated = Generated::new(&self.project);
        let left_out = |inside: &str, is_folder: bool| {
            let path = if part.is_empty() { inside } else { &join(part, inside) };
            skips(&globs, self.only, path, is_folder)
                || is_folder && generated.is_outside_source(&real, &real.join(path))
        };
        guard.scan(store, cache, &self.path_of(part), &left_out)
    }

    pub fn path_of(&self, part: &str) -> PathBuf {
        if part.is_empty() { self.root.clone() } else { self.root.join(part) }
    }
}

/// Where a link into a `path` source leads on disk.
pub(super) fn on_disk(layout: &Layout, link: &Link) -> Option<PathBuf> {
    let Location::Path { path, .. } = &layout.sources[link.origin.source()?].place else { return None };
    (!link.is_rehearsed())
        .then(|| crate::paths::normalise(&layout.project.root.join(path).join(link.inside())))
}

fn skips(holdout: &Globs, only: bool, path: &str, is_folder: bool) -> bool {
    if only { !is_folder && !holdout.matches(path) } else { holdout.matches(path) }
}

/// A copy of this many bytes is worth a word.
const LARGE: u64 = 64 << 20;

/// Stores a source's files, and says so if that will take a while.
fn copy_in(store: &Store, scanned: &Scanned, project: &Project, name: &str) -> Result<()> {
    let announced = Once::new();
    let meter = |done, total| {
        if total >= LARGE {
            announced.call_once(|| {
                tracing::info!(
                    "copying {} of the source `{name}` into the store; `snapshot = false` would leave it in place",
                    ByteSize(total)
                );
            });
            project.copy_meter.iter().for_each(|meter| meter(name, done, total));
        }
    };
    Ok(store.copy_in_metered(scanned, &meter)?)
}

/// Names a source by content. `keeps` stores its files; its trees are stored wherever that may be done.
pub(super) fn read(
    store: &Store,
    guard: &Guard,
    project: &Project,
    name: &str,
    place: &InPlace,
    keeps: bool,
) -> Result<Node> {
    let scanned = if place.only { place.survey(store) } else { place.scan_whole(store, guard) }?.scanned;
    if !place.holdout.is_empty() && !scanned.node.is_tree() {
        return Err(Error::usage("it is one file, so nothing can be held out of it")
            .hint("make the holdout a file in a folder"));
    } else if keeps {
        copy_in(store, &scanned, project, name)?;
    } else if store.access() == Access::Write {
        store.keep(&scanned.node)?;
    }
    Ok(scanned.node)
}

/// What `steps` lead to from `root`. New trees are in memory only.
pub(crate) fn follow(store: &Store, sources: &Sources, root: Node, steps: &[Step]) -> Result<Node> {
    let source =
        |index: &SourceId| sources.get(*index).ok_or_else(|| Error::damage("a link names no source"));
    steps.iter().try_fold(root, |node, step| match step {
        Step::Path(path) => store.part(&node, path)?.ok_or_else(|| {
            let names = store.list(&node).unwrap_or_default().into_iter().map(|(path, _)| path).take(1000);
            Error::usage(format!("there is no `{path}` in this input"))
                .hint(crate::language::suggest(path, names))
        }),
        Step::Without(index) | Step::Only(index) => {
            let source = source(index)?;
            if !node.is_tree() {
                return Err(Error::usage(format!(
                    "`{}` is one file, so nothing can be held out of it",
                    source.name
                )));
            }
            let (globs, only) = (source.held_out()?, matches!(step, Step::Only(_)));
            Ok(store.filter(&node, &|path, is_folder| skips(&globs, only, path, is_folder))?)
        }
        Step::Instead(index) => super::rehearsal::in_place_of_holdout(store, source(index)?, node),
        Step::Clear { source: index, within, path } => {
            let source = source(index)?;
            let without = without(store, &node, within, &source.held_out()?)?;
            if without == node || store.part(&without, path).ok() == Some(store.part(&node, path)?) {
                return Ok(node);
            }
            let error =
                Error::new(Cause::Usage, format!("this reference includes the holdout of `{}`", source.name));
            Err(error.hint(format!("refer to `{0}`, or to `{0}.holdout`", source.name)))
        }
    })
}

/// `node`, less the holdout of a source that lies at `within` it.
pub(crate) fn without(store: &Store, node: &Node, within: &str, holdout: &Globs) -> Result<Node> {
    let prefix = if within.is_empty() { String::new() } else { format!("{within}/") };
    Ok(store
        .filter(node, &|path, _| path.strip_prefix(&prefix).is_some_and(|inside| holdout.matches(inside)))?)
}
