//! `pipe gc` and `pipe fsck`.

use crate::environment::{Cache, PART};
use crate::ledger::check_is_whole;
use crate::ledger::seen::{given, is_decision};
use crate::seal::{Archive, Checker, Depth};
use crate::{Cause, Error, Project, Result};
use foldhash::HashSet;
use itertools::Itertools;
use pipe_store::{Access, Key, Node, Tally};
use serde::Serialize;

#[derive(Clone, Debug, Default)]
pub struct Collect {
    /// Also drops outputs that no seal and no latest run needs.
    pub unused: bool,
    /// Seals whose bulk is to go.
    pub forget: Vec<String>,
    pub dry_run: bool,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Inspection {
    pub objects: Tally,
    pub receipts: usize,
    pub seals: usize,
    pub damage: Vec<String>,
}

impl Project {
    /// Gives what was dropped. It waits until no other command uses the store.
    pub fn collect(&self, options: &Collect) -> Result<Tally> {
        let forget: Vec<_> = options
            .forget
            .iter()
            .map(|name| self.seal(Some(name), Access::Read).map(|seal| seal.id))
            .try_collect()?;
        let store = if options.dry_run { self.open(Access::Read)? } else { self.open_existing()? };
        if store.access() == Access::Write {
            store.exclude_others()?;
        }
        let archive = Archive::new(store.clone())?;
        let mut live = HashSet::<Node>::default();
        let mut current: HashSet<Key> = store.noted_keys()?.into_iter().collect();
        for (_, run) in store.runs()? {
            current.extend(run.tasks.iter().map(|(_, key)| *key).chain(run.complete.into_iter().flatten()));
            run.sources.iter().try_for_each(|node| store.closure(node, &mut live))?;
        }
        let (mut kept, mut freed) = (HashSet::default(), HashSet::default());
        for id in store.seals()? {
            let seal = archive.seal(id)?;
            let (contents, keys) = (seal.contents()?, seal.receipts.iter().map(|receipt| receipt.key));
            live.extend(contents.records);
            if seal.thin || forget.contains(&id) {
                freed.extend(keys);
            } else {
                kept.extend(keys);
                live.extend(contents.bulk.into_iter().chain(contents.logs));
            }
        }
        // What has been held out, read or made is told by trees, so those stay. Each set is its own, since
        // `closure` passes over a tree that is there already.
        let (mut known, mut results) = (HashSet::default(), HashSet::default());
        let held = store.holdouts()?.into_iter().flat_map(|(whole, rest)| [Some(whole), rest]).flatten();
        held.chain(store.noted_reads()?).try_for_each(|node| store.closure(&node, &mut known))?;
        let mut environments = HashSet::default();
        for (key, id) in store.receipts("")? {
            let receipt = store.receipt(key, id)?;
            if current.contains(&key) {
                let parts = receipt.parts.iter().filter(|part| part.name == PART);
                environments.extend(parts.map(|part| part.text.clone()));
            }
            receipt
                .outputs
                .values()
                .chain(given(&receipt))
                .try_for_each(|node| store.closure(node, &mut known))?;
            live.extend(receipt.package_list());
            let in_use = store.outcome(key)?.is_some_and(|outcome| outcome.receipt == id)
                && !crate::execute::is_retracted(&archive.index.ledger, id);
            if is_decision(&receipt) {
                // Whether a later gate is preregistered turns on what these held and read.
                live.extend(receipt.outputs.values().chain(given(&receipt)));
            }
            if in_use
                && (current.contains(&key) || kept.contains(&key) || !options.unused && !freed.contains(&key))
            {
                let named = receipt.outputs.values().chain(&receipt.log).chain(given(&receipt));
                named.into_iter().try_for_each(|node| store.closure(node, &mut results))?;
            }
        }
        live.extend(known.into_iter().filter(Node::is_tree).chain(results));
        if !options.dry_run {
            forget.into_iter().try_for_each(|id| store.forget(id))?;
        }
        let is_dry = store.access() != Access::Write;
        let built =
            Cache::new(self, store.clone()).collect(environments.iter().map(String::as_str), is_dry)?;
        let objects = store.sweep(&live, is_dry)?;
        Ok(Tally { files: objects.files + built.files, bytes: objects.bytes + built.bytes })
    }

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
