//! Keeping a task from what it did not declare.

use super::Host;
use super::environment::Variables;
use super::shared::Shared;
use super::temporary::short_link;
use super::world::World;
use crate::linux::{Launch, Mounts, Namespaces, Rules, SHARED_MEMORY};
use crate::plan::PRIVATE;
use crate::{Error, Result};
use itertools::Itertools;
use pipe_store::AtPath;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

pub(super) const NO_ISOLATION: &str = "tasks run with no isolation, since neither namespaces nor Landlock are in use \
     where they run. A task can read files that it did not declare, and then its result can go stale";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Isolation {
    /// The work folder is mounted over the project, so absolute paths lead to the declared copies.
    Namespaces(Namespaces),
    Landlock,
    /// The task runs in an image, whose runtime makes the mounts.
    Container,
    None,
}

impl Isolation {
    /// The best that the system offers, or what `PIPE_ISOLATION` names. Mounts are tried on `folder`.
    pub fn best(project: &Path, folder: &Path) -> Result<Self> {
        let namespaces = || Namespaces::available(folder).map(Self::Namespaces);
        let landlock = || Rules::all_but(&[]).and_then(Rules::finish).ok().map(|_| Self::Landlock);
        let wanted = std::env::var("PIPE_ISOLATION").unwrap_or_default();
        let absent =
            || Error::failure(format!("PIPE_ISOLATION is {wanted}, which this system does not allow"));
        Ok(match wanted.as_str() {
            // To hide `/` would hide every program.
            "" if project.parent().is_none() => Self::None,
            "" => namespaces().or_else(landlock).unwrap_or(Self::None),
            "namespaces" => namespaces().ok_or_else(absent)?,
            "landlock" => landlock().ok_or_else(absent)?,
            "none" => Self::None,
            other => {
                return Err(Error::usage(format!("PIPE_ISOLATION is `{other}`"))
                    .hint("use namespaces, landlock or none"));
            }
        })
    }

    pub(super) fn choose(host: &Host) -> Result<Self> {
        let chosen = Self::best(&host.project, host.store.root())?;
        if chosen == Self::None {
            tracing::warn!("{NO_ISOLATION}");
        }
        Ok(chosen)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Namespaces(_) => "namespaces",
            Self::Landlock => "landlock",
            Self::Container => "container",
            Self::None => "none",
        }
    }

    pub fn mounts(self) -> bool {
        matches!(self, Self::Namespaces(_) | Self::Container)
    }

    /// Completes `launch` and `variables` with what confines the task to `world`.
    pub(super) fn confine(
        self,
        host: &Host,
        world: &World,
        launch: &mut Launch,
        variables: &mut Variables,
    ) -> Result<()> {
        let tmp = world.seen(&world.root.join(PRIVATE).join("tmp"));
        launch.link = short_link(host, &tmp);
        variables.insert("TMPDIR".into(), launch.link.as_deref().unwrap_or(&tmp).into());
        variables.insert("PIPE_RESUME".into(), world.seen_resume().into());
        launch.folder = world.seen(&world.folder);
        match self {
            Self::Namespaces(kinds) => {
                // A shell needs the terminal's process groups.
                let is_shell = launch.output.is_none();
                let pid = kinds.pid && !is_shell && !needs_shared_memory(host, world, variables);
                let kinds = Namespaces { pid, ..kinds };
                launch.namespaces = Some((kinds, mounts(host, world)?));
            }
            Self::Landlock => {
                launch.landlock = Some(rules(host, world).at("confine the task in", &world.root)?)
            }
            Self::Container | Self::None => {}
        }
        Ok(())
    }
}

/// Whether the task is pointed at something in the machine's `/dev/shm`, which one of its own would hide.
/// It then shares the machine's process ids too, so that the names made from them still differ.
fn needs_shared_memory(host: &Host, world: &World, variables: &Variables) -> bool {
    let declared = world.job.task.env.iter().map(|(_, value)| OsStr::new(value));
    let values = variables.values().map(OsString::as_os_str).chain(declared);
    host.project.starts_with(SHARED_MEMORY)
        || values.flat_map(std::env::split_paths).any(|path| path.starts_with(SHARED_MEMORY))
}

/// The outermost of the paths to hide. One that holds the project cannot be hidden.
fn outside(host: &Host) -> impl Iterator<Item = &PathBuf> {
    let apart = || {
        host.hidden.iter().filter(|path| !path.starts_with(&host.project) && !host.project.starts_with(path))
    };
    apart().filter(move |path| !apart().any(|outer| outer != *path && path.starts_with(outer))).unique()
}

fn mounts(host: &Host, world: &World) -> Result<Mounts> {
    let mut mounts = Mounts::default();
    world.input_roots.iter().for_each(|path| mounts.bind_read_only(path, path));
    world.borrowed().for_each(|borrowed| mounts.bind_read_only(&borrowed.real, &borrowed.place));
    for Shared { real, place, writable } in &world.shared {
        if *writable { mounts.bind(real, place) } else { mounts.bind_read_only(real, place) }
    }
    mounts.bind(&world.resume, &world.root.join(PRIVATE).join("resume"));
    // Where the environment lies in a hidden folder, a folder that holds nothing else takes that one's place.
    let environment = world.built.as_ref().map(|built| &built.folder);
    let holder = outside(host).find(|path| environment.is_some_and(|folder| folder.starts_with(path)));
    let stand_in = world.root.join(PRIVATE).join("hidden");
    if let Some((folder, holder)) = environment.zip(holder) {
        let place = stand_in.join(folder.strip_prefix(holder).unwrap_or(Path::new("")));
        std::fs::create_dir_all(&place).at("create", &place)?;
        mounts.bind_read_only(folder, &place);
    }
    mounts.bind(&world.root, &host.project);
    for path in outside(host) {
        if Some(path) == holder {
            mounts.bind(&world.seen(&stand_in), path);
        } else {
            mounts.hide(path, path.is_dir());
        }
    }
    Ok(mounts)
}

fn rules(host: &Host, world: &World) -> std::io::Result<std::os::fd::OwnedFd> {
    let forbidden: Vec<PathBuf> = outside(host).chain([&host.project]).cloned().collect();
    let mut rules = Rules::all_but(&forbidden)?;
    rules.write(&world.root)?;
    rules.write(&world.resume)?;
    rules.read(Path::new("/proc/self/exe"))?;
    world.built.iter().try_for_each(|built| rules.read(&built.folder))?;
    world.borrowed().try_for_each(|borrowed| rules.read(&borrowed.real))?;
    for Shared { real, writable, .. } in &world.shared {
        if *writable { rules.write(real) } else { rules.read(real) }?;
    }
    rules.finish()
}
