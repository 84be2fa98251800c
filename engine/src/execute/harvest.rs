//! Finding and hashing a task's outputs.

use super::world::World;
use crate::paths::{normalise, relative};
use crate::plan::{Output, PRIVATE};
use crate::{Cause, Error, Result};
use indexmap::IndexMap;
use pipe_store::{Guide, Scanned, StatCache, Store};
use std::fs;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

/// Hashes each output where it lies.
pub(super) fn scan_outputs(store: &Store, world: &World) -> Result<IndexMap<String, Scanned>> {
    let outputs = &world.job.task.outputs;
    let places = outputs.iter().map(|output| find(world, output)).collect::<Result<_>>()?;
    let links = Links { world, outputs: places };
    links.make_relative();
    let mut scans = IndexMap::new();
    for (output, place) in outputs.iter().zip(&links.outputs) {
        let scanned = store.scan(place, &links, &StatCache::default());
        scans.insert(
            output.name.clone(),
            scanned.map_err(|error| Error::from(error).caused_by(Cause::Failure))?,
        );
    }
    Ok(scans)
}

fn find(world: &World, output: &Output) -> Result<PathBuf> {
    let Output { name, path, .. } = output;
    let place = world.place(path)?;
    if place.symlink_metadata().is_err() {
        return Err(Error::failure(format!("it did not write its output `{name}` at {path}"))
            .hint(format!("write to `{{{{ outputs.{name} }}}}`, or correct the path in `outputs`")));
    }
    // Outputs become the store's, which must never happen to a file elsewhere.
    let mut folders = place.ancestors().skip(1).take_while(|folder| folder.starts_with(&world.root));
    if folders.any(Path::is_symlink) {
        return Err(Error::failure(format!("the output {path} is under a symbolic link"))
            .hint("write it in a real folder"));
    }
    Ok(place)
}

/// Says what the links in a task's outputs stand for. One that leaves its output becomes what it leads to.
struct Links<'a> {
    world: &'a World<'a>,
    outputs: Vec<PathBuf>,
}

impl Links<'_> {
    fn is_output(&self, path: &Path) -> bool {
        self.outputs.iter().any(|output| path.starts_with(output))
    }

    /// An absolute path means nothing once the task has ended.
    fn make_relative(&self) {
        let entries = self.outputs.iter().flat_map(|output| WalkDir::new(output).follow_root_links(false));
        let links: Vec<_> = entries.flatten().filter(|entry| entry.path_is_symlink()).collect();
        for link in links.iter().map(|entry| entry.path()) {
            let Some(written) = link.read_link().ok().filter(|written| written.is_absolute()) else {
                continue;
            };
            let target = normalise(&self.world.unseen(&written));
            let Some(folder) = link.parent().filter(|_| self.is_output(&target)) else { continue };
            let way = relative(&target, folder);
            // In a read-only folder it stays, and the scan follows it.
            let draft = self.world.root.join(PRIVATE).join("link");
            let _ = fs::remove_file(&draft);
            let _ = std::os::unix::fs::symlink(if way.is_empty() { "." } else { &way }, &draft)
                .and_then(|()| fs::rename(&draft, link));
        }
    }

    /// `target` under real folders. If it is a link itself, the scan asks about that in turn.
    fn in_outputs(&self, target: &Path) -> Result<PathBuf, String> {
        target.symlink_metadata().map_err(leads_nowhere)?;
        let folder = target.with_file_name("").canonicalize().map_err(leads_nowhere)?;
        let real = folder.join(target.file_name().unwrap_or_default());
        if self.is_output(&real) { Ok(real) } else { Err(LEADS_OUT.to_owned()) }
    }

    fn in_inputs(&self, target: &Path) -> Result<PathBuf, String> {
        let world = self.world;
        let mut roots = world.input_roots.iter().chain(world.borrowed().map(|borrowed| &borrowed.real));
        if !roots.any(|root| target.starts_with(root)) {
            return Err(LEADS_OUT.to_owned());
        }
        // The mounts went with the task, so a source that it borrowed is read where it lies.
        for borrowed in world.borrowed() {
            if let Ok(inside) = target.strip_prefix(&borrowed.place) {
                return normalise(&borrowed.real.join(inside)).canonicalize().map_err(leads_nowhere);
            }
        }
        if world.mounted.is_some() && world.borrowed().any(|borrowed| borrowed.place.starts_with(target)) {
            let why =
                "this link leads to a folder of a source with `snapshot = false`; link its files instead";
            return Err(why.to_owned());
        }
        target.canonicalize().map_err(leads_nowhere)
    }
}

const LEADS_OUT: &str =
    "this link leads out of its output, and not to an input or another output; copy the file instead";

fn leads_nowhere(error: std::io::Error) -> String {
    format!("this symbolic link is broken ({error})")
}

impl Guide for Links<'_> {
    fn follow(&self, link: &Path, inside: bool) -> Result<Option<PathBuf>, String> {
        if inside {
            return Ok(None);
        }
        let written = link.read_link().map_err(|error| error.to_string())?;
        let target = normalise(&link.with_file_name("").join(self.world.unseen(&written)));
        let real = if self.is_output(&target) { self.in_outputs(&target) } else { self.in_inputs(&target) };
        real.map(Some)
    }
}
