//! Joining the store's results to the records of runs, to give a project's rows.

use super::CurveFile;
use super::held::Held;
use super::index::{self, Facts, OutputFacts};
use super::row::{Code, Row, RowOutput, RowStatus};
use super::unlisted::{Stages, describe};
use crate::execute::is_retracted;
use crate::history::{self, Described, Failure, Owner, Record, stage_of};
use crate::{Project, Result};
use foldhash::{HashMap, HashSet};
use pipe_store::{Key, Ledger, Store};
use std::path::Path;
use std::sync::Arc;

/// Which rows are meant.
pub(super) struct Scope<'a> {
    /// A stage, or one task.
    pub stage: Option<&'a str>,
    pub manifest: Option<&'a Path>,
    /// Whether a result has a row for each version of the code upstream that led to it, as pooling needs.
    pub by_code: bool,
}

impl Scope<'_> {
    fn has(&self, task: &str) -> bool {
        self.stage.is_none_or(|stage| stage == task || stage == stage_of(task))
    }
}

/// What the runs say of how a key came to its result, or failed to.
#[derive(Clone, Default)]
struct Attempts {
    commit: Option<Arc<str>>,
    failure: Option<Failure>,
}

fn attempts(records: &mut [Record]) -> HashMap<Key, Attempts> {
    let mut all = HashMap::<Key, Attempts>::default();
    for record in records {
        let commit: Option<Arc<str>> = record.header.commit.as_deref().map(Arc::from);
        for task in record.tasks.iter().filter(|task| task.due) {
            all.entry(task.key).or_insert_with(|| Attempts { commit: commit.clone(), failure: None });
        }
        for ended in std::mem::take(&mut record.ended) {
            all.extend(
                ended.key.map(|key| (key, Attempts { commit: commit.clone(), failure: ended.failure })),
            );
        }
    }
    all
}

struct Joiner<'a> {
    store: &'a Store,
    ledger: Ledger,
    held: Held,
    attempts: HashMap<Key, Attempts>,
}

/// A result has a row for each set of settings under which a run used it. In no order. What could not be read is added to `notes`.
pub(super) fn rows(
    project: &Project,
    store: &Store,
    scope: &Scope,
    notes: &mut Vec<String>,
) -> Result<Vec<Row>> {
    let (records, results) = rayon::join(|| history::records(store), || index::results(store, notes));
    let (mut records, mut results) = (records?, results?);
    let mut joiner = Joiner {
        store,
        ledger: store.ledger()?,
        held: Held::find(store, &records)?,
        attempts: attempts(&mut records),
    };
    let manifest = scope.manifest.map(|file| project.manifest_name(file)).transpose()?;
    let mut stages = Stages::new(project, store, scope.manifest);
    let listed: HashSet<Key> = records.iter().flat_map(|record| &record.tasks).map(|task| task.key).collect();
    let unlisted: Vec<Key> = results.keys().copied().filter(|key| !listed.contains(key)).collect();

    let mut uses = Vec::new();
    // The newest first, so that a stage that was renamed has its present name.
    for record in records.into_iter().rev() {
        let owner = record.owner(&project.root, store);
        if owner == Owner::Neighbour || manifest.as_ref().is_some_and(|name| *name != record.header.manifest)
        {
            continue;
        }
        for task in record.tasks.into_iter().filter(|task| scope.has(&task.name)) {
            let is_ours = owner == Owner::This
                || match results.get(&task.key) {
                    Some(facts) => stages.has(&task.name, facts)?,
                    None => stages.has_name(stage_of(&task.name))?,
                };
            uses.extend(is_ours.then_some(task));
        }
    }
    let mut rows = Vec::new();
    for task in distinct(uses, scope.by_code) {
        let (facts, code) = (results.get(&task.key).cloned(), Code::Described(task.code));
        rows.extend(joiner.row(task, code, facts)?);
    }
    let mut ours = Vec::new();
    for key in unlisted {
        let facts = &results[&key];
        ours.extend(stages.has(&facts.task, facts)?.then_some((key, facts.id)));
    }
    for (task, recipe) in describe(store, &ours)?.into_iter().filter(|(task, _)| scope.has(&task.name)) {
        let facts = results.remove(&task.key);
        rows.extend(joiner.row(task, Code::Unlisted(recipe), facts)?);
    }
    if let Some(stage) = scope.stage.filter(|_| rows.is_empty()) {
        stages.check(stage_of(stage))?;
    }
    Ok(rows)
}

/// The first of each that are alike. A use after a shortcut goes where the same code has led there without one.
fn distinct(uses: Vec<Described>, by_code: bool) -> impl Iterator<Item = Described> {
    let real = uses.iter().filter(|task| !task.after_shortcut);
    let real: HashSet<_> = real.map(|task| (task.key, task.code)).collect();
    let mut seen = HashSet::default();
    let is_kept = uses.iter().map(|task| {
        !(task.after_shortcut && real.contains(&(task.key, task.code)))
            && seen.insert((task.key, task.settings(), task.after_shortcut, by_code.then_some(task.code)))
    });
    let is_kept: Vec<bool> = is_kept.collect();
    uses.into_iter().zip(is_kept).filter_map(|(task, is_kept)| is_kept.then_some(task))
}

impl Joiner<'_> {
    /// `None` for a task that has neither a result nor a failure, and for a search's summary.
    fn row(&mut self, task: Described, code: Code, facts: Option<Facts>) -> Result<Option<Row>> {
        if task.is_summary {
            return Ok(None);
        }
        let Attempts { commit, failure } = self.attempts.get(&task.key).cloned().unwrap_or_default();
        let (status, started, seconds, outputs) = match (facts, failure) {
            (Some(facts), _) if is_retracted(&self.ledger, facts.id) => {
                (RowStatus::Retracted, facts.started, facts.seconds, Vec::new())
            }
            (Some(facts), _) if facts.has_failed => {
                (RowStatus::Failed, facts.started, facts.seconds, Vec::new())
            }
            (Some(facts), _) => {
                let is_accepted = facts.is_accepted || task.after_shortcut;
                let status = if is_accepted { RowStatus::Accepted } else { RowStatus::Done };
                (status, facts.started, facts.seconds, facts.outputs)
            }
            (None, Some(failure)) => (RowStatus::Failed, failure.started, failure.seconds, Vec::new()),
            (None, None) => return Ok(None),
        };
        Ok(Some(Row {
            key: task.key,
            task: task.name,
            status,
            started,
            seconds,
            commit,
            needs: task.needs,
            outputs: outputs.into_iter().map(|output| self.output(output)).collect::<Result<_>>()?,
            pooled: Vec::new(),
            params: task.params,
            matrix: task.matrix,
            trial: task.trial,
            code,
            columns: Vec::new(),
            rank: crate::language::Value::Null,
        }))
    }

    fn output(&self, facts: OutputFacts) -> Result<RowOutput> {
        let OutputFacts { name, path, node, json, is_lines, is_garbled, events } = facts;
        let held = self.held.rest(self.store, &node)? != Some(node);
        let curves = if node.is_tree() {
            let open = events.into_iter().filter(|(_, file)| !self.held.has(file));
            CurveFile::of_events(open.map(|(inside, file)| (inside, self.store.object_path(&file))).collect())
        } else if held || json.is_some() {
            None
        } else if is_lines {
            Some(CurveFile::of_lines(self.store.object_path(&node)))
        } else {
            CurveFile::of(&path, self.store.object_path(&node))
        };
        Ok(RowOutput { name, path, node, held, json: json.filter(|_| !held), is_garbled, curves })
    }
}
