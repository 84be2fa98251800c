//! What the ledger means: definitions and their claims, freezes, the uses of holdouts, and what had been seen.

mod coverage;
mod definition;
mod format1;
mod holdouts;
mod index;
mod patterns;
mod registrar;
pub(crate) mod seen;
mod versions;

pub(crate) use coverage::Coverage;
pub(crate) use definition::{Claim, Definer, definition_digest};
pub(crate) use format1::OldDefinition;
pub(crate) use holdouts::{Context, Holdouts, Permit, Reach};
pub(crate) use index::{LedgerIndex, Opening, View, file_names};
pub(crate) use patterns::{warn_of_unmatched_in, warn_of_unmatched_patterns};
pub(crate) use registrar::Registrar;

use crate::{Error, Result};
use pipe_store::Store;

/// Fails if a receipt names a ledger entry that is gone.
pub(crate) fn check_is_whole(store: &Store) -> Result<()> {
    let receipts = store.receipts("")?;
    // Read second, so that it has every entry that those receipts could name.
    let ledger = store.ledger()?;
    for (key, id) in receipts {
        if let Some(entry) = store.receipt(key, id)?.ledger.filter(|entry| ledger.get(*entry).is_none()) {
            return Err(Error::damage(format!(
                "the ledger entry {entry} is missing, though the receipt {id} names it"
            ))
            .hint("restore the store's `ledger` folder from a backup, or `pipe pull` from a remote that has the entry"));
        }
    }
    Ok(())
}
