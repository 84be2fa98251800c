//! `pipe verify`: auditing a seal, replaying its tasks, and grading what they give.

mod compare;
mod environments;
mod grade;
mod replay;
mod tensors;

use crate::plan::Location;
use crate::plan::source::given_path;
use crate::seal::{Archive, Checker, Depth, Seal};
use crate::{Cause, Error, Observer, Project, Result, Trust};
use indexmap::IndexMap;
use pipe_builtin::Backend;
use pipe_store::{Access, SealId};
use serde::Serialize;
use std::path::PathBuf;
use std::rc::Rc;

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
    /// Its task could not start here, which shows nothing either way.
    NotReplayed,
}

#[derive(Clone, Debug, Serialize)]
pub struct Replayed {
    pub name: String,
    pub outputs: IndexMap<String, Grade>,
    /// The place and size of each difference.
    pub differences: Vec<String>,
    /// What was not as it had been: probes and devices. And why anything is unchecked.
    pub notes: Vec<String>,
    /// Why it could not start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_replayed: Option<String>,
}

impl Replayed {
    fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            outputs: IndexMap::new(),
            differences: Vec::new(),
            notes: Vec::new(),
            not_replayed: None,
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Verified {
    pub id: SealId,
    /// Of `stage` alone, where there is one.
    pub reproduced: bool,
    /// The one stage that was replayed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
    /// False where only the records were checked.
    pub replayed: bool,
    pub tasks: Vec<Replayed>,
    pub notes: Vec<String>,
    /// Its verdict, registration and disclosures, unless it is damaged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub states: Option<crate::SealReport>,
    /// What is damaged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub damage: Option<String>,
}

impl Project {
    /// Changes nothing in the store.
    pub fn verify(&self, options: &VerifyOptions, observe: Observer) -> Result<Vec<Verified>> {
        let seals: Vec<(SealId, Result<Seal>)> = if options.all {
            let archive = Archive::new(self.open(Access::Read)?)?;
            archive.store.seals()?.into_iter().map(|id| (id, archive.seal(id))).collect()
        } else {
            self.seals(options.seal.as_deref(), Access::Read)?
                .into_iter()
                .map(|seal| (seal.id, Ok(seal)))
                .collect()
        };
        if seals.is_empty() {
            return Err(Error::usage("this store has no seal"));
        }
        let mut checker = Checker::new(self);
        let verify = |(id, seal): (SealId, Result<Seal>)| match seal
            .and_then(|seal| self.verify_one(&mut checker, seal, options, observe))
        {
            Err(error) if error.cause() == Cause::Damage => Ok(Verified {
                id,
                reproduced: false,
                stage: None,
                replayed: false,
                tasks: Vec::new(),
                notes: Vec::new(),
                states: None,
                damage: Some(error.full()),
            }),
            other => other,
        };
        seals.into_iter().map(verify).collect()
    }

    fn verify_one(
        &self,
        checker: &mut Checker,
        mut seal: Seal,
        options: &VerifyOptions,
        observe: Observer,
    ) -> Result<Verified> {
        let checked = checker.check(&seal, Depth::Whole)?;
        let mut notes = checked.notes.clone();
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
        let report = seal.report()?;
        notes.extend(report.retracted.clone());
        notes.extend(seal.thin.then(|| "only its records and gate inputs are here".to_owned()));
        move_sources(&mut seal, &options.sources)?;
        let tasks = replay::replay(self, &seal, &checked, replays, options, observe)?;
        let reproduced = tasks.iter().all(|task| task.differences.is_empty() && task.not_replayed.is_none());
        let stage = options.stage.clone().filter(|_| replays);
        let states = Some(report);
        Ok(Verified { id: seal.id, reproduced, stage, replayed: replays, tasks, notes, states, damage: None })
    }
}

/// Says where sources with `snapshot = false` are now.
fn move_sources(seal: &mut Seal, sources: &[(String, PathBuf)]) -> Result<()> {
    for (name, given) in sources {
        let help = crate::language::suggest(name, seal.plan.sources.iter().map(|source| &source.name));
        let source = Rc::make_mut(&mut seal.plan.sources).iter_mut().find(|source| source.name == *name);
        let source = source
            .ok_or_else(|| Error::usage(format!("--source: the seal has no source `{name}`")).hint(help))?;
        let given = given_path(name, given)?;
        if let Location::Path { path, snapshot: false } = &mut source.place {
            *path = given;
        }
    }
    Ok(())
}
