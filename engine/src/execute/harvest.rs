//! Taking a task's outputs into the store.

use super::world::World;
use crate::paths::normalise;
use crate::{Cause, Error, Result};
use indexmap::IndexMap;
use pipe_store::{Guide, Node, StatCache, Store};
use std::path::{Path, PathBuf};

pub(super) fn harvest(store: &Store, world: &World) -> Result<IndexMap<String, Node>> {
    let mut scans = Vec::new();
    for output in &world.job.task.outputs {
        let place = world.place(&output.path)?;
        if place.symlink_metadata().is_err() {
            let error =
                Error::failure(format!("it did not write its output `{}` at {}", output.name, output.path));
            return Err(error.hint(format!(
                "write to `{{{{ outputs.{} }}}}`, or correct the path in `outputs`",
                output.name
            )));
        }
        // Outputs are moved away, which must never happen to a file elsewhere.
        if place
            .ancestors()
            .skip(1)
            .take_while(|folder| folder.starts_with(&world.root))
            .any(Path::is_symlink)
        {
            return Err(Error::failure(format!("the output {} lies under a link", output.path))
                .hint("write it in a real folder"));
        }
        let scanned = store.scan(&place, world, &StatCache::default());
        scans.push((
            output.name.clone(),
            scanned.map_err(|error| Error::from(error).caused_by(Cause::Failure))?,
        ));
    }
    scans.iter().try_for_each(|(_, scanned)| store.move_in(scanned))?;
    Ok(scans.into_iter().map(|(name, scanned)| (name, scanned.node)).collect())
}

impl Guide for World<'_> {
    fn follow(&self, link: &Path, inside: bool) -> Result<Option<PathBuf>, String> {
        if inside {
            return Ok(None);
        }
        let written = link.read_link().map_err(|error| error.to_string())?;
        let unmounted = self
            .mounted
            .and_then(|project| written.strip_prefix(project).ok())
            .map(|path| self.root.join(path));
        let target = normalise(&link.with_file_name("").join(unmounted.unwrap_or(written)));
        let is_input = |path: &Path| {
            self.input_roots
                .iter()
                .chain(self.borrowed.iter().map(|(real, _)| real))
                .any(|root| path.starts_with(root))
        };
        if !is_input(&target) {
            return Err(
                "this link leads out of its output, and not to an input; copy the file instead".to_owned()
            );
        }
        // The mounts went with the task, so a source that it borrowed is read where it lies.
        let lent = self
            .borrowed
            .iter()
            .find_map(|(real, place)| Some(normalise(&real.join(target.strip_prefix(place).ok()?))));
        if lent.is_none()
            && self.mounted.is_some()
            && self.borrowed.iter().any(|(_, place)| place.starts_with(&target))
        {
            return Err(
                "this link leads to a folder of a source with `snapshot = false`; link its files instead"
                    .to_owned(),
            );
        }
        lent.unwrap_or(target)
            .canonicalize()
            .map(Some)
            .map_err(|error| format!("this link leads nowhere ({error})"))
    }
}
