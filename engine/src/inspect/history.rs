//! `pipe log` and `pipe show`.

use super::Log;
use crate::seal::{Archive, Identified, Seal, identify};
use crate::{Error, Project, Result, SealReport};
use itertools::Itertools;
use pipe_store::{Access, Act, Digest, Key, Packages, Receipt, ReceiptId, Store, Subject};
use serde::Serialize;
use std::path::Path;

#[derive(Clone, Debug, Serialize)]
pub struct History {
    /// The newest first.
    pub seals: Vec<Dated>,
    pub ledger: Vec<Noted>,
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
    },
    Definition {
        definition: Digest,
        retracted: Option<String>,
        seals: Vec<Dated>,
    },
}

impl Project {
    pub fn history(&self) -> Result<History> {
        let archive = Archive::new(self.open(Access::Read)?)?;
        let date = |id| {
            let seal = archive.seal(id)?;
            Ok::<_, Error>(Dated {
                time: seal.receipts.last().map(|receipt| receipt.started.clone()).unwrap_or_default(),
                seal: seal.report()?,
            })
        };
        let mut seals: Vec<Dated> = archive.store.seals()?.into_iter().map(date).try_collect()?;
        seals.sort_by(|a, b| b.time.cmp(&a.time));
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
        Ok(History { seals, ledger: entries.collect() })
    }

    /// `name` is a task of a latest run, a bundle, or the start of a seal's id, a key or a definition.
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
        let archive = Archive::new(self.open(Access::Read)?)?;
        let runs = archive.store.runs()?;
        let tasks = runs.iter().flat_map(|(_, run)| run.tasks.iter().chain(&run.earlier));
        let keys: Vec<Key> = tasks.filter(|(task, _)| task == name).map(|(_, key)| *key).unique().collect();
        let found = match keys[..] {
            [] => identify(&archive, name, |_| true)?,
            [key] => Some(Identified::Key(key)),
            _ => {
                let error = Error::usage(format!("`{name}` could mean several things"));
                return Err(
                    error.hint(format!("give one of {}", keys.iter().take(10).map(Key::short).join(", ")))
                );
            }
        };
        match found {
            Some(Identified::Key(key)) => show_task(&archive.store, key),
            Some(Identified::Seal(id)) => show_seal(&archive.seal(id)?),
            Some(Identified::Definition(definition)) => {
                let mut seals = self.history()?.seals;
                seals.retain(|dated| dated.seal.definition == Some(definition));
                let retracted = archive.index.definition_retraction(definition).map(str::to_owned);
                Ok(Shown::Definition { definition, retracted, seals })
            }
            None => Err(Error::usage(format!("`{name}` is no task, key, seal or definition in this store"))
                .hint("`pipe log` lists the seals")),
        }
    }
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

fn show_task(store: &Store, key: Key) -> Result<Shown> {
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
    Ok(Shown::Task { id, receipt: Box::new(receipt), log: String::new(), retracted })
}
