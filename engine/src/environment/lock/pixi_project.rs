//! A pixi manifest: how it activates an environment, and whether the lock is behind it.

use super::pixi::{Entry, behind};
use super::{Lookup, toml};
use crate::Result;
use crate::environment::contents::{Format, Package};
use crate::environment::python::{Requirement, normal_name};
use crate::manifest::Item;
use pep440_rs::{Version, VersionSpecifiers};
use std::collections::BTreeSet;

#[derive(Debug)]
pub(super) struct Project {
    /// The manifest, or its `[tool.pixi]`.
    root: Item,
    /// The tables of the features that make up the environment.
    features: Vec<Item>,
    /// What a pyproject.toml asks for outside `[tool.pixi]`. `None` for a pixi.toml.
    standard: Option<Vec<Requirement>>,
}

struct Wanted {
    format: Format,
    name: String,
    versions: String,
}

impl Project {
    pub fn parse(file: &str, text: &str, environment: &str) -> Result<Self> {
        let whole = toml(file, text)?;
        let root = whole.at("tool.pixi").unwrap_or(&whole).clone();
        let declared = root.get("environments").and_then(|table| table.get(environment));
        let names = declared.map_or(&[][..], |item| item.get("features").unwrap_or(item).each());
        let names: Vec<&str> = names.iter().filter_map(|name| name.raw().ok()).collect();
        let mut features: Vec<Item> =
            names.iter().filter_map(|name| root.get("feature")?.get(name)).cloned().collect();
        let alone = declared.and_then(|item| item.get("no-default-feature")).map(Item::literal);
        let has_default = alone != Some(crate::language::Value::Bool(true));
        features.extend(has_default.then(|| root.clone()));
        let standard = (file == "pyproject.toml").then(|| {
            let mut texts: Vec<&str> =
                whole.texts_at("project.dependencies").filter(|_| has_default).collect();
            for table in ["project.optional-dependencies", "dependency-groups"] {
                texts.extend(
                    names
                        .iter()
                        .filter_map(|name| whole.at(table)?.get(name))
                        .flat_map(Item::each)
                        .flat_map(Item::raw),
                );
            }
            texts.into_iter().flat_map(Requirement::parse).collect()
        });
        Ok(Self { root, features, standard })
    }

    pub fn declares(&self, environment: &str) -> bool {
        self.root.get("environments").is_some_and(|table| table.get(environment).is_some())
    }

    /// Each feature's own table, and its targets that match. With no platform, all do.
    fn tables<'a>(&'a self, platform: Option<&'a str>) -> impl Iterator<Item = &'a Item> {
        let matches = move |target: &str| {
            platform.is_none_or(|platform| {
                [platform, "unix"].contains(&target) || platform.starts_with(&format!("{target}-"))
            })
        };
        self.features.iter().flat_map(move |feature| {
            let targets = feature.fields_at("target").iter().filter(move |target| matches(&target.name));
            std::iter::once(feature).chain(targets.map(|target| &target.item))
        })
    }

    pub fn activation_scripts(&self) -> impl Iterator<Item = &str> {
        self.tables(None).flat_map(|table| table.texts_at("activation.scripts"))
    }

    pub fn activation(&self, platform: &str) -> Vec<String> {
        let tables = self.tables(Some(platform)).filter_map(|table| table.get("activation"));
        tables.map(|table| table.literal().to_string()).collect()
    }

    fn wanted(&self, platform: &str) -> Vec<Wanted> {
        let mut wanted = Vec::new();
        for table in self.tables(Some(platform)) {
            for (key, format) in [
                ("dependencies", Format::Conda),
                ("host-dependencies", Format::Conda),
                ("build-dependencies", Format::Conda),
                ("pypi-dependencies", Format::Python),
            ] {
                for field in table.fields_at(key) {
                    let versions = field.item.get("version").unwrap_or(&field.item).raw().unwrap_or("*");
                    wanted.push(Wanted {
                        format,
                        name: normal_name(&field.name),
                        versions: versions.to_owned(),
                    });
                }
            }
        }
        for requirement in self.standard.iter().flatten().filter(|requirement| requirement.marker.is_empty())
        {
            let (name, versions) = (requirement.name.clone(), requirement.versions.to_string());
            wanted.push(Wanted { format: Format::Python, name, versions });
        }
        wanted
    }

    /// It errs on the side of the lock, which is what gets installed and keyed.
    pub fn check(&self, platform: &str, locked: &[(Package, &Entry)]) -> Result<()> {
        let wanted = self.wanted(platform);
        let names: Vec<String> = locked.iter().map(|(package, _)| normal_name(&package.name)).collect();
        let find = |name: &str| names.iter().position(|other| other == name);
        for want in &wanted {
            let Wanted { name, format, .. } = want;
            // A target's table overrides its feature's, so one of the ranges is enough.
            let ranges = || wanted.iter().filter(|other| other.name == *name);
            match find(name).map(|index| &locked[index].0.version) {
                Some(version) if ranges().any(|range| may_allow(&range.versions, version)) => {}
                Some(version) => {
                    return Err(behind(format!("it has {name} {version}, not {}", want.versions)));
                }
                // conda may supply a PyPI package under a longer name, as `pytorch` does `torch`.
                None if *format == Format::Python && locked.iter().any(|(_, entry)| entry.supplies(name)) => {
                }
                None => return Err(behind(format!("it lacks {name}"))),
            }
        }
        if self.standard.is_some() {
            return Ok(());
        }
        let mut ahead: Vec<String> = wanted.into_iter().map(|want| want.name).collect();
        let mut needed = BTreeSet::new();
        while let Some(name) = ahead.pop() {
            for (index, (_, entry)) in locked.iter().enumerate() {
                if (names[index] == name || entry.supplies(&name)) && needed.insert(index) {
                    ahead.extend(
                        entry.depends.iter().chain(&entry.requires_dist).map(|text| leading_name(text)),
                    );
                }
            }
        }
        // A local package's requirements may be missing from the lock, and then anything could be its need.
        let has_local = locked.iter().any(|(_, entry)| entry.folder().is_some());
        match (0..locked.len()).find(|index| !needed.contains(index) && !has_local && names[*index] != "pip")
        {
            Some(index) => Err(behind(format!("it still holds {}", locked[index].0.name))),
            None => Ok(()),
        }
    }
}

fn leading_name(requirement: &str) -> String {
    let is_name = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    normal_name(requirement.split(|c| !is_name(c)).next().unwrap_or_default())
}

/// False only where both read as Python's versions do, and disagree.
fn may_allow(range: &str, version: &str) -> bool {
    let Ok(version) = version.parse::<Version>() else { return true };
    range.split('|').any(|choice| {
        let clause = |text: &str| match text.trim() {
            exact if exact.starts_with("==") => exact.to_owned(),
            open if open.starts_with(|c: char| c == '=' || c.is_ascii_digit()) => {
                format!("=={}.*", open.trim_matches(['=', '*', '.']))
            }
            other => other.to_owned(),
        };
        let specifiers =
            choice.split(',').map(clause).collect::<Vec<_>>().join(",").parse::<VersionSpecifiers>();
        specifiers.ok().is_none_or(|specifiers| version.any_prerelease() || specifiers.contains(&version))
    })
}
