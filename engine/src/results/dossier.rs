//! All that is known of one key besides its row: its relatives, its receipt, its log and its files.

use super::gather::{self, Scope};
use super::held::Held;
use super::outputs::Shelf;
use super::row::Code;
use super::{Row, RowStatus};
use crate::{Error, Project, Result};
use foldhash::HashMap;
use indexmap::IndexSet;
use pipe_store::{Access, Digest, Entry, Key, Receipt, Store};
use serde::Serialize;
use std::fs::File;

#[derive(Clone, Debug)]
pub struct Dossier {
    pub key: Key,
    pub task: String,
    pub receipt: Option<Receipt>,
    /// Why it failed, or why its result was retracted.
    pub why: Option<String>,
    /// All that it rests on, the nearest first. The first is itself.
    pub upstream: Vec<Relative>,
    /// The results that read it.
    pub readers: Vec<Relative>,
}

#[derive(Clone, Debug)]
pub struct Relative {
    pub key: Key,
    pub task: String,
    /// `None` where it has neither a result nor a failure.
    pub status: Option<RowStatus>,
    pub needs: Vec<Key>,
}

#[derive(Clone, Debug, Serialize)]
pub struct OutputFile {
    /// An output's name, and then a path where the output is a folder.
    pub reference: String,
    /// As the task wrote it.
    pub path: String,
    pub size: u64,
}

impl From<&Row> for Relative {
    fn from(row: &Row) -> Self {
        Self { key: row.key, task: row.task.clone(), status: Some(row.status), needs: row.needs.clone() }
    }
}

impl Row {
    /// The same for results that differ only in parameters and axes. `None` where no run has described it.
    pub fn code(&self) -> Option<Digest> {
        if let Code::Described(code) = self.code { Some(code) } else { None }
    }
}

fn result_receipt(store: &Store, key: Key) -> Result<Option<Receipt>> {
    Ok(store.outcome(key)?.map(|outcome| store.receipt(key, outcome.receipt)).transpose()?)
}

impl Project {
    /// Every row, in no order, and without the values that take a file to read.
    pub fn bare_rows(&self) -> Result<Vec<Row>> {
        self.rows_in(&*self.open(Access::Read)?)
    }

    fn rows_in(&self, store: &Store) -> Result<Vec<Row>> {
        gather::rows(self, store, &Scope { stage: None, manifest: None, by_code: false }, &mut Vec::new())
    }

    /// `name` is a task, or the start of a key.
    pub fn dossier(&self, name: &str) -> Result<Dossier> {
        let shelf = Shelf::open(self, Access::Read)?;
        let (store, key) = (&*shelf.store, shelf.key(name)?);
        let rows = self.rows_in(store)?;
        let by_key: HashMap<Key, &Row> = rows.iter().map(|row| (row.key, row)).collect();
        let receipt = result_receipt(store, key)?;
        let described = || shelf.records.iter().flat_map(|record| &record.tasks).find(|task| task.key == key);
        let itself = by_key.get(&key).map(|row| Relative::from(*row)).unwrap_or_else(|| {
            let task = described().map(|task| &task.name).or(receipt.as_ref().map(|receipt| &receipt.task));
            let needs = described().map(|task| task.needs.clone()).unwrap_or_default();
            Relative { key, task: task.cloned().unwrap_or_default(), status: None, needs }
        });
        let (mut seen, mut upstream) = (IndexSet::from([key]), vec![itself]);
        let mut next = 0;
        while let Some(needs) = upstream.get(next).map(|relative| relative.needs.clone()) {
            let fresh = needs.iter().filter(|need| seen.insert(**need));
            upstream.extend(fresh.filter_map(|need| by_key.get(need)).map(|row| Relative::from(*row)));
            next += 1;
        }
        let why = match store.outcome(key)? {
            Some(outcome) => store.ledger()?.result_retraction(outcome.receipt).map(str::to_owned),
            None => {
                let mut ended = shelf.records.iter().rev().flat_map(|record| &record.ended);
                ended
                    .find(|ended| ended.key == Some(key))
                    .and_then(|ended| Some(ended.failure.as_ref()?.why.clone()))
            }
        };
        let readers = rows.iter().filter(|row| row.needs.contains(&key)).map(Relative::from).collect();
        Ok(Dossier { key, task: upstream[0].task.clone(), receipt, why, upstream, readers })
    }

    /// For each row, the files of its outputs that are in this store and not held out.
    pub fn output_files(&self, rows: &[Row]) -> Result<Vec<Vec<OutputFile>>> {
        let shelf = Shelf::open(self, Access::Read)?;
        let (store, held) = (&shelf.store, Held::find(&shelf.store, &shelf.records)?);
        let of_row = |row: &Row| -> Result<Vec<OutputFile>> {
            let mut files = Vec::new();
            for output in &row.outputs {
                if !store.has(&output.node)? || held.has(&output.node) {
                    continue;
                } else if !output.node.is_tree() {
                    let (reference, path) = (output.name.clone(), output.path.clone());
                    files.push(OutputFile { reference, path, size: output.node.size });
                    continue;
                }
                for (inside, entry) in store.list(&output.node)? {
                    if let Entry::Node(file) = entry
                        && !file.is_tree()
                        && !held.has(&file)
                    {
                        let reference = format!("{}/{inside}", output.name);
                        let path = format!("{}/{inside}", output.path.trim_end_matches('/'));
                        files.push(OutputFile { reference, path, size: file.size });
                    }
                }
            }
            Ok(files)
        };
        rows.iter().map(of_row).collect()
    }

    /// One file of a result, checked. It stays readable after a `gc`, and does not hold one up.
    pub fn open_output(&self, key: Key, reference: &str) -> Result<File> {
        let shelf = Shelf::open(self, Access::Read)?;
        let node = shelf.output(&key.hex(), reference)?;
        if node.is_tree() {
            return Err(Error::usage(format!("`{reference}` is a folder")).hint("`pipe get` copies one"));
        }
        shelf.store.rehash(&node)?;
        Ok(shelf.store.open_object(&node)?)
    }

    /// The log of a key's running attempt, else of its result, else of its last attempt.
    pub fn open_log(&self, key: Key) -> Result<Option<File>> {
        let store = self.open(Access::Read)?;
        let beside = |folder: std::path::PathBuf| File::open(folder.with_extension("log")).ok();
        if let Some(file) = beside(store.work_folder(key))
            && store.is_running(key)?
        {
            return Ok(Some(file));
        }
        match result_receipt(&store, key)?.map(|receipt| receipt.log) {
            Some(Some(log)) if store.has(&log)? => Ok(Some(store.open_object(&log)?)),
            Some(Some(_)) => Err(Error::usage("its log is not in this store")),
            Some(None) => Ok(None),
            None => Ok(beside(store.work_folder(key)).or_else(|| beside(store.failed_folder(key)))),
        }
    }
}
