//! A task that has no result: one that failed, is running, or was left unfinished. And `pipe logs`, of any task.

use super::Log;
use crate::execute::local_result;
use crate::history::{Ended, Record};
use crate::results::Shelf;
use crate::tail::Tail;
use crate::{Project, Result};
use pipe_store::{Access, Kept, Key, Store};
use serde::Serialize;
use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// How long a log that is followed waits before it looks for more.
const POLL: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum AttemptStatus {
    /// A run that is going on has yet to start it.
    Queued,
    Running,
    Failed,
    /// Its run ended or was killed first.
    Unfinished,
}

#[derive(Clone, Debug, Serialize)]
pub struct Attempt {
    pub task: String,
    /// `None` where it failed before its key was known.
    pub key: Option<Key>,
    pub status: AttemptStatus,
    /// Why it failed.
    pub reason: Option<String>,
    /// When it started, if it failed; else when its run did.
    pub started: Option<String>,
    pub seconds: Option<f64>,
    pub host: Option<String>,
    pub commit: Option<String>,
    pub dirty: Option<bool>,
    pub work_folder: Option<PathBuf>,
    pub resume_folder: Option<PathBuf>,
    pub log_file: Option<PathBuf>,
    /// The run that it belongs to.
    #[serde(skip)]
    run: Option<Kept>,
}

impl Attempt {
    fn new(task: &str, key: Option<Key>, status: AttemptStatus, record: Option<&Record>) -> Self {
        let header = record.map(|record| &record.header);
        let failure = record.and_then(|record| ending(record, task)?.failure.as_ref());
        Self {
            task: task.to_owned(),
            key,
            status,
            reason: failure.map(|failure| failure.why.clone()),
            started: failure
                .map(|failure| &failure.started)
                .or(header.map(|header| &header.started))
                .cloned(),
            seconds: failure.map(|failure| failure.seconds),
            host: header.map(|header| header.host.clone()),
            commit: header.and_then(|header| header.commit.clone()),
            dirty: header.and_then(|header| header.dirty),
            work_folder: None,
            resume_folder: None,
            log_file: None,
            run: record.map(|record| record.kept),
        }
    }

    /// Its log as it is now.
    pub fn log(&self) -> Log {
        self.log_file.as_ref().and_then(|path| File::open(path).ok()).map_or_else(Log::empty, Log::new)
    }
}

fn ending<'a>(record: &'a Record, task: &str) -> Option<&'a Ended> {
    record.ended.iter().find(|ended| ended.name == task)
}

/// The last attempt at a task, if it failed before it had a key.
pub(super) fn keyless_failure(shelf: &Shelf, task: &str) -> Option<Attempt> {
    let has_met =
        |record: &&Record| ending(record, task).is_some() || record.key_of(task, &shelf.records).is_some();
    let record = shelf.own_records().find(has_met)?;
    ending(record, task)?.key.is_none().then(|| Attempt::new(task, None, AttemptStatus::Failed, Some(record)))
}

/// The last attempt at a key. `None` where its receipt says more, or there was none.
pub(super) fn attempt(shelf: &Shelf, key: Key) -> Result<Option<Attempt>> {
    let store = &shelf.store;
    if local_result(store, &store.ledger()?, key)?.is_some() {
        return Ok(None);
    }
    let mut due = shelf.records.iter().rev().flat_map(|record| record.due().map(move |task| (record, task)));
    let last = due.find(|(_, (_, other))| *other == key).map(|(record, (task, _))| (record, task));
    let ended = last.and_then(|(record, task)| ending(record, task));
    let is_queued = match last {
        Some((record, _)) if ended.is_none() => record.is_going_on(store)?,
        _ => false,
    };
    let (work, failed) = (store.work_folder(key), store.failed_folder(key));
    let (status, folder) = if store.is_running(key)? {
        (AttemptStatus::Running, Some(work))
    } else if is_queued {
        (AttemptStatus::Queued, None)
    } else if ended.is_some_and(|ended| ended.failure.is_some()) {
        (AttemptStatus::Failed, Some(failed))
    } else if last.is_some() && store.receipts(&key.hex())?.is_empty() {
        (AttemptStatus::Unfinished, Some(work))
    } else {
        return Ok(None);
    };
    let task = last.map_or_else(|| key.short(), |(_, task)| task.to_owned());
    Ok(Some(Attempt {
        log_file: folder.as_ref().map(|folder| folder.with_extension("log")).filter(|log| log.exists()),
        work_folder: folder.filter(|folder| folder.exists()),
        resume_folder: store.can_resume(key)?.then(|| store.resume_folder(key)),
        ..Attempt::new(&task, Some(key), status, last.map(|(record, _)| record))
    }))
}

impl Project {
    /// The log of an attempt, which goes on until the attempt has ended.
    pub fn follow(&self, attempt: &Attempt) -> Result<Log> {
        let (AttemptStatus::Queued | AttemptStatus::Running, Some(key)) = (attempt.status, attempt.key)
        else {
            return Ok(attempt.log());
        };
        Ok(Log::new(Follower {
            store: self.open(Access::Read)?,
            key,
            run: attempt.run,
            tail: Tail::default(),
            unread: Cursor::default(),
        }))
    }
}

struct Follower {
    store: Arc<Store>,
    key: Key,
    run: Option<Kept>,
    tail: Tail,
    unread: Cursor<Vec<u8>>,
}

impl Follower {
    /// Whether its run may yet start it, or start it again.
    fn is_awaited(&self) -> Result<bool> {
        let Some(kept) = self.run else { return Ok(false) };
        let Some(record) = Record::read(&self.store, kept)? else { return Ok(false) };
        let has_ended = record.ended.iter().any(|ended| ended.key == Some(self.key));
        Ok(!has_ended && record.is_going_on(&self.store)?)
    }

    /// Where the log went when the attempt ended.
    fn last_log(&self) -> Result<Option<File>> {
        let (store, key) = (&self.store, self.key);
        if let Some(outcome) = local_result(store, &store.ledger()?, key)? {
            return Ok(store.receipt(key, outcome.receipt)?.log.and_then(|log| store.open_object(&log).ok()));
        }
        let folders = [store.work_folder(key), store.failed_folder(key)];
        Ok(folders.iter().find_map(|folder| File::open(folder.with_extension("log")).ok()))
    }

    /// Waits for more. There is none only at the end.
    fn next_piece(&mut self) -> io::Result<Vec<u8>> {
        loop {
            let is_running = self.store.is_running(self.key).map_err(io::Error::other)?;
            if is_running {
                let log = File::open(self.store.work_folder(self.key).with_extension("log"));
                let piece = log.map_or(Ok(Vec::new()), |log| self.tail.read(&log))?;
                if !piece.is_empty() {
                    return Ok(piece);
                }
            } else if !self.is_awaited().map_err(io::Error::other)? {
                let log = self.last_log().map_err(io::Error::other)?;
                return log.map_or(Ok(Vec::new()), |log| self.tail.read(&log));
            }
            std::thread::sleep(POLL);
        }
    }
}

impl Read for Follower {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unread.position() == self.unread.get_ref().len() as u64 {
            self.unread = Cursor::new(self.next_piece()?);
        }
        self.unread.read(buffer)
    }
}
