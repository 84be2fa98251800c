//! Resolving one cell of a stage to a task.

use super::links::work_path;
use super::{Action, Command, Input, Link, Plan, Resources, Task};
use crate::language::{Scope, Value};
use crate::manifest::{Data, Declared, Field, Item, ManifestError};
use crate::paths::{Globs, is_glob, lies_in, relative};
use itertools::Itertools;
use std::collections::BTreeMap;

pub(crate) const KEYS: &[&str] = &[
    "run",
    "uses",
    "with",
    "inputs",
    "outputs",
    "files",
    "matrix",
    "env",
    "pass_env",
    "write",
    "probes",
    "after",
    "resources",
    "replay",
    "timeout",
    "retries",
    "sandbox",
    "about",
    "gates",
    "notes",
];

impl Plan<'_> {
    pub(super) fn task(&self, stage: usize, cell: usize) -> Result<Task, ManifestError> {
        let (name, declared) = (&self.pipeline.declared.keys()[stage], &self.pipeline.declared[stage]);
        let (item, mut scope) = (declared.item.only(KEYS)?, self.scope(stage, cell));
        let folder = relative(self.pipeline.texts.file(declared.span.file).folder(), &self.project.root);
        let mut task = Task { name: name.clone(), stage: name.clone(), folder, ..Task::default() };
        if let Some(cells) = self.stage(stage).filter(|cells| !cells.axes.is_empty()) {
            if cells.is_open() {
                task.open = Some(format!("{} {}", item.literal(), declared.namespace.params));
            } else {
                task.name = format!("{name}[{}]", cells.label(cell));
                task.cell =
                    cells.values(cell).map(|(axis, value)| (axis.to_owned(), value.to_string())).collect();
            }
        }
        // An open stage is checked with made-up values, so an error that may be theirs is none yet.
        let open = task.open.is_some();
        let excuse = |result: Result<(), ManifestError>| match result {
            Err(error)
                if open
                    && error
                        .span()
                        .is_some_and(|span| self.pipeline.texts.slice(span).contains("matrix")) =>
            {
                Ok(false)
            }
            other => other.map(|()| true),
        };
        task.axes = self.axis_links(declared)?;
        let mut whole = true;
        task.inputs.reserve_exact(item.entries("inputs")?.len());
        for field in item.entries("inputs")? {
            whole &=
                excuse(self.input(field, &declared.namespace, &scope).map(|input| task.inputs.push(input)))?;
        }
        for after in item.get("after").map_or(&[][..], Item::each) {
            excuse(self.after(after, declared, &scope).map(|tasks| task.after.extend(tasks)))?;
        }
        excuse(settings(&mut task, declared, &scope))?;
        if whole {
            excuse(self.work(&mut task, stage, &mut scope))?;
        }
        let mut params = BTreeMap::new();
        for (path, value) in scope.take_reads() {
            if let Some(name) = path.strip_prefix("params") {
                value.leaves(name.trim_start_matches('.'), &mut |name, leaf| {
                    drop(params.insert(name.to_owned(), leaf.to_string()))
                });
            }
        }
        task.params.extend(params);
        Ok(task)
    }

    fn axis_links(&self, declared: &Declared) -> Result<Vec<Link>, ManifestError> {
        let mut links = Vec::new();
        for from in declared.item.entries("matrix")?.iter().filter_map(|axis| axis.item.get("from")) {
            let scope = Scope::new(vec![("params", declared.namespace.params.clone())]);
            let target = self.guarded(from, &declared.namespace, &scope)?;
            if target.gathered {
                return Err(from.error("an axis comes from one file or folder").hint("name one cell"));
            }
            links.extend(target.items.into_iter().map(|item| item.link));
        }
        Ok(links)
    }

    fn after(&self, item: &Item, declared: &Declared, scope: &Scope) -> Result<Vec<usize>, ManifestError> {
        let reference = self.reference(item, scope)?;
        match self.stage(self.lookup(&reference.name, &declared.namespace, item.span)?) {
            Some(cells) if reference.output.is_none() && reference.path.is_empty() => Ok(cells
                .select(&reference.cell, item.span)?
                .into_iter()
                .map(|cell| cells.first + cell)
                .collect()),
            _ => Err(item.error("`after` takes stages").hint("a source or an output goes in `inputs`")),
        }
    }

    /// The outputs, the action, and all else that may name an input or an output.
    fn work(&self, task: &mut Task, stage: usize, scope: &mut Scope) -> Result<(), ManifestError> {
        let declared = &self.pipeline.declared[stage];
        task.outputs = self.outputs(stage, scope)?;
        self.replay(task, &declared.item, scope)?;
        let uses = self.uses(task, declared, scope)?;
        let paths = |input: &Input| {
            let mut paths: Vec<Value> =
                input.items.iter().map(|(path, _)| Value::Text(path.clone())).collect();
            if input.gathered { Value::list(paths) } else { paths.pop().unwrap_or(Value::Null) }
        };
        scope.add(
            "inputs",
            Value::table(task.inputs.iter().map(|input| (input.name.clone(), paths(input))).collect()),
        );
        scope.add(
            "outputs",
            Value::table(
                task.outputs.iter().map(|o| (o.name.clone(), Value::Text(o.path.clone()))).collect(),
            ),
        );
        task.action = match (uses, declared.item.get("run")) {
            (Some(action), None) => action,
            (None, Some(run)) => Action::Run(command(run, scope)?),
            _ => {
                return Err(ManifestError::new(declared.span, "a stage has exactly one of `run` and `uses`"));
            }
        };
        if !task.is_seal() {
            task.env = env(declared, scope)?;
            task.write =
                declared.item.entries("write")?.iter().map(|field| written(field, scope)).try_collect()?;
            task.write.sort();
        }
        resources(task, declared, scope)?;
        check_overlap(task, declared)
    }
}

/// `key` in `[defaults]`, then in the stage.
fn layers<'a>(declared: &'a Declared, key: &'a str) -> impl Iterator<Item = &'a Item> {
    [declared.defaults.as_deref(), Some(&declared.item)].into_iter().filter_map(move |table| table?.get(key))
}

fn settings(task: &mut Task, declared: &Declared, scope: &Scope) -> Result<(), ManifestError> {
    let item = &declared.item;
    task.about = item.get("about").map_or(Ok(String::new()), |about| about.text(scope))?;
    task.sandbox = item.get("sandbox").map_or(Ok(true), |sandbox| sandbox.flag(scope))?;
    task.retries = item.get("retries").map_or(Ok(0), |retries| retries.count(scope, 0))?;
    if let Some(timeout) = item.get("timeout") {
        let time = timeout.value(scope)?.scalar().and_then(|text| humantime::parse_duration(&text).ok());
        let time = time.filter(|time| !time.is_zero() && time.as_secs() < u64::from(u32::MAX));
        task.timeout = Some(
            time.ok_or_else(|| timeout.error("expected a time with its unit, such as \"90m\""))?
                .as_secs_f64(),
        );
    }
    if item.get("uses").is_some_and(|uses| uses.text(scope).is_ok_and(|uses| super::action::is_seal(&uses))) {
        return Ok(());
    }
    for (key, list) in [("files", &mut task.files), ("pass_env", &mut task.pass_env)] {
        for layer in layers(declared, key) {
            for (pattern, span) in layer.texts(scope)? {
                if pattern.trim_start_matches('!').starts_with('/') || pattern.is_empty() {
                    let error = ManifestError::new(span, format!("`{key}` takes no empty or absolute path"));
                    return Err(error.hint("make data elsewhere a source, and a program a probe"));
                } else if is_glob(&pattern) {
                    Globs::new([&pattern]).map_err(|message| ManifestError::new(span, message))?;
                }
                list.push(pattern);
            }
        }
    }
    task.probes = item
        .get("probes")
        .map_or(&[][..], Item::each)
        .iter()
        .map(|probe| command(probe, scope))
        .try_collect()?;
    Ok(())
}

fn command(item: &Item, scope: &Scope) -> Result<Command, ManifestError> {
    let command = match &item.data {
        Data::List(items) => {
            let words = |item: &Item| match &item.data {
                Data::Scalar(number @ (Value::Int(_) | Value::Float(_))) => Ok(vec![number.to_string()]),
                _ => item.render(|template| template.words(scope)),
            };
            Command::Words(items.iter().map(words).flatten_ok().try_collect()?)
        }
        _ => Command::Script(item.render(|template| template.script(scope))?),
    };
    match &command {
        Command::Words(words) if words.is_empty() => Err(item.error("this command is empty")),
        Command::Script(script) if script.trim().is_empty() => Err(item.error("this command is empty")),
        _ => Ok(command),
    }
}

fn env(declared: &Declared, scope: &Scope) -> Result<Vec<(String, String)>, ManifestError> {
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

fn written(Field { name, span, item }: &Field, scope: &Scope) -> Result<(String, String), ManifestError> {
    let path = work_path(&Item { span: *span, data: Data::Table(Vec::new()) }, name)?;
    let text = match (item.value(scope)?, path.rsplit('.').next().unwrap_or_default().to_lowercase().as_str())
    {
        (Value::Text(text), _) => Ok(text),
        (value, "json") => Ok(format!("{value}\n")),
        (value, "yaml" | "yml") => Ok(crate::yaml::write(&value)),
        (value, "toml") => {
            toml::to_string(&value).map_err(|error| format!("this cannot be written as TOML: {error}"))
        }
        (value, _) => value
            .scalar()
            .ok_or_else(|| "for a table or list, the name must end in .json, .yaml or .toml".to_owned()),
    };
    Ok((path, text.map_err(|message| item.error(message))?))
}

fn resources(task: &mut Task, declared: &Declared, scope: &Scope) -> Result<(), ManifestError> {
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
fn check_overlap(task: &Task, declared: &Declared) -> Result<(), ManifestError> {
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
