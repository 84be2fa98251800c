//! Resume folders, and which of them began as a copy of another key's.
//!
//! That is noted beside the folder, where no task can reach, and before the copy has its name. So every attempt
//! that goes on in such a folder says so in its receipt, whether or not it was asked to resume.

use crate::layout::with_parent;
use crate::records::encode;
use crate::sharing::{is_denied, move_aside};
use crate::{AtPath, Error, Key, Result, Shortcut, Store, clear, remove, share};
use rustix::fs::Access;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

impl Store {
    pub fn resume_folder(&self, key: Key) -> PathBuf {
        self.path(&["resume", &key.hex()])
    }

    fn origin_note(&self, key: Key) -> PathBuf {
        self.resume_folder(key).with_extension("from")
    }

    /// Whether an attempt left anything in the key's resume folder.
    pub fn can_resume(&self, key: Key) -> Result<bool> {
        let folder = self.resume_folder(key);
        Ok(self
            .look(&folder, || fs::read_dir(&folder))
            .if_present("list", &folder)?
            .is_some_and(|mut all| all.next().is_some()))
    }

    /// Each key whose resume folder holds anything.
    pub fn resumable(&self) -> Result<Vec<Key>> {
        let keys = self.names(&["resume"])?.into_iter().filter_map(|name| Key::from_hex(&name));
        // Another user's folder may be closed to this one.
        Ok(keys.filter(|key| self.can_resume(*key).unwrap_or(false)).collect())
    }

    fn resume_origins(&self, key: Key) -> Result<Vec<Shortcut>> {
        let note = self.origin_note(key);
        let Some(bytes) = self.read_file(&note)? else { return Ok(Vec::new()) };
        // It is not set aside, since the folder would then pass for the key's own.
        serde_json::from_slice(&bytes)
            .map_err(|_| Error::damaged(note, "it cannot be read; remove it and the folder beside it"))
    }

    /// What an attempt that starts now owes to other keys. The caller holds the key's lock.
    pub fn resume_shortcuts(&self, key: Key) -> Result<Vec<Shortcut>> {
        let origins = self.resume_origins(key)?;
        if origins.is_empty() || self.can_resume(key)? {
            return Ok(origins);
        }
        remove(&self.origin_note(key)).map(|()| Vec::new())
    }

    /// Makes the resume folder of `key` a copy of that of `from`, unless it began as one. Gives the place
    /// to which its own was moved, if it had one. The caller holds the key's lock.
    pub fn resume_from(&self, key: Key, from: Key) -> Result<Option<PathBuf>> {
        let shortcut = Shortcut::Resumed { from };
        if self.resume_shortcuts(key)?.last() == Some(&shortcut) {
            return Ok(None);
        }
        let mut origins = self.resume_origins(from)?;
        origins.push(shortcut);
        let (folder, copy) = (self.resume_folder(key), self.temporary()?);
        copy_folder(&self.resume_folder(from), &copy)?;
        let aside = self.can_resume(key)?.then(|| self.failed_folder(key).with_extension("resume"));
        if let Some(aside) = &aside {
            clear(aside)?;
            with_parent(aside, || fs::rename(&folder, aside)).at("move", &folder)?;
        }
        clear(&folder)?;
        self.publish(&self.origin_note(key), &encode(&origins), true)?;
        fs::rename(&copy, &folder).at("write", &folder)?;
        share(&folder);
        Ok(aside)
    }

    /// Lets this user go on from a resume folder that another left, in a copy. Gives the place to which the
    /// other's was moved if it cannot be read, so that the task starts over. The caller holds the key's lock.
    pub fn take_over_resume_folder(&self, key: Key) -> Result<Option<PathBuf>> {
        let folder = self.resume_folder(key);
        if !holds_another_users_files(&folder) {
            return Ok(None);
        }
        let copy = self.temporary()?;
        match copy_folder(&folder, &copy) {
            Err(error) if is_denied(&error) => return move_aside(&folder).map(Some),
            other => other?,
        }
        // The copy is not durable, so the original stays until `gc`.
        move_aside(&folder)?;
        fs::rename(&copy, &folder).at("write", &folder)?;
        share(&folder);
        Ok(None)
    }

    /// A copy of the key's resume folder, which is removed with this handle.
    pub fn copy_of_resume_folder(&self, key: Key) -> Result<PathBuf> {
        let copy = self.temporary()?;
        if self.can_resume(key)? {
            copy_folder(&self.resume_folder(key), &copy)?;
        }
        Ok(copy)
    }

    /// The note goes last, so that nothing of the folder outlives it.
    pub fn discard_resume_folder(&self, key: Key) -> Result<()> {
        clear(&self.resume_folder(key))?;
        remove(&self.origin_note(key))
    }
}

pub(crate) fn holds_another_users_files(folder: &Path) -> bool {
    WalkDir::new(folder).into_iter().flatten().any(|entry| is_closed(&entry))
}

/// Whether it is another user's, and not for this one to read and write.
fn is_closed(entry: &walkdir::DirEntry) -> bool {
    !entry.path_is_symlink()
        && entry.metadata().is_ok_and(|metadata| metadata.uid() != rustix::process::geteuid().as_raw())
        && rustix::fs::access(entry.path(), Access::READ_OK | Access::WRITE_OK).is_err()
}

/// Files and folders keep their times, by which a script may choose its latest checkpoint.
fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    // A folder comes after what it holds, since each new entry moves its time.
    for entry in WalkDir::new(from).contents_first(true) {
        let entry = entry.map_err(std::io::Error::from).at("list", from)?;
        let (path, kind) = (entry.path(), entry.file_type());
        let place = to.join(path.strip_prefix(from).expect("a walk stays under its root"));
        let copy = || {
            fs::create_dir_all(if kind.is_dir() { &place } else { place.parent().unwrap_or(to) })?;
            if kind.is_symlink() {
                std::os::unix::fs::symlink(path.read_link()?, &place)?;
            } else if kind.is_file() {
                fs::copy(path, &place)?;
            }
            if kind.is_file() || kind.is_dir() {
                File::open(&place)?.set_modified(path.metadata()?.modified()?)?;
            }
            Ok::<_, std::io::Error>(())
        };
        copy().at("copy", path)?;
    }
    Ok(())
}
