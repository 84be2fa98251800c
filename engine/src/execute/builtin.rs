//! Built-ins run in a child: this same program, told what to do in a file.

use super::world::World;
use super::{Host, tensor};
use crate::plan::PRIVATE;
use crate::platform::own_program;
use crate::{Builtins, Error, Result};
use pipe_builtin::{Staged, Task};
use pipe_store::AtPath;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

/// The first argument with which the engine starts this program for a built-in. The second is for
/// [`run_builtin`].
pub const BUILTIN_COMMAND: &str = "__builtin";

/// The file, in a work folder's private folder, in which a built-in says how far it has come.
pub(crate) const PROGRESS: &str = "progress";

#[derive(Serialize, Deserialize)]
struct Call {
    name: String,
    version: u32,
    with: serde_json::Value,
    task: Task,
}

/// Writes the call, and gives the command that makes it.
pub(super) fn command(
    host: &Host,
    world: &World,
    name: &str,
    version: u32,
    with: &serde_json::Value,
) -> Result<Vec<OsString>> {
    host.builtins.find(name, version)?;
    let (planned, private) = (&world.job.task, world.root.join(PRIVATE));
    let mut nodes = world.job.bound.inputs.iter();
    let inputs = planned.inputs.iter().map(|input| {
        let items = input.items.iter().zip(&mut nodes);
        (
            input.name.clone(),
            items
                .map(|((path, _), node)| Staged { path: path.into(), digest: node.digest.to_string() })
                .collect(),
        )
    });
    let device = host.device(planned)?;
    let task = Task {
        inputs: inputs.collect(),
        outputs: planned.outputs.iter().map(|output| (output.name.clone(), (&output.path).into())).collect(),
        resume: if planned.is_tensor() {
            tensor::resume_folder(world, &device)?
        } else {
            world.seen_resume()
        },
        backend: device.backend,
        progress: Some(world.seen(&private.join(PROGRESS))),
    };
    let (call, path) =
        (Call { name: name.to_owned(), version, with: with.clone(), task }, private.join("call.json"));
    serde_json::to_vec(&call)
        .map_err(Into::into)
        .and_then(|bytes| std::fs::write(&path, bytes))
        .at("write", &path)?;
    Ok(vec![own_program().into(), BUILTIN_COMMAND.into(), world.seen(&path).into()])
}

/// Shows the first few lines of a built-in's log that start with `warning: `, since few read the log of a success.
pub(super) fn repeat_warnings(task: &str, log: &Path) {
    let lines =
        File::open(log).into_iter().flat_map(|file| BufReader::new(file).lines().map_while(Result::ok));
    let mut warnings = lines.filter_map(|line| line.strip_prefix("warning: ").map(str::to_owned));
    for warning in warnings.by_ref().take(10) {
        tracing::warn!("{task}: {warning}");
    }
    if let more @ 1.. = warnings.count() {
        tracing::warn!("{task}: {more} more warnings are in its log");
    }
}

/// Runs the built-in that the file `call` describes.
pub fn run_builtin(builtins: &Builtins, call: &Path) -> Result<()> {
    let bytes = std::fs::read(call).at("read", call)?;
    let Call { name, version, with, task } = serde_json::from_slice(&bytes).at("read", call)?;
    builtins.find(&name, version)?.run(with, &task).map_err(|error| Error::failure(format!("{error:#}")))
}
