//! Whether `uv.lock` was made under the settings in `[tool.uv]`.
//!
//! Each setting is compared with the lock, joins the key, or is known to change neither. Any other is refused.

use super::address::{host, is_same_place};
use super::uv_project::{behind, behind_setting};
use super::uv_source::{self, Project};
use super::{Lookup, check_known, cutoff};
use crate::Result;
use crate::environment::python::{Markers, Requirement, normal_name};
use crate::manifest::Item;
use crate::paths::{Globs, is_glob};
use itertools::Itertools;
use pep440_rs::{Version, VersionSpecifiers};
use std::collections::BTreeSet;
use std::time::Duration;

/// These change what a locked package is built into.
pub(super) const KEYED: &[&str] = &[
    "config-settings",
    "config-settings-package",
    "extra-build-dependencies",
    "extra-build-variables",
    "build-constraint-dependencies",
    "no-binary",
    "no-binary-package",
    "no-build-isolation",
    "no-build-isolation-package",
];

#[rustfmt::skip]
const COMPARED: &[&str] = &[
    "conflicts", "constraint-dependencies", "dependency-groups", "dependency-metadata", "dev-dependencies",
    "environments", "exclude-dependencies", "exclude-newer", "exclude-newer-package", "extra-index-url", "find-links",
    "fork-strategy", "index", "index-url", "minimum-libc-version", "no-sources", "no-sources-package",
    "override-dependencies", "package", "prerelease", "prerelease-package", "required-environments", "resolution",
    "sources", "workspace",
];

/// uv keeps a lock whatever these say.
#[rustfmt::skip]
const HARMLESS: &[&str] = &[
    "add-bounds", "allow-insecure-host", "audit", "build-backend", "cache-dir", "cache-keys", "check-url",
    "compile-bytecode", "concurrent-builds", "concurrent-downloads", "concurrent-installs", "default-groups",
    "http-proxy", "https-proxy", "index-strategy", "keyring-provider", "link-mode", "managed", "native-tls",
    "no-build", "no-build-package", "no-cache", "no-index", "no-proxy", "offline", "pip", "preview",
    "preview-features", "publish-url", "pypy-install-mirror", "python-downloads", "python-downloads-json-url",
    "python-install-mirror", "python-preference", "reinstall", "reinstall-package", "required-version",
    "system-certs", "torch-backend", "trusted-publishing", "upgrade", "upgrade-package",
];

/// A setting, its name in the lock's `[options]`, and the values that the lock leaves out.
const MODES: [(&str, &str, &[&str]); 3] = [
    ("resolution", "resolution-mode", &["highest"]),
    ("prerelease", "prerelease-mode", &["if-necessary-or-explicit", "if-necessary"]),
    ("fork-strategy", "fork-strategy", &["requires-python"]),
];

pub(super) fn check(lock: &Item, top: &Item, projects: &[Project], markers: &Markers) -> Result<()> {
    for file in projects.iter().map(|project| project.file).chain([top]) {
        check_known(file.at("tool.uv"), "tool.uv", &[KEYED, COMPARED, HARMLESS].concat())?;
        for source in file.fields_at("tool.uv.sources").iter().flat_map(|field| field.item.each()) {
            check_known(Some(source), "tool.uv.sources", uv_source::KEYS)?;
        }
    }
    let written = |key: &str| top.at("tool.uv").and_then(|table| table.get(key));
    let agrees = |key: &str, holds: bool| if holds { Ok(()) } else { Err(behind_setting(key)) };
    for (key, recorded, usual) in MODES {
        let [written, recorded] = [written(key), lock.at(&format!("options.{recorded}"))]
            .map(|mode| mode.and_then(|mode| mode.raw().ok()).filter(|mode| !usual.contains(mode)));
        agrees(key, written == recorded)?;
    }
    for key in ["prerelease-package", "minimum-libc-version"] {
        let [written, recorded] = [format!("tool.uv.{key}"), format!("options.{key}")];
        agrees(key, by_name(top, &written).eq(by_name(lock, &recorded)))?;
    }
    for (key, recorded) in
        [("environments", "supported-markers"), ("required-environments", "required-markers")]
    {
        let written = top.texts_at(&format!("tool.uv.{key}")).map(|it| markers.hold(it)).try_collect()?;
        let recorded = lock.texts_at(recorded).map(|it| markers.hold(it)).try_collect()?;
        // uv rewrites markers, and drops one that always holds.
        let holds_here = |all: Vec<bool>| all.is_empty() || all.contains(&true);
        agrees(key, holds_here(written) == holds_here(recorded))?;
    }
    for (key, recorded, read) in [
        ("exclude-dependencies", "manifest.excludes", exclusion as fn(&Item) -> String),
        ("dependency-metadata", "manifest.dependency-metadata", metadata),
    ] {
        let [written, recorded] = [top.list_at(&format!("tool.uv.{key}")), lock.list_at(recorded)]
            .map(|items| items.iter().map(read).collect::<BTreeSet<_>>());
        agrees(key, written == recorded)?;
    }
    // The lock also holds the members' conflicts, and those that follow from them.
    let recorded: Vec<_> = lock.list_at("conflicts").iter().map(conflict).collect();
    agrees(
        "conflicts",
        top.list_at("tool.uv.conflicts").iter().all(|set| recorded.contains(&conflict(set))),
    )?;
    check_cutoffs(lock, top)?;
    check_indexes(lock, top, projects)?;
    check_members(top, projects)?;
    check_pythons(lock, projects)
}

fn by_name(file: &Item, table: &str) -> impl Iterator<Item = (String, String)> {
    file.fields_at(table)
        .iter()
        .map(|field| (normal_name(&field.name), field.item.literal().to_string()))
        .sorted()
}

/// A package's name, with its version if it has one.
pub(super) fn release(table: Option<&Item>) -> String {
    let text = |key| table.and_then(|table| table.text_at(key)).unwrap_or_default();
    let version = text("version").parse::<Version>().map(|version| version.to_string());
    format!("{} {}", normal_name(text("name")), version.unwrap_or_default())
}

fn exclusion(item: &Item) -> String {
    let names = item.raw().into_iter().chain(item.texts_at("dependencies"));
    format!("{}: {}", release(item.get("package")), names.map(normal_name).sorted().join(" "))
}

fn metadata(item: &Item) -> String {
    let requirements = item.texts_at("requires-dist").flat_map(Requirement::parse);
    let mut needs = requirements.map(|it| format!("{}{:?}{}", it.name, it.extras, it.versions)).sorted();
    format!("{}: {}", release(Some(item)), needs.join(" "))
}

fn conflict(set: &Item) -> BTreeSet<[Option<String>; 2]> {
    set.each().iter().map(|item| ["extra", "group"].map(|key| item.text_at(key).map(normal_name))).collect()
}

/// uv keeps a lock under another `exclude-newer` while its files are old enough.
fn check_cutoffs(lock: &Item, top: &Item) -> Result<()> {
    let indexes_have_own =
        top.list_at("tool.uv.index").iter().any(|index| index.get("exclude-newer").is_some());
    let general = top.at("tool.uv.exclude-newer").filter(|_| !indexes_have_own);
    let exceptions = top.fields_at("tool.uv.exclude-newer-package");
    for package in lock.list_at("package") {
        let name = package.text_at("name").unwrap_or_default();
        let own = exceptions.iter().find(|field| normal_name(&field.name) == name).map(|field| &field.item);
        let Some(text) = own.or(general).and_then(|limit| limit.raw().ok()) else { continue };
        // A day ends in the time zone of whoever locked.
        let slack = Duration::from_secs(if text.len() == "2000-01-01".len() { 12 * 3600 } else { 0 });
        let files = package.list_at("wheels").iter().chain(package.get("sdist"));
        let first = files.filter_map(|file| cutoff(file.text_at("upload-time")?)).min();
        if first.zip(cutoff(text)).is_some_and(|(first, limit)| first > limit + slack) {
            return Err(behind(format!("its {name} is newer than `exclude-newer` allows")));
        }
    }
    Ok(())
}

/// An index on another host than any that is declared may be a mirror, or one of the user's own.
fn check_indexes(lock: &Item, top: &Item, projects: &[Project]) -> Result<()> {
    let (mut declared, mut explicit) = (Vec::new(), Vec::new());
    for project in projects.iter().chain([&Project { file: top, folder: "", top, is_member: true }]) {
        let file = project.file;
        let older = ["tool.uv.index-url", "tool.uv.extra-index-url", "tool.uv.find-links"];
        let indexes = file.list_at("tool.uv.index").iter().filter_map(|index| index.text_at("url"));
        let addresses = indexes.chain(older.iter().flat_map(|key| file.texts_at(key)));
        declared.extend(addresses.map(|address| project.place(address)));
        let pinned = file.list_at("tool.uv.index").iter().filter(|index| index.is_on("explicit"));
        explicit.extend(pinned.filter_map(|index| Some(project.place(index.text_at("url")?))));
    }
    let used: Vec<&str> = lock
        .list_at("package")
        .iter()
        .filter_map(|package| package.text_at("source.registry"))
        .unique()
        .collect();
    // An explicit index serves only the sources that name it, and those have been compared.
    let searched = declared.iter().filter(|address| !explicit.contains(address));
    for unused in searched.filter(|address| !used.iter().any(|used| is_same_place(address, used))) {
        let is_replaced =
            |used: &&&str| host(used) == host(unused) && !declared.iter().any(|it| is_same_place(it, used));
        if let Some(old) = used.iter().find(is_replaced) {
            return Err(behind(format!("it takes packages from {old}, and not from {unused}")));
        }
    }
    Ok(())
}

fn check_members(top: &Item, projects: &[Project]) -> Result<()> {
    let members = || projects.iter().filter(|project| project.is_member && project.folder != ".");
    let listed = || top.texts_at("tool.uv.workspace.members");
    let globs = |key| Globs::new(top.texts_at(key)).unwrap_or_default();
    let (included, excluded) = (globs("tool.uv.workspace.members"), globs("tool.uv.workspace.exclude"));
    let is_locked = |path: &str| projects.iter().any(|it| it.is_member && is_same_place(it.folder, path));
    let new = listed().find(|path| !is_glob(path) && !excluded.matches(path) && !is_locked(path));
    let is_listed =
        |folder: &str| included.matches(folder) || listed().any(|path| is_same_place(path, folder));
    match (new, members().find(|member| !is_listed(member.folder))) {
        (Some(new), _) => Err(behind(format!("it lacks the member {new}"))),
        (_, Some(old)) => Err(behind(format!("it still has the member {}", old.folder))),
        (None, None) => Ok(()),
    }
}

/// By minor version, since uv rewrites the range.
fn check_pythons(lock: &Item, projects: &[Project]) -> Result<()> {
    let range = |text: &str| text.parse::<VersionSpecifiers>().ok();
    let members = projects.iter().filter(|project| project.is_member);
    let written: Vec<_> =
        members.filter_map(|it| range(it.file.text_at("project.requires-python")?)).collect();
    let Some(recorded) = lock.text_at("requires-python").and_then(range).filter(|_| !written.is_empty())
    else {
        return Ok(());
    };
    let mut versions = (6..30).map(|minor| Version::new([3, minor, 99]));
    if versions.any(|version| recorded.contains(&version) != written.iter().all(|it| it.contains(&version))) {
        return Err(behind(format!("it was made for Python {recorded}")));
    }
    Ok(())
}
