//! Resolving a stage's `unkeyed`.

use super::settings::layers;
use super::{INPUTS, PRIVATE, Task};
use crate::language::Scope;
use crate::manifest::{Declared, ManifestError};
use crate::paths::{inner, is_glob, lies_in, normalise, overlap};
use std::path::Path;

/// The rest of the task must be resolved. What lies on disk is checked when it is bound.
pub(super) fn resolve(task: &mut Task, declared: &Declared, scope: &Scope) -> Result<(), ManifestError> {
    if declared.item.get("run").is_none() {
        return Ok(());
    }
    let mut folders = Vec::new();
    for layer in layers(declared, "unkeyed") {
        for (written, span) in layer.texts(scope)? {
            let wrong = |why: String| ManifestError::new(span, why);
            let from_project =
                |path: &str| normalise(&Path::new(&task.folder).join(path)).display().to_string();
            let folder = inner(&from_project(&written)).filter(|folder| {
                !lies_in(&task.folder, folder) && !is_glob(&written) && !written.starts_with('~')
            });
            let Some(folder) = folder else {
                let error = wrong(format!("`{written}` cannot be in `unkeyed`"));
                return Err(error.hint("name a folder in the project that does not hold this manifest"));
            };
            if task.links().any(|link| link.holdout().is_some() || link.is_rehearsed()) {
                return Err(wrong(format!(
                    "{} reads a holdout, so it can have no `unkeyed` folder",
                    task.name
                ))
                .hint("held-out data could leave through it; write what is to be kept as an output"));
            }
            let own = task.staged().map(|(path, _)| path).chain(task.write.iter().map(|(path, _)| path));
            let own = own.chain(task.outputs.iter().map(|output| &output.path)).map(String::as_str);
            let mut taken = own.chain([INPUTS]).map(from_project).chain([PRIVATE.to_owned()]);
            if let Some(path) = taken.find(|path| overlap(path, &folder)) {
                return Err(wrong(format!("`{written}` in `unkeyed` overlaps the task's `{path}`"))
                    .hint("give each a path of its own"));
            }
            folders.push(folder);
        }
    }
    folders.sort_by(|a, b| a.split('/').cmp(b.split('/')));
    folders.dedup_by(|later, outer| lies_in(later, outer));
    task.unkeyed = folders;
    Ok(())
}
