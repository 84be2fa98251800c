//! What POSIX tells of this machine.

use crate::platform::machine::MountPoint;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::Path;

pub(crate) fn memory() -> u64 {
    // SAFETY: the call takes no pointer.
    let pages = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) };
    u64::try_from(pages).map_or(u64::MAX, |pages| pages * rustix::param::page_size() as u64)
}

pub(crate) fn processor() -> &'static str {
    std::env::consts::ARCH
}

pub(crate) fn mount_of(_: &Path) -> Option<MountPoint> {
    None
}

/// The claim is a lock on an empty file, which any user can open.
pub(crate) fn claim(name: &str) -> Option<OwnedFd> {
    let path = Path::new("/tmp").join(name.replace('/', "-"));
    let file = File::create_new(&path).or_else(|_| File::open(&path)).ok()?;
    let _not_ours = rustix::fs::fchmod(&file, rustix::fs::Mode::from_raw_mode(0o444));
    file.try_lock().ok().map(|()| file.into())
}
