//! `pipe du`, `pipe pin` and `pipe unpin`.

use super::shares::{Share, Unshared, sum, tally_once};
use crate::history::stage_of;
use crate::results::Shelf;
use crate::seal::Archive;
use crate::{Error, Project, Result, resumable};
use foldhash::HashSet;
use indexmap::IndexMap;
use pipe_store::{Access, Key, Node, Tally};
use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub struct Usage {
    #[serde(flatten)]
    pub total: Tally,
    /// The largest first. Bytes that several have count for the first of: a source, the stage that made them
    /// first, an input, code.
    pub shares: Vec<Share>,
    pub pins: Vec<Key>,
}

/// Each folder of the store that is no object's or record's, with its kind and name.
const FOLDERS: [(&str, &str, &str); 7] = [
    ("work", "work", "running or killed tasks"),
    ("failed", "work", "failed tasks"),
    ("tmp", "work", "temporary files"),
    ("slurm", "work", "Slurm's batches"),
    ("damaged", "other", "damaged files"),
    ("cache/environments", "environments", ""),
    ("cache", "cache", ""),
];

/// The nodes of each share, in the order in which shares take their objects.
fn owners(shelf: &Shelf) -> Result<IndexMap<(&'static str, String), HashSet<Node>>> {
    let (store, mut owners) = (&shelf.store, IndexMap::<_, HashSet<Node>>::new());
    let mut add =
        |kind, name: &str, node: Node| owners.entry((kind, name.to_owned())).or_default().insert(node);
    for (name, node) in shelf.records.iter().flat_map(|record| &record.end).flat_map(|end| &end.sources) {
        add("source", name, *node);
    }
    let archive = Archive::new(store.clone())?;
    for id in store.seals()? {
        let plan = archive.seal(id)?.plan;
        for (source, node) in plan.roots.iter().filter_map(|(origin, node)| Some((origin.source()?, node))) {
            add("source", &plan.sources[source].name, *node);
        }
    }
    let mut receipts = Vec::new();
    for (key, id) in store.receipts("")? {
        receipts.push(store.receipt(key, id)?);
    }
    receipts.sort_by(|a, b| a.started.cmp(&b.started));
    for receipt in &receipts {
        for node in receipt.outputs.values().chain(&receipt.log) {
            add("stage", stage_of(&receipt.task), *node);
        }
    }
    let given =
        receipts.iter().flat_map(|receipt| &receipt.parts).filter_map(|part| Some((&part.name, part.node?)));
    // No record names the sources of a run that was killed, or is of an earlier release.
    for (name, node) in given.clone().filter(|(name, _)| name.starts_with("input ")) {
        add("source", &format!("({name})"), node);
    }
    for (_, node) in given.filter(|(name, _)| name.starts_with("file ")) {
        add("code", "", node);
    }
    Ok(owners)
}

impl Project {
    /// What takes the space in the store.
    pub fn usage(&self) -> Result<Usage> {
        let shelf = Shelf::open(self, Access::Read)?;
        let (store, mut shares) = (&shelf.store, Vec::new());
        let mut unshared = Unshared::all(store)?;
        for ((kind, name), nodes) in owners(&shelf)? {
            shares.push(Share::new(kind, name, unshared.take(store, &nodes)?));
        }
        shares.push(Share::new("other", "seals' plans, and unused files", unshared.rest()));
        let folders = resumable::describe(&self.root, store, &shelf.records, &store.resumable()?);
        shares.extend(folders.iter().map(|folder| Share::of_resume_folder(store, folder)));
        // Work folders and views hold links to objects, which are counted above.
        let mut seen = HashSet::default();
        for counted in ["objects", "resume"] {
            tally_once(&store.root().join(counted), &mut seen);
        }
        for (folder, kind, name) in FOLDERS {
            shares.push(Share::new(kind, name, tally_once(&store.root().join(folder), &mut seen)));
        }
        shares.push(Share::new("records", "receipts, seals and runs", tally_once(store.root(), &mut seen)));
        shares.retain(|share| share.tally.files > 0);
        shares.sort_by_key(|share| std::cmp::Reverse(share.tally.bytes));
        Ok(Usage { total: sum(shares.iter().map(|share| share.tally)), shares, pins: store.pins()? })
    }

    /// Keeps a result, with its inputs and files, or a resume folder, through every `gc`. `name` is a task or
    /// the start of a key.
    pub fn pin(&self, name: &str) -> Result<Key> {
        let shelf = Shelf::open(self, Access::Write)?;
        let (store, key) = (&shelf.store, shelf.key(name)?);
        let outputs = store.outcome(key)?.map(|outcome| outcome.outputs);
        let mut is_here = outputs.is_some();
        for (_, node) in outputs.iter().flatten() {
            is_here &= store.has_whole(node)?;
        }
        if !is_here && !store.can_resume(key)? {
            let error =
                Error::usage(format!("`{name}` has neither outputs nor a resume folder in this store"));
            return Err(error.hint("run the task, or `pipe pull`"));
        }
        store.pin(key)?;
        Ok(key)
    }

    pub fn unpin(&self, name: &str) -> Result<Key> {
        let shelf = Shelf::open(self, Access::Write)?;
        let key = shelf.key(name)?;
        if !shelf.store.unpin(key)? {
            return Err(
                Error::usage(format!("{} is not pinned", key.short())).hint("`pipe du` lists the pins")
            );
        }
        Ok(key)
    }
}
