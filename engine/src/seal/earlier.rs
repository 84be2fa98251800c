//! What a store's seals and receipts show of earlier runs, though their outputs may be gone or in another store.

use super::record::{Record, Seen, basis};
use crate::Result;
use foldhash::{HashMap, HashSet};
use pipe_store::{Digest, Key, Ledger, ReceiptId, Store};

pub(super) struct Earlier {
    /// What the seals say had been seen, each with the [`basis`] of those that say so.
    stated: HashMap<Seen, HashSet<Digest>>,
    /// Every receipt that the store holds or a seal names.
    receipts: HashMap<Key, HashSet<ReceiptId>>,
}

impl Earlier {
    pub fn find(store: &Store) -> Result<Self> {
        let mut earlier = Self { stated: HashMap::default(), receipts: HashMap::default() };
        earlier.add(store.receipts("")?);
        for (_, record) in Record::all_in(store)? {
            let basis = basis(&record.receipts);
            for seen in record.seen {
                earlier.stated.entry(seen).or_default().insert(basis);
            }
            earlier.add(record.receipts);
        }
        Ok(earlier)
    }

    fn add(&mut self, receipts: Vec<(Key, ReceiptId)>) {
        for (key, id) in receipts {
            self.receipts.entry(key).or_default().insert(id);
        }
    }

    /// Whether a seal has answered this with yes. A store that imported that seal may have no other way to know.
    pub fn is_stated(&self, question: &Seen, receipts: &[(Key, ReceiptId)]) -> bool {
        self.stated.get(question).is_some_and(|bases| match question {
            // This one names a gate, whose values are the same only on the same results.
            Seen::Values { .. } => bases.contains(&basis(receipts)),
            _ => true,
        })
    }

    /// Whether another run of a key gave other outputs than `own`, or has lost its receipt. Retractions and
    /// shortcuts are left out, since they are disclosed as such.
    pub fn has_other_outputs(
        &self,
        store: &Store,
        ledger: &Ledger,
        key: Key,
        own: ReceiptId,
    ) -> Result<bool> {
        let remote: Vec<ReceiptId> = store.remote_receipts(key).collect();
        let all = self.receipts.get(&key).into_iter().flatten().chain(&remote);
        for &id in all.filter(|id| **id != own && ledger.result_retraction(**id).is_none()) {
            if !store.has_receipt(key, id) && !remote.contains(&id) {
                return Ok(true);
            }
            let other = store.receipt(key, id)?;
            if other.shortcuts.is_empty() && other.outputs != store.receipt(key, own)?.outputs {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
