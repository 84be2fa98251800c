//! Resolving each task's environment for this machine, or for the one that a seal states.

use super::Files;
use crate::environment::{Built, Cache, Environment, Machine, Recipe, Scrutiny, Survey};
use crate::plan::Layout;
use crate::{Error, Result};
use foldhash::HashMap;
use pipe_store::{Access, Node, Store};
use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) struct Environments {
    pub cache: Cache,
    survey: Survey,
    may_build: bool,
    /// By name.
    resolved: BTreeMap<String, Arc<Environment>>,
    /// What is known to be built, by name.
    built: HashMap<String, Arc<Built>>,
    /// With some, no tool is asked anything.
    pub stated: Option<BTreeMap<String, Machine>>,
}

/// The content of a recipe's `.sif` file, among the `files` of a task whose manifest lies in `folder`.
pub(crate) fn image_among(recipe: &Recipe, folder: &str, files: &Files) -> Result<Option<Node>> {
    let Some(image) = recipe.image_file(folder) else { return Ok(None) };
    match files.iter().find(|(path, node)| *path == image && !node.is_tree()) {
        Some((_, node)) => Ok(Some(*node)),
        None => Err(Error::usage(format!(
            "the image {image} is not a file, or `files` names its folder or excludes it"
        ))
        .hint("keep it outside every folder that `files` lists")),
    }
}

impl Environments {
    pub fn new(layout: &Layout, store: Arc<Store>) -> Self {
        Self {
            may_build: store.access() == Access::Write,
            survey: Survey::new(&layout.project, store.clone()),
            cache: Cache::new(&layout.project, store),
            resolved: BTreeMap::new(),
            built: HashMap::default(),
            stated: None,
        }
    }

    /// `image` is the content of its `.sif` file.
    pub fn resolve(&mut self, recipe: &Arc<Recipe>, image: Option<Node>) -> Result<Arc<Environment>> {
        if let Some(known) = self.resolved.get(&recipe.name) {
            return Ok(known.clone());
        }
        let environment = Arc::new(match &self.stated {
            Some(stated) => self.survey.resolve_like(
                recipe,
                stated.get(&recipe.name).or(stated.values().next()),
                image,
            )?,
            None => self.survey.resolve(recipe, image)?,
        });
        self.resolved.insert(recipe.name.clone(), environment.clone());
        Ok(environment)
    }

    /// The machine that an environment has been resolved for.
    pub fn machine(&self, name: &str) -> Option<&Machine> {
        self.resolved.get(name).map(|environment| &environment.machine)
    }

    /// `None` where it is not built, and this command builds nothing.
    pub fn built(&mut self, environment: &Environment) -> Result<Option<Arc<Built>>> {
        if !self.built.contains_key(&environment.name) {
            let built = match self.may_build {
                true => Some(self.cache.ready(environment, Scrutiny::Stamp)?),
                false => self.cache.find(environment).map(Arc::new),
            };
            self.built.extend(built.map(|built| (environment.name.clone(), built)));
        }
        Ok(self.built.get(&environment.name).cloned())
    }
}
