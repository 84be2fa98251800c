//! The folders of the project that a task may use, though no key covers them.

use super::Host;
use super::environment::cache_folders;
use super::isolation::Isolation;
use super::world::World;
use crate::Result;
use crate::paths::{normalise, real, way};
use pipe_store::AtPath;
use std::fs;
use std::path::{Path, PathBuf};

pub(super) struct Shared {
    pub real: PathBuf,
    /// In the work folder: a mount point, or with no mounts a link.
    pub place: PathBuf,
    pub writable: bool,
}

/// Makes a place for each in the work folder, where nothing is in the way.
pub(super) fn lay_out(host: &Host, world: &World, isolation: Isolation) -> Result<Vec<Shared>> {
    let mut shared = unkeyed(host, world, isolation)?;
    if matches!(isolation, Isolation::None | Isolation::Container) {
        return Ok(shared);
    }
    let toolkit = host.chosen(&world.job.task)?.map_or(&[][..], |chosen| &chosen.setup.folders);
    let readable =
        package_folders(host, world).into_iter().chain(toolkit.iter().cloned()).map(|folder| (folder, false));
    let writable = home_folders(host).into_iter().chain(caches(host, isolation)).map(|folder| (folder, true));
    for (real, writable) in readable.chain(writable) {
        let Ok(inside) = real.strip_prefix(&host.project) else { continue };
        let place = world.root.join(inside);
        let is_covered = shared.iter().any(|outer: &Shared| place.starts_with(&outer.place));
        if !is_covered && place.symlink_metadata().is_err() {
            let made = if isolation.mounts() { fs::create_dir_all(&place) } else { link(&real, &place) };
            made.at("create", &place)?;
            shared.push(Shared { real, place, writable });
        }
    }
    Ok(shared)
}

/// A replay gets an empty folder in the place of each.
fn unkeyed(host: &Host, world: &World, isolation: Isolation) -> Result<Vec<Shared>> {
    let (task, mut shared) = (&world.job.task, Vec::new());
    for folder in &task.unkeyed {
        let place = world.clear(&normalise(&world.folder.join(way(&task.folder, folder))))?;
        if host.replay {
            fs::create_dir(&place).at("create", &place)?;
            continue;
        }
        let real = real(&host.project.join(folder));
        fs::create_dir_all(&real).at("create", &real)?;
        let made = if isolation.mounts() { fs::create_dir(&place) } else { link(&real, &place) };
        made.at("create", &place)?;
        shared.push(Shared { real, place, writable: true });
    }
    Ok(shared)
}

fn link(target: &Path, place: &Path) -> std::io::Result<()> {
    place.parent().map_or(Ok(()), fs::create_dir_all)?;
    std::os::unix::fs::symlink(target, place)
}

/// A task that declares an environment sees no other in the project.
fn package_folders(host: &Host, world: &World) -> Vec<PathBuf> {
    match &world.built {
        Some(built) => built.folders(),
        None => host.visible(&world.job.task).folders.clone(),
    }
}

/// The home folder, where it lies in the project; its settings and caches, where it is the project.
fn home_folders(host: &Host) -> Vec<PathBuf> {
    let Some(home) = std::env::home_dir().filter(|home| home.starts_with(&host.project)) else {
        return Vec::new();
    };
    let mut folders = if home == host.project {
        let entries = home.read_dir().into_iter().flatten().flatten();
        let dotted = entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"."));
        dotted.map(|entry| entry.path()).collect()
    } else {
        vec![home]
    };
    folders.retain(|folder| folder.is_dir() && !host.hidden.iter().any(|hidden| hidden.starts_with(folder)));
    folders
}

/// The caches that a task could not make for itself, made. Those are the ones in the project, and in a
/// sandbox without mounts any other, since nothing can be made in a folder above the project.
fn caches(host: &Host, isolation: Isolation) -> Vec<PathBuf> {
    let mut folders = cache_folders();
    folders.retain(|folder| {
        let overlaps = |hidden: &PathBuf| hidden.starts_with(folder) || folder.starts_with(hidden);
        let is_free = !host.project.starts_with(folder) && !host.hidden.iter().any(overlaps);
        let is_out_of_reach = !isolation.mounts() || folder.starts_with(&host.project);
        is_free && is_out_of_reach && fs::create_dir_all(folder).is_ok()
    });
    folders
}
