//! `pipe get`: a writable copy of a sealed output or source.

use crate::language::{Reference, Value, suggest};
use crate::paths::{escape, file_name};
use crate::plan::{Action, Hold, Link, Origin, Step, TRIAL, Task, TaskId};
use crate::seal::Seal;
use crate::{Error, Project, Result, draft};
use itertools::Itertools;
use pipe_store::{Access, AtPath, Entry, Node, Placement, Tree};
use std::path::Path;

impl Project {
    /// Cells that a reference gathers go in a folder, each under its label. Holdouts are left out.
    pub fn get(&self, seal: &str, reference: &str, destination: &Path) -> Result<()> {
        draft::check_absent(destination)?;
        let seal = match self.seal(Some(seal), Access::Read) {
            Err(error)
                if error.cause() == crate::Cause::Usage
                    && self.get_result(seal, reference, destination)? =>
            {
                return Ok(());
            }
            other => other?,
        };
        let (mut gathered, mut single) = (Tree::default(), None);
        for Located { label, name, node, .. } in locate(&seal, reference)? {
            match label {
                Some(label) => drop(gathered.0.insert(
                    escape(&label),
                    Entry::Node(seal.store.plant(Tree([(escape(&name), Entry::Node(node))].into()))),
                )),
                None => single = Some(node),
            }
        }
        let scratch =
            pipe_store::temporary_folder(draft::folder_of(destination)?, ".tmp").at("write", destination)?;
        let copy = scratch.path().join("copy");
        seal.store.checkout(&single.unwrap_or_else(|| seal.store.plant(gathered)), &copy, Placement::Copy)?;
        draft::check_absent(destination)?;
        Ok(std::fs::rename(&copy, destination).at("write", destination)?)
    }
}

/// A file or folder that a reference means.
pub(super) struct Located {
    /// Its cell, where it is one of several.
    label: Option<String>,
    name: String,
    pub link: Link,
    /// Less any holdout.
    pub node: Node,
}

pub(super) fn locate(seal: &Seal, reference: &str) -> Result<Vec<Located>> {
    let reference =
        Reference::parse(reference).map_err(|why| Error::usage(format!("`{reference}`: {why}")))?;
    let mut located = Vec::new();
    for (label, path, mut link) in find(seal, &reference)? {
        let mut root = seal.origin(&link.origin)?;
        let own = link.origin.source().map(|source| Hold {
            source,
            origin: link.origin.clone(),
            within: String::new(),
        });
        for Hold { source, within, .. } in
            seal.plan.held.iter().filter(|hold| hold.origin == link.origin).chain(&own)
        {
            root = crate::bind::without(&seal.store, &root, within, &seal.plan.sources[*source].held_out()?)?;
        }
        link.steps.extend((!reference.path.is_empty()).then(|| Step::Path(reference.path.clone())));
        let node = crate::bind::follow(&seal.store, &seal.plan.sources, root, &link.steps)?;
        let name = file_name(if reference.path.is_empty() { &path } else { &reference.path }).to_owned();
        located.push(Located { label, name, link, node });
    }
    Ok(located)
}

/// Each link that a reference means, after its cell's label where it is one of several, and its path.
fn find(seal: &Seal, reference: &Reference) -> Result<Vec<(Option<String>, String, Link)>> {
    let whole = |origin| Link { origin, steps: Vec::new() };
    let source = seal.plan.sources.position(|source| source.name == reference.name).map(Origin::Source);
    if let Some(origin) = source.filter(|origin| reference.output.is_none() && seal.origin(origin).is_ok()) {
        return Ok(vec![(None, reference.name.clone(), whole(origin))]);
    }
    let of_stage =
        || seal.plan.tasks.iter().map(|sealed| &sealed.task).filter(|task| task.stage == reference.name);
    let summary = of_stage().find(|task| task.is_summary());
    let (best, budget) = match summary.map(|summary| &summary.action) {
        Some(Action::Search { best, budget, .. }) => (*best, budget.as_ref()),
        _ => (None, None),
    };
    // The last of a trial's tasks is at its last budget.
    let best = of_stage().filter_map(|task| task.trial.as_ref()).rfind(|trial| Some(trial.number) == best);
    let is_of_summary = summary.is_some_and(|summary| {
        summary.outputs.iter().any(|output| Some(&output.name) == reference.output.as_ref())
    });
    let is_best = reference.cell.iter().any(|(axis, text)| axis == TRIAL && text == "best");
    let axis_count = |task: &Task| {
        task.cell.len() + task.trial.as_ref().map_or(0, |_| 1 + usize::from(budget.is_some() && !is_best))
    };
    let has = |task: &Task, (axis, text): &(String, String)| {
        if let Some(trial) = task.trial.as_ref().filter(|_| axis == TRIAL) {
            return if text == "best" { best == Some(trial) } else { *text == trial.number.to_string() };
        }
        let value = task
            .cell
            .iter()
            .chain(task.trial.iter().flat_map(|trial| &trial.values).filter(|(name, _)| Some(name) == budget))
            .find(|(name, _)| name == axis)
            .and_then(|(_, json)| Value::parse_json(json.as_bytes()).ok());
        value.is_some_and(|value| value.scalar().as_ref() == Some(text) || value.is_spelled(text))
    };
    let (tasks, mut found) = (seal.plan.tasks.iter().map(|sealed| &sealed.task).collect_vec(), Vec::new());
    for (index, task) in tasks
        .iter()
        .enumerate()
        .filter(|(_, task)| task.is_summary() == is_of_summary)
        .filter(|(_, t)| t.stage == reference.name && reference.cell.iter().all(|fixed| has(t, fixed)))
    {
        if seal.receipts[TaskId::new(index)].failed.is_some() {
            return Err(
                Error::usage(format!("{} failed, and has no outputs", task.name)).hint("name another cell")
            );
        }
        let name = reference.output.as_deref().unwrap_or_default();
        let output = task.outputs.iter().find(|output| output.name == name).ok_or_else(|| {
            Error::usage(format!("`{}` has no output `{name}`", task.stage))
                .hint(suggest(name, task.outputs.iter().map(|o| &o.name)))
        })?;
        let label = task
            .name
            .get(task.stage.len() + 1..task.name.len().saturating_sub(1))
            .filter(|_| reference.cell.len() < axis_count(task));
        found.push((
            label.map(str::to_owned),
            output.path.clone(),
            whole(Origin::Output(TaskId::new(index), output.name.clone())),
        ));
    }
    if found.is_empty() {
        return Err(Error::usage(format!("the seal has no such task as `{}`", reference.name))
            .hint(suggest(&reference.name, tasks.iter().map(|t| &t.name))));
    }
    Ok(found)
}
