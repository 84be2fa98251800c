//! How many results a searching stage has beyond those that a seal holds. A new `seed` would hide a whole search.

use super::disclosures::Searched;
use super::plan::{SealedPlan, SealedTask};
use super::record::{Record, basis};
use crate::Result;
use crate::bind::{Bound, is_summary, parts};
use crate::history::stage_of;
use crate::plan::{Layout, Task};
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use pipe_store::{Digest, Key, Part, Receipt, Store};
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
    work: Option<Digest>,
}

/// Names a trial's command and `files`. A key holds the command with its values filled in, so those that are text
/// are taken out, and all that could be part of a number. At worst that counts a result too many.
fn work(parts: &[Part]) -> Option<Digest> {
    let values = parts.iter().filter(|part| part.name.starts_with("trial ")).collect_vec();
    let command = parts.first().filter(|_| !values.is_empty())?;
    let texts = values.iter().filter_map(|part| serde_json::from_str::<String>(&part.text).ok());
    let mut command = texts.fold(command.text.clone(), |command, text| command.replace(&text, ""));
    command.retain(|c| !c.is_ascii_digit() && !".+-e".contains(c));
    let files =
        parts.iter().filter(|part| part.name.starts_with("file ")).map(|part| (&part.name, part.node));
    Some(Digest::of(serde_json::json!([command, files.collect_vec()]).to_string().as_bytes()))
}

fn work_of(SealedTask { task, files, .. }: &SealedTask) -> Option<Digest> {
    work(&parts(
        task,
        &Bound { files: files.clone(), probes: Vec::new(), inputs: Vec::new(), environment: None },
    ))
}

fn tried(receipt: Receipt) -> Option<Tried> {
    let names = receipt.parts.iter().map(|part| &part.name);
    let names = names.filter(|name| name.starts_with("trial ") || name.starts_with("output "));
    let stage = stage_of(&receipt.task).to_owned();
    (!is_summary(&receipt)).then(|| Tried {
        key: receipt.key,
        stage,
        names: names.cloned().sorted().collect(),
        work: work(&receipt.parts),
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
        for (_, record) in Record::all_in(store)? {
            disclosed.entry(basis(&record.receipts)).or_default().extend(record.disclosures.searches);
        }
        Ok(Self { results, disclosed })
    }

    /// Fills in `other_results`. It counts those of the stage's name, the trials with its command and `files`, and
    /// those of a name that is gone and a like search.
    pub fn disclose(&self, layout: &Layout, plan: &SealedPlan, record: &mut Record) {
        let held: HashSet<Key> = record.receipts.iter().map(|(key, _)| *key).collect();
        let earlier = self.disclosed.get(&basis(&record.receipts));
        for searched in &mut record.disclosures.searches {
            let mut tasks = plan.tasks.iter().map(|sealed| &sealed.task);
            let own = tasks
                .find(|task| task.stage == searched.stage && task.trial.is_some())
                .map(|task| names(task));
            let of_stage = plan.tasks.iter().filter(|sealed| sealed.task.stage == searched.stage);
            let works: HashSet<Digest> = of_stage.filter_map(work_of).collect();
            let is_other = |result: &&Tried| {
                let was_renamed =
                    || Some(&result.names) == own.as_ref() && layout.find(&result.stage).is_none();
                let was_copied = result.work.is_some_and(|work| works.contains(&work));
                !held.contains(&result.key) && (result.stage == searched.stage || was_copied || was_renamed())
            };
            let here = self.results.iter().filter(is_other).unique_by(|result| result.key).count();
            // A store that imported the seal has none of the others, and must not forget them.
            let known = earlier.into_iter().flatten().filter(|known| known.stage == searched.stage);
            searched.other_results = known.map(|known| known.other_results).fold(here, usize::max);
        }
    }
}
