//! Building a sealed task's environment again, from the seal's lock files.

use crate::bind::image_among;
use crate::bind::probe::{self, Probe};
use crate::environment::{Built, Environment, Machine, Recipe, Scrutiny};
use crate::execute::Host;
use crate::plan::TaskId;
use crate::seal::Seal;
use crate::{Cause, Error, Result};
use foldhash::HashMap;
use indexmap::IndexMap;
use std::sync::Arc;

/// What the tasks of a replay run in, and what their probes give there.
pub(super) struct Surroundings<'a> {
    seal: &'a Seal,
    recipes: &'a IndexMap<String, Arc<Recipe>>,
    host: Arc<Host>,
    /// By name.
    rebuilt: HashMap<String, Result<Rebuilt>>,
    probes: HashMap<Probe, String>,
}

#[derive(Clone)]
pub(super) struct Rebuilt {
    pub environment: Arc<Environment>,
    built: Arc<Built>,
}

impl<'a> Surroundings<'a> {
    pub fn new(seal: &'a Seal, recipes: &'a IndexMap<String, Arc<Recipe>>, host: Arc<Host>) -> Self {
        Self { seal, recipes, host, rebuilt: HashMap::default(), probes: HashMap::default() }
    }

    /// A build that cannot happen here shows nothing about the seal, so the task counts as unstarted.
    pub fn rebuild(&mut self, task: TaskId) -> Result<Option<Rebuilt>> {
        let Some(name) = &self.seal.plan.tasks[task].task.environment else { return Ok(None) };
        if !self.rebuilt.contains_key(name) {
            let rebuilt = self.build(name, task).map_err(|error| match error.cause() {
                Cause::Interrupted => error,
                _ => Error::unstarted(error.full()),
            });
            self.rebuilt.insert(name.clone(), rebuilt);
        }
        self.rebuilt[name].clone().map(Some)
    }

    /// For this platform, with the sealed Python and local packages.
    fn build(&self, name: &str, task: TaskId) -> Result<Rebuilt> {
        let sealed = &self.seal.plan.tasks[task];
        let (recipe, machine) =
            (self.recipes.get(name).zip(self.seal.record.environments.machines.get(name)))
                .ok_or_else(|| Error::damage(format!("the seal lacks the environment `{name}`")))?;
        let image = image_among(recipe, &sealed.task.folder, &sealed.files)?;
        let machine = Machine { platform: Machine::here(None).platform, ..machine.clone() };
        let environment = Arc::new(recipe.resolve(machine, image)?);
        Ok(Rebuilt { built: self.host.environments.ready(&environment, Scrutiny::Bytes)?, environment })
    }

    /// How the platform and the probes differ from the seal's.
    pub fn notes(&mut self, id: TaskId) -> Vec<String> {
        let (sealed, mut notes) = (&self.seal.plan.tasks[id], Vec::new());
        let task = &sealed.task;
        let Ok(rebuilt) = self.rebuild(id) else { return notes };
        if let Some(Rebuilt { environment, .. }) = &rebuilt
            && let Some(then) = self.seal.record.environments.machines.get(&environment.name)
            && then.platform != environment.machine.platform
        {
            notes.push(format!("platform: {} → {}", then.platform, environment.machine.platform));
        }
        let project = &self.host.project;
        let folder = Some(project.join(&task.folder)).filter(|folder| folder.is_dir());
        let folder = folder.as_ref().unwrap_or(project);
        let within = rebuilt.as_ref().map(|rebuilt| (&*rebuilt.environment, &*rebuilt.built));
        for (command, was) in task.probes.iter().zip(&sealed.probes) {
            let run = || probe::run(task, command, folder, within).unwrap_or_else(|error| error.to_string());
            let now = self.probes.entry(Probe::of(task, command)).or_insert_with(run);
            if now != was {
                notes.push(format!("probe `{}`: {} → {}", command.text(), was.trim(), now.trim()));
            }
        }
        notes
    }
}
