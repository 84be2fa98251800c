//! What is remembered of a device: that it passed its test, and the kernels compiled for it.
//!
//! CubeCL and the drivers each keep a cache, and none of them survives every kill or shared file system. So a
//! task works on a copy of its own, and the engine takes that back whole, once the task has succeeded. Of two
//! tasks at once the one with more wins, which costs the other's kernels one more compilation.
//!
//! | File | Holds |
//! |---|---|
//! | `ID.passed` or `ID.failed` | the last test's result. `ID` is the hash of the build, the card, its driver and its compiler |
//! | `ID.CARD.faulty` | nothing. The card whose name has this hash failed its own last test |
//! | `ID.kernels` | a tar of the caches, then its hash |

use super::toolkit::named;
use crate::paths::is_writable;
use itertools::Itertools;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

/// Sizes are compiled into kernels, so a search over models adds to them without end. Past this they start anew.
const LARGEST: usize = 256 << 20;
/// How many builds and devices keep their kernels.
const KEPT: usize = 8;

pub(crate) struct Kernels {
    folder: PathBuf,
    id: String,
}

fn faulty(card: &str) -> String {
    format!("{}.faulty", &blake3::hash(card.as_bytes()).to_hex()[..16])
}

impl Kernels {
    pub(super) fn new(folder: &Path, identity: &[&str]) -> Self {
        Self {
            folder: folder.to_owned(),
            id: blake3::hash(identity.join("\0").as_bytes()).to_hex()[..32].into(),
        }
    }

    fn file(&self, extension: &str) -> PathBuf {
        self.folder.join(&self.id).with_extension(extension)
    }

    fn put(&self, extension: &str, bytes: &[u8]) -> io::Result<()> {
        pipe_store::create_shared(&self.folder)?;
        let mut draft = pipe_store::temporary_file(&self.folder)?;
        draft.write_all(bytes)?;
        draft.persist(self.file(extension))?;
        Ok(())
    }

    /// A pass that this user could not withdraw may have been failed since.
    pub(super) fn has_passed(&self) -> bool {
        self.file("passed").is_file() && is_writable(&self.folder)
    }

    /// A store that cannot be written costs only another test.
    pub(super) fn record(&self, result: &crate::Result<String>) {
        let (old, new, text) = match result {
            Ok(agreement) => ("failed", "passed", agreement.clone()),
            Err(error) => ("passed", "failed", error.to_string()),
        };
        let _ = fs::remove_file(self.file(old));
        let _ = self.put(new, text.as_bytes());
    }

    pub(super) fn has_failed(&self, card: &str) -> bool {
        self.file(&faulty(card)).exists()
    }

    pub(super) fn record_card(&self, card: &str, has_passed: bool) {
        let _ =
            if has_passed { fs::remove_file(self.file(&faulty(card))) } else { self.put(&faulty(card), b"") };
    }

    /// The tar, if there is one and it is whole.
    fn read(&self) -> Option<Vec<u8>> {
        let mut bytes = fs::read(self.file("kernels")).ok()?;
        let hash = bytes.split_off(bytes.len().checked_sub(blake3::OUT_LEN)?);
        (blake3::hash(&bytes) == *hash).then_some(bytes)
    }

    /// Fills the empty folder `copy` with the kernels so far.
    pub(super) fn lend(&self, copy: &Path) -> io::Result<()> {
        fs::create_dir_all(copy)?;
        self.read().map_or(Ok(()), |bytes| tar::Archive::new(&bytes[..]).unpack(copy))
    }

    /// Takes back a copy that no process writes to any more.
    pub(super) fn keep(&self, copy: &Path) -> io::Result<()> {
        let mut archive = tar::Builder::new(Vec::new());
        archive.mode(tar::HeaderMode::Deterministic);
        for entry in WalkDir::new(copy).sort_by_file_name() {
            let entry = entry?;
            if let (true, Ok(name)) = (entry.file_type().is_file(), entry.path().strip_prefix(copy)) {
                archive.append_path_with_name(entry.path(), name)?;
            }
        }
        let mut bytes = archive.into_inner()?;
        if bytes.len() > LARGEST {
            return pipe_store::remove(&self.file("kernels")).map_err(io::Error::other);
        }
        // A task that compiled nothing must not undo what another has added meanwhile.
        if self.read().is_some_and(|kept| kept.len() >= bytes.len()) {
            return Ok(());
        }
        let hash = blake3::hash(&bytes);
        bytes.extend(hash.as_bytes());
        self.put("kernels", &bytes)?;
        let archives =
            named(&self.folder, "").into_iter().filter(|file| file.extension() == Some("kernels".as_ref()));
        let by_age = archives.sorted_by_cached_key(|file| file.metadata().and_then(|it| it.modified()).ok());
        for old in by_age.rev().skip(KEPT) {
            let _ = fs::remove_file(old);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lent(kernels: &Kernels) -> tempfile::TempDir {
        let copy = tempfile::tempdir().unwrap();
        kernels.lend(copy.path()).unwrap();
        copy
    }

    fn compile(copy: &Path, name: &str) {
        fs::create_dir_all(copy.join("ptx")).unwrap();
        fs::write(copy.join("ptx").join(name), name).unwrap();
    }

    fn names(kernels: &Kernels) -> Vec<String> {
        let copy = lent(kernels);
        named(&copy.path().join("ptx"), "").iter().map(|file| fs::read_to_string(file).unwrap()).collect()
    }

    #[test]
    fn tasks_at_once_leave_one_whole_copy_and_the_rest_is_added_later() {
        let folder = tempfile::tempdir().unwrap();
        let kernels = Kernels::new(folder.path(), &["build", "card"]);
        let (idle, copies) = (lent(&kernels), ["a", "b"].map(|name| (name, lent(&kernels))));
        std::thread::scope(|scope| {
            for (name, copy) in &copies {
                compile(copy.path(), name);
                scope.spawn(|| kernels.keep(copy.path()).unwrap());
            }
        });
        kernels.keep(idle.path()).unwrap();
        assert_eq!(names(&kernels).len(), 1);
        for name in ["a", "b"] {
            let copy = lent(&kernels);
            compile(copy.path(), name);
            kernels.keep(copy.path()).unwrap();
        }
        assert_eq!(names(&kernels), ["a", "b"]);
        assert!(names(&Kernels::new(folder.path(), &["build", "another card"])).is_empty());
    }

    #[test]
    fn a_damaged_archive_is_not_used_and_old_ones_go() {
        let folder = tempfile::tempdir().unwrap();
        let (kernels, copy) = (Kernels::new(folder.path(), &["build"]), tempfile::tempdir().unwrap());
        compile(copy.path(), "a");
        kernels.keep(copy.path()).unwrap();
        let whole = fs::read(kernels.file("kernels")).unwrap();
        let mut flipped = whole.clone();
        flipped[512] ^= 1;
        for damaged in [&flipped[..], &whole[..700], &[]] {
            fs::write(kernels.file("kernels"), damaged).unwrap();
            assert!(names(&kernels).is_empty());
            kernels.keep(copy.path()).unwrap();
            assert_eq!(names(&kernels), ["a"]);
        }
        for build in 0..2 * KEPT {
            Kernels::new(folder.path(), &[&build.to_string()]).keep(copy.path()).unwrap();
        }
        assert_eq!(named(folder.path(), "").len(), KEPT);
    }
}
