//! Finding a key's result, and giving it one.

use super::attempt::{Finished, attempt};
use super::{Host, Job, Lease};
use crate::platform::interrupt;
use crate::{Cause, Error, Result};
use pipe_store::{Access, Key, Ledger, Outcome, ReceiptId, Store, clear, remove};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

pub(crate) struct Performed {
    pub outcome: Outcome,
    /// False where another run recorded the result first.
    pub ran: bool,
}

pub(crate) fn is_retracted(ledger: &Ledger, id: ReceiptId) -> bool {
    ledger.result_retraction(id).is_some()
}

/// A key's result, here or on the remote. A store that may change adopts the remote's, less its bytes, unless
/// that took a shortcut.
pub(crate) fn stored_result(store: &Store, ledger: &Ledger, key: Key) -> Result<Option<Outcome>> {
    if let Some(outcome) = local_result(store, ledger, key)? {
        return Ok(Some(outcome));
    }
    let offered: Vec<ReceiptId> =
        store.remote_receipts(key).filter(|&id| !is_retracted(ledger, id)).collect();
    if offered.is_empty() {
        return Ok(None);
    }
    if let Some(outcome) = store.outcome(key)?.filter(|outcome| offered.contains(&outcome.receipt)) {
        return Ok(Some(outcome));
    }
    for id in offered {
        let bytes = store.receipt_bytes(key, id)?;
        let receipt = store.parse_receipt(key, id, &bytes)?;
        if receipt.shortcuts.is_empty() {
            if store.access() == Access::Write {
                store.add_receipt(key, &bytes, true)?;
            }
            return Ok(Some(receipt.outcome(id)));
        }
    }
    Ok(None)
}

/// A receipt that is in use and not retracted, with all of its outputs here.
pub(crate) fn local_result(store: &Store, ledger: &Ledger, key: Key) -> Result<Option<Outcome>> {
    let Some(outcome) = store.outcome(key)?.filter(|outcome| !is_retracted(ledger, outcome.receipt)) else {
        return Ok(None);
    };
    // Each is looked at, so that all damage is found at once.
    let mut whole = true;
    for (_, node) in &outcome.outputs {
        whole &= store.has_whole(node)?;
    }
    Ok(whole.then_some(outcome))
}

/// Executes a job whose key is locked, unless it has a result by now. Where it records a result, the
/// commit frees the lock. In every other case that is left to the caller.
pub(crate) fn perform(host: &Host, job: &Job, lease: &Lease) -> Result<Performed> {
    let store = &host.store;
    let began = Instant::now();
    if let Some(outcome) = stored_result(store, &host.ledger, job.key)? {
        return Ok(Performed { outcome, ran: false });
    }
    store.fetch(job.stored_inputs())?;
    // Here, so that a build is neither retried nor timed as the task is.
    host.built(job)?;
    check_probes(host, job)?;
    if let Some(from) = job.resume_from
        && let Some(aside) = store.resume_from(job.key, from)?
    {
        tracing::warn!(
            "{} had a resume folder, which is in {} until `pipe gc`",
            job.task.name,
            aside.display()
        );
    }
    if let Some(aside) = store.take_over_resume_folder(job.key)? {
        tracing::warn!(
            "{} starts over: you cannot read the checkpoints that another user left, which are in {} until their `pipe gc`",
            job.task.name,
            aside.display()
        );
    }
    let finished = attempt_with_retries(host, job, lease)?;
    if host.replay {
        let receipt = finished.take_in(store);
        store.discard_work(job.key);
        let _ = remove(&store.resume_folder(job.key));
        return Ok(Performed { outcome: receipt?.outcome(ReceiptId::of(&[])), ran: true });
    }
    let outcome = record(host, job, finished).map_err(|error| keep_unrecorded(store, job.key, error))?;
    let failed = store.failed_folder(job.key);
    if failed.exists() {
        let _ = clear(&failed);
        let _ = remove(&failed.with_extension("log"));
    }
    store.unlock_at_commit(job.key);
    // A failure keeps its checkpoints, for `--retry-failed`.
    if store.resume_folder(job.key).exists() && !outcome.failed {
        store.commit()?;
        let _ = store.discard_resume_folder(job.key);
    } else {
        commit_if_cheap(store, began)?;
    }
    Ok(Performed { outcome, ran: true })
}

fn check_probes(host: &Host, job: &Job) -> Result<()> {
    host.drifts.iter().filter(|_| !host.replay).try_for_each(|drifts| drifts.check(host, job))
}

fn attempt_with_retries(host: &Host, job: &Job, lease: &Lease) -> Result<Finished> {
    let task = &job.task;
    for retry in 1..=task.retries {
        match attempt(host, job, lease, false) {
            Err(error) if error.cause() == Cause::Failure && !interrupt::is_raised() => {
                let message = error.to_string();
                let why = message.lines().next().unwrap_or_default();
                tracing::warn!("{} failed ({why}); retry {retry} of {}", task.name, task.retries);
                check_probes(host, job)?;
            }
            other => return other,
        }
    }
    attempt(host, job, lease, task.may_fail && !host.driver_retries)
}

/// The work is done, and may have taken days, so it must not go with the store's temporary files.
fn keep_unrecorded(store: &Store, key: Key, error: Error) -> Error {
    let folder = store.keep_work(key);
    if !folder.exists() {
        return error;
    }
    let kept = format!("\nit had finished, and its outputs are kept in {}", folder.display());
    error.followed_by(&kept).hint("copy them elsewhere before `pipe gc` or the next run, which delete them")
}

fn record(host: &Host, job: &Job, finished: Finished) -> Result<Outcome> {
    let store = &host.store;
    let receipt = finished.take_in(store)?;
    let Some(earlier) = store.outcome(job.key)? else { return Ok(store.record(&receipt)?) };
    let same = earlier.failed == receipt.failed.is_some()
        && earlier.outputs.iter().all(|(name, node)| receipt.outputs.get(name) == Some(node));
    let verdict = if same { "the same bytes as before" } else { "bytes that differ from its earlier result" };
    tracing::info!("{} ran again, and gave {verdict}", job.task.name);
    // The seals that name the earlier receipt are whole again, and keep their ids.
    if same && earlier.shortcuts.is_empty() && !is_retracted(&host.ledger, earlier.receipt) {
        return Ok(earlier);
    }
    Ok(store.record(&receipt)?)
}

/// Commits before the dependents start, so that a kill loses no finished task, for as long as that
/// costs little beside the work. A flood of tiny tasks is committed in groups instead.
fn commit_if_cheap(store: &Store, task_began: Instant) -> Result<()> {
    const FREE_MICROSECONDS: u64 = 500_000;
    static SPENT: AtomicU64 = AtomicU64::new(0);
    if SPENT.load(Relaxed) < FREE_MICROSECONDS || task_began.elapsed().as_millis() > 200 {
        let clock = Instant::now();
        store.commit()?;
        SPENT.fetch_add(clock.elapsed().as_micros() as u64, Relaxed);
    }
    Ok(())
}
