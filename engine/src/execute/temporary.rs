//! Finding room outside the store: for a short `TMPDIR`, and for a replay.

use super::Host;
use crate::{Error, Result};
use pipe_store::temporary_folder;
use rustix::fs::StatVfsMountFlags;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tempfile::TempDir;

/// A socket's path has at most 107 bytes, and libraries add up to some 70 to `TMPDIR`.
const SHORT: usize = 36;
const PREFIX: &str = "pipe";
/// What the folder and a link in it add to the path of its parent.
const ADDED: usize = "/pipeXXXXXX/9999".len();

/// A folder of links, which is made when the first is needed.
#[derive(Default)]
pub(super) struct ShortPaths {
    folder: OnceLock<Option<TempDir>>,
    count: AtomicU64,
}

impl ShortPaths {
    /// A short way to `path`. Where there is none it gives `path`, which is enough for most tasks.
    pub fn shorten(&self, host: &Host, path: PathBuf) -> PathBuf {
        if path.as_os_str().len() <= SHORT {
            return path;
        }
        let Some(folder) = self.folder.get_or_init(|| short_folder(host)) else { return path };
        let link = folder.path().join(format!("{:x}", self.count.fetch_add(1, Relaxed)));
        if std::os::unix::fs::symlink(&path, &link).is_ok() { link } else { path }
    }
}

fn short_folder(host: &Host) -> Option<TempDir> {
    let is_hidden =
        |parent: &Path| host.hidden.iter().chain([&host.project]).any(|root| parent.starts_with(root));
    [std::env::temp_dir(), "/tmp".into(), "/var/tmp".into(), "/dev/shm".into()]
        .into_iter()
        .filter_map(|parent| parent.canonicalize().ok())
        .filter(|parent| parent.as_os_str().len() + ADDED <= SHORT && !is_hidden(parent))
        .find_map(|parent| temporary_folder(&parent, PREFIX).ok())
}

/// A folder for a replay's store. Tasks run their own scripts from it, so it must allow that.
pub(crate) fn replay_folder(project: &Path) -> Result<TempDir> {
    let mut parents = vec![std::env::temp_dir(), "/var/tmp".into()];
    parents.extend(std::env::home_dir().map(|home| home.join(".cache")));
    parents.push(project.to_owned());
    let mut reasons = Vec::new();
    for parent in parents {
        if rustix::fs::statvfs(&parent).is_ok_and(|system| system.f_flag.contains(StatVfsMountFlags::NOEXEC))
        {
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
