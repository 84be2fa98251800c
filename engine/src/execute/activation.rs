//! Putting a task in its environment, or beside the Python environments that it finds without one.

use super::environment::{self, Variables};
use super::world::World;
use super::{Host, Job, Lease};
use crate::environment::container::{Bind, Image, Inside};
use crate::environment::undeclared::Visible;
use crate::environment::{Built, Scrutiny, Top};
use crate::plan::{Action, PRIVATE, Task};
use crate::{Error, Result};
use foldhash::HashMap;
use pipe_store::{Kind, Packages};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

/// A list of packages of up to this many bytes is no longer than the name of an object that held it.
const SHORT_LIST: usize = 80;

/// What the tasks that declare no environment see, by their manifest's folder.
#[derive(Default)]
pub(super) struct Undeclared(Mutex<HashMap<String, Arc<Visible>>>);

impl Host {
    /// The job's environment, which is built now if need be.
    pub(super) fn built(&self, job: &Job) -> Result<Option<Arc<Built>>> {
        match (&job.environment, &job.task.environment) {
            (Some(environment), _) => self.environments.ready(environment, Scrutiny::Stamp).map(Some),
            (None, Some(name)) => Err(Error::failure(format!("the environment `{name}` was not resolved"))),
            (None, None) => Ok(None),
        }
    }

    pub(super) fn visible(&self, task: &Task) -> Arc<Visible> {
        let mut found = self.undeclared.0.lock().unwrap_or_else(PoisonError::into_inner);
        let find = || Arc::new(Visible::find(&self.project, &task.folder).with_uv(&task.folder));
        found.entry(task.folder.clone()).or_insert_with(find).clone()
    }
}

/// What a receipt says of the software around its task.
pub(super) fn packages(host: &Host, job: &Job) -> Result<Option<Packages>> {
    if let Some((environment, built)) = job.environment.as_ref().zip(host.built(job)?) {
        return Ok(Some(Packages::Declared {
            name: environment.name.clone(),
            platform: environment.machine.platform.clone(),
            interpreter: built.interpreter.as_ref().map(|version| format!("CPython {version}")),
        }));
    }
    if !matches!(job.task.action, Action::Run(_)) {
        return Ok(None);
    }
    let list = &host.visible(&job.task).packages;
    if list.len() <= SHORT_LIST {
        return Ok(Some(Packages::Found(list.clone())));
    }
    Ok(Some(Packages::Listed(host.store.put(Kind::File, list.as_bytes())?)))
}

/// Adds the stage's `env`, and what leads the task to its packages.
pub(super) fn activate(host: &Host, world: &World, variables: &mut Variables) -> Result<()> {
    let task = &world.job.task;
    let Some((environment, built)) = world.job.environment.as_ref().zip(world.built.as_ref()) else {
        let visible = host.visible(task);
        // With mounts, the paths that an editable install holds lead to the copies already.
        if world.mounted.is_none() {
            let editable = visible.editable_folders().into_iter().map(|folder| world.root.join(folder));
            let path = std::env::join_paths(editable).ok().filter(|path| !path.is_empty());
            variables.extend(path.map(|path| ("PYTHONPATH".into(), path)));
        }
        variables.extend(environment::declared(task));
        let bin = world.root.join(PRIVATE).join("bin");
        return visible.guard_uv(&world.root, &bin, &world.seen(&bin), variables);
    };
    variables.extend(environment::declared(task));
    let real = environment.top(&task.folder, &world.folder);
    built.activate(environment, &Top { seen: world.seen(&real), real }, &task.env, variables);
    Ok(())
}

/// What a task in an image gets. `variables` holds those of `pass_env`.
pub(super) fn inside(host: &Host, world: &World, lease: &Lease, mut variables: Variables) -> Inside {
    let private = world.root.join(PRIVATE);
    variables.entry("SOURCE_DATE_EPOCH".into()).or_insert(pipe_store::STORED_TIME.to_string().into());
    variables.extend(environment::base_in_image());
    variables.extend(environment::of_job(world.job, lease, host.replay));
    for name in ["TMPDIR", "HOME"] {
        variables.insert(name.into(), world.seen(&private.join("tmp")).into());
    }
    variables.insert("PIPE_RESUME".into(), world.seen_resume().into());
    variables.extend(environment::declared(&world.job.task));

    let bind = |real: &Path, place: &Path, writable| Bind {
        real: real.to_owned(),
        seen: world.seen(place),
        writable,
    };
    let mut binds =
        vec![bind(&world.root, &world.root, true), bind(&world.resume, &private.join("resume"), true)];
    let is_borrowed = |path: &PathBuf| world.borrowed().any(|borrowed| borrowed.place == *path);
    binds.extend(
        world.input_roots.iter().filter(|path| !is_borrowed(path)).map(|path| bind(path, path, false)),
    );
    binds.extend(world.borrowed().map(|borrowed| bind(&borrowed.real, &borrowed.place, false)));
    binds.extend(world.shared.iter().map(|shared| bind(&shared.real, &shared.place, shared.writable)));
    Inside { binds, folder: world.seen(&world.folder), variables, gpus: lease.gpus.clone() }
}

pub(super) fn image<'a>(world: &'a World) -> Option<&'a Image> {
    world.built.as_ref()?.image.as_ref()
}
