//! Reading dvc.yaml: its variables, and its stages with each `foreach` and `matrix` written out.

use super::context::{Fallible, fields, get, items, merge, resolve, spell};
use crate::language::{Table, Value};
use crate::manifest::Item;
use crate::paths::normalise;
use itertools::Itertools;
use std::collections::BTreeSet;
use std::path::Path;

pub const PARAMS: &str = "params.yaml";
const MAX_CELLS: f64 = 10_000.0;

/// Paths are from the folder of dvc.yaml.
pub struct Stage {
    pub name: String,
    pub about: Option<String>,
    pub folder: String,
    pub commands: Vec<Value>,
    pub scope: Value,
    /// The names in `scope` that are this stage's own, and no parameter of the pipeline.
    pub locals: Value,
    pub deps: Vec<String>,
    pub outs: Vec<String>,
    /// Each file of parameters, and the keys that are read of it. None stands for all.
    pub params: Vec<(String, Vec<String>)>,
}

pub struct Reader<'a> {
    pub root: &'a Path,
    pub globals: Table,
    /// The files of which every value is a parameter, and the other parameters.
    pub params_from: Vec<String>,
    pub params: Table,
    /// The parameters that shape the stages, and so were replaced by their values.
    pub fixed: BTreeSet<String>,
    /// What could not be carried over.
    pub left: Vec<String>,
}

pub fn load(path: &Path) -> Fallible<Value> {
    let bytes = std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let parsed = match path.extension().and_then(|extension| extension.to_str()) {
        Some("toml") => {
            Item::parse(0, &text).map(|item| item.literal()).map_err(|error| error.with_line(&text))
        }
        Some("json") => Value::parse_json_settings(text.as_bytes()),
        _ => crate::yaml::parse(&text),
    };
    parsed.map_err(|error| format!("cannot read {}: {error}", path.display()))
}

fn under(folder: &str, path: &str) -> String {
    if path.contains("://") {
        path.to_owned()
    } else {
        normalise(&Path::new(folder).join(path)).to_string_lossy().into_owned()
    }
}

impl Reader<'_> {
    /// One entry of `vars`: a table, a file, or `FILE:KEY,KEY`. Gives its values, and its file if it is all of one.
    fn variables(&self, entry: &Value, folder: &str) -> Fallible<(Value, Option<String>)> {
        let Value::Text(text) = entry else { return Ok((entry.clone(), None)) };
        let (file, keys) = text.split_once(':').unwrap_or((text, ""));
        let (file, keys) =
            (under(folder, file), keys.split(',').map(str::trim).filter(|key| !key.is_empty()).collect_vec());
        let all = load(&self.root.join(&file))?;
        let chosen = fields(Some(&all)).filter(|(key, _)| keys.is_empty() || keys.contains(&key.as_str()));
        Ok((
            Value::table(chosen.map(|(key, value)| (key.clone(), value.clone())).collect()),
            keys.is_empty().then_some(file),
        ))
    }

    pub fn read(&mut self, document: &Value) -> Fallible<Vec<Stage>> {
        let usual = self.root.join(PARAMS).is_file().then(|| Value::Text(PARAMS.into()));
        for entry in usual.iter().chain(items(get(document, "vars"))) {
            let (values, whole) = self.variables(entry, "")?;
            merge(&mut self.globals, &values);
            match whole {
                Some(file) if self.params_from.contains(&file) => {}
                Some(file) => self.params_from.push(file),
                None => merge(&mut self.params, &values),
            }
        }
        let others = fields(Some(document)).filter(|(key, _)| !matches!(key.as_str(), "stages" | "vars"));
        self.left.extend(others.map(|(key, _)| {
            format!("the top-level `{key}`; `pipe report` shows any JSON metrics and images")
        }));
        let mut stages = Vec::new();
        for (name, written) in fields(get(document, "stages")) {
            let about = |why: String| format!("in the stage `{name}`: {why}");
            for (suffix, locals) in self.cells(written).map_err(about)? {
                let name = if suffix.is_empty() { name.clone() } else { format!("{name}_{suffix}") };
                stages.push(self.stage(name, get(written, "do").unwrap_or(written), locals).map_err(about)?);
            }
        }
        Ok(stages)
    }

    fn fix(&mut self, value: &Value, scope: &Value) -> Fallible<Value> {
        resolve(value, scope, &mut |name| self.fixed.extend([name]))
    }

    /// The name's ending and the `item` and `key` of each cell.
    fn cells(&mut self, written: &Value) -> Fallible<Vec<(String, Table)>> {
        let (scope, locals) = (Value::table(self.globals.clone()), |item: Value, key: Option<String>| {
            [("item".to_owned(), item)]
                .into_iter()
                .chain(key.map(|key| ("key".to_owned(), Value::Text(key))))
                .collect::<Table>()
        });
        if let Some(each) = get(written, "foreach") {
            return Ok(match self.fix(each, &scope)? {
                Value::Table(table) => table
                    .iter()
                    .map(|(key, item)| (key.clone(), locals(item.clone(), Some(key.clone()))))
                    .collect(),
                Value::List(list) => {
                    let plain = list.iter().all(|item| item.scalar().is_some());
                    let name = |index: usize, item: &Value| {
                        item.scalar().filter(|_| plain).unwrap_or(index.to_string())
                    };
                    list.iter()
                        .enumerate()
                        .map(|(index, item)| (name(index, item), locals(item.clone(), None)))
                        .collect()
                }
                other => return Err(format!("`foreach` is {other}, not a list or a table")),
            });
        }
        let Some(matrix) = get(written, "matrix") else { return Ok(vec![Default::default()]) };
        let matrix = self.fix(matrix, &scope)?;
        if fields(Some(&matrix)).map(|(_, values)| items(Some(values)).len() as f64).product::<f64>()
            > MAX_CELLS
        {
            return Err(format!(
                "its `matrix` has over {MAX_CELLS} cells; write it by hand as a `matrix` of pipe's"
            ));
        }
        let axes = fields(Some(&matrix)).map(|(axis, values)| {
            items(Some(values)).iter().enumerate().map(move |(index, value)| (axis, index, value))
        });
        let cell = |cell: Vec<(&String, usize, &Value)>| {
            let key = cell
                .iter()
                .map(|(axis, index, value)| value.scalar().unwrap_or(format!("{axis}{index}")))
                .join("-");
            (
                key.clone(),
                locals(
                    Value::table(
                        cell.into_iter().map(|(axis, _, value)| (axis.clone(), value.clone())).collect(),
                    ),
                    Some(key),
                ),
            )
        };
        Ok(axes.multi_cartesian_product().map(cell).collect())
    }

    fn stage(&mut self, name: String, written: &Value, mut locals: Table) -> Fallible<Stage> {
        let with = |globals: &Table, locals: &Table| {
            let mut all = globals.clone();
            merge(&mut all, &Value::table(locals.clone()));
            Value::table(all)
        };
        let scope = with(&self.globals, &locals);
        let folder = get(written, "wdir")
            .map_or(Ok(String::new()), |wdir| spell(&self.fix(wdir, &scope)?).map(|wdir| under("", &wdir)))?;
        if Path::new(&folder).is_absolute() || folder.starts_with("..") {
            return Err(format!("its `wdir` is {folder}, outside the folder of dvc.yaml; move dvc.yaml up"));
        }
        for entry in items(get(written, "vars")) {
            merge(&mut locals, &self.variables(entry, &folder)?.0);
        }
        let scope = with(&self.globals, &locals);
        let (commands, about) =
            (items(get(written, "cmd")).to_vec(), get(written, "desc").and_then(Value::scalar));
        let (deps, outs, params) = Default::default();
        let mut stage =
            Stage { name, about, folder, commands, scope, locals: Value::table(locals), deps, outs, params };
        if stage.commands.is_empty() {
            return Err("it has no `cmd`".into());
        }
        for (key, value) in fields(Some(written))
            .filter(|(key, _)| !["cmd", "wdir", "vars", "desc", "matrix", "meta"].contains(&key.as_str()))
        {
            let (value, name) = (self.fix(value, &stage.scope)?, &stage.name);
            if !["deps", "outs", "metrics", "plots", "params"].contains(&key.as_str()) {
                self.left.extend((value != Value::Bool(false)).then(|| format!("`{key}` of `{name}`")));
                continue;
            }
            for entry in items(Some(&value)) {
                let listed = entry
                    .scalar()
                    .map(|text| (text, None))
                    .into_iter()
                    .chain(fields(Some(entry)).map(|(path, more)| (path.clone(), Some(more))));
                for (text, more) in listed {
                    match (key.as_str(), more) {
                        ("params", None) => stage.params.push((under(&stage.folder, PARAMS), vec![text])),
                        ("params", keys) => stage.params.push((
                            under(&stage.folder, &text),
                            items(keys).iter().filter_map(Value::scalar).collect(),
                        )),
                        ("deps", _) => stage.deps.push(under(&stage.folder, &text)),
                        _ => {
                            let lost = fields(more).filter(|(option, value)| {
                                !matches!(option.as_str(), "cache" | "desc") && **value != Value::Bool(false)
                            });
                            self.left.extend(
                                lost.map(|(option, _)| {
                                    format!("`{option}` of the output {text} of `{name}`")
                                }),
                            );
                            stage.outs.push(under(&stage.folder, &text));
                        }
                    }
                }
            }
        }
        Ok(stage)
    }
}
