//! `pipe init --from dvc.yaml`: writes the manifest that does what a DVC pipeline does, and lists what differs.
//!
//! Each input is put `at` the path where DVC had it, so no script changes.

mod code;
mod command;
mod context;
mod dependencies;
mod needs;
mod parameters;
mod python;
mod repository;
mod stages;
mod text;
mod writer;

use crate::{Error, Result};
use repository::Repository;
use std::path::{Path, PathBuf};

type Fallible<T> = std::result::Result<T, String>;

/// A manifest.
pub struct Converted {
    pub manifest: String,
    /// What could not be carried over.
    pub left: Vec<String>,
}

/// Converts `path`, the pipelines below it, and those that make what they read. Gives the folder in which the
/// manifest must lie, which holds all that they write.
pub fn convert_dvc_project(path: &Path) -> Result<(PathBuf, Converted)> {
    let convert = || {
        let selection = Repository::around(path)?.select()?;
        Ok((selection.shown_folder.clone(), writer::convert(selection)?))
    };
    convert().map_err(|why: String| Error::usage(format!("{}: {why}", path.display())))
}

/// As [`convert_dvc_project`], for a manifest that can lie beside `path`.
pub fn convert_dvc(path: &Path) -> Result<Converted> {
    let (folder, converted) = convert_dvc_project(path)?;
    if folder != repository::folder_of(path) {
        return Err(Error::usage(format!("the stages of {} reach outside its folder", path.display()))
            .hint("convert it with `pipe init --from`, which writes the manifest further up"));
    }
    Ok(converted)
}
