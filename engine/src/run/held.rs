//! The holdouts that lie inside outputs and downloads, which `outputs/` must not show.

use super::walk::Walk;
use crate::bind::without;
use crate::ledger::warn_of_unmatched_in;
use crate::plan::{Hold, Location, Origin, SourceId};
use crate::{Observer, Result};
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use pipe_store::{Node, Store};

/// An output or download with a holdout in it.
pub(super) struct Held {
    pub whole: Node,
    pub rest: Node,
}

/// Each stored origin that has a holdout in it. It warns of patterns that match nothing there.
pub(super) fn held(walk: &Walk, observe: Observer) -> Result<IndexMap<Origin, Held>> {
    let (store, layout) = (&walk.store, &walk.plan.layout);
    let fetched = layout.sources.iter_enumerated();
    let fetched = fetched
        .filter(|(_, source)| !source.holdout.is_empty() && matches!(source.place, Location::Git { .. }));
    let fetched =
        fetched.map(|(source, _)| Hold { source, origin: Origin::Source(source), within: String::new() });
    let (mut held, mut parts) = (IndexMap::<Origin, Held>::new(), IndexMap::<SourceId, Vec<Node>>::new());
    for Hold { source, origin, within } in walk.plan.resolver().all_holds().cloned().chain(fetched) {
        let whole = match &origin {
            Origin::Output(task, name) => {
                walk.states().finished(*task).and_then(|done| done.outcome.output(name))
            }
            fetched => walk.binder.roots.get(fetched).copied(),
        };
        let Some(whole) = whole else { continue };
        let held = held.entry(origin).or_insert(Held { whole, rest: whole });
        held.rest = without(store, &held.rest, &within, &layout.sources[source].held_out()?)?;
        let part = if within.is_empty() { Some(whole) } else { store.part(&whole, &within)? };
        parts.entry(source).or_default().extend(part);
    }
    held.retain(|_, held| held.whole != held.rest);
    for (source, parts) in parts {
        warn_of_unmatched_in(store, layout, &layout.sources[source], &parts, observe)?;
    }
    Ok(held)
}

/// What is left of an output that another pipeline, or this one with other sources, has held something out of.
pub(super) struct HeldBefore(HashMap<Node, Node>);

impl HeldBefore {
    pub fn read(store: &Store) -> Result<Self> {
        Ok(Self(store.holdouts()?.into_iter().filter_map(|(whole, rest)| Some((whole, rest?))).collect()))
    }

    pub fn shown(&self, store: &Store, output: Node) -> Result<Node> {
        let Some(rest) = self.0.get(&output) else { return Ok(output) };
        // The rest of a `path` source is no part of its holdout, of which a task may write a copy.
        let paths: HashSet<String> = store.list(&output)?.into_iter().map(|(path, _)| path).collect();
        let is_part = store.list(rest)?.iter().all(|(path, _)| paths.contains(path));
        Ok(if is_part { *rest } else { output })
    }
}
