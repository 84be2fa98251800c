//! Which outputs a run shows, and where they can be read in the store. Holdouts are left out of both.

use super::held::{Held, HeldBefore, held};
use super::walk::{Turn, Walk};
use crate::history::stage_of;
use crate::paths::{escape, join};
use crate::plan::{Origin, Output, Task, TaskId, Vertex};
use crate::results::readable_path;
use crate::{Cause, Request, Result};
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use itertools::Itertools;
use pipe_store::{Access, Key, Node, Placement};
use tracing::subscriber::{NoSubscriber, with_default};

/// For each task, the path of each output.
pub(super) type Paths = HashMap<Vertex, IndexMap<String, String>>;
/// Each output, after its path under `outputs/PIPELINE`.
type Placed = Vec<(String, Node)>;

fn for_each_output(
    walk: &Walk,
    held: &IndexMap<Origin, Held>,
    mut visit: impl FnMut(TaskId, &Task, &Output, Node),
) -> Result<()> {
    let before = HeldBefore::read(&walk.store)?;
    for (id, task, finished) in walk.done() {
        for output in &task.outputs {
            let Some(whole) = finished.outcome.output(&output.name) else { continue };
            let own = if held.is_empty() { None } else { held.get(&Origin::Output(id, output.name.clone())) };
            visit(
                id,
                task,
                output,
                own.map_or_else(|| before.shown(&walk.store, whole), |held| Ok(held.rest))?,
            );
        }
    }
    Ok(())
}

fn place(task: &Task, output: &Output) -> String {
    join(&escape(&task.name), &output.path)
}

pub(super) fn placed(walk: &Walk, held: &IndexMap<Origin, Held>) -> Result<Placed> {
    let mut placed = Vec::with_capacity(walk.states().task_count());
    for_each_output(walk, held, |_, task, output, node| placed.push((place(task, output), node)))?;
    Ok(placed)
}

/// After a run of some stages, the outputs of the `earlier` tasks that are still current. One that cannot be
/// shown to be, as when its source is away, is left out.
pub(super) fn of_other_tasks(walk: &Walk, request: &Request, earlier: &[(String, Key)]) -> Placed {
    let own: HashSet<String> = walk.listed().map(|member| walk.plan.name(member)).collect();
    let stages = earlier.iter().filter(|(task, _)| !own.contains(task)).map(|(task, _)| stage_of(task));
    let stages = stages.unique().filter(|stage| walk.plan.layout.stage_of(stage).is_ok());
    let stages = stages.map(str::to_owned).collect_vec();
    let look = |targets: &[String]| {
        let request = Request { targets: targets.to_vec(), ..request.clone() };
        // What it would warn of concerns stages that were not asked for.
        let found = with_default(NoSubscriber::default(), || current(walk, &request, &own));
        found.inspect_err(|error| match error.cause() {
            Cause::Damage => tracing::warn!("{error}"),
            _ => tracing::debug!("the outputs of {} may not be current: {error}", targets.join(", ")),
        })
    };
    if stages.is_empty() {
        return Vec::new();
    }
    look(&stages)
        .unwrap_or_else(|_| stages.chunks(1).filter_map(|stage| look(stage).ok()).flatten().collect())
}

fn current(run: &Walk, request: &Request, left_out: &HashSet<String>) -> Result<Placed> {
    let mut walk = run.plan.layout.project.look(request, Access::Inspect, &|_| {})?;
    while let Some((_, turn)) = walk.next() {
        if let Turn::Broken(error) = turn {
            return Err(error);
        }
    }
    let mut placed = Vec::new();
    for_each_output(&walk, &held(&walk, &|_| {})?, |_, task, output, node| {
        placed.extend((!left_out.contains(&task.name)).then(|| (place(task, output), node)));
    })?;
    // The trees that leave holdouts out are in this walk's memory alone.
    let mut nodes = HashSet::default();
    for (_, node) in placed.iter().filter(|(_, node)| node.is_tree()) {
        walk.store.closure(node, &mut nodes)?;
    }
    for tree in nodes.iter().filter(|node| node.is_tree()).filter_map(|node| walk.store.tree(node).ok()) {
        run.store.keep(&run.store.plant(pipe_store::Tree::clone(&tree)))?;
    }
    run.store.commit()?;
    Ok(placed)
}

/// An output that lies only on a remote has none.
pub(super) fn paths(walk: &Walk, held: &IndexMap<Origin, Held>) -> Result<Paths> {
    let (mut paths, has_remote) = (Paths::default(), walk.plan.layout.project.remote.is_some());
    for_each_output(walk, held, |id, task, output, node| {
        if has_remote && !walk.store.has_whole(&node).unwrap_or(false) {
            return;
        }
        // Links take no space.
        match readable_path(&walk.store, &node, Placement::Link) {
            Ok(path) => {
                let own = paths.entry(Vertex::Task(id)).or_default();
                own.insert(output.name.clone(), path.to_string_lossy().into_owned());
            }
            Err(error) => {
                tracing::warn!("the output `{}` of {} has no path: {error}", output.name, task.name)
            }
        }
    })?;
    Ok(paths)
}
