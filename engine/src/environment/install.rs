//! Having each tool install an environment.

use super::activate::{self, IMPORT_PATH};
use super::archives::{Archives, Disk, Place, sha256};
use super::contents::BuildPlan;
use super::lock::{conda, pixi, requirements, uv};
use super::machine::minor;
use super::recipe::{Lock, PATCHES};
use super::tool::{self, Call};
use super::{Built, Environment, Kind, Machine, container, installed, outsiders, records};
use crate::paths::{file_name, normalise};
use crate::{Cause, Error, Result};
use pipe_store::{AtPath, Placement, Store, remove};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

/// The variables that give each tool its cache.
const CACHES: [&str; 3] = ["UV_CACHE_DIR", "PIXI_CACHE_DIR", "CONDA_PKGS_DIRS"];

/// One build, in an empty folder.
#[derive(Clone)]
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
    /// An empty folder for the tool to use in place of the user's cache.
    pub cache: Option<PathBuf>,
}

fn write(path: &Path, text: &str) -> Result<()> {
    let made = path.parent().map_or(Ok(()), fs::create_dir_all);
    Ok(made.and_then(|()| fs::write(path, text)).at("write", path)?)
}

fn link(target: &Path, place: &Path) -> Result<()> {
    let made = place.parent().map_or(Ok(()), fs::create_dir_all);
    Ok(made.and_then(|()| std::os::unix::fs::symlink(target, place)).at("create", place)?)
}

impl Build<'_> {
    pub fn run(&self) -> Result<Built> {
        match &self.plan.recipe.lock {
            Lock::Registry(reference) => container::pull(self, reference),
            Lock::ImageFile(name) => {
                let node =
                    self.environment.image().ok_or_else(|| Error::damage("the image's file is missing"))?;
                let file = self.folder.join(container::FILE);
                self.store.fetch([&node])?;
                self.store.checkout(&node, &file, Placement::ReadOnly)?;
                container::check_file(&file, name)?;
                Ok(container::of_file(self))
            }
            Lock::Uv(lock) => self.packages(&|build| build.uv(lock)),
            Lock::Requirements(list) => self.packages(&|build| build.requirements(list)),
            Lock::Pixi(lock) => self.packages(&|build| build.pixi(lock)),
            Lock::Conda(list) => self.packages(&|build| build.conda(list)),
        }
    }

    /// `install` gives the prefix.
    fn packages(&self, install: &dyn Fn(&Build) -> Result<PathBuf>) -> Result<Built> {
        self.check_archives()?;
        let prefix = self.install_unedited(install)?;
        self.check_archives()?;
        installed::check(&prefix, &self.plan.packages)?;
        outsiders::write_launchers(self.folder)?;
        self.register_locals(&prefix)?;
        let mut built = Built { folder: self.folder.to_owned(), prefix, ..Built::default() };
        if self.environment.kind == Kind::Requirements {
            installed::check_labels(&built.prefix, &self.plan.packages)?;
            self.check_complete(&built.prefix)?;
        }
        if self.plan.recipe.needs_python() {
            built.interpreter = installed::python_version(&built.prefix);
        } else {
            let python = self.plan.packages.iter().find(|package| package.name == "python");
            built.interpreter = python.map(|python| python.version.clone());
            built.activation = activate::capture(self, &built.prefix)?;
            self.compile(&built.prefix)?;
        }
        built.packages = installed::listing(&built.prefix);
        Ok(built)
    }

    /// The user's cache serves, unless what came from it is in doubt.
    fn install_unedited(&self, install: &dyn Fn(&Build) -> Result<PathBuf>) -> Result<PathBuf> {
        let prefix = install(self)?;
        records::unlink_from_caches(&prefix)?;
        let in_wheels = records::doubtful_in_wheels(&prefix, &self.plan.packages);
        let Some(file) = in_wheels.or_else(|| records::doubtful_in_conda(&prefix, None)) else {
            return Ok(prefix);
        };
        tracing::warn!(
            "{} does not match its package's list of hashes, and may have been edited through a hard link to the \
             tool's cache; building `{}` with an empty cache",
            file.strip_prefix(&prefix).unwrap_or(&file).display(),
            self.environment.name
        );
        installed::entries(self.folder).try_for_each(|path| remove(&path))?;
        let cache = self.folder.join("cache");
        fs::create_dir(&cache).at("create", &cache)?;
        let prefix = install(&Build { cache: Some(cache.clone()), ..self.clone() })?;
        records::unlink_from_caches(&prefix)?;
        // conda also searches the caches that its settings name.
        if let Some(file) = records::doubtful_in_conda(&prefix, Some(&cache)) {
            return Err(Error::failure(format!(
                "{} does not match its package's list of hashes",
                file.display()
            ))
            .hint("remove that package's folder from the cache"));
        }
        remove(&cache)?;
        Ok(prefix)
    }

    /// The local files must be those that the key was made from, perhaps long ago and elsewhere.
    fn check_archives(&self) -> Result<()> {
        let disk = Disk { origin: &self.origin, hash: &|path| sha256(path).map(hex::encode) };
        let (found, keyed) =
            (disk.survey(&self.plan.packages, &Archives::new())?, &self.environment.machine.archives);
        match found.keys().chain(keyed.keys()).find(|name| found.get(*name) != keyed.get(*name)) {
            Some(name) => Err(Error::failure(format!("the local file of {name} is not the one in the key"))),
            None => Ok(()),
        }
    }

    pub fn command(&self, program: &Path, folder: &Path) -> Call<'_> {
        let (arguments, folder, mut variables) =
            (vec![program.into()], folder.to_owned(), tool::users_variables());
        if let Some(cache) = &self.cache {
            variables.retain(|name, _| !name.to_string_lossy().starts_with("PIXI_CACHE_"));
            variables.extend(CACHES.map(|name| (name.into(), cache.into())));
        }
        Call { arguments, variables, folder, log: &self.log, lock: Some(self.lock) }.env("NO_COLOR", "1")
    }

    /// What to ask uv for: the release that the recipe asks for, or else any that gets the same packages.
    fn python(&self) -> String {
        let (recipe, machine) = (&self.plan.recipe, &self.environment.machine);
        let python = machine.python.as_deref().unwrap_or("3");
        let minor = minor(python);
        if python != minor && recipe.python.as_deref() == Some(python) {
            return format!("cpython@{python}");
        }
        let will_do = |release: &String| {
            let there = || recipe.select(&Machine { python: Some(release.clone()), ..machine.clone() });
            recipe.allows_python(release)
                && (python == minor || there().is_ok_and(|it| it.packages == self.plan.packages))
        };
        let others = PATCHES.map(|patch| format!("{minor}.{patch}")).filter(|release| !will_do(release));
        match others.map(|release| format!(",!={release}")).collect::<String>() {
            excluded if excluded.is_empty() => format!("cpython@{minor}"),
            excluded => format!("cpython=={minor}.*{excluded}"),
        }
    }

    /// uv knows a cached wheel by its name, and a local one may have been built again.
    fn refreshed(&self) -> impl Iterator<Item = String> {
        self.environment.machine.archives.keys().map(|name| format!("--refresh-package={name}"))
    }

    /// Makes the relative ones among `paths` lead from `project`, which lies in `top`, to the user's files.
    fn link_archives<'a>(
        &self,
        top: &Path,
        project: &Path,
        paths: impl Iterator<Item = &'a str>,
    ) -> Result<Vec<PathBuf>> {
        let mut links = Vec::new();
        for path in paths.filter(|path| !path.starts_with('/')) {
            let place = normalise(&project.join(path));
            let is_behind_link = place.ancestors().take_while(|above| *above != top).any(Path::is_symlink);
            if place.starts_with(top) && !is_behind_link && !place.exists() {
                link(&self.origin.join(path), &place)?;
                links.push(place);
            }
        }
        Ok(links)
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
        self.link_archives(&top, &project, lock.local_archives())?;
        self.uv_command(&project)
            .env("UV_PROJECT_ENVIRONMENT", &prefix)
            .args(["sync", "--frozen", "--no-default-groups", "--python", &self.python()])
            .args(self.refreshed())
            .args(lock.groups.iter().map(|group| format!("--group={group}")))
            .args(lock.extras.iter().map(|extra| format!("--extra={extra}")))
            .args(lock.local_names().map(|name| format!("--no-install-package={name}")))
            .run()?;
        remove(&top)?;
        Ok(prefix)
    }

    fn requirements(&self, list: &requirements::List) -> Result<PathBuf> {
        let (prefix, file) = (self.folder.join("env"), self.folder.join("requirements.txt"));
        let (mut lines, archives) = (list.lines.clone(), self.folder.join("archives"));
        // Links spare the paths any quoting.
        for (number, requirements::Archive { name, path, rest }) in list.archives.iter().enumerate() {
            let place = format!("{number}/{}", file_name(path));
            link(&self.origin.join(path), &archives.join(&place))?;
            lines.push(format!("{name} @ ./archives/{place}{rest}"));
        }
        write(&file, &lines.join("\n"))?;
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
            .args(self.refreshed())
            .run()?;
        remove(&archives)?;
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
                Error::usage(format!("the activation script {path} is outside the lock file's folder"))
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
        let places = self.plan.packages.iter().flat_map(|package| &package.places);
        let links = self.link_archives(&project, &project, places.map(Place::path))?;
        self.command(&self.tool, &project)
            .env("PIXI_NO_HARD_LINKS", "true")
            .args(["install", "--frozen", "--manifest-path", lock.manifest])
            .arg(format!("--environment={}", lock.name))
            .args(self.environment.locals.iter().map(|local| format!("--skip={}", local.name)))
            .run()?;
        links.iter().try_for_each(|link| remove(link))?;
        let settings = "detached-environments = false\nshell.source-completion-scripts = false\n";
        write(&project.join(".pixi/config.toml"), settings)?;
        Ok(project.join(".pixi/envs").join(&lock.name))
    }

    fn conda(&self, list: &conda::List) -> Result<PathBuf> {
        let prefix = self.folder.join("env");
        write(&self.folder.join("explicit.txt"), &list.text(&self.environment.machine))?;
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
