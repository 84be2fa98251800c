//! Whether `pixi.lock` was made with its manifest's channels, indexes and options.
//!
//! Each setting is compared with the lock, joins the key, or is known to change neither. Any other is refused.

use super::address::is_same_place;
use super::pixi::{Selection, behind};
use super::pixi_project::Project;
use super::pixi_wanted::Locked;
use super::{Lookup, check_known, cutoff};
use crate::Result;
use crate::manifest::Item;
use itertools::Itertools;
use std::time::{Duration, UNIX_EPOCH};

/// The keys of the manifest's top, of a feature and of a target.
#[rustfmt::skip]
const TABLES: &[&str] = &[
    "$schema", "activation", "build-dependencies", "channel-priority", "channels", "constraints", "dependencies",
    "environments", "exclude-newer", "feature", "host-dependencies", "package", "platforms", "project",
    "pypi-dependencies", "pypi-exclude-newer", "pypi-options", "solve-strategy", "system-requirements", "target",
    "tasks", "tool", "workspace",
];
#[rustfmt::skip]
const WORKSPACE: &[&str] = &[
    "authors", "build-variants", "build-variants-files", "channel-priority", "channels", "conda-pypi-map",
    "description", "documentation", "exclude-newer", "homepage", "license", "license-file", "name", "platforms",
    "preview", "pypi-options", "readme", "repository", "requires-pixi", "s3-options", "solve-strategy", "target",
    "version",
];
#[rustfmt::skip]
const PYPI_OPTIONS: &[&str] = &[
    "dependency-overrides", "extra-index-urls", "find-links", "index-strategy", "index-url", "no-binary", "no-build",
    "no-build-isolation", "prerelease-mode", "skip-wheel-filename-check",
];
/// A setting, its name in the lock's `options`, and the value that the lock leaves out.
const OPTIONS: [(&str, &str, &str); 3] = [
    ("channel-priority", "channel-priority", "strict"),
    ("solve-strategy", "strategy", "highest"),
    ("pypi-options.prerelease-mode", "pypi-prerelease-mode", "if-necessary-or-explicit"),
];

pub(super) fn check(
    project: &Project,
    platform: &str,
    selection: &Selection,
    locked: &[Locked],
) -> Result<()> {
    check_known(Some(&project.root), "", TABLES)?;
    check_known(project.workspace(), "workspace", WORKSPACE)?;
    check_known(
        project.declaration.as_ref(),
        "environments",
        &["features", "solve-group", "no-default-feature"],
    )?;
    project.tables(Some(platform)).try_for_each(|table| check_known(Some(table), "", TABLES))?;
    for options in project.settings("pypi-options") {
        check_known(Some(options), "pypi-options", PYPI_OPTIONS)?;
    }
    // The members of a solve group are locked with each other's settings too.
    let is_alone = project.declaration.as_ref().is_none_or(|it| it.get("solve-group").is_none());
    let agrees = |key: &str, holds: bool| match holds {
        true => Ok(()),
        false => Err(behind(format!("it was made with another `{key}`"))),
    };
    let is_listed =
        |list: &Item| list.each().iter().any(|it| it.text_at("platform").or(it.raw().ok()) == Some(platform));
    let platforms = project.workspace().and_then(|workspace| workspace.get("platforms"));
    agrees("platforms", platforms.is_none() || project.settings("platforms").any(is_listed))?;
    for (key, name, usual) in OPTIONS {
        let written = project.settings(key).find_map(|item| item.raw().ok());
        let recorded = selection.options.get(name).and_then(|value| value.as_str()).unwrap_or(usual);
        let is_same = written.unwrap_or(usual) == recorded.replace("-version", "");
        agrees(key, is_same || written.is_none() && !is_alone)?;
    }
    agrees("channels", has_channels(project, selection, is_alone))?;
    agrees("pypi-options", selection.indexes.is_empty() || has_indexes(project, selection, is_alone))?;
    check_cutoff(project, locked)
}

fn has_channels(project: &Project, selection: &Selection, is_alone: bool) -> bool {
    let lists: Vec<&Item> = project.settings("channels").collect();
    let items = || lists.iter().flat_map(|list| list.each());
    let written: Vec<&str> =
        items().filter_map(|it| it.get("channel").unwrap_or(it).raw().ok()).unique().collect();
    let recorded: Vec<&str> =
        selection.channels.iter().filter_map(|channel| channel.url.as_deref()).collect();
    if lists.len() == 1 && is_alone && items().all(|item| item.get("priority").is_none()) {
        return written.len() == recorded.len()
            && written.iter().zip(&recorded).all(|(a, b)| is_same_place(a, b));
    }
    // Without the default feature, the workspace's channels count only for a feature that names none.
    (lie_among(&written, &recorded) || !project.has_default) && (lie_among(&recorded, &written) || !is_alone)
}

fn lie_among(some: &[&str], all: &[&str]) -> bool {
    some.iter().all(|one| all.iter().any(|other| is_same_place(one, other)))
}

fn has_indexes(project: &Project, selection: &Selection, is_alone: bool) -> bool {
    let listed = |key| project.settings(key).flat_map(Item::each);
    let extra: Vec<&str> = listed("pypi-options.extra-index-urls").flat_map(Item::raw).unique().collect();
    let first: Vec<&str> = listed("pypi-options.index-url").flat_map(Item::raw).take(1).collect();
    let links: Vec<&str> = listed("pypi-options.find-links")
        .filter_map(|link| link.text_at("path").or(link.text_at("url")))
        .collect();
    let indexes: Vec<&str> = selection.indexes.iter().map(String::as_str).collect();
    let recorded: Vec<&str> =
        selection.find_links.iter().filter_map(|link| link.path.as_deref().or(link.url.as_deref())).collect();
    lie_among(&[first, extra.clone()].concat(), &indexes)
        && lie_among(&links, &recorded)
        && (!is_alone || indexes.len() <= 1 + extra.len() && lie_among(&recorded, &links))
}

/// A lock does not record `exclude-newer`, but it dates each conda package.
fn check_cutoff(project: &Project, locked: &[Locked]) -> Result<()> {
    let channels_have_own =
        project.settings("channels").flat_map(Item::each).any(|it| it.get("exclude-newer").is_some());
    let general = project.workspace().and_then(|it| it.get("exclude-newer")).filter(|_| !channels_have_own);
    for (package, entry) in locked {
        let own = project.root.get("exclude-newer").and_then(|table| table.get(&package.name));
        let limit = own.or(general).and_then(|limit| cutoff(limit.raw().ok()?));
        let made = entry.timestamp.map(|milliseconds| UNIX_EPOCH + Duration::from_millis(milliseconds));
        if made.zip(limit).is_some_and(|(made, limit)| made > limit) {
            return Err(behind(format!("its {} is newer than `exclude-newer` allows", package.name)));
        }
    }
    Ok(())
}
