//! A run's board: where each of its tasks stands while it goes on, for other processes to read.
//!
//! It is a file of lines that only grows, and a task's last line counts. The run removes it when it ends,
//! since its record then says as much. Nothing rests on a board, so it is kept among the caches.

use indexmap::IndexMap;
use pipe_store::{Key, RunId, Store};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TaskState {
    Running,
    Failed,
    /// It has a key and no result, and waits for a machine.
    Queued,
    /// It waits for other tasks.
    Waiting,
    Ran,
    /// `pipe accept` gave it an earlier result.
    Accepted,
    /// It had a result already.
    Reused,
    /// The run ended before its turn.
    Blocked,
    /// It comes after a seal that does not pass.
    Skipped,
}

impl TaskState {
    pub fn word(self) -> &'static str {
        ["running", "failed", "queued", "waiting", "ran", "accepted", "reused", "blocked", "skipped"]
            [self as usize]
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Posted {
    pub name: String,
    pub key: Option<Key>,
    pub state: TaskState,
    /// Of a queued task: each output's name, and its path from the work folder.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outputs: Vec<(String, String)>,
}

pub(crate) fn folder(store: &Store) -> PathBuf {
    store.root().join("cache/boards")
}

pub(crate) fn path(store: &Store, run: RunId) -> PathBuf {
    folder(store).join(&*run.hex())
}

/// Each task's last line, in the order of their first. There are none if the board is gone.
pub(crate) fn read(store: &Store, run: RunId) -> IndexMap<String, Posted> {
    let bytes = std::fs::read(path(store, run)).unwrap_or_default();
    let lines =
        bytes.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice::<Posted>(line).ok());
    lines.map(|posted| (posted.name.clone(), posted)).collect()
}
