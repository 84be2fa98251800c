//! Finds the captures in a folder, and names what else lies there.

use super::capture::{Found, OwnSplit};
use super::report::{Report, some_of};
use super::{Format, Import, hypersim, nerfstudio, read, seven, tum};
use crate::collection::{files, folders};
use anyhow::{Result, bail};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

const ARCHIVES: [&str; 7] = ["zip", "tar", "tgz", "gz", "7z", "bag", "sens"];

struct Layout {
    name: &'static str,
    recognises: fn(&Path) -> bool,
    looked_for: &'static str,
}

/// In the order of [`Format`].
const LAYOUTS: [Layout; 4] = [
    Layout { name: "hypersim", recognises: hypersim::recognises, looked_for: hypersim::LOOKED_FOR },
    Layout { name: "nerfstudio", recognises: nerfstudio::recognises, looked_for: nerfstudio::LOOKED_FOR },
    Layout { name: "tum", recognises: tum::recognises, looked_for: tum::LOOKED_FOR },
    Layout { name: "7scenes", recognises: seven::recognises, looked_for: seven::LOOKED_FOR },
];

pub fn captures(import: &Import, root: &Path, report: &mut Report) -> Result<Vec<Found>> {
    let layout = &LAYOUTS[import.format as usize];
    let found = folders(root, layout.recognises)?;
    if found.is_empty() {
        let fits = |other: &&Layout| folders(root, other.recognises).is_ok_and(|found| !found.is_empty());
        let hint =
            LAYOUTS.iter().find(fits).map(|other| format!("; it looks like `format = \"{}\"`", other.name));
        bail!(
            "{} holds no {} capture: looked in every folder for {}{}",
            files::name(root),
            layout.name,
            layout.looked_for,
            hint.unwrap_or_default()
        );
    }
    report.warnings.extend(passed_over(root, &found, layout)?);

    let tables = match import.format {
        Format::Hypersim => hypersim::Tables::find(root)?,
        _ => hypersim::Tables::default(),
    };
    let mut captures = Vec::new();
    for folder in &found {
        let below = folder.strip_prefix(root)?;
        let id = files::plain(&if folder == root { files::name(root) } else { below.display().to_string() });
        let mut inside = match import.format {
            Format::Hypersim => hypersim::captures(import, &tables, folder),
            Format::Nerfstudio => nerfstudio::captures(import, folder, &id),
            Format::Tum => vec![Found { capture: tum::capture(import, folder, &id), id }],
            Format::Seven => vec![Found { capture: seven::capture(import, root, folder, &id), id }],
        };
        let by_folder = below.iter().filter_map(|name| OwnSplit::named(name.to_str()?)).max();
        for capture in inside.iter_mut().filter_map(|found| found.capture.as_mut().ok()) {
            capture.split = capture.split.max(by_folder);
        }
        captures.extend(inside);
    }
    Ok(captures)
}

/// Warnings of the folders and archives beside the captures, and of captures inside others.
fn passed_over(root: &Path, found: &[PathBuf], layout: &Layout) -> Result<Vec<String>> {
    let shown = |path: &PathBuf| path.strip_prefix(root).unwrap_or(path).display().to_string();
    let above: BTreeSet<&Path> = found
        .iter()
        .flat_map(|folder| folder.ancestors().skip(1))
        .filter(|path| path.starts_with(root))
        .collect();
    let mut beside = Vec::new();
    for path in above.iter().flat_map(|folder| read::entries(folder)) {
        let is_read = |path: &Path| above.contains(path) || found.iter().any(|folder| folder == path);
        let is_archive = ARCHIVES.contains(&read::extension(&path).as_str());
        let is_unpacked = is_archive && is_read(&path.with_extension(""));
        let is_hidden = files::name(&path).starts_with('.') || path.ends_with("__MACOSX");
        if (path.is_dir() || is_archive) && !is_read(&path) && !is_unpacked && !is_hidden {
            beside.push(path);
        }
    }
    let mut nested = Vec::new();
    for path in found.iter().flat_map(|folder| read::entries(folder)).filter(|path| path.is_dir()) {
        nested.extend(folders(&path, layout.recognises)?);
    }

    let mut warnings = Vec::new();
    if !beside.is_empty() {
        let names = some_of(beside.iter().map(shown));
        warnings.push(format!("not read, as they hold no unpacked {} capture: {names}", layout.name));
    }
    if !nested.is_empty() {
        let names = some_of(nested.iter().map(shown));
        warnings.push(format!("not read, as they lie inside another capture: {names}; move them beside it"));
    }
    Ok(warnings)
}
