//! Reading one dvc.yaml: its variables, and its stages with each `foreach` and `matrix` written out.

use super::Fallible;
use super::context::{Context, Piece, Steps, descend, fields, get, items, spell};
use super::parameters::{Parameters, USUAL_FILE, load};
use super::text::{listed, parent, under};
use crate::language::{Value, python_text};
use indexmap::IndexMap;
use itertools::Itertools;
use std::path::Path;

const MAX_CELLS: f64 = 10_000.0;

/// Paths are from the reader's root.
pub struct Stage {
    /// As in `train@2`.
    pub name: String,
    /// Its dvc.yaml.
    pub file: String,
    pub about: Option<String>,
    pub folder: String,
    /// `cmd`, as written.
    pub command: Value,
    pub context: Context,
    pub deps: Vec<String>,
    pub outs: Vec<String>,
    /// Each file of parameters, and the keys that are listed of it. None stands for all.
    pub params: Vec<(String, Vec<String>)>,
    pub is_always_changed: bool,
}

impl Stage {
    /// What DVC calls it.
    pub fn address(&self) -> String {
        if self.file == "dvc.yaml" { self.name.clone() } else { format!("{}:{}", self.file, self.name) }
    }

    pub fn reads(&self) -> impl Iterator<Item = &String> {
        self.deps.iter().chain(self.params.iter().map(|(file, _)| file))
    }
}

pub struct Reader<'a> {
    root: &'a Path,
    pub parameters: Parameters,
    /// What could not be carried over.
    pub left: Vec<String>,
    /// The files that the top-level `metrics`, `plots` and `artifacts` list.
    pub shown: Vec<String>,
}

/// One value of a `foreach`, or of an axis.
#[derive(Clone)]
struct Choice {
    /// Its key or index.
    place: String,
    value: Value,
    parameter: Option<Steps>,
}

impl<'a> Reader<'a> {
    pub fn new(root: &'a Path) -> Self {
        Self { root, parameters: Parameters::new(root), left: Vec::new(), shown: Vec::new() }
    }

    /// The variables of the first file that is read become parameters under their own names.
    pub fn read(&mut self, file: &str, is_first: bool) -> Fallible<Vec<Stage>> {
        let (document, folder) = (load(&self.root.join(file))?, parent(file));
        let usual = self.root.join(folder).join(USUAL_FILE).is_file().then(|| Value::Text(USUAL_FILE.into()));
        let variables = usual.iter().chain(items(get(&document, "vars"))).collect_vec();
        for entry in variables.iter().filter(|_| is_first) {
            match entry {
                Value::Text(path) if !path.contains(':') => {
                    self.parameters.add_top_file(&under(folder, path))?
                }
                _ => fields(Some(entry)).for_each(|(key, value)| self.parameters.add_inline(key, value)),
            }
        }
        let mut context = Context::new();
        variables.iter().try_for_each(|entry| self.add_variables(&mut context, entry, folder, is_first))?;
        let others = fields(Some(&document)).filter(|(key, _)| !matches!(key.as_str(), "stages" | "vars"));
        let others = listed(others.map(|(key, _)| key));
        self.left.extend((!others.is_empty()).then(|| {
            format!(
                "the top-level {others} of {file}; `pipe results` and `pipe report` show what stages output"
            )
        }));
        self.shown.extend(shown_paths(&document).iter().map(|path| under(folder, path)));
        let mut stages = Vec::new();
        for (name, written) in fields(get(&document, "stages")) {
            let about = |why: String| format!("in the stage `{name}`: {why}");
            for (name, context) in self.cells(name, written, &context).map_err(about)? {
                let written = get(written, "do").unwrap_or(written);
                stages.push(self.stage(name, file, written, context).map_err(about)?);
            }
        }
        Ok(stages)
    }

    /// One entry of `vars`: a table, a file, or `FILE:KEY,KEY`.
    fn add_variables(
        &mut self,
        context: &mut Context,
        entry: &Value,
        folder: &str,
        is_top: bool,
    ) -> Fallible<()> {
        let Value::Text(text) = entry else {
            for (key, value) in fields(Some(entry)) {
                let is_parameter = is_top && self.parameters.is_inline(key, value);
                context.bind(&[key], value, is_parameter.then(|| vec![key.clone()]));
            }
            return Ok(());
        };
        let (path, keys) = text.split_once(':').unwrap_or((text, ""));
        let keys = keys.split(',').map(str::trim).filter(|key| !key.is_empty()).collect_vec();
        let file = self.parameters.file(&under(folder, path))?;
        for (key, value) in fields(Some(&file.values)) {
            if keys.is_empty() || keys.contains(&key.as_str()) {
                context.bind(&[key], value, Some(file.parameter(key)));
            }
        }
        Ok(())
    }

    /// Resolves what shapes the stages, and so cannot follow a later change.
    fn fix(&mut self, value: &Value, context: &Context) -> Fallible<Value> {
        let mut read = Vec::new();
        let resolved = context.resolve(value, &mut read)?;
        read.into_iter().for_each(|parameter| self.parameters.fix(parameter));
        Ok(resolved)
    }

    /// The entries of a list or a table. Where a parameter holds them and they do not name their cells, they
    /// stay parameters.
    fn choices(&mut self, written: &Value, context: &Context) -> Fallible<(Value, Vec<Choice>)> {
        let pieces = if let Value::Text(text) = written { context.pieces(text)? } else { Vec::new() };
        let live = match &pieces[..] {
            [Piece::Named(name, all)]
                if items(Some(all)).iter().all(|item| matches!(item, Value::Table(_))) =>
            {
                context.parameter(name).map(|parameter| (all.clone(), parameter))
            }
            _ => None,
        };
        let (all, parameter) = match live {
            Some((all, parameter)) => {
                self.parameters.fix_shape(parameter.clone());
                (all, Some(parameter))
            }
            None => (self.fix(written, context)?, None),
        };
        let choice = |place: String, value: &Value| Choice {
            parameter: parameter.as_ref().map(|whole| whole.iter().cloned().chain([place.clone()]).collect()),
            place,
            value: value.clone(),
        };
        let choices = match &all {
            Value::Table(table) => table.iter().map(|(key, value)| choice(key.clone(), value)).collect(),
            Value::List(list) => {
                list.iter().enumerate().map(|(at, value)| choice(at.to_string(), value)).collect()
            }
            other => return Err(format!("{other} is not a list or a table, so it gives no cells")),
        };
        Ok((all, choices))
    }

    /// Each cell's context, by its name.
    fn cells(
        &mut self,
        name: &str,
        written: &Value,
        context: &Context,
    ) -> Fallible<IndexMap<String, Context>> {
        let without = |names: &[&str]| {
            let mut context = context.clone();
            names.iter().for_each(|name| context.unbind(name));
            context
        };
        let mut cells = IndexMap::new();
        if let Some(each) = get(written, "foreach") {
            let (all, choices) = self.choices(each, context)?;
            let is_table = matches!(all, Value::Table(_));
            let is_named_by_value =
                !is_table && choices.iter().all(|choice| python_text(&choice.value).is_some());
            for Choice { place, value, parameter } in choices {
                let key = python_text(&value).filter(|_| is_named_by_value).unwrap_or(place);
                let mut context = without(if is_table { &["item", "key"] } else { &["item"] });
                context.bind(&["item"], &value, parameter);
                if is_table {
                    context.bind(&["key"], &Value::Text(key.clone()), None);
                }
                cells.insert(format!("{name}@{key}"), context);
            }
        } else if let Some(matrix) = get(written, "matrix") {
            let mut axes = Vec::new();
            for (axis, values) in fields(Some(matrix)) {
                let (Value::List(_), choices) = self.choices(values, context)? else {
                    return Err(format!("the axis `{axis}` is a table; make it a list"));
                };
                axes.push(choices.into_iter().map(|choice| (axis, choice)).collect_vec());
            }
            if axes.iter().map(|axis| axis.len() as f64).product::<f64>() > MAX_CELLS {
                return Err(format!(
                    "its `matrix` has over {MAX_CELLS} cells; write it by hand as a `matrix` of pipe's"
                ));
            }
            for cell in axes.into_iter().multi_cartesian_product() {
                let (mut context, mut parts) = (without(&["item", "key"]), Vec::new());
                for (axis, Choice { place, value, parameter }) in cell {
                    parts.push(python_text(&value).unwrap_or(format!("{axis}{place}")));
                    context.bind(&["item", axis], &value, parameter);
                }
                context.bind(&["key"], &Value::Text(parts.join("-")), None);
                cells.insert(format!("{name}@{}", parts.join("-")), context);
            }
        } else {
            cells.insert(name.to_owned(), context.clone());
        }
        Ok(cells)
    }

    fn stage(&mut self, name: String, file: &str, written: &Value, mut context: Context) -> Fallible<Stage> {
        let folder = match get(written, "wdir") {
            Some(wdir) => under(parent(file), &spell(&self.fix(wdir, &context)?)?),
            None => parent(file).to_owned(),
        };
        if folder.starts_with('/') || Path::new(&folder).starts_with("..") {
            return Err(format!(
                "its `wdir` is {folder}, outside the repository; give one inside, as a relative path"
            ));
        }
        for entry in items(get(written, "vars")) {
            self.add_variables(&mut context, entry, &folder, false)?;
        }
        let command =
            get(written, "cmd").filter(|cmd| !items(Some(cmd)).is_empty()).ok_or("it has no `cmd`")?;
        // It shapes nothing, so the parameters in it stay free.
        let about = get(written, "desc").map(|desc| context.resolve(desc, &mut Vec::new())).transpose()?;
        let mut stage = Stage {
            name,
            file: file.to_owned(),
            about: about.as_ref().and_then(Value::scalar),
            folder,
            command: command.clone(),
            context,
            deps: Vec::new(),
            outs: Vec::new(),
            params: Vec::new(),
            is_always_changed: false,
        };
        for (key, value) in fields(Some(written)) {
            if !["cmd", "wdir", "vars", "desc", "matrix", "meta"].contains(&key.as_str()) {
                let value = self.fix(value, &stage.context)?;
                self.add_key(&mut stage, key, &value);
            }
        }
        // DVC has nothing to compare for such a stage.
        stage.is_always_changed |= stage.reads().next().is_none() && stage.outs.is_empty();
        Ok(stage)
    }

    fn add_key(&mut self, stage: &mut Stage, key: &str, value: &Value) {
        let name = stage.address();
        let entries = items(Some(value)).iter().flat_map(|entry| {
            let detailed = fields(Some(entry)).map(|(path, more)| (path.clone(), Some(more)));
            entry.scalar().map(|text| (text, None)).into_iter().chain(detailed)
        });
        match key {
            "deps" => stage.deps.extend(entries.map(|(path, _)| under(&stage.folder, &path))),
            "params" => stage.params.extend(entries.map(|(text, keys)| match keys {
                None => (under(&stage.folder, USUAL_FILE), vec![text]),
                keys => (under(&stage.folder, &text), items(keys).iter().filter_map(Value::scalar).collect()),
            })),
            "outs" | "metrics" | "plots" => {
                for (path, options) in entries {
                    let is_set = |option: &str| {
                        descend(options.unwrap_or(&Value::Null), &[option.to_owned()])
                            == Some(&Value::Bool(true))
                    };
                    if is_set("persist") {
                        self.left.push(format!(
                            "`persist` of the output {path} of `{name}`, which now starts empty; keep checkpoints \
                             in $PIPE_RESUME"
                        ));
                    }
                    let lost = fields(options).filter(|(option, value)| {
                        !matches!(option.as_str(), "cache" | "desc" | "persist")
                            && **value != Value::Bool(false)
                    });
                    self.left.extend(
                        lost.map(|(option, _)| format!("`{option}` of the output {path} of `{name}`")),
                    );
                    stage.outs.push(under(&stage.folder, &path));
                }
            }
            _ if *value == Value::Bool(false) => {}
            "always_changed" => stage.is_always_changed = true,
            "frozen" => self.left.push(format!(
                "`frozen` of `{name}`, which will run; to keep its outputs as they are, make them sources"
            )),
            _ => self.left.push(format!("`{key}` of `{name}`")),
        }
    }
}

fn shown_paths(document: &Value) -> Vec<String> {
    let mut paths = Vec::new();
    for entry in ["metrics", "plots"].into_iter().flat_map(|key| items(get(document, key))) {
        paths.extend(entry.scalar());
        for (name, plot) in fields(Some(entry)) {
            // A plot's name is its file, unless its `y` names the files.
            match fields(get(plot, "y")).map(|(file, _)| file.clone()).collect_vec() {
                files if files.is_empty() => paths.push(name.clone()),
                files => paths.extend(files),
            }
        }
    }
    paths.extend(
        fields(get(document, "artifacts")).filter_map(|(_, artifact)| get(artifact, "path")?.scalar()),
    );
    paths
}
