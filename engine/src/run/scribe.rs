//! Writing the record of a run as it goes, so that its results show at once, and after a kill.

use super::describe::Describer;
use super::git;
use super::listed::{Listed, Place, spans};
use super::states::State;
use super::walk::Walk;
use crate::Error;
use crate::history::{Due, End, Ended, Failure, Header, Holds, Line, stage_of};
use crate::paths::relative;
use crate::plan::{Hold, Origin, TaskId, Vertex};
use crate::platform::machine;
use foldhash::HashMap;
use itertools::Itertools;
use pipe_store::{Digest, Growing, Key, RunId};
use std::collections::BTreeMap;
use std::time::{Instant, SystemTime};

/// Of a stage's tasks that never had a turn, this many are named. More are counted.
const NAMED: usize = 32;

pub(super) struct Scribe {
    /// Until it is written. It waits to learn whether the run has anything to do.
    header: Option<Box<Header>>,
    began: Instant,
    id: RunId,
    file: Option<Growing>,
    unwritten: Vec<u8>,
    described: u32,
    describer: Describer,
    listed: Listed,
    /// What sources hold out of each task's outputs, and how many tasks the plan had when that was listed.
    holds: (usize, HashMap<TaskId, Vec<Hold>>),
    /// A record that cannot be written stops no run, and is worth one warning.
    has_failed: bool,
}

impl Scribe {
    pub fn new(walk: &Walk, arguments: &[String]) -> Self {
        let layout = &walk.plan.layout;
        let (root, head) = (&layout.project.root, git::head(&layout.project.root));
        let user = std::env::var("USER").or_else(|_| std::env::var("LOGNAME"));
        let header = Header {
            started: humantime::format_rfc3339_nanos(SystemTime::now()).to_string(),
            user: user.unwrap_or_else(|_| format!("uid {}", rustix::process::getuid().as_raw())),
            host: machine::host(),
            project: root.to_string_lossy().into_owned(),
            store: walk.store.root().to_string_lossy().into_owned(),
            pipeline: layout.pipeline.name.clone(),
            manifest: relative(&layout.pipeline.texts.file(0).path, root),
            arguments: arguments.to_vec(),
            params: Some(layout.pipeline.params.to_string()),
            commit: head.commit,
            branch: head.branch,
            dirty: None,
        };
        Self {
            listed: Listed::new(&walk.store, &header.project, &header.manifest),
            header: Some(Box::new(header)),
            began: Instant::now(),
            id: RunId::of(&[]),
            file: None,
            unwritten: Vec::new(),
            described: 0,
            describer: Describer::default(),
            holds: Default::default(),
            has_failed: false,
        }
    }

    /// Known once a task is due.
    pub fn id(&self) -> RunId {
        self.id
    }

    fn add(&mut self, line: &Line) {
        serde_json::to_writer(&mut self.unwritten, line).expect("a line has text keys and no fallible field");
        self.unwritten.push(b'\n');
    }

    fn begin(&mut self) {
        if let Some(header) = self.header.take() {
            self.add(&Line::Run(header));
            self.id = RunId::of_record(&self.unwritten);
        }
    }

    fn warn(&mut self, error: Error) {
        if !std::mem::replace(&mut self.has_failed, true) {
            tracing::warn!("the record of this run is incomplete: {error}");
        }
    }

    /// Where the task is described, in this record or an earlier one.
    fn place(&mut self, walk: &mut Walk, id: TaskId, key: Key, due: bool) -> Option<Place> {
        let mut task = self.describer.describe(walk, id, key).map_err(|error| self.warn(error)).ok()??;
        if let Some(place) = self.listed.find(&task) {
            if due {
                self.add(&Line::Due(Due { name: task.name, key }));
            }
            return Some(place);
        }
        task.due = due;
        let place = Place { run: self.id, index: self.described };
        self.described += 1;
        self.listed.add(&task, place);
        self.add(&Line::Task(task));
        Some(place)
    }

    pub fn due(&mut self, walk: &mut Walk, id: TaskId, key: Key) {
        if let Some(header) = self.header.as_mut().filter(|header| header.commit.is_some()) {
            header.dirty = git::is_dirty(&walk.plan.layout.project.root);
        }
        self.begin();
        self.place(walk, id, key, true);
        if self.holds.0 != walk.plan.task_count() {
            let of_tasks =
                walk.plan.resolver().all_holds().filter_map(|hold| Some((hold.origin.task()?, hold.clone())));
            self.holds = (walk.plan.task_count(), of_tasks.into_group_map().into_iter().collect());
        }
        for Hold { source, origin, within } in self.holds.1.remove(&id).unwrap_or_default() {
            if let Origin::Output(_, output) = origin {
                let patterns = walk.plan.layout.sources[source].holdout.clone();
                self.add(&Line::Holds(Holds { key, output, within, patterns }));
            }
        }
    }

    pub fn ran(&mut self, name: String, key: Key, has_failed: bool) {
        self.begin();
        self.add(&Line::Ended(Ended { name, key: Some(key), may_fail: has_failed, ..Ended::default() }));
    }

    pub fn accepted(&mut self, name: String, key: Key) {
        self.begin();
        self.add(&Line::Ended(Ended { name, key: Some(key), accepted: true, ..Ended::default() }));
    }

    pub fn failed(&mut self, walk: &Walk, vertex: Vertex, started: Option<SystemTime>, error: &Error) {
        self.begin();
        let started = started.unwrap_or_else(SystemTime::now);
        let failure = Failure {
            started: humantime::format_rfc3339_millis(started).to_string(),
            seconds: started.elapsed().unwrap_or_default().as_millis() as f64 / 1e3,
            why: first_line(error),
        };
        let key = if let State::Failed(key) = walk.states().get(vertex) { *key } else { None };
        let name = walk.plan.name(vertex);
        self.add(&Line::Ended(Ended { name, key, failure: Some(failure), ..Ended::default() }));
    }

    pub fn flush(&mut self, walk: &Walk) {
        if self.unwritten.is_empty() || self.has_failed {
            return;
        }
        let mut write = || {
            let file = match &mut self.file {
                Some(file) => file,
                none => none.insert(walk.store.begin_record(self.id)?),
            };
            file.append(&std::mem::take(&mut self.unwritten))
        };
        match write() {
            // It is only a cache.
            Ok(()) => drop(self.listed.save()),
            Err(error) => self.warn(error.into()),
        }
    }

    pub fn end(&mut self, walk: &mut Walk, error: Option<&Error>) {
        let mut end = End { error: error.map(first_line), ..End::default() };
        let (mut done, mut blocked, mut skipped) = (Vec::new(), Vec::new(), Vec::new());
        let mut state = walk.plan.layout.pipeline.params.to_string().into_bytes();
        for member in walk.listed() {
            match (member, walk.states().get(member)) {
                (Vertex::Task(id), State::Done { finished, .. }) => {
                    state.extend(finished.key.bytes());
                    state.push(finished.outcome.shortcuts.is_empty().into());
                    state.extend(walk.plan.task(id).map_or("", |task| &task.name).as_bytes());
                    end.refused += usize::from(!finished.ran);
                    done.push(id);
                }
                (_, State::Failed(_)) => {}
                (_, State::Skipped) => skipped.push(walk.plan.name(member)),
                _ => blocked.push(walk.plan.name(member)),
            }
        }
        (end.blocked, end.skipped) = (counted(blocked), counted(skipped));
        let state = Digest::of(&state);
        end.same_as = self.listed.run_with(state);
        if let Some(header) = self.header.as_mut().filter(|_| end.same_as.is_some()) {
            header.params = None;
        }
        self.begin();
        let is_new = end.same_as.is_none();
        if is_new {
            let place = |id| {
                let key = walk.states().finished(id)?.key;
                self.place(walk, id, key, false)
            };
            end.done = spans(done.into_iter().filter_map(place).collect());
            let sources = &walk.plan.layout.sources;
            let roots = walk.binder.roots.iter();
            let named =
                roots.filter_map(|(origin, node)| Some((sources[origin.source()?].name.clone(), *node)));
            end.sources = named.sorted().collect();
        }
        end.seconds = self.began.elapsed().as_millis() as f64 / 1e3;
        self.add(&Line::End(Box::new(end)));
        self.flush(walk);
        if is_new && !self.has_failed {
            let _ = self.listed.note_run(state, self.id);
        }
    }
}

/// The later lines are the end of a log, which does not travel unasked.
fn first_line(error: &Error) -> String {
    error.to_string().lines().next().unwrap_or_default().to_owned()
}

fn counted(names: Vec<String>) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for (stage, tasks) in names.iter().into_group_map_by(|name| stage_of(name)) {
        if tasks.len() > NAMED {
            counts.insert(stage.to_owned(), tasks.len());
        } else {
            counts.extend(tasks.into_iter().map(|name| (name.clone(), 1)));
        }
    }
    counts
}
