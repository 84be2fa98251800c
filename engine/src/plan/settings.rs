//! Resolving the keys of a stage that refer to no other stage.

use super::{Command, Resources, Task};
use crate::language::{Scope, Value};
use crate::manifest::{Data, Declared, Field, Item, ManifestError, Span};
use crate::paths::{Globs, is_glob, lies_in};
use itertools::Itertools;
use std::collections::BTreeMap;

/// Only a seal may have gates, and every seal has some.
pub(crate) fn is_seal(declared: &Declared) -> bool {
    declared.item.get("gates").is_some()
}

/// `key` in `[defaults]`, then in the stage.
pub(super) fn layers<'a>(declared: &'a Declared, key: &'a str) -> impl Iterator<Item = &'a Item> {
    [declared.defaults.as_deref(), Some(&declared.item)].into_iter().filter_map(move |table| table?.get(key))
}

pub(super) fn settings(task: &mut Task, declared: &Declared, scope: &Scope) -> Result<(), ManifestError> {
    let item = &declared.item;
    task.about = item.get("about").map_or(Ok(String::new()), |about| about.text(scope))?;
    task.sandbox = item.get("sandbox").map_or(Ok(true), |sandbox| sandbox.flag(scope))?;
    task.retries = item.get("retries").map_or(Ok(0), |retries| retries.count(scope, 0))?;
    task.may_fail = item.get("may_fail").map_or(Ok(false), |may_fail| may_fail.flag(scope))?;
    if let Some(timeout) = item.get("timeout") {
        let time = timeout.value(scope)?.scalar().and_then(|text| humantime::parse_duration(&text).ok());
        let time = time.filter(|time| !time.is_zero() && time.as_secs() < u64::from(u32::MAX));
        task.timeout = Some(
            time.ok_or_else(|| timeout.error("expected a time with its unit, such as \"90m\""))?
                .as_secs_f64(),
        );
    }
    if is_seal(declared) {
        return Ok(());
    }
    task.files = patterns(declared, "files", scope)?;
    task.pass_env = patterns(declared, "pass_env", scope)?;
    task.probes = item
        .get("probes")
        .map_or(&[][..], Item::each)
        .iter()
        .map(|probe| command(probe, scope))
        .try_collect()?;
    Ok(())
}

pub(super) fn patterns(declared: &Declared, key: &str, scope: &Scope) -> Result<Vec<String>, ManifestError> {
    let mut patterns = Vec::new();
    for layer in layers(declared, key) {
        for (pattern, span) in layer.texts(scope)? {
            patterns.push(checked_pattern(key, pattern, span)?);
        }
    }
    Ok(patterns)
}

pub(super) fn checked_pattern(key: &str, pattern: String, span: Span) -> Result<String, ManifestError> {
    if pattern.trim_start_matches('!').starts_with('/') || pattern.is_empty() {
        let error = ManifestError::new(span, format!("`{key}` takes no empty or absolute path"));
        return Err(error.hint("declare outside data as a source, and track an outside program with a probe"));
    } else if is_glob(&pattern) {
        Globs::new([&pattern]).map_err(|message| ManifestError::new(span, message))?;
    }
    Ok(pattern)
}

pub(super) fn command(item: &Item, scope: &Scope) -> Result<Command, ManifestError> {
    let command = match &item.data {
        Data::List(items) => {
            let mut words = Vec::with_capacity(items.len());
            for item in items {
                match (&item.data, item.plain()) {
                    (Data::Scalar(number @ (Value::Int(_) | Value::Float(_))), _) => {
                        words.push(number.to_string())
                    }
                    (_, Some(word)) => words.push(word.to_owned()),
                    (_, None) => words.extend(item.render(|template| template.words(scope))?),
                }
            }
            Command::Words(words)
        }
        _ => Command::Script(item.render(|template| template.script(scope))?),
    };
    match &command {
        Command::Words(words) if words.is_empty() => Err(item.error("this command is empty")),
        Command::Script(script) if script.trim().is_empty() => Err(item.error("this command is empty")),
        _ => Ok(command),
    }
}

pub(super) fn env(declared: &Declared, scope: &Scope) -> Result<Vec<(String, String)>, ManifestError> {
    let mut env = BTreeMap::new();
    for layer in layers(declared, "env") {
        for Field { name, span, item } in layer.fields()? {
            if name.is_empty() || name.contains(['=', '\0']) {
                return Err(ManifestError::new(*span, "a variable's name cannot be empty or hold `=`"));
            }
            let value = item.value(scope)?;
            env.insert(
                name.clone(),
                value.scalar().ok_or_else(|| item.expected("text, a number or a boolean", &value))?,
            );
        }
    }
    Ok(env.into_iter().collect())
}

pub(super) fn resources(task: &mut Task, declared: &Declared, scope: &Scope) -> Result<(), ManifestError> {
    let (mut resources, mut slurm) =
        (Resources { cpus: (!task.is_tensor()).then_some(1), ..Resources::default() }, BTreeMap::new());
    for layer in layers(declared, "resources") {
        for Field { name, item, .. } in layer.only(&["cpus", "gpus", "memory", "slurm"])?.fields()? {
            match (name.as_str(), item.value(scope)?) {
                ("cpus", Value::Text(all)) if all == "all" => resources.cpus = None,
                ("cpus", _) => resources.cpus = Some(item.count(scope, 1)?),
                ("gpus", _) => resources.gpus = item.count(scope, 0)?,
                ("memory", value) => {
                    let size = value
                        .scalar()
                        .filter(|text| text.ends_with(char::is_alphabetic))
                        .and_then(|t| t.parse().ok());
                    let bytesize::ByteSize(bytes) =
                        size.ok_or_else(|| item.error("expected a size with its unit, such as \"8GiB\""))?;
                    resources.memory = bytes;
                }
                _ => {
                    for option in item.fields()? {
                        let value = option.item.value(scope)?;
                        let text =
                            value.scalar().ok_or_else(|| option.item.expected("text or a number", &value))?;
                        slurm.insert(option.checked_name("")?.to_owned(), text);
                    }
                }
            }
        }
    }
    task.resources = Resources { slurm: slurm.into_iter().collect(), ..resources };
    Ok(())
}

/// Two things cannot lie in one place, and nothing can be written inside an input. An output may lie
/// in another, as a metrics file does in a model's folder.
pub(super) fn check_overlap(task: &Task, declared: &Declared) -> Result<(), ManifestError> {
    let placed = task
        .staged()
        .map(|(path, _)| path)
        .filter(|path| !lies_in(path, super::INPUTS))
        .map(|path| (path, "inputs"));
    let written = task.write.iter().map(|(path, _)| (path, "write"));
    let mut paths: Vec<_> =
        placed.chain(written).chain(task.outputs.iter().map(|o| (&o.path, "outputs"))).collect();
    paths.sort_by(|a, b| a.0.split('/').cmp(b.0.split('/')));
    let clash = |(a, b): &(&(&String, &str), &(&String, &str))| {
        lies_in(b.0, a.0) && (a.0 == b.0 || (a.1, b.1) != ("outputs", "outputs"))
    };
    let Some(((outer, first), (path, key))) = paths.iter().tuple_windows().find(clash) else { return Ok(()) };
    let span = declared.item.get(key).map_or(declared.span, |item| item.span);
    Err(ManifestError::new(span, format!("`{path}` in `{key}` overlaps `{outer}` in `{first}`"))
        .hint("give each a path of its own"))
}
