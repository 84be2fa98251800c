//! Whether `uv.lock` is behind its project files.
//!
//! A lock records the requirements that it was made from, so they are compared here. `uv lock --check`
//! would need the tool in every run, and it fails on a lock that names another mirror.

use super::Lookup;
use crate::environment::python::{Markers, Requirement, normal_name};
use crate::manifest::Item;
use crate::{Error, Result};
use itertools::Itertools;
use pep440_rs::VersionSpecifiers;

pub(super) fn behind(why: String) -> Error {
    Error::usage(format!("uv.lock is behind pyproject.toml: {why}")).hint("run `uv lock`")
}

/// The settings at the top of the workspace.
pub(super) fn check_workspace(lock: &Item, project: &Item, markers: &Markers) -> Result<()> {
    for (written, recorded) in [
        ("tool.uv.constraint-dependencies", "manifest.constraints"),
        ("tool.uv.override-dependencies", "manifest.overrides"),
    ] {
        // uv.toml may add to these, so the lock may record more.
        Comparison::new(project.texts_at(written), lock.list_at(recorded), markers)?
            .check_recorded(project)?;
    }
    if project.at("project").is_none() {
        check_groups(project, lock.at("manifest.dependency-groups"), markers)?;
    }
    Ok(())
}

/// uv locks the groups of the workspace's members only.
pub(super) fn check_package(
    package: &Item,
    project: &Item,
    is_member: bool,
    markers: &Markers,
) -> Result<()> {
    let Some(name) = project.text_at("project.name").map(normal_name) else { return Ok(()) };
    if is_member {
        check_groups(project, package.at("metadata.requires-dev"), markers)?;
    }
    // Only the build back end knows these.
    if project.texts_at("project.dynamic").any(|key| key.ends_with("dependencies")) {
        return Ok(());
    }
    let recorded = package.list_at("metadata.requires-dist");
    let always = || project.texts_at("project.dependencies");
    Comparison::new(always(), recorded, markers)?.check(project)?;
    for extra in project.fields_at("project.optional-dependencies") {
        let markers = Markers { extras: vec![normal_name(&extra.name)], ..markers.clone() };
        let written = always().chain(extra.item.each().iter().filter_map(|item| item.raw().ok()));
        let mut comparison = Comparison::new(written, recorded, &markers)?;
        // An extra that names the project's other extras may be recorded as all that they hold.
        if comparison.written.iter().any(|requirement| requirement.name == name) {
            comparison.written.retain(|requirement| requirement.name != name);
            comparison.check_recorded(project)?;
        } else {
            comparison.check(project)?;
        }
    }
    Ok(())
}

fn check_groups(project: &Item, recorded: Option<&Item>, markers: &Markers) -> Result<()> {
    let groups = project.fields_at("dependency-groups");
    for group in groups.iter().map(|group| normal_name(&group.name)).chain(["dev".to_owned()]).unique() {
        let mut written = Vec::new();
        let mut names = vec![group.clone()];
        let mut next = 0;
        while let Some(name) = names.get(next).cloned() {
            next += 1;
            for item in groups.iter().filter(|it| normal_name(&it.name) == name).flat_map(|it| it.item.each())
            {
                written.extend(item.raw().ok());
                let included = item.text_at("include-group").map(normal_name);
                names.extend(included.filter(|included| !names.contains(included)));
            }
        }
        written.extend(project.texts_at("tool.uv.dev-dependencies").filter(|_| group == "dev"));
        let recorded = recorded.map_or(&[][..], |table| table.list_at(&group));
        Comparison::new(written.into_iter(), recorded, markers)?.check(project)?;
    }
    Ok(())
}

/// The requirements that apply on this machine. uv rewrites markers, so those cannot be compared as text.
struct Comparison<'a> {
    written: Vec<Requirement>,
    recorded: Vec<&'a Item>,
}

impl<'a> Comparison<'a> {
    fn new<'b>(
        written: impl Iterator<Item = &'b str>,
        recorded: &'a [Item],
        markers: &Markers,
    ) -> Result<Self> {
        let mut comparison = Self { written: Vec::new(), recorded: Vec::new() };
        for text in written {
            let requirement = Requirement::parse(text).map_err(|error| error.about("pyproject.toml"))?;
            if markers.hold(&requirement.marker)? {
                comparison.written.push(requirement);
            }
        }
        for item in recorded {
            if markers.hold(item.text_at("marker").unwrap_or_default())? {
                comparison.recorded.push(item);
            }
        }
        Ok(comparison)
    }

    /// Each that is written must be recorded.
    fn check_recorded(&self, project: &Item) -> Result<()> {
        let is_recorded =
            |written: &&Requirement| self.recorded.iter().any(|item| agree(written, item, project));
        match self.written.iter().find(|written| !is_recorded(written)) {
            Some(new) => Err(behind(format!(
                "it was not made for `{}{}` as that is now written",
                new.name, new.versions
            ))),
            None => Ok(()),
        }
    }

    fn check(&self, project: &Item) -> Result<()> {
        self.check_recorded(project)?;
        let is_written = |item: &Item| self.written.iter().any(|written| agree(written, item, project));
        match self.recorded.iter().find(|item| !is_written(item)).and_then(|item| item.text_at("name")) {
            Some(name) => Err(behind(format!("it still requires `{name}`"))),
            None => Ok(()),
        }
    }
}

fn agree(written: &Requirement, recorded: &Item, project: &Item) -> bool {
    if recorded.text_at("name") != Some(&written.name)
        || !recorded.texts_at("extras").sorted().eq(&written.extras)
    {
        return false;
    }
    let place = ["git", "url", "path", "directory", "editable", "virtual"]
        .iter()
        .find_map(|key| recorded.text_at(key));
    let source =
        project.fields_at("tool.uv.sources").iter().find(|field| normal_name(&field.name) == written.name);
    let revision =
        source.and_then(|source| ["rev", "tag", "branch"].iter().find_map(|key| source.item.text_at(key)));
    if let Some(revision) =
        revision.filter(|_| source.is_some_and(|source| source.item.get("marker").is_none()))
    {
        return place.is_some_and(|place| {
            place.replace("%2F", "/").replace("%2B", "+").contains(&format!("={revision}"))
        });
    }
    if place.is_some() {
        return true;
    }
    let Ok(versions) = recorded.text_at("specifier").unwrap_or_default().parse::<VersionSpecifiers>() else {
        return false;
    };
    written.url.is_none()
        && versions.iter().all(|one| written.versions.iter().contains(one))
        && written.versions.iter().all(|one| versions.iter().contains(one))
}
