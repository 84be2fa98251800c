//! Guessing, from a failed task's log, at the usual causes of failure.

use super::Host;
use super::world::World;
use crate::paths::{lies_in, normalise, relative};
use crate::plan::Action;
use std::path::{Path, PathBuf};

const NO_GPU: &[&str] = &[
    "no cuda gpus are available",
    "no cuda-capable device",
    "cuda_error_no_device",
    "cudaerrornodevice",
    "torch.cuda.is_available() is false",
    "found no nvidia driver",
    "no visible gpu",
    "no supported gpu",
];
const MOUNT_REFUSED: &[&str] =
    &["mount: ", "fusermount", "failed to mount", "mount failed", "no new privileges"];
const NO_FILE: &[&str] = &[
    "no such file",
    "not found",
    "denied",
    "no module",
    "can't open",
    "cannot open",
    "cannot find",
    "cannot import",
    "not exist",
];

/// `failure` is why the task failed, and the end of its log.
pub(super) fn guess(host: &Host, world: &World, failure: &str) -> Option<String> {
    let task = &world.job.task;
    let Action::Run(command) = &task.action else { return None };
    let lower = failure.to_lowercase();
    let says = |signs: &[&str]| signs.iter().any(|sign| lower.contains(sign));
    let command = command.text();
    let runs_docker = words(&command).any(|word| matches!(word, "docker" | "podman")) || says(&["docker: "]);
    let lacks_program = lower.starts_with("it exited with status 127") || lower.starts_with("cannot start");

    let usual = if lower.starts_with("it exited with status 141") {
        "status 141 is SIGPIPE: a reader such as `head` closed a pipe early, which is a failure since scripts \
         run with `pipefail`; write `{ WRITER || true; } | head`, or begin with `set +o pipefail`"
    } else if says(&["not a git repository", "invalidgitrepositoryerror"]) {
        "a task has no .git; to put the commit in its key, add probes = [\"git rev-parse HEAD\"], and to \
         read it, pass it in a parameter or through `pass_env`"
    } else if task.resources.gpus == 0 && says(NO_GPU) {
        "a task sees only the GPUs that its stage asks for; add resources = { gpus = 1 }"
    } else if says(&["argument list too long"]) {
        "no program takes that many arguments; in a script, write `printf '%s\\0' ARGUMENTS | xargs -0 PROGRAM`"
    } else if task.sandbox && (runs_docker && !lacks_program || says(MOUNT_REFUSED)) {
        "isolation keeps a task from making mounts, and a container's daemon does not see the task's work \
         folder; if that is the cause, set `sandbox = false` on this stage, or declare an `image` environment"
    } else if says(NO_FILE) {
        return undeclared(host, world, failure, &command);
    } else {
        return None;
    };
    Some(usual.to_owned())
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || "‘’'\"`:,()[]".contains(c)).filter(|word| word.len() > 1)
}

/// The hint, if the log or command names a file of the project that the task was not given.
fn undeclared(host: &Host, world: &World, log: &str, command: &str) -> Option<String> {
    let folder = normalise(&host.project.join(&world.job.task.folder));
    let mut bases = vec![folder.clone(), folder.join("src")];
    // Python also looks beside the script.
    let scripts = world.job.bound.files.iter().take(20).map(|(path, _)| folder.join(path));
    bases.extend(scripts.filter_map(|script| script.parent().map(Path::to_owned)));

    let mut candidates = Vec::<PathBuf>::new();
    for word in log.lines().rev().chain([command]).flat_map(words).take(500) {
        let word = Path::new(word).strip_prefix(&world.folder).map_or(word.into(), Path::to_string_lossy);
        let module = word.replace('.', "/");
        for spelling in [&format!("{module}.py"), &module, &*word] {
            candidates.extend(bases.iter().map(|base| normalise(&base.join(spelling))));
        }
    }
    let path = candidates.iter().find(|path| was_lacking(host, world, &folder, path))?;
    let name = relative(path, &folder);
    Some(if host.hidden.iter().any(|source| path.starts_with(source)) {
        format!(
            "{name} is in a source, which a task sees only through `inputs`; declare it there, not in \
             `files`, and use `at` to keep its path"
        )
    } else {
        format!(
            "a task sees only what it declares, and {name} is undeclared; add it to `files`, as in \
             files = [\"{name}\"]"
        )
    })
}

/// Whether `path` is there for the user, and was not for the task, whose manifest lies in `folder`.
fn was_lacking(host: &Host, world: &World, folder: &Path, path: &Path) -> bool {
    let is_near = path.starts_with(&host.project)
        || path.starts_with(folder)
        || host.hidden.iter().any(|hidden| path.starts_with(hidden));
    if !is_near || !path.exists() || folder.starts_with(path) || path.starts_with(host.store.root()) {
        return false;
    }
    let name = relative(path, folder);
    let had_one = world.folder.join(&name).exists();
    let was_given = had_one && world.job.bound.files.iter().any(|(file, _)| lies_in(&name, file));
    let is_output = world.job.task.outputs.iter().any(|output| output.path == name);
    !was_given && !is_output && (path.is_file() || !had_one)
}
