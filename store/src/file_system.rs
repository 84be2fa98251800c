//! What kind of file system a path lies on, and seeing past a network client's caches.
//!
//! An NFS client keeps a file's attributes, and that a name is absent, for up to a minute. It looks a name up
//! again once it sees that the folder has changed, so the cure for both is to fetch attributes from the server.

use crate::{AtPath, Store};
use foldhash::HashMap;
use std::cell::RefCell;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileSystem {
    /// Only this kernel changes it, and every change to a file moves its ctime.
    Local,
    /// Its ctime is as good, but other machines change it too.
    Network,
    /// Its ctime may be a copy of mtime, or the time of creation: FAT, exFAT, SMB, most of FUSE, and all that is
    /// not known to be better. Other machines may change it.
    Other,
}

impl FileSystem {
    /// Of the file at `path`, whose `metadata` this is. Each thread asks the kernel once for each device.
    pub fn of(path: &Path, metadata: &Metadata) -> Self {
        thread_local!(static KNOWN: RefCell<HashMap<u64, FileSystem>> = RefCell::default());
        // `statfs` follows a link, perhaps to another device.
        let path = if metadata.is_symlink() { path.parent().unwrap_or(path) } else { path };
        KNOWN.with_borrow_mut(|known| match known.get(&metadata.dev()) {
            Some(kind) => *kind,
            None => match rustix::fs::statfs(path) {
                Ok(system) => *known.entry(metadata.dev()).or_insert(Self::named(&system)),
                Err(_) => Self::Other,
            },
        })
    }

    /// Of `path`, or of the nearest folder above it that exists.
    pub fn at(path: &Path) -> Self {
        let nearest = path.ancestors().find_map(|path| Some(Self::of(path, &fs::metadata(path).ok()?)));
        nearest.unwrap_or(Self::Other)
    }

    #[cfg(target_os = "linux")]
    fn named(system: &rustix::fs::StatFs) -> Self {
        const LOCAL: [u32; 12] = [
            0xef53,      // ext2, ext3 and ext4
            0x5846_5342, // XFS
            0x9123_683e, // Btrfs
            0x2fc1_2fc1, // ZFS
            0xf2f5_2010, // F2FS
            0xca45_1a4e, // bcachefs
            0x3153_464a, // JFS
            0x5265_4973, // ReiserFS
            0xf15f,      // eCryptfs
            0x794c_7630, // overlayfs
            0x0102_1994, // tmpfs
            0x8584_58f6, // ramfs
        ];
        const NETWORK: [u32; 9] = [
            0x6969,      // NFS
            0x0bd0_0bd0, // Lustre
            0x4750_4653, // GPFS
            0x1983_0326, // BeeGFS
            0x00c3_6400, // CephFS
            0xaad7_aaea, // PanFS
            0x1803_1977, // WekaFS
            0x0116_1970, // GFS2
            0x7461_636f, // OCFS2
        ];
        match system.f_type as u32 {
            magic if LOCAL.contains(&magic) => Self::Local,
            magic if NETWORK.contains(&magic) => Self::Network,
            _ => Self::Other,
        }
    }

    #[cfg(not(target_os = "linux"))]
    fn named(system: &rustix::fs::StatFs) -> Self {
        let letters = system.f_fstypename.iter().take_while(|&&letter| letter != 0);
        match &*letters.map(|&letter| letter as u8).collect::<Vec<_>>() {
            b"apfs" | b"hfs" | b"zfs" => Self::Local,
            b"nfs" => Self::Network,
            _ => Self::Other,
        }
    }
}

/// Fetches the attributes of one file or folder from its server. A failure shows when the path is next used.
pub(crate) fn fetch_attributes(path: &Path) {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{AtFlags, CWD, StatxFlags, statx};
        let fetched = statx(CWD, path, AtFlags::STATX_FORCE_SYNC, StatxFlags::BASIC_STATS);
        if !matches!(fetched, Err(rustix::io::Errno::NOSYS)) {
            return;
        }
    }
    // Opening does the same, unless the mount is `nocto`. A device or a pipe must not be opened.
    if fs::metadata(path).is_ok_and(|metadata| metadata.is_file() || metadata.is_dir()) {
        let _ = fs::File::open(path);
    }
}

/// Fetches the attributes of each step from `top` down to `path`. The top is first, since a folder that has
/// changed may no longer hold the same file under a name.
fn fetch_way(top: &Path, path: &Path) {
    let steps: Vec<&Path> = path.ancestors().take_while(|step| step.starts_with(top)).collect();
    steps.into_iter().rev().for_each(fetch_attributes);
}

/// Makes this machine see what others have done to `path` by now: made, changed, replaced or removed it.
/// False on a local disk, where there is no need.
pub fn revalidate(path: &Path) -> bool {
    let Ok(path) = std::path::absolute(path) else { return false };
    let is_needed = FileSystem::at(&path) != FileSystem::Local;
    if is_needed {
        fetch_way(Path::new("/"), &path);
    }
    is_needed
}

impl Store {
    /// As [`revalidate`], for a path in this store. On a local disk it makes no system call.
    pub(crate) fn revalidate(&self, path: &Path) {
        if self.file_system != FileSystem::Local {
            fetch_way(&self.root, path);
        }
    }

    /// Runs `look`, and believes that `path` is absent only once the server has said so.
    pub(crate) fn look<T, E: Into<io::Error>>(
        &self,
        path: &Path,
        look: impl Fn() -> Result<T, E>,
    ) -> io::Result<T> {
        match look().map_err(Into::into) {
            Err(error)
                if error.kind() == io::ErrorKind::NotFound && self.file_system != FileSystem::Local =>
            {
                fetch_way(&self.root, path.parent().unwrap_or(path));
                look().map_err(Into::into)
            }
            other => other,
        }
    }

    pub(crate) fn exists(&self, path: &Path) -> bool {
        self.look(path, || fs::metadata(path)).is_ok()
    }

    /// The bytes of one of the store's files, if it is there.
    pub(crate) fn read_file(&self, path: &Path) -> crate::Result<Option<Vec<u8>>> {
        self.look(path, || fs::read(path)).if_present("read", path)
    }
}
