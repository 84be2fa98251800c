//! Sharing out this machine's CPUs, memory and GPUs.

use super::slurm::allocation;
use crate::plan::Resources;
use crate::platform::machine;
use crate::{Error, Result};
use bytesize::ByteSize;
use std::os::fd::OwnedFd;
use std::sync::LazyLock;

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
    /// Counted only if a task asks for one, since that may run a program.
    gpus: LazyLock<Vec<String>>,
    free_cpus: u32,
    free_memory: u64,
}

impl Leases {
    pub fn new(jobs: Option<u32>) -> Self {
        // Inside a Slurm job, only what it was granted.
        let cpus = jobs.unwrap_or_else(|| machine::cpus().min(allocation::cpus().unwrap_or(u32::MAX)));
        let memory = machine::memory().min(allocation::memory().unwrap_or(u64::MAX));
        Self { cpus, memory, gpus: LazyLock::new(machine::gpus), free_cpus: cpus, free_memory: memory }
    }

    /// `-j` only narrows a task: it may ask for as many CPUs as the machine has.
    pub fn admit(&self, asked: &Resources) -> Result<()> {
        let never = |asked: String, has: String, hint: &str| {
            Err(Error::usage(format!("it asks for {asked}, but this machine has {has}")).hint(hint))
        };
        if let Some(cpus) = asked.cpus.filter(|&cpus| cpus > self.cpus && cpus > machine::cpus()) {
            let hint = "lower `cpus` in `resources`, or raise `-j`";
            return never(format!("{cpus} CPUs"), machine::cpus().to_string(), hint);
        }
        if asked.memory > self.memory {
            let hint = "lower `memory` in `resources`";
            return never(
                format!("{} of memory", ByteSize(asked.memory)),
                ByteSize(self.memory).to_string(),
                hint,
            );
        }
        if asked.gpus > 0 && asked.gpus as usize > self.gpus.len() {
            let hint = "lower `gpus` in `resources`, or set CUDA_VISIBLE_DEVICES";
            return never(format!("{} GPUs", asked.gpus), self.gpus.len().to_string(), hint);
        }
        Ok(())
    }

    /// `None` while some of it is in use. Where there are `cards`, the lease has a GPU, and its first is one of them.
    pub fn take(&mut self, asked: &Resources, cards: &[String]) -> Option<Lease> {
        let cpus = asked.cpus.map_or(self.cpus, |cpus| cpus.min(self.cpus));
        let memory = asked.memory.min(self.memory);
        if cpus > self.free_cpus || memory > self.free_memory {
            return None;
        }
        let mut lease = Lease { cpus, memory, ..Lease::default() };
        let mut claim_one = |among: &[String]| {
            let (name, claim) = among.iter().find_map(|name| Some((name, machine::claim_gpu(name)?)))?;
            lease.gpus.push(name.clone());
            lease.claims.push(claim);
            Some(())
        };
        let mut held = 0;
        if !cards.is_empty() {
            claim_one(cards)?;
            held = 1;
        }
        while held < asked.gpus as usize && held < self.gpus.len() {
            claim_one(&self.gpus)?;
            held += 1;
        }
        self.free_cpus -= cpus;
        self.free_memory -= memory;
        Some(lease)
    }

    pub fn give_back(&mut self, lease: Lease) {
        self.free_cpus += lease.cpus;
        self.free_memory += lease.memory;
    }
}
