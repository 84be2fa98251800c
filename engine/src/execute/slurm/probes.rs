//! A key holds what its probes gave in the driver, so a node must give the same before it runs the task.

use crate::bind::probe;
use crate::execute::drift::{self, Drift, run_probe};
use crate::execute::{Host, Job};
use crate::plan::Command;
use crate::platform::machine;
use crate::{Cause, Error, Result};
use foldhash::HashSet;
use itertools::Itertools;

/// On a node: the number of a probe whose output is not the one in the key, and an error that shows both.
pub fn first_to_differ(host: &Host, job: &Job, unchecked: &[String]) -> Result<Option<(usize, Error)>> {
    for (number, (command, keyed)) in job.task.probes.iter().zip(&job.bound.probes).enumerate() {
        let command = command.text();
        if unchecked.contains(&command) {
            continue;
        }
        let why = match run_probe(host, job, number) {
            Ok(output) if output == *keyed => continue,
            Ok(output) => {
                let mut lines = output.split('\n').zip_longest(keyed.split('\n')).map(|pair| pair.or("", ""));
                let (here, there) = lines.find(|(here, there)| here != there).unwrap_or_default();
                format!("the probe `{command}` prints `{here:.200}` there, but `{there:.200}` in the key")
            }
            Err(error) if error.cause() == Cause::Interrupted => return Err(error),
            Err(error) => error.to_string(),
        };
        let node = machine::host();
        let error = Error::failure(format!("node {node} differs from the machine where pipe runs: {why}"))
            .hint(
                "run pipe on a node of that kind, or declare an `environment`; \
             if the probes do not describe the machine, add --slurm-skip-probes",
            );
        return Ok(Some((number, error)));
    }
    Ok(None)
}

/// In the driver: which probes a node need not match. One whose output changes even here, as that of `date` does,
/// says nothing of a node.
pub struct Unchecked {
    skips_all: bool,
    commands: HashSet<String>,
    tried: HashSet<probe::Probe>,
}

impl Unchecked {
    pub fn new(skips_all: bool) -> Self {
        Self { skips_all, commands: HashSet::default(), tried: HashSet::default() }
    }

    pub fn commands(&self) -> Vec<String> {
        self.commands.iter().cloned().collect()
    }

    /// Tries each probe once in a run, so that a job rarely waits in the queue only to find this out.
    pub fn learn(&mut self, host: &Host, job: &Job) -> Result<()> {
        for (number, command) in job.task.probes.iter().enumerate() {
            if self.skips_all {
                self.commands.insert(command.text());
            } else if self.tried.insert(probe::Probe::of(&job.task, command)) {
                self.is_volatile(host, job, number)?;
            }
        }
        Ok(())
    }

    /// If so, later batches leave it unchecked. An error says that it has changed for good since the key was made.
    pub fn is_volatile(&mut self, host: &Host, job: &Job, number: usize) -> Result<bool> {
        let Some(command) = job.task.probes.get(number).map(Command::text) else { return Ok(false) };
        if !self.commands.contains(&command) {
            let Drift::Volatile = drift::measure(host, job, number)? else { return Ok(false) };
            tracing::warn!(
                "the output of the probe `{command}` changes at each call, so nodes are not checked against it"
            );
            self.commands.insert(command);
        }
        Ok(true)
    }
}
