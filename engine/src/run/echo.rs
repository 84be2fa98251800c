//! Passing on what running tasks print. It is read from their logs, so it is masked, and comes from Slurm too.
//!
//! A log that cannot be read is passed over: no result rests on this.

use crate::execute::{Job, Performed};
use crate::tail::{Tail, last_line};
use crate::{Echo, Event, Observer, Result};
use foldhash::HashMap;
use pipe_store::{Key, Store};
use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

/// A terminal has no room for more last lines.
const MOST_SHOWN: usize = 32;
/// A line that grows longer is broken.
const LONGEST_LINE: usize = 64 << 10;
/// How many pieces of one log are read at a glance, so that a flood does not hold up the other tasks.
const PIECES: usize = 16;
/// How much longer to wait between glances for each running task, to spare a cluster's file system.
const PAUSE: Duration = Duration::from_millis(5);

pub(super) struct Echoer<'a> {
    pub echo: Echo,
    store: Arc<Store>,
    observe: Observer<'a>,
    followed: HashMap<Key, Followed>,
    glanced: Instant,
}

#[derive(Default)]
struct Followed {
    /// When the logs that earlier runs left, in the work folder and the failed one, were last written.
    stale: Vec<SystemTime>,
    tail: Tail,
    unfinished_line: Vec<u8>,
}

fn modified(file: &File) -> Option<SystemTime> {
    file.metadata().and_then(|metadata| metadata.modified()).ok()
}

fn work_log(store: &Store, key: Key) -> Option<File> {
    File::open(store.work_folder(key).with_extension("log")).ok()
}

fn failed_log(store: &Store, key: Key) -> Option<File> {
    File::open(store.failed_folder(key).with_extension("log")).ok()
}

impl<'a> Echoer<'a> {
    pub fn new(store: Arc<Store>, observe: Observer<'a>) -> Self {
        Self { echo: Echo::Nothing, store, observe, followed: HashMap::default(), glanced: Instant::now() }
    }

    /// To be called before the key's task can start.
    pub fn expect(&mut self, key: Key) {
        if self.echo == Echo::EveryLine {
            let logs = [work_log(&self.store, key), failed_log(&self.store, key)];
            let stale = logs.iter().flatten().filter_map(modified).collect();
            self.followed.insert(key, Followed { stale, ..Followed::default() });
        }
    }

    pub fn glance<'j>(&mut self, running: impl ExactSizeIterator<Item = &'j Job>) {
        if self.echo == Echo::Nothing || self.glanced.elapsed() < PAUSE * running.len() as u32 {
            return;
        }
        self.glanced = Instant::now();
        let logs = running.filter_map(|job| Some((job, work_log(&self.store, job.key)?)));
        if self.echo == Echo::LastLine {
            for (job, log) in logs.take(MOST_SHOWN) {
                if let Some(line) = last_line(&log).ok().filter(|line| !line.is_empty()) {
                    (self.observe)(Event::LastLine { task: &job.task.name, line: &line });
                }
            }
            return;
        }
        for (job, log) in logs {
            if let Some(followed) = self.followed.get_mut(&job.key) {
                followed.pass_on(&log, PIECES, &|line| {
                    (self.observe)(Event::Printed { task: &job.task.name, line })
                });
            }
        }
    }

    /// Passes on the rest of the log of a job that has ended.
    pub fn finish(&mut self, job: &Job, performed: &Result<Performed>) {
        let Some(mut followed) = self.followed.remove(&job.key) else { return };
        let store = &self.store;
        let log = match performed {
            Ok(Performed { ran: false, .. }) => None,
            // It stays in the work folder until its receipt is committed.
            Ok(Performed { outcome, .. }) => work_log(store, job.key)
                .or_else(|| store.open_object(&store.receipt(job.key, outcome.receipt).ok()?.log?).ok()),
            Err(_) => failed_log(store, job.key),
        };
        let say = |line: &str| (self.observe)(Event::Printed { task: &job.task.name, line });
        if let Some(log) = log {
            followed.pass_on(&log, usize::MAX, &say);
        }
        if !followed.unfinished_line.is_empty() {
            say(&last_state(&followed.unfinished_line));
        }
    }
}

impl Followed {
    fn pass_on(&mut self, log: &File, most_pieces: usize, say: &dyn Fn(&str)) {
        if modified(log).is_some_and(|time| self.stale.contains(&time)) {
            return;
        }
        for _ in 0..most_pieces {
            let Some(piece) = self.tail.read(log).ok().filter(|piece| !piece.is_empty()) else { return };
            for part in piece.split_inclusive(|&byte| byte == b'\n') {
                self.unfinished_line.extend(part);
                if part.ends_with(b"\n") || self.unfinished_line.len() > LONGEST_LINE {
                    say(&last_state(&std::mem::take(&mut self.unfinished_line)));
                }
            }
        }
    }
}

/// A progress bar draws itself again after each carriage return.
fn last_state(line: &[u8]) -> String {
    let line = String::from_utf8_lossy(line);
    line.trim_end_matches(['\n', '\r']).rsplit('\r').next().unwrap_or_default().to_owned()
}
