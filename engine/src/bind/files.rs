//! A stage's `files`: from patterns to content.

use super::generated::Generated;
use super::guard::Guard;
use crate::language::suggest;
use crate::paths::{Globs, file_name, is_glob, join, normalise, relative};
use crate::{Error, Result};
use pipe_store::{Access, AtPath, Node, StatCache, Store};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use walkdir::WalkDir;

/// Each file or folder, by its path from the manifest's folder. None lies in another.
pub(crate) type Files = Arc<Vec<(String, Node)>>;

fn is_litter(path: &str) -> bool {
    matches!(file_name(path), "__pycache__" | ".git") || crate::platform::LITTER.contains(&file_name(path))
}

pub(super) fn read(
    store: &Store,
    guard: &Guard,
    cache: &StatCache,
    folder: &Path,
    patterns: &[String],
) -> Result<Files> {
    let excluded =
        Globs::new(patterns.iter().filter_map(|pattern| pattern.strip_prefix('!'))).map_err(Error::usage)?;
    let generated = Generated::new(guard.project());
    let left_out = |path: &Path| {
        let name = relative(path, folder);
        is_litter(&name)
            || excluded.matches(&name)
            || path == store.root()
            || path.is_dir() && generated.is_outside_files(path)
    };
    let mut ahead = Vec::new();
    for pattern in patterns.iter().filter(|pattern| !pattern.starts_with('!')) {
        if guard.is_on_network {
            pipe_store::revalidate(&normalise(&folder.join(pattern)));
        }
        ahead.extend(find(folder, pattern, &left_out)?);
    }
    let mut paths = BTreeSet::new();
    while let Some(path) = ahead.pop() {
        if folder.starts_with(&path) {
            // The task starts in this folder, or below it, so its entries are laid out one by one.
            for entry in path.read_dir().at("list", &path)? {
                ahead.push(entry.at("list", &path)?.path());
            }
        } else if !left_out(&path) {
            paths.insert(path);
        }
    }
    let mut files = Vec::new();
    for path in paths.iter().filter(|path| !path.ancestors().skip(1).any(|outer| paths.contains(outer))) {
        let name = relative(path, folder);
        let skips = |inside: &str, is_folder: bool| {
            is_litter(inside)
                || excluded.matches(&join(&name, inside))
                || is_folder && generated.is_outside_files(&path.join(inside))
        };
        let survey = guard.scan(store, cache, path, &skips)?;
        // A folder that holds only what is left out, as `outputs` does, must count as if it were not there.
        if survey.scanned.node.is_tree()
            && !survey.irregular.is_empty()
            && store.tree(&survey.scanned.node)?.0.is_empty()
        {
            continue;
        } else if store.access() == Access::Write {
            store.copy_in(&survey.scanned)?;
        }
        files.push((name, survey.scanned.node));
    }
    files.sort();
    Ok(Arc::new(files))
}

fn find(folder: &Path, pattern: &str, left_out: &dyn Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    let literal = normalise(&folder.join(pattern));
    if literal.symlink_metadata().is_ok() {
        return Ok(vec![literal]);
    } else if !is_glob(pattern) {
        let beside = literal.parent().into_iter().flat_map(Path::read_dir).flatten().flatten();
        let help = suggest(pattern, beside.map(|entry| relative(&entry.path(), folder)));
        return Err(Error::usage(format!("`files` names `{pattern}`, which does not exist")).hint(help));
    }
    let steps: Vec<&str> = pattern.split('/').collect();
    let (fixed, wild) = steps.split_at(steps.iter().take_while(|step| !is_glob(step)).count());
    let base = normalise(&folder.join(fixed.join("/")));
    if wild == ["**"] && base.is_dir() {
        return Ok(vec![base]);
    }
    let globs = Globs::new([wild.join("/")]).map_err(Error::usage)?;
    let depth = if pattern.contains("**") { usize::MAX } else { wild.len() };
    let mut entries = WalkDir::new(&base).min_depth(1).max_depth(depth).follow_links(true).into_iter();
    let mut found = Vec::new();
    while let Some(entry) = entries.next() {
        let entry = match entry {
            Ok(entry) => entry,
            // A link that leads nowhere, or round in a loop, is no match.
            Err(error)
                if error.io_error().is_none_or(|cause| cause.kind() == std::io::ErrorKind::NotFound) =>
            {
                continue;
            }
            Err(error) => return Err(Error::usage(format!("`{pattern}`: {error}"))),
        };
        let matches = globs.matches(&relative(entry.path(), &base));
        if entry.file_type().is_dir() && (matches || left_out(entry.path())) {
            entries.skip_current_dir();
        }
        found.extend(matches.then(|| entry.into_path()));
    }
    if found.is_empty() {
        tracing::warn!("`{pattern}` in `files` matches nothing in {}", folder.display());
    }
    Ok(found)
}
