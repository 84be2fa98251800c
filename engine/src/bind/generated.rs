//! The folders that `pipe` itself writes. Every run changes them, so a scan that took them would never
//! give the same key twice. A copy of an outputs folder is the user's data, and is not one of them.

use crate::paths::{OUTPUTS, VIEW_PATH, VIEW_STATE};
use std::fs;
use std::path::{Path, PathBuf};

pub(super) struct Generated {
    project: PathBuf,
    /// The real path of the project's `outputs`.
    outputs: PathBuf,
}

impl Generated {
    pub fn new(project: &Path) -> Self {
        let outputs = project.join(OUTPUTS);
        Self { project: project.to_owned(), outputs: outputs.canonicalize().unwrap_or(outputs) }
    }

    /// Whether a source whose real path is `root` leaves `folder` out. It leaves outputs out only where it
    /// takes in the project's `outputs` from above: one that names them wants them.
    pub fn is_outside_source(&self, root: &Path, folder: &Path) -> bool {
        self.is_store(folder) || !root.starts_with(&self.outputs) && self.is_usual_view(folder)
    }

    /// Whether `files` leaves `folder` out.
    pub fn is_outside_files(&self, folder: &Path) -> bool {
        self.is_store(folder) || self.is_usual_view(folder) || is_original_view(folder)
    }

    fn is_store(&self, folder: &Path) -> bool {
        let has_format =
            || fs::read(folder.join("format")).is_ok_and(|text| text.starts_with(b"pipe store "));
        folder.ends_with(".pipe") && (folder.parent() == Some(&self.project) || has_format())
    }

    fn is_usual_view(&self, folder: &Path) -> bool {
        folder.join(VIEW_STATE).exists()
            && folder.canonicalize().is_ok_and(|real| real.starts_with(&self.outputs))
    }
}

/// Whether a run with `--outputs` wrote this very folder.
fn is_original_view(folder: &Path) -> bool {
    let Ok(noted) = fs::read(folder.join(VIEW_PATH)) else { return false };
    folder.canonicalize().is_ok_and(|real| real.as_os_str().as_encoded_bytes() == noted)
}
