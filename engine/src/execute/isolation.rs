//! Keeping a task from what it did not declare.

use super::Host;
use super::environment::{Variables, editable_folders, is_python_environment, python_environments};
use super::world::World;
use crate::linux::{Launch, Mounts, Namespaces, Rules};
use crate::plan::PRIVATE;
use crate::{Error, Result};
use pipe_store::AtPath;
use std::fs;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Isolation {
    /// The work folder is mounted over the project, so absolute paths and editable installs lead
    /// to the declared copies.
    Namespaces(Namespaces),
    Landlock,
    None,
}

impl Isolation {
    /// The best that the system offers, or what `PIPE_ISOLATION` names.
    pub fn choose(host: &Host) -> Result<Self> {
        let namespaces = || Namespaces::available(host.store.root()).map(Self::Namespaces);
        let landlock = || Rules::all_but(&[]).and_then(Rules::finish).ok().map(|_| Self::Landlock);
        let wanted = std::env::var("PIPE_ISOLATION").unwrap_or_default();
        let absent =
            || Error::failure(format!("PIPE_ISOLATION is {wanted}, which this system does not allow"));
        let chosen = match wanted.as_str() {
            // To hide `/` would hide every program.
            "" if host.project.parent().is_none() => Self::None,
            "" => namespaces().or_else(landlock).unwrap_or(Self::None),
            "namespaces" => namespaces().ok_or_else(absent)?,
            "landlock" => landlock().ok_or_else(absent)?,
            "none" => Self::None,
            other => {
                return Err(Error::usage(format!("PIPE_ISOLATION is `{other}`"))
                    .hint("use namespaces, landlock or none"));
            }
        };
        if chosen == Self::None {
            tracing::warn!(
                "tasks run with no isolation, since neither namespaces nor Landlock are in use here. \
                 A task can read files that it did not declare, and then its result can go stale"
            );
        }
        Ok(chosen)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Namespaces(_) => "namespaces",
            Self::Landlock => "landlock",
            Self::None => "none",
        }
    }

    pub fn mounts(self) -> bool {
        matches!(self, Self::Namespaces(_))
    }

    /// Completes `launch` and `variables` with what confines the task to `world`.
    pub fn confine(
        self,
        host: &Host,
        world: &World,
        launch: &mut Launch,
        variables: &mut Variables,
    ) -> Result<()> {
        let environments = host.environments.get_or_init(|| python_environments(&host.project));
        let beside = host.project.join(&world.job.task.folder).join(".venv");
        let beside =
            Some(beside).filter(|folder| is_python_environment(folder) && !environments.contains(folder));
        let readable = environments.iter().chain(&beside).filter(|folder| folder.starts_with(&host.project));
        let mut shared = Vec::new();
        for (path, writable) in readable.map(|folder| (folder.clone(), false)).chain(home_folders(host)) {
            let Ok(inside) = path.strip_prefix(&host.project) else { continue };
            let place = world.root.join(inside);
            if self != Self::None && place.symlink_metadata().is_err() {
                let made = if self.mounts() { fs::create_dir_all(&place) } else { link(&path, &place) };
                made.at("create", &place)?;
                shared.push((path, place, writable));
            }
        }
        let mut variable = |name: &str, value: PathBuf| drop(variables.insert(name.into(), value.into()));
        variable("TMPDIR", world.seen(&world.root.join(PRIVATE).join("tmp")));
        variable("PIPE_RESUME", world.seen_resume());
        launch.folder = world.seen(&world.folder);
        match self {
            Self::Namespaces(kinds) => {
                // A shell needs the terminal's process groups.
                let kinds = Namespaces { pid: kinds.pid && launch.output.is_some(), ..kinds };
                launch.namespaces = Some((kinds, mounts(host, world, &shared)));
                return Ok(());
            }
            Self::Landlock => {
                launch.landlock = Some(rules(host, world, &shared).at("confine the task in", &world.root)?)
            }
            Self::None => {}
        }
        let editable =
            editable_folders(environments, &host.project).into_iter().map(|folder| world.root.join(folder));
        if let Some(path) = std::env::join_paths(editable).ok().filter(|path| !path.is_empty()) {
            variables.insert("PYTHONPATH".into(), path);
        }
        Ok(())
    }
}

fn link(target: &Path, place: &Path) -> std::io::Result<()> {
    place.parent().map_or(Ok(()), fs::create_dir_all)?;
    std::os::unix::fs::symlink(target, place)
}

/// The home folder, where it lies in the project; its settings and caches, where it is the project.
fn home_folders(host: &Host) -> Vec<(PathBuf, bool)> {
    let home = std::env::home_dir().filter(|home| home.starts_with(&host.project) && home.is_dir());
    let folders = match home {
        Some(home) if home == host.project => {
            let entries = home.read_dir().into_iter().flatten().flatten();
            entries
                .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"."))
                .map(|entry| entry.path())
                .collect()
        }
        other => Vec::from_iter(other),
    };
    let free =
        |folder: &PathBuf| folder.is_dir() && !host.hidden.iter().any(|hidden| hidden.starts_with(folder));
    folders.into_iter().filter(free).map(|folder| (folder, true)).collect()
}

/// The outermost of the paths to hide. One that holds the project cannot be hidden.
fn outside(host: &Host) -> impl Iterator<Item = &PathBuf> {
    let apart = || {
        host.hidden.iter().filter(|path| !path.starts_with(&host.project) && !host.project.starts_with(path))
    };
    itertools::Itertools::unique(
        apart().filter(move |path| !apart().any(|outer| outer != *path && path.starts_with(outer))),
    )
}

fn mounts(host: &Host, world: &World, shared: &[(PathBuf, PathBuf, bool)]) -> Mounts {
    let mut mounts = Mounts::default();
    world.input_roots.iter().for_each(|path| mounts.bind_read_only(path, path));
    world.borrowed.iter().for_each(|(real, place)| mounts.bind_read_only(real, place));
    for (real, place, writable) in shared {
        if *writable { mounts.bind(real, place) } else { mounts.bind_read_only(real, place) }
    }
    mounts.bind(&world.resume, &world.root.join(PRIVATE).join("resume"));
    mounts.bind(&world.root, &host.project);
    outside(host).for_each(|path| mounts.hide(path, path.is_dir()));
    mounts
}

fn rules(
    host: &Host,
    world: &World,
    shared: &[(PathBuf, PathBuf, bool)],
) -> std::io::Result<std::os::fd::OwnedFd> {
    let forbidden: Vec<PathBuf> = outside(host).chain([&host.project]).cloned().collect();
    let mut rules = Rules::all_but(&forbidden)?;
    rules.write(&world.root)?;
    rules.write(&world.resume)?;
    rules.read(Path::new("/proc/self/exe"))?;
    world.borrowed.iter().try_for_each(|(real, _)| rules.read(real))?;
    for (real, _, writable) in shared {
        if *writable { rules.write(real) } else { rules.read(real) }?;
    }
    rules.finish()
}
