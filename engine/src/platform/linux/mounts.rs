//! The mounts that make a task's world, prepared ahead so that applying them allocates nothing.

use rustix::fs::{Mode, OFlags, StatVfsMountFlags};
use rustix::io::Errno;
use rustix::mount::{self, MountFlags, MountPropagationFlags};
use std::ffi::{CStr, CString};
use std::path::Path;

pub(super) const SHARED_MEMORY: &str = "/dev/shm";

#[derive(Debug)]
pub(super) enum Step {
    Write(&'static CStr, String),
    /// Keeps later mounts from reaching the rest of the machine.
    Detach,
    Bind(CString, CString),
    /// Adds flags to a mount.
    Restrict(CString, MountFlags),
    /// Covers a folder with an empty one.
    Cover(CString),
    Proc,
    /// Gives the task a `/dev/shm` of its own.
    SharedMemory,
}

#[derive(Debug, Default)]
pub(super) struct Mounts(pub(super) Vec<Step>);

/// A path that came from the file system or a manifest holds no NUL.
pub(super) fn c_path(path: &Path) -> CString {
    CString::new(path.as_os_str().as_encoded_bytes()).unwrap_or_default()
}

impl Mounts {
    pub fn bind(&mut self, from: &Path, to: &Path) {
        self.0.push(Step::Bind(c_path(from), c_path(to)));
    }

    pub fn bind_read_only(&mut self, from: &Path, to: &Path) {
        self.bind(from, to);
        self.0.push(Step::Restrict(c_path(to), MountFlags::RDONLY));
    }

    /// Makes a folder empty, or a file one that cannot be opened.
    pub fn hide(&mut self, path: &Path, is_folder: bool) {
        if is_folder {
            self.0.push(Step::Cover(c_path(path)));
        } else {
            self.bind(Path::new("/dev/null"), path);
            self.0.push(Step::Restrict(c_path(path), MountFlags::NODEV));
        }
    }
}

impl Step {
    pub(super) fn apply(&self) -> Result<(), Errno> {
        let inert = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
        match self {
            Self::Write(path, text) => {
                let file = rustix::fs::open(*path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
                rustix::io::write(file, text.as_bytes()).map(drop)
            }
            Self::Detach => {
                mount::mount_change(c"/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)
            }
            Self::Bind(from, to) => mount::mount_bind_recursive(&**from, &**to),
            Self::Restrict(path, added) => {
                // In a user namespace the kernel refuses a remount that would drop one of these.
                let kept = StatVfsMountFlags::NOSUID
                    | StatVfsMountFlags::NODEV
                    | StatVfsMountFlags::NOEXEC
                    | StatVfsMountFlags::RDONLY;
                let kept =
                    MountFlags::from_bits_retain((rustix::fs::statvfs(&**path)?.f_flag & kept).bits() as u32);
                mount::mount_remount(&**path, MountFlags::BIND | kept | *added, c"")
            }
            Self::Cover(path) => mount::mount(c"tmpfs", &**path, c"tmpfs", MountFlags::RDONLY | inert, None),
            Self::Proc => mount::mount(c"proc", c"/proc", c"proc", inert, None),
            Self::SharedMemory => {
                let flags = MountFlags::NOSUID | MountFlags::NODEV;
                match mount::mount(c"tmpfs", SHARED_MEMORY, c"tmpfs", flags, None) {
                    Err(Errno::NOENT) => Ok(()),
                    other => other,
                }
            }
        }
    }
}
