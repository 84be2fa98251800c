//! `uv.lock`: following its graph from the project, for one machine.

use super::uv_source::Project;
use super::{Files, Lookup, toml, uv_project, uv_settings};
use crate::environment::archives::{Place, local_path};
use crate::environment::contents::{Contents, Format, Package};
use crate::environment::python::{Local, Markers, normal_name};
use crate::environment::{Declaration, Machine};
use crate::language::{Value, suggest};
use crate::manifest::Item;
use crate::paths::{file_name, join};
use crate::{Error, Result};
use itertools::Itertools;
use pep440_rs::VersionSpecifiers;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Debug)]
pub(in crate::environment) struct Lock {
    pub text: String,
    pub project_text: String,
    pub groups: Vec<String>,
    pub extras: Vec<String>,
    pub pythons: VersionSpecifiers,
    root: Item,
    project: Item,
    /// The project file of each package that lies in a folder, by the package's place in the lock.
    projects: BTreeMap<usize, Item>,
}

/// Says whether a marker holds.
type Holds<'a> = &'a mut dyn FnMut(&str) -> Result<bool>;

/// The folder of a package that is the project's own.
fn folder(package: &Item) -> Option<&str> {
    ["source.editable", "source.directory", "source.virtual"].iter().find_map(|key| package.text_at(key))
}

fn name(package: &Item) -> &str {
    package.text_at("name").unwrap_or_default()
}

fn damaged(why: impl std::fmt::Display) -> Error {
    Error::usage(format!("uv.lock cannot be used: {why}")).hint("`uv lock` writes it again")
}

impl Lock {
    pub fn read(files: &mut Files, file: &str, declaration: &Declaration) -> Result<Self> {
        let text = files.required(file, "uv lock")?;
        let root = toml(file, &text).map_err(|error| error.hint("`uv lock` writes it again"))?;
        if root.get("version").map(Item::literal) != Some(Value::Int(1)) {
            return Err(Error::usage(format!("{file} is not a lock of uv's with `version = 1`"))
                .hint("`uv lock` makes one; for a newer version, upgrade pipe"));
        }
        let project_text = files.required("pyproject.toml", "uv init")?;
        let project = toml("pyproject.toml", &project_text)?;
        let mut projects = BTreeMap::new();
        for (index, package) in root.list_at("package").iter().enumerate() {
            match folder(package) {
                Some(".") => drop(projects.insert(index, project.clone())),
                Some(folder) => projects.extend(files.project(folder)?.map(|project| (index, project))),
                None => {}
            }
        }
        let pythons = [root.text_at("requires-python"), project.text_at("project.requires-python")];
        let pythons = pythons.into_iter().flatten().filter(|text| !text.is_empty()).unique().join(",");
        let names = |written: &[String]| written.iter().map(|name| normal_name(name)).collect();
        Ok(Self {
            pythons: pythons.parse().map_err(|_| damaged(format!("`{pythons}` is not a version range")))?,
            groups: names(&declaration.groups),
            extras: names(&declaration.extras),
            text,
            project_text,
            root,
            project,
            projects,
        })
    }

    fn packages(&self) -> &[Item] {
        self.root.list_at("package")
    }

    pub fn local_names(&self) -> impl Iterator<Item = &str> {
        self.packages().iter().filter(|package| folder(package).is_some()).map(name)
    }

    /// The wheels and folders of wheels that it names by a path.
    pub fn local_archives(&self) -> impl Iterator<Item = &str> {
        let sources =
            self.packages().iter().flat_map(|p| [p.text_at("source.path"), p.text_at("source.registry")]);
        sources.flatten().filter(|place| !place.contains("://")).unique()
    }

    /// Each name with its version, whatever the machine.
    pub fn versions(&self) -> impl Iterator<Item = (&str, &str)> {
        let fetched = self.packages().iter().filter(|package| folder(package).is_none());
        fetched.filter_map(|package| Some((name(package), package.text_at("version")?)))
    }

    /// The project, or each member where the top of the workspace is no project.
    fn roots(&self) -> Result<Vec<usize>> {
        let members: Vec<&str> = self.root.texts_at("manifest.members").collect();
        let Some(wanted) = self.project.text_at("project.name").map(normal_name) else {
            return Ok(self
                .packages()
                .iter()
                .positions(|package| members.contains(&name(package)))
                .collect());
        };
        let found = self.packages().iter().position(|p| folder(p) == Some(".") && name(p) == wanted);
        Ok(vec![found.ok_or_else(|| uv_project::behind(format!("it lacks the project `{wanted}`")))?])
    }

    pub fn select(&self, machine: &Machine) -> Result<Contents> {
        let roots = self.roots()?;
        // uv tells conflicting extras and groups apart by markers that name them in this way.
        let mut chosen = Vec::new();
        for root in roots.iter().map(|&index| name(&self.packages()[index])) {
            let encoded = format!("{}-{root}", root.len());
            chosen.push(format!("project-{encoded}"));
            chosen.extend(self.extras.iter().map(|extra| format!("extra-{encoded}-{extra}")));
            chosen.extend(self.groups.iter().map(|group| format!("group-{encoded}-{group}")));
        }
        self.check_in_step(&roots, &Markers::new(machine))?;
        let markers = Markers::new(machine).with_extras(&chosen);
        self.check_choices(&roots)?;
        let supported: Vec<bool> =
            self.root.texts_at("supported-markers").map(|m| markers.hold(m)).try_collect()?;
        if !supported.is_empty() && !supported.contains(&true) {
            return Err(Error::usage(format!("uv.lock is not for {}", machine.platform))
                .hint("add this platform to `tool.uv.environments`, and run `uv lock`"));
        }

        let reached = self.reach(&roots, &mut |marker| markers.hold(marker))?;
        Ok(Contents {
            turns_on_patch: markers.turns_on_patch(),
            ..self.contents(reached.iter(), Some(machine))?
        })
    }

    fn check_in_step(&self, roots: &[usize], markers: &Markers) -> Result<()> {
        let mut projects = Vec::new();
        for (index, file) in &self.projects {
            let package = &self.packages()[*index];
            let is_member =
                roots.contains(index) || self.root.texts_at("manifest.members").contains(&name(package));
            let folder = folder(package).unwrap_or_default();
            let project = Project { file, folder, top: &self.project, is_member };
            uv_project::check_package(package, project, markers)?;
            projects.push(project);
        }
        uv_project::check_workspace(&self.root, &self.project, markers)?;
        uv_settings::check(&self.root, &self.project, &projects, markers)
    }

    /// What it could install on any machine, with the markers that decide.
    pub fn everywhere(&self) -> Result<Contents> {
        let mut markers = Vec::new();
        let reached = self.reach(&self.roots()?, &mut |marker| {
            markers.push(marker.to_owned());
            Ok(true)
        })?;
        let mut contents = self.contents(reached.iter(), None)?;
        contents.settings.extend(markers);
        Ok(contents)
    }

    fn contents<'a>(
        &self,
        reached: impl Iterator<Item = &'a usize>,
        machine: Option<&Machine>,
    ) -> Result<Contents> {
        let mut contents = Contents::default();
        for index in reached {
            let package = &self.packages()[*index];
            match folder(package) {
                None => contents.packages.push(fetched(package, machine)?),
                Some(_) if package.at("source.virtual").is_some() => {}
                Some(folder) => {
                    contents.locals.push(Local::new(name(package), folder, self.projects.get(index))?)
                }
            }
        }
        let settings = self
            .project
            .fields_at("tool.uv")
            .iter()
            .filter(|field| uv_settings::KEYED.contains(&&*field.name));
        contents.settings =
            settings.map(|field| format!("{} {}", field.name, field.item.literal())).sorted().collect();
        Ok(contents)
    }

    fn check_choices(&self, roots: &[usize]) -> Result<()> {
        let projects = || roots.iter().filter_map(|index| self.projects.get(index)).chain([&self.project]);
        let declared = |table: &str| -> Vec<String> {
            projects()
                .flat_map(|project| project.fields_at(table))
                .map(|field| normal_name(&field.name))
                .collect()
        };
        let mut groups = declared("dependency-groups");
        groups.extend(
            projects().find_map(|project| project.at("tool.uv.dev-dependencies")).map(|_| "dev".into()),
        );
        let mut extras = declared("project.optional-dependencies");
        let provided =
            roots.iter().flat_map(|&index| self.packages()[index].texts_at("metadata.provides-extras"));
        extras.extend(provided.map(str::to_owned));
        for (what, chosen, known) in [("group", &self.groups, groups), ("extra", &self.extras, extras)] {
            if let Some(unknown) = chosen.iter().find(|name| !known.contains(name)) {
                let message = format!("pyproject.toml has no {what} `{unknown}`");
                return Err(Error::usage(message).hint(suggest(unknown, &known)));
            }
        }
        Ok(())
    }

    /// The places of the packages that the roots need.
    fn reach(&self, roots: &[usize], holds: Holds) -> Result<BTreeSet<usize>> {
        let packages = self.packages();
        let by_name =
            packages.iter().enumerate().map(|(index, package)| (name(package), index)).into_group_map();
        let mut edges: Vec<&Item> = Vec::new();
        for group in &self.groups {
            edges.extend(self.root.list_at(&format!("manifest.dependency-groups.{group}")));
        }
        for package in roots.iter().map(|&index| &packages[index]) {
            edges.extend(package.list_at("dependencies"));
            edges.extend(
                self.extras.iter().flat_map(|name| package.list_at(&format!("optional-dependencies.{name}"))),
            );
            edges.extend(
                self.groups.iter().flat_map(|name| package.list_at(&format!("dev-dependencies.{name}"))),
            );
        }
        let mut reached: BTreeSet<usize> = roots.iter().copied().collect();
        let mut extras = BTreeSet::new();
        while let Some(edge) = edges.pop() {
            if !holds(edge.text_at("marker").unwrap_or_default())? {
                continue;
            }
            let candidates =
                by_name.get(name(edge)).ok_or_else(|| damaged(format!("it lacks `{}`", name(edge))))?;
            for &index in candidates {
                let package = &packages[index];
                if candidates.len() > 1 && !leads_to(edge, package, holds)? {
                    continue;
                }
                if reached.insert(index) {
                    edges.extend(package.list_at("dependencies"));
                }
                for extra in edge.texts_at("extra").chain(edge.texts_at("extras")) {
                    if extras.insert((index, extra)) {
                        edges.extend(package.list_at(&format!("optional-dependencies.{extra}")));
                    }
                }
            }
        }
        Ok(reached)
    }
}

/// Whether an edge means this one among the packages of its name.
fn leads_to(edge: &Item, package: &Item, holds: Holds) -> Result<bool> {
    if edge.get("version").is_some() || edge.get("source").is_some() {
        let agrees =
            |key| edge.get(key).is_none_or(|it| package.get(key).map(Item::literal) == Some(it.literal()));
        return Ok(agrees("version") && agrees("source"));
    }
    let forks: Vec<bool> = package.texts_at("resolution-markers").map(holds).try_collect()?;
    Ok(forks.is_empty() || forks.contains(&true))
}

/// Wheels for other machines stay out of its identity, since they change nothing here.
fn fetched(package: &Item, machine: Option<&Machine>) -> Result<Package> {
    let name = name(package);
    let version = package.text_at("version").ok_or_else(|| damaged(format!("`{name}` has no version")))?;
    let file = |archive: &Item| {
        let place = ["filename", "url", "path"].iter().find_map(|key| archive.text_at(key));
        file_name(place.unwrap_or_default().split(['?', '#']).next().unwrap_or_default()).to_owned()
    };
    let wheels = package
        .list_at("wheels")
        .iter()
        .filter(|wheel| machine.is_none_or(|it| it.takes_wheel(&file(wheel))));
    let archives: Vec<&Item> = wheels.chain(package.get("sdist")).collect();
    let mut identity: Vec<String> = archives
        .iter()
        .map(|archive| archive.text_at("hash").map_or_else(|| file(archive), str::to_owned))
        .collect();
    if let Some(repository) = package.text_at("source.git") {
        identity.extend(repository.rsplit_once('#').map(|(_, commit)| commit.to_owned()));
    }
    let address = package.text_at("source.git").unwrap_or_default().split(['?', '&', '#']);
    let inside = address.filter_map(|piece| piece.strip_prefix("subdirectory="));
    if let Some(machine) = machine.filter(|_| identity.is_empty()) {
        let python = machine.python.as_deref().unwrap_or_default();
        return Err(Error::usage(format!("uv.lock has no file of {name} {version} for Python {python} on {}", machine.platform))
            .hint("choose another `python`, or add this platform to `tool.uv.required-environments` and run `uv lock`"));
    }
    identity.extend(inside.chain(package.text_at("source.subdirectory")).map(str::to_owned));
    let places =
        archives.iter().filter_map(|archive| local_file(package, archive)).map(Place::File).collect();
    Ok(Package { places, ..Package::new(Format::Python, name, version, identity) })
}

fn local_file(package: &Item, archive: &Item) -> Option<String> {
    match (package.text_at("source.path"), archive.text_at("path")) {
        (Some(path), _) => Some(path.to_owned()),
        (None, Some(path)) if path.starts_with('/') => Some(path.to_owned()),
        (None, Some(path)) => Some(join(&local_path(package.text_at("source.registry")?)?, path)),
        (None, None) => local_path(archive.text_at("url")?),
    }
}
