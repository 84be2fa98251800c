//! What a run says when it is over.

use super::outputs::Paths;
use super::states::State;
use super::walk::Walk;
use crate::{Error, GateReport, SealReport, TaskStatus, Verdict};
use indexmap::IndexMap;
use pipe_store::{Digest, Key, Shortcut};
use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub struct TaskReport {
    pub name: String,
    /// Unknown until its inputs are.
    pub key: Option<Key>,
    pub status: TaskStatus,
    pub outputs: IndexMap<String, Digest>,
    /// Where each output can be read until the next `gc`, if [`crate::RunOptions::paths`] asked.
    pub paths: IndexMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shortcuts: Vec<Shortcut>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct RunReport {
    pub tasks: Vec<TaskReport>,
    pub seals: Vec<SealReport>,
    /// What went wrong that matters most. Unless it is an interruption, it has been an [`crate::Event::Failed`].
    #[serde(skip)]
    pub error: Option<Error>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Rehearsal {
    /// It has no seal.
    #[serde(flatten)]
    pub run: RunReport,
    pub rehearsed: Vec<Rehearsed>,
}

/// What a seal's gates gave in a rehearsal.
#[derive(Clone, Debug, Serialize)]
pub struct Rehearsed {
    pub stage: String,
    pub verdict: Verdict,
    pub gates: Vec<GateReport>,
    pub notes: Vec<String>,
}

pub(super) fn task_reports(walk: &Walk, mut paths: Paths) -> Vec<TaskReport> {
    let report = |member| {
        let (key, status, outputs) = match walk.states().get(member) {
            State::Done { finished, .. } => {
                (Some(finished.key), finished.status(), &finished.outcome.outputs[..])
            }
            State::Failed(key) => (*key, TaskStatus::Failed, &[][..]),
            State::Due(key) => (Some(*key), TaskStatus::Blocked, &[][..]),
            State::Skipped => (None, TaskStatus::Skipped, &[][..]),
            State::Unwanted | State::Waiting | State::Passed => (None, TaskStatus::Blocked, &[][..]),
        };
        let outputs = outputs.iter().map(|(name, node)| (name.clone(), node.digest)).collect();
        let shortcuts = match walk.states().get(member) {
            State::Done { finished, .. } => finished.outcome.shortcuts.clone(),
            _ => Vec::new(),
        };
        let paths = paths.remove(&member).unwrap_or_default();
        TaskReport { name: walk.plan.name(member), key, status, outputs, paths, shortcuts }
    };
    let mut reports = Vec::with_capacity(walk.states().task_count());
    reports.extend(walk.listed().map(report));
    reports
}
