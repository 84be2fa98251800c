//! Keeping a run's board up to date. A run with nothing to do has none.

use super::states::State;
use super::walk::Walk;
use crate::bind::Job;
use crate::board::{self, Posted, TaskState};
use crate::plan::{Vertex, VertexMap};
use foldhash::HashMap;
use itertools::Itertools;
use pipe_store::{RunId, Store};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

/// A killed run's board is kept for this long, since its Slurm jobs may go on.
const KEPT: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(Default)]
pub(super) struct Poster {
    board: Option<(File, PathBuf)>,
    changed: Vec<Vertex>,
    /// Of the tasks that are due, and not yet posted.
    outputs: HashMap<Vertex, Vec<(String, String)>>,
    is_posted: VertexMap<bool>,
    /// How many tasks the plan had when they were last listed.
    task_count: Option<usize>,
}

impl Poster {
    pub fn due(&mut self, vertex: Vertex, job: &Job) {
        let folder = crate::execute::position(job).unwrap_or_default();
        let outputs = job.task.outputs.iter();
        let outputs =
            outputs.map(|output| (output.name.clone(), folder.join(&output.path).display().to_string()));
        self.outputs.insert(vertex, outputs.collect());
        self.ended(vertex);
    }

    pub fn ended(&mut self, vertex: Vertex) {
        // Until there is a board, all are yet to be listed.
        if self.board.is_some() {
            self.changed.push(vertex);
        }
    }

    /// A board that cannot be written stops no run.
    pub fn flush(&mut self, walk: &Walk, run: RunId) {
        if self.task_count.is_none() {
            self.board = create(&walk.store, run).ok();
        }
        if self.task_count.replace(walk.plan.task_count()) != Some(walk.plan.task_count()) {
            self.changed.extend(walk.listed().filter(|member| !self.is_posted[*member]));
        }
        let mut lines = Vec::new();
        for vertex in std::mem::take(&mut self.changed).into_iter().unique() {
            self.is_posted[vertex] = true;
            let (key, state) = match walk.states().get(vertex) {
                State::Due(key) => (Some(*key), TaskState::Queued),
                State::Done { finished, .. } if finished.ran => (Some(finished.key), TaskState::Ran),
                State::Done { finished, .. } => (Some(finished.key), TaskState::Reused),
                State::Failed(key) => (*key, TaskState::Failed),
                State::Skipped => (None, TaskState::Skipped),
                State::Unwanted | State::Waiting | State::Passed => (None, TaskState::Waiting),
            };
            let outputs = self.outputs.remove(&vertex).unwrap_or_default();
            let posted = Posted { name: walk.plan.name(vertex), key, state, outputs };
            serde_json::to_writer(&mut lines, &posted).expect("a line has no fallible field");
            lines.push(b'\n');
        }
        if let Some((file, _)) = &mut self.board {
            let _ = file.write_all(&lines);
        }
    }
}

fn create(store: &Store, run: RunId) -> io::Result<(File, PathBuf)> {
    pipe_store::create_shared(&board::folder(store))?;
    for entry in board::folder(store).read_dir()?.flatten() {
        let age = entry.metadata().and_then(|metadata| metadata.modified()).map(|time| time.elapsed());
        if matches!(age, Ok(Ok(age)) if age > KEPT) {
            let _ = fs::remove_file(entry.path());
        }
    }
    let path = board::path(store, run);
    Ok((File::create(&path)?, path))
}

impl Drop for Poster {
    fn drop(&mut self) {
        if let Some((_, path)) = &self.board {
            let _ = fs::remove_file(path);
        }
    }
}
