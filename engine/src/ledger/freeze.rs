//! `pipe freeze`.

use super::{Registrar, warn_of_unmatched_patterns};
use crate::bind::Binder;
use crate::plan::Plan;
use crate::{Event, Observer, Project, Request, Result};
use pipe_store::{Access, Digest};

impl Project {
    /// Records the pipeline's definition, unless it is on record already.
    pub fn freeze(&self, request: &Request, observe: Observer) -> Result<Digest> {
        let layout = Plan::resolve(self, &request.file, &request.overrides)?.layout;
        layout.warnings.iter().for_each(|warning| observe(Event::Warning(warning)));
        warn_of_unmatched_patterns(&layout, observe)?;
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
