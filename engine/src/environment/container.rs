//! Pulling an image, and the command line that runs a task in it.

use super::install::Build;
use super::{Built, Variables, tool};
use crate::platform::Launch;
use crate::{Error, Result};
use pipe_store::AtPath;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The image, in a build's folder.
pub(super) const FILE: &str = "image.sif";
/// Where a task in an image sees its work folder.
pub(crate) const WORK: &str = "/pipe";

/// Many images have no bash. `sh` then runs the script, as strictly as it can.
const ANY_SHELL: &str = r#"if command -v bash > /dev/null; then exec bash -euo pipefail -c "$1"; fi
if (set -o pipefail) 2> /dev/null; then exec sh -eu -o pipefail -c "$1"; fi
exec sh -eu -c "$1""#;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Runtime {
    Apptainer,
    Podman,
    Docker,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Image {
    runtime: Runtime,
    program: PathBuf,
    /// Apptainer's file, or the reference by which the others know it.
    name: PathBuf,
}

pub(crate) struct Bind {
    pub real: PathBuf,
    pub seen: PathBuf,
    pub writable: bool,
}

/// All that a process in an image gets.
#[derive(Default)]
pub(crate) struct Inside {
    pub binds: Vec<Bind>,
    pub folder: PathBuf,
    pub variables: Variables,
    pub gpus: Vec<String>,
}

/// Removes a container when it is dropped or `pipe` dies. Podman's and Docker's outlive their client.
pub(crate) struct Remover(Child);

impl Drop for Remover {
    fn drop(&mut self) {
        // `wait` closes its input first.
        let _ = self.0.wait();
    }
}

fn built(build: &Build, runtime: Runtime, name: PathBuf) -> Built {
    let image = Image { runtime, program: build.tool.clone(), name };
    Built { folder: build.folder.to_owned(), image: Some(image), ..Built::default() }
}

pub(super) fn of_file(build: &Build) -> Built {
    built(build, Runtime::Apptainer, build.folder.join(FILE))
}

/// Fails unless the file has the header of an image, and is as long as that says. `name` is for the message.
pub(super) fn check_file(path: &Path, name: &str) -> Result<()> {
    let mut header = Vec::new();
    let file = std::fs::File::open(path).at("read", path)?;
    (&file).take(128).read_to_end(&mut header).at("read", path)?;
    let number = |at: usize| Some(u64::from_le_bytes(header.get(at..at + 8)?.try_into().ok()?));
    // The header ends with the offset and the size of the data.
    let end = number(112).zip(number(120)).map(|(offset, size)| offset.saturating_add(size));
    let why = match end.filter(|_| header[32..].starts_with(b"SIF_MAGIC")) {
        Some(end) if end <= file.metadata().at("read", path)?.len() => return Ok(()),
        Some(_) => "is cut short",
        // Apptainer also runs a bare SquashFS.
        None if header.starts_with(b"hsqs") => return Ok(()),
        None => "is not an Apptainer image",
    };
    Err(Error::usage(format!("{name} {why}")).hint("fetch it again, or make it with `apptainer build`"))
}

pub(super) fn pull(build: &Build, reference: &str) -> Result<Built> {
    let call = build.command(&build.tool, build.folder).arg("pull");
    if build.tool.ends_with("apptainer") {
        call.args([FILE, &format!("docker://{reference}")]).run()?;
        return Ok(of_file(build));
    }
    call.arg(reference).run()?;
    let runtime = if build.tool.ends_with("podman") { Runtime::Podman } else { Runtime::Docker };
    Ok(built(build, runtime, reference.into()))
}

/// All three read a mount as one line of CSV, so a path may hold any character.
fn mount(Bind { real, seen, writable }: &Bind) -> String {
    let field = |key: &str, path: &Path| format!("\"{key}={}\"", path.to_string_lossy().replace('"', "\"\""));
    let access = if *writable { "" } else { ",readonly" };
    format!("--mount=type=bind,{},{}{access}", field("source", real), field("destination", seen))
}

impl Image {
    /// Podman and Docker pull again what they have lost.
    pub(super) fn is_here(&self) -> bool {
        self.program().exists() && (self.runtime != Runtime::Apptainer || self.name.exists())
    }

    /// A cluster's nodes may keep it elsewhere than the driver does.
    fn program(&self) -> PathBuf {
        let name = self.program.file_name().unwrap_or_default().to_string_lossy();
        tool::on_path(&[&name]).unwrap_or_else(|| self.program.clone())
    }

    /// Turns `launch` into one that runs its command in the image. Keep what it gives until that has ended.
    pub fn enter(&self, inside: Inside, launch: &mut Launch) -> Result<Option<Remover>> {
        let mut command = std::mem::take(&mut launch.arguments);
        if command.len() == 5 && command[..4] == ["bash", "-euo", "pipefail", "-c"] {
            command.splice(..4, ["sh", "-c", ANY_SHELL, "sh"].map(OsString::from));
        }
        // Values go through the client's own variables, since anyone can read a command line.
        let mut variables: Variables = std::env::vars_os().collect();
        let mut words: Vec<OsString> = vec![self.program().into()];
        let mut remover = None;
        if self.runtime == Runtime::Apptainer {
            words.extend(apptainer(&inside, &mut variables).into_iter().map(OsString::from));
            words.push(self.name.clone().into());
            words.extend(command);
        } else {
            static COUNT: AtomicU64 = AtomicU64::new(0);
            let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
            let name = format!("pipe-{}-{now}-{}", std::process::id(), COUNT.fetch_add(1, Relaxed));
            words.extend(self.daemon(&inside, &name, &mut variables).into_iter().map(OsString::from));
            words.extend(launch.output.is_none().then(|| "--interactive".into()));
            words.push("--entrypoint".into());
            words.extend(command.drain(..command.len().min(1)));
            words.push(self.name.clone().into());
            words.extend(command);
            remover = Some(self.remover(&name)?);
        }
        launch.arguments = words;
        launch.environment = variables.into_iter().collect();
        launch.folder = "/".into();
        Ok(remover)
    }

    fn daemon(&self, inside: &Inside, name: &str, variables: &mut Variables) -> Vec<String> {
        let mut words = ["run", "--rm", "--ipc=private", "--shm-size=64g", "--security-opt=label=disable"]
            .map(String::from)
            .to_vec();
        words.extend([format!("--name={name}"), format!("--workdir={}", inside.folder.display())]);
        let (user, group) = (rustix::process::geteuid(), rustix::process::getegid());
        words.push(format!("--user={}:{}", user.as_raw(), group.as_raw()));
        if self.runtime == Runtime::Podman {
            words.extend((!user.is_root()).then(|| "--userns=keep-id".to_owned()));
            words.extend(inside.gpus.iter().map(|gpu| format!("--device=nvidia.com/gpu={gpu}")));
        } else if !inside.gpus.is_empty() {
            words.push(format!("--gpus=\"device={}\"", inside.gpus.join(",")));
        }
        words.extend(inside.binds.iter().map(mount));
        for (name, value) in &inside.variables {
            if name == "CUDA_VISIBLE_DEVICES" {
                // The container has only its own GPUs, numbered from 0.
                let numbers: Vec<String> = (0..inside.gpus.len()).map(|number| number.to_string()).collect();
                words.push(format!("--env=CUDA_VISIBLE_DEVICES={}", numbers.join(",")));
            } else if is_the_clients(&name.to_string_lossy()) && variables.get(name) != Some(value) {
                words.push(format!("--env={}={}", name.display(), value.display()));
            } else {
                words.push(format!("--env={}", name.display()));
                variables.insert(name.clone(), value.clone());
            }
        }
        words
    }

    /// It waits for its input to close, outside the process group that a Ctrl-C reaches.
    fn remover(&self, name: &str) -> Result<Remover> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", r#"read -r line; exec "$0" rm --force "$@""#]).arg(self.program());
        command.args((self.runtime == Runtime::Podman).then_some("--time=0")).arg(name);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        Ok(Remover(command.spawn().at("start", Path::new("/bin/sh"))?))
    }
}

/// Whether a variable steers Podman or Docker themselves.
fn is_the_clients(name: &str) -> bool {
    ["PATH", "HOME", "TMPDIR"].contains(&name)
        || ["LD_", "XDG_", "DOCKER_", "CONTAINER"].iter().any(|start| name.starts_with(start))
}

fn apptainer(inside: &Inside, variables: &mut Variables) -> Vec<String> {
    // These would add binds, overlays and variables that no key covers.
    variables.retain(|name, _| {
        let name = name.to_string_lossy();
        !name.starts_with("APPTAINER") && !name.starts_with("SINGULARITY")
            || name.ends_with("DIR") && !name.contains("ENV_")
    });
    for (name, value) in inside.variables.iter().filter(|(name, _)| *name != "HOME") {
        variables.insert(format!("APPTAINERENV_{}", name.display()).into(), value.clone());
    }
    // A site's own binds, such as /scratch, may hold the project.
    let mut words = ["--silent", "exec", "--containall", "--no-eval", "--no-mount=hostfs,bind-paths,cwd"]
        .map(String::from)
        .to_vec();
    // Root in a container lacks privileges that Apptainer asks for otherwise.
    words.extend(rustix::process::geteuid().is_root().then(|| "--userns".to_owned()));
    words.extend((!inside.gpus.is_empty()).then(|| "--nv".to_owned()));
    words.extend(Path::new("/etc/hosts").exists().then(|| "--bind=/etc/hosts:/etc/hosts:ro".to_owned()));
    words.extend(inside.binds.iter().map(mount));
    words.push(format!("--pwd={}", inside.folder.display()));
    words
}
