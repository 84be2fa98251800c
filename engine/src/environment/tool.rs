//! Finding and running the programs that build environments.

use super::{Kind, Variables};
use crate::platform::{Ending, Launch};
use crate::{Cause, Error, Result};
use pipe_store::AtPath;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// The user's variables that would make a tool install something else, or somewhere else. Those for indexes,
/// proxies, caches and credentials all stay.
const WITHHELD: &[&str] = &[
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "PYTHONHOME",
    "PYTHONPATH",
    "PYTHONPYCACHEPREFIX",
    "UV_PYTHON",
    "UV_PROJECT",
    "UV_WORKING_DIR",
    "UV_SYSTEM_PYTHON",
    "UV_LOCKED",
    "UV_FROZEN",
    "UV_DEV",
    "UV_NO_DEV",
    "UV_NO_GROUP",
    "UV_NO_BINARY",
    "UV_NO_BINARY_PACKAGE",
    "UV_NO_VERIFY_HASHES",
    "UV_OVERRIDE",
    "UV_CONSTRAINT",
    "UV_TORCH_BACKEND",
    "PIXI_LOCKED",
    "PIXI_FROZEN",
    "PIXI_NO_INSTALL",
    "PIXI_IN_SHELL",
    "PIXI_PROJECT_MANIFEST",
    "PIXI_ENVIRONMENT_NAME",
];

/// The first of the programs that is on `PATH`.
pub(crate) fn on_path(programs: &[&str]) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let is_program =
        |file: &PathBuf| file.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    let places = |program| std::env::split_paths(&path).map(move |folder| folder.join(program));
    std::path::absolute(programs.iter().flat_map(places).find(is_program)?).ok()
}

/// The program that builds a kind. `is_file` says that an image is a `.sif` file.
pub(crate) fn find(kind: Kind, is_file: bool) -> Result<PathBuf> {
    let (programs, named, install): (&[&str], _, _) = match kind {
        Kind::Uv | Kind::Requirements => (&["uv"], "uv", "pip install uv"),
        Kind::Pixi => (&["pixi"], "pixi", "conda install -c conda-forge pixi"),
        Kind::Conda => (
            &["micromamba", "mamba", "conda"],
            "micromamba, mamba or conda",
            "pixi global install micromamba",
        ),
        Kind::Image if is_file => (&["apptainer"], "apptainer", "conda install -c conda-forge apptainer"),
        Kind::Image => (
            &["apptainer", "podman", "docker"],
            "apptainer, podman or docker",
            "conda install -c conda-forge apptainer",
        ),
    };
    on_path(programs).ok_or_else(|| {
        Error::usage(format!("it needs {named}, which is not on PATH"))
            .hint(format!("install it, as with `{install}`"))
    })
}

pub(super) fn users_variables() -> Variables {
    std::env::vars_os().filter(|(name, _)| !WITHHELD.iter().any(|withheld| name == withheld)).collect()
}

/// One command of a build. It dies with `pipe`, and until then it holds the build's lock.
pub(super) struct Call<'a> {
    pub arguments: Vec<OsString>,
    pub variables: Variables,
    pub folder: PathBuf,
    pub log: &'a Path,
    pub lock: Option<&'a File>,
}

impl Call<'_> {
    pub fn args<S: AsRef<OsStr>>(mut self, words: impl IntoIterator<Item = S>) -> Self {
        self.arguments.extend(words.into_iter().map(|word| word.as_ref().to_owned()));
        self
    }

    pub fn arg(self, word: impl AsRef<OsStr>) -> Self {
        self.args([word])
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.variables.insert(name.into(), value.as_ref().to_owned());
        self
    }

    /// A failure shows the end of the log.
    pub fn run(self) -> Result<()> {
        let Self { arguments, variables, folder, log, lock } = self;
        let program = Path::new(&arguments[0]).file_name().unwrap_or_default().display().to_string();
        let output = File::create(log).at("write", log)?;
        let launch = Launch {
            arguments,
            environment: variables.into_iter().collect(),
            folder: folder.clone(),
            output: Some(output.as_fd()),
            locks: lock.iter().map(|lock| lock.as_fd()).collect(),
            ..Launch::default()
        };
        match launch.run(None).at("run a command in", &folder)? {
            Ending::Exited(status) if status.success() => Ok(()),
            Ending::Exited(status) => {
                Err(Error::failure(format!("{program} failed ({status}){}", last_lines(log))))
            }
            Ending::Unstarted(error) => Err(Error::failure(format!("cannot start {program}: {error}"))),
            Ending::Outlived(_) => Err(Error::failure(format!("{program} left a process running"))),
            Ending::Interrupted | Ending::TimedOut => {
                Err(Error::new(Cause::Interrupted, "it was interrupted"))
            }
        }
    }
}

fn last_lines(log: &Path) -> String {
    let bytes = fs::read(log).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    lines[lines.len().saturating_sub(20)..]
        .iter()
        .map(|line| format!("\n  {}", without_passwords(line)))
        .collect()
}

/// An error can reach a report, and a tool may print an index's address whole.
fn without_passwords(line: &str) -> String {
    let hide = |word: &str| {
        let (scheme, address) = word.split_once("://")?;
        let host = address.split('/').next()?.rfind('@')?;
        Some(format!("{scheme}://***{}", &address[host..]))
    };
    line.split(' ').map(|word| hide(word).unwrap_or_else(|| word.to_owned())).collect::<Vec<_>>().join(" ")
}
