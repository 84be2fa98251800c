//! Whether a store can live where it is, or would be.

use super::{Finding, Health};
use crate::paths::{is_writable, real};
use crate::platform::machine::{MountPoint, mount_of};
use crate::{Error, Result};
use bytesize::ByteSize;
use pipe_store::{Access, AtPath, Key, Store};
use std::fs;
use std::path::Path;

const NAME: &str = "store";
const MOVE: &str = "put the store on another file system, with `--store` or PIPE_STORE";
const LITTLE_ROOM: ByteSize = ByteSize::gib(1);

/// What is wrong with a mount that no trial on one machine would show, and the fix.
fn weakness(mount: &MountPoint) -> Option<(Health, &'static str, &'static str)> {
    let has = |options: &[&str]| options.iter().any(|option| mount.has(option));
    if has(&["noexec"]) {
        Some((Health::Failed, "it is mounted noexec, so no task can run a program of its own", MOVE))
    } else if has(&["nolock", "local_lock=all", "local_lock=posix", "localflock"]) {
        let fix =
            "use it from one machine only, or mount it with locks (NFS: `local_lock=none`; Lustre: `flock`)";
        Some((Health::Warning, "its locks do not hold across machines", fix))
    } else if matches!(mount.kind.as_str(), "tmpfs" | "ramfs") {
        Some((Health::Warning, "it is in memory, so a restart loses every result", MOVE))
    } else if matches!(mount.kind.as_str(), "9p" | "drvfs") {
        Some((Health::Warning, "it is a host's folder seen from a virtual machine, which is slow", MOVE))
    } else {
        None
    }
}

/// Does in `folder` what a store relies on.
fn try_out(folder: &Path) -> Result<()> {
    let (root, key) = (folder.join("store"), Key::of(&[]));
    let (first, second) = (Store::open(&root, Access::Write)?, Store::open(&root, Access::Write)?);
    if !first.try_lock(key)? || second.try_lock(key)? {
        return Err(Error::failure("its locks do not keep two commands apart"));
    }
    let (file, link) = (root.join("format"), folder.join("link"));
    fs::hard_link(&file, &link).at("make a hard link in", folder)?;
    std::os::unix::fs::symlink(&file, link.with_extension("soft")).at("make a symbolic link in", folder)?;
    Ok(())
}

pub(super) fn examine(store: &Path) -> Finding {
    let store = real(store);
    let place = store.display();
    let exists = store.join("format").exists();
    let placed = if store.is_dir() { Store::check_place(&store) } else { Ok(()) };
    if let Err(error) = placed.and_then(|()| Store::open(&store, Access::Read)) {
        return Finding::of(NAME, Health::Failed, &error.into());
    }
    let folder = store.ancestors().find(|folder| folder.exists()).unwrap_or(&store);
    let mount = mount_of(folder);
    let kind = mount.as_ref().map_or("an unknown file system", |mount| &mount.kind);
    let about = format!("{place} {} on {kind}", if exists { "is" } else { "would be" });

    let inside = fs::read_dir(&store).into_iter().flatten().flatten().map(|entry| entry.path());
    let folders = inside.filter(|path| path.is_dir() && !path.ends_with("lost+found"));
    if let Some(closed) = [folder.to_owned()].into_iter().chain(folders).find(|path| !is_writable(path)) {
        return Finding::new(
            NAME,
            Health::Failed,
            format!("{about}: you cannot write in {}", closed.display()),
        )
        .fix("change its owner or permissions, or name another store with `--store` or PIPE_STORE");
    }
    let trial = pipe_store::temporary_folder(folder, ".tmp").at("write in", folder);
    if let Err(error) = trial.map_err(Error::from).and_then(|trial| try_out(trial.path())) {
        return Finding::new(NAME, Health::Failed, format!("{about}: {error}")).fix(MOVE);
    }
    if let Some((health, why, fix)) = mount.as_ref().and_then(weakness) {
        return Finding::new(NAME, health, format!("{about}: {why}")).fix(fix);
    }
    let works = format!("{about}, with links and locks");
    match rustix::fs::statvfs(folder).map(|system| ByteSize(system.f_bavail.saturating_mul(system.f_frsize)))
    {
        Ok(free) if free < LITTLE_ROOM => {
            Finding::new(NAME, Health::Warning, format!("{works}, but only {free} free"))
                .fix("free some: `pipe du` shows what the store holds")
        }
        Ok(free) => Finding::new(NAME, Health::Ok, format!("{works}, and {free} free")),
        Err(_) => Finding::new(NAME, Health::Ok, works),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mount_is_judged_by_its_kind_and_options() {
        let health = |kind: &str, options: &str| {
            let options = options.split(',').map(str::to_owned).collect();
            weakness(&MountPoint { kind: kind.to_owned(), options }).map(|(health, ..)| health)
        };
        assert_eq!(health("ext4", "rw,relatime"), None);
        assert_eq!(health("nfs4", "rw,vers=4.2,local_lock=none"), None);
        assert_eq!(health("nfs", "rw,nolock,local_lock=all"), Some(Health::Warning));
        assert_eq!(health("lustre", "rw,noexec,flock"), Some(Health::Failed));
        assert_eq!(health("9p", "rw,aname=drvfs"), Some(Health::Warning));
    }
}
