//! `pixi.lock`: the packages of one of its environments, for one platform.

use super::conda::Archive;
use super::pixi_project::Project;
use super::pixi_wanted::{self, Locked};
use super::{Files, Lookup, pixi_settings};
use crate::environment::Machine;
use crate::environment::archives::{Place, local_path};
use crate::environment::contents::{Contents, Format, Package};
use crate::environment::python::{Local, normal_name};
use crate::language::suggest;
use crate::{Error, Result};
use serde::Deserialize;
use std::collections::BTreeMap;

#[derive(Debug)]
pub(in crate::environment) struct Lock {
    /// Of the environment.
    pub name: String,
    /// What pixi needs to install and activate it, by path.
    pub files: BTreeMap<String, String>,
    pub manifest: &'static str,
    project: Project,
    selection: Selection,
    entries: Vec<Entry>,
    /// By path, as the lock writes it.
    locals: BTreeMap<String, Local>,
}

#[derive(Deserialize)]
struct Document {
    version: u32,
    #[serde(default)]
    environments: BTreeMap<String, Selection>,
    #[serde(default)]
    packages: Vec<Entry>,
}

/// An environment, with the settings that it was locked under.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(super) struct Selection {
    pub channels: Vec<Address>,
    pub indexes: Vec<String>,
    pub find_links: Vec<Address>,
    pub options: BTreeMap<String, serde_json::Value>,
    /// By platform.
    packages: BTreeMap<String, Vec<Entry>>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Address {
    pub url: Option<String>,
    pub path: Option<String>,
}

/// A package. Where an environment refers to one, it gives only the address.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Entry {
    pub conda: Option<String>,
    pub pypi: Option<String>,
    pub index: Option<String>,
    name: String,
    version: Option<String>,
    build_number: Option<u64>,
    pub sha256: Option<String>,
    pub md5: Option<String>,
    pub license: Option<String>,
    /// In milliseconds.
    pub timestamp: Option<u64>,
    /// Its names on PyPI, as in `pkg:pypi/torch?source=…`.
    purls: Vec<String>,
    pub depends: Vec<String>,
    pub requires_dist: Vec<String>,
}

impl Entry {
    pub fn supplies(&self, name: &str) -> bool {
        let names =
            self.purls.iter().filter_map(|url| url.strip_prefix("pkg:pypi/")?.split(['?', '@']).next());
        names.map(normal_name).any(|supplied| supplied == name)
    }

    /// Of a package that is the project's own.
    pub fn folder(&self) -> Option<&str> {
        let is_archive = |path: &str| [".whl", ".tar.gz", ".zip"].iter().any(|ending| path.ends_with(ending));
        self.pypi.as_deref().filter(|place| !place.contains("://") && !is_archive(place))
    }

    /// Whether it is from a repository or an address of its own, and not from an index.
    pub fn is_direct(&self) -> bool {
        self.pypi
            .as_ref()
            .is_some_and(|address| address.starts_with("git+") || address.starts_with("direct+"))
    }

    /// The lock leaves out a number that the build's name ends in.
    pub fn build_number(&self, build: &str) -> u64 {
        let digits = build.rsplit(|c: char| !c.is_ascii_digit()).next();
        self.build_number.or_else(|| digits?.parse().ok()).unwrap_or(0)
    }

    fn package(&self) -> Result<Package> {
        let hash = self.sha256.clone().or_else(|| self.md5.clone());
        if let Some(address) = &self.pypi {
            // A repository's address ends in its commit.
            let place = || address.rsplit(['/', '?']).next().unwrap_or_default().to_owned();
            let version = self.version.as_deref().unwrap_or(Package::ANY_VERSION);
            let identity = vec![hash.unwrap_or_else(place)];
            let places = local_path(address).map(Place::File).into_iter().collect();
            return Ok(Package {
                places,
                ..Package::new(Format::Python, &normal_name(&self.name), version, identity)
            });
        }
        let mut package = self.conda.as_deref().and_then(Archive::parse).ok_or_else(from_source)?.package();
        package.identity.extend(hash);
        Ok(package)
    }
}

fn from_source() -> Error {
    Error::usage("pixi.lock holds a conda package that is built from source")
        .hint("publish it to a channel, or bring its code through `files`")
}

pub(super) fn behind(why: String) -> Error {
    Error::usage(format!("pixi.lock is out of date with its manifest: {why}")).hint("run `pixi lock`")
}

impl Lock {
    pub fn read(files: &mut Files, file: &str, name: Option<&str>) -> Result<Self> {
        let name = name.unwrap_or("default");
        let text = files.required(file, "pixi lock")?;
        let mut document = parse(&text)
            .map_err(|why| Error::usage(format!("{file}: {why}")).hint("`pixi lock` writes it again"))?;
        let (manifest, manifest_text) = match files.optional("pixi.toml")? {
            Some(text) => ("pixi.toml", text),
            None => match files.optional("pyproject.toml")? {
                Some(text) => ("pyproject.toml", text),
                None => ("pixi.toml", files.required("pixi.toml", "pixi init")?),
            },
        };
        let project = Project::parse(manifest, &manifest_text, name)?;
        let Some(selection) = document.environments.remove(name) else {
            let error = Error::usage(format!("{file} has no environment `{name}`"));
            let close = suggest(name, document.environments.keys());
            return Err(error.hint(if project.declaration.is_some() {
                "run `pixi lock`".to_owned()
            } else {
                close
            }));
        };
        let mut needed =
            BTreeMap::from([(manifest.to_owned(), manifest_text), ("pixi.lock".to_owned(), text)]);
        for script in project.activation_scripts(None) {
            needed.extend(files.optional(script)?.map(|text| (script.to_owned(), text)));
        }
        let mut locals = BTreeMap::new();
        for entry in &document.packages {
            let is_selected = || selection.packages.values().flatten().any(|other| other.pypi == entry.pypi);
            if let Some(folder) = entry.folder().filter(|_| is_selected()) {
                let project = files.project(folder)?;
                let name = project.as_ref().and_then(|it| it.text_at("project.name")).unwrap_or(&entry.name);
                locals.insert(folder.to_owned(), Local::new(name, folder, project.as_ref())?);
            }
        }
        if project.declaration.is_none() && name != "default" {
            return Err(behind(format!("it still has the environment `{name}`")));
        }
        let entries = document.packages;
        Ok(Self { name: name.to_owned(), files: needed, manifest, project, selection, entries, locals })
    }

    pub fn select(&self, machine: &Machine) -> Result<Contents> {
        let platform = machine.conda_platform();
        let Some(selected) = self.selection.packages.get(&platform) else {
            return Err(Error::usage(format!("pixi.lock has no packages of `{}` for {platform}", self.name))
                .hint(format!("run `pixi workspace platform add {platform}`")));
        };
        let (contents, locked) = self.contents(&platform, selected)?;
        pixi_settings::check(&self.project, &platform, &self.selection, &locked)?;
        pixi_wanted::check(&self.project, machine, &locked)?;
        let mut scripts = self.project.activation_scripts(Some(&platform));
        if let Some(script) = scripts.find(|script| !self.files.contains_key(*script)) {
            return Err(Error::usage(format!("there is no {script}, which {} activates", self.manifest))
                .hint("add it, or take it out of `activation.scripts`"));
        }
        Ok(contents)
    }

    /// Its activation scripts, of any platform.
    pub fn scripts(&self) -> impl Iterator<Item = &str> {
        self.project.activation_scripts(None).filter(|script| self.files.contains_key(*script))
    }

    /// What it could install on any machine.
    pub fn everywhere(&self) -> Result<Contents> {
        let mut all = Contents::default();
        for (platform, selected) in &self.selection.packages {
            all.settings
                .push(format!("{platform}\n{}", self.contents(platform, selected)?.0.lines().join("\n")));
        }
        Ok(all)
    }

    fn contents(&self, platform: &str, selected: &[Entry]) -> Result<(Contents, Vec<Locked<'_>>)> {
        let mut contents = Contents::default();
        let mut locked = Vec::new();
        for Entry { conda, pypi, .. } in selected {
            let address = conda.as_ref().or(pypi.as_ref()).ok_or_else(from_source)?;
            let entry = self.entries.iter().find(|entry| entry.conda == *conda && entry.pypi == *pypi);
            let entry = entry.ok_or_else(|| behind(format!("it does not describe {address}")))?;
            let package = entry.package()?;
            match self.locals.get(address) {
                Some(local) => contents.locals.push(local.clone()),
                None => contents.packages.push(package.clone()),
            }
            locked.push((package, entry));
        }
        contents.settings = self.project.keyed(platform);
        contents.settings.extend(self.scripts().map(|script| self.files[script].clone()));
        // The environment's folder has this name, and `pixi run` looks for it there.
        contents.settings.extend((self.name != "default").then(|| self.name.clone()));
        Ok((contents, locked))
    }
}

fn parse(text: &str) -> Result<Document, String> {
    let mut options = serde_saphyr::Options::default();
    options.with_snippet = false;
    let document: Document =
        serde_saphyr::from_str_with_options(text, options).map_err(|error| error.to_string())?;
    match document.version {
        6 | 7 => Ok(document),
        other => Err(format!("it has version {other}, and this pipe reads 6 and 7")),
    }
}
