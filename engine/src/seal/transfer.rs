//! `pipe export` and `pipe import`.

use super::{Archive, Checker, Depth, Export, SealReport, Trust, bundle};
use crate::{Project, Result, draft};
use foldhash::HashSet;
use itertools::Itertools;
use pipe_store::Access;
use std::path::Path;

impl Project {
    pub fn export(&self, name: Option<&str>, path: &Path, options: &Export) -> Result<SealReport> {
        draft::check_absent(path)?;
        let seal = self.seal(name, Access::Read)?;
        bundle::pack(self, &seal, path, options, false)?;
        seal.report()
    }

    /// Takes a bundle's seal into the store, and its receipts as results where their keys have none and they
    /// took no shortcut.
    pub fn import(&self, path: &Path, trust: &Trust) -> Result<SealReport> {
        let seal = bundle::unpack(&[path.to_owned()], None)?.remove(0);
        let checked = Checker::new(self).check(&seal, Depth::Whole)?;
        checked.notes.iter().for_each(|note| tracing::warn!("seal {}: {note}", seal.id.short()));
        trust.accept(&seal)?;
        let (store, contents) = (self.open(Access::Write)?, seal.contents()?);
        store.adopt_lines(seal.index.ledger.lines().map(|(_, line)| line.clone()).collect(), path)?;
        let optional = contents.logs.iter().chain(&contents.package_lists);
        for node in contents.records.iter().chain(&contents.bulk).chain(optional) {
            if seal.store.has(node)? && !store.has(node)? {
                store.receive(node, &mut seal.store.open_object(node)?, path)?;
            }
        }
        for (whole, rest) in seal.holdouts()? {
            let mut trees = HashSet::default();
            rest.iter().try_for_each(|rest| seal.store.closure(rest, &mut trees))?;
            for tree in trees.iter().filter(|node| node.is_tree()) {
                store.plant(pipe_store::Tree::clone(&*seal.store.tree(tree)?));
            }
            store.hold(&whole, rest.as_ref())?;
        }
        store.withhold(checked.withheld)?;
        let ledger = store.ledger()?;
        for ((key, id), receipt) in seal.record.receipts.iter().zip(&seal.receipts).unique_by(|(id, _)| **id)
        {
            let in_use = receipt.shortcuts.is_empty()
                && crate::execute::stored_result(&store, &ledger, *key)?.is_none()
                && !crate::execute::is_retracted(&ledger, *id);
            store.add_receipt(*key, &seal.store.receipt_bytes(*key, *id)?, in_use)?;
        }
        store.commit()?;
        if !seal.thin {
            store.remember(seal.id)?;
        } else if !store.seal_path(seal.id).exists() {
            store.forget(seal.id)?;
        }
        store.put_seal(&seal.bytes)?;
        seal.store
            .signatures(seal.id)?
            .iter()
            .try_for_each(|pem| store.put_signature(seal.id, pem).map(drop))?;
        let latest = store.latest(&self.root)?;
        if !latest.has_run && latest.seals.is_empty() {
            store.put_latest_seals(&self.root, &[seal.id])?;
        }
        Archive::new(store)?.seal(seal.id)?.report()
    }
}
