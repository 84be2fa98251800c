//! Packages that are installed from a file on this machine. Unlike an index's, such a file is often built again
//! under the same name.

use super::contents::Package;
use super::installed::{entries, is_version};
use super::python::normal_name;
use crate::paths::{file_name, join};
use crate::{Error, Result};
use itertools::Itertools;
use pipe_store::AtPath;
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// The SHA-256 hashes of the files of each package whose lock gives none, by the package's name.
pub(super) type Archives = BTreeMap<String, Vec<String>>;

/// Where a package may come from. A path is absolute, or starts from the lock's folder.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Place {
    File(String),
    /// A folder that is searched, as an index is.
    Folder(String),
}

impl Place {
    pub fn path(&self) -> &str {
        let (Self::File(path) | Self::Folder(path)) = self;
        path
    }
}

/// The path that an address names, unless it names a server.
pub(super) fn local_path(address: &str) -> Option<String> {
    if address.starts_with("file://") {
        let path = reqwest::Url::parse(address).ok()?.to_file_path().ok()?;
        return Some(path.to_string_lossy().into_owned());
    }
    (!address.contains("://")).then(|| address.trim_start_matches("file:").to_owned())
}

/// The name and version that a wheel's or a source archive's path gives.
pub(super) fn name_and_version(path: &str) -> Option<(String, &str)> {
    let file = file_name(path);
    let (name, version) = match file.strip_suffix(".whl") {
        Some(stem) => stem.split('-').next_tuple()?,
        None => file.strip_suffix(".tar.gz").or(file.strip_suffix(".zip"))?.rsplit_once('-')?,
    };
    Some((normal_name(name), version))
}

pub(super) fn sha256(path: &Path) -> io::Result<Vec<u8>> {
    let (mut file, mut hasher, mut buffer) = (File::open(path)?, Sha256::new(), vec![0; 1 << 16]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hasher.finalize().to_vec()),
            count => hasher.update(&buffer[..count]),
        }
    }
}

impl Package {
    /// Whether it may come from a local file whose SHA-256 the lock does not give.
    pub fn is_unhashed_archive(&self) -> bool {
        let has_hash =
            |text: &String| text.split(|c: char| !c.is_ascii_hexdigit()).any(|run| run.len() == 64);
        !self.places.is_empty() && !self.identity.iter().any(has_hash)
    }
}

/// The local files, as they are now.
pub(super) struct Disk<'a> {
    /// The lock's folder.
    pub origin: &'a Path,
    /// Gives a file's SHA-256 in hex.
    pub hash: &'a dyn Fn(&Path) -> io::Result<String>,
}

impl Disk<'_> {
    /// Fails where a file is not the one that the lock describes. `stated` stands in for files that are absent.
    pub fn survey(&self, packages: &[Package], stated: &Archives) -> Result<Archives> {
        let mut archives = Archives::new();
        let mut listings = BTreeMap::new();
        for package in packages.iter().filter(|package| !package.places.is_empty()) {
            let paths = self.files(package, &mut listings);
            let hash = |path: &String| (self.hash)(&self.origin.join(path)).at("read", Path::new(path));
            let hashes: Vec<String> = paths.iter().map(hash).try_collect()?;
            let is_locked = |hash: &String| package.identity.iter().any(|locked| locked.contains(hash));
            if !package.is_unhashed_archive() {
                if let Some(path) = paths.first().filter(|_| !hashes.iter().any(is_locked)) {
                    return Err(Error::usage(format!(
                        "{path} does not have the hash that the lock gives it"
                    ))
                    .hint(format!("lock it again, as with `uv lock --upgrade-package {}`", package.name)));
                }
            } else if !hashes.is_empty() {
                archives.insert(package.name.clone(), hashes.into_iter().sorted().dedup().collect());
            } else if let Some(hashes) = stated.get(&package.name) {
                archives.insert(package.name.clone(), hashes.clone());
            } else if let Some(Place::File(path)) = package.places.first() {
                return Err(Error::usage(format!("there is no {path}, which {} comes from", package.name))
                    .hint("put it back, or lock the project again"));
            }
        }
        Ok(archives)
    }

    /// Those that exist. `listings` keeps the names in each folder.
    fn files(&self, package: &Package, listings: &mut BTreeMap<String, Vec<String>>) -> Vec<String> {
        let is_its = |file: &&String| {
            name_and_version(file)
                .is_some_and(|(name, version)| name == package.name && is_version(&package.version, version))
        };
        let mut paths = Vec::new();
        for place in &package.places {
            match place {
                Place::File(path) => paths.push(path.clone()),
                Place::Folder(folder) => {
                    let list = || {
                        let files = entries(&self.origin.join(folder));
                        files
                            .filter_map(|file| Some(file.file_name()?.to_str()?.to_owned()))
                            .sorted()
                            .collect()
                    };
                    let files = listings.entry(folder.clone()).or_insert_with(list);
                    paths.extend(files.iter().filter(is_its).map(|file| join(folder, file)));
                }
            }
        }
        paths.retain(|path| self.origin.join(path).is_file());
        paths
    }
}
