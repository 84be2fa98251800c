//! What Linux tells of this machine.

use crate::platform::machine::MountPoint;
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::Path;
use std::sync::LazyLock;

/// In bytes: the machine's, or the limit of its container or job where that is less.
pub(crate) fn memory() -> u64 {
    let info = rustix::system::sysinfo();
    let limit = super::cgroup::memory_limit();
    (info.totalram * u64::from(info.mem_unit)).min(limit.unwrap_or(u64::MAX))
}

/// The kind of processor.
pub(crate) fn processor() -> &'static str {
    static NAME: LazyLock<String> = LazyLock::new(|| {
        let info = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let name =
            info.lines().find(|line| line.starts_with("model name")).and_then(|line| line.split_once(':'));
        name.map_or(std::env::consts::ARCH, |(_, name)| name.trim()).to_owned()
    });
    &NAME
}

/// The claim is a name in the kernel's table of sockets; nothing connects.
pub(crate) fn claim(name: &str) -> Option<OwnedFd> {
    UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(name).ok()?).ok().map(OwnedFd::from)
}

/// The mount that holds the real path `path`.
pub(crate) fn mount_of(path: &Path) -> Option<MountPoint> {
    mount_in(&std::fs::read_to_string("/proc/self/mountinfo").ok()?, path)
}

fn mount_in(table: &str, path: &Path) -> Option<MountPoint> {
    let parse = |line: &str| {
        let (own, system) = line.split_once(" - ")?;
        let (own, system): (Vec<&str>, Vec<&str>) = (own.split(' ').collect(), system.split(' ').collect());
        let escapes = [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\134", "\\")];
        let point =
            escapes.iter().fold(own.get(4)?.to_string(), |text, (code, plain)| text.replace(code, plain));
        let options = own.get(5)?.split(',').chain(system.get(2)?.split(',')).map(str::to_owned).collect();
        path.starts_with(&point).then(|| (point.len(), MountPoint { kind: system[0].to_owned(), options }))
    };
    // Of two at one place, the later covers the earlier.
    table.lines().filter_map(parse).max_by_key(|(depth, _)| *depth).map(|(_, mount)| mount)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_mount_decides() {
        let table = "\
            20 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw\n\
            21 20 0:40 / /lab\\040data rw - nfs4 server:/lab rw,vers=4.2,local_lock=none\n\
            22 21 0:41 / /lab\\040data/old rw - nfs server:/old rw,vers=3,nolock\n\
            23 20 0:42 / /scratch rw - ext4 /dev/sdb rw\n\
            24 20 0:43 / /scratch rw,noexec - lustre server:/s rw,flock\n";
        let found = |path: &str| {
            let mount = mount_in(table, Path::new(path)).unwrap();
            format!("{} {}", mount.kind, mount.options.join(","))
        };
        assert_eq!(found("/scratched/p"), "ext4 rw,relatime,rw");
        assert_eq!(found("/lab data/p"), "nfs4 rw,rw,vers=4.2,local_lock=none");
        assert_eq!(found("/lab data/old/p"), "nfs rw,rw,vers=3,nolock");
        assert_eq!(found("/scratch/p"), "lustre rw,noexec,rw,flock");
    }
}
