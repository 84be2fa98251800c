//! Removing whatever a task may have left: read-only folders, and folders of any depth.

use crate::{AtPath, Result};
use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, chmodat, openat, renameat, statat, unlinkat};
use rustix::io::Errno;
use std::ffi::{CStr, CString};
use std::fs;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// How many folders are open at once. A deeper one is moved to the top, and removed from there.
const DEEPEST: usize = 32;

/// Removes a file or folder if it is there. Links are not followed.
pub fn remove(path: &Path) -> Result<()> {
    let Some(metadata) = fs::symlink_metadata(path).if_present("remove", path)? else { return Ok(()) };
    let removed = if metadata.is_dir() { remove_folder(path) } else { fs::remove_file(path) };
    removed.if_present("remove", path).map(drop)
}

fn remove_folder(path: &Path) -> io::Result<()> {
    let top = open(CWD, &CString::new(path.as_os_str().as_bytes())?)?;
    let mut removal = Removal { top: top.as_fd(), moved: 0 };
    loop {
        let moved_before = removal.moved;
        removal.empty(Dir::read_from(&top)?, 0)?;
        if removal.moved == moved_before {
            return fs::remove_dir(path);
        }
    }
}

struct Removal<'a> {
    top: BorrowedFd<'a>,
    /// How many folders have been moved to the top.
    moved: u64,
}

impl Removal<'_> {
    fn empty(&mut self, mut folder: Dir, depth: usize) -> Result<(), Errno> {
        let entries: Vec<_> = folder.by_ref().collect::<Result<_, _>>()?;
        for entry in entries.iter().filter(|entry| entry.file_name() != c"." && entry.file_name() != c"..") {
            match self.remove(folder.fd()?, entry.file_name(), entry.file_type(), depth) {
                Ok(()) | Err(Errno::NOENT) => {}
                Err(errno) => return Err(errno),
            }
        }
        Ok(())
    }

    fn remove(
        &mut self,
        parent: BorrowedFd,
        name: &CStr,
        listed: FileType,
        depth: usize,
    ) -> Result<(), Errno> {
        let kind = match listed {
            FileType::Unknown => {
                FileType::from_raw_mode(statat(parent, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode)
            }
            known => known,
        };
        if kind != FileType::Directory {
            return unlinkat(parent, name, AtFlags::empty());
        }
        // Most are empty.
        if unlinkat(parent, name, AtFlags::REMOVEDIR).is_ok() {
            return Ok(());
        }
        let folder = open(parent, name)?;
        if depth == DEEPEST {
            return self.move_to_top(parent, name);
        }
        self.empty(Dir::new(folder)?, depth + 1)?;
        unlinkat(parent, name, AtFlags::REMOVEDIR)
    }

    fn move_to_top(&mut self, parent: BorrowedFd, name: &CStr) -> Result<(), Errno> {
        loop {
            self.moved += 1;
            match renameat(parent, name, self.top, format!(".deep{}", self.moved)) {
                Err(Errno::EXIST | Errno::NOTEMPTY | Errno::NOTDIR) => {}
                other => return other,
            }
        }
    }
}

/// Opens a folder, and gives its owner leave to empty it.
fn open(parent: BorrowedFd, name: &CStr) -> Result<OwnedFd, Errno> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let folder = match openat(parent, name, flags, Mode::empty()) {
        Err(Errno::ACCESS) => {
            chmodat(parent, name, Mode::RWXU, AtFlags::empty())?;
            openat(parent, name, flags, Mode::empty())?
        }
        other => other?,
    };
    if !Mode::from_raw_mode(rustix::fs::fstat(&folder)?.st_mode).contains(Mode::RWXU) {
        // If it is another's, its entries may yet be ours to remove.
        let _ = rustix::fs::fchmod(&folder, Mode::RWXU);
    }
    Ok(folder)
}
