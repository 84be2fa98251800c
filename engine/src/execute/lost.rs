//! Naming what a task wrote and did not declare, which goes with its work folder.

use super::Host;
use super::world::World;
use crate::paths::{normalise, relative};
use crate::plan::PRIVATE;
use foldhash::{HashMap, HashSet};
use pipe_store::{Entry, Node, Store};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

/// The stages whose lost paths have been named. Once is enough for all the cells of a matrix.
#[derive(Default)]
pub(super) struct LostPaths(Mutex<HashSet<String>>);

/// Says which paths a task wrote that are none of its outputs, and so go with its work folder.
pub(super) fn name_lost_paths(host: &Host, world: &World) {
    const SHOWN: usize = 5;
    let task = &world.job.task;
    let named = || host.lost_paths.0.lock().unwrap_or_else(PoisonError::into_inner);
    if host.replay || named().contains(&task.stage) {
        return;
    }
    let lost = lost_paths(&host.store, world);
    if lost.is_empty() || !named().insert(task.stage.clone()) {
        return;
    }
    let more = if lost.len() > SHOWN { format!(" and {} more", lost.len() - SHOWN) } else { String::new() };
    tracing::info!(
        "{} also wrote {}{more}, which is not kept. Declare files to keep in `outputs`, and write scratch files \
         in $TMPDIR. A tracker's or a cache's folder goes in `unkeyed`",
        task.name,
        lost[..lost.len().min(SHOWN)].join(", ")
    );
}

/// The outermost ones, from the task's folder, sorted.
fn lost_paths(store: &Store, world: &World) -> Vec<String> {
    let task = &world.job.task;
    let written = task.write.iter().map(|(path, _)| path);
    let declared = task.outputs.iter().map(|output| &output.path).chain(written);
    let mut expected: HashSet<PathBuf> = declared.map(|path| normalise(&world.folder.join(path))).collect();
    expected.extend(world.input_roots.iter().chain(world.shared.iter().map(|shared| &shared.place)).cloned());
    expected.extend(world.furnished.iter().cloned());
    expected.insert(world.root.join(PRIVATE));
    let files = world.job.bound.files.iter().map(|(path, node)| (normalise(&world.folder.join(path)), *node));
    let mut given: HashMap<PathBuf, Node> = files.collect();
    let above = expected.iter().chain(given.keys()).flat_map(|path| path.ancestors().skip(1));
    let on_the_way: HashSet<PathBuf> = above.chain(world.folder.ancestors()).map(Path::to_owned).collect();

    let mut lost = Vec::new();
    let mut folders = vec![world.root.clone()];
    while let Some(folder) = folders.pop() {
        let tree = given.get(&folder).filter(|node| node.is_tree()).and_then(|node| store.tree(node).ok());
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let path = entry.path();
            if expected.contains(&path) || path.ends_with("__pycache__") {
                continue;
            }
            match tree.as_ref().and_then(|tree| tree.0.get(entry.file_name().to_str()?)) {
                Some(Entry::Node(node)) => drop(given.insert(path.clone(), *node)),
                Some(Entry::Link(_)) => continue,
                None => {}
            }
            if !given.contains_key(&path) && !on_the_way.contains(&path) {
                lost.push(relative(&path, &world.folder));
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push(path);
            }
        }
    }
    lost.sort();
    lost
}
