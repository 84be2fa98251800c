//! Whether `uv.lock` is behind the requirements in its project files.
//!
//! A lock records the requirements that it was made from, so they are compared here. `uv lock --check`
//! would need the tool in every run, and it fails on a lock that names another mirror.

use super::Lookup;
use super::uv_settings::release;
use super::uv_source::{Project, Section, Source, has_place};
use crate::environment::python::{Markers, Requirement, normal_name};
use crate::manifest::Item;
use crate::{Error, Result};
use itertools::Itertools;
use pep440_rs::{Version, VersionSpecifiers};

pub(super) fn behind(why: String) -> Error {
    Error::usage(format!("uv.lock is out of date with pyproject.toml: {why}")).hint("run `uv lock`")
}

pub(super) fn behind_setting(key: &str) -> Error {
    Error::usage(format!(
        "uv.lock is out of date with pyproject.toml: it was made with another `tool.uv.{key}`"
    ))
    .hint("run `uv lock`; if uv.toml or a variable sets that, set it in pyproject.toml instead")
}

/// The requirements at the top of the workspace that are no package's.
pub(super) fn check_workspace(lock: &Item, top: &Item, markers: &Markers) -> Result<()> {
    let project = Project { file: top, folder: "", top, is_member: true };
    for (key, recorded) in [
        ("constraint-dependencies", "manifest.constraints"),
        ("build-constraint-dependencies", "manifest.build-constraints"),
        ("override-dependencies", "manifest.overrides"),
    ] {
        let [written, recorded] =
            [top.list_at(&format!("tool.uv.{key}")), lock.list_at(recorded)].map(by_package);
        for package in written.iter().chain(&recorded).map(|(package, _)| package).unique() {
            let [written, recorded] = [&written, &recorded]
                .map(|all| all.iter().filter(|(of, _)| of == package).map(|(_, item)| *item));
            let mut comparison = Comparison::new(project, recorded, markers)?;
            let texts = written.filter_map(|item| item.raw().ok().or(item.text_at("requirement")));
            comparison.add(texts, Section::default())?;
            comparison.check().map_err(|_| behind_setting(key))?;
        }
    }
    if top.at("project").is_none() {
        check_groups(project, lock.at("manifest.dependency-groups"), markers)?;
    }
    Ok(())
}

/// Each requirement after the package whose needs it overrides, if it is limited to one.
fn by_package(items: &[Item]) -> Vec<(String, &Item)> {
    let mut all = Vec::new();
    for item in items {
        let requirements = item.get("dependencies").unwrap_or(item).each();
        all.extend(requirements.iter().map(|requirement| (release(item.get("package")), requirement)));
    }
    all
}

pub(super) fn check_package(package: &Item, project: Project, markers: &Markers) -> Result<()> {
    let file = project.file;
    let Some(name) = file.text_at("project.name").map(normal_name) else { return Ok(()) };
    let versions = [file.text_at("project.version"), package.text_at("version")];
    if let [Some(written), Some(recorded)] = versions.map(|text| text?.parse::<Version>().ok())
        && written != recorded
    {
        return Err(behind(format!("it has {name} {recorded}, not {written}")));
    }
    // uv locks the groups of the workspace's members only.
    if project.is_member {
        check_groups(project, package.at("metadata.requires-dev"), markers)?;
        let is_said = file.at("tool.uv.package").is_some();
        let is_package =
            if is_said { file.is_on("tool.uv.package") } else { file.get("build-system").is_some() };
        if (is_said || is_package) && is_package == package.at("source.virtual").is_some() {
            return Err(behind(format!("they differ on whether `{name}` is a package")));
        }
    }
    // Only the build back end knows these.
    if file.texts_at("project.dynamic").any(|key| key.ends_with("dependencies")) {
        return Ok(());
    }
    let recorded = package.list_at("metadata.requires-dist");
    let compare = |markers| -> Result<Comparison> {
        let mut comparison = Comparison::new(project, recorded.iter(), markers)?;
        comparison.add(file.texts_at("project.dependencies"), Section::default())?;
        Ok(comparison)
    };
    compare(markers)?.check()?;
    let extras = file.fields_at("project.optional-dependencies");
    let with_extra: Vec<Markers> = extras.iter().map(|extra| markers.with_extras([&extra.name])).collect();
    for (extra, markers) in extras.iter().zip(&with_extra) {
        let mut comparison = compare(markers)?;
        let section = Section { extra: Some(&normal_name(&extra.name)), group: None };
        comparison.add(extra.item.each().iter().flat_map(Item::raw), section)?;
        // An extra that names the project's other extras may be recorded as all that they hold.
        if comparison.written.iter().any(|written| written.requirement.name == name) {
            comparison.written.retain(|written| written.requirement.name != name);
            comparison.check_recorded()?;
        } else {
            comparison.check()?;
        }
    }
    let is_written = |extra: &&str| extras.iter().any(|field| normal_name(&field.name) == *extra);
    match package.texts_at("metadata.provides-extras").find(|extra| !is_written(extra)) {
        Some(extra) => Err(behind(format!("it still has the extra `{extra}`"))),
        None => Ok(()),
    }
}

fn check_groups(project: Project, recorded: Option<&Item>, markers: &Markers) -> Result<()> {
    let groups = project.file.fields_at("dependency-groups");
    let locked = recorded.and_then(|table| table.fields().ok()).unwrap_or_default();
    let all = groups.iter().chain(locked).map(|group| normal_name(&group.name));
    for group in all.chain(["dev".to_owned()]).unique() {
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
        written.extend(project.file.texts_at("tool.uv.dev-dependencies").filter(|_| group == "dev"));
        // uv turns a group's `requires-python` into markers, so a group for other Pythons cannot be compared.
        let limits = project.file.fields_at("tool.uv.dependency-groups").iter();
        let mut limits = limits.filter(|limit| names.contains(&normal_name(&limit.name)));
        if limits
            .any(|limit| !markers.has_python_in(limit.item.text_at("requires-python").unwrap_or_default()))
        {
            continue;
        }
        let recorded = recorded.map_or(&[][..], |table| table.list_at(&group));
        let mut comparison = Comparison::new(project, recorded.iter(), markers)?;
        comparison.add(written.into_iter(), Section { extra: None, group: Some(&group) })?;
        comparison.check()?;
    }
    Ok(())
}

/// The requirements that apply on this machine. uv rewrites markers, so those cannot be compared as text.
struct Comparison<'a> {
    project: Project<'a>,
    markers: &'a Markers<'a>,
    written: Vec<Written>,
    recorded: Vec<&'a Item>,
}

struct Written {
    requirement: Requirement,
    source: Source,
}

impl<'a> Comparison<'a> {
    fn new(
        project: Project<'a>,
        recorded: impl Iterator<Item = &'a Item>,
        markers: &'a Markers<'a>,
    ) -> Result<Self> {
        let mut comparison = Self { project, markers, written: Vec::new(), recorded: Vec::new() };
        for item in recorded {
            if markers.hold(item.text_at("marker").unwrap_or_default())? {
                comparison.recorded.push(item);
            }
        }
        Ok(comparison)
    }

    fn add<'b>(&mut self, written: impl Iterator<Item = &'b str>, section: Section) -> Result<()> {
        let own = self.project.file.text_at("project.name").map(normal_name);
        for text in written {
            let requirement = Requirement::parse(text).map_err(|error| error.about("pyproject.toml"))?;
            if self.markers.hold(&requirement.marker)? {
                let source = match own.as_ref() == Some(&requirement.name) {
                    true => Source::Unknown,
                    false => self.project.source(&requirement, section, self.markers)?,
                };
                self.written.push(Written { requirement, source });
            }
        }
        Ok(())
    }

    /// Each that is written must be recorded.
    fn check_recorded(&self) -> Result<()> {
        match self.written.iter().find(|written| !self.recorded.iter().any(|item| written.is(item))) {
            Some(Written { requirement: Requirement { name, versions, .. }, .. }) => Err(behind(format!(
                "it was not made for `{name}{versions}` as that and its source are now written"
            ))),
            None => Ok(()),
        }
    }

    fn check(&self) -> Result<()> {
        self.check_recorded()?;
        let is_written = |item: &Item| self.written.iter().any(|written| written.is(item));
        match self.recorded.iter().find(|item| !is_written(item)).and_then(|item| item.text_at("name")) {
            Some(name) => Err(behind(format!("it still requires `{name}`"))),
            None => Ok(()),
        }
    }
}

impl Written {
    fn is(&self, recorded: &Item) -> bool {
        let Requirement { name, extras, versions, .. } = &self.requirement;
        let is_range = |other: VersionSpecifiers| {
            other.iter().all(|one| versions.iter().contains(one))
                && versions.iter().all(|one| other.iter().contains(one))
        };
        recorded.text_at("name") == Some(name)
            && recorded.texts_at("extras").sorted().eq(extras)
            && self.source.is_that_of(recorded)
            && (has_place(recorded)
                || recorded.text_at("specifier").unwrap_or_default().parse().is_ok_and(is_range))
    }
}
