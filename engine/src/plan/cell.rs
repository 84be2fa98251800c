//! Resolving one cell of a stage to a task.

use super::links::Blocked;
use super::settings::{check_overlap, command, env, resources, settings};
use super::{Action, Input, Layout, Named, Resolver, Task, TaskId, action, write};
use crate::language::{Scope, Value};
use crate::manifest::{Declared, Item, ManifestError};
use itertools::Itertools;
use std::collections::BTreeMap;

pub(crate) fn resolve(resolver: Resolver, id: TaskId) -> Result<Task, Blocked> {
    let (layout, (stage, cell)) = (resolver.layout, resolver.position(id));
    let cells = resolver.cells(stage).ok_or(Blocked::Axes(stage))?;
    let trials = resolver.trials(stage);
    let values = match trials {
        Some(trials) if trials.is_summary(cell) => return trials.summary(),
        Some(trials) => Some(trials.values_of(cell)?),
        None => None,
    };
    let trial = trials.zip(values.as_ref()).map(|(trials, values)| trials.trial(cell, values));
    let (declared, mut scope) =
        (layout.declared(Named::Stage(stage)), layout.trial_scope(stage, Some((cells, cell)), values));
    let mut task = Task {
        name: resolver.task_name(id),
        stage: layout.name(Named::Stage(stage)).to_owned(),
        folder: layout.folder(stage),
        cell: cells.values(cell).map(|(axis, value)| (axis.to_owned(), value.to_string())).collect(),
        trial,
        axes: resolver.axis_links(stage)?,
        ..Task::default()
    };
    let inputs = declared.item.entries("inputs")?;
    task.inputs.reserve_exact(inputs.len());
    for field in inputs {
        task.inputs.push(resolver.input(
            field,
            &declared.namespace,
            &scope,
            &mut task.axes,
            &mut task.after,
        )?);
    }
    for item in declared.item.get("after").map_or(&[][..], Item::each) {
        task.after.push(resolver.after(item, &declared.namespace, &scope, &mut task.axes)?);
    }
    if let Some(trials) = trials {
        task.inputs.extend(trials.carried(cell)?);
    }
    resolver.follow_searches(stage, &mut task);
    settings(&mut task, declared, &scope)?;
    super::environments::choose(layout, &mut task, declared, &scope)?;
    work(layout, &mut task, declared, &mut scope)?;
    if task.is_seal() {
        super::labels::clarify(resolver, &mut task.inputs)?;
    }
    super::unkeyed::resolve(&mut task, declared, &scope)?;
    task.params.extend(params_read(&scope));
    Ok(task)
}

/// The outputs, the action, and all else that may name an input or an output.
pub(super) fn work(
    layout: &Layout,
    task: &mut Task,
    declared: &Declared,
    scope: &mut Scope,
) -> Result<(), ManifestError> {
    task.outputs = action::outputs(layout, declared, scope)?;
    action::replay(task, &declared.item, scope)?;
    let uses = action::uses(layout, task, declared, scope)?;
    add_paths(task, scope);
    task.action = match (uses, run(declared)?) {
        (Some(action), _) => action,
        (None, Some(run)) => Action::Run(command(run, scope)?),
        (None, None) => return Err(one_action(declared)),
    };
    if !task.is_seal() {
        task.env = env(declared, scope)?;
        let (fields, files) = (declared.item.entries("write")?, &declared.namespace.params_files);
        task.write = fields.iter().map(|field| write::file(field, files, scope)).try_collect()?;
        task.write.sort();
    }
    resources(task, declared, scope)?;
    check_overlap(task, declared)
}

/// The stage's `run`, which it has unless it has `uses`.
pub(super) fn run(declared: &Declared) -> Result<Option<&Item>, ManifestError> {
    let run = declared.item.get("run");
    if run.is_some() == declared.item.get("uses").is_some() { Err(one_action(declared)) } else { Ok(run) }
}

fn one_action(declared: &Declared) -> ManifestError {
    ManifestError::new(declared.span, "a stage has exactly one of `run` and `uses`")
}

/// Lets templates read `inputs` and `outputs`. What a search carries is empty text at first.
pub(super) fn add_paths(task: &Task, scope: &mut Scope) {
    let paths = |input: &Input| {
        let mut paths: Vec<Value> = input.items.iter().map(|(path, _)| Value::Text(path.clone())).collect();
        if input.gathered { Value::list(paths) } else { paths.pop().unwrap_or(Value::Text(String::new())) }
    };
    let inputs = task.inputs.iter().map(|input| (input.name.clone(), paths(input)));
    scope.add("inputs", Value::table(inputs.collect()));
    let outputs = task.outputs.iter().map(|output| (output.name.clone(), Value::Text(output.path.clone())));
    scope.add("outputs", Value::table(outputs.collect()));
}

fn params_read(scope: &Scope) -> BTreeMap<String, String> {
    let mut params = BTreeMap::new();
    for (path, value) in scope.take_reads() {
        if let Some(name) = path.strip_prefix("params") {
            value.leaves(name.trim_start_matches('.'), &mut |name, leaf| {
                params.insert(name.to_owned(), leaf.to_string());
            });
        }
    }
    params
}
