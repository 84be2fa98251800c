//! The tasks that a definition of format 1 was made from, so that its freezes are still recognised.
//!
//! That format let one made-up cell stand for a run-time stage, and left out whatever the cell could not
//! resolve. Nothing here is ever run or sealed.

use super::expansions::Expanded;
use super::links::Blocked;
use super::settings::{layers, settings};
use super::{
    Expansions, Layout, Link, Named, Origin, Resolver, StageId, Task, TaskId, cell, graph, resolve_task,
};
use crate::Result;
use crate::manifest::{Item, ManifestError};
use foldhash::HashMap;
use index_vec::IndexVec;

pub(crate) struct OldTask {
    /// Its links name places in the list of these.
    pub task: Task,
    pub after: Vec<TaskId>,
    /// For a run-time stage, its text and its parameters.
    pub text: Option<String>,
    /// Whether a run with no target needed it. Only those were defined.
    pub needed: bool,
    /// Whether an axis could select a file or an input that the made-up cell does not.
    pub partial: bool,
    stage: StageId,
}

pub(crate) fn tasks(layout: &Layout) -> Result<IndexVec<TaskId, OldTask>> {
    resolve(layout).map_err(|error| layout.report(error))
}

fn resolve(layout: &Layout) -> Result<IndexVec<TaskId, OldTask>, ManifestError> {
    let mut expansions = Expansions::default();
    for (id, stage) in layout.stages.iter_enumerated().filter(|(_, stage)| stage.cells.is_none()) {
        let cells = stage.matrix.format_1_cell(expansions.next_task(layout));
        expansions.insert(layout, id, Expanded { cells, axes: Vec::new() })?;
    }
    let resolver = Resolver::new(layout, &expansions);
    let order: Vec<TaskId> =
        layout.stages.indices().flat_map(|s| resolver.cells(s)).flat_map(|c| c.tasks()).collect();
    let places: HashMap<TaskId, TaskId> =
        order.iter().zip(0..).map(|(id, place)| (*id, TaskId::new(place))).collect();
    let mut tasks = IndexVec::new();
    for id in order {
        let stage = resolver.position(id).0;
        let mut old = OldTask {
            task: Task::default(),
            after: Vec::new(),
            text: None,
            needed: false,
            partial: false,
            stage,
        };
        if layout.stages[stage].cells.is_some() {
            old.task = resolve_task(resolver, id).map_err(invalid)?;
        } else {
            make_up(resolver, &mut old)?;
        }
        old.after =
            old.task.after.iter().flat_map(|g| expansions.group(*g).to_vec()).map(|t| places[&t]).collect();
        for link in old.task.links_mut() {
            if let Origin::Output(task, _) = &mut link.origin {
                *task = places[task];
            }
        }
        tasks.push(old);
    }
    mark_needed(&mut tasks, graph::source_stages(resolver)?);
    Ok(tasks)
}

fn invalid(blocked: Blocked) -> ManifestError {
    match blocked {
        Blocked::Invalid(error) => error,
        Blocked::Postponed | Blocked::Axes(_) | Blocked::Results(_) => {
            ManifestError::unplaced("a stage of format 1 has no cell")
        }
    }
}

/// Resolves a run-time stage's made-up cell as far as it goes.
fn make_up(resolver: Resolver, old: &mut OldTask) -> Result<(), ManifestError> {
    let (layout, stage) = (resolver.layout, old.stage);
    let (declared, name) = (layout.declared(Named::Stage(stage)), layout.name(Named::Stage(stage)));
    let mut scope = layout.scope(stage, resolver.cells(stage).zip(Some(super::CellId::new(0))));
    let axes = resolver.axis_links(stage).map_err(invalid)?;
    let mut task = Task {
        name: name.to_owned(),
        stage: name.to_owned(),
        folder: layout.folder(stage),
        axes,
        ..Task::default()
    };
    let mut has_inputs = true;
    for field in declared.item.entries("inputs")? {
        match resolver.input(field, &declared.namespace, &scope, &mut Vec::new(), &mut Vec::new()) {
            Ok(input) => task.inputs.push(input),
            Err(_) => has_inputs = false,
        }
    }
    for item in declared.item.get("after").map_or(&[][..], Item::each) {
        task.after.extend(resolver.after(item, &declared.namespace, &scope, &mut Vec::new()).ok());
    }
    let has_settings = settings(&mut task, declared, &scope).is_ok();
    if has_inputs {
        // What this leaves out is in the stage's text and parameters, which are defined whole.
        let _ = cell::work(layout, &mut task, declared, &mut scope);
    }
    let unknown = layout.scope(stage, None);
    let selects_files = layers(declared, "files").any(|files| files.texts(&unknown).is_err());
    old.partial = !has_inputs || !has_settings || selects_files;
    old.text = Some(format!("{} {}", declared.item.literal(), declared.namespace.params));
    old.task = task;
    Ok(())
}

fn mark_needed(tasks: &mut IndexVec<TaskId, OldTask>, source_stages: Vec<StageId>) {
    let needs = |old: &OldTask| -> Vec<TaskId> {
        old.task.links().filter_map(Link::task).chain(old.after.iter().copied()).collect()
    };
    let mut referred: foldhash::HashSet<StageId> = source_stages.into_iter().collect();
    for old in tasks.iter() {
        referred
            .extend(needs(old).into_iter().map(|need| tasks[need].stage).filter(|stage| *stage != old.stage));
    }
    let mut ahead: Vec<TaskId> = tasks.indices().filter(|&id| !referred.contains(&tasks[id].stage)).collect();
    while let Some(id) = ahead.pop() {
        if !std::mem::replace(&mut tasks[id].needed, true) {
            ahead.extend(needs(&tasks[id]));
        }
    }
}
