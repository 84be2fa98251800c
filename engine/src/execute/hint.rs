//! Guessing, from a failed task's log, which file it lacked.

use super::Host;
use super::world::World;
use crate::paths::{normalise, relative};
use crate::plan::Action;
use std::path::{Path, PathBuf};

const SIGNS: [&str; 9] = [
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

/// The hint, if the log or command names a file of the project that the task was not given.
pub(super) fn undeclared(host: &Host, world: &World, log: &str) -> Option<String> {
    let (task, lower) = (&world.job.task, log.to_lowercase());
    let Action::Run(command) = &task.action else { return None };
    if !SIGNS.iter().any(|sign| lower.contains(sign)) {
        return None;
    }
    let folder = normalise(&host.project.join(&task.folder));
    // Python also looks beside the script.
    let beside =
        world.job.bound.files.iter().filter_map(|(path, _)| Some(folder.join(path).parent()?.to_owned()));
    let bases: Vec<PathBuf> =
        [folder.clone(), folder.join("src")].into_iter().chain(beside.take(20)).collect();
    let command = command.text();
    let words = log
        .lines()
        .rev()
        .chain([&*command])
        .flat_map(|line| line.split(|c: char| c.is_whitespace() || "‘’'\"`:,()[]".contains(c)));
    let spellings = words.filter(|word| word.len() > 1).take(500).flat_map(|word| {
        let word = Path::new(word)
            .strip_prefix(&world.folder)
            .map_or(word.into(), Path::to_string_lossy)
            .into_owned();
        [word.replace('.', "/") + ".py", word.replace('.', "/"), word]
    });
    let lacked = spellings
        .flat_map(|word| bases.iter().map(move |base| normalise(&base.join(&word))))
        .find_map(|path| {
            let name = relative(&path, &folder);
            let near = path.starts_with(&host.project)
                || path.starts_with(&folder)
                || host.hidden.iter().any(|h| path.starts_with(h));
            let given = world.job.bound.files.iter().any(|(file, _)| crate::paths::lies_in(&name, file))
                && world.folder.join(&name).exists();
            let is_output = task.outputs.iter().any(|output| output.path == name);
            let lacked = near
                && path.exists()
                && !folder.starts_with(&path)
                && !path.starts_with(host.store.root())
                && !given
                && !is_output;
            (lacked && (path.is_file() || !world.folder.join(&name).exists())).then_some((path, name))
        });
    let (path, name) = lacked?;
    Some(if host.hidden.iter().any(|source| path.starts_with(source)) {
        format!(
            "{name} is in a source, which a task sees only through `inputs`; declare it there, not in `files`, and use `at` to keep its path"
        )
    } else {
        format!(
            "a task sees only what it declares, and {name} is undeclared; add it to `files`, as in files = [\"{name}\"]"
        )
    })
}
