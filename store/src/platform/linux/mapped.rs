//! Making a write through a memory map show in a file's times.
//!
//! The kernel moves the times when a mapped page is first written, and not again until that page has
//! gone to the disk. So a program that mapped a file before it was hashed can change it unseen.

use std::fs::File;
use std::os::fd::AsRawFd;

/// These never move the times for a page that was read before it was written.
const IN_MEMORY: [u32; 3] = [TMPFS, RAMFS, HUGETLBFS];
const TMPFS: u32 = 0x0102_1994;
const RAMFS: u32 = 0x8584_58f6;
const HUGETLBFS: u32 = 0x9584_58f6;
/// Its maps belong to the file beneath, which only `fdatasync` reaches.
const OVERLAYFS: u32 = 0x794c_7630;
const F_SETSIG: libc::c_int = 10;

/// Sees to it that any later write moves the file's ctime. False where that cannot be done.
pub(crate) fn expose_writes(file: &File) -> bool {
    let Ok(system) = rustix::fs::fstatfs(file) else { return false };
    match system.f_type as u32 {
        kind if IN_MEMORY.contains(&kind) => false,
        OVERLAYFS => file.sync_data().is_ok(),
        _ => has_no_writer(file) || write_back(file),
    }
}

/// The kernel grants a read lease only while nobody has the file open, or mapped, for writing. Asking
/// saves waiting for the disk over files that were only just written.
#[allow(unsafe_code)]
fn has_no_writer(file: &File) -> bool {
    // SAFETY: the descriptor is open, and each of these commands takes an integer.
    let set = |command, value: libc::c_int| unsafe { libc::fcntl(file.as_raw_fd(), command, value) == 0 };
    // A writer that comes during the lease is announced by SIGIO, which kills. SIGURG is ignored.
    set(F_SETSIG, libc::SIGURG)
        && set(libc::F_SETLEASE, libc::F_RDLCK)
        && set(libc::F_SETLEASE, libc::F_UNLCK)
}

/// Unlike `fdatasync`, this costs nothing where no page is dirty.
#[allow(unsafe_code)]
fn write_back(file: &File) -> bool {
    let flags =
        libc::SYNC_FILE_RANGE_WAIT_BEFORE | libc::SYNC_FILE_RANGE_WRITE | libc::SYNC_FILE_RANGE_WAIT_AFTER;
    // SAFETY: the descriptor is open, and the call takes no pointer.
    unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, flags) == 0 }
}
