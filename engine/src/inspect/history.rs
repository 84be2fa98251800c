//! `pipe log` and `pipe show`.

use super::attempt::{attempt, keyless_failure};
use super::{Attempt, KeptRun, Log};
use crate::history::{Record, stage_of};
use crate::results::Shelf;
use crate::seal::{Archive, Identified, Seal, identify};
use crate::{Error, Project, Result, SealReport};
use itertools::Itertools;
use pipe_store::{Access, Act, Digest, Key, Packages, Receipt, ReceiptId, Subject};
use serde::Serialize;
use std::path::Path;

#[derive(Clone, Debug, Serialize)]
pub struct History {
    /// The newest first.
    pub seals: Vec<Dated>,
    pub ledger: Vec<Noted>,
    /// The newest first.
    pub runs: Vec<KeptRun>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Dated {
    /// When its gates were judged.
    pub time: String,
    #[serde(flatten)]
    pub seal: SealReport,
}

/// A ledger entry.
#[derive(Clone, Debug, Serialize)]
pub struct Noted {
    pub id: Digest,
    pub time: String,
    pub pipeline: String,
    pub act: &'static str,
    /// The definition, seal or key.
    pub subject: String,
    pub detail: String,
}

#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Shown {
    Seal {
        #[serde(flatten)]
        seal: Box<SealReport>,
        /// Each task's name and key.
        tasks: Vec<(String, Key)>,
        /// The fingerprints of the keys that signed it.
        signatures: Vec<String>,
    },
    Task {
        id: ReceiptId,
        receipt: Box<Receipt>,
        log: String,
        retracted: Option<String>,
        /// Where git stood in the run that made the result.
        commit: Option<String>,
        dirty: Option<bool>,
    },
    /// A task with no result.
    Attempt(Box<Attempt>),
    Definition {
        definition: Digest,
        retracted: Option<String>,
        seals: Vec<Dated>,
    },
}

impl Project {
    pub fn history(&self) -> Result<History> {
        let archive = Archive::new(self.open(Access::Read)?)?;
        let seals = dated_seals(&archive)?;
        let entries = archive.index.ledger.lines().map(|(id, line)| {
            let (act, subject, detail) = match &line.act {
                Act::Freeze { definition, .. } => (
                    "freeze",
                    definition.to_string(),
                    archive
                        .index
                        .definition_retraction(*definition)
                        .map(|why| format!("excluded: {why}"))
                        .unwrap_or_default(),
                ),
                Act::Open { definition, source, .. } => {
                    ("open", definition.to_string(), format!("the holdout of `{source}`"))
                }
                Act::Retract { subject: Subject::Result { key, .. }, reason } => {
                    ("retract", key.to_string(), reason.clone())
                }
                Act::Retract { subject: Subject::Seal { id, .. }, reason } => {
                    ("retract", id.to_string(), reason.clone())
                }
                Act::Retract { subject: Subject::Definition(id), reason } => {
                    ("retract", id.to_string(), reason.clone())
                }
            };
            Noted { id, time: line.time.clone(), pipeline: line.pipeline.clone(), act, subject, detail }
        });
        Ok(History { seals, ledger: entries.collect(), runs: super::runs::runs(&archive.store)? })
    }

    /// `name` is a task, a bundle, or the start of a seal's id, a key or a definition.
    pub fn show(&self, name: Option<&str>) -> Result<Shown> {
        let mut shown = self.show_without_log(name)?;
        if let Shown::Task { receipt, log, .. } = &mut shown {
            *log = self.log(receipt)?.try_collect()?;
        }
        Ok(shown)
    }

    /// The log of a task that was shown.
    pub fn log(&self, receipt: &Receipt) -> Result<Log> {
        let Some(node) = &receipt.log else { return Ok(Log::empty()) };
        let store = self.open(Access::Read)?;
        Log::open(&store, node)
    }

    /// As [`Project::show`], but a task's `log` is left empty, for [`Project::log`] to stream.
    pub fn show_without_log(&self, name: Option<&str>) -> Result<Shown> {
        let Some(name) = name.filter(|name| !Path::new(name).is_file()) else {
            return show_seal(&self.seal(name, Access::Read)?);
        };
        let shelf = Shelf::open(self, Access::Read)?;
        if let Some(attempt) = keyless_failure(&shelf, name) {
            return Ok(Shown::Attempt(Box::new(attempt)));
        }
        let archive = Archive::new(shelf.store.clone())?;
        let found = match shelf.last_key(name)? {
            Some(key) => Some(Identified::Key(key)),
            None => match identify(&archive, name, |_| true)? {
                None => shelf.find_key(name)?.map(Identified::Key),
                found => found,
            },
        };
        match found {
            Some(Identified::Key(key)) => match attempt(&shelf, key)? {
                Some(attempt) => Ok(Shown::Attempt(Box::new(attempt))),
                None => show_task(&shelf, key),
            },
            Some(Identified::Seal(id)) => show_seal(&archive.seal(id)?),
            Some(Identified::Definition(definition)) => {
                let mut seals = dated_seals(&archive)?;
                seals.retain(|dated| dated.seal.definition == Some(definition));
                let retracted = archive.index.definition_retraction(definition).map(str::to_owned);
                Ok(Shown::Definition { definition, retracted, seals })
            }
            None => Err(unknown(&shelf, name)),
        }
    }
}

/// The newest first.
fn dated_seals(archive: &Archive) -> Result<Vec<Dated>> {
    let date = |id| {
        let seal = archive.seal(id)?;
        let time = seal.receipts.last().map(|receipt| receipt.started.clone()).unwrap_or_default();
        Ok(Dated { time, seal: seal.report()? })
    };
    let mut seals: Vec<Dated> = archive.store.seals()?.into_iter().map(date).collect::<Result<_>>()?;
    seals.sort_by(|a, b| b.time.cmp(&a.time));
    Ok(seals)
}

/// The error for a name that means nothing. It may be a stage's, whose tasks are its cells.
fn unknown(shelf: &Shelf, name: &str) -> Error {
    let met = shelf.own_records().take(1).flat_map(|record| record.met(&shelf.records));
    let cells =
        met.map(|(task, _)| task).filter(|task| stage_of(task) == stage_of(name)).unique().take(3).join(", ");
    let error = Error::usage(format!("`{name}` is not a task, key, seal or definition in this store"));
    if cells.is_empty() {
        return error.hint("`pipe log` lists the runs and the seals");
    }
    error.hint(format!("name a cell, such as {cells}"))
}

fn show_seal(seal: &Seal) -> Result<Shown> {
    let tasks = seal
        .plan
        .tasks
        .iter()
        .zip(&seal.receipts)
        .map(|(sealed, receipt)| (sealed.task.name.clone(), receipt.key))
        .collect();
    let signatures = seal
        .signatures()?
        .iter()
        .map(|made| made.public_key().fingerprint(Default::default()).to_string())
        .collect();
    Ok(Shown::Seal { seal: Box::new(seal.report()?), tasks, signatures })
}

fn show_task(shelf: &Shelf, key: Key) -> Result<Shown> {
    let store = &shelf.store;
    let any = store.receipts(&key.hex())?.first().map(|(_, id)| *id);
    let id = store
        .outcome(key)?
        .map(|outcome| outcome.receipt)
        .or(any)
        .ok_or_else(|| Error::usage(format!("{key} has no receipt")))?;
    let mut receipt = store.receipt(key, id)?;
    if let Some(list) = store.found_packages(&receipt)? {
        receipt.packages = Some(Packages::Found(list));
    }
    let retracted = store
        .ledger()?
        .retraction(|subject| *subject == Subject::Result { key, receipt: id })
        .map(str::to_owned);
    let has_made =
        |record: &&Record| record.ended.iter().any(|ended| ended.key == Some(key) && ended.failure.is_none());
    // A Slurm job may finish after its run has died.
    let has_begun = |record: &&Record| record.due().any(|(_, other)| other == key);
    let run = shelf.records.iter().rfind(has_made).or_else(|| shelf.records.iter().rfind(has_begun));
    let (commit, dirty) = run.map(|run| (run.header.commit.clone(), run.header.dirty)).unwrap_or_default();
    Ok(Shown::Task { id, receipt: Box::new(receipt), log: String::new(), retracted, commit, dirty })
}
