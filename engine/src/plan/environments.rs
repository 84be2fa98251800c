//! Resolving `[environment.NAME]`, and a stage's choice among them.

use super::outline::unless_postponed;
use super::settings::layers;
use super::{Layout, Named, StageId, Task};
use crate::environment::{Declaration, Kind, Recipe};
use crate::language::{Scope, Value};
use crate::manifest::{Declared, DeclaredEnvironment, ManifestError, Pipeline, read_file};
use crate::paths::{normalise, relative};
use crate::{Error, Result};
use indexmap::IndexMap;
use itertools::Itertools;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

/// Lock files and the project files that go with them: each text, by its path from the project's folder.
pub(crate) type LockFiles = BTreeMap<String, String>;

#[derive(Default)]
pub(crate) struct Recipes {
    /// By full name.
    pub by_name: IndexMap<String, Arc<Recipe>>,
    /// All that was read for them.
    pub files: LockFiles,
}

impl Recipes {
    /// With no `sealed` files, the disk is read.
    pub(super) fn read(root: &Path, pipeline: &Pipeline, sealed: Option<&LockFiles>) -> Result<Self> {
        let mut recipes = Self::default();
        for (name, declared) in &pipeline.environments {
            let declaration = declaration(declared).map_err(|error| pipeline.texts.report(error))?;
            let manifest = pipeline.texts.file(declared.span.file);
            let folder = normalise(&manifest.folder().join(declaration.folder()));
            let mut reader = |path: &str| {
                let place = normalise(&folder.join(path));
                let from_root = relative(&place, root);
                let text = match (recipes.files.get(&from_root), sealed) {
                    (Some(known), _) => return Ok(Some(known.clone())),
                    (None, Some(sealed)) => sealed.get(&from_root).cloned(),
                    (None, None) if place.exists() => Some(read_file(&place).map_err(Error::usage)?),
                    (None, None) => None,
                };
                recipes.files.extend(text.clone().map(|text| (from_root, text)));
                Ok(text)
            };
            let recipe = Recipe::read(name, &declaration, relative(&folder, root), &mut reader);
            let blame = |error: Error| {
                pipeline.texts.point(error.about(format!("environment `{name}`")), declared.span)
            };
            recipes.by_name.insert(name.clone(), Arc::new(recipe.map_err(blame)?));
        }
        Ok(recipes)
    }
}

fn declaration(declared: &DeclaredEnvironment) -> Result<Declaration, ManifestError> {
    let (item, scope) = (&declared.item, Scope::new(vec![("params", declared.namespace.params.clone())]));
    item.only(Kind::KEYS)?;
    let kinds = Kind::ALL.into_iter().filter_map(|kind| Some((kind, item.get(kind.key())?)));
    let Ok((kind, named)) = kinds.exactly_one() else {
        let message = "an environment has exactly one of `uv`, `requirements`, `pixi`, `conda` and `image`";
        return Err(ManifestError::new(declared.span, message));
    };
    item.only(kind.keys())?;
    let target = named.text(&scope)?;
    if target.starts_with('/') || target.is_empty() || target.ends_with('/') {
        return Err(named.error("expected a file's path, relative to this manifest's folder"));
    }
    let text = |key| item.get(key).map(|item| item.text(&scope)).transpose();
    let names = |key| -> Result<Vec<String>, ManifestError> {
        let texts = item.get(key).map_or(Ok(Vec::new()), |item| item.texts(&scope))?;
        Ok(texts.into_iter().map(|(text, _)| text).collect())
    };
    Ok(Declaration {
        kind,
        target,
        python: text("python")?,
        groups: names("groups")?,
        extras: names("extras")?,
        name: text("name")?,
    })
}

/// Those that the stages beside `declared` can name, each after its name there.
fn in_reach<'a>(layout: &'a Layout, declared: &Declared) -> impl Iterator<Item = (&'a str, &'a Arc<Recipe>)> {
    let prefix = &declared.namespace.prefix;
    layout.recipes.by_name.iter().filter_map(move |(name, recipe)| Some((name.strip_prefix(prefix)?, recipe)))
}

fn chosen<'a>(
    layout: &'a Layout,
    declared: &Declared,
    scope: &Scope,
) -> Result<Option<&'a Arc<Recipe>>, ManifestError> {
    // Built-ins and seals are part of `pipe`, so `[defaults]` gives them none.
    let Some(item) = layers(declared, "environment").last().filter(|_| declared.item.get("run").is_some())
    else {
        return Ok(None);
    };
    let name = match item.value(scope)? {
        Value::Bool(false) => return Ok(None),
        Value::Text(name) => name,
        other => return Err(item.expected("an environment's name, or false", &other)),
    };
    match in_reach(layout, declared).find(|(known, _)| *known == name) {
        Some((_, recipe)) => Ok(Some(recipe)),
        None => {
            let known = in_reach(layout, declared).map(|(known, _)| known);
            Err(ManifestError::unknown(item.span, "environment", &name, known))
        }
    }
}

/// What a cell chooses, or all that it could where a run-time axis does the choosing.
pub(super) fn could_choose<'a>(
    layout: &'a Layout,
    declared: &Declared,
    scope: &Scope,
) -> Result<Vec<&'a Arc<Recipe>>, ManifestError> {
    Ok(match unless_postponed(chosen(layout, declared, scope))? {
        Some(recipe) => recipe.into_iter().collect(),
        None => in_reach(layout, declared).map(|(_, recipe)| recipe).collect(),
    })
}

/// The environment that every cell of a stage has, whatever its axes give. A `.sif` file is known only to a task.
pub(crate) fn sole_choice(layout: &Layout, stage: StageId) -> Option<&Arc<Recipe>> {
    let recipe = chosen(layout, layout.declared(Named::Stage(stage)), &layout.scope(stage, None));
    recipe.ok().flatten().filter(|recipe| recipe.image_file("").is_none())
}

/// A `.sif` file joins `files`, so that it is keyed, frozen and sealed as they are.
pub(super) fn choose(
    layout: &Layout,
    task: &mut Task,
    declared: &Declared,
    scope: &Scope,
) -> Result<(), ManifestError> {
    if let Some(recipe) = chosen(layout, declared, scope)? {
        task.environment = Some(recipe.name.clone());
        task.files.extend(recipe.image_file(&task.folder));
    }
    Ok(())
}
