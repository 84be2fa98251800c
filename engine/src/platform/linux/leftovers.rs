//! The processes that outlive a task's command.
//!
//! One that reads a pipe, as `gzip` does in `> >(gzip > out)`, has yet to write what the command gave it.
//! It is a *drainer*, as is all that it starts, and it is waited for. The others are killed, which also
//! closes the pipes that they feed.

use super::processes::{Family, Process};
use crate::platform::Drain;
use foldhash::{HashMap, HashSet};
use rustix::process::Pid;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// How long to wait, in all, while no drainer shows a sign of work. A server that merely inherited a pipe
/// as its stdin never ends.
const IDLE_LIMIT: Duration = Duration::from_secs(5);
/// How long a wait goes on before the user is told of it.
const SILENCE: Duration = Duration::from_secs(10);
const PAUSES: [Duration; 2] = [Duration::from_millis(10), Duration::from_millis(200)];

#[derive(PartialEq)]
pub(super) enum Verdict {
    Wait,
    GiveUp,
}

pub(super) struct Leftovers<'a> {
    drain: &'a Drain,
    keeper: Pid,
    /// Each drainer's CPU time at the last look. It stays a drainer when it closes its input.
    drainers: HashMap<Pid, u64>,
    /// The outputs that a warning has named.
    warned: HashSet<PathBuf>,
    began: Instant,
    looked: Instant,
    pause: Duration,
    idle: Duration,
    announced: bool,
}

#[derive(Default)]
struct Sorted {
    drainers: Vec<Process>,
    others: Vec<Process>,
}

impl<'a> Leftovers<'a> {
    pub fn new(drain: &'a Drain, keeper: Pid) -> Self {
        Self {
            drain,
            keeper,
            drainers: HashMap::default(),
            warned: HashSet::default(),
            began: Instant::now(),
            looked: Instant::now(),
            pause: Duration::ZERO,
            idle: Duration::ZERO,
            announced: false,
        }
    }

    pub fn next_look(&self) -> Instant {
        self.looked + self.pause
    }

    /// Kills the processes that are no drainers, and says whether to go on waiting for the rest.
    pub fn look(&mut self) -> Verdict {
        let Sorted { drainers, others } = self.sort();
        for process in &others {
            self.warn_if_writing(process, &drainers);
        }
        others.iter().for_each(Process::kill);

        match drainers.iter().find(|process| self.is_working(process)) {
            Some(process) => self.announce(process),
            None => self.idle += self.pause,
        }
        self.drainers = drainers.iter().map(|process| (process.id, process.ticks)).collect();
        self.looked = Instant::now();
        self.pause = (self.pause * 2).clamp(PAUSES[0], PAUSES[1]);
        if self.idle < IDLE_LIMIT {
            return Verdict::Wait;
        }
        if let Some(process) = drainers.first() {
            tracing::warn!(
                "{}: `{}` outlived the command with a pipe as its input, sat idle, and was killed. \
                 If it had work left, `wait` for it; if it is a server, start it with `< /dev/null`",
                self.drain.task,
                process.name
            );
        }
        Verdict::GiveUp
    }

    fn sort(&self) -> Sorted {
        let mut family = Family::read();
        let mut sorted = Sorted::default();
        let mut ahead = vec![(self.keeper, false)];
        while let Some((parent, parent_drains)) = ahead.pop() {
            for process in family.take_children(parent) {
                let drains = parent_drains
                    || self.drainers.contains_key(&process.id)
                    || process.input_pipes().next().is_some();
                // One that was just forked may not have made the pipe its stdin yet.
                let is_starting = process.is_active && process.ticks < 2;
                ahead.push((process.id, drains));
                if drains {
                    sorted.drainers.push(process);
                } else if !is_starting {
                    sorted.others.push(process);
                }
            }
        }
        sorted
    }

    fn is_working(&self, drainer: &Process) -> bool {
        drainer.is_active
            || self.drainers.get(&drainer.id) != Some(&drainer.ticks)
            || self.open_output(drainer).is_some()
            || drainer.input_pipes().any(|pipe| pipe.has_unread_bytes())
    }

    fn open_output<'p>(&self, process: &'p Process) -> Option<&'p Path> {
        let is_output = |path: &&PathBuf| self.drain.outputs.iter().any(|output| path.starts_with(output));
        process.written_paths().find(is_output).map(PathBuf::as_path)
    }

    /// Warns if `process`, which is to be killed, writes to an output itself or through `drainers`.
    fn warn_if_writing(&mut self, process: &Process, drainers: &[Process]) {
        let mut writers = vec![process];
        let mut unreached: Vec<&Process> = drainers.iter().collect();
        while let Some(writer) = writers.pop() {
            if let Some(output) = self.open_output(writer) {
                if self.warned.insert(output.to_owned()) {
                    tracing::warn!(
                        "{}: `{}` outlived the command, and was killed while it had the output {} open. \
                         That may be cut short; `wait` for the process in the command",
                        self.drain.task,
                        process.name,
                        output.strip_prefix(&self.drain.folder).unwrap_or(output).display()
                    );
                }
                return;
            }
            let is_fed = |reader: &mut &Process| {
                reader.input_pipes().any(|pipe| writer.written_paths().any(|path| *path == pipe.path))
            };
            writers.extend(unreached.extract_if(.., is_fed));
        }
    }

    fn announce(&mut self, drainer: &Process) {
        if !self.announced && self.began.elapsed() > SILENCE {
            self.announced = true;
            tracing::info!(
                "{}: the command has ended; waiting for `{}`, which reads a pipe. \
                 If it is a server, start it with `< /dev/null`",
                self.drain.task,
                drainer.name
            );
        }
    }
}
