//! Probes: commands whose output joins a key. One runs in the project, with its task's variables.

use super::variables::{SHORTEST_SECRET, base, base_in_image, declared, passed};
use crate::environment::container::Inside;
use crate::environment::{Built, Environment, Top, Variables};
use crate::plan::{Command, Task};
use crate::platform::{Ending, Launch};
use crate::{Cause, Error, Result};
use pipe_store::{AtPath, Digest};
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::AsFd;
use std::path::Path;
use std::time::Duration;

/// How long a probe may take where its stage has no `timeout`.
const USUAL_LIMIT: Duration = Duration::from_secs(60);
/// A receipt holds the output whole.
const LONGEST_OUTPUT: u64 = 16 << 20;

/// All that a probe's output turns on in a manifest. Equal ones run once in a command.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Probe {
    command: Command,
    folder: String,
    env: Vec<(String, String)>,
    pass_env: Vec<String>,
    environment: Option<String>,
}

impl Probe {
    pub fn of(task: &Task, command: &Command) -> Self {
        Self {
            command: command.clone(),
            folder: task.folder.clone(),
            env: task.env.clone(),
            pass_env: task.pass_env.clone(),
            environment: task.environment.clone(),
        }
    }
}

/// Gives stdout, then stderr, since programs print their versions to either.
pub(crate) fn run(
    task: &Task,
    probe: &Command,
    folder: &Path,
    within: Option<(&Environment, &Built)>,
) -> Result<String> {
    let failed = |why: String| Error::failure(format!("the probe `{}` failed: {why}", probe.text()));
    let scratch = || {
        tempfile::tempfile().or_else(|_| tempfile::tempfile_in(folder)).at("write in", &std::env::temp_dir())
    };
    let (output, errors) = (scratch()?, scratch()?);
    let timeout = task.timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let limit = timeout.unwrap_or(USUAL_LIMIT);
    let mut launch = Launch {
        arguments: probe.arguments().into_iter().map(Into::into).collect(),
        folder: folder.to_owned(),
        output: Some(output.as_fd()),
        errors: Some(errors.as_fd()),
        timeout: Some(limit),
        ..Launch::default()
    };
    let passed = passed(task);
    let image = within.and_then(|(_, built)| built.image.as_ref());
    let mut variables = passed.clone();
    variables.extend(if image.is_some() { base_in_image() } else { base() });
    variables.extend(declared(task));
    let _remover = match image {
        Some(image) => {
            image.enter(Inside { folder: "/".into(), variables, ..Inside::default() }, &mut launch)?
        }
        None => {
            if let Some((environment, built)) = within {
                let real = environment.top(&task.folder, folder);
                built.activate(environment, &Top { seen: real.clone(), real }, &task.env, &mut variables);
                built.wrap(&task.env, &mut launch.arguments);
            }
            launch.environment = variables.into_iter().collect();
            None
        }
    };
    let ending = launch.run(None).map_err(|error| failed(error.to_string()))?;
    let bytes = read(&[output, errors]).map_err(|error| failed(error.to_string()))?;
    // Two outputs that are not text must not become one.
    let text = String::from_utf8(bytes).unwrap_or_else(|error| error.as_bytes().escape_ascii().to_string());
    let text = without_secrets(text, &passed);
    match ending {
        Ending::Exited(status) if status.success() => Ok(text),
        Ending::Exited(status) => Err(failed(format!("{status}\n{}", text.trim_end()))),
        Ending::Unstarted(error) => Err(failed(error.to_string())),
        Ending::Interrupted => Err(Error::new(Cause::Interrupted, "it was interrupted")),
        Ending::Outlived(_) => Err(failed("it left a process running".to_owned())),
        Ending::TimedOut => {
            Err(failed(format!("it did not end within {}", humantime::format_duration(limit)))
                .hint("a probe gets the stage's `timeout`, or else 1m"))
        }
    }
}

fn read(files: &[File]) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for mut file in files {
        if file.metadata()?.len() > LONGEST_OUTPUT {
            return Err(io::Error::other("it printed over 16 MiB; print a hash of that instead"));
        }
        file.rewind()?;
        file.read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

/// A value of `pass_env` is never stored. Its hash stands for it, so that another value gives another key.
fn without_secrets(mut text: String, passed: &Variables) -> String {
    let mut secrets: Vec<&str> = passed.values().filter_map(|value| value.to_str()).collect();
    secrets.retain(|secret| secret.len() >= SHORTEST_SECRET);
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    for secret in secrets {
        text = text.replace(secret, &format!("***{}", &Digest::of(secret.as_bytes()).hex()[..16]));
    }
    text
}
