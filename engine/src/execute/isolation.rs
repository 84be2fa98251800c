//! Keeping a task from what it did not declare.

use super::Host;
use super::environment::Variables;
use super::shared::Shared;
use super::temporary::short_link;
use super::world::World;
use crate::plan::PRIVATE;
use crate::platform::{Grants, Launch, Mount, NO_ISOLATION, Reach, Sandbox};
use crate::{Error, Result};
use itertools::Itertools;
use pipe_store::AtPath;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

/// What `PIPE_ISOLATION` can name besides `none`, best first.
const SANDBOXES: [&str; 2] = ["namespaces", "landlock"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Isolation {
    Sandbox(Sandbox),
    /// The task runs in an image, whose runtime makes the mounts.
    Container,
    None,
}

impl Isolation {
    pub(super) fn wanted() -> String {
        std::env::var("PIPE_ISOLATION").unwrap_or_default()
    }

    /// The best that the system offers, or what `PIPE_ISOLATION` names. Mounts are tried on `folder`.
    pub fn best(project: &Path, folder: &Path) -> Result<Self> {
        let sandbox = |name: &str| Sandbox::named(name, folder).map(Self::Sandbox);
        let wanted = Self::wanted();
        let absent =
            || Error::failure(format!("PIPE_ISOLATION is {wanted}, which this system does not allow"));
        Ok(match wanted.as_str() {
            // To hide `/` would hide every program.
            "" if project.parent().is_none() => Self::None,
            "" => SANDBOXES.into_iter().find_map(sandbox).unwrap_or(Self::None),
            name if SANDBOXES.contains(&name) => sandbox(name).ok_or_else(absent)?,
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
            Self::Sandbox(sandbox) => sandbox.name(),
            Self::Container => "container",
            Self::None => "none",
        }
    }

    pub fn mounts(self) -> bool {
        match self {
            Self::Sandbox(sandbox) => sandbox.mounts(),
            Self::Container => true,
            Self::None => false,
        }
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
        if let Self::Sandbox(sandbox) = self {
            let confinement = sandbox.confine(launch, &Declared { host, world, variables });
            launch.confinement = Some(confinement.at("confine the task in", &world.root)?);
        }
        Ok(())
    }
}

/// What a task has declared, and so may reach.
struct Declared<'a> {
    host: &'a Host,
    world: &'a World<'a>,
    variables: &'a Variables,
}

/// The outermost of the paths to hide. One that holds the project cannot be hidden.
fn outside(host: &Host) -> impl Iterator<Item = &PathBuf> {
    let apart = || {
        host.hidden.iter().filter(|path| !path.starts_with(&host.project) && !host.project.starts_with(path))
    };
    apart().filter(move |path| !apart().any(|outer| outer != *path && path.starts_with(outer))).unique()
}

impl Reach for Declared<'_> {
    fn mounts(&self) -> io::Result<Vec<Mount>> {
        let Self { host, world, .. } = self;
        let bind =
            |from: &Path, to: &Path, writable| Mount::Bind { from: from.into(), to: to.into(), writable };
        let mut mounts = Vec::from_iter(world.input_roots.iter().map(|path| bind(path, path, false)));
        mounts.extend(world.borrowed().map(|borrowed| bind(&borrowed.real, &borrowed.place, false)));
        mounts.extend(world.shared.iter().map(|shared| bind(&shared.real, &shared.place, shared.writable)));
        mounts.push(bind(&world.resume, &world.root.join(PRIVATE).join("resume"), true));
        // Where the environment lies in a hidden folder, a folder that holds nothing else takes that one's place.
        let environment = world.built.as_ref().map(|built| &built.folder);
        let holder = outside(host).find(|path| environment.is_some_and(|folder| folder.starts_with(path)));
        let stand_in = world.root.join(PRIVATE).join("hidden");
        if let Some((folder, holder)) = environment.zip(holder) {
            let place = stand_in.join(folder.strip_prefix(holder).unwrap_or(Path::new("")));
            std::fs::create_dir_all(&place)?;
            mounts.push(bind(folder, &place, false));
        }
        mounts.push(bind(&world.root, &host.project, true));
        mounts.extend(outside(host).map(|path| {
            if Some(path) == holder {
                bind(&world.seen(&stand_in), path, true)
            } else {
                Mount::Hide(path.clone())
            }
        }));
        Ok(mounts)
    }

    fn grants(&self) -> Grants {
        let Self { host, world, .. } = self;
        let mut grants = Grants {
            forbidden: outside(host).chain([&host.project]).cloned().collect(),
            readable: world.borrowed().map(|borrowed| borrowed.real.clone()).collect(),
            writable: vec![world.root.clone(), world.resume.clone()],
        };
        grants.readable.extend(world.built.iter().map(|built| built.folder.clone()));
        for Shared { real, writable, .. } in &world.shared {
            if *writable { &mut grants.writable } else { &mut grants.readable }.push(real.clone());
        }
        grants
    }

    fn points_into(&self, folder: &Path) -> bool {
        let declared = self.world.job.task.env.iter().map(|(_, value)| OsStr::new(value));
        let values = self.variables.values().map(OsString::as_os_str).chain(declared);
        self.host.project.starts_with(folder)
            || values.flat_map(std::env::split_paths).any(|path| path.starts_with(folder))
    }
}
