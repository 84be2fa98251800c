//! `pipe check`: whether a pipeline is complete and its seals pass.

use super::status::statuses;
use super::{Standing, Status};
use crate::seal::Archive;
use crate::{Error, Observer, Project, Request, Result, SealReport, TaskShortcut, Trust};
use pipe_store::Access;
use serde::Serialize;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Check {
    pub tasks: Vec<Status>,
    pub seals: Vec<SealReport>,
    /// How the pipeline differs from a bundle's, beyond its tasks.
    pub differences: Vec<String>,
    /// What was taken on trust.
    pub notes: Vec<String>,
    /// The results that were accepted or resumed. [`Check::is_complete`] counts them as any other.
    pub shortcuts: Vec<TaskShortcut>,
}

impl Check {
    pub fn is_complete(&self) -> bool {
        self.differences.is_empty() && self.tasks.iter().all(|task| task.status == Standing::Done)
    }
}

impl Project {
    pub fn check(&self, request: &Request, trust: &Trust, observe: Observer) -> Result<Check> {
        let mut walk = self.look(request, Access::Inspect, observe)?;
        let tasks = statuses(&mut walk)?;
        let seals = walk.sealing.seals().to_vec();
        let check = Check { tasks, seals, shortcuts: walk.shortcuts(), ..Check::default() };
        if trust.signers.is_none() {
            return Ok(check);
        }
        trust.check_signers()?;
        if check.seals.is_empty() && check.is_complete() {
            return Err(Error::refused("--signers: there is no seal to be signed")
                .hint("check a stage with `uses = \"seal\"`"));
        }
        let archive = Archive::new(walk.store.clone())?;
        for seal in &check.seals {
            if !archive.store.has_seal(seal.id) {
                let error = Error::refused(format!(
                    "--signers: the seal `{}` has not been made, so nobody has signed it",
                    seal.stage
                ));
                return Err(error.hint("run the pipeline, then `pipe sign`"));
            }
            trust.accept(&archive.seal(seal.id)?)?;
        }
        Ok(check)
    }
}
