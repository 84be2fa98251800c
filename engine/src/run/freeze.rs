//! `pipe freeze`.

use super::held::held;
use crate::bind::Binder;
use crate::ledger::{Registrar, warn_of_unmatched_patterns};
use crate::plan::{Location, Plan, Source};
use crate::{Event, Observer, Project, Request, Result};
use pipe_store::{Access, Digest};

impl Project {
    /// Records the pipeline's definition, unless it is on record already.
    pub fn freeze(&self, request: &Request, observe: Observer) -> Result<Digest> {
        let layout = Plan::resolve(self, request)?.layout;
        layout.warnings.iter().for_each(|warning| observe(Event::Warning(warning)));
        warn_of_unmatched_patterns(&layout, observe)?;
        let is_made = |source: &Source| !source.holdout.is_empty() && source.place == Location::Stage;
        if layout.sources.iter().any(is_made) {
            // It warns of a pattern that matches nothing in the results so far. Other faults are a run's to report.
            if let Ok(mut walk) = self.look(request, Access::Inspect, &|_| {}) {
                while walk.next().is_some() {}
                held(&walk, observe)?;
            }
        }
        let store = self.open(Access::Write)?;
        let mut binder = Binder::new(&layout, store.clone())?;
        let definition = Registrar::new(store.ledger()?).freeze(&store, &layout, &mut binder)?;
        binder.save();
        for source in layout.sources.iter().filter(|source| !source.holdout.is_empty()) {
            tracing::info!(
                "a holdout opens once, so first try the whole pipeline on other data: \
                 `pipe run {} --rehearse {}.holdout=REF`",
                request.file.display(),
                source.name
            );
        }
        Ok(definition)
    }
}
