//! The records of runs: their lines, and reading them.
//!
//! A task is described once, by the first run that meets it with its key and lineage. Later runs point to that
//! line, so a record is as long as what was new.

use crate::Result;
use pipe_store::{Digest, Kept, Key, Node, RunId, Store};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Line {
    Run(Box<Header>),
    Task(Described),
    Due(Due),
    Holds(Holds),
    Ended(Ended),
    End(Box<End>),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Header {
    /// RFC 3339, to the nanosecond, so that no two runs have one id.
    pub started: String,
    pub user: String,
    pub host: String,
    pub project: String,
    pub store: String,
    pub pipeline: String,
    /// From the project's folder.
    pub manifest: String,
    pub arguments: Vec<String>,
    /// As Python's JSON. Left out where [`End::same_as`] gives them.
    pub params: Option<String>,
    pub commit: Option<String>,
    pub branch: Option<String>,
    /// Git is asked only by a run that starts a task.
    pub dirty: Option<bool>,
}

/// What the plan knows of a task, and its receipt does not.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Described {
    pub name: String,
    pub key: Key,
    /// As Python's JSON, as `matrix` is: all that it and the tasks upstream read.
    pub params: String,
    pub matrix: String,
    /// Its values, where it is of a search's trial.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trial: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_summary: bool,
    /// The hash of all that determines it but parameters and axes.
    pub code: Digest,
    /// The hash of the sources upstream of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<Digest>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<Key>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub after_holdout: bool,
    /// Whether a task upstream was accepted or resumed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub after_shortcut: bool,
    /// Whether this run was to execute it. A Slurm job may do so after the run has died.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub due: bool,
}

impl Described {
    /// Its parameters, axes and trial.
    pub fn settings(&self) -> [&str; 3] {
        [&self.params, &self.matrix, self.trial.as_deref().unwrap_or("{}")]
    }
}

/// A task that this run is to execute, and that an earlier one has described.
#[derive(Serialize, Deserialize)]
pub(crate) struct Due {
    pub name: String,
    pub key: Key,
}

/// An output that will have a holdout in it. It is noted before the task starts, since the run may not
/// live to tell the store.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Holds {
    pub key: Key,
    pub output: String,
    pub within: String,
    pub patterns: Vec<String>,
}

/// A task that ran, failed or was accepted.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Ended {
    pub name: String,
    pub key: Option<Key>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// Whether its result is a failure, which `may_fail` allows.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_fail: bool,
    /// Whether `pipe accept` gave it its result.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub accepted: bool,
}

impl Ended {
    pub fn status(&self) -> &'static str {
        match (self.failure.is_some() || self.may_fail, self.accepted) {
            (true, _) => "failed",
            (false, true) => "accepted",
            (false, false) => "ran",
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Failure {
    pub started: String,
    pub seconds: f64,
    pub why: String,
}

/// Some of the tasks that a record describes, by their places among those.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Span {
    pub run: RunId,
    pub first: u32,
    pub count: u32,
}

/// A killed run has none.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct End {
    pub seconds: f64,
    pub error: Option<String>,
    pub refused: usize,
    /// The tasks that have results.
    pub done: Vec<Span>,
    /// The run whose `done` and parameters are this one's too.
    pub same_as: Option<RunId>,
    /// A stage of many such tasks stands for them, with their number.
    pub blocked: BTreeMap<String, usize>,
    pub skipped: BTreeMap<String, usize>,
    /// What each source held. Left out where `same_as` is given.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<(String, Node)>,
}

pub(crate) struct Record {
    pub kept: Kept,
    pub header: Box<Header>,
    pub tasks: Vec<Described>,
    due_again: Vec<Due>,
    pub holds: Vec<Holds>,
    pub ended: Vec<Ended>,
    pub end: Option<Box<End>>,
}

/// Whose run it was, as a project sees it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Owner {
    This,
    /// Another project that shares the store.
    Neighbour,
    /// It came from a remote, or its project has moved or gone.
    Unknown,
}

impl Record {
    pub fn owner(&self, project: &Path, store: &Store) -> Owner {
        let (theirs, their_store) = (PathBuf::from(&self.header.project), Path::new(&self.header.store));
        let has_moved = their_store != store.root();
        let moved_along = has_moved
            && their_store.strip_prefix(&theirs).is_ok_and(|inside| project.join(inside) == store.root());
        if self.kept.pulled {
            Owner::Unknown
        } else if theirs == project || moved_along {
            Owner::This
        } else if !has_moved && theirs.exists() {
            Owner::Neighbour
        } else {
            Owner::Unknown
        }
    }

    /// The run that lists this one's results and parameters.
    pub fn original<'a>(&'a self, all: &'a [Record]) -> &'a Self {
        let same = self.end.as_ref().and_then(|end| end.same_as);
        same.and_then(|id| all.iter().find(|record| record.kept.id == id)).unwrap_or(self)
    }

    /// The tasks that had results when it ended.
    pub fn done<'a>(&'a self, all: &'a [Record]) -> impl Iterator<Item = &'a Described> {
        let spans = self.original(all).end.iter().flat_map(|end| &end.done);
        spans.flat_map(|span| {
            let tasks =
                all.iter().find(|record| record.kept.id == span.run).map_or(&[][..], |record| &record.tasks);
            tasks.iter().skip(span.first as usize).take(span.count as usize)
        })
    }

    /// The name and key of each task that it was to execute.
    pub fn due(&self) -> impl Iterator<Item = (&str, Key)> {
        let described = self.tasks.iter().filter(|task| task.due).map(|task| (&*task.name, task.key));
        described.chain(self.due_again.iter().map(|task| (&*task.name, task.key)))
    }

    /// The name and key of each task that it met, some of them twice.
    pub fn met<'a>(&'a self, all: &'a [Record]) -> impl Iterator<Item = (&'a str, Key)> {
        self.due().chain(self.done(all).map(|task| (&*task.name, task.key)))
    }

    pub fn key_of(&self, task: &str, all: &[Record]) -> Option<Key> {
        self.met(all).find(|(name, _)| *name == task).map(|(_, key)| key)
    }

    pub fn is_going_on(&self, store: &Store) -> Result<bool> {
        Ok(self.end.is_none() && !self.kept.pulled && store.is_going_on(self.kept.id)?)
    }

    pub fn read(store: &Store, kept: Kept) -> Result<Option<Self>> {
        let bytes = store.run_record(kept)?;
        // A line of a later release, or a damaged one, is passed over.
        let parse = |line: &[u8]| serde_json::from_slice::<Line>(line).ok();
        let lines: Vec<&[u8]> = bytes.split(|&byte| byte == b'\n').collect();
        let lines: Vec<Line> = lines.into_par_iter().with_min_len(512).filter_map(parse).collect();
        let mut lines = lines.into_iter();
        let Some(Line::Run(header)) = lines.next() else { return Ok(None) };
        let mut record = Self {
            kept,
            header,
            tasks: Vec::new(),
            due_again: Vec::new(),
            holds: Vec::new(),
            ended: Vec::new(),
            end: None,
        };
        for line in lines {
            match line {
                Line::Run(_) => {}
                Line::Task(task) => record.tasks.push(task),
                Line::Due(due) => record.due_again.push(due),
                Line::Holds(holds) => record.holds.push(holds),
                Line::Ended(ended) => record.ended.push(ended),
                Line::End(end) => record.end = Some(end),
            }
        }
        Ok(Some(record))
    }
}

/// Every record in the store, the oldest first.
pub(crate) fn records(store: &Store) -> Result<Vec<Record>> {
    let read = store.run_records()?.into_par_iter().filter_map(|kept| Record::read(store, kept).transpose());
    let mut records: Vec<Record> = read.collect::<Result<_>>()?;
    records.sort_by(|a, b| a.header.started.cmp(&b.header.started));
    Ok(records)
}

/// The stage of a task's name.
pub(crate) fn stage_of(task: &str) -> &str {
    task.split('[').next().unwrap_or(task)
}
