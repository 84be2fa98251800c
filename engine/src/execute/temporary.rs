//! Finding room outside the store: for a short `TMPDIR`, and for a replay.

use super::Host;
use crate::platform::machine;
use crate::{Error, Result};
use pipe_store::temporary_folder;
use std::path::Path;
use tempfile::{TempDir, TempPath};

/// A socket's path has at most 107 bytes, and libraries add up to some 70 to `TMPDIR`.
const SHORT: usize = 36;

/// A link with a short path, which leads to `folder`. `None` where `folder` needs none, or there is no
/// place for one: most tasks do without.
pub(super) fn short_link(host: &Host, folder: &Path) -> Option<TempPath> {
    if folder.as_os_str().len() <= SHORT {
        return None;
    }
    let is_hidden =
        |parent: &Path| host.hidden.iter().chain([&host.project]).any(|root| parent.starts_with(root));
    let make_link = |link: &Path| std::os::unix::fs::symlink(folder, link);
    let link = [std::env::temp_dir(), "/tmp".into(), "/var/tmp".into(), "/dev/shm".into()]
        .into_iter()
        .filter_map(|parent| parent.canonicalize().ok())
        .filter(|parent| parent.as_os_str().len() + "/pipe-XXXXXX".len() <= SHORT && !is_hidden(parent))
        .find_map(|parent| tempfile::Builder::new().prefix("pipe-").make_in(parent, make_link).ok())?;
    Some(link.into_temp_path())
}

/// A folder for a replay's store. Tasks run their own scripts from it, so it must allow that.
pub(crate) fn replay_folder(project: &Path) -> Result<TempDir> {
    let mut parents = vec![std::env::temp_dir(), "/var/tmp".into()];
    parents.extend(std::env::home_dir().map(|home| home.join(".cache")));
    parents.push(project.to_owned());
    let mut reasons = Vec::new();
    for parent in parents {
        if machine::mount_of(&crate::paths::real(&parent)).is_some_and(|mount| mount.has("noexec")) {
            reasons.push(format!("{} is mounted noexec", parent.display()));
            continue;
        }
        match temporary_folder(&parent, "pipe-verify") {
            Ok(folder) => return Ok(folder),
            Err(error) => reasons.push(format!("cannot write in {}: {}", parent.display(), error.kind())),
        }
    }
    Err(Error::failure(format!("there is no folder to replay in: {}", reasons.join("; ")))
        .hint("set TMPDIR to a folder in which programs may be written and run"))
}
