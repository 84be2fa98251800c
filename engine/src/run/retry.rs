//! `pipe run --retry-failed`.

use super::walk::Turn;
use crate::{Error, Project, Request, Result};
use pipe_store::{Access, Act, Subject};

impl Project {
    /// Retracts each failure that `may_fail` made a result of, among the tasks whose keys can be known without
    /// a run. The next run tries them again, and its seals disclose that.
    pub fn retract_failures(&self, request: &Request) -> Result<()> {
        let mut walk = self.look(request, Access::Inspect, &|_| {})?;
        let mut failures = Vec::new();
        // Whatever else is wrong is the run's to report.
        while let Some((_, turn)) = walk.next() {
            if let Turn::Refused(id) = turn
                && let Some(finished) = walk.states().finished(id).filter(|finished| finished.outcome.failed)
            {
                failures.push(Subject::Result { key: finished.key, receipt: finished.outcome.receipt });
            }
        }
        let pipeline = walk.plan.layout.pipeline.name.clone();
        drop(walk);
        let store = self.open(Access::Write)?;
        for subject in failures {
            store.append::<Error>(&pipeline, |ledger| {
                let reason = "it failed, and was tried again with --retry-failed".to_owned();
                let act = Act::Retract { subject: subject.clone(), reason };
                Ok(ledger.retraction(|other| *other == subject).is_none().then_some(act))
            })?;
        }
        Ok(())
    }
}
