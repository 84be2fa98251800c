//! The Python environments that a task finds when it declares none. No key covers them.

use super::installed::{self, entries, site_packages};
use super::lock::{Files, uv};
use super::{Declaration, Kind, Machine, Variables, tool};
use crate::{Error, Result};
use itertools::Itertools;
use pipe_store::AtPath;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

pub(crate) const HOW_TO_DECLARE: &str = "to put packages in the key, add `[environment.py]` with uv = \"uv.lock\" \
     (or pixi, conda, requirements or image), and environment = \"py\" under `[defaults]`";

pub(super) fn is_environment(folder: &Path) -> bool {
    folder.join("pyvenv.cfg").exists() || folder.join("conda-meta").exists()
}

/// What the tasks of one manifest's folder can see.
pub(crate) struct Visible {
    /// Real paths.
    pub folders: Vec<PathBuf>,
    /// A line for each package: its name and version.
    pub packages: String,
    project: PathBuf,
    /// Set where the nearest `.venv` lies beside a `uv.lock`.
    uv: Option<UvProject>,
}

struct UvProject {
    folder: PathBuf,
    lock: String,
    /// How `.venv` differs from that lock.
    difference: Option<String>,
}

impl Visible {
    /// Those that are active, on `PATH`, at the top of the project, or called `.venv` and at or above `folder`.
    pub fn find(project: &Path, folder: &str) -> Self {
        let folder = crate::paths::normalise(&project.join(folder));
        let above = || folder.ancestors().filter(|above| above.starts_with(project) || *above == folder);
        let active =
            ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(std::env::var_os).map(PathBuf::from);
        let path = std::env::var_os("PATH").unwrap_or_default();
        let on_path = std::env::split_paths(&path).filter_map(|bin| Some(bin.parent()?.to_owned()));
        let at_top = project.read_dir().into_iter().flatten().flatten();
        let at_top = at_top
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
            .map(|entry| entry.path());
        let found = on_path.chain(at_top).chain(above().map(|above| above.join(".venv")));
        let found = found.filter(|folder| is_environment(folder)).chain(active);
        let mut folders: Vec<PathBuf> =
            found.filter_map(|folder| folder.canonicalize().ok()).sorted().dedup().collect();
        folders.retain(|folder| !project.starts_with(folder));
        let packages =
            folders.iter().flat_map(|folder| installed::listing(folder)).sorted().dedup().join("\n");
        folders.dedup_by(|inner, outer| inner.starts_with(outer));
        Self { folders, packages, project: project.to_owned(), uv: None }
    }

    /// Also compares the nearest `.venv` with its lock, which only a task that runs needs.
    pub fn with_uv(mut self, folder: &str) -> Self {
        let folder = crate::paths::normalise(&self.project.join(folder));
        let mut above = folder.ancestors().filter(|above| above.starts_with(&self.project));
        self.uv = above.find(|above| is_environment(&above.join(".venv"))).and_then(|folder| {
            let lock = fs::read_to_string(folder.join("uv.lock")).ok()?;
            let difference = check_in_step(folder, &lock).err().map(|error| error.to_string());
            Some(UvProject { folder: folder.to_owned(), lock, difference })
        });
        self
    }

    /// The folders of the project, from its top, that editable installs put on Python's path.
    pub fn editable_folders(&self) -> Vec<PathBuf> {
        let mut folders = Vec::new();
        for file in
            self.folders.iter().flat_map(|prefix| site_packages(prefix)).flat_map(|site| entries(&site))
        {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            // A `.pth` file lists folders. setuptools' finder maps each package to its own folder, in quotes.
            let is_finder = name.starts_with("__editable__") && name.ends_with("finder.py");
            if !is_finder && !name.ends_with(".pth") {
                continue;
            }
            for path in fs::read_to_string(&file).unwrap_or_default().split(['\n', '\'']).map(Path::new) {
                let folder = if is_finder { path.parent().unwrap_or(path) } else { path };
                folders.extend(folder.strip_prefix(&self.project).map(Path::to_owned));
            }
        }
        folders
    }

    /// A task cannot change `.venv`, so `uv run` must not try to. This puts a `uv` on its `PATH` that runs the
    /// command there as it is, or says why that would be wrong. `root` is the work folder; `bin` is a folder
    /// to make in it, which the task sees at `seen`.
    pub fn guard_uv(&self, root: &Path, bin: &Path, seen: &Path, variables: &mut Variables) -> Result<()> {
        let Some(project) = &self.uv else { return Ok(()) };
        let Some(program) = tool::on_path(&["uv"]) else { return Ok(()) };
        let inside = project.folder.strip_prefix(&self.project).unwrap_or(Path::new(""));
        // The copy among `files` is the one in the key, and the lock may have changed since that was read.
        let difference = match fs::read_to_string(root.join(inside).join("uv.lock")) {
            Ok(keyed) if keyed != project.lock => {
                check_in_step(&project.folder, &keyed).err().map(|e| e.to_string())
            }
            _ => project.difference.clone(),
        };
        let quote = |text: &str| shlex::try_quote(text).unwrap_or_default().into_owned();
        let action = match difference {
            Some(why) => {
                let message = format!(
                    "pipe: .venv is not in sync with uv.lock: {why}. Run `uv sync`; or, {HOW_TO_DECLARE}"
                );
                format!("printf '%s\\n' {} >&2; exit 1", quote(&message))
            }
            None => {
                let venv = quote(&project.folder.join(".venv").to_string_lossy());
                format!(
                    "export UV_NO_SYNC=1 UV_NO_PROJECT=1 UV_NO_CONFIG=1 UV_PROJECT_ENVIRONMENT={venv} \
                     VIRTUAL_ENV={venv} UV_PYTHON={venv}/bin/python"
                )
            }
        };
        let program = quote(&program.to_string_lossy());
        let script =
            format!("#!/bin/sh\ncase \" $* \" in *' run '*) {action};; esac\nexec {program} \"$@\"\n");
        let file = bin.join("uv");
        let made = fs::create_dir_all(bin).and_then(|()| fs::write(&file, script));
        made.and_then(|()| fs::set_permissions(&file, fs::Permissions::from_mode(0o755)))
            .at("write", &file)?;
        super::activate::prepend(variables, "PATH", seen.into());
        Ok(())
    }
}

/// `.venv` must hold all that the project needs, and of the lock's packages no other version.
fn check_in_step(folder: &Path, text: &str) -> Result<()> {
    let venv = folder.join(".venv");
    let mut read = |path: &str| {
        Ok(if path == "uv.lock" { Some(text.to_owned()) } else { fs::read_to_string(folder.join(path)).ok() })
    };
    let (target, groups, extras) = Default::default();
    let declaration = Declaration { kind: Kind::Uv, target, python: None, groups, extras, name: None };
    let lock = uv::Lock::read(&mut Files(&mut read), "uv.lock", &declaration)?;
    let python = installed::python_version(&venv).map(|version| version.split('.').take(3).join("."));
    let needed = lock.select(&Machine::here(python))?.packages;
    let found = installed::packages(&venv);
    for package in &found {
        let mut locked = lock.versions().filter(|(name, _)| *name == package.name).peekable();
        if locked.peek().is_some()
            && !locked.any(|(_, version)| installed::is_version(version, &package.version))
        {
            return Err(Error::failure(format!("it has {} {}", package.name, package.version)));
        }
    }
    match needed.iter().find(|needed| !found.iter().any(|found| found.name == needed.name)) {
        Some(missing) => Err(Error::failure(format!("it lacks {}", missing.name))),
        None => Ok(()),
    }
}
