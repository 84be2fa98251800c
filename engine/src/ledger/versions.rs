//! Which version of a built-in a name with no `@` means: the newest, unless the pipeline was frozen with another.
//!
//! Otherwise an upgrade would cost a claim its registration, and strand a holdout that it has opened.

use super::Registrar;
use crate::bind::Binder;
use crate::plan::{Layout, Versions};
use crate::{Project, Request, Result};
use itertools::Itertools;
use pipe_store::Access;

/// How much of a pipeline the ledger holds. More is greater.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct OnRecord {
    is_whole: bool,
    claims: usize,
}

impl Project {
    /// Reads the manifests from disk, with the versions under which most of them is frozen; of equals, the newest.
    pub(crate) fn layout(&self, request: &Request) -> Result<Layout> {
        let load = |versions: Versions| Layout::load(self, &request.file, &request.overrides, versions);
        let newest = load(Versions::default())?;
        let corrected = newest.corrected_builtins();
        if corrected.is_empty() {
            return Ok(newest);
        }
        let store = self.open(Access::Read)?;
        let registrar = Registrar::new(store.ledger()?);
        if registrar.index.definitions().next().is_none() {
            return Ok(newest);
        }
        let mut binder = Binder::new(&newest, store)?;
        // Where the definition cannot be worked out, as when a source is away, whatever needs it says so.
        let mut on_record =
            |layout: &Layout| OnRecord::of(registrar.anew(), layout, &mut binder).unwrap_or_default();
        let (mut most, mut chosen) = (on_record(&newest), newest);
        let each = |name: &'static str| {
            self.builtins.versions(name).into_iter().map(move |version| (name.to_owned(), version))
        };
        for versions in corrected.into_iter().map(each).multi_cartesian_product().skip(1) {
            if most.is_whole {
                break;
            }
            let older = load(versions.into_iter().collect())?;
            let frozen = on_record(&older);
            if frozen > most {
                (most, chosen) = (frozen, older);
            }
        }
        Ok(chosen)
    }
}

impl OnRecord {
    fn of(mut registrar: Registrar, layout: &Layout, binder: &mut Binder) -> Result<Self> {
        let (definition, old) = (registrar.definition(layout, binder)?, registrar.old(layout, binder)?);
        let view = registrar.index.whole();
        let frozen =
            definition.claims.iter().filter(|(_, claim)| view.holders(claim.frozen.digest).next().is_some());
        Ok(Self {
            is_whole: old.is_some() || view.freezes(definition.digest).next().is_some(),
            claims: frozen.count(),
        })
    }
}
