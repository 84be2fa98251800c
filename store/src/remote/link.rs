//! A store's view of a remote: what the remote lists, and reading through to it what the store lacks.

use super::{Remote, each, fanned};
use crate::{Access, AtPath, Digest, Error, Key, Line, ReceiptId, Result, SealId, Store};
use std::collections::{BTreeMap, BTreeSet};

type Receipts = Vec<(Key, ReceiptId)>;

/// Told the bytes moved so far, and the bytes to move.
pub type Meter<'a> = &'a dyn Fn(u64, u64);

pub(crate) struct Link {
    pub(super) remote: Remote,
    pub(super) receipts: BTreeSet<(Key, ReceiptId)>,
    /// The names in `seals`, `signatures`, `holdouts`, `withheld` and `ledgers`, by folder.
    listed: BTreeMap<&'static str, BTreeSet<String>>,
    /// The ledger entries that the store lacked.
    pub(crate) lines: Vec<Line>,
    /// Where fetched objects go if the store may not change.
    pub(crate) cache: Option<(Box<Store>, tempfile::TempDir)>,
}

impl Link {
    pub(crate) fn names(&self, folder: &str) -> impl Iterator<Item = &String> {
        self.listed.get(folder).into_iter().flatten()
    }

    pub(crate) fn lists(&self, folder: &str, name: &str) -> bool {
        self.listed.get(folder).is_some_and(|names| names.contains(name))
    }

    pub(crate) fn record(&self, folder: &str, name: &str) -> Result<Option<Vec<u8>>> {
        let fetch = || self.remote.runtime.block_on(self.remote.record(&format!("{folder}/{name}")));
        self.lists(folder, name).then(fetch).transpose()
    }

    pub(crate) fn receipt(&self, key: Key, id: ReceiptId) -> Result<Option<Vec<u8>>> {
        let fetch = || self.remote.runtime.block_on(self.remote.record(&receipt_name(key, id)));
        self.receipts.contains(&(key, id)).then(fetch).transpose()
    }
}

pub(super) fn receipt_name(key: Key, id: ReceiptId) -> String {
    fanned("receipts", &format!("{}.{}", key.hex(), id.hex()))
}

impl Store {
    /// From here on, what this store lacks is read from `remote`. A store that may change takes the remote's
    /// ledger entries now, so that retractions come before any result.
    pub fn attach(&mut self, remote: Remote) -> Result<()> {
        let known = self.ledger()?;
        let (listed, receipts, lines) = remote.runtime.block_on(async {
            // In the reverse of a push's order, so that all that a listed record needs is listed too.
            let mut listed = BTreeMap::<_, BTreeSet<String>>::new();
            for folder in ["signatures", "seals", "receipts", "holdouts", "withheld", "ledgers"] {
                listed.insert(
                    folder,
                    remote
                        .list(folder)
                        .await?
                        .into_iter()
                        .map(|(name, _)| name)
                        .filter(|name| is_record(name))
                        .collect(),
                );
            }
            let pair = |name: &String| {
                name.split_once('.').and_then(|(key, id)| Key::from_hex(key).zip(ReceiptId::from_hex(id)))
            };
            let receipts = listed.remove("receipts").iter().flatten().filter_map(pair).collect();
            let mut lines = BTreeMap::new();
            let mut wanted: Vec<Digest> =
                listed["ledgers"].iter().filter_map(|name| Digest::from_hex(name)).collect();
            while !wanted.is_empty() {
                wanted.retain(|id| known.get(*id).is_none() && !lines.contains_key(id));
                let fetched = each(wanted, 32, |id| remote.line(id)).await?;
                wanted = fetched.iter().filter_map(|line| line.previous).collect();
                lines.extend(fetched.into_iter().map(|line| (line.id(), line)));
            }
            Ok::<_, Error>((listed, receipts, lines.into_values().collect::<Vec<_>>()))
        })?;
        let cache = if self.access == Access::Write {
            self.adopt_lines(lines.clone(), &remote.place("ledgers"))?;
            None
        } else {
            let parent = std::env::temp_dir();
            let folder = crate::temporary_folder(&parent, "pipe-remote").at("write in", &parent)?;
            Some((Box::new(Store::open(folder.path(), Access::Write)?), folder))
        };
        self.link = Some(Link { remote, receipts, listed, lines, cache });
        Ok(())
    }

    /// The remote's receipts of a key, the lowest id first.
    pub fn remote_receipts(&self, key: Key) -> impl Iterator<Item = ReceiptId> {
        let range = (key, ReceiptId::from_hex(&"0".repeat(64)).expect("64 digits"))..;
        let from_there = self.link.iter().flat_map(move |link| link.receipts.range(range.clone()));
        from_there.take_while(move |(other, _)| *other == key).map(|&(_, id)| id)
    }

    /// Takes in the remote's receipts, as no key's result yet, then its seals and signatures. Gives the
    /// receipts and the seals that are new here, or were damaged.
    pub fn pull_records(&self) -> Result<(Receipts, Vec<SealId>)> {
        let Some(link) = &self.link else { return Ok(Default::default()) };
        let new: Vec<_> =
            link.receipts.iter().copied().filter(|&(key, id)| !self.has_receipt(key, id)).collect();
        let take = async |&(key, id): &(Key, ReceiptId)| {
            self.add_receipt(key, &link.remote.record(&receipt_name(key, id)).await?, false)
        };
        link.remote.runtime.block_on(each(&new, 32, &take))?;
        self.mark_withheld(link.names("withheld").filter_map(|name| Digest::from_hex(name)))?;
        self.commit()?;
        let mut seals = Vec::new();
        for folder in ["holdouts", "seals", "signatures"] {
            for name in link.names(folder) {
                if !self.has_sound_record(folder, name)?
                    && let Some(bytes) = link.record(folder, name)?
                {
                    self.publish(&self.path(&[folder, name]), &bytes, true)?;
                    seals.extend(SealId::from_hex(name).filter(|_| folder == "seals"));
                }
            }
        }
        link.remote.runtime.block_on(self.take_history(&link.remote))?;
        Ok((new, seals))
    }
}

/// Whether a name is one that pipe gives. Other programs leave files of their own in folders and buckets.
fn is_record(name: &str) -> bool {
    name.split('.').all(|hex| Digest::from_hex(hex).is_some())
}

impl Remote {
    async fn line(&self, id: Digest) -> Result<Line> {
        let name = format!("ledgers/{}", id.hex());
        let missing =
            || Error::damaged(self.place(&name), "a later ledger entry refers to it, but it is missing");
        let line = Line::from_bytes(&self.get(&name).await?.ok_or_else(missing)?, &self.place(&name))?;
        if line.id() == id {
            Ok(line)
        } else {
            Err(Error::damaged(self.place(&name), "its contents do not match its hash"))
        }
    }
}
