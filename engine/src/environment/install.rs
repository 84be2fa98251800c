//! Having each tool install an environment.

use super::activate::{self, IMPORT_PATH};
use super::contents::BuildPlan;
use super::lock::{conda, pixi, requirements, uv};
use super::recipe::Lock;
use super::tool::{self, Call};
use super::{Built, Environment, Kind, container, installed};
use crate::paths::normalise;
use crate::{Cause, Error, Result};
use pipe_store::{AtPath, Placement, Store, remove};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

/// One build, in an empty folder.
pub(super) struct Build<'a> {
    pub environment: &'a Environment,
    pub plan: &'a BuildPlan,
    pub folder: &'a Path,
    /// The lock's folder in the project. It need not exist.
    pub origin: PathBuf,
    pub store: &'a Store,
    pub tool: PathBuf,
    pub log: PathBuf,
    pub lock: &'a File,
}

fn write(path: &Path, text: &str) -> Result<()> {
    let made = path.parent().map_or(Ok(()), fs::create_dir_all);
    Ok(made.and_then(|()| fs::write(path, text)).at("write", path)?)
}

impl Build<'_> {
    pub fn run(&self) -> Result<Built> {
        let prefix = match &self.plan.recipe.lock {
            Lock::Uv(lock) => self.uv(lock)?,
            Lock::Requirements(list) => self.requirements(list)?,
            Lock::Pixi(lock) => self.pixi(lock)?,
            Lock::Conda(list) => self.conda(list)?,
            Lock::Registry(reference) => return container::pull(self, reference),
            Lock::ImageFile(_) => {
                let node =
                    self.environment.image().ok_or_else(|| Error::damage("the image's file is missing"))?;
                let file = self.folder.join(container::FILE);
                self.store.fetch([&node])?;
                self.store.checkout(&node, &file, Placement::ReadOnly)?;
                return Ok(container::of_file(self));
            }
        };
        installed::check(&prefix, &self.plan.packages)?;
        self.register_locals(&prefix)?;
        let mut built = Built { folder: self.folder.to_owned(), prefix, ..Built::default() };
        if self.environment.kind == Kind::Requirements {
            self.check_complete(&built.prefix)?;
        }
        if self.plan.recipe.needs_python() {
            built.interpreter = installed::python_version(&built.prefix);
        } else {
            let python = self.plan.packages.iter().find(|package| package.name == "python");
            built.interpreter = python.map(|python| python.version.clone());
            built.variables = activate::capture(self, &built.prefix)?;
            self.compile(&built.prefix)?;
        }
        built.packages = installed::listing(&built.prefix);
        Ok(built)
    }

    pub fn command(&self, program: &Path, folder: &Path) -> Call<'_> {
        let (arguments, folder) = (vec![program.into()], folder.to_owned());
        Call { arguments, variables: tool::users_variables(), folder, log: &self.log, lock: Some(self.lock) }
            .env("NO_COLOR", "1")
    }

    fn python(&self) -> String {
        let version = self.plan.recipe.python.as_ref().or(self.environment.machine.python.as_ref());
        format!("cpython@{}", version.map_or("3", String::as_str))
    }

    /// Files are copied, not linked: an edit in the user's own `.venv` must not reach this environment.
    fn uv_command(&self, folder: &Path) -> Call<'_> {
        let call =
            self.command(&self.tool, folder).env("UV_LINK_MODE", "copy").env("UV_COMPILE_BYTECODE", "1");
        let settings = self.origin.join("uv.toml");
        if settings.is_file() && std::env::var_os("UV_CONFIG_FILE").is_none() {
            return call.env("UV_CONFIG_FILE", settings);
        }
        call
    }

    /// uv works on copies of the two files, so it installs what was keyed, whatever is edited meanwhile.
    fn uv(&self, lock: &uv::Lock) -> Result<PathBuf> {
        let (prefix, top) = (self.folder.join("env"), self.folder.join("project"));
        let depth = lock.local_archives().map(|path| path.matches("../").count()).max().unwrap_or(0);
        let project = top.join("up/".repeat(depth.min(64)));
        write(&project.join("uv.lock"), &lock.text)?;
        write(&project.join("pyproject.toml"), &lock.project_text)?;
        for path in lock.local_archives().filter(|path| !path.starts_with('/')) {
            let place = normalise(&project.join(path));
            let is_behind_link = place.ancestors().take_while(|above| *above != top).any(Path::is_symlink);
            if place.starts_with(&top) && !is_behind_link && !place.exists() {
                let made = place.parent().map_or(Ok(()), fs::create_dir_all);
                made.and_then(|()| std::os::unix::fs::symlink(self.origin.join(path), &place))
                    .at("create", &place)?;
            }
        }
        self.uv_command(&project)
            .env("UV_PROJECT_ENVIRONMENT", &prefix)
            .args(["sync", "--frozen", "--no-default-groups", "--python", &self.python()])
            .args(lock.groups.iter().map(|group| format!("--group={group}")))
            .args(lock.extras.iter().map(|extra| format!("--extra={extra}")))
            .args(lock.local_names().map(|name| format!("--no-install-package={name}")))
            .run()?;
        remove(&top)?;
        Ok(prefix)
    }

    fn requirements(&self, list: &requirements::List) -> Result<PathBuf> {
        let (prefix, file) = (self.folder.join("env"), self.folder.join("requirements.txt"));
        write(&file, &list.lines.join("\n"))?;
        let links = list
            .links
            .iter()
            .map(|link| if link.contains("://") { link.into() } else { self.origin.join(link) });
        self.uv_command(self.folder)
            .args(["venv", "--no-project", "--python", &self.python()])
            .arg(&prefix)
            .run()?;
        self.uv_command(self.folder)
            .args(["pip", "install", "--no-deps", "-r", "requirements.txt", "--python"])
            .arg(&prefix)
            .args(links.flat_map(|link| ["--find-links".into(), link]))
            .run()?;
        Ok(prefix)
    }

    /// Only the packages themselves say what they need. Other complaints are the user's to overrule.
    fn check_complete(&self, prefix: &Path) -> Result<()> {
        let checked = self.uv_command(self.folder).args(["pip", "check", "--python"]).arg(prefix).run();
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        match log.lines().find(|line| line.contains("but it's not installed")) {
            Some(line) => {
                Err(Error::usage(format!("not every package is pinned. {line}")).hint(requirements::COMPILE))
            }
            None => unless_interrupted(checked),
        }
    }

    fn pixi(&self, lock: &pixi::Lock) -> Result<PathBuf> {
        let project = self.folder.join(activate::PIXI_PROJECT);
        for (path, text) in &lock.files {
            let inside = crate::paths::inner(path).ok_or_else(|| {
                Error::usage(format!("the activation script {path} lies outside the lock's folder"))
            })?;
            write(&project.join(inside), text)?;
        }
        // The user's settings for mirrors count, but not one that would put the environment elsewhere.
        let own = fs::read_to_string(self.origin.join(".pixi/config.toml")).unwrap_or_default();
        let own: Vec<&str> = own.lines().filter(|line| !line.starts_with("detached-environments")).collect();
        write(
            &project.join(".pixi/config.toml"),
            &format!("detached-environments = false\n{}\n", own.join("\n")),
        )?;
        self.command(&self.tool, &project)
            .env("PIXI_NO_HARD_LINKS", "true")
            .args(["install", "--frozen", "--manifest-path", lock.manifest])
            .arg(format!("--environment={}", lock.name))
            .args(self.environment.locals.iter().map(|local| format!("--skip={}", local.name)))
            .run()?;
        write(&project.join(".pixi/config.toml"), "detached-environments = false\n")?;
        Ok(project.join(".pixi/envs").join(&lock.name))
    }

    fn conda(&self, list: &conda::List) -> Result<PathBuf> {
        let prefix = self.folder.join("env");
        write(&self.folder.join("explicit.txt"), &format!("@EXPLICIT\n{}\n", list.addresses.join("\n")))?;
        self.command(&self.tool, self.folder)
            .env("CONDA_ALWAYS_COPY", "true")
            .env("MAMBA_ALWAYS_COPY", "true")
            .args(["create", "--yes", "--file", "explicit.txt", "--prefix"])
            .arg(&prefix)
            .run()?;
        Ok(prefix)
    }

    fn register_locals(&self, prefix: &Path) -> Result<()> {
        let locals = &self.environment.locals;
        for site in installed::site_packages(prefix).iter().filter(|_| !locals.is_empty()) {
            locals.iter().try_for_each(|local| local.register(prefix, site))?;
            // Unlike PYTHONPATH this shadows no package, and a stage's `env` does not replace it.
            let line = format!(
                "import os, sys; sys.path += filter(None, os.getenv('{IMPORT_PATH}', '').split(':'))\n"
            );
            write(&site.join("pipe.pth"), &line)?;
        }
        Ok(())
    }

    /// No task can write bytecode here. Some packages hold files that are not meant to compile.
    fn compile(&self, prefix: &Path) -> Result<()> {
        let sites = installed::site_packages(prefix);
        let Some(library) = sites.first().and_then(|site| site.parent()) else { return Ok(()) };
        let call = self.command(&prefix.join("bin/python"), self.folder);
        unless_interrupted(
            call.args(["-I", "-m", "compileall", "-qq", "-j0", "-x", "/tests?/"]).arg(library).run(),
        )
    }
}

fn unless_interrupted(result: Result<()>) -> Result<()> {
    result.or_else(|error| if error.cause() == Cause::Interrupted { Err(error) } else { Ok(()) })
}
