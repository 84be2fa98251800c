//! `pipe fsck`.

use crate::environment::Cache;
use crate::ledger::check_is_whole;
use crate::seal::{Archive, Checker, Depth};
use crate::{Cause, Error, Project, Result};
use itertools::Itertools;
use pipe_store::{Access, Node, Tally};
use serde::Serialize;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Inspection {
    pub objects: Tally,
    pub receipts: usize,
    pub seals: usize,
    pub damage: Vec<String>,
}

impl Project {
    /// Hashes the whole store and the built environments. What is damaged is set aside, unless it is a `dry_run`.
    pub fn inspect(&self, dry_run: bool) -> Result<Inspection> {
        let store = self.open(if dry_run { Access::Read } else { Access::Inspect })?;
        let (objects, damaged) = store.rehash_all()?;
        let (receipts, seals) = (store.receipts("")?, store.seals()?);
        let mut errors: Vec<Error> = damaged.into_iter().map(Error::from).collect();
        errors.extend(store.keys()?.into_iter().filter_map(|key| store.outcome(key).err()).map(Error::from));
        errors.extend(
            store
                .receipts("")?
                .into_iter()
                .filter_map(|(key, id)| store.receipt(key, id).err())
                .map(Error::from),
        );
        errors.extend([store.runs().err(), store.holdouts().err()].into_iter().flatten().map(Error::from));
        errors.extend(check_is_whole(&store).err());
        errors.extend(Cache::new(self, store.clone()).damage(!dry_run));
        let (archive, mut checker) = (Archive::new(store.clone()), Checker::new(self));
        for &id in &seals {
            let mut audit = || {
                let seal = archive.as_ref().map_err(Error::clone)?.seal(id)?;
                match checker.check(&seal, Depth::Records) {
                    Err(error) if error.cause() == Cause::Usage => {
                        tracing::warn!("the plan of the seal {} is not checked: {error}", id.short());
                    }
                    other => drop(other?),
                }
                // Every object has been hashed, so it is enough that these are here.
                let contents = seal.contents()?;
                let absent = |node: &&Node| {
                    !seal.thin && !contents.held.contains(node) && !store.has(node).unwrap_or(false)
                };
                contents.bulk.iter().find(absent).map_or(Ok(()), |node| {
                    Err(Error::damage(format!("seal {}: the store lacks {}", id.short(), node.digest)))
                })
            };
            errors.extend(audit().err());
        }
        let damage = errors.iter().map(Error::to_string).unique().collect();
        Ok(Inspection { objects, receipts: receipts.len(), seals: seals.len(), damage })
    }
}
