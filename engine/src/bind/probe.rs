//! Probes: commands whose output joins a key.

use super::variables::{INHERITED, base};
use crate::plan::{Command, Task};
use crate::{Error, Result};
use std::path::Path;

/// The part of a task's `env` that decides which program a probe finds.
pub(crate) fn settings(task: &Task) -> Vec<(String, String)> {
    task.env.iter().filter(|(name, _)| INHERITED.contains(&name.as_str())).cloned().collect()
}

/// Gives stdout, then stderr, since programs print their versions to either.
pub(crate) fn run(probe: &Command, folder: &Path, settings: &[(String, String)]) -> Result<String> {
    let failed = |why: String| Error::failure(format!("the probe `{}` failed: {why}", probe.text()));
    let arguments = probe.arguments();
    let (program, rest) = arguments.split_first().ok_or_else(|| failed("it is empty".to_owned()))?;
    let mut command = std::process::Command::new(program);
    command.args(rest).current_dir(folder).env_clear().envs(base()).envs(settings.iter().cloned());
    let output = command.output().map_err(|error| failed(error.to_string()))?;
    let bytes = [output.stdout, output.stderr].concat();
    if !output.status.success() {
        return Err(failed(format!("{}\n{}", output.status, String::from_utf8_lossy(&bytes).trim_end())));
    }
    // Two outputs that are not text must not become one.
    Ok(String::from_utf8(bytes).unwrap_or_else(|error| error.as_bytes().escape_ascii().to_string()))
}
