//! One result, or one failed attempt, and what an expression can read of it.

use super::CurveFile;
use super::curves::{NO_LINES, extension};
use super::index::SMALL;
use super::unlisted::Recipe;
use crate::history::stage_of;
use crate::judge::REPORT;
use crate::language::{Table, Value};
use crate::{Error, Result};
use pipe_store::{Digest, Key, Node, Store};
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use std::sync::Arc;

/// The largest JSON that a row gives whole. An expression can read a larger one.
const LISTED: u64 = 1 << 20;
const ABSENT: &str = "it is not in this store: `pipe gc` collected it, or it was never fetched";
/// An output of one of these names is hidden from expressions.
pub(super) const OWN_NAMES: [&str; 8] =
    ["params", "matrix", "trial", "task", "status", "seconds", "commit", "key"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RowStatus {
    Done,
    /// It was taken over from another key, or began in another key's resume folder, or lies downstream of such a one.
    Accepted,
    Failed,
    /// It gives no values, so that it cannot be picked as the best.
    Retracted,
}

impl RowStatus {
    pub fn word(self) -> &'static str {
        ["done", "accepted", "failed", "retracted"][self as usize]
    }
}

/// What must be the same for results to be pooled.
#[derive(Clone, Debug)]
pub(super) enum Code {
    Described(Digest),
    /// No run has described it, so its receipts have to tell.
    Unlisted(Arc<Recipe>),
}

#[derive(Clone, Debug)]
pub struct Row {
    pub key: Key,
    pub task: String,
    pub status: RowStatus,
    pub started: String,
    pub seconds: f64,
    pub commit: Option<Arc<str>>,
    /// The results that it read.
    pub needs: Vec<Key>,
    pub outputs: Vec<RowOutput>,
    /// The results that it stands for, where a query pools them.
    pub pooled: Vec<Row>,
    // These three stay text until they are read, since most rows never are.
    pub(super) params: String,
    pub(super) matrix: String,
    pub(super) trial: Option<String>,
    pub(super) code: Code,
    /// Beside the query's columns, after their texts. Null where there is no value.
    pub(super) columns: Vec<(Arc<str>, Value)>,
    /// What it is sorted by.
    pub(super) rank: Value,
}

#[derive(Clone, Debug)]
pub struct RowOutput {
    pub name: String,
    /// As it was declared.
    pub path: String,
    pub node: Node,
    /// Whether it is, or holds, held-out bytes.
    pub held: bool,
    pub(super) json: Option<Box<str>>,
    pub(super) is_garbled: bool,
    pub(super) curves: Option<CurveFile>,
}

pub(super) fn parsed(text: &str) -> Value {
    Value::parse_json(text.as_bytes()).unwrap_or(Value::Null)
}

impl RowOutput {
    fn is_named_json(&self) -> bool {
        !self.held && !self.node.is_tree() && self.curves.is_none() && extension(&self.path) == "json"
    }

    fn read_json(&self, store: &Store, limit: u64) -> Result<Value> {
        if self.node.size > limit {
            return Err(Error::failure(format!("it is larger than {} MiB", limit >> 20)));
        }
        Value::parse_json(&store.read(&self.node)?)
            .map_err(|why| Error::failure(format!("it is not JSON: {why}")))
    }

    /// Reads the values of one that the index does not hold.
    pub(super) fn load(&mut self, store: &Store) -> Result<()> {
        if self.is_garbled && !self.held {
            return Err(Error::failure(NO_LINES));
        } else if self.json.is_some() || self.held || self.node.is_tree() || self.curves.is_some() {
            return Ok(());
        } else if (self.is_named_json() || self.node.size <= SMALL) && !store.has(&self.node)? {
            return Err(Error::failure(ABSENT));
        } else if self.is_named_json() {
            self.json = Some(self.read_json(store, LISTED)?.to_string().into());
        }
        Ok(())
    }

    /// `is_wanted` picks among the columns of curves. What could not be read is added to `notes`.
    fn value(
        &self,
        store: &Store,
        is_wanted: &dyn Fn(&str) -> bool,
        notes: &mut Vec<String>,
    ) -> Result<Value> {
        if let Some(text) = &self.json {
            return Ok(parsed(text));
        } else if !store.has(&self.node)? {
            return Err(Error::failure(ABSENT));
        }
        match &self.curves {
            Some(file) => {
                let curves = file.read_start(u64::MAX, is_wanted)?;
                notes.extend(
                    (curves.skipped > 0).then(|| format!("lines that cannot be read: {}", curves.skipped)),
                );
                Ok(curves.into_value())
            }
            None if self.held => Err(Error::refused("it is held out")),
            None if self.node.is_tree() => Err(Error::failure("it is a folder with no event files")),
            None => self.read_json(store, REPORT),
        }
    }
}

impl Row {
    pub fn stage(&self) -> &str {
        stage_of(&self.task)
    }

    /// With those of the tasks upstream. In all of these, a number that is not finite is text, as `"NaN"`.
    pub fn params(&self) -> serde_json::Value {
        parsed(&self.params).to_json()
    }

    pub fn is_trial(&self) -> bool {
        self.trial.is_some()
    }

    pub fn matrix(&self) -> serde_json::Value {
        parsed(&self.matrix).to_json()
    }

    /// Each output that is JSON.
    pub fn values(&self) -> serde_json::Value {
        self.value_table().to_json()
    }

    pub fn columns(&self) -> serde_json::Value {
        self.columns.iter().map(|(name, value)| (name.to_string(), value.to_json())).collect()
    }

    /// `None` where the output gives no curves, or is held out.
    pub fn curve_file(&self, output: &str) -> Option<CurveFile> {
        self.outputs.iter().find(|own| own.name == output)?.curves.clone()
    }

    pub(super) fn value_table(&self) -> Value {
        if !self.pooled.is_empty() {
            return super::pool::summary(&self.pooled.iter().map(Self::value_table).collect::<Vec<_>>());
        }
        let values = self
            .outputs
            .iter()
            .filter_map(|output| Some((output.name.clone(), parsed(output.json.as_ref()?))));
        Value::table(values.collect::<Table>())
    }

    pub(super) fn about(&self, output: &RowOutput, problem: impl std::fmt::Display) -> String {
        format!("{} of {} ({}): {problem}", output.path, self.task, self.key.short())
    }

    /// What a name in an expression stands for.
    pub(super) fn name(
        &self,
        store: &Store,
        name: &str,
        is_wanted: &dyn Fn(&str) -> bool,
        notes: &mut Vec<String>,
    ) -> Option<Value> {
        Some(match name {
            "params" => parsed(&self.params),
            "matrix" => parsed(&self.matrix),
            "trial" => parsed(self.trial.as_ref()?),
            "task" => Value::Text(self.task.clone()),
            "status" => Value::Text(self.status.word().to_owned()),
            "seconds" => Value::Float(self.seconds),
            "commit" => self.commit.as_deref().map_or(Value::Null, |commit| Value::Text(commit.to_owned())),
            "key" => Value::Text(self.key.to_string()),
            _ => {
                let (output, mut problems) =
                    (self.outputs.iter().find(|output| output.name == name)?, Vec::new());
                let value = output.value(store, is_wanted, &mut problems);
                problems.extend(value.as_ref().err().map(Error::to_string));
                notes.extend(problems.into_iter().map(|problem| self.about(output, problem)));
                value.unwrap_or(Value::Null)
            }
        })
    }
}

impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("key", &self.key)?;
        map.serialize_entry("task", &self.task)?;
        map.serialize_entry("status", &self.status)?;
        map.serialize_entry("started", &self.started)?;
        map.serialize_entry("seconds", &self.seconds)?;
        map.serialize_entry("commit", &self.commit)?;
        map.serialize_entry("params", &self.params())?;
        map.serialize_entry("matrix", &self.matrix())?;
        if let Some(trial) = &self.trial {
            map.serialize_entry("trial", &parsed(trial).to_json())?;
        }
        map.serialize_entry("values", &self.values())?;
        map.serialize_entry("columns", &self.columns())?;
        if !self.pooled.is_empty() {
            map.serialize_entry("n", &self.pooled.len())?;
            map.serialize_entry("keys", &self.pooled.iter().map(|row| row.key).collect::<Vec<_>>())?;
        }
        map.end()
    }
}
