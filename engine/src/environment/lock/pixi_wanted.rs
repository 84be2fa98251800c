//! Whether `pixi.lock` holds the packages that its manifest asks for, and no others.

use super::address::{Repository, is_same_address, is_same_place};
use super::conda::Archive;
use super::pixi::{Entry, behind};
use super::pixi_project::Project;
use super::{Lookup, check_known, conda_version};
use crate::environment::Machine;
use crate::environment::contents::{Format, Package};
use crate::environment::python::{Markers, Requirement, normal_name};
use crate::manifest::{Field, Item};
use crate::{Error, Result};
use itertools::Itertools;
use pep440_rs::VersionSpecifiers;
use std::collections::BTreeSet;

const CONDA_TABLES: [&str; 3] = ["dependencies", "host-dependencies", "build-dependencies"];
const CONDA_KEYS: &[&str] = &[
    "version",
    "build",
    "build-number",
    "channel",
    "subdir",
    "file-name",
    "url",
    "md5",
    "sha256",
    "license",
];
#[rustfmt::skip]
const PYPI_KEYS: &[&str] = &[
    "version", "extras", "env-markers", "index", "url", "path", "editable", "git", "branch", "tag", "rev", "subdirectory",
];

/// A package of the environment's, the project's own too, beside its entry.
pub(super) type Locked<'a> = (Package, &'a Entry);

pub(super) fn check(project: &Project, machine: &Machine, locked: &[Locked]) -> Result<()> {
    let python = locked.iter().find(|(package, _)| package.name == "python");
    let machine = Machine { python: python.map(|(python, _)| python.version.clone()), ..machine.clone() };
    let platform = machine.conda_platform();
    let mut check = Check { project, locked, markers: Markers::new(&machine), wanted: Vec::new() };
    for field in CONDA_TABLES.iter().flat_map(|table| project.specifications(&platform, table)) {
        let found = check.conda(&field.name).ok_or_else(|| behind(format!("it lacks {}", field.name)));
        // A virtual package, such as `__cuda`, stands for the machine.
        if !field.name.starts_with("__") {
            check_conda(field, found?)?;
            check.wanted.push(normal_name(&field.name));
        }
    }
    for field in project.specifications(&platform, "constraints") {
        check.conda(&field.name).map_or(Ok(()), |found| check_conda(field, found))?;
    }
    for field in project.specifications(&platform, "pypi-dependencies") {
        check.pypi(field)?;
    }
    for field in project.overrides() {
        let name = normal_name(&field.name);
        check.wheel(&name).map_or(Ok(()), |(package, _)| check_range(package, &range(field)?))?;
    }
    if let Some(standard) = &project.standard {
        standard.iter().try_for_each(|requirement| check.requirement(requirement))?;
        check.wanted.push("python".to_owned());
    }
    check.all_are_needed()
}

struct Check<'a> {
    project: &'a Project,
    locked: &'a [Locked<'a>],
    markers: Markers<'a>,
    /// The names that have been asked for so far.
    wanted: Vec<String>,
}

impl<'a> Check<'a> {
    fn conda(&self, name: &str) -> Option<&'a Locked<'a>> {
        self.locked.iter().find(|(it, _)| it.format == Format::Conda && it.name.eq_ignore_ascii_case(name))
    }

    fn wheel(&self, name: &str) -> Option<&'a Locked<'a>> {
        self.locked.iter().find(|(it, _)| it.format == Format::Python && it.name == name)
    }

    /// conda may supply a PyPI package, also under another name, as `pytorch` does `torch`.
    fn supplier(&self, name: &str) -> Result<&'a Locked<'a>> {
        let named = || self.locked.iter().find(|(package, _)| normal_name(&package.name) == name);
        let supplying = || self.locked.iter().find(|(_, entry)| entry.supplies(name));
        self.wheel(name).or_else(named).or_else(supplying).ok_or_else(|| behind(format!("it lacks {name}")))
    }

    fn pypi(&mut self, field: &Field) -> Result<()> {
        let (name, item) = (normal_name(&field.name), &field.item);
        check_known(Some(item), &format!("pypi-dependencies.{name}"), PYPI_KEYS)?;
        let marker = item.text_at("env-markers").unwrap_or_default();
        if !self.markers.hold(marker)? {
            return Ok(());
        }
        let extras = item.texts_at("extras").map(normal_name).collect();
        let (_, entry) = self.supplier(&name)?;
        let address = entry.pypi.as_deref().unwrap_or_default().trim_start_matches("direct+");
        let is_from_there = if let Some(git) = item.text_at("git") {
            let written = Repository::parse(git).with(|key| item.text_at(key));
            address.starts_with("git+") && Repository::parse(address).is(&written)
        } else if let Some(place) = item.text_at("url").or(item.text_at("path")) {
            entry.pypi.is_some() && is_same_address(place, address)
        } else {
            let index = item.text_at("index").zip(entry.index.as_deref());
            // Another requirement may give it a source.
            let may_be_direct = self.project.standard.is_some() || self.has_local();
            index.is_none_or(|(written, recorded)| is_same_place(written, recorded))
                && (may_be_direct || !entry.is_direct())
        };
        if !is_from_there {
            return Err(behind(format!("it takes {name} from another source")));
        }
        self.requirement(&Requirement {
            name,
            extras,
            versions: range(field)?,
            url: None,
            marker: String::new(),
        })
    }

    fn requirement(&mut self, requirement: &Requirement) -> Result<()> {
        let name = &requirement.name;
        if !self.markers.hold(&requirement.marker)? {
            return Ok(());
        }
        let (package, entry) = self.supplier(name)?;
        let is_overridden = self.project.overrides().any(|field| normal_name(&field.name) == *name);
        if normal_name(&package.name) == *name && !is_overridden {
            check_range(package, &requirement.versions)?;
        }
        if let Some(url) = requirement.url.as_ref().filter(|url| url.starts_with("git+"))
            && !Repository::parse(url).is(&Repository::parse(entry.pypi.as_deref().unwrap_or_default()))
        {
            return Err(behind(format!("it takes {name} from another source")));
        }
        let with_extras = self.markers.with_extras(&requirement.extras);
        for need in entry.requires_dist.iter().flat_map(|text| Requirement::parse(text)) {
            if with_extras.hold(&need.marker)? && !self.markers.hold(&need.marker)? {
                self.supplier(&need.name)?;
            }
        }
        self.wanted.push(name.clone());
        Ok(())
    }

    fn has_local(&self) -> bool {
        self.locked.iter().any(|(_, entry)| entry.folder().is_some())
    }

    fn all_are_needed(mut self) -> Result<()> {
        // A local package's requirements may be missing from the lock, and then anything could be its need.
        if self.has_local() {
            return Ok(());
        }
        let names: Vec<String> = self.locked.iter().map(|(package, _)| normal_name(&package.name)).collect();
        let (mut needed, mut seen) = (BTreeSet::new(), BTreeSet::new());
        self.wanted.push("pip".to_owned());
        while let Some(name) = self.wanted.pop() {
            if !seen.insert(name.clone()) {
                continue;
            }
            for (index, (_, entry)) in self.locked.iter().enumerate() {
                if (names[index] == name || entry.supplies(&name)) && needed.insert(index) {
                    let needs = entry.depends.iter().chain(&entry.requires_dist);
                    self.wanted.extend(needs.map(|text| leading_name(text)));
                }
            }
        }
        match (0..names.len()).find(|index| !needed.contains(index)) {
            Some(index) => Err(behind(format!("it still holds {}", self.locked[index].0.name))),
            None => Ok(()),
        }
    }
}

fn leading_name(requirement: &str) -> String {
    let is_name = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    normal_name(requirement.split(|c| !is_name(c)).next().unwrap_or_default())
}

fn unreadable(name: &str, range: &str) -> Error {
    Error::usage(format!("cannot tell whether pixi.lock has {name} in the range `{range}`"))
        .hint("write the range with comparisons, as in \">=1.2,<2\"")
}

fn version(item: &Item) -> &str {
    item.get("version").unwrap_or(item).raw().unwrap_or("*").trim()
}

fn range(field: &Field) -> Result<VersionSpecifiers> {
    let text = version(&field.item);
    (if text == "*" { "" } else { text }).parse().map_err(|_| unreadable(&field.name, text))
}

/// A version that is not Python's kind, or that the lock leaves out, is the supplier's business.
fn check_range(package: &Package, range: &VersionSpecifiers) -> Result<()> {
    match package.version.parse() {
        Ok(version) if !range.contains(&version) => {
            Err(behind(format!("it has {} {version}, not {range}", package.name)))
        }
        _ => Ok(()),
    }
}

fn check_conda(field: &Field, (package, entry): &Locked) -> Result<()> {
    let (name, item) = (&package.name, &field.item);
    check_known(Some(item), &format!("dependencies.{name}"), CONDA_KEYS)?;
    let address = entry.conda.as_deref().unwrap_or_default();
    let Some(archive) = Archive::parse(address) else { return Ok(()) };
    let allows = |range: &str, version: &str| {
        conda_version::allows(range, version).ok_or_else(|| unreadable(name, range))
    };
    if !allows(version(item), &package.version)? {
        return Err(behind(format!("it has {name} {}, not {}", package.version, version(item))));
    }
    let (file, _, channel) = address.rsplitn(3, '/').next_tuple().unwrap_or_default();
    for Field { name: key, item: value, .. } in item.fields().unwrap_or_default() {
        let text = value.raw().map_or_else(|_| value.literal().to_string(), str::to_owned);
        let is =
            |recorded: &Option<String>| recorded.as_ref().is_some_and(|it| it.eq_ignore_ascii_case(&text));
        let holds = match &**key {
            "build" => is_build(&text, archive.build).ok_or_else(|| unreadable(name, &text))?,
            "build-number" => allows(&text, &entry.build_number(archive.build).to_string())?,
            "channel" => is_same_place(&text, channel),
            "subdir" => text == archive.platform,
            "file-name" => text == file,
            "url" => is_same_place(&text, address),
            "md5" => is(&entry.md5),
            "sha256" => is(&entry.sha256),
            "license" => is(&entry.license),
            _ => true,
        };
        if !holds {
            return Err(behind(format!("it has {file}, whose {key} is not `{text}`")));
        }
    }
    Ok(())
}

/// `None` for a regular expression.
fn is_build(pattern: &str, build: &str) -> Option<bool> {
    let glob = globset::Glob::new(pattern).ok().filter(|_| !pattern.starts_with('^'))?;
    Some(glob.compile_matcher().is_match(build))
}
