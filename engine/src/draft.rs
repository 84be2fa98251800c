//! Writing a file for the user: whole or absent, and never over another.

use crate::{Error, Result};
use pipe_store::AtPath;
use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use tempfile::NamedTempFile;

fn exists(path: &Path) -> Error {
    Error::refused(format!("{} exists, and pipe does not overwrite files", path.display()))
        .hint("remove it, or give another name")
}

pub fn check_absent(path: &Path) -> Result<()> {
    if path.symlink_metadata().is_ok() { Err(exists(path)) } else { Ok(()) }
}

/// The folder that `path` is to lie in, made if need be.
pub(crate) fn folder_of(path: &Path) -> Result<&Path> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::create_dir_all(folder).at("create", folder)?;
    Ok(folder)
}

/// A file beside `path`, which goes unless it is published.
pub(crate) fn begin(path: &Path) -> Result<NamedTempFile> {
    Ok(pipe_store::temporary_file(folder_of(path)?).at("write", path)?)
}

pub(crate) fn publish(file: NamedTempFile, path: &Path, replace: bool) -> Result<()> {
    pipe_store::sync_file(file.as_file()).at("write", path)?;
    match if replace { file.persist(path).map(drop).map_err(Into::into) } else { name_anew(file, path) } {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(exists(path)),
        other => Ok(other.at("write", path)?),
    }
}

fn name_anew(file: NamedTempFile, path: &Path) -> io::Result<()> {
    let Err(failed) = file.persist_noclobber(path) else { return Ok(()) };
    // exFAT and many FUSE mounts have neither hard links nor a rename that refuses to replace. There an empty
    // file holds the name for a moment.
    fs::File::create_new(path)?;
    failed.file.persist(path).map(drop).map_err(|failed| {
        let _ = fs::remove_file(path);
        failed.error
    })
}

pub fn write_new(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut file = begin(path)?;
    file.write_all(bytes).at("write", path)?;
    publish(file, path, false)
}
