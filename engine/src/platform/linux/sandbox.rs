//! The two ways in which Linux can isolate a task.

use super::landlock::Rules;
use super::launch::Namespaces;
use super::mounts::{Mounts, SHARED_MEMORY};
use super::own_program;
use crate::platform::{Grants, Launch, Mount, Reach};
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

pub(crate) const NO_ISOLATION: &str = "tasks run with no isolation, since neither namespaces nor Landlock are in use \
     where they run. A task can read files that it did not declare, and then its result can go stale";
pub(crate) const ISOLATION_FIX: &str = "allow user namespaces: see the sysctls user.max_user_namespaces and \
     kernel.apparmor_restrict_unprivileged_userns, or the container's seccomp profile";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Sandbox(Kind);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    /// The work folder is mounted over the project, so absolute paths lead to the declared copies.
    Namespaces(Namespaces),
    Landlock,
}

/// A sandbox, made ready for one task.
pub(crate) struct Confinement(pub(super) Means);

pub(super) enum Means {
    Namespaces(Namespaces, Mounts),
    Landlock(OwnedFd),
}

impl Sandbox {
    /// The sandbox of this name, if the system allows it. Mounts are tried on `folder`.
    pub fn named(name: &str, folder: &Path) -> Option<Self> {
        let kind = match name {
            "namespaces" => Namespaces::available(folder).map(Kind::Namespaces),
            "landlock" => Rules::all_but(&[]).and_then(Rules::finish).ok().map(|_| Kind::Landlock),
            _ => None,
        };
        kind.map(Self)
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            Kind::Namespaces(_) => "namespaces",
            Kind::Landlock => "landlock",
        }
    }

    /// Its name, and what it leaves open.
    pub fn description(self) -> &'static str {
        match self.0 {
            Kind::Namespaces(kinds) if kinds.pid => "namespaces",
            Kind::Namespaces(_) => "namespaces, but tasks share the machine's process ids",
            Kind::Landlock => "landlock: a task sees the names of hidden files, and cannot read them",
        }
    }

    /// Whether it works by [`Reach::mounts`]. If not, it works by [`Reach::grants`].
    pub fn mounts(self) -> bool {
        matches!(self.0, Kind::Namespaces(_))
    }

    pub fn confine(self, launch: &Launch, reach: &impl Reach) -> io::Result<Confinement> {
        Ok(Confinement(match self.0 {
            Kind::Namespaces(kinds) => {
                // A shell needs the terminal's process groups.
                let is_shell = launch.output.is_none();
                // A `/dev/shm` of its own would hide what the task is pointed at. It then shares the machine's
                // process ids too, so that the names made from them still differ.
                let pid = kinds.pid && !is_shell && !reach.points_into(Path::new(SHARED_MEMORY));
                Means::Namespaces(Namespaces { pid, ..kinds }, mounts(reach.mounts()?))
            }
            Kind::Landlock => Means::Landlock(rules(&reach.grants())?),
        }))
    }
}

fn mounts(wanted: Vec<Mount>) -> Mounts {
    let mut mounts = Mounts::default();
    for mount in wanted {
        match mount {
            Mount::Bind { from, to, writable: true } => mounts.bind(&from, &to),
            Mount::Bind { from, to, writable: false } => mounts.bind_read_only(&from, &to),
            Mount::Hide(path) => mounts.hide(&path, path.is_dir()),
        }
    }
    mounts
}

fn rules(grants: &Grants) -> io::Result<OwnedFd> {
    let mut rules = Rules::all_but(&grants.forbidden)?;
    rules.read(&own_program())?;
    grants.readable.iter().try_for_each(|path| rules.read(path))?;
    grants.writable.iter().try_for_each(|path| rules.write(path))?;
    rules.finish()
}
