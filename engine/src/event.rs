//! What a command says while it goes.

use crate::Error;
use pipe_builtin::Progress;
use serde::Serialize;
use std::path::Path;

pub enum Event<'a> {
    Warning(&'a Error),
    /// How many tasks have ended, and how many are known.
    Counted {
        ended: usize,
        total: usize,
    },
    Started {
        task: &'a str,
    },
    /// A task has run for a while, and can be followed here.
    Lasting {
        task: &'a str,
        log: &'a Path,
        folder: &'a Path,
    },
    Advanced {
        task: &'a str,
        progress: Progress,
    },
    /// The next line of a task's log.
    Printed {
        task: &'a str,
        line: &'a str,
    },
    /// The line that a task's log ends with for now.
    LastLine {
        task: &'a str,
        line: &'a str,
    },
    Ended {
        task: &'a str,
        status: TaskStatus,
    },
    /// The bytes that a push or a pull has moved, and all that it will.
    Moving {
        done: u64,
        total: u64,
    },
    /// Why a task failed. Its `Ended` follows.
    Failed(&'a Error),
}

pub type Observer<'a> = &'a dyn Fn(Event);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum TaskStatus {
    Ran,
    /// Its result exists.
    Refused,
    Failed,
    /// It never started, since another failed.
    Blocked,
    /// It comes after a seal that does not pass.
    Skipped,
}
