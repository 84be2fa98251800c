//! An `[environment.NAME]` table, with the files that it names.

use super::contents::Contents;
use super::lock::{Files, Reader, conda, pixi, requirements, uv};
use super::machine::minor;
use super::{Environment, Machine};
use crate::{Error, Result};
use pep440_rs::VersionSpecifiers;
use pipe_store::Node;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// More patch releases than any minor version of Python has had.
pub(super) const PATCHES: std::ops::Range<u32> = 0..40;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Kind {
    Uv,
    Requirements,
    Pixi,
    Conda,
    Image,
}

impl Kind {
    pub const ALL: [Self; 5] = [Self::Uv, Self::Requirements, Self::Pixi, Self::Conda, Self::Image];

    /// Every key of an `[environment.NAME]`.
    pub const KEYS: &[&str] =
        &["uv", "requirements", "pixi", "conda", "image", "python", "groups", "extras", "name", "about"];

    /// The key that declares it.
    pub fn key(self) -> &'static str {
        self.keys()[0]
    }

    /// That key, and those that may go with it.
    pub fn keys(self) -> &'static [&'static str] {
        match self {
            Self::Uv => &["uv", "python", "groups", "extras", "about"],
            Self::Requirements => &["requirements", "python", "about"],
            Self::Pixi => &["pixi", "name", "about"],
            Self::Conda => &["conda", "about"],
            Self::Image => &["image", "about"],
        }
    }
}

/// The table as written.
#[derive(Clone, Debug)]
pub(crate) struct Declaration {
    pub kind: Kind,
    /// A path from the manifest's folder, or an image's reference.
    pub target: String,
    pub python: Option<String>,
    pub groups: Vec<String>,
    pub extras: Vec<String>,
    /// Which of a pixi lock's environments.
    pub name: Option<String>,
}

#[derive(Debug)]
pub(super) enum Lock {
    Uv(uv::Lock),
    Requirements(requirements::List),
    Pixi(pixi::Lock),
    Conda(conda::List),
    /// A reference, which ends in `@` and a digest.
    Registry(String),
    /// The name of a `.sif` file.
    ImageFile(String),
}

#[derive(Debug)]
pub(crate) struct Recipe {
    pub name: String,
    pub kind: Kind,
    /// The lock's folder, from the project's.
    pub folder: String,
    /// The version that `python` or `.python-version` asks for.
    pub(super) python: Option<String>,
    pub(super) lock: Lock,
}

impl Declaration {
    fn is_reference(&self) -> bool {
        self.kind == Kind::Image && !self.target.ends_with(".sif")
    }

    /// The lock's folder, from the manifest's.
    pub fn folder(&self) -> &str {
        if self.is_reference() { "" } else { &self.target[..self.target.rfind('/').map_or(0, |end| end + 1)] }
    }
}

impl Recipe {
    /// `folder` is the lock's, from the project's. `reader` takes paths from there.
    pub fn read(name: &str, declaration: &Declaration, folder: String, reader: Reader) -> Result<Self> {
        let files = &mut Files(reader);
        let file = crate::paths::file_name(&declaration.target);
        let lock = match declaration.kind {
            Kind::Uv => Lock::Uv(uv::Lock::read(files, file, declaration)?),
            Kind::Requirements => Lock::Requirements(requirements::List::read(files, file)?),
            Kind::Pixi => Lock::Pixi(pixi::Lock::read(files, file, declaration.name.as_deref())?),
            Kind::Conda => Lock::Conda(conda::List::read(files, file)?),
            Kind::Image if declaration.is_reference() => Lock::Registry(reference(&declaration.target)?),
            Kind::Image => Lock::ImageFile(file.to_owned()),
        };
        let python = match (&declaration.python, declaration.kind) {
            (Some(python), _) => Some(python_version(python).map_err(|error| error.about("`python`"))?),
            (None, Kind::Uv | Kind::Requirements) => pinned_python(files)?,
            (None, _) => None,
        };
        Ok(Self { name: name.to_owned(), kind: declaration.kind, folder, python, lock })
    }

    /// Whether Python comes from the machine, and not from the lock.
    pub fn needs_python(&self) -> bool {
        matches!(self.kind, Kind::Uv | Kind::Requirements)
    }

    pub(super) fn allowed_pythons(&self) -> VersionSpecifiers {
        if let Lock::Uv(lock) = &self.lock { lock.pythons.clone() } else { VersionSpecifiers::empty() }
    }

    /// Whether the lock allows a whole version, or some release of a minor one.
    pub(super) fn allows_python(&self, python: &str) -> bool {
        let allowed = self.allowed_pythons();
        let allows = |version: &str| version.parse().is_ok_and(|version| allowed.contains(&version));
        match python == minor(python) {
            true => PATCHES.into_iter().any(|patch| allows(&format!("{python}.{patch}"))),
            false => allows(python),
        }
    }

    fn asks_for(&self, python: &str) -> bool {
        self.python.as_ref().is_none_or(|asked| asked == python || *asked == minor(python))
    }

    pub(super) fn accepts_python(&self, python: &str) -> bool {
        self.asks_for(python) && self.allows_python(python)
    }

    /// The way to the `.sif` file from `folder`, which is from the project's.
    pub fn image_file(&self, folder: &str) -> Option<String> {
        let Lock::ImageFile(file) = &self.lock else { return None };
        Some(crate::paths::way(folder, &crate::paths::join(&self.folder, file)))
    }

    pub(super) fn image_digest(&self) -> Option<&str> {
        if let Lock::Registry(reference) = &self.lock { reference.rsplit('@').next() } else { None }
    }

    /// `image` is the content of [`Recipe::image_file`].
    pub fn resolve(self: &Arc<Self>, machine: Machine, image: Option<Node>) -> Result<Environment> {
        let contents = self.select(&machine)?;
        Environment::new(self.clone(), machine, contents, image)
    }

    /// What a frozen definition holds of it, which is the same on every machine. The content of a `.sif` file
    /// comes with the stage's `files`. `folder` is that of the stage's manifest.
    pub fn definition(&self, folder: &str) -> Result<String> {
        let contents = match &self.lock {
            Lock::Uv(lock) => lock.everywhere()?,
            Lock::Requirements(list) => list.everywhere(),
            Lock::Pixi(lock) => lock.everywhere()?,
            Lock::Conda(list) => list.everywhere(),
            Lock::Registry(_) | Lock::ImageFile(_) => Contents::default(),
        };
        let way = crate::paths::way(folder, &self.folder);
        let whole = serde_json::json!([
            self.name,
            way,
            self.kind.key(),
            self.python,
            self.image_digest(),
            contents.lines()
        ]);
        Ok(whole.to_string())
    }

    pub fn subject(&self) -> String {
        format!("environment `{}`", self.name)
    }

    pub(super) fn select(&self, machine: &Machine) -> Result<Contents> {
        self.contents(machine).map_err(|error| error.about(self.subject()))
    }

    fn contents(&self, machine: &Machine) -> Result<Contents> {
        // A seal states the machine, and could state any.
        let is_asked_for = machine.python.as_ref().is_none_or(|python| self.asks_for(python));
        if !is_asked_for || self.needs_python() != machine.python.is_some() {
            return Err(Error::damage("its Python is not the one that it asks for"));
        }
        if let Some(python) = machine.python.as_ref().filter(|python| !self.allows_python(python)) {
            let message = format!("the lock needs Python {}, not {python}", self.allowed_pythons());
            return Err(Error::usage(message).hint("change `python` or .python-version"));
        }
        match &self.lock {
            Lock::Uv(lock) => lock.select(machine),
            Lock::Requirements(list) => list.select(machine),
            Lock::Pixi(lock) => lock.select(machine),
            Lock::Conda(list) => list.select(machine),
            Lock::Registry(_) | Lock::ImageFile(_) => Ok(Contents::default()),
        }
    }
}

fn pinned_python(files: &mut Files) -> Result<Option<String>> {
    let text = files.optional(".python-version")?.unwrap_or_default();
    let first = text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'));
    first.map(python_version).transpose().map_err(|error| error.about(".python-version"))
}

fn python_version(text: &str) -> Result<String> {
    let version =
        text.trim_start_matches("cpython").trim_start_matches("python").trim_start_matches(['@', '-']);
    let numbers: Option<Vec<u16>> = version.split('.').map(|number| number.parse().ok()).collect();
    match numbers.as_deref() {
        Some([3, minor]) => Ok(format!("3.{minor}")),
        Some([3, minor, patch]) => Ok(format!("3.{minor}.{patch}")),
        _ => Err(Error::usage(format!("`{text}` is not a version of CPython 3"))
            .hint("give the environment one, as in python = \"3.12\"")),
    }
}

/// Without its scheme, and without a tag, which Apptainer refuses beside a digest.
fn reference(text: &str) -> Result<String> {
    let text = text.trim_start_matches("docker://");
    let (named, digest) = text.split_once('@').unwrap_or((text, ""));
    let is_name = named.starts_with(|c: char| c.is_ascii_alphanumeric())
        && named.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:".contains(c));
    if !is_name {
        return Err(Error::usage(format!("`{text}` is neither an image's reference nor a .sif file")));
    }
    let hex = digest.strip_prefix("sha256:").unwrap_or_default();
    if hex.len() != 64 || !hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f')) {
        return Err(Error::usage(format!("`{text}` has no full digest, and a tag can change")).hint(format!(
            "add @sha256:… to it; `skopeo inspect --format '{{{{.Digest}}}}' docker://{named}` prints that"
        )));
    }
    let untagged =
        named.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(named, |(name, _)| name);
    Ok(format!("{untagged}@{digest}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_needs_a_digest_and_loses_its_tag() {
        let digest = format!("sha256:{}", "a".repeat(64));
        for written in ["host:5000/tool", "host:5000/tool:v1", "docker://host:5000/tool"] {
            assert_eq!(
                reference(&format!("{written}@{digest}")).unwrap(),
                format!("host:5000/tool@{digest}")
            );
        }
        for wrong in ["tool:v1", "tool@sha256:abc", &format!("--flag@{digest}"), &format!("a:b@c@{digest}")] {
            assert!(reference(wrong).is_err(), "{wrong}");
        }
    }
}
