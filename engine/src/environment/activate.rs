//! Activating a built environment for a task or a probe.

use super::install::Build;
use super::recipe::Lock;
use super::{Built, Environment, Kind, installed};
use crate::Result;
use pipe_store::AtPath;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

pub(crate) type Variables = BTreeMap<OsString, OsString>;

/// The variable that lists the folders of the project's own packages.
pub(super) const IMPORT_PATH: &str = "PIPE_IMPORT_PATH";
/// The folder, in a build's, that holds pixi's manifest.
pub(super) const PIXI_PROJECT: &str = "project";
const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

const CONDA_HOOK: &str = r#"export CONDA_PREFIX=$1 PATH=$1/bin:$PATH
for script in "$1"/etc/conda/activate.d/*.sh; do if [ -f "$script" ]; then . "$script"; fi; done"#;
const PIXI_HOOK: &str = r#"hook=$("$2" shell-hook --shell bash --frozen --no-install "--environment=$3") || exit
eval "$hook""#;

/// The variables that a conda environment's own scripts set. They run once, here, so that no task waits for
/// them, and with none of the user's variables, which no key covers.
pub(super) fn capture(build: &Build, prefix: &Path) -> Result<BTreeMap<String, String>> {
    let dump = build.folder.join("variables");
    let (hook, folder, name) = match &build.plan.recipe.lock {
        Lock::Pixi(lock) => (PIXI_HOOK, build.folder.join(PIXI_PROJECT), lock.name.as_str()),
        _ => (CONDA_HOOK, build.folder.to_owned(), ""),
    };
    let mut call = build.command(Path::new("bash"), &folder);
    call.variables.retain(|name, _| name == "HOME");
    let script = format!("readonly pipe_dump=$4\n{hook}\n/usr/bin/env -0 > \"$pipe_dump\"");
    call.env("PATH", SYSTEM_PATH)
        .args(["-c", &script, "activate"])
        .arg(prefix)
        .arg(&build.tool)
        .arg(name)
        .arg(&dump)
        .run()?;

    let mut variables = BTreeMap::new();
    for file in installed::entries(&prefix.join("etc/conda/env_vars.d")) {
        let bytes = fs::read(&file).at("read", &file)?;
        variables.extend(serde_json::from_slice::<BTreeMap<String, String>>(&bytes).unwrap_or_default());
    }
    let dumped = fs::read(&dump).at("read", &dump)?;
    for (name, value) in String::from_utf8_lossy(&dumped).split('\0').filter_map(|pair| pair.split_once('='))
    {
        let is_the_shells = ["HOME", "PWD", "OLDPWD", "SHLVL", "_", "PS1"].contains(&name);
        let value = if name == "PATH" { value.trim_end_matches(SYSTEM_PATH) } else { value };
        // pixi's own would lead `pixi run` back to the build.
        if !is_the_shells && (!name.starts_with("PIXI_") || name == "PIXI_ENVIRONMENT_NAME") {
            variables.insert(name.to_owned(), value.to_owned());
        }
    }
    pipe_store::remove(&dump)?;
    Ok(variables)
}

pub(super) fn prepend(variables: &mut Variables, name: &str, front: OsString) {
    let old = variables.remove(&OsString::from(name)).unwrap_or_default();
    let folders = std::env::split_paths(&front).chain(std::env::split_paths(&old));
    let joined = std::env::join_paths(folders.filter(|folder| !folder.as_os_str().is_empty()));
    variables.insert(name.into(), joined.unwrap_or(front));
}

/// The lock's folder, as it stands in a work folder or, for a probe, in the project.
pub(crate) struct Top {
    pub real: PathBuf,
    /// Where the process sees it.
    pub seen: PathBuf,
}

impl Built {
    /// Comes after a stage's `env`, whose `PATH` must not hide the environment. The stage's other
    /// variables stay.
    pub fn activate(
        &self,
        environment: &Environment,
        top: &Top,
        env: &[(String, String)],
        variables: &mut Variables,
    ) {
        variables.retain(|name, _| name != "VIRTUAL_ENV" && name != "CONDA_PREFIX");
        prepend(variables, "PATH", self.prefix.join("bin").into());
        let mut own: BTreeMap<&str, OsString> = BTreeMap::new();
        for (name, value) in &self.variables {
            own.insert(name, self.moved(value, &top.seen).into());
        }
        let folders = environment.locals.iter().flat_map(|local| local.import_folders(&top.real));
        let seen = |folder: PathBuf| {
            crate::paths::normalise(&top.seen.join(crate::paths::relative(&folder, &top.real)))
        };
        own.insert(IMPORT_PATH, std::env::join_paths(folders.map(seen)).unwrap_or_default());
        own.insert("PYTHONNOUSERSITE", "1".into());
        // `uv run` then takes this Python as it is. With no cache and no network, it can add no package.
        own.insert("UV_PYTHON", self.prefix.join("bin/python").into());
        own.extend(
            ["UV_NO_PROJECT", "UV_NO_CONFIG", "UV_NO_CACHE", "UV_OFFLINE"].map(|name| (name, "1".into())),
        );
        match environment.kind {
            Kind::Uv | Kind::Requirements => {
                own.extend(
                    ["VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"].map(|name| (name, self.prefix.clone().into())),
                );
                // For the releases of uv that do not know UV_NO_PROJECT.
                own.insert("UV_NO_SYNC", "1".into());
            }
            Kind::Pixi => {
                own.extend(["PIXI_FROZEN", "PIXI_NO_INSTALL"].map(|name| (name, "true".into())));
                own.insert("PIXI_IN_SHELL", "1".into());
                own.insert("PIXI_PROJECT_ROOT", top.seen.clone().into());
                own.insert("PIXI_PROJECT_MANIFEST", top.seen.join(pixi_manifest(&top.real)).into());
            }
            Kind::Conda | Kind::Image => {}
        }
        for (name, value) in own {
            if name == "PATH" || name == "LD_LIBRARY_PATH" {
                prepend(variables, name, value);
            } else if !env.iter().any(|(declared, _)| declared == name) {
                variables.insert(name.into(), value);
            }
        }
    }

    /// pixi's activation names the project's folder, which it took to be the build's.
    fn moved(&self, value: &str, top: &Path) -> String {
        let project = self.folder.join(PIXI_PROJECT).display().to_string();
        let installed = format!("{project}/.pixi");
        let pieces = value.split(&installed).map(|piece| piece.replace(&project, &top.to_string_lossy()));
        pieces.collect::<Vec<_>>().join(&installed)
    }

    /// Gives `pixi run` a workspace at `top`, in a work folder. Gives the paths that it made.
    pub fn furnish(&self, environment: &Environment, top: &Path) -> Result<Vec<PathBuf>> {
        if environment.kind != Kind::Pixi {
            return Ok(Vec::new());
        }
        let name = self.prefix.file_name().unwrap_or_default();
        let platform = environment.machine.conda_platform();
        let manifest = format!(
            "[workspace]\nname = \"task\"\nchannels = []\nplatforms = [{platform:?}]\n[environments]\n{name:?} = []\n"
        );
        let mut made = Vec::new();
        fs::create_dir_all(top).at("create", top)?;
        for (file, text) in
            [(pixi_manifest(top), &*manifest), ("pixi.lock", "version: 6\nenvironments: {}\npackages: []\n")]
        {
            let path = top.join(file);
            if path.symlink_metadata().is_err() {
                fs::write(&path, text).at("write", &path)?;
                made.push(path);
            }
        }
        let folder = top.join(".pixi");
        pipe_store::remove(&folder)?;
        let link = fs::create_dir_all(folder.join("envs"))
            .and_then(|()| fs::write(folder.join("config.toml"), "detached-environments = false\n"))
            .and_then(|()| std::os::unix::fs::symlink(&self.prefix, folder.join("envs").join(name)));
        link.at("write in", &folder)?;
        made.push(folder);
        Ok(made)
    }
}

fn pixi_manifest(top: &Path) -> &'static str {
    let is_pixis = |text: String| text.contains("[tool.pixi");
    if !top.join("pixi.toml").exists() && fs::read_to_string(top.join("pyproject.toml")).is_ok_and(is_pixis) {
        "pyproject.toml"
    } else {
        "pixi.toml"
    }
}
