//! Finding out what a recipe takes from this machine: its Python, and its local package files.
//!
//! Both are noted in the store's `cache/`, so that a run with nothing to do starts no tool and hashes no wheel.

use super::archives::{Archives, Disk, sha256};
use super::contents::{Contents, hash};
use super::machine::minor;
use super::tool::{self, Call};
use super::{Environment, Machine, Recipe};
use crate::paths::normalise;
use crate::{Error, Project, Result};
use pipe_store::{Access, AtPath, Node, Stat, Store, create_shared};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

pub(crate) struct Survey {
    project: PathBuf,
    store: Arc<Store>,
}

impl Survey {
    pub fn new(project: &Project, store: Arc<Store>) -> Self {
        Self { project: project.root.clone(), store }
    }

    /// For this machine, with the Python that the recipe asks for, or else the one that it first had. The
    /// patch release counts only where it decides a package. `image` is the content of its `.sif` file.
    pub fn resolve(&self, recipe: &Arc<Recipe>, image: Option<Node>) -> Result<Environment> {
        let note = recipe.needs_python().then(|| fs::read_to_string(self.python_note(recipe)).ok());
        let mut known = note.flatten().filter(|python| recipe.accepts_python(python));
        if recipe.needs_python() && recipe.python.is_none() && known.is_none() {
            known = Some(self.choose_python(recipe, None)?);
        }
        let mut machine = Machine::here(recipe.python.clone().or(known.as_deref().map(minor)));
        let mut contents = recipe.select(&machine)?;
        if contents.turns_on_patch {
            machine.python = Some(match known.filter(|python| *python != minor(python)) {
                Some(python) => python,
                None => self.choose_python(recipe, machine.python.as_deref())?,
            });
            contents = recipe.select(&machine)?;
        }
        self.with_archives(recipe, machine, contents, image)
    }

    /// For the machine of a seal, changed no more than the recipe and its files demand. It asks no tool.
    pub fn resolve_like(
        &self,
        recipe: &Arc<Recipe>,
        stated: Option<&Machine>,
        image: Option<Node>,
    ) -> Result<Environment> {
        let mut machine = stated.cloned().unwrap_or_else(|| Machine::here(None));
        let others = recipe.python.iter().cloned().chain((8..30).map(|minor| format!("3.{minor}")));
        let python = machine.python.into_iter().chain(others).find(|python| recipe.accepts_python(python));
        machine.python = python.or(recipe.python.clone()).filter(|_| recipe.needs_python());
        let contents = recipe.select(&machine)?;
        self.with_archives(recipe, machine, contents, image)
    }

    fn with_archives(
        &self,
        recipe: &Arc<Recipe>,
        machine: Machine,
        contents: Contents,
        image: Option<Node>,
    ) -> Result<Environment> {
        let origin = normalise(&self.project.join(&recipe.folder));
        let disk = Disk { origin: &origin, hash: &|path| self.archive_hash(path) };
        let archives: Archives = disk
            .survey(&contents.packages, &machine.archives)
            .map_err(|error| error.about(recipe.subject()))?;
        Environment::new(recipe.clone(), Machine { archives, ..machine }, contents, image)
    }

    fn archive_hash(&self, path: &Path) -> io::Result<String> {
        let Some(stat) = Stat::witness(path)? else { return Ok(hex::encode(sha256(path)?)) };
        let note = self.store.root().join("cache/archives").join(hash(&path.to_string_lossy()));
        let noted = fs::read_to_string(&note).unwrap_or_default();
        if let Some(hash) = noted.strip_prefix(&stat).filter(|hash| hash.len() == 64) {
            return Ok(hash.to_owned());
        }
        let hash = hex::encode(sha256(path)?);
        // Without the note, the file is only hashed again.
        let _ = self.write_note(&note, &(stat + &hash));
        Ok(hash)
    }

    fn python_note(&self, recipe: &Recipe) -> PathBuf {
        self.store.root().join("cache/python").join(hash(&recipe.folder))
    }

    /// Makes this version the one that a recipe gets where it leaves the choice open.
    pub fn remember_python(&self, recipe: &Recipe, python: &str) -> Result<()> {
        self.write_note(&self.python_note(recipe), python)
    }

    fn write_note(&self, note: &Path, text: &str) -> Result<()> {
        if self.store.access() != Access::Write {
            return Ok(());
        }
        let draft = self.store.temporary()?;
        let made = fs::write(&draft, text).and_then(|()| note.parent().map_or(Ok(()), create_shared));
        Ok(made.and_then(|()| fs::rename(&draft, note)).at("write", note)?)
    }

    fn choose_python(&self, recipe: &Recipe, minor: Option<&str>) -> Result<String> {
        let python = ask_uv(recipe, minor).map_err(|error| error.about(recipe.subject()))?;
        self.remember_python(recipe, &python)?;
        Ok(python)
    }
}

/// The whole version of the Python that uv takes when only the lock and a minor version limit it.
fn ask_uv(recipe: &Recipe, minor: Option<&str>) -> Result<String> {
    let uv = tool::find(recipe.kind, false)?;
    let scratch = tempfile::tempdir().at("write in", &std::env::temp_dir())?;
    let log = scratch.path().join("log");
    let call = |program: PathBuf| Call {
        arguments: vec![program.into()],
        variables: tool::users_variables(),
        folder: scratch.path().to_owned(),
        log: &log,
        lock: None,
    };
    let mut limits: Vec<String> = recipe.allowed_pythons().iter().map(ToString::to_string).collect();
    limits.extend(minor.map(|minor| format!("=={minor}.*")));
    let wanted =
        if limits.is_empty() { "cpython@3".to_owned() } else { format!("cpython{}", limits.join(",")) };
    call(uv).args(["venv", "--no-project", "--python", &wanted, "env"]).run()?;
    // pyvenv.cfg may give only the minor version.
    let script = "import sys; open('version', 'w').write('%d.%d.%d' % sys.version_info[:3])";
    call(scratch.path().join("env/bin/python")).args(["-I", "-c", script]).run()?;
    fs::read_to_string(scratch.path().join("version"))
        .map_err(|_| Error::failure("the Python that uv chose did not say its version"))
}
