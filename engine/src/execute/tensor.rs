//! Keeping a tensor built-in to the device that was tested, and that its receipt names.

use super::environment::{self, Variables};
use super::world::World;
use crate::Result;
use crate::plan::Task;
use itertools::Itertools;
use pipe_builtin::Device;
use pipe_store::AtPath;
use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;

/// How the variables start that a stage may still give on a GPU: they are for logs and for `pipe shell`.
const HARMLESS: [&str; 4] = ["CUBECL_DEBUG_", "RUST_", "TERM", "PS1"];
/// How those start that are surely meant for a driver, so that leaving them out deserves a warning.
const STEERING: [&str; 9] = ["LD_", "CUDA_", "NVIDIA_", "CUBECL_", "VK_", "MESA_", "__GL", "LP_", "GALLIUM_"];
/// How a device's folder starts, in a resume folder.
const ON: &str = "on ";

fn starts_with(name: &OsStr, starts: &[&str]) -> bool {
    starts.iter().any(|start| name.to_string_lossy().starts_with(start))
}

/// What a built-in on a GPU gets of its stage's variables. Any other might choose a card or a driver.
pub(super) fn variables_on_gpu(task: &Task, mut given: Variables) -> Variables {
    let declared = environment::declared(task);
    let is_missed = |name: &&OsStr| starts_with(name, &STEERING) && !starts_with(name, &HARMLESS);
    let missed = declared.keys().map(AsRef::as_ref).filter(is_missed).map(OsStr::display).join(", ");
    if !missed.is_empty() {
        tracing::warn!(
            "{} runs on the device that was tested, so it does not get {missed}; set such a variable for pipe itself",
            task.name
        );
    }
    given.extend(declared);
    given.retain(|name, _| starts_with(name, &HARMLESS));
    given
}

fn saved(world: &World) -> Vec<String> {
    let entries = fs::read_dir(&world.resume).into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).sorted().collect()
}

/// Makes the folder, inside the resume folder, in which `device` saves. Each model of device rounds in its own
/// way, so none takes up another's work.
pub(super) fn resume_folder(world: &World, device: &Device) -> Result<PathBuf> {
    let saved = saved(world);
    // Format 1 saved at the top.
    if saved.iter().any(|name| !name.starts_with(ON)) {
        return Ok(world.seen_resume());
    }
    let own: String = format!("{ON}{device}").replace('/', "_").chars().take(120).collect();
    let others = saved.iter().filter(|name| **name != own).join(" and ");
    if !others.is_empty() {
        tracing::warn!(
            "{} does not resume from what it saved {others}, since it now runs on {device}; \
             that work is deleted when this succeeds, so to resume it, stop and run it there",
            world.job.task.name
        );
    }
    let folder = world.resume.join(&own);
    fs::create_dir_all(&folder).at("create", &folder)?;
    Ok(world.seen_resume().join(own))
}

/// A device that saved nothing leaves nothing to resume.
pub(super) fn drop_empty_resume_folders(world: &World) {
    for name in saved(world).iter().filter(|name| name.starts_with(ON)) {
        let _ = fs::remove_dir(world.resume.join(name));
    }
}
