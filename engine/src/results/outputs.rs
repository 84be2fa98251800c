//! One result's outputs: where they lie, and a copy of one.

use super::held::Held;
use super::index::declared_path;
use super::{CurveFile, Curves};
use crate::history::{self, Owner, Record};
use crate::language::suggest;
use crate::{Error, Project, Result};
use itertools::Itertools;
use pipe_store::{Access, AtPath, Key, Node, Placement, Receipt, Store};
use std::path::{Path, PathBuf};

/// Where folders are laid out for reading.
pub(crate) fn views(store: &Store) -> PathBuf {
    store.root().join("cache/views")
}

/// A store, with its records of runs.
pub(crate) struct Shelf<'a> {
    pub project: &'a Project,
    pub store: std::sync::Arc<Store>,
    pub records: Vec<Record>,
}

impl<'a> Shelf<'a> {
    pub fn open(project: &'a Project, access: Access) -> Result<Self> {
        let store = if access == Access::Write { project.open_existing()? } else { project.open(access)? };
        Ok(Self { project, records: history::records(&store)?, store })
    }

    /// This project's runs, the newest first.
    pub fn own_records(&self) -> impl Iterator<Item = &Record> {
        self.records
            .iter()
            .rev()
            .filter(|record| record.owner(&self.project.root, &self.store) == Owner::This)
    }

    /// The key that a task of this name had in the last run that met it.
    pub fn last_key(&self, task: &str) -> Result<Option<Key>> {
        if let Some(key) = self.own_records().find_map(|record| record.key_of(task, &self.records)) {
            return Ok(Some(key));
        }
        let runs = self.store.runs()?;
        let tasks = runs.iter().flat_map(|(_, run)| run.tasks.iter().chain(&run.earlier));
        one_key(task, tasks.filter(|(name, _)| name == task).map(|(_, key)| *key))
    }

    /// `name` is a task, or the start of a key.
    pub fn find_key(&self, name: &str) -> Result<Option<Key>> {
        if let Some(key) = self.last_key(name)? {
            return Ok(Some(key));
        } else if name.is_empty() {
            return Ok(None);
        }
        let start = name.to_lowercase();
        let tried = self.records.iter().flat_map(|record| &record.tasks).map(|task| task.key);
        let done = self.store.receipts(&start)?.into_iter().map(|(key, _)| key);
        one_key(name, done.chain(tried.filter(|key| key.hex().starts_with(&start))))
    }

    pub fn key(&self, name: &str) -> Result<Key> {
        self.find_key(name)?.ok_or_else(|| {
            Error::usage(format!("`{name}` is not a task or key in this store"))
                .hint("`pipe results` lists them")
        })
    }

    pub fn receipt(&self, name: &str) -> Result<Receipt> {
        let key = self.key(name)?;
        let outcome = self.store.outcome(key)?.ok_or_else(|| {
            Error::usage(format!("`{name}` has no result"))
                .hint(format!("`pipe show {}` says why", key.short()))
        })?;
        if let Some(why) = self.store.ledger()?.result_retraction(outcome.receipt) {
            tracing::warn!("the result of {} was retracted: {why}", key.short());
        }
        Ok(self.store.receipt(key, outcome.receipt)?)
    }

    /// `reference` is an output's name, and perhaps a path inside it. What is held out is left out.
    pub(super) fn output(&self, name: &str, reference: &str) -> Result<Node> {
        let (receipt, store) = (self.receipt(name)?, &self.store);
        let (output, inside) = reference.split_once('/').unwrap_or((reference, ""));
        let whole = receipt.outputs.get(output).ok_or_else(|| {
            let error = Error::usage(format!("{} has no output `{output}`", receipt.task));
            error.hint(suggest(output, receipt.outputs.keys()))
        })?;
        let held = Held::find(store, &self.records)?;
        let node = if inside.is_empty() { Some(*whole) } else { store.part(whole, inside)? };
        let node =
            node.ok_or_else(|| Error::usage(format!("there is no `{inside}` in the output `{output}`")))?;
        let rest =
            held.rest(store, &node)?.ok_or_else(|| Error::refused(format!("`{reference}` is held out")))?;
        if !store.has_whole(&node)? {
            let error = Error::usage(format!("`{reference}` of {} is not in this store", receipt.task));
            return Err(error.hint("run the task again, or `pipe pull`"));
        }
        Ok(rest)
    }
}

fn one_key(name: &str, keys: impl Iterator<Item = Key>) -> Result<Option<Key>> {
    keys.unique().at_most_one().map_err(|several| {
        let hint = format!("give one of {}", several.take(10).map(|key| key.short()).join(", "));
        Error::usage(format!("`{name}` is ambiguous")).hint(hint)
    })
}

/// Lays `node` out beside `destination`, and moves it there when it is whole.
pub(crate) fn put(store: &Store, node: &Node, destination: &Path, placement: Placement) -> Result<()> {
    let folder = crate::draft::folder_of(destination)?;
    let scratch = pipe_store::temporary_folder(folder, ".tmp").at("write", destination)?;
    let copy = scratch.path().join("copy");
    store.checkout(node, &copy, placement)?;
    crate::draft::check_absent(destination)?;
    Ok(std::fs::rename(&copy, destination).at("write", destination)?)
}

/// A file's object, or a folder laid out among the views.
pub(crate) fn readable_path(store: &Store, node: &Node, placement: Placement) -> Result<PathBuf> {
    if !node.is_tree() {
        return Ok(store.object_path(node));
    }
    let view = views(store).join(&*node.digest.hex());
    if !view.exists() {
        pipe_store::create_shared(&views(store)).at("create", &view)?;
        // Another command may have been quicker.
        put(store, node, &view, placement)
            .or_else(|error| if view.exists() { Ok(()) } else { Err(error) })?;
    }
    Ok(view)
}

impl Project {
    /// A path to read an output at, until the next `gc`. `key` may be a task's name, or the start of a key.
    pub fn output_path(&self, key: &str, output: &str) -> Result<PathBuf> {
        let shelf = Shelf::open(self, Access::Read)?;
        let (store, node) = (&shelf.store, shelf.output(key, output)?);
        if !node.is_tree() {
            store.rehash(&node)?;
        }
        readable_path(store, &node, Placement::ReadOnly)
    }

    /// The curves in an output, which is named as for [`Project::output_path`].
    pub fn curves(&self, key: &str, output: &str) -> Result<Curves> {
        let path = self.output_path(key, output)?;
        let receipt = Shelf::open(self, Access::Read)?.receipt(key)?;
        let name = if output.contains('/') { output } else { declared_path(&receipt, output) };
        let file = if path.is_dir() {
            CurveFile::at(&path)
        } else {
            CurveFile::of(name, path.clone()).or_else(|| Some(CurveFile::of_lines(path)))
        };
        let unreadable = |why: &dyn std::fmt::Display| {
            let error = Error::failure(format!("`{output}` of {} gives no curves: {why}", receipt.task));
            error.hint("curves come from JSON Lines, CSV, TSV or TensorBoard's event files")
        };
        file.ok_or_else(|| unreadable(&"it has no event files"))?.read().map_err(|error| unreadable(&error))
    }

    /// `pipe get` of a result. False where `name` is none.
    pub(crate) fn get_result(&self, name: &str, output: &str, destination: &Path) -> Result<bool> {
        let shelf = Shelf::open(self, Access::Read)?;
        if shelf.find_key(name)?.is_none() {
            return Ok(false);
        }
        put(&shelf.store, &shelf.output(name, output)?, destination, Placement::Copy).map(|()| true)
    }
}
