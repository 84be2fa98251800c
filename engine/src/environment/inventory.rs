//! Noticing a change to a built environment.
//!
//! A build ends with a list of its files' hashes, and a stamp of their names, sizes and times. While the stamp
//! holds, a run opens no file.

use crate::Result;
use pipe_store::{AtPath, Digest};
use rayon::prelude::*;
use std::collections::BTreeMap;
use std::fs::{self, DirEntry, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Starts the name of each file of ours in a build's folder.
const OURS: &str = "built.";
const HASHES: &str = "built.hashes";
const STAMP: &str = "built.stamp";
const BYTECODE: &str = "__pycache__";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scrutiny {
    /// Files are read only if the stamp has changed, and it leaves bytecode out.
    Stamp,
    Bytes,
}

pub(super) fn write(folder: &Path) -> Result<()> {
    let write = || {
        fs::write(folder.join(STAMP), stamp(folder)?)?;
        fs::write(folder.join(HASHES), serde_json::to_vec(&hashes(folder)?)?)
    };
    Ok(write().at("list the files of", folder)?)
}

/// The first thing that is not as it was built.
pub(super) fn change(folder: &Path, scrutiny: Scrutiny) -> Option<String> {
    compare(folder, scrutiny).unwrap_or_else(|error| Some(format!("its files cannot be read: {error}")))
}

fn compare(folder: &Path, scrutiny: Scrutiny) -> io::Result<Option<String>> {
    let stamp = if scrutiny == Scrutiny::Stamp { Some(stamp(folder)?) } else { None };
    if stamp.is_some() && stamp == fs::read_to_string(folder.join(STAMP)).ok() {
        return Ok(None);
    }
    let built: BTreeMap<String, String> = serde_json::from_slice(&fs::read(folder.join(HASHES))?)?;
    let now = hashes(folder)?;
    for (path, hash) in &built {
        match now.get(path) {
            None => return Ok(Some(format!("{path} was removed"))),
            Some(other) if other != hash => return Ok(Some(format!("{path} was edited"))),
            Some(_) => {}
        }
    }
    // Where nothing stops it, Python adds the bytecode of what it imports.
    if let Some(path) = now.keys().find(|path| !built.contains_key(*path) && !path.contains(BYTECODE)) {
        return Ok(Some(format!("{path} was added")));
    }
    if let Some(stamp) = stamp {
        // Only times changed, as when a CI cache is restored. Whoever cannot write here reads it all again.
        let _ = fs::write(folder.join(STAMP), stamp);
    }
    Ok(None)
}

fn stamp(folder: &Path) -> io::Result<String> {
    let files = describe(folder, "", Scrutiny::Stamp, &|path, entry| {
        let it = entry.metadata()?;
        let mut hasher = blake3::Hasher::new();
        for number in [it.size() as i64, it.mtime(), it.mtime_nsec(), it.ctime(), it.ctime_nsec()] {
            hasher.update(&number.to_le_bytes());
        }
        let mut bytes = [0; 16];
        hasher.update(path.as_bytes()).finalize_xof().fill(&mut bytes);
        Ok(u128::from_le_bytes(bytes))
    })?;
    // A sum, since folders list their files in no fixed order.
    Ok(files.into_iter().fold(0, u128::wrapping_add).to_string())
}

fn hashes(folder: &Path) -> io::Result<BTreeMap<String, String>> {
    let files = describe(folder, "", Scrutiny::Bytes, &|path, entry| {
        let metadata = entry.metadata()?;
        let hash = if metadata.is_symlink() {
            format!("link {}", Digest::of(fs::read_link(entry.path())?.as_os_str().as_encoded_bytes()))
        } else if metadata.is_file() {
            let hash = blake3::Hasher::new().update_reader(File::open(entry.path())?)?.finalize();
            format!("{} {hash}", if metadata.mode() & 0o100 == 0 { "file" } else { "program" })
        } else {
            "special".to_owned()
        };
        Ok((path, hash))
    })?;
    Ok(files.into_iter().collect())
}

/// What `file` says of each file and link, given its path. `folder` lies at `path` in the build's.
fn describe<T: Send>(
    folder: &Path,
    path: &str,
    scrutiny: Scrutiny,
    file: &(impl Fn(String, &DirEntry) -> io::Result<T> + Sync),
) -> io::Result<Vec<T>> {
    let entries = folder.read_dir()?.collect::<io::Result<Vec<_>>>()?;
    let one = |entry: &DirEntry| {
        let path = crate::paths::join(path, &entry.file_name().to_string_lossy());
        // conda's fontconfig keeps its cache in the prefix.
        let is_cache =
            path.ends_with("/var/cache") || scrutiny == Scrutiny::Stamp && path.ends_with(BYTECODE);
        if is_cache || path.starts_with(OURS) {
            Ok(Vec::new())
        } else if entry.file_type()?.is_dir() {
            describe(&entry.path(), &path, scrutiny, file)
        } else {
            Ok(vec![file(path, entry)?])
        }
    };
    let described = entries.par_iter().map(one).collect::<io::Result<Vec<_>>>()?;
    Ok(described.into_iter().flatten().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_change_is_named() {
        for (script, by_stamp, by_bytes) in [
            ("touch env/a; echo >> env/__pycache__/new", None, None),
            ("echo 2 > env/a", Some("env/a was edited"), Some("env/a was edited")),
            ("chmod +x env/a", Some("env/a was edited"), Some("env/a was edited")),
            ("ln -sf other env/link", Some("env/link was edited"), Some("env/link was edited")),
            ("rm env/a", Some("env/a was removed"), Some("env/a was removed")),
            ("touch env/b.pth", Some("env/b.pth was added"), Some("env/b.pth was added")),
            ("echo 2 > env/__pycache__/a", None, Some("env/__pycache__/a was edited")),
        ] {
            let folder = tempfile::tempdir().unwrap();
            let sh = |script| {
                let status =
                    std::process::Command::new("sh").args(["-ec", script]).current_dir(&folder).status();
                assert!(status.unwrap().success());
            };
            // The pause outlasts a tick of the file system's clock, as a build does.
            sh(
                "mkdir -p env/__pycache__; echo 1 | tee env/a > env/__pycache__/a; ln -s a env/link; sleep 0.02",
            );
            write(folder.path()).unwrap();
            sh(script);
            assert_eq!(change(folder.path(), Scrutiny::Stamp).as_deref(), by_stamp, "{script}");
            assert_eq!(change(folder.path(), Scrutiny::Bytes).as_deref(), by_bytes, "{script}");
        }
    }
}
