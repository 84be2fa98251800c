//! Checking what a tool installed against the packages' own lists of hashes.
//!
//! The tools check a download once, and then trust their cache of unpacked packages. They hard-link that into
//! the user's environments, so an edit there changes the cache.

use super::archives::sha256;
use super::contents::{Format, Package};
use super::installed::{self, entries};
use crate::Result;
use crate::paths::normalise;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use pipe_store::AtPath;
use rayon::prelude::*;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

/// The SHA-256 hashes that each file may have. Two packages may bring the same path.
type Expected = BTreeMap<PathBuf, Vec<Vec<u8>>>;

/// Replaces each hard link with a copy, for the tools that link whatever they are told.
pub(super) fn unlink_from_caches(prefix: &Path) -> Result<()> {
    let draft = prefix.join("pipe-copy");
    for entry in WalkDir::new(prefix).into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
        let path = entry.path();
        if path != draft && fs::metadata(path).at("read", path)?.nlink() > 1 {
            fs::copy(path, &draft).and_then(|_| fs::rename(&draft, path)).at("copy", path)?;
        }
    }
    Ok(())
}

/// An installed file of a wheel's that its `RECORD` does not vouch for.
pub(super) fn doubtful_in_wheels(prefix: &Path, keyed: &[Package]) -> Option<PathBuf> {
    let mut expected = Expected::new();
    for site in installed::site_packages(prefix) {
        for folder in entries(&site) {
            let is_keyed = |found: Package| {
                keyed.iter().any(|keyed| keyed.format == Format::Python && keyed.name == found.name)
            };
            if installed::package(&folder).is_some_and(is_keyed) {
                // Every wheel has this file, so a list that is empty or cannot be read raises doubt.
                expected.entry(folder.join("METADATA")).or_default();
                add_wheel(&site, &folder.join("RECORD"), &mut expected);
            }
        }
    }
    first_unexpected(&expected)
}

fn add_wheel(site: &Path, record: &Path, expected: &mut Expected) {
    let Ok(reader) = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_path(record) else {
        return;
    };
    for row in reader.into_records().flatten() {
        let (path, hash) = (row.get(0).unwrap_or_default(), row.get(1).unwrap_or_default());
        let hash = hash.strip_prefix("sha256=").map(|hash| hash.trim_end_matches('='));
        if !path.contains(".dist-info/RECORD") && !path.contains("__pycache__/") && !path.ends_with('/') {
            let hashes = expected.entry(normalise(&site.join(path))).or_default();
            hashes.extend(hash.and_then(|hash| BASE64_URL_SAFE_NO_PAD.decode(hash).ok()));
        }
    }
}

/// A file in `conda-meta`.
#[derive(Deserialize)]
struct Installed {
    extracted_package_dir: PathBuf,
}

/// A conda package's `info/paths.json`.
#[derive(Deserialize)]
struct Paths {
    paths: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
    #[serde(rename = "_path")]
    path: PathBuf,
    path_type: String,
    sha256: Option<String>,
}

/// A file that an installed conda package was copied from, and that its list does not vouch for. The copies
/// cannot be compared, since the prefix is written into some. What lies in `trusted` is passed over.
pub(super) fn doubtful_in_conda(prefix: &Path, trusted: Option<&Path>) -> Option<PathBuf> {
    let mut expected = Expected::new();
    for record in entries(&prefix.join("conda-meta")).filter(|path| installed::package(path).is_some()) {
        let Some(Installed { extracted_package_dir: source }) = json(&record) else {
            // With no cache to name, there is none to doubt a second time.
            match trusted {
                Some(_) => continue,
                None => return Some(record),
            }
        };
        if trusted.is_some_and(|trusted| source.starts_with(trusted)) {
            continue;
        }
        let list = source.join("info/paths.json");
        let Some(Paths { paths }) = json(&list) else { return Some(list) };
        for file in paths.into_iter().filter(|file| file.path_type == "hardlink") {
            let hashes = expected.entry(source.join(file.path)).or_default();
            hashes.extend(file.sha256.and_then(|hash| hex::decode(hash).ok()));
        }
    }
    first_unexpected(&expected)
}

fn json<T: serde::de::DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

fn first_unexpected(expected: &Expected) -> Option<PathBuf> {
    let found =
        expected.par_iter().find_first(|(path, hashes)| !sha256(path).is_ok_and(|it| hashes.contains(&it)));
    found.map(|(path, _)| path.clone())
}
