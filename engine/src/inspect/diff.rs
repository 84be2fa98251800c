//! `pipe diff`: what differs between two seals, or between two results.

use super::side::{Facts, Side};
use crate::bind::differences;
use crate::results::Shelf;
use crate::{Cause, Error, Project, Result};
use indexmap::IndexMap;
use itertools::Itertools;
use pipe_store::{Access, Node};
use serde::Serialize;
use serde_json::json;

/// The largest file whose lines are compared.
const LARGEST: u64 = 256 << 10;

#[derive(Clone, Debug, Serialize)]
pub struct Change {
    pub name: String,
    /// Null where that side has none.
    pub from: serde_json::Value,
    pub to: serde_json::Value,
}

#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    pub params: Vec<Change>,
    /// Sources, or a result's inputs, and `files`.
    pub inputs: Vec<Change>,
    /// The values in the reports that the gates read, or in a result's outputs.
    pub metrics: Vec<Change>,
    pub verdicts: Vec<Change>,
    /// For each task whose key differs, why.
    pub tasks: IndexMap<String, Vec<String>>,
    /// For each file among `files` that differs, a unified diff, or why there is none.
    pub files: IndexMap<String, String>,
}

impl Project {
    /// Each of `from` and `to` is a seal or a bundle, or each is a task or the start of a key.
    pub fn diff(&self, from: &str, to: &str) -> Result<Comparison> {
        let (from, to) = match [from, to].map(|name| self.seal(Some(name), Access::Read)) {
            [Ok(from), Ok(to)] => (Side::of_seal(&from)?, Side::of_seal(&to)?),
            [Err(error), _] | [_, Err(error)] if error.cause() != Cause::Usage => return Err(error),
            [Err(_), Err(_)] => Side::of_results(&Shelf::open(self, Access::Read)?, from, to)?,
            [Err(error), Ok(_)] => return Err(self.not_a_seal(from, error)),
            [Ok(_), Err(error)] => return Err(self.not_a_seal(to, error)),
        };
        let tasks = from.parts.keys().chain(to.parts.keys()).unique().map(|name| {
            let reasons = match (from.parts.get(name), to.parts.get(name)) {
                (Some(before), Some(after)) => differences(&to.store, before, after, false),
                (Some(_), None) => vec!["removed".to_owned()],
                (None, _) => vec!["added".to_owned()],
            };
            (name.clone(), reasons)
        });
        let paths = from.files.keys().chain(to.files.keys()).sorted().dedup();
        let changed = paths.filter(|path| from.files.get(*path) != to.files.get(*path));
        Ok(Comparison {
            params: changes(&from.params, &to.params),
            inputs: changes(&from.inputs, &to.inputs),
            metrics: changes(&from.metrics, &to.metrics),
            verdicts: changes(&from.verdicts, &to.verdicts),
            tasks: tasks.filter(|(_, reasons)| !reasons.is_empty()).collect(),
            files: changed
                .map(|path| Ok((path.clone(), changed_lines(path, &from, &to)?)))
                .collect::<Result<_>>()?,
        })
    }

    fn not_a_seal(&self, name: &str, error: Error) -> Error {
        match Shelf::open(self, Access::Read).and_then(|shelf| shelf.find_key(name)) {
            Ok(Some(_)) => Error::usage(format!("`{name}` is a task's result, and the other is a seal"))
                .hint("give two seals, or two keys"),
            _ => error,
        }
    }
}

fn changes(from: &Facts, to: &Facts) -> Vec<Change> {
    let changed = from.keys().chain(to.keys()).unique().filter(|name| from.get(*name) != to.get(*name));
    changed
        .map(|name| Change { name: name.clone(), from: json!(from.get(name)), to: json!(to.get(name)) })
        .collect()
}

enum Content {
    Text(String),
    /// Why it is not shown.
    Hidden(&'static str),
}

fn content(side: &Side, file: Option<&Node>) -> Result<Content> {
    Ok(match file {
        None => Content::Text(String::new()),
        Some(file) if side.held.contains(file) => Content::Hidden("it is held out"),
        Some(file) if file.size > LARGEST => Content::Hidden("it is larger than 256 KiB"),
        Some(file) if !side.store.has(file)? => Content::Hidden("it is not in this store"),
        Some(file) => match String::from_utf8(side.store.read(file)?) {
            Ok(text) if !text.contains('\0') => Content::Text(text),
            _ => Content::Hidden("it is not text"),
        },
    })
}

fn changed_lines(path: &str, from: &Side, to: &Side) -> Result<String> {
    let (old, new) = (from.files.get(path), to.files.get(path));
    Ok(match (content(from, old)?, content(to, new)?) {
        (Content::Hidden(why), _) | (_, Content::Hidden(why)) => format!("{path} differs, but {why}\n"),
        (Content::Text(before), Content::Text(after)) if before == after && old.and(new).is_some() => {
            format!("{path} differs only in whether it is executable\n")
        }
        (Content::Text(before), Content::Text(after)) => {
            let name = |side: &str, file: Option<&Node>| {
                file.map_or("/dev/null".to_owned(), |_| format!("{side}/{path}"))
            };
            let mut options = diffy::DiffOptions::new();
            options.set_original_filename(name("a", old)).set_modified_filename(name("b", new));
            options.create_patch(&before, &after).to_string()
        }
    })
}
