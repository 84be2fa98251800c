//! A store that several users write in.
//!
//! Whoever may write in a folder may write in the folders that `pipe` makes there, whatever the umask. What a
//! task makes is its user's, so another user moves it out of the way, and leaves it to that user's `gc`.

use crate::{AtPath, Digest, Error, Result, remove};
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// Starts the name of what was moved out of the way.
pub(crate) const LEFTOVER: &str = ".leftover-";

const GROUP_WRITE: u32 = 0o020;
const GROUP_READ: u32 = 0o040;
const SET_GROUP: u32 = 0o2000;
const GROUP: u32 = 0o070;
const OTHERS: u32 = 0o007;
const OTHERS_WRITE: u32 = 0o002;
const STICKY: u32 = 0o1000;
const READ_AND_WRITE: u32 = 0o666;

/// Lets those who may write in its folder write to `path` too. Only its owner can, so a failure is no error.
pub fn share(path: &Path) {
    let Some(Ok(folder)) = path.parent().map(fs::metadata) else { return };
    // In a sticky folder, such as /tmp, users are meant to be kept apart.
    if folder.mode() & GROUP_WRITE == 0 || folder.mode() & STICKY != 0 {
        return;
    }
    let Ok(own) = fs::metadata(path) else { return };
    let has_group = own.gid() == folder.gid() || chown(path, None, Some(folder.gid())).is_ok();
    let classes = match folder.mode() & OTHERS_WRITE {
        0 if has_group => GROUP,
        0 => return,
        _ => GROUP | OTHERS,
    };
    let added = folder.mode() & classes & if own.is_dir() { !0 } else { READ_AND_WRITE };
    if own.mode() & added != added {
        let _ = fs::set_permissions(path, Permissions::from_mode(own.mode() | added));
    }
}

/// Whether `root` is a group's, and the group could not read a file that this process makes there.
pub(crate) fn would_shut_out_group(root: &Path, made: &fs::File) -> bool {
    let (Ok(folder), Ok(made)) = (fs::metadata(root), made.metadata()) else { return false };
    let is_shared = folder.mode() & (GROUP_WRITE | STICKY) == GROUP_WRITE
        && (folder.mode() & SET_GROUP != 0 || folder.uid() != made.uid());
    is_shared && made.mode() & GROUP_READ == 0
}

/// As [`fs::create_dir_all`], and [`share`]s each folder that it makes.
pub fn create_shared(folder: &Path) -> io::Result<()> {
    let made = match (fs::create_dir(folder), folder.parent()) {
        (Err(error), Some(parent)) if error.kind() == io::ErrorKind::NotFound => {
            create_shared(parent).and_then(|()| fs::create_dir(folder))
        }
        (other, _) => other,
    };
    match made {
        Ok(()) => share(folder),
        Err(_) if folder.is_dir() => {}
        Err(error) => return Err(error),
    }
    Ok(())
}

pub(crate) fn is_denied(error: &Error) -> bool {
    matches!(error, Error::Io { cause, .. } if cause.kind() == io::ErrorKind::PermissionDenied)
}

/// As [`remove`], but what is another user's to remove is moved out of the way.
pub fn clear(path: &Path) -> Result<()> {
    match remove(path) {
        Err(error) if is_denied(&error) => move_aside(path).map(drop).map_err(|_| error),
        other => other,
    }
}

/// It stays in its folder, since moving a folder to another needs leave to write in it.
pub(crate) fn move_aside(path: &Path) -> Result<PathBuf> {
    let unique = Digest::of(format!("{path:?} {:?}", SystemTime::now()).as_bytes()).short();
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let aside = path.with_file_name(format!("{LEFTOVER}{name}-{unique}"));
    fs::rename(path, &aside).at("move", path).map(|()| aside)
}
