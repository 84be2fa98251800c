//! Refusing a file system that cannot hold a store, before any work is done in it.

use crate::dates::{date, present};
use crate::sharing::would_shut_out_group;
use crate::{Access, Error, Result, Store, temporary_file};
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// Whether a file system lacks the operation. Any other failure, such as a full disk, is for the real write to report.
pub(crate) fn is_unsupported(error: &io::Error) -> bool {
    let codes = [libc::EPERM, libc::ENOSYS, libc::EOPNOTSUPP, libc::ENOTSUP, libc::ENOLCK, libc::EINVAL];
    error.raw_os_error().is_some_and(|code| codes.contains(&code))
}

pub(crate) fn unfit(root: &Path, lacks: &str) -> Error {
    let fix = "put the store on another file system, with `--store` or PIPE_STORE";
    Error::unusable(root, format!("a store needs {lacks}, which this file system lacks; {fix}"))
}

/// What keeps this process from writing in a store.
#[derive(Clone, Copy)]
pub(crate) enum Lack {
    /// The file system has no such thing.
    Feature(&'static str),
    GroupAccess,
}

/// The first thing that a commit needs and `root` lacks.
fn lack(root: &Path) -> Option<Lack> {
    let file = temporary_file(root).ok()?;
    let is_private = would_shut_out_group(root, file.as_file());
    let link = file.path().with_added_extension("link");
    let fails = |tried: io::Result<()>| tried.is_err_and(|error| is_unsupported(&error));
    if fails(fs::hard_link(file.path(), &link).and_then(|()| fs::remove_file(&link))) {
        Some(Lack::Feature("hard links"))
    } else if fails(file.as_file().set_permissions(Permissions::from_mode(0o444))) {
        Some(Lack::Feature("file permissions"))
    } else if fails(date(file.path(), present())) {
        Some(Lack::Feature("modification times that can be set"))
    } else {
        is_private.then_some(Lack::GroupAccess)
    }
}

impl Store {
    /// It is tried once, before the first task or write. So a run with nothing to do does not pay for it.
    pub(crate) fn check_file_system(&self) -> Result<()> {
        if self.access != Access::Write {
            return Ok(());
        }
        match self.lack.get_or_init(|| lack(&self.root)) {
            None => Ok(()),
            Some(Lack::Feature(name)) => Err(unfit(&self.root, name)),
            Some(Lack::GroupAccess) => Err(Error::unusable(
                &self.root,
                "this store is shared with a group, which your umask would keep from reading what you store; \
                 run `umask 027` first, or name a store of your own with `--store` or PIPE_STORE",
            )),
        }
    }
}
