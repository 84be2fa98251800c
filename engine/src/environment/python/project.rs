//! The project's own packages. None is installed: an environment gets only its name and entry points,
//! and a task finds its code among the copies of its `files`.

use super::normal_name;
use crate::environment::lock::Lookup;
use crate::manifest::Item;
use crate::paths::{inner, join};
use crate::{Error, Result};
use pipe_store::AtPath;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::environment) struct Local {
    pub name: String,
    pub version: String,
    /// From the lock's folder.
    pub folder: String,
    /// The folders in it that hold its modules, where its project file says.
    roots: Vec<String>,
    /// By group, then by name.
    entry_points: BTreeMap<String, BTreeMap<String, String>>,
}

const SCRIPTS: [(&str, &str); 2] = [("scripts", "console_scripts"), ("gui-scripts", "gui_scripts")];

impl Local {
    /// `project` is its pyproject.toml, which a package with only a setup.py lacks.
    pub fn new(name: &str, folder: &str, project: Option<&Item>) -> Result<Self> {
        let mut local = Self {
            name: normal_name(name),
            version: "0".to_owned(),
            folder: crate::paths::normalise(Path::new(folder)).to_string_lossy().into_owned(),
            roots: Vec::new(),
            entry_points: BTreeMap::new(),
        };
        if let Some(project) = project {
            local.version = project.text_at("project.version").unwrap_or("0").to_owned();
            local.roots = roots(project);
            for (key, group) in SCRIPTS {
                local.add_entry_points(group, project.at("project").and_then(|table| table.get(key)));
            }
            for group in project.fields_at("project.entry-points") {
                local.add_entry_points(&group.name, Some(&group.item));
            }
        }
        // These become names of files, and a seal may come from anyone.
        let scripts = local.scripts().map(|(name, _)| name);
        let is_plain = |name: &&String| inner(name).is_some() && !name.contains(['/', '\n']);
        if let Some(name) = scripts.chain([&local.name, &local.version]).find(|name| !is_plain(name)) {
            return Err(Error::usage(format!("`{name}` cannot be a package's name, version or script")));
        }
        Ok(local)
    }

    fn add_entry_points(&mut self, group: &str, table: Option<&Item>) {
        for field in table.and_then(|table| table.fields().ok()).unwrap_or_default() {
            let target = field.item.raw().unwrap_or_default().to_owned();
            self.entry_points.entry(group.to_owned()).or_default().insert(field.name.clone(), target);
        }
    }

    fn scripts(&self) -> impl Iterator<Item = (&String, &String)> {
        SCRIPTS.iter().filter_map(|(_, group)| self.entry_points.get(*group)).flatten()
    }

    /// Where `import` is to look, if the lock's folder lies at `top`.
    pub fn import_folders(&self, top: &Path) -> Vec<PathBuf> {
        let folder = crate::paths::normalise(&top.join(&self.folder));
        if !self.roots.is_empty() {
            return self.roots.iter().map(|root| crate::paths::normalise(&folder.join(root))).collect();
        }
        let module = self.name.replace('-', "_");
        // Some projects have a package that is itself called `src`.
        let is_flat = folder.join(&module).is_dir() || folder.join("src/__init__.py").exists();
        if folder.join("src").is_dir() && !is_flat { vec![folder.join("src")] } else { vec![folder] }
    }

    /// Writes its metadata and scripts into an environment.
    pub fn register(&self, prefix: &Path, site: &Path) -> Result<()> {
        let Self { name, version, .. } = self;
        let mut entry_points = String::new();
        for (group, entries) in &self.entry_points {
            entry_points += &format!("[{group}]\n");
            entry_points.extend(entries.iter().map(|(name, target)| format!("{name} = {target}\n")));
        }
        let folder = site.join(format!("{}-{version}.dist-info", name.replace('-', "_")));
        fs::create_dir_all(&folder).at("create", &folder)?;
        for (file, text) in [
            ("METADATA", format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")),
            ("WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n".to_owned()),
            ("RECORD", String::new()),
            ("entry_points.txt", entry_points),
        ] {
            fs::write(folder.join(file), text).at("write in", &folder)?;
        }
        for (script, target) in self.scripts() {
            let path = prefix.join("bin").join(script);
            pipe_store::remove(&path)?;
            fs::write(&path, launcher(target)).at("write", &path)?;
            fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).at("write", &path)?;
        }
        Ok(())
    }
}

/// The second line is a command to `sh` and a string to Python. A `#!` line has no room for a long path.
fn launcher(target: &str) -> String {
    let target = target.split('[').next().unwrap_or_default();
    let (module, function) = target.split_once(':').unwrap_or((target, "main"));
    let (module, function) = (module.trim(), function.trim());
    let first = function.split('.').next().unwrap_or_default();
    format!(
        "#!/bin/sh\n'''exec' \"$(dirname -- \"$0\")/python\" \"$0\" \"$@\"\n' '''\nimport sys\n\
         from {module} import {first}\nif __name__ == \"__main__\":\n    sys.exit({function}())\n"
    )
}

/// What the common build back ends are told about where the modules lie.
fn roots(project: &Item) -> Vec<String> {
    let mut roots = Vec::new();
    for key in [
        "tool.setuptools.packages.find.where",
        "tool.setuptools.package-dir.",
        "tool.uv.build-backend.module-root",
        "tool.maturin.python-source",
        "tool.pdm.build.package-dir",
        "tool.hatch.build.sources",
        "tool.hatch.build.targets.wheel.sources",
    ] {
        roots.extend(project.texts_at(key));
    }
    for key in ["tool.hatch.build.packages", "tool.hatch.build.targets.wheel.packages"] {
        let parent = |path: &'_ str| path.trim_end_matches('/').rfind('/').unwrap_or(0);
        roots.extend(project.texts_at(key).map(|package| &package[..parent(package)]));
    }
    let poetry = project.list_at("tool.poetry.packages").iter();
    roots.extend(poetry.map(|package| package.text_at("from").unwrap_or_default()));
    itertools::Itertools::unique(roots.into_iter()).map(|root| join(".", root)).collect()
}
