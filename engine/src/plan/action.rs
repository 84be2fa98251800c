//! Resolving `uses`, and what depends on it: `with`, `gates`, `outputs` and `replay`.

use super::links::work_path;
use super::outline::unless_postponed;
use super::{Action, Gate, Layout, Named, Output, StageId, Task};
use crate::language::{Expr, ExprError, Path, Scope, Table, Value, suggest};
use crate::manifest::{Data, Declared, Field, Item, ManifestError, Span};
use itertools::Itertools;
use pipe_builtin::{Entry, Rule};
use std::sync::Arc;

fn is_seal(uses: &str) -> bool {
    matches!(uses, "seal" | "seal@1")
}

/// The built-in that `uses` names, or `None` for a seal.
pub(super) fn entry<'a>(
    layout: &'a Layout,
    uses: &Item,
    scope: &Scope,
) -> Result<Option<&'a Entry>, ManifestError> {
    let (text, entries) = (uses.text(scope)?, &layout.project.builtins.entries);
    if is_seal(&text) {
        return Ok(None);
    }
    let (name, pinned) = text.split_once('@').map_or((&*text, None), |(name, version)| (name, Some(version)));
    let versions = || entries.iter().filter(|entry| entry.name == name);
    let chosen = versions().filter(|entry| match pinned {
        Some(version) => version == entry.version.to_string(),
        None => layout.newest(name).is_none_or(|newest| entry.version <= newest),
    });
    chosen.max_by_key(|entry| entry.version).map(Some).ok_or_else(|| {
        match versions().map(|e| e.version).join(", ") {
            known if known.is_empty() => ManifestError::unknown(
                uses.span,
                "built-in",
                &text,
                entries.iter().map(|entry| entry.name).chain(["seal"]),
            ),
            known => uses.error(format!("this pipe has no `{text}`")).hint(format!("it has version {known}")),
        }
    })
}

pub(super) struct NamedBuiltin<'a> {
    pub entry: &'a Entry,
    pub is_pinned: bool,
}

/// The built-in that a stage uses, where its parameters alone say which.
pub(super) fn named<'a>(layout: &'a Layout, declared: &Declared) -> Option<NamedBuiltin<'a>> {
    let uses = declared.item.get("uses")?;
    let scope = Scope::new(vec![("params", declared.namespace.params.clone())]);
    Some(NamedBuiltin {
        entry: entry(layout, uses, &scope).ok()??,
        is_pinned: uses.text(&scope).ok()?.contains('@'),
    })
}

/// A warning if a stage has a version of a built-in that has since been corrected.
pub(super) fn outdated(layout: &Layout, declared: &Declared) -> Option<ManifestError> {
    let NamedBuiltin { entry: Entry { name, version, .. }, is_pinned } = named(layout, declared)?;
    let correction = layout.project.builtins.correction(name, *version)?;
    let hint = match is_pinned {
        true => format!("write `{name}` for the newest version"),
        false => format!(
            "the pipeline was frozen or sealed with it, so it is kept; `{name}@{}` is a new definition",
            version + 1
        ),
    };
    Some(declared.item.get("uses")?.error(correction).hint(hint))
}

pub(super) fn outputs(
    layout: &Layout,
    declared: &Declared,
    scope: &Scope,
) -> Result<Vec<Output>, ManifestError> {
    let item = &declared.item;
    let output = |name: &str, path: String| Output { name: name.to_owned(), path, rule: None };
    let Some(uses) = item.get("uses") else {
        let fields = item.entries("outputs")?;
        let mut outputs = Vec::with_capacity(fields.len());
        for f in fields {
            outputs.push(output(f.checked_name("")?, work_path(&f.item, &f.item.text(scope)?)?));
        }
        return Ok(outputs);
    };
    Ok(match entry(layout, uses, scope)? {
        Some(entry) => entry.outputs.iter().map(|port| output(port.name, port.path.to_owned())).collect(),
        None => vec![output("decision", "decision.json".to_owned())],
    })
}

/// `None` where they turn on a cell, or the stage is a seal.
pub(super) fn output_names(layout: &Layout, stage: StageId) -> Result<Option<Vec<&str>>, ManifestError> {
    let item = &layout.declared(Named::Stage(stage)).item;
    let Some(uses) = item.get("uses") else {
        return Ok(Some(item.entries("outputs")?.iter().map(|field| field.name.as_str()).collect()));
    };
    let entry = unless_postponed(entry(layout, uses, &layout.scope(stage, None)))?.flatten();
    Ok(entry.map(|entry| entry.outputs.iter().map(|port| port.name).collect()))
}

/// `replay` is one rule for every output, or a rule for each by name.
pub(super) fn replay(task: &mut Task, stage: &Item, scope: &Scope) -> Result<(), ManifestError> {
    let Some(replay) = stage.get("replay") else { return Ok(()) };
    let is_output = |name: &str| task.outputs.iter().any(|output| output.name == name);
    let is_tolerance = |f: &Field| matches!(&*f.name, "abs" | "rel" | "ignore") && !is_output(&f.name);
    match &replay.data {
        Data::Table(fields) if !fields.iter().any(is_tolerance) => {
            for Field { name, span, item } in fields {
                let Some(output) = task.outputs.iter_mut().find(|output| output.name == *name) else {
                    return Err(ManifestError::unknown(
                        *span,
                        "output",
                        name,
                        task.outputs.iter().map(|o| &o.name),
                    ));
                };
                output.rule = Some(rule(item, scope)?);
            }
        }
        _ => {
            let rule = rule(replay, scope)?;
            task.outputs.iter_mut().for_each(|output| output.rule = Some(rule.clone()));
        }
    }
    Ok(())
}

/// The action of a stage that has `uses`.
pub(super) fn uses(
    layout: &Layout,
    task: &mut Task,
    declared: &Declared,
    scope: &Scope,
) -> Result<Option<Action>, ManifestError> {
    let forbid = |keys: &[&str], owner: &str| match keys.iter().find_map(|key| declared.item.field(key)) {
        Some(field) => Err(ManifestError::new(field.span, format!("{owner} takes no `{}`", field.name))),
        None => Ok(()),
    };
    let Some(uses) = declared.item.get("uses") else {
        return forbid(&["with", "gates", "notes"], "a stage without `uses`").map(|()| None);
    };
    forbid(&["environment", "unkeyed"], "a stage with `uses`")?;
    match entry(layout, uses, scope)? {
        Some(entry) => {
            forbid(&["outputs", "gates", "notes", "may_fail"], "a built-in")?;
            builtin(entry, declared, scope).map(Some)
        }
        None => {
            forbid(
                &["outputs", "with", "files", "env", "pass_env", "write", "probes", "replay", "may_fail"],
                "a seal",
            )?;
            seal(task, declared, scope).map(Some)
        }
    }
}

fn rule(item: &Item, scope: &Scope) -> Result<Rule, ManifestError> {
    let Data::Table(_) = item.data else {
        return match item.text(scope)?.as_str() {
            "exact" => Ok(Rule::Exact),
            "unchecked" => Ok(Rule::Unchecked),
            other => Err(ManifestError::unknown(
                item.span,
                "replay rule",
                other,
                ["exact", "unchecked", "{ abs, rel, ignore }"],
            )),
        };
    };
    item.only(&["abs", "rel", "ignore"])?;
    let margin = |key| {
        let Some(item) = item.get(key) else { return Ok(0.0) };
        let number = item.value(scope)?.number().filter(|x| x.is_finite() && *x >= 0.0);
        number.ok_or_else(|| item.error("expected a finite number, 0 or more"))
    };
    let ignore = item.get("ignore").map_or(Ok(Vec::new()), |ignore| ignore.texts(scope))?;
    Ok(Rule::Within {
        abs: margin("abs")?,
        rel: margin("rel")?,
        ignore: ignore.into_iter().map(|(name, _)| name).collect(),
    })
}

fn builtin(entry: &Entry, declared: &Declared, scope: &Scope) -> Result<Action, ManifestError> {
    let inputs = declared.item.entries("inputs")?;
    if let Some(field) =
        inputs.iter().find(|field| !entry.inputs.iter().any(|port| port.accepts(&field.name)))
    {
        return Err(ManifestError::unknown(
            field.span,
            "input",
            &field.name,
            entry.inputs.iter().map(|port| port.name),
        ));
    }
    if let Some(port) =
        entry.inputs.iter().find(|port| port.required && !inputs.iter().any(|f| port.accepts(&f.name)))
    {
        let error =
            ManifestError::new(declared.span, format!("`{}` needs the input `{}`", entry.name, port.name));
        return Err(error.hint(port.about));
    }
    let written = declared.item.get("with");
    let with = written.map_or(Ok(Value::table(Table::default())), |with| with.value(scope))?;
    let names: Vec<&str> = inputs.iter().map(|field| field.name.as_str()).collect();
    let with = entry.resolve(with.to_json(), &names).map_err(|invalid| {
        let deepest =
            written.map(|with| invalid.path.iter().fold(with, |item, key| item.get(key).unwrap_or(item)));
        let span = deepest.map_or(declared.span, |item| item.span);
        // serde says "unknown field `a`, expected one of `b`, `c`".
        let mut quoted = invalid.message.split('`').skip(1).step_by(2);
        match quoted.next().filter(|_| invalid.message.starts_with("unknown")) {
            Some(name) => ManifestError::unknown(
                span,
                &format!("parameter or value for `{}`:", entry.name),
                name,
                quoted,
            ),
            None => ManifestError::new(span, format!("{}: {invalid}", entry.name))
                .hint(format!("see `pipe stages {}`", entry.name)),
        }
    })?;
    Ok(Action::Builtin { name: entry.name.to_owned(), version: entry.version, with, tensor: entry.tensor })
}

fn seal(task: &mut Task, declared: &Declared, scope: &Scope) -> Result<Action, ManifestError> {
    let inputs = declared.item.entries("inputs")?;
    if let Some(field) = inputs.iter().find(|field| matches!(&*field.name, "params" | "matrix")) {
        return Err(ManifestError::new(
            field.span,
            format!("a seal's input cannot be named `{}`", field.name),
        ));
    }
    let mut names: Vec<&str> = inputs.iter().map(|field| field.name.as_str()).chain(["params"]).collect();
    names.extend(declared.item.get("matrix").map(|_| "matrix"));
    let (mut gates, mut read) = (Vec::new(), Value::table(Table::default()));
    for field in declared.item.entries("gates")? {
        let written = match field.item.data {
            Data::Table(_) => field.item.only(&["check", "when", "required", "about"])?.get("check"),
            _ => Some(&field.item),
        };
        let written = written.ok_or_else(|| ManifestError::new(field.span, "a gate needs a `check`"))?;
        let check = written.text(scope)?;
        check_gate(&check, written.span, &names, &declared.namespace.params, &mut read)?;
        let mut when = None;
        if let Some(written) = field.item.get("when") {
            let text = when.insert(written.text(scope)?);
            check_gate(text, written.span, &names, &declared.namespace.params, &mut read)?;
        }
        let required = field.item.get("required").map_or(Ok(true), |item| item.flag(scope))?;
        let about = field.item.get("about").map_or(Ok(String::new()), |item| item.text(scope))?;
        gates.push(Gate { name: field.name.clone(), check, when, required, about });
    }
    if !gates.iter().any(|gate| gate.required) {
        let error = ManifestError::new(declared.span, "a seal needs a required gate, or it could never fail");
        return Err(error.hint("add one, as in `gates.accurate = { check = \"report.accuracy >= 0.9\" }`"));
    }
    let notes = declared.item.get("notes").map_or(Ok(Vec::new()), |notes| notes.texts(scope))?;
    read.leaves("", &mut |name, leaf| {
        task.params.extend((!name.is_empty()).then(|| (name.to_owned(), leaf.to_string())))
    });
    Ok(Action::Seal {
        gates,
        notes: notes.into_iter().map(|(note, _)| note).collect(),
        params: read.to_string(),
    })
}

/// Checks a gate's names, and copies the parameters that it reads into `read`.
fn check_gate(
    check: &str,
    span: Span,
    names: &[&str],
    params: &Value,
    read: &mut Value,
) -> Result<(), ManifestError> {
    let inside = |error| ManifestError::inside(span, check, error);
    for Path { root, keys, at, guarded } in Expr::parse(check).map_err(inside)?.paths() {
        if !names.contains(&root.as_str()) {
            return Err(inside(
                ExprError::new(&at, format!("unknown name `{root}`")).hint(suggest(&root, names)),
            ));
        } else if root == "params"
            && let Err((key, help)) = copy_path(params, &keys, read)
            && !guarded
        {
            return Err(inside(ExprError::new(&at, format!("unknown parameter `{key}`")).hint(help)));
        }
    }
    Ok(())
}

/// The error is the key that is not there, and the hint.
fn copy_path<'a>(from: &Value, keys: &'a [String], to: &mut Value) -> Result<(), (&'a str, String)> {
    match (from, keys, to) {
        (Value::Table(from), [key, rest @ ..], Value::Table(to)) => {
            let value = from.get(key).ok_or_else(|| (key.as_str(), suggest(key, from.keys())))?;
            copy_path(
                value,
                rest,
                Arc::make_mut(to).entry(key.clone()).or_insert_with(|| Value::table(Table::default())),
            )
        }
        (from, _, to) => {
            *to = from.clone();
            Ok(())
        }
    }
}
