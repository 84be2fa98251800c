//! What a pixi manifest says of one of its environments.

use super::{Lookup, toml};
use crate::Result;
use crate::environment::python::{Requirement, normal_name};
use crate::manifest::{Field, Item};
use itertools::Itertools;

#[derive(Debug)]
pub(super) struct Project {
    /// The manifest, or its `[tool.pixi]`.
    pub root: Item,
    /// Its entry in `[environments]`.
    pub declaration: Option<Item>,
    pub has_default: bool,
    /// The tables of the features that make it up.
    features: Vec<Item>,
    /// What a pyproject.toml asks for outside `[tool.pixi]`. `None` for a pixi.toml.
    pub standard: Option<Vec<Requirement>>,
}

impl Project {
    pub fn parse(file: &str, text: &str, environment: &str) -> Result<Self> {
        let whole = toml(file, text)?;
        let root = whole.at("tool.pixi").unwrap_or(&whole).clone();
        let declaration = root.get("environments").and_then(|table| table.get(environment)).cloned();
        let names = declaration.as_ref().map_or(&[][..], |item| item.get("features").unwrap_or(item).each());
        let names: Vec<&str> = names.iter().flat_map(Item::raw).collect();
        let mut features: Vec<Item> =
            names.iter().filter_map(|name| root.get("feature")?.get(name)).cloned().collect();
        let has_default = !declaration.as_ref().is_some_and(|item| item.is_on("no-default-feature"));
        features.extend(has_default.then(|| root.clone()));
        let standard = (file == "pyproject.toml").then(|| standard_requirements(&whole, &names, has_default));
        Ok(Self { root, declaration, has_default, features, standard })
    }

    pub fn workspace(&self) -> Option<&Item> {
        self.root.get("workspace").or(self.root.get("project"))
    }

    /// The value at a dotted path in each feature that has one, and then in the workspace.
    pub fn settings<'a>(&'a self, path: &'a str) -> impl Iterator<Item = &'a Item> {
        self.features.iter().chain(self.workspace()).filter_map(move |table| table.at(path))
    }

    /// Each feature's own table, and its targets that match. With no platform, all do.
    pub fn tables<'a>(&'a self, platform: Option<&'a str>) -> impl Iterator<Item = &'a Item> {
        self.features.iter().flat_map(move |feature| with_targets(feature, platform))
    }

    /// The entries of a table of dependencies. Those of all features hold, but a target's replaces its feature's.
    pub fn specifications<'a>(&'a self, platform: &'a str, table: &str) -> Vec<&'a Field> {
        let mut all = Vec::new();
        for feature in &self.features {
            let fields =
                with_targets(feature, Some(platform)).flat_map(|it| it.fields_at(table)).collect_vec();
            all.extend(fields.into_iter().rev().unique_by(|field| normal_name(&field.name)));
        }
        all
    }

    /// For each package, the first.
    pub fn overrides(&self) -> impl Iterator<Item = &Field> {
        let tables = self.settings("pypi-options.dependency-overrides");
        tables
            .flat_map(|table| table.fields().unwrap_or_default())
            .unique_by(|field| normal_name(&field.name))
    }

    pub fn activation_scripts<'a>(&'a self, platform: Option<&'a str>) -> impl Iterator<Item = &'a str> {
        self.tables(platform).flat_map(|table| table.texts_at("activation.scripts"))
    }

    /// What joins the key: its activation, and how packages are compiled.
    pub fn keyed(&self, platform: &str) -> Vec<String> {
        let tables = self.tables(Some(platform)).filter_map(|table| table.get("activation"));
        let mut keyed: Vec<String> = tables.map(|table| table.literal().to_string()).collect();
        for key in ["pypi-options.no-binary", "pypi-options.no-build-isolation"] {
            keyed.extend(self.settings(key).map(|item| format!("{key} {}", item.literal())));
        }
        keyed
    }
}

fn with_targets<'a>(feature: &'a Item, platform: Option<&'a str>) -> impl Iterator<Item = &'a Item> {
    let matches = move |target: &str| {
        platform.is_none_or(|platform| {
            [platform, "unix"].contains(&target) || platform.starts_with(&format!("{target}-"))
        })
    };
    let targets = feature.fields_at("target").iter().filter(move |target| matches(&target.name));
    std::iter::once(feature).chain(targets.map(|target| &target.item))
}

/// pixi makes a feature of each extra and each group.
fn standard_requirements(whole: &Item, features: &[&str], has_default: bool) -> Vec<Requirement> {
    let own = whole.text_at("project.name").map(normal_name);
    let always = whole.texts_at("project.dependencies").filter(|_| has_default);
    let mut requirements: Vec<Requirement> = always.flat_map(Requirement::parse).collect();
    let lists = || {
        ["project.optional-dependencies", "dependency-groups"].into_iter().flat_map(|it| whole.fields_at(it))
    };
    let mut ahead: Vec<String> = features.iter().map(|name| normal_name(name)).collect();
    let mut seen = Vec::new();
    while let Some(name) = ahead.pop() {
        if seen.contains(&name) {
            continue;
        }
        for item in lists().filter(|list| normal_name(&list.name) == name).flat_map(|list| list.item.each()) {
            ahead.extend(item.text_at("include-group").map(normal_name));
            match item.raw().ok().and_then(|text| Requirement::parse(text).ok()) {
                Some(requirement) if Some(&requirement.name) == own.as_ref() => {
                    ahead.extend(requirement.extras)
                }
                other => requirements.extend(other),
            }
        }
        seen.push(name);
    }
    requirements
}
