//! What a virtual or conda environment on disk holds.

use super::contents::{Format, Package};
use super::python::normal_name;
use crate::{Error, Result};
use pep440_rs::Version;
use std::path::{Path, PathBuf};

pub(super) fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

pub(super) fn site_packages(prefix: &Path) -> Vec<PathBuf> {
    // conda links `python3.1` to `python3.10`.
    let pythons = entries(&prefix.join("lib")).filter(|path| {
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"python"))
            && !path.is_symlink()
    });
    pythons.map(|python| python.join("site-packages")).filter(|site| site.is_dir()).collect()
}

/// By the names of their records, so no file is opened. Sorted.
pub(super) fn packages(prefix: &Path) -> Vec<Package> {
    let mut packages = Vec::new();
    for path in site_packages(prefix).iter().chain([&prefix.join("conda-meta")]).flat_map(|it| entries(it)) {
        packages.extend(package(&path));
    }
    packages.sort_by(|a, b| a.name.cmp(&b.name).then(a.version.cmp(&b.version)));
    packages
}

/// The one whose record lies at a path.
pub(super) fn package(record: &Path) -> Option<Package> {
    let (stem, ending) = record.file_name()?.to_str()?.rsplit_once('.')?;
    if ending == "json" {
        let (name, version) = stem.rsplit_once('-')?.0.rsplit_once('-')?;
        return Some(Package::new(Format::Conda, name, version, Vec::new()));
    }
    let (name, rest) = stem.split_once('-').filter(|_| matches!(ending, "dist-info" | "egg-info"))?;
    Some(Package::new(Format::Python, &normal_name(name), rest.split('-').next()?, Vec::new()))
}

/// A line for each: its name and version.
pub(super) fn listing(prefix: &Path) -> Vec<String> {
    let mut lines: Vec<String> =
        packages(prefix).iter().map(|it| format!("{} {}", it.name, it.version)).collect();
    lines.dedup();
    lines
}

/// The version of a virtual environment's Python, and the folder of the program that it was made from.
pub(super) fn setting(prefix: &Path, keys: &[&str]) -> Option<String> {
    let text = std::fs::read_to_string(prefix.join("pyvenv.cfg")).ok()?;
    let mut pairs = text.lines().filter_map(|line| line.split_once('='));
    pairs.find(|(key, _)| keys.contains(&key.trim())).map(|(_, value)| value.trim().to_owned())
}

pub(super) fn python_version(prefix: &Path) -> Option<String> {
    setting(prefix, &["version_info", "version"])
}

/// `2.1` is `2.1.0`, and allows `2.1.0+cpu`.
pub(super) fn is_version(wanted: &str, found: &str) -> bool {
    match (wanted.parse::<Version>(), found.parse::<Version>()) {
        (Ok(wanted), Ok(found)) => wanted == found || wanted == found.without_local(),
        _ => wanted == found || wanted == Package::ANY_VERSION,
    }
}

/// The key comes from our reading of the lock, and the packages from the tool's. They must agree.
pub(super) fn check(prefix: &Path, keyed: &[Package]) -> Result<()> {
    let found = packages(prefix);
    let is = |keyed: &Package, found: &Package| {
        keyed.format == found.format && keyed.name == found.name && is_version(&keyed.version, &found.version)
    };
    // conda's packages bring Python's records with them.
    let format = if prefix.join("conda-meta").is_dir() { Format::Conda } else { Format::Python };
    let extra =
        found.iter().find(|found| found.format == format && !keyed.iter().any(|keyed| is(keyed, found)));
    let missing = keyed.iter().find(|keyed| !found.iter().any(|found| is(keyed, found)));
    let why = match (extra, missing) {
        (Some(Package { name, version, .. }), _) => {
            format!("{name} {version} was installed, which the key lacks")
        }
        (_, Some(Package { name, version, .. })) => {
            format!("{name} {version} is in the key, but was not installed")
        }
        (None, None) => return Ok(()),
    };
    Err(Error::failure(why).hint("look for a setting of the tool's that changes what it installs"))
}

/// `torch==2.1.0` is met by `2.1.0+cpu` and by `2.1.0+cu121`, as the index pleases, and they would share a key.
pub(super) fn check_labels(prefix: &Path, pinned: &[Package]) -> Result<()> {
    for Package { name, version, .. } in packages(prefix).iter().filter(|found| found.version.contains('+')) {
        let is_loose = |pin: &Package| pin.version != Package::ANY_VERSION && !pin.version.contains('+');
        if pinned.iter().any(|pin| pin.name == *name && is_loose(pin)) {
            return Err(Error::usage(format!(
                "{name} is not pinned to one build: its pin installed {version}"
            ))
            .hint(format!("write {name}=={version}")));
        }
    }
    Ok(())
}
