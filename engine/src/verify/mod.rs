//! `pipe verify`: auditing a seal, replaying its tasks, and grading what they give.

mod compare;
mod replay;
mod tensors;

use crate::seal::Seal;
use crate::{Cause, Error, Observer, Project, Result, Trust};
use indexmap::IndexMap;
use pipe_builtin::Backend;
use pipe_store::{Access, SealId};
use serde::Serialize;
use std::path::PathBuf;

#[derive(Clone, Debug, Default)]
pub struct VerifyOptions {
    /// With none, the seals of the latest run.
    pub seal: Option<String>,
    pub all: bool,
    pub no_replay: bool,
    pub stage: Option<String>,
    /// Feeds each replay the replayed outputs, not the sealed ones.
    pub end_to_end: bool,
    /// Where sources with `snapshot = false` are now.
    pub sources: Vec<(String, PathBuf)>,
    pub trust: Trust,
    pub jobs: Option<u32>,
    pub device: Option<Backend>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Grade {
    Identical,
    WithinTolerance,
    /// Taken on trust.
    Unchecked,
    Different,
}

#[derive(Clone, Debug, Serialize)]
pub struct Replayed {
    pub name: String,
    pub outputs: IndexMap<String, Grade>,
    /// The place and size of each difference.
    pub differences: Vec<String>,
    /// What was not as it had been: probes and devices. And why anything is unchecked.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Verified {
    pub id: SealId,
    pub reproduced: bool,
    /// False where only the records were checked.
    pub replayed: bool,
    pub tasks: Vec<Replayed>,
    pub notes: Vec<String>,
    /// What is damaged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub damage: Option<String>,
}

impl Project {
    /// Changes nothing in the store.
    pub fn verify(&self, options: &VerifyOptions, observe: Observer) -> Result<Vec<Verified>> {
        let seals: Vec<(SealId, Result<Seal>)> = if options.all {
            let store = self.open(Access::Read)?;
            store.seals()?.into_iter().map(|id| (id, Seal::load(store.clone(), id))).collect()
        } else {
            self.seals(options.seal.as_deref(), Access::Read)?
                .into_iter()
                .map(|seal| (seal.id, Ok(seal)))
                .collect()
        };
        if seals.is_empty() {
            return Err(Error::usage("this store has no seal"));
        }
        let verify = |(id, seal): (SealId, Result<Seal>)| match seal
            .and_then(|seal| self.verify_one(seal, options, observe))
        {
            Err(error) if error.cause() == Cause::Damage => Ok(Verified {
                id,
                reproduced: false,
                replayed: false,
                tasks: Vec::new(),
                notes: Vec::new(),
                damage: Some(error.full()),
            }),
            other => other,
        };
        seals.into_iter().map(verify).collect()
    }

    fn verify_one(&self, mut seal: Seal, options: &VerifyOptions, observe: Observer) -> Result<Verified> {
        let withheld = seal.audit(!seal.thin)?;
        let replays = !(options.no_replay || seal.thin && options.all);
        if replays || options.trust.signers.is_some() {
            options.trust.accept(&seal)?;
        }
        if replays && seal.thin {
            let error = Error::usage(
                "only this seal's records are here, since it is thin or was forgotten, so it cannot be replayed",
            );
            return Err(error.hint("check the records with `--no-replay`"));
        }
        let mut notes = std::mem::take(&mut seal.notes);
        notes.extend(seal.report()?.retracted);
        notes.extend(seal.thin.then(|| "only its records and gate inputs are here".to_owned()));
        let tasks =
            replay::replay(self, seal.rebind(&options.sources)?, &withheld, replays, options, observe)?;
        let reproduced = tasks.iter().all(|task| task.differences.is_empty());
        Ok(Verified { id: seal.id, reproduced, replayed: replays, tasks, notes, damage: None })
    }
}

impl Seal {
    fn rebind(&mut self, sources: &[(String, PathBuf)]) -> Result<&Self> {
        for (name, given) in sources {
            let help = crate::language::suggest(name, self.plan.sources.iter().map(|source| &source.name));
            let source = self.plan.sources.iter_mut().find(|source| source.name == *name);
            let source = source.ok_or_else(|| {
                Error::usage(format!("--source: the seal has no source `{name}`")).hint(help)
            })?;
            if let crate::plan::Location::Path { path, snapshot: false } = &mut source.place {
                *path = std::path::absolute(given).unwrap_or_else(|_| given.clone());
            }
        }
        Ok(self)
    }
}
