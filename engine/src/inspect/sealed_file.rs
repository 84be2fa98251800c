//! One file of a seal, checked, for a program that is going to act on it.

use super::get::locate;
use crate::ledger::LedgerIndex;
use crate::plan::{Action, Link, TaskId};
use crate::seal::{Checker, Depth, Record, Seal, unpack};
use crate::{Error, Project, Result, SealReport, Trust};
use itertools::Itertools;
use pipe_store::{Access, Digest};
use serde_json::Value;
use std::collections::BTreeSet;
use std::path::Path;

pub struct SealedFile {
    /// It may fail, or be retracted.
    pub seal: SealReport,
    pub bytes: Vec<u8>,
    pub digest: Digest,
    record: Record,
    upstream: Vec<Action>,
}

impl SealedFile {
    /// The `with` of each task of this built-in that the file was made by or from.
    pub fn parameters_upstream(&self, builtin: &str) -> impl Iterator<Item = &Value> {
        self.upstream.iter().filter_map(move |action| match action {
            Action::Builtin { name, with, .. } if name == builtin => Some(with),
            _ => None,
        })
    }
}

impl Project {
    /// The one file that `reference` names in a seal or bundle, after the checks of `verify --no-replay`.
    pub fn sealed_file(&self, seal: &str, reference: &str, trust: &Trust) -> Result<SealedFile> {
        let seal = match Path::new(seal).is_file() {
            // A bundle may be older than a retraction that this store knows of.
            true => unpack(&[seal.into()], Some(&self.open(Access::Read)?.ledger()?))?.remove(0),
            false => self.seal(Some(seal), Access::Read)?,
        };
        let checked = Checker::new(self).check(&seal, Depth::Whole)?;
        checked.notes.iter().for_each(|note| tracing::warn!("{note}"));
        if trust.signers.is_some() {
            trust.accept(&seal)?;
        }
        let found = locate(&seal, reference)?.into_iter().exactly_one().map_err(|_| {
            Error::usage(format!("`{reference}` gathers several cells"))
                .hint("name one, as in `stage[axis=value].output`")
        })?;
        if found.node.is_tree() {
            return Err(Error::usage(format!("`{reference}` is a folder")).hint("name a file in it"));
        } else if found.link.task().is_none() && !is_read(&seal, &found.link) {
            return Err(Error::usage(format!(
                "no task of the seal read `{reference}`, so the seal does not cover it"
            ))
            .hint("name a file that the seal depends on"));
        } else if seal.thin && !seal.store.has(&found.node)? {
            return Err(Error::usage("only this seal's records are here, since it is thin or was forgotten")
                .hint("ask its author for a full bundle"));
        }
        Ok(SealedFile {
            seal: seal.report()?,
            bytes: seal.store.read(&found.node)?,
            digest: found.node.digest,
            upstream: upstream(&seal, &found.link),
            record: seal.record,
        })
    }

    /// Why the file's seal is retracted by now, if it is.
    pub fn retraction_of(&self, file: &SealedFile) -> Result<Option<String>> {
        Ok(file.record.retraction(&LedgerIndex::new(self.open(Access::Read)?.ledger()?)))
    }
}

/// Whether a task was given this part of a source, or a folder that holds it.
fn is_read(seal: &Seal, part: &Link) -> bool {
    let mut given = seal.plan.tasks.iter().flat_map(|sealed| sealed.task.staged());
    given.any(|(_, link)| link.origin == part.origin && Path::new(&part.inside()).starts_with(link.inside()))
}

fn upstream(seal: &Seal, link: &Link) -> Vec<Action> {
    let (mut seen, mut next) = (BTreeSet::<TaskId>::new(), Vec::from_iter(link.task()));
    while let Some(id) = next.pop() {
        if seen.insert(id) {
            next.extend(seal.plan.tasks[id].task.staged().filter_map(|(_, link)| link.task()));
        }
    }
    seen.into_iter().map(|id| seal.plan.tasks[id].task.action.clone()).collect()
}
