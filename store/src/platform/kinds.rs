//! Telling file systems apart. POSIX has no way to: Linux gives a number, and macOS a name.

use crate::file_system::FileSystem;
use rustix::fs::StatFs;

#[cfg(target_os = "linux")]
pub(crate) fn kind_of(system: &StatFs) -> FileSystem {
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
        magic if LOCAL.contains(&magic) => FileSystem::Local,
        magic if NETWORK.contains(&magic) => FileSystem::Network,
        _ => FileSystem::Other,
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn kind_of(system: &StatFs) -> FileSystem {
    let letters = system.f_fstypename.iter().take_while(|&&letter| letter != 0);
    match &*letters.map(|&letter| letter as u8).collect::<Vec<_>>() {
        b"apfs" | b"hfs" | b"zfs" => FileSystem::Local,
        b"nfs" => FileSystem::Network,
        _ => FileSystem::Other,
    }
}
