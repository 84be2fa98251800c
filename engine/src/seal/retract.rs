//! `pipe retract`.

use super::record::basis;
use super::{Archive, Identified, identify};
use crate::{Error, Project, Result};
use pipe_store::{Act, Key, Run, Shortcut, Store, Subject};

/// Fewer digits could be a slip, and a retraction is for good.
const DIGITS: usize = 4;

impl Project {
    /// Withdraws the result of a key, a seal or a definition. Gives its kind and whole id.
    pub fn retract(&self, id: &str, reason: &str) -> Result<(&'static str, String)> {
        if reason.trim().is_empty() {
            return Err(Error::usage("a retraction needs a reason"));
        }
        let archive = Archive::new(self.open_existing()?)?;
        let (store, index) = (&archive.store, &archive.index);
        let unknown = || {
            Error::usage(format!("`{id}` is not a key, seal or definition in this store"))
                .hint("`pipe log` and `pipe status --json` list them")
        };
        let found = identify(&archive, id, |_| true)?.ok_or_else(unknown)?;
        if id.trim_start_matches("blake3:").len() < DIGITS {
            return Err(Error::usage(format!("`{id}` is ambiguous")).hint("give more digits"));
        }
        let (kind, whole, subject, pipeline) = match found {
            Identified::Key(key) => {
                let receipt = store.outcome(key)?.ok_or_else(unknown)?.receipt;
                ("result", key.to_string(), Subject::Result { key, receipt }, pipeline_of(store, key)?)
            }
            Identified::Seal(id) => {
                let record = archive.seal(id)?.record;
                (
                    "seal",
                    id.to_string(),
                    Subject::Seal { id, basis: basis(&record.receipts) },
                    record.pipeline,
                )
            }
            Identified::Definition(definition) => {
                let freeze = index.whole().freezes(definition).find_map(|entry| index.ledger.get(entry));
                let pipeline = freeze.ok_or_else(unknown)?.pipeline.clone();
                ("definition", definition.to_string(), Subject::Definition(definition), pipeline)
            }
        };
        put_on_record(store, &pipeline, &subject, reason)?;
        if let Subject::Result { .. } = subject {
            retract_accepted_copies(store)?;
        }
        Ok((kind, whole))
    }
}

fn put_on_record(store: &Store, pipeline: &str, subject: &Subject, reason: &str) -> Result<()> {
    store.append::<Error>(pipeline, |ledger| {
        let act = Act::Retract { subject: subject.clone(), reason: reason.to_owned() };
        Ok(ledger.retraction(|other| other == subject).is_none().then_some(act))
    })?;
    Ok(())
}

/// Retracts each result that was accepted from one that is retracted, since it is the same bytes.
pub(crate) fn retract_accepted_copies(store: &Store) -> Result<()> {
    let ledger = store.ledger()?;
    if ledger.retraction(|subject| matches!(subject, Subject::Result { .. })).is_none() {
        return Ok(());
    }
    for key in store.keys()? {
        let Some(outcome) = store.outcome(key)? else { continue };
        let inherited = outcome.shortcuts.iter().find_map(|shortcut| match shortcut {
            Shortcut::Accepted { from, receipt, .. } => Some((from, ledger.result_retraction(*receipt)?)),
            Shortcut::Resumed { .. } => None,
        });
        if let Some((from, why)) = inherited.filter(|_| ledger.result_retraction(outcome.receipt).is_none()) {
            let reason = format!("it was accepted from {}, which was retracted: {why}", from.short());
            tracing::info!("retracting {} too: {reason}", key.short());
            let subject = Subject::Result { key, receipt: outcome.receipt };
            put_on_record(store, &pipeline_of(store, key)?, &subject, &reason)?;
        }
    }
    Ok(())
}

/// The pipeline whose latest run has a result.
fn pipeline_of(store: &Store, key: Key) -> Result<String> {
    let has_it = |run: &Run| run.tasks.iter().chain(&run.earlier).any(|(_, other)| *other == key);
    let found = store.runs()?.into_iter().find(|(_, run)| has_it(run));
    Ok(found.map(|(name, run)| run.pipeline.unwrap_or(name)).unwrap_or_default())
}
