//! Finding the pipeline in the ledger: which freezes are of it, or of its claims.

use super::definition::{Claim, Definer, Definition};
use super::format1::{self, OldDefinition};
use super::index::{LedgerIndex, claim_set};
use crate::bind::Binder;
use crate::plan::{Layout, Named, StageId};
use crate::{Error, Result};
use foldhash::HashSet;
use pipe_store::{Act, Digest, FrozenClaim, Ledger, Store};
use std::cell::OnceCell;
use std::rc::Rc;

/// It works out only what the ledger could have something to say of.
pub(crate) struct Registrar {
    pub index: Rc<LedgerIndex>,
    definer: Definer,
    old: OnceCell<Result<Option<OldDefinition>>>,
    definition: OnceCell<Result<Rc<Definition>>>,
}

/// A pipeline that is frozen, as it is or with the same claims.
pub(super) struct Frozen {
    pub definition: Digest,
    /// Its own digest.
    pub running: Digest,
    /// The frozen definitions with its claims.
    pub twins: HashSet<Digest>,
    /// The seals, and the stages and sources that their required gates rest on.
    pub claimed: HashSet<Named>,
    /// Whether the freeze vouches for no new result: see [`OldDefinition::partial`].
    pub partial: bool,
    pub retracted: bool,
}

impl Registrar {
    pub fn new(ledger: Ledger) -> Self {
        Self::of(Rc::new(LedgerIndex::new(ledger)))
    }

    /// For another pipeline, with the same ledger.
    pub(super) fn anew(&self) -> Self {
        Self::of(self.index.clone())
    }

    fn of(index: Rc<LedgerIndex>) -> Self {
        Self { index, definer: Definer::default(), old: OnceCell::new(), definition: OnceCell::new() }
    }

    /// Takes in what others have added to the store's own chain.
    pub fn refresh(&mut self, store: &Store) -> Result<()> {
        if store.ledger_head(&self.index.ledger)? != self.index.ledger.head() {
            self.index = Rc::new(LedgerIndex::new(store.ledger()?));
        }
        Ok(())
    }

    pub(super) fn definition(&mut self, layout: &Layout, binder: &mut Binder) -> Result<Rc<Definition>> {
        self.definition.get_or_init(|| self.definer.definition(layout, binder).map(Rc::new)).clone()
    }

    /// The pipeline's definition of format 1, if that is frozen.
    pub(super) fn old(&self, layout: &Layout, binder: &mut Binder) -> Result<Option<OldDefinition>> {
        let index = &self.index;
        let find = || {
            // That format knew no stage whose results shape the plan.
            let is_newer = layout.stages.iter().any(|stage| stage.is_observed);
            if is_newer || !index.definitions().any(|definition| index.is_format_1(definition)) {
                return Ok(None);
            }
            Ok(Some(format1::define(layout, binder)?).filter(|old| index.is_format_1(old.digest)))
        };
        self.old.get_or_init(find).clone()
    }

    /// Fails if the ledger might have retracted the pipeline's definition, and that cannot be worked out.
    pub fn check_knowable(&mut self, layout: &Layout, binder: &mut Binder) -> Result<()> {
        let index = self.index.clone();
        let is_ours =
            |entry: Digest| index.ledger.get(entry).is_some_and(|line| line.pipeline == layout.pipeline.name);
        if index.retracted_definitions().any(|definition| index.whole().freezes(definition).any(is_ours)) {
            self.definition(layout, binder).map_err(unknowable)?;
        }
        Ok(())
    }

    /// A seal's claim, if any freeze could hold it.
    pub fn claim(
        &mut self,
        layout: &Layout,
        binder: &mut Binder,
        seal: StageId,
    ) -> Result<Option<Rc<Claim>>> {
        if !self.index.has_claims() {
            return Ok(None);
        }
        let claim = self.definer.claim(layout, binder, seal).map(Some);
        claim.or_else(|error| {
            self.do_without(error, |index, retracted| index.whole().claims(retracted).is_some())
        })
    }

    /// As [`Registrar::claim`], for a freeze of format 1.
    pub fn old_definition(&self, layout: &Layout, binder: &mut Binder) -> Result<Option<OldDefinition>> {
        self.old(layout, binder).or_else(|error| self.do_without(error, LedgerIndex::is_format_1))
    }

    /// Why a seal that was made now would be of a retracted definition, if it would.
    pub fn retraction(
        &mut self,
        layout: &Layout,
        binder: &mut Binder,
        seal: StageId,
    ) -> Result<Option<String>> {
        let index = self.index.clone();
        if index.retracted_definitions().next().is_none() {
            return Ok(None);
        } else if let Some(old) = self.old_definition(layout, binder)?
            && let Some(why) = index.definition_retraction(old.digest)
        {
            return Ok(Some(why.to_owned()));
        }
        let Some(claim) = self.claim(layout, binder, seal)? else { return Ok(None) };
        let view = index.whole();
        // One freeze of the claim that still stands is enough.
        let reasons: Option<Vec<&str>> = view
            .holders(claim.frozen.digest)
            .map(|(_, holder)| index.definition_retraction(holder))
            .collect();
        Ok(reasons.and_then(|reasons| reasons.first().map(|why| why.to_string())))
    }

    /// A part of a pipeline may run while a source of another part is away, and then counts as not frozen.
    /// That is safe only if no retracted definition `could_be` its own.
    fn do_without<T>(
        &self,
        error: Error,
        could_be: impl Fn(&LedgerIndex, Digest) -> bool,
    ) -> Result<Option<T>> {
        if self.index.retracted_definitions().any(|retracted| could_be(&self.index, retracted)) {
            return Err(unknowable(error));
        }
        tracing::warn!("a freeze may go unrecognised, since the definition cannot be computed: {error}");
        Ok(None)
    }

    pub(super) fn frozen(&mut self, layout: &Layout, binder: &mut Binder) -> Result<Option<Frozen>> {
        if self.index.definitions().next().is_none() {
            return Ok(None);
        }
        let (own, old, index) =
            (self.definition(layout, binder)?, self.old(layout, binder)?, self.index.clone());
        let (view, claims) = (index.whole(), claim_set(&frozen_claims(&own)));
        let holders =
            claims.first().into_iter().flat_map(|claim| view.holders(*claim)).map(|(_, holder)| holder);
        let is_twin =
            |other: &Digest| view.claims(*other).is_some_and(|(_, theirs)| claim_set(theirs) == claims);
        let twins: Vec<Digest> = holders.filter(is_twin).collect();
        let exact = view.freezes(own.digest).next().map(|_| own.digest);
        let (definition, running, partial) = match (old, exact.or(twins.first().copied())) {
            (Some(old), _) if !old.partial => (old.digest, old.digest, false),
            (_, Some(definition)) => (definition, own.digest, false),
            (Some(old), None) => (old.digest, own.digest, true),
            (None, None) => return Ok(None),
        };
        let upstream = own.claims.iter().flat_map(|(_, claim)| claim.upstream.iter().copied());
        let claimed = upstream.chain(own.claims.iter().map(|(seal, _)| Named::Stage(*seal))).collect();
        let twins = twins.into_iter().chain([definition]).chain(old.map(|old| old.digest)).collect();
        let retracted = index.definition_retraction(definition).is_some();
        Ok(Some(Frozen { definition, running, twins, claimed, partial, retracted }))
    }

    /// Puts the definition and its claims on record, unless they are already.
    pub fn freeze(&mut self, store: &Store, layout: &Layout, binder: &mut Binder) -> Result<Digest> {
        let own = self.definition(layout, binder)?;
        // A freeze of format 1 keeps its digest, and gains its claims.
        let definition =
            self.old(layout, binder)?.filter(|old| !old.partial).map_or(own.digest, |old| old.digest);
        let claims = frozen_claims(&own);
        store.append(&layout.pipeline.name, |ledger| {
            let index = LedgerIndex::new(ledger.clone());
            let retracted =
                index.definition_retraction(definition).or(index.claims_retraction(&claim_set(&claims)));
            if let Some(reason) = retracted {
                let error = Error::refused(format!("this definition was permanently retracted: {reason}"));
                return Err(error.hint(
                    "freeze one that differs in a required gate, or in something that one depends on",
                ));
            }
            let is_new = index.whole().claims(definition).is_none();
            let stages = (definition == own.digest).then_some(own.stages);
            Ok(is_new.then(|| Act::Freeze { definition, claims: Some(claims.clone()), stages }))
        })?;
        Ok(definition)
    }
}

fn frozen_claims(definition: &Definition) -> Vec<FrozenClaim> {
    definition.claims.iter().map(|(_, claim)| claim.frozen.clone()).collect()
}

fn unknowable(error: Error) -> Error {
    error.about("a definition was retracted, and this one cannot be computed to compare")
}
