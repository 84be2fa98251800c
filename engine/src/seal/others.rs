//! How many results a searching stage has beyond those that a seal holds. A new `seed` would hide a whole search.

use super::disclosures::Searched;
use super::plan::SealedPlan;
use super::record::{Record, basis};
use crate::Result;
use crate::bind::is_summary;
use crate::history::stage_of;
use crate::plan::{Layout, Task};
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use pipe_store::{Digest, Key, Receipt, Store};
use rayon::prelude::*;

/// What the store held when it was first asked. The rest of a run adds only results that its seals hold.
pub(super) struct Others {
    results: Vec<Tried>,
    /// What the store's seals disclose, by the receipts that they rest on.
    disclosed: HashMap<Digest, Vec<Searched>>,
}

struct Tried {
    key: Key,
    stage: String,
    /// The names of its values as a trial, and of its outputs, sorted.
    names: Vec<String>,
}

fn tried(receipt: Receipt) -> Option<Tried> {
    let names = receipt.parts.iter().map(|part| &part.name);
    let names = names.filter(|name| name.starts_with("trial ") || name.starts_with("output "));
    let stage = stage_of(&receipt.task).to_owned();
    (!is_summary(&receipt)).then(|| Tried {
        key: receipt.key,
        stage,
        names: names.cloned().sorted().collect(),
    })
}

fn names(trial: &Task) -> Vec<String> {
    let values = trial.trial.iter().flat_map(|trial| &trial.values).map(|(name, _)| format!("trial {name}"));
    values.chain(trial.outputs.iter().map(|output| format!("output {}", output.name))).sorted().collect()
}

impl Others {
    pub fn find(store: &Store) -> Result<Self> {
        let results = store.receipts("")?.into_par_iter().map(|(key, id)| store.receipt(key, id).map(tried));
        let results = results.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect();
        let mut disclosed = HashMap::<Digest, Vec<Searched>>::default();
        for id in store.seals()? {
            // A seal that cannot be read is `fsck`'s to report.
            let Some(record) = store.seal(id).ok().and_then(|bytes| Record::parse(&bytes).ok()) else {
                continue;
            };
            disclosed.entry(basis(&record.receipts)).or_default().extend(record.disclosures.searches);
        }
        Ok(Self { results, disclosed })
    }

    /// Fills in `other_results`. It counts those of the stage's name, and those of a name that is gone and a like search.
    pub fn disclose(&self, layout: &Layout, plan: &SealedPlan, record: &mut Record) {
        let held: HashSet<Key> = record.receipts.iter().map(|(key, _)| *key).collect();
        let earlier = self.disclosed.get(&basis(&record.receipts));
        for searched in &mut record.disclosures.searches {
            let mut tasks = plan.tasks.iter().map(|sealed| &sealed.task);
            let own = tasks
                .find(|task| task.stage == searched.stage && task.trial.is_some())
                .map(|task| names(task));
            let is_other = |result: &&Tried| {
                let was_renamed =
                    || Some(&result.names) == own.as_ref() && layout.find(&result.stage).is_none();
                !held.contains(&result.key) && (result.stage == searched.stage || was_renamed())
            };
            let here = self.results.iter().filter(is_other).unique_by(|result| result.key).count();
            // A store that imported the seal has none of the others, and must not forget them.
            let known = earlier.into_iter().flatten().filter(|known| known.stage == searched.stage);
            searched.other_results = known.map(|known| known.other_results).fold(here, usize::max);
        }
    }
}
