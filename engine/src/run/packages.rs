//! Warning that a result is reused though it was made under other packages, which no key covers.

use crate::Result;
use crate::bind::Job;
use crate::environment::changes;
use crate::environment::undeclared::{HOW_TO_DECLARE, Visible};
use foldhash::HashMap;
use pipe_store::{Digest, Outcome, Store};
use std::path::Path;

/// The packages that a task would see now.
struct Present {
    list: String,
    /// The digests of the lists that do not differ from it.
    same: Vec<Digest>,
}

#[derive(Default)]
pub(super) struct PackageWatch {
    /// By a manifest's folder.
    present: HashMap<String, Present>,
    /// Once in a command is enough.
    has_warned: bool,
}

impl PackageWatch {
    pub fn reuse(&mut self, store: &Store, project: &Path, job: &Job, outcome: &Outcome) -> Result<()> {
        let Some(digest) = outcome.packages.filter(|_| !self.has_warned) else { return Ok(()) };
        let task = &job.task;
        let now = self.present.entry(task.folder.clone()).or_insert_with(|| {
            let list = Visible::find(project, &task.folder).packages;
            Present { same: vec![Digest::of(list.as_bytes())], list }
        });
        if now.same.contains(&digest) {
            return Ok(());
        }
        // A receipt that was just taken from a remote is read from there.
        let change = match store.found_packages(&store.receipt(job.key, outcome.receipt)?)? {
            Some(then) => changes(&then, &now.list).into_iter().next(),
            None => Some("their list is not in this store".to_owned()),
        };
        let Some(change) = change else {
            now.same.push(digest);
            return Ok(());
        };
        self.has_warned = true;
        tracing::warn!(
            "the result of {} is reused, though it was made under other packages ({change}); {HOW_TO_DECLARE}",
            task.name
        );
        Ok(())
    }
}
