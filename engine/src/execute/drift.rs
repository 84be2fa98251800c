//! Noticing that a probe no longer prints what a task's key holds, as when a tool is upgraded during a long run.

use super::{Host, Job};
use crate::bind::probe::{self, Probe};
use crate::{Cause, Error, Result};
use foldhash::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// A probe is not run again sooner than this, nor sooner than [`RESTS`] times as long as it takes.
const SHORTEST_REST: Duration = Duration::from_secs(2);
const RESTS: u32 = 20;
/// Long enough for `date` to print something else.
const TICK: Duration = Duration::from_millis(1100);

pub(super) enum Drift {
    None,
    /// It prints something new at each call, so it describes no machine or tool.
    Volatile,
}

pub(super) fn run_probe(host: &Host, job: &Job, number: usize) -> Result<String> {
    let built = host.built(job)?;
    let within = job.environment.as_deref().zip(built.as_deref());
    probe::run(&job.task, &job.task.probes[number], &host.project.join(&job.task.folder), within)
}

/// Runs one of a job's probes again. An error says that it has changed for good, or now fails twice: the task would
/// be stored under a key that does not describe it.
pub(super) fn measure(host: &Host, job: &Job, number: usize) -> Result<Drift> {
    let run = || match run_probe(host, job, number) {
        Err(error) if error.cause() != Cause::Interrupted => run_probe(host, job, number),
        other => other,
    };
    let first = run()?;
    if job.bound.probes.get(number) == Some(&first) {
        return Ok(Drift::None);
    }
    for pause in [Duration::ZERO, TICK] {
        std::thread::sleep(pause);
        if run()? != first {
            return Ok(Drift::Volatile);
        }
    }
    let probe = job.task.probes[number].text();
    let error = Error::failure(format!("the output of the probe `{probe}` has changed since the run began"));
    Err(error.hint("run again, so that the task's key holds the new output"))
}

/// What is known of each probe, and until when.
pub(super) struct Drifts {
    first_due: Instant,
    known: Mutex<HashMap<Probe, Arc<Mutex<Known>>>>,
}

struct Known {
    drift: Result<Drift>,
    due: Instant,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Drifts {
    pub fn new() -> Self {
        Self { first_due: Instant::now() + SHORTEST_REST, known: Mutex::default() }
    }

    /// Fails if a job that is about to start has a probe that has changed.
    pub fn check(&self, host: &Host, job: &Job) -> Result<()> {
        for (number, command) in job.task.probes.iter().enumerate() {
            let unmeasured = || Arc::new(Mutex::new(Known { drift: Ok(Drift::None), due: self.first_due }));
            let known =
                lock(&self.known).entry(Probe::of(&job.task, command)).or_insert_with(unmeasured).clone();
            let (mut known, began) = (lock(&known), Instant::now());
            // A volatile one is measured again too: `pip freeze` is volatile only while packages are installed.
            if known.due <= began {
                let drift = measure(host, job, number);
                let slept = if matches!(drift, Ok(Drift::None)) { Duration::ZERO } else { TICK };
                let rest = (began.elapsed().saturating_sub(slept) * RESTS).max(SHORTEST_REST);
                *known = Known { drift, due: Instant::now() + rest };
            }
            if let Err(error) = &known.drift {
                return Err(error.clone());
            }
        }
        Ok(())
    }
}
