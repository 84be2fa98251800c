//! Whether a store can live where it is, or would be.

use super::{Finding, Health};
use crate::paths::{is_writable, real};
use crate::{Error, Result};
use bytesize::ByteSize;
use pipe_store::{Access, AtPath, Key, Store};
use std::fs;
use std::path::Path;

const NAME: &str = "store";
const MOVE: &str = "put the store on another file system, with `--store` or PIPE_STORE";
const LITTLE_ROOM: ByteSize = ByteSize::gib(1);

#[derive(Debug, Default, PartialEq)]
struct Mount {
    kind: String,
    options: Vec<String>,
}

/// The mount that holds the real path `path`, from the text of `/proc/self/mountinfo`.
fn mount_of(table: &str, path: &Path) -> Option<Mount> {
    let parse = |line: &str| {
        let (own, system) = line.split_once(" - ")?;
        let (own, system): (Vec<&str>, Vec<&str>) = (own.split(' ').collect(), system.split(' ').collect());
        let escapes = [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\134", "\\")];
        let point =
            escapes.iter().fold(own.get(4)?.to_string(), |text, (code, plain)| text.replace(code, plain));
        let options = own.get(5)?.split(',').chain(system.get(2)?.split(',')).map(str::to_owned).collect();
        path.starts_with(&point).then(|| (point.len(), Mount { kind: system[0].to_owned(), options }))
    };
    // Of two at one place, the later covers the earlier.
    table.lines().filter_map(parse).max_by_key(|(depth, _)| *depth).map(|(_, mount)| mount)
}

impl Mount {
    /// What is wrong with it that no trial on one machine would show, and the fix.
    fn weakness(&self) -> Option<(Health, &'static str, &'static str)> {
        let has = |options: &[&str]| self.options.iter().any(|option| options.contains(&option.as_str()));
        if has(&["noexec"]) {
            Some((Health::Failed, "it is mounted noexec, so no task can run a program of its own", MOVE))
        } else if has(&["nolock", "local_lock=all", "local_lock=posix", "localflock"]) {
            let fix = "use it from one machine only, or mount it with locks (NFS: `local_lock=none`; Lustre: `flock`)";
            Some((Health::Warning, "its locks do not hold across machines", fix))
        } else if matches!(self.kind.as_str(), "tmpfs" | "ramfs") {
            Some((Health::Warning, "it lies in memory, so a restart loses every result", MOVE))
        } else if matches!(self.kind.as_str(), "9p" | "drvfs") {
            Some((Health::Warning, "it is a host's folder seen from a virtual machine, which is slow", MOVE))
        } else {
            None
        }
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
    let table = fs::read_to_string("/proc/self/mountinfo").unwrap_or_default();
    let mount =
        mount_of(&table, folder).unwrap_or(Mount { kind: "an unknown file system".into(), options: vec![] });
    let about = format!("{place} {} on {}", if exists { "is" } else { "would be" }, mount.kind);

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
    if let Some((health, why, fix)) = mount.weakness() {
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
    fn the_innermost_mount_decides() {
        let table = "\
            20 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw\n\
            21 20 0:40 / /lab\\040data rw - nfs4 server:/lab rw,vers=4.2,local_lock=none\n\
            22 21 0:41 / /lab\\040data/old rw - nfs server:/old rw,vers=3,nolock,local_lock=all\n\
            23 20 0:42 / /scratch rw - ext4 /dev/sdb rw\n\
            24 20 0:43 / /scratch rw,noexec - lustre server:/s rw,flock\n\
            25 20 0:44 / /mnt/c rw - 9p C:\\134 rw,aname=drvfs\n";
        let found = |path: &str| {
            let mount = mount_of(table, Path::new(path)).unwrap();
            (mount.weakness().map(|(health, ..)| health), mount.kind)
        };
        assert_eq!(found("/scratched/p"), (None, "ext4".into()));
        assert_eq!(found("/lab data/p"), (None, "nfs4".into()));
        assert_eq!(found("/lab data/old/p"), (Some(Health::Warning), "nfs".into()));
        assert_eq!(found("/scratch/p"), (Some(Health::Failed), "lustre".into()));
        assert_eq!(found("/mnt/c/p"), (Some(Health::Warning), "9p".into()));
    }
}
