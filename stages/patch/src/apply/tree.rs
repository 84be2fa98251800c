//! A folder that is changed in memory, so that no link is ever written through and a patch applies whole or not at all.

use crate::diff::{self, Change};
use crate::digest;
use anyhow::{Context, Result, ensure};
use diffy::patch_set::FileMode;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};

/// In bytes, on Linux's usual file systems.
const LONGEST_NAME: usize = 255;
/// Linux's limit is 4096 bytes, of which the work folder takes some.
const LONGEST_PATH: usize = 3000;

#[derive(Clone)]
pub struct Tree {
    files: BTreeMap<PathBuf, File>,
    empty_folders: Vec<PathBuf>,
}

/// A file, or a link, whose content is its target.
#[derive(Clone)]
struct File {
    mode: FileMode,
    content: Content,
}

#[derive(Clone)]
enum Content {
    Unchanged(PathBuf),
    New(Vec<u8>),
}

impl Tree {
    pub fn read(folder: &Path) -> Result<Self> {
        ensure!(folder.is_dir(), "the input `source` must be a folder");
        let mut tree = Self { files: BTreeMap::new(), empty_folders: vec![PathBuf::new()] };
        for entry in walkdir::WalkDir::new(folder).min_depth(1) {
            let entry = entry?;
            let path = entry.path().strip_prefix(folder)?.to_owned();
            if entry.path_is_symlink() {
                let target = fs::read_link(entry.path())?.into_os_string().into_vec();
                tree.files.insert(path, File { mode: FileMode::Symlink, content: Content::New(target) });
            } else if entry.file_type().is_file() {
                let is_executable = entry.metadata()?.permissions().mode() & 0o100 != 0;
                let mode = if is_executable { FileMode::Executable } else { FileMode::Regular };
                tree.files.insert(path, File { mode, content: Content::Unchanged(entry.into_path()) });
            } else if fs::read_dir(entry.path())?.next().is_none() {
                tree.empty_folders.push(path);
            }
        }
        Ok(tree)
    }

    /// Makes one change, where `edit` gives the new bytes from the old. `original` is the tree before the patch.
    pub fn change(
        &mut self,
        original: &Self,
        change: &Change,
        edit: impl FnOnce(&[u8]) -> Result<Vec<u8>>,
    ) -> Result<()> {
        ensure!(change.paths().all(|path| diff::is_safe(path)), "it is not a plain path inside the tree");
        ensure!(!change.is_binary, "it is a binary file, and only text is patched");
        let empty = || File { mode: FileMode::Regular, content: Content::New(Vec::new()) };
        let file = match change.from.as_ref().map(Path::new) {
            None => empty(),
            // git describes a copy against the file as it was before the patch.
            Some(from) if change.copies => {
                let file = original.files.get(from).or(self.files.get(from));
                file.cloned().context("the file to copy is not there")?
            }
            Some(from) => {
                self.files.remove(from).or_else(|| change.may_create.then(empty)).with_context(|| {
                    format!("`{}` is not in the tree; a path is read less its first folder", from.display())
                })?
            }
        };
        let after = match file.content {
            Content::Unchanged(path) => edit(&fs::read(path)?)?,
            Content::New(bytes) => edit(&bytes)?,
        };
        let Some(to) = &change.to else {
            ensure!(after.is_empty(), "it holds more than the patch deletes");
            return Ok(());
        };
        let file = File { mode: change.mode.unwrap_or(file.mode), content: Content::New(after) };
        ensure!(file.mode != FileMode::Gitlink, "it is a submodule");
        ensure!(self.files.insert(to.into(), file).is_none(), "it already exists");
        Ok(())
    }

    /// Refuses a path that could not be written, or could not be stored as an output.
    pub fn check(&self, path: &Path) -> Result<()> {
        let Some(file) = self.files.get(path) else { return Ok(()) };
        ensure!(!path.parent().is_some_and(|folder| self.is_blocked(folder)), "it is under a file or a link");
        let mut later = self.files.range(path.to_owned()..).skip(1);
        ensure!(!later.next().is_some_and(|(next, _)| next.starts_with(path)), "it is a folder");
        ensure!(
            path.as_os_str().len() <= LONGEST_PATH && path.iter().all(|name| name.len() <= LONGEST_NAME),
            "its name is too long"
        );
        if let (FileMode::Symlink, Content::New(target)) = (file.mode, &file.content) {
            ensure!(stays_inside(path, target), "it is a link that leads out of the tree");
        }
        Ok(())
    }

    /// Whether a file or a link stands where this folder, or one above it, would.
    fn is_blocked(&self, folder: &Path) -> bool {
        folder.ancestors().any(|above| self.files.contains_key(above))
    }

    /// Of the path, mode and content of each file and link.
    pub fn digest(&self) -> Result<String> {
        let mut listing = Vec::new();
        for (path, file) in &self.files {
            let content = match &file.content {
                Content::Unchanged(from) => digest::of_bytes(&fs::read(from)?),
                Content::New(bytes) => digest::of_bytes(bytes),
            };
            let kind = match file.mode {
                FileMode::Symlink => "link",
                FileMode::Executable => "executable",
                _ => "file",
            };
            listing.extend(format!("{kind} {content} ").as_bytes());
            listing.extend(path.as_os_str().as_bytes());
            listing.push(0);
        }
        Ok(digest::of_bytes(&listing))
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        for path in self.empty_folders.iter().filter(|path| !self.is_blocked(path)) {
            fs::create_dir_all(folder.join(path))?;
        }
        for (path, file) in &self.files {
            ensure!(
                !path.parent().is_some_and(|folder| self.is_blocked(folder)),
                "the patch puts `{}` under a file or a link",
                path.display()
            );
            file.write(&folder.join(path)).with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }
}

/// A `..` after a name is refused too: the name could be another link.
fn stays_inside(link: &Path, target: &[u8]) -> bool {
    let Ok(text) = std::str::from_utf8(target) else { return false };
    let steps: Vec<Component> = Path::new(text).components().filter(|it| *it != Component::CurDir).collect();
    let ups = steps.iter().take_while(|step| **step == Component::ParentDir).count();
    (1..=LONGEST_PATH).contains(&text.len())
        && !text.contains('\0')
        && ups < link.components().count()
        && steps[ups..].iter().all(|step| matches!(step, Component::Normal(_)))
}

impl File {
    fn write(&self, path: &Path) -> std::io::Result<()> {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        match &self.content {
            Content::New(target) if self.mode == FileMode::Symlink => {
                return symlink(OsStr::from_bytes(target), path);
            }
            Content::New(bytes) => fs::write(path, bytes)?,
            Content::Unchanged(from) => fs::copy(from, path).map(drop)?,
        }
        let bits = if self.mode == FileMode::Executable { 0o755 } else { 0o644 };
        fs::set_permissions(path, fs::Permissions::from_mode(bits))
    }
}
