//! The runs that `pipe log` lists.

use crate::Result;
use crate::history::{self, Record};
use crate::language::Value;
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use pipe_store::{Key, RunId, Store};
use serde::{Serialize, Serializer};
use std::fmt;
use std::sync::Arc;

#[derive(Clone, Debug, Serialize)]
pub struct KeptRun {
    pub id: RunId,
    pub started: String,
    /// `None` unless it has ended.
    pub seconds: Option<f64>,
    /// `done`, `failed`, `running`, or `unfinished` where it was killed or was pushed while it ran.
    pub status: &'static str,
    pub error: Option<String>,
    pub user: String,
    pub host: String,
    pub project: String,
    pub pipeline: String,
    pub manifest: String,
    pub arguments: Vec<String>,
    pub params: serde_json::Value,
    pub commit: Option<String>,
    pub branch: Option<String>,
    /// `None` outside git, and where the run had nothing to do.
    pub dirty: Option<bool>,
    /// How many tasks have each status.
    pub counts: IndexMap<&'static str, usize>,
    tasks: Tasks,
}

/// A run's tasks are listed only when they are written out, since many runs may share thousands.
#[derive(Clone)]
struct Tasks {
    records: Arc<[Record]>,
    index: usize,
}

#[derive(Serialize)]
struct Listed<'a> {
    name: &'a str,
    key: Option<Key>,
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
    /// Above one, `name` is a stage, and stands for so many of its tasks.
    #[serde(skip_serializing_if = "is_one")]
    count: usize,
}

fn is_one(count: &usize) -> bool {
    *count == 1
}

/// Every task but those that were refused.
fn worked_on(record: &Record) -> Vec<Listed<'_>> {
    let mut due: IndexMap<&str, Key> = record.due().collect();
    let mut listed = Vec::new();
    for ended in &record.ended {
        due.swap_remove(&*ended.name);
        let error = ended.failure.as_ref().map(|failure| &*failure.why);
        listed.push(Listed { name: &ended.name, key: ended.key, status: ended.status(), error, count: 1 });
    }
    let Some(end) = &record.end else {
        let unfinished =
            |(name, key)| Listed { name, key: Some(key), status: "unfinished", error: None, count: 1 };
        listed.extend(due.into_iter().map(unfinished));
        return listed;
    };
    for (status, names) in [("blocked", &end.blocked), ("skipped", &end.skipped)] {
        for (name, &count) in names {
            listed.push(Listed { name, key: due.get(&**name).copied(), status, error: None, count });
        }
    }
    listed
}

impl Serialize for Tasks {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let record = &self.records[self.index];
        let worked_on = worked_on(record);
        let named: HashSet<&str> = worked_on.iter().map(|task| task.name).collect();
        let refused = record.done(&self.records).filter(|task| !named.contains(&*task.name));
        let refused = refused.map(|task| Listed {
            name: &task.name,
            key: Some(task.key),
            status: "refused",
            error: None,
            count: 1,
        });
        serializer.collect_seq(refused.chain(worked_on))
    }
}

impl fmt::Debug for Tasks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tasks").finish_non_exhaustive()
    }
}

/// Every run in the store, the newest first.
pub(super) fn runs(store: &Store) -> Result<Vec<KeptRun>> {
    let records: Arc<[Record]> = history::records(store)?.into();
    let params: HashMap<RunId, &str> = records
        .iter()
        .filter_map(|record| Some((record.kept.id, record.header.params.as_deref()?)))
        .collect();
    let mut runs = Vec::new();
    for (index, record) in records.iter().enumerate().rev() {
        let (header, end) = (&record.header, record.end.as_deref());
        let mut counts = IndexMap::new();
        worked_on(record).iter().for_each(|task| *counts.entry(task.status).or_default() += task.count);
        counts.extend(end.filter(|end| end.refused > 0).map(|end| ("refused", end.refused)));
        let text = params.get(&record.kept.id).or_else(|| params.get(&end?.same_as?));
        runs.push(KeptRun {
            id: record.kept.id,
            started: header.started.clone(),
            seconds: end.map(|end| end.seconds),
            status: match end {
                Some(end) if end.error.is_some() => "failed",
                Some(_) => "done",
                None if record.is_going_on(store)? => "running",
                None => "unfinished",
            },
            error: end.and_then(|end| end.error.clone()),
            user: header.user.clone(),
            host: header.host.clone(),
            project: header.project.clone(),
            pipeline: header.pipeline.clone(),
            manifest: header.manifest.clone(),
            arguments: header.arguments.clone(),
            params: text
                .and_then(|text| Value::parse_json(text.as_bytes()).ok())
                .unwrap_or(Value::Null)
                .to_json(),
            commit: header.commit.clone(),
            branch: header.branch.clone(),
            dirty: header.dirty,
            counts,
            tasks: Tasks { records: records.clone(), index },
        });
    }
    Ok(runs)
}
