//! `pipe doctor`: what works on this machine, and how to fix what does not.

mod file_system;

use crate::device::{Devices, Setup, Unusable};
use crate::environment::{Kind, tool};
use crate::execute::{Isolation, bash};
use crate::{Cause, Error, Project, Result, platform};
use pipe_builtin::Backend;
use serde::Serialize;
use std::path::Path;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    Ok,
    /// It is not here, and only some pipelines need it.
    Absent,
    /// It works, with a weakness.
    Warning,
    Failed,
}

/// What was found of one thing.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub name: String,
    pub status: Health,
    pub message: String,
    pub fix: Option<String>,
    /// For a device that works: the time of a training step of the small model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step_seconds: Option<f64>,
}

impl Finding {
    fn new(name: &str, status: Health, message: impl Into<String>) -> Self {
        Self { name: name.to_owned(), status, message: message.into(), fix: None, step_seconds: None }
    }

    fn fix(self, fix: &str) -> Self {
        Self { fix: Some(fix.to_owned()), ..self }
    }

    fn of(name: &str, status: Health, error: &Error) -> Self {
        let fix = miette::Diagnostic::help(error).map(|help| help.to_string());
        Self { fix, ..Self::new(name, status, error.to_string()) }
    }
}

impl Project {
    /// Examines the machine, and makes no store. With a `device` it examines no other, and that one must work.
    ///
    /// The program must pass [`crate::DEVICE_COMMAND`] on.
    pub fn doctor(&self, device: Option<Backend>) -> Result<Vec<Finding>> {
        let mut findings = vec![self.examine_isolation(), file_system::examine(&self.store)];
        findings.extend(programs());
        findings.push(slurm());
        let devices = Devices::new(self, None);
        for backend in device.map_or(vec![Backend::Cpu, Backend::Cuda, Backend::Wgpu], |one| vec![one]) {
            let name = backend.to_string();
            findings.push(match self.examine_device(&devices, backend) {
                Ok(finding) => finding,
                Err(Unusable::Failed(error)) if error.cause() != Cause::Failure => return Err(error),
                Err(Unusable::Absent(error)) if device.is_none() => {
                    Finding::of(&name, Health::Absent, &error)
                }
                Err(Unusable::Absent(error) | Unusable::Failed(error)) => {
                    Finding::of(&name, Health::Failed, &error)
                }
            });
        }
        Ok(findings)
    }

    fn examine_isolation(&self) -> Finding {
        const NAME: &str = "isolation";
        let fix = match std::env::var_os("PIPE_ISOLATION").filter(|name| !name.is_empty()) {
            Some(_) => "unset PIPE_ISOLATION",
            None if self.root.parent().is_none() => "work in a folder other than /",
            None => platform::ISOLATION_FIX,
        };
        match Isolation::best(&self.root, &self.root) {
            Ok(Isolation::Sandbox(sandbox)) => Finding::new(NAME, Health::Ok, sandbox.description()),
            Ok(Isolation::None | Isolation::Container) => {
                let message =
                    "none: a task can read files that it did not declare, so its result can go stale";
                Finding::new(NAME, Health::Warning, message).fix(fix)
            }
            Err(error) => Finding::of(NAME, Health::Failed, &error).fix(fix),
        }
    }

    fn examine_device(&self, devices: &Devices, backend: Backend) -> Result<Finding, Unusable> {
        let finding = |message: String| Finding::new(&backend.to_string(), Health::Ok, message);
        let (setup, message) = if backend == Backend::Cpu {
            let setup = Setup::cpu();
            let message = format!("{}, {} CPUs", setup.device.name, platform::machine::cpus());
            if !self.builtins.entries.iter().any(|entry| entry.tensor) {
                return Ok(finding(format!("{message}; this pipe has no tensor built-ins to time")));
            }
            (setup, message)
        } else if devices.tested().contains(&backend) {
            let setup = devices.find(backend)?;
            tracing::info!("testing {} against the CPU", setup.device);
            let agreement = devices
                .test_every_card(&setup)
                .map_err(|error| error.followed_by(&format!("; {}", setup.about)))?;
            let message = format!("{}, {}; {agreement}", setup.device.name, setup.about);
            (setup, message)
        } else {
            return match devices.probe(backend) {
                Ok(device) => Ok(finding(format!("{}, which this program has no test for", device.name))),
                // What a card would need is worth knowing before a long build.
                Err(Unusable::Absent(error)) if backend == Backend::Cuda => match devices.find(backend) {
                    Ok(Setup { device, about, .. }) => {
                        Err(Unusable::Absent(error.about(format!("{}, {about}", device.name))))
                    }
                    Err(Unusable::Failed(other)) if other.cause() != Cause::Failure => Err(other.into()),
                    Err(Unusable::Absent(other) | Unusable::Failed(other)) => {
                        Err(Unusable::Absent(other.about(format!("{error}. Also"))))
                    }
                },
                Err(unusable) => Err(unusable),
            };
        };
        let seconds = setup.time().map_err(|error| error.about(format!("{message}; a step fails")))?;
        let message = format!("{message}; a step of the small model takes {:.1} ms", seconds * 1e3);
        Ok(Finding { step_seconds: Some(seconds), ..finding(message) })
    }
}

fn ask(program: &Path, arguments: &[&str]) -> Result<String> {
    let words = [program.into()].into_iter().chain(arguments.iter().map(Into::into)).collect();
    platform::ask(words, std::env::vars_os(), Path::new("/"), Duration::from_secs(30))
}

/// What every task needs, and the tools that build environments.
fn programs() -> Vec<Finding> {
    let plain = |name: &str| {
        tool::on_path(&[name])
            .ok_or_else(|| Error::usage("it is not on PATH").hint(format!("install {name}")))
    };
    let of_kind = |kind| {
        tool::find(kind, false).map_err(|error| error.about("only for a stage with such an `environment`"))
    };
    let programs = [
        ("bash", plain("bash"), Health::Failed),
        ("git", plain("git"), Health::Absent),
        ("uv", of_kind(Kind::Uv), Health::Absent),
        ("pixi", of_kind(Kind::Pixi), Health::Absent),
        ("conda", of_kind(Kind::Conda), Health::Absent),
        ("containers", of_kind(Kind::Image), Health::Absent),
    ];
    let examine = |(name, found, if_missing): (&str, Result<std::path::PathBuf>, Health)| {
        let path = match found {
            Ok(path) => path,
            Err(error) => return Finding::of(name, if_missing, &error),
        };
        match ask(&path, &["--version"]) {
            Ok(said) => {
                let version = platform::opening(said.lines().next().unwrap_or_default());
                let about = format!("{version} ({})", path.display());
                match (name == "bash").then(bash::check) {
                    Some(Err(error)) => Finding::of(name, Health::Failed, &error.about(about)),
                    _ => Finding::new(name, Health::Ok, about),
                }
            }
            Err(error) => {
                let message = format!("`{} --version` fails: {error}", path.display());
                Finding::new(name, Health::Failed, message).fix("install it again, or take it off PATH")
            }
        }
    };
    programs.map(examine).into()
}

fn slurm() -> Finding {
    const NAME: &str = "slurm";
    const FIX: &str = "for `--executor slurm`, run pipe on a node of the cluster";
    let names = ["sbatch", "squeue", "scancel"];
    let found = names.map(|name| tool::on_path(&[name]));
    let [Some(_), Some(squeue), Some(_)] = &found else {
        let missing: Vec<&str> =
            names.iter().zip(&found).filter(|(_, path)| path.is_none()).map(|(name, _)| *name).collect();
        return Finding::new(NAME, Health::Absent, format!("not on PATH: {}", missing.join(", "))).fix(FIX);
    };
    // Without a user, the controller sends the jobs of the whole cluster.
    let own_jobs = format!("--user={}", rustix::process::getuid().as_raw());
    match ask(squeue, &["--noheader", &own_jobs, "--name=pipe-doctor"]) {
        Ok(_) => Finding::new(NAME, Health::Ok, "the controller answers"),
        Err(error) => Finding::new(NAME, Health::Warning, format!("`squeue` fails: {error}"))
            .fix(&format!("{FIX}, and check `scontrol ping`")),
    }
}
