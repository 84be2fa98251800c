//! What a project is doing: its runs, where their tasks stand, and what the running ones have written.
//!
//! This reads only records, boards and locks. Unlike `status`, it hashes no source and runs no probe.

use crate::board::{self, Posted, TaskState};
use crate::history::{self, Owner, Record, stage_of};
use crate::{CurveFile, Project, Result};
use foldhash::HashSet;
use indexmap::IndexMap;
use pipe_store::{Access, Key, RunId, Store};
use rayon::prelude::*;
use serde::Serialize;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, Default)]
pub struct Activity {
    /// The newest first.
    pub runs: Vec<RunSummary>,
    /// The place in `runs` of the one that `tasks` are of.
    pub chosen: Option<usize>,
    pub tasks: Vec<TaskSummary>,
    /// Of all runs.
    pub running: Vec<LiveTask>,
}

#[derive(Clone, Debug, Serialize)]
pub struct RunSummary {
    pub id: RunId,
    pub started: String,
    /// `running`, `done`, `failed` or `unfinished` where it was killed.
    pub state: &'static str,
    pub seconds: Option<f64>,
    pub error: Option<String>,
    pub user: String,
    pub pipeline: String,
    #[serde(skip)]
    pub manifest: PathBuf,
    pub arguments: Vec<String>,
    pub commit: Option<String>,
    pub branch: Option<String>,
    pub dirty: Option<bool>,
}

#[derive(Clone, Debug, Serialize)]
pub struct TaskSummary {
    pub name: String,
    pub stage: String,
    pub key: Option<Key>,
    pub state: TaskState,
    /// More than one where a record has counted a stage's tasks, and not named them.
    pub count: usize,
    pub why: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct LiveTask {
    pub name: String,
    pub key: Key,
    /// Where the file system keeps times of creation.
    pub seconds: Option<f64>,
    /// Each after its output's name, or its path in the resume folder. Their last lines may be half written.
    #[serde(skip)]
    pub curves: Vec<(String, CurveFile)>,
    /// Whether some are kept back, since they may hold a holdout.
    pub withholds: bool,
}

impl Project {
    /// `run` is the start of an id. By default it is the newest run that goes on, or else the newest.
    pub fn activity(&self, run: Option<&str>) -> Result<Activity> {
        let store = self.open(Access::Read)?;
        let records = history::records(&store)?;
        let own: Vec<&Record> =
            records.iter().rev().filter(|record| record.owner(&self.root, &store) == Owner::This).collect();
        let runs: Vec<RunSummary> =
            own.iter().map(|record| self.summary(&store, record)).collect::<Result<_>>()?;
        let named = run.and_then(|start| runs.iter().position(|run| run.id.hex().starts_with(start)));
        let alive = runs.iter().position(|run| run.state == "running");
        let chosen = named.or(alive).or((!runs.is_empty()).then_some(0));

        let (mut busy, mut running) = (running_keys(&store)?, Vec::new());
        let all_busy = busy.clone();
        for record in own.iter().filter(|record| record.end.is_none()) {
            if busy.is_empty() {
                break;
            }
            for posted in board::read(&store, record.kept.id).into_values() {
                if let Some(key) =
                    posted.key.filter(|key| posted.state == TaskState::Queued && busy.remove(key))
                {
                    running.push(live_task(&store, &records, key, posted));
                }
            }
        }
        let mut tasks = match chosen {
            Some(index) if own[index].end.is_some() => recorded_tasks(own[index], &records),
            Some(index) => posted_tasks(&store, own[index], runs[index].state == "running", &all_busy)?,
            None => Vec::new(),
        };
        tasks.par_iter_mut().try_for_each(|task| task.note_allowed_failure(&store))?;
        Ok(Activity { runs, chosen, tasks, running })
    }

    fn summary(&self, store: &Store, record: &Record) -> Result<RunSummary> {
        let (header, end) = (&record.header, record.end.as_deref());
        let state = match end {
            Some(end) if end.error.is_some() => "failed",
            Some(_) => "done",
            None if record.is_going_on(store)? => "running",
            None => "unfinished",
        };
        Ok(RunSummary {
            id: record.kept.id,
            started: header.started.clone(),
            state,
            seconds: end.map(|end| end.seconds),
            error: end.and_then(|end| end.error.clone()),
            user: header.user.clone(),
            pipeline: header.pipeline.clone(),
            manifest: self.root.join(&header.manifest),
            arguments: header.arguments.clone(),
            commit: header.commit.clone(),
            branch: header.branch.clone(),
            dirty: header.dirty,
        })
    }
}

/// The keys that are locked and have a log, on this machine or on a cluster's node.
fn running_keys(store: &Store) -> Result<HashSet<Key>> {
    let mut keys = HashSet::default();
    for entry in store.root().join("work").read_dir().into_iter().flatten().flatten() {
        let key = entry.file_name().to_str().and_then(|name| Key::from_hex(name.strip_suffix(".log")?));
        if let Some(key) = key
            && store.is_running(key)?
        {
            keys.insert(key);
        }
    }
    Ok(keys)
}

fn live_task(store: &Store, records: &[Record], key: Key, posted: Posted) -> LiveTask {
    let work = store.work_folder(key);
    // Which bytes are held out is known only once they are stored, so whatever could be one is kept back.
    let held: Vec<&String> = records
        .iter()
        .flat_map(|record| &record.holds)
        .filter(|holds| holds.key == key)
        .map(|holds| &holds.output)
        .collect();
    let described = records.iter().flat_map(|record| &record.tasks).find(|task| task.key == key);
    let reads_holdout = described.is_none_or(|task| task.after_holdout);
    let mut paths: Vec<(String, PathBuf)> = Vec::new();
    if !reads_holdout {
        let open = posted.outputs.into_iter().filter(|(name, _)| !held.contains(&name));
        paths.extend(open.map(|(name, path)| (name, work.join(path))));
    }
    let mut curves = curve_files(paths);
    if curves.is_empty() && !reads_holdout && held.is_empty() {
        curves = curve_files(resume_entries(&store.resume_folder(key)));
    }
    let began = work.with_extension("log").metadata().and_then(|metadata| metadata.created());
    let seconds = began.ok().and_then(|time| time.elapsed().ok()).map(|elapsed| elapsed.as_secs_f64());
    LiveTask { name: posted.name, key, seconds, curves, withholds: reads_holdout || !held.is_empty() }
}

/// A task that can resume keeps its curves there, and copies them out at its end.
fn resume_entries(folder: &Path) -> Vec<(String, PathBuf)> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut entries: Vec<_> =
        entries.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path())).collect();
    entries.sort();
    entries
}

fn curve_files(paths: Vec<(String, PathBuf)>) -> Vec<(String, CurveFile)> {
    // To open a named pipe would take its bytes from the task.
    let is_plain =
        |path: &Path| path.metadata().is_ok_and(|metadata| metadata.is_file() || metadata.is_dir());
    let plain = paths.into_iter().filter(|(_, path)| is_plain(path));
    plain.filter_map(|(name, path)| Some((name, CurveFile::at(&path)?))).collect()
}

impl TaskSummary {
    /// To its run, a task that failed as `may_fail` allows has a result like any other.
    fn note_allowed_failure(&mut self, store: &Store) -> Result<()> {
        if let (TaskState::Ran | TaskState::Reused, Some(key)) = (self.state, self.key)
            && store.outcome(key)?.is_some_and(|outcome| outcome.failed)
        {
            (self.state, self.why) = (TaskState::Failed, Some("it failed, as `may_fail` allows".to_owned()));
        }
        Ok(())
    }

    fn new(name: &str, key: Option<Key>, state: TaskState) -> Self {
        Self { name: name.to_owned(), stage: stage_of(name).to_owned(), key, state, count: 1, why: None }
    }
}

/// Adds the tasks that ran or failed, in place of what else was known of them.
fn add_ended(record: &Record, tasks: &mut IndexMap<String, TaskSummary>) {
    for ended in &record.ended {
        let state = match ended.failure {
            Some(_) => TaskState::Failed,
            None if ended.accepted => TaskState::Accepted,
            None => TaskState::Ran,
        };
        let why = ended.failure.as_ref().map(|failure| failure.why.clone());
        tasks.insert(
            ended.name.clone(),
            TaskSummary { why, ..TaskSummary::new(&ended.name, ended.key, state) },
        );
    }
}

fn recorded_tasks(record: &Record, all: &[Record]) -> Vec<TaskSummary> {
    let mut tasks = IndexMap::new();
    for task in record.done(all) {
        tasks.insert(task.name.clone(), TaskSummary::new(&task.name, Some(task.key), TaskState::Reused));
    }
    add_ended(record, &mut tasks);
    let mut tasks: Vec<TaskSummary> = tasks.into_values().collect();
    if let Some(end) = &record.end {
        for (counts, state) in [(&end.blocked, TaskState::Blocked), (&end.skipped, TaskState::Skipped)] {
            tasks.extend(
                counts
                    .iter()
                    .map(|(name, &count)| TaskSummary { count, ..TaskSummary::new(name, None, state) }),
            );
        }
    }
    tasks
}

fn posted_tasks(
    store: &Store,
    record: &Record,
    is_alive: bool,
    busy: &HashSet<Key>,
) -> Result<Vec<TaskSummary>> {
    let (board, mut tasks) = (board::read(store, record.kept.id), IndexMap::new());
    let with_cells: HashSet<&str> =
        board.keys().filter(|name| is_cell(name)).map(|name| stage_of(name)).collect();
    for Posted { name, key, state, .. } in board.values() {
        let state = match (*state, *key) {
            // It stood for a stage's cells before its axes were read.
            (TaskState::Waiting, _) if !is_cell(name) && with_cells.contains(stage_of(name)) => continue,
            (TaskState::Queued, Some(key)) if busy.contains(&key) => TaskState::Running,
            // A Slurm job outlives its run.
            (TaskState::Queued, Some(key)) if !is_alive && store.outcome(key)?.is_some() => TaskState::Ran,
            (TaskState::Queued | TaskState::Waiting, _) if !is_alive => TaskState::Blocked,
            (state, _) => state,
        };
        tasks.insert(name.clone(), TaskSummary::new(name, *key, state));
    }
    add_ended(record, &mut tasks);
    Ok(tasks.into_values().collect())
}

fn is_cell(task: &str) -> bool {
    stage_of(task) != task
}
