//! The kernel's byte locks on one file: a kill leaves none.
//!
//! Every handle shares byte 0, which `gc` takes alone. A key has a byte of its own. The locks
//! belong to the open file, so a child that inherits it holds them until its task is dead.

use crate::requirements::{is_unsupported, unfit};
use crate::{Access, AtPath, Error, Key, Result, Store, share};
use std::ffi::c_short;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::path::{Path, PathBuf};

const EVERYONE: i64 = 0;
// The C library of one system gives these as `int`, and of another as `short`.
const SHARED: c_short = libc::F_RDLCK as _;
const ALONE: c_short = libc::F_WRLCK as _;
const FREE: c_short = libc::F_UNLCK as _;

pub(crate) struct Locks {
    file: File,
    path: PathBuf,
}

impl Locks {
    pub(crate) fn join(path: &Path, access: Access) -> Result<Option<Self>> {
        let write = access == Access::Write;
        let opened = File::options().read(true).write(write).create(write).truncate(false).open(path);
        let root = path.parent().unwrap_or(path);
        let opened = opened.map_err(|error| match error.kind() {
            io::ErrorKind::PermissionDenied => {
                let fix = "have its owner share the store with your group, as docs/store.md shows, \
                           or name another with `--store` or PIPE_STORE";
                io::Error::new(error.kind(), format!("{error}; {fix}"))
            }
            _ => error,
        });
        let Some(file) = opened.if_present("open", path)? else { return Ok(None) };
        let locks = Self { file, path: path.to_owned() };
        if write {
            share(path);
        }
        match locks.wait(SHARED, "waiting for `pipe gc` to finish") {
            // Nothing can change such a store, so it is safe to read.
            Err(Error::Io { cause, .. }) if is_unsupported(&cause) && !write => Ok(None),
            Err(Error::Io { cause, .. }) if is_unsupported(&cause) => {
                Err(unfit(root, "file locks (on Lustre, the mount option `flock`; on NFS, a lock service)"))
            }
            other => other.map(|()| Some(locks)),
        }
    }

    fn wait(&self, kind: c_short, message: &str) -> Result<()> {
        if !self.set(kind, EVERYONE)? {
            tracing::warn!("{message}");
            self.call(libc::F_OFD_SETLKW, kind, EVERYONE).at("lock", &self.path)?;
        }
        Ok(())
    }

    fn set(&self, kind: c_short, byte: i64) -> Result<bool> {
        match self.call(libc::F_OFD_SETLK, kind, byte) {
            Err(e) if matches!(e.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => Ok(false),
            other => other.map(|_| true).at("lock", &self.path),
        }
    }

    #[allow(unsafe_code)]
    fn call(&self, command: i32, kind: c_short, byte: i64) -> io::Result<c_short> {
        let whence = libc::SEEK_SET as c_short;
        let mut lock = libc::flock { l_type: kind, l_whence: whence, l_start: byte, l_len: 1, l_pid: 0 };
        // SAFETY: the descriptor is open, and each of these commands takes a pointer to one `flock`.
        match unsafe { libc::fcntl(self.file.as_raw_fd(), command, &raw mut lock) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(lock.l_type),
        }
    }
}

fn byte(key: Key) -> i64 {
    key.0[..7].iter().fold(1, |number, &byte| number << 8 | i64::from(byte))
}

impl Store {
    /// Takes a key's lock, unless another handle has it. [`Store::unlock`] frees it, and so does the
    /// commit of its result. Whoever takes it sees all that its last holder did, on any machine.
    pub fn try_lock(&self, key: Key) -> Result<bool> {
        self.check_file_system()?;
        let is_taken = self.take_lock(key)?;
        if is_taken {
            let folders = [self.work_folder(key), self.failed_folder(key), self.resume_folder(key)];
            folders.iter().chain([&self.result_path(key)]).for_each(|path| self.revalidate(path));
        }
        Ok(is_taken)
    }

    pub(crate) fn take_lock(&self, key: Key) -> Result<bool> {
        self.locks.as_ref().map_or(Ok(true), |locks| locks.set(ALONE, byte(key)))
    }

    pub fn unlock(&self, key: Key) -> Result<()> {
        self.locks.as_ref().map_or(Ok(()), |locks| locks.set(FREE, byte(key)).map(drop))
    }

    /// Whether another handle has a key's lock.
    pub fn is_running(&self, key: Key) -> Result<bool> {
        let Some(locks) = &self.locks else { return Ok(false) };
        Ok(locks.call(libc::F_OFD_GETLK, ALONE, byte(key)).at("lock", &locks.path)? != FREE)
    }

    /// Waits until no other handle is open, and keeps new ones out.
    pub fn exclude_others(&self) -> Result<()> {
        let Some(locks) = &self.locks else { return Ok(()) };
        // Two that wait while they share would wait for ever.
        locks.set(FREE, EVERYONE)?;
        locks.wait(ALONE, "waiting for the other commands that use this store to finish")
    }

    /// The open file that holds this handle's locks.
    pub fn lock_descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.locks.as_ref().map(|locks| locks.file.as_fd())
    }
}
