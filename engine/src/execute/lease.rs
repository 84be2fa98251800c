//! Sharing out this machine's CPUs, memory and GPUs.

use crate::linux::machine;
use crate::plan::Resources;
use crate::{Error, Result};
use bytesize::ByteSize;
use std::os::fd::OwnedFd;

/// What a running task holds.
#[derive(Default)]
pub(crate) struct Lease {
    pub cpus: u32,
    pub memory: u64,
    pub gpus: Vec<String>,
    /// What keeps other runs off those GPUs.
    pub claims: Vec<OwnedFd>,
}

pub(super) struct Leases {
    cpus: u32,
    memory: u64,
    gpus: Vec<String>,
    free_cpus: u32,
    free_memory: u64,
}

impl Leases {
    pub fn new(jobs: Option<u32>) -> Self {
        let (cpus, memory) = (jobs.unwrap_or_else(machine::cpus), machine::memory());
        Self { cpus, memory, gpus: machine::gpus(), free_cpus: cpus, free_memory: memory }
    }

    /// `-j` only narrows a task: it may ask for as many CPUs as the machine has.
    pub fn admit(&self, asked: &Resources) -> Result<()> {
        let never = |asked: String, has: String, hint: &str| {
            Err(Error::usage(format!("it asks for {asked}, but this machine has {has}")).hint(hint))
        };
        match asked.cpus {
            Some(cpus) if cpus > self.cpus && cpus > machine::cpus() => never(
                format!("{cpus} CPUs"),
                machine::cpus().to_string(),
                "lower `cpus` in `resources`, or raise `-j`",
            ),
            _ if asked.memory > self.memory => never(
                format!("{} of memory", ByteSize(asked.memory)),
                ByteSize(self.memory).to_string(),
                "lower `memory` in `resources`",
            ),
            _ if asked.gpus as usize > self.gpus.len() => never(
                format!("{} GPUs", asked.gpus),
                self.gpus.len().to_string(),
                "lower `gpus` in `resources`, or set CUDA_VISIBLE_DEVICES",
            ),
            _ => Ok(()),
        }
    }

    pub fn take(&mut self, asked: &Resources, gpus: u32) -> Option<Lease> {
        let (cpus, memory) =
            (asked.cpus.map_or(self.cpus, |cpus| cpus.min(self.cpus)), asked.memory.min(self.memory));
        let wanted = self.gpus.len().min(gpus as usize);
        let left = (self.free_cpus.checked_sub(cpus)?, self.free_memory.checked_sub(memory)?);
        let claimed = self.gpus.iter().filter_map(|name| Some((name.clone(), machine::claim_gpu(name)?)));
        let (gpus, claims): (Vec<_>, Vec<_>) = claimed.take(wanted).unzip();
        (gpus.len() == wanted).then(|| {
            (self.free_cpus, self.free_memory) = left;
            Lease { cpus, memory, gpus, claims }
        })
    }

    pub fn give_back(&mut self, lease: Lease) {
        self.free_cpus += lease.cpus;
        self.free_memory += lease.memory;
    }
}
