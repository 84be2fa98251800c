//! Warning that a result is reused though it was made under other packages, which no key covers.

use crate::Result;
use crate::bind::Job;
use crate::environment::changes;
use crate::environment::undeclared::{HOW_TO_DECLARE, Visible};
use crate::plan::Action;
use foldhash::HashMap;
use pipe_store::{Outcome, Packages, Store};
use std::path::Path;

#[derive(Default)]
pub(super) struct PackageWatch {
    /// What a task would see now, by its manifest's folder.
    visible: HashMap<String, String>,
    /// Once in a command is enough.
    has_warned: bool,
}

impl PackageWatch {
    pub fn reuse(&mut self, store: &Store, project: &Path, job: &Job, outcome: &Outcome) -> Result<()> {
        let task = &job.task;
        if self.has_warned || task.environment.is_some() || !matches!(task.action, Action::Run(_)) {
            return Ok(());
        }
        if !self.visible.contains_key(&task.folder) {
            self.visible.insert(task.folder.clone(), Visible::find(project, &task.folder).packages);
        }
        let now = &self.visible[&task.folder];
        if now.is_empty() && !outcome.saw_unkeyed {
            return Ok(());
        }
        // A receipt that was just taken from a remote is read from there.
        let Some(Packages::Found(then)) = store.receipt(job.key, outcome.receipt)?.packages else {
            return Ok(());
        };
        if then != *now
            && let Some(change) = changes(&then, now).first()
        {
            self.has_warned = true;
            tracing::warn!(
                "the result of {} is reused, though it was made under other packages ({change}); {HOW_TO_DECLARE}",
                task.name
            );
        }
        Ok(())
    }
}
