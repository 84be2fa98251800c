//! Keeping `unkeyed` folders apart from all that a key covers, and from what a task must not see.

use super::Files;
use crate::paths::{OUTPUTS, normalise, real, relative};
use crate::plan::{Layout, Location, Task};
use crate::{Error, Result};
use indexmap::IndexMap;
use std::path::{Path, PathBuf};

/// Stages are bound in any order, so each side is checked against all of the other that came before it.
#[derive(Default)]
pub(super) struct Unkeyed {
    /// The real path of each, by its path from the project's folder.
    folders: IndexMap<String, PathBuf>,
    /// Each list of `files`, after the folder that it starts from.
    files: Vec<(PathBuf, Files)>,
}

fn check_apart(name: &str, folder: &Path, other: &Path, what: &str) -> Result<()> {
    let other = real(&normalise(other));
    if !other.starts_with(folder) && !folder.starts_with(&other) {
        return Ok(());
    }
    Err(Error::usage(format!("the `unkeyed` folder {name} overlaps {what}"))
        .hint("give it a folder of its own, and leave that out of `files`"))
}

fn check_files(name: &str, folder: &Path, start: &Path, files: &Files) -> Result<()> {
    files.iter().try_for_each(|(path, _)| {
        check_apart(name, folder, &start.join(path), &format!("`{path}` in `files`"))
    })
}

impl Unkeyed {
    pub fn add_files(&mut self, start: &Path, files: &Files) -> Result<()> {
        self.folders.iter().try_for_each(|(name, folder)| check_files(name, folder, start, files))?;
        self.files.push((start.to_owned(), files.clone()));
        Ok(())
    }

    /// `environments` is the folder of those that are built.
    pub fn add_folders(&mut self, layout: &Layout, task: &Task, environments: &Path) -> Result<()> {
        let project = &layout.project;
        for name in &task.unkeyed {
            if self.folders.contains_key(name) {
                continue;
            }
            let folder = real(&project.root.join(name));
            if folder.exists() && !folder.is_dir() {
                return Err(Error::usage(format!("{name} in `unkeyed` is not a folder"))
                    .hint("move the file into a folder, and name that"));
            }
            check_apart(name, &folder, &project.store, "the store")?;
            check_apart(name, &folder, &project.root.join(".pipe"), "the store")?;
            check_apart(name, &folder, environments, "the built environments")?;
            check_apart(name, &folder, &project.root.join(OUTPUTS), "the outputs of runs")?;
            for source in &layout.sources {
                if let Location::Path { path, .. } = &source.place {
                    check_apart(
                        name,
                        &folder,
                        &project.root.join(path),
                        &format!("the source `{}`", source.name),
                    )?;
                }
            }
            for text in &layout.pipeline.texts.0 {
                check_apart(name, &folder, &text.path, &relative(&text.path, &project.root))?;
            }
            for path in layout.recipes.files.keys() {
                check_apart(name, &folder, &project.root.join(path), path)?;
            }
            self.files.iter().try_for_each(|(start, files)| check_files(name, &folder, start, files))?;
            self.folders.insert(name.clone(), folder);
        }
        Ok(())
    }
}
