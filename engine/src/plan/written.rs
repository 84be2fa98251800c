//! Stages and sources as they are written, with all that they could read. Definitions are made of these.
//!
//! Nothing here turns on a result, so it is the same before a run-time axis is read and after.

use super::environments::could_choose;
use super::keys::Defines;
use super::links::{input_reference, params_of, source_reference};
use super::outline::unless_postponed;
use super::settings::{checked_pattern, layers};
use super::{Layout, Location, Named, SourceId, StageId, StageKey, action};
use crate::language::{Expr, Path, Scope, Template, Value};
use crate::manifest::{Data, Declared, Field, Item, ManifestError, Namespace};
use indexmap::IndexSet;
use itertools::Itertools;
use serde_json::json;
use std::collections::BTreeSet;

/// Some of a manifest's text, and what that refers to.
#[derive(Clone, Debug, Default)]
pub(crate) struct Written {
    /// A line of JSON for each key, and for each parameter that is read.
    pub text: String,
    /// Each list of `files` that a cell has.
    pub files: IndexSet<Vec<String>>,
    pub reads: BTreeSet<Named>,
    pub after: BTreeSet<Named>,
}

pub(crate) struct WrittenGate {
    pub name: String,
    /// Whether it is, or could be, required in any cell.
    pub required: bool,
    /// With the seal's matrix, and the inputs that the gate reads.
    pub written: Written,
}

/// One scope for each cell. A run-time stage or a search has one for all, in which its axes are postponed.
fn scopes(layout: &Layout, stage: StageId) -> Vec<Scope<'static>> {
    match layout.stages[stage].cells.as_ref().filter(|_| !layout.stages[stage].has_late_values()) {
        Some(cells) => cells.all().map(|cell| layout.scope(stage, Some((cells, cell)))).collect(),
        None => vec![layout.scope(stage, None)],
    }
}

pub(crate) fn stage(layout: &Layout, stage: StageId) -> Result<Written, ManifestError> {
    let (declared, scopes) = (layout.declared(Named::Stage(stage)), scopes(layout, stage));
    let (mut written, mut environments) = (Written::default(), BTreeSet::new());
    for &StageKey { name, defines } in StageKey::ALL.iter().filter(|key| key.defines != Defines::Nothing) {
        // A seal takes nothing from `[defaults]`.
        let items: Vec<&Item> = match layout.is_seal(stage) {
            true => declared.item.get(name).into_iter().collect(),
            false => layers(declared, name).collect(),
        };
        for item in &items {
            match name {
                "gates" => {
                    for gate in item.fields()? {
                        written.add_gate(declared, gate, &scopes)?;
                    }
                }
                _ => written.add(name, item, &declared.namespace)?,
            }
        }
        for (scope, &item) in scopes.iter().cartesian_product(items.last()) {
            match defines {
                Defines::Builtin => {
                    if let Some(entry) = unless_postponed(action::entry(layout, item, scope))?.flatten() {
                        written.line(json!(["version", entry.name, entry.version]));
                    }
                }
                Defines::Search => {
                    let sampler = layout.stages[stage].search.as_ref().map(|search| &search.sampler);
                    written.line(json!(["sampler", sampler]));
                }
                Defines::Files => drop(written.files.insert(selectable(layout, stage, scope)?)),
                Defines::Environment => {
                    for recipe in could_choose(layout, declared, scope)? {
                        if environments.insert(&recipe.name) {
                            let whole = recipe.definition(&layout.folder(stage));
                            written.line(json!([
                                "environment",
                                whole.map_err(|error| item.error(error.full()))?
                            ]));
                        }
                    }
                    // A `.sif` file counts among `files`, even where the stage has no such key.
                    written.files.insert(selectable(layout, stage, scope)?);
                }
                Defines::References => {
                    let found = if name == "after" { &mut written.after } else { &mut written.reads };
                    for reference in references(name, item)? {
                        found.extend(could_mean(layout, reference, &declared.namespace, scope)?);
                    }
                }
                Defines::Text | Defines::Nothing => {}
            }
        }
    }
    Ok(written)
}

/// A stage less its parameters and axes.
#[derive(Default)]
pub(crate) struct Shape {
    pub text: String,
    /// The parameters that say where its sources lie, each as JSON.
    pub source_params: Vec<(String, String)>,
}

pub(crate) fn shape(layout: &Layout, id: StageId) -> Result<Shape, ManifestError> {
    let (declared, mut shape) = (layout.declared(Named::Stage(id)), Shape::default());
    let is_code = |key: &&StageKey| {
        key.defines != Defines::Nothing && !["matrix", "search", "after", "replay"].contains(&key.name)
    };
    for key in StageKey::ALL.iter().filter(is_code) {
        layers(declared, key.name)
            .for_each(|item| shape.text += &format!("{} {}\n", key.name, item.literal()));
    }
    for source in stage(layout, id)?.reads.into_iter().filter(|named| matches!(named, Named::Source(_))) {
        let (source, mut strings) = (layout.declared(source), Vec::new());
        let places = ["path", "stage", "url", "git", "rev"].iter().filter_map(|key| source.item.get(key));
        places.for_each(|place| place.strings(&mut |item, _| strings.push(item)));
        for item in strings {
            for path in
                item.render(|template| Ok(template.paths()))?.iter().filter(|path| path.root == "params")
            {
                let Some(value) = param(&source.namespace.params, &path.keys) else { continue };
                let mut add =
                    |name: &str, leaf: &Value| shape.source_params.push((name.to_owned(), leaf.to_string()));
                value.leaves(&path.keys.join("."), &mut add);
            }
        }
    }
    Ok(shape)
}

/// The gates of a seal, by name.
pub(crate) fn gates(layout: &Layout, stage: StageId) -> Result<Vec<WrittenGate>, ManifestError> {
    let (declared, scopes) = (layout.declared(Named::Stage(stage)), scopes(layout, stage));
    let (namespace, mut gates) = (&declared.namespace, Vec::new());
    for gate in declared.item.entries("gates")?.iter().sorted_by_key(|gate| &gate.name) {
        let mut written = Written::default();
        let reads = written.add_gate(declared, gate, &scopes)?;
        if let Some(matrix) = declared.item.get("matrix") {
            written.add("matrix", matrix, namespace)?;
            for from in references("matrix", matrix)? {
                written.reads.extend(could_mean(layout, from, namespace, &params_of(namespace))?);
            }
        }
        let inputs = declared.item.entries("inputs")?.iter().filter(|input| reads.contains(&input.name));
        for input in inputs.sorted_by_key(|input| &input.name) {
            let from = input_reference(input)?;
            written.add(&format!("input {}", input.name), from, namespace)?;
            input
                .item
                .get("failed")
                .into_iter()
                .try_for_each(|failed| written.add("failed", failed, namespace))?;
            for scope in &scopes {
                written.reads.extend(could_mean(layout, from, namespace, scope)?);
            }
        }
        let mut required = gate.item.get("required").is_none();
        for (flag, scope) in gate.item.get("required").into_iter().cartesian_product(&scopes) {
            required |= unless_postponed(flag.flag(scope))?.unwrap_or(true);
        }
        gates.push(WrittenGate { name: gate.name.clone(), required, written });
    }
    Ok(gates)
}

/// The required gates of a seal, together.
pub(crate) fn required(layout: &Layout, stage: StageId) -> Result<Written, ManifestError> {
    let mut all = Written::default();
    for gate in gates(layout, stage)?.into_iter().filter(|gate| gate.required) {
        all.text += &gate.written.text;
        all.reads.extend(gate.written.reads);
    }
    Ok(all)
}

/// All of a source but the content of a `path`.
pub(crate) fn source(layout: &Layout, id: SourceId) -> Result<Written, ManifestError> {
    let (source, mut written) = (&layout.sources[id], Written::default());
    let super::Source { name: _, place, holdout, holdout_uses } = source;
    written.line(json!(["holdout", holdout, holdout_uses]));
    match (place, source_reference(layout, id)) {
        // A task gets it under this name.
        (Location::Path { path, .. }, _) => {
            written.line(json!(["path", path.file_name().map(|n| n.to_string_lossy())]))
        }
        (Location::Url { sha256, .. }, _) => written.line(json!(["sha256", sha256])),
        (Location::Git { rev, .. }, _) => written.line(json!(["rev", rev])),
        (Location::Stage, Some((item, namespace))) => {
            written.add("stage", item, namespace)?;
            written.reads.extend(could_mean(layout, item, namespace, &params_of(namespace))?);
        }
        (Location::Stage, None) => {}
    }
    Ok(written)
}

impl Written {
    fn line(&mut self, value: serde_json::Value) {
        self.text += &format!("{value}\n");
    }

    fn add(&mut self, key: &str, item: &Item, namespace: &Namespace) -> Result<(), ManifestError> {
        self.line(json!([key, item.literal().to_string()]));
        let mut strings = Vec::new();
        item.strings(&mut |item, _| strings.push(item));
        for item in strings {
            self.add_params(&item.render(|template| Ok(template.paths()))?, namespace);
        }
        if key == "write" {
            for field in item.fields()? {
                super::write::spellings(field, namespace)?
                    .into_iter()
                    .for_each(|text| self.line(json!(["spelled", text])));
            }
        }
        Ok(())
    }

    /// Each parameter that a path starts in. Where a key is worked out, that is its whole table or list.
    fn add_params(&mut self, paths: &[Path], namespace: &Namespace) {
        for path in paths.iter().filter(|path| path.root == "params") {
            self.line(json!([
                "params",
                path.keys,
                param(&namespace.params, &path.keys).map(Value::to_string)
            ]));
        }
    }

    /// Gives the inputs that the gate could read.
    fn add_gate(
        &mut self,
        seal: &Declared,
        gate: &Field,
        scopes: &[Scope],
    ) -> Result<BTreeSet<String>, ManifestError> {
        let check =
            if let Data::Table(_) = gate.item.data { gate.item.get("check") } else { Some(&gate.item) };
        let check = check.ok_or_else(|| ManifestError::new(gate.span, "a gate needs a `check`"))?;
        self.add(&format!("gate {}", gate.name), check, &seal.namespace)?;
        let required = gate.item.get("required").filter(|flag| flag.literal() != Value::Bool(true));
        required.into_iter().try_for_each(|flag| self.add("required", flag, &seal.namespace))?;
        let mut inputs = self.add_expression(seal, check, scopes)?;
        if let Some(when) = gate.item.get("when") {
            self.add("when", when, &seal.namespace)?;
            inputs.extend(self.add_expression(seal, when, scopes)?);
        }
        Ok(inputs)
    }

    /// Adds the parameters that an expression reads, and gives the other names that it could.
    fn add_expression(
        &mut self,
        seal: &Declared,
        check: &Item,
        scopes: &[Scope],
    ) -> Result<BTreeSet<String>, ManifestError> {
        let (mut texts, mut inputs) = (IndexSet::new(), BTreeSet::new());
        for scope in scopes {
            texts.insert(check.render(|template| template.known_pieces(scope))?);
        }
        for pieces in texts {
            if let [text] = &pieces[..] {
                let paths =
                    Expr::parse(text).map_err(|e| ManifestError::inside(check.span, text, e))?.paths();
                self.add_params(&paths, &seal.namespace);
                inputs.extend(paths.into_iter().map(|path| path.root));
            } else {
                // An axis writes a part of the check, so it could read anything.
                self.line(json!(["params", seal.namespace.params.to_string()]));
                inputs.extend(seal.item.entries("inputs")?.iter().map(|input| input.name.clone()));
            }
        }
        Ok(inputs)
    }
}

fn param<'a>(params: &'a Value, keys: &[String]) -> Option<&'a Value> {
    match (params, keys) {
        (Value::Table(table), [key, rest @ ..]) => param(table.get(key)?, rest),
        _ => Some(params),
    }
}

/// The references in the value of `inputs`, `matrix` or `after`.
fn references<'a>(key: &str, item: &'a Item) -> Result<Vec<&'a Item>, ManifestError> {
    match key {
        "inputs" => item.fields()?.iter().map(input_reference).collect(),
        "matrix" => Ok(item.fields()?.iter().filter_map(|axis| axis.item.get("from")).collect()),
        _ => Ok(item.each().iter().collect()),
    }
}

/// What a reference names. Where an axis writes a part of the name, all that start as it does.
fn could_mean(
    layout: &Layout,
    item: &Item,
    namespace: &Namespace,
    scope: &Scope,
) -> Result<Vec<Named>, ManifestError> {
    let pieces = item.render(|template| template.known_pieces(scope))?;
    let start = pieces.first().map_or("", String::as_str);
    match start.find(['[', '.', '/']).or((pieces.len() == 1).then_some(start.len())) {
        Some(end) => Ok(vec![layout.lookup(&start[..end], namespace, item.span)?]),
        None => {
            let start = [&namespace.prefix, start].concat();
            Ok(layout.all().filter(|named| layout.name(*named).starts_with(&start)).collect())
        }
    }
}

/// The `files` of a run-time stage, widened to what its axes could select.
pub(crate) fn selectable_files(layout: &Layout, stage: StageId) -> Result<Vec<String>, ManifestError> {
    selectable(layout, stage, &layout.scope(stage, None))
}

/// A cell's `files`. With no placeholder postponed, they are the task's own.
fn selectable(layout: &Layout, stage: StageId, scope: &Scope) -> Result<Vec<String>, ManifestError> {
    let (declared, mut patterns) = (layout.declared(Named::Stage(stage)), Vec::new());
    for item in layers(declared, "files").flat_map(Item::each) {
        let words = match unless_postponed(item.render(|template| template.words(scope)))? {
            Some(words) => words,
            // To leave nothing out is to cover more.
            None if item.raw()?.starts_with('!') => continue,
            None => item.render(|template| widened(template, scope, &declared.namespace))?,
        };
        for word in words {
            patterns.push(checked_pattern("files", word, item.span)?);
        }
    }
    for recipe in could_choose(layout, declared, scope)? {
        patterns.extend(recipe.image_file(&layout.folder(stage)));
    }
    Ok(patterns)
}

/// Patterns for all that a template could give once its axes are known.
fn widened(
    template: &Template,
    scope: &Scope,
    namespace: &Namespace,
) -> Result<Vec<String>, crate::language::ExprError> {
    let (pieces, mut listed) = (template.known_pieces(scope)?, Vec::new());
    if pieces.iter().all(String::is_empty) {
        // As in `{{ params.scripts[matrix.model] }}`, where the parameters list the choices.
        let paths = template.paths().into_iter().filter(|path| path.root == "params");
        paths
            .filter_map(|path| param(&namespace.params, &path.keys))
            .for_each(|value| texts(value, &mut listed));
    }
    if !listed.is_empty() {
        return Ok(listed);
    }
    let mut pattern = String::new();
    for (index, piece) in pieces.iter().enumerate() {
        // A value may hold a `/`. The manifest's own folder is not searched in depth: it holds everything.
        match index {
            0 => {}
            1 if pattern.ends_with('/') && !piece.is_empty() => pattern += "**/*",
            _ if pattern.ends_with('*') => {}
            _ => pattern += "*",
        }
        pattern += if pattern.ends_with('*') { piece.trim_start_matches('*') } else { piece };
    }
    Ok(vec![pattern])
}

/// Every text in a value that could be a pattern.
fn texts(value: &Value, found: &mut Vec<String>) {
    match value {
        Value::Text(text) if !text.is_empty() && !text.starts_with(['/', '!']) => found.push(text.clone()),
        Value::List(items) => items.iter().for_each(|item| texts(item, found)),
        Value::Table(table) => table.values().for_each(|item| texts(item, found)),
        _ => {}
    }
}
