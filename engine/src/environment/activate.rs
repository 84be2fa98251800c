//! Activating a built environment for a task or a probe.

use super::install::Build;
use super::recipe::Lock;
use super::{Built, Environment, Kind, installed, outsiders};
use crate::{Error, Result};
use pipe_store::AtPath;
use serde::{Deserialize, Serialize};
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
const PIXI_HOOK: &str = r#""$0" shell-hook --shell bash --frozen --no-install "--environment=$1" > "$2""#;
/// Starts [`Activation::script`]. A probe of a replay has no project, and takes the build's copies.
const IN_TASK: &str = r#"pipe_folder=$PWD
set --
pipe_find() {
    pipe_script=$1 pipe_file=$PIXI_PROJECT_ROOT/$1
    if [ ! -f "$pipe_file" ]; then pipe_file=$pipe_copies/$1; fi
}
trap 'echo "pipe: the activation script $pipe_script failed. Is all that it reads among the files?" >&2; exit 1' EXIT
if [ -d "$PIXI_PROJECT_ROOT" ]; then cd "$PIXI_PROJECT_ROOT"; fi
set -e"#;

/// What a conda environment's activation does.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Activation {
    /// What is set before any script of the project's own.
    variables: BTreeMap<String, String>,
    /// From the first such script on. It runs in each task, since those may read the task's `files`.
    script: String,
    /// The paths of those scripts, from the lock's folder.
    scripts: Vec<String>,
}

/// The packages' own scripts run once, here, so that no task waits for them, and with none of the user's
/// variables, which no key covers.
pub(super) fn capture(build: &Build, prefix: &Path) -> Result<Activation> {
    let dump = build.folder.join("variables");
    let bash = |script: &str, folder: &Path| {
        let mut call = build.command(Path::new("bash"), folder);
        call.variables.retain(|name, _| name == "HOME");
        call.env("PATH", SYSTEM_PATH).args(["-c", script])
    };
    let (mut activation, mut folder) = (Activation::default(), build.folder.to_owned());
    let mut hook = CONDA_HOOK.to_owned();
    if let Lock::Pixi(lock) = &build.plan.recipe.lock {
        folder.push(PIXI_PROJECT);
        bash(PIXI_HOOK, &folder).arg(&build.tool).arg(&lock.name).arg(&dump).run()?;
        activation.scripts = lock.scripts().filter_map(crate::paths::inner).collect();
        hook = activation.take_own_part(&fs::read_to_string(&dump).at("read", &dump)?, &folder);
        pipe_store::remove(&dump)?;
    }
    let script = format!("readonly pipe_dump=$2\n{hook}\n/usr/bin/env -0 > \"$pipe_dump\"");
    bash(&script, &folder).arg("activate").arg(prefix).arg(&dump).run()?;
    if !dump.exists() {
        return Err(Error::failure("a package's activation script ended the shell"));
    }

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
    Ok(Activation { variables, ..activation })
}

impl Activation {
    /// Keeps pixi's hook from the project's first script on, and gives what comes before.
    fn take_own_part(&mut self, hook: &str, project: &Path) -> String {
        let mut before = String::new();
        for line in hook.lines() {
            let sourced =
                line.strip_prefix(". ").and_then(shlex::split).and_then(|words| words.into_iter().next());
            let is_sourced =
                |script: &&String| sourced.as_ref().is_some_and(|it| project.join(script) == Path::new(it));
            match self.scripts.iter().find(is_sourced) {
                Some(script) => self.script += &format!("pipe_find {}; . \"$pipe_file\"\n", quote(script)),
                None if self.script.is_empty() => before += &format!("{line}\n"),
                None => self.script += &format!("{line}\n"),
            }
        }
        before
    }
}

fn quote(text: &str) -> String {
    shlex::try_quote(text).unwrap_or_default().into_owned()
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
        outsiders::remove(&self.folder, env, variables);
        prepend(variables, "PATH", self.prefix.join("bin").into());
        let mut own: BTreeMap<&str, OsString> = BTreeMap::new();
        for (name, value) in &self.activation.variables {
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
                own.insert("PIXI_PROJECT_ROOT", crate::paths::normalise(&top.seen).into());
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

    /// Has a command start with the project's own activation scripts. The stage's `env` holds after them too.
    pub fn wrap(&self, env: &[(String, String)], command: &mut Vec<OsString>) {
        if self.activation.script.is_empty() {
            return;
        }
        let copies = quote(&self.folder.join(PIXI_PROJECT).to_string_lossy());
        let mut script = format!("pipe_copies={copies} pipe_command=(\"$@\")\n{IN_TASK}\n");
        script += &self.activation.script;
        script += "set +e; trap - EXIT; cd \"$pipe_folder\"\n";
        for (name, value) in env.iter().filter(|(name, _)| name != "PATH" && name != "LD_LIBRARY_PATH") {
            script += &format!("export {}\n", quote(&format!("{name}={value}")));
        }
        script += "exec \"${pipe_command[@]}\"";
        command.splice(..0, ["bash", "-c", &script, "activate"].map(OsString::from));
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
        for script in
            self.activation.scripts.iter().filter(|script| top.join(script).symlink_metadata().is_err())
        {
            let (path, copy) = (top.join(script), self.folder.join(PIXI_PROJECT).join(script));
            let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
            folder.and_then(|()| fs::copy(copy, &path)).at("write", &path)?;
            made.push(path);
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
