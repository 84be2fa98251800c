//! Where a walk finds results, and what it does on reaching a seal.

use super::report::Rehearsed;
use super::states::States;
use crate::bind::Job;
use crate::execute::stored_result;
use crate::judge::{Decision, Verdict};
use crate::ledger::Context;
use crate::plan::{TaskId, Vertex};
use crate::seal::{Assembler, Finished};
use crate::{Error, Result, SealReport};
use foldhash::HashMap;
use pipe_store::{Key, Ledger, Outcome, Store};

pub(super) enum Results {
    /// The store's, and those of this run, which may not be committed yet.
    Stored { fresh: HashMap<Key, Outcome> },
    /// Only those that some seals name, by task.
    Sealed(HashMap<String, (Key, Outcome)>),
}

impl Results {
    pub fn stored() -> Self {
        Self::Stored { fresh: HashMap::default() }
    }

    pub fn find(&self, store: &Store, ledger: &Ledger, job: &Job) -> Result<Option<Outcome>> {
        match self {
            Self::Stored { fresh } => match fresh.get(&job.key) {
                Some(outcome) => Ok(Some(outcome.clone())),
                None => stored_result(store, ledger, job.key),
            },
            Self::Sealed(named) => Ok(named
                .get(&job.task.name)
                .filter(|(key, _)| *key == job.key)
                .map(|(_, outcome)| outcome.clone())),
        }
    }

    pub fn add(&mut self, finished: &Finished) {
        if let (Self::Stored { fresh }, true) = (self, finished.ran) {
            fresh.insert(finished.key, finished.outcome.clone());
        }
    }

    /// Whether this run executed a key.
    pub fn is_fresh(&self, key: Key) -> bool {
        matches!(self, Self::Stored { fresh } if fresh.contains_key(&key))
    }
}

pub(super) enum Sealing {
    Assemble(Box<Assembler>, Vec<SealReport>),
    /// The gates are shown, and nothing is sealed.
    Rehearse(Vec<Rehearsed>),
    /// The seals are there already, and the checker's to vouch for.
    Given,
}

impl Sealing {
    /// Takes in a seal's decision. Says whether what comes after the seal may run.
    pub fn reach(
        &mut self,
        context: &mut Context,
        store: &Store,
        states: &States,
        id: TaskId,
        own: &Finished,
    ) -> Result<bool> {
        let decision = || {
            let node =
                own.outcome.output("decision").ok_or_else(|| Error::damage("its receipt has no decision"))?;
            Decision::parse(&store.read(&node)?)
        };
        match self {
            Self::Assemble(assembler, reports) => {
                let finished = |task| if task == id { Some(own) } else { states.finished(task) };
                let report = assembler.assemble(context, id, &finished)?;
                let passes = report.passes();
                reports.push(report);
                Ok(passes)
            }
            Self::Rehearse(rehearsed) => {
                let Decision { verdict, gates, notes, .. } = decision()?;
                rehearsed.push(Rehearsed {
                    stage: context.plan.name(Vertex::Task(id)),
                    verdict,
                    gates,
                    notes,
                });
                Ok(false)
            }
            Self::Given => Ok(decision()?.verdict == Verdict::Pass),
        }
    }

    pub fn seals(&self) -> &[SealReport] {
        if let Self::Assemble(_, reports) = self { reports } else { &[] }
    }

    pub fn rehearsed(&self) -> &[Rehearsed] {
        if let Self::Rehearse(rehearsed) = self { rehearsed } else { &[] }
    }
}
