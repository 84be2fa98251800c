//! What a store had seen: before a freeze, and before a holdout was opened.
//!
//! Receipts, their trees and what decisions read are never dropped, so `gc` changes none of this.

use super::LedgerIndex;
use crate::Result;
use crate::judge::{Decision, is_digest};
use crate::language::Value;
use foldhash::{HashMap, HashSet};
use pipe_store::{Digest, Key, Node, Part, Receipt, Store};

pub(crate) fn is_decision(receipt: &Receipt) -> bool {
    receipt.parts.first().is_some_and(|part| part.name == "uses" && part.text.starts_with("seal@"))
}

/// The files and inputs that a task was given.
pub(crate) fn given(receipt: &Receipt) -> impl Iterator<Item = &Node> {
    receipt.parts.iter().filter_map(|part| part.node.as_ref())
}

/// Everything that any task was given, whether or not it finished.
pub(super) fn read_by_tasks(store: &Store) -> Result<HashSet<Digest>> {
    let mut nodes = HashSet::default();
    // First, since a run drops its notes once its receipts are there.
    store.noted_reads()?.iter().try_for_each(|node| store.closure(node, &mut nodes))?;
    for (key, id) in store.receipts("")? {
        given(&store.receipt(key, id)?).try_for_each(|node| store.closure(node, &mut nodes))?;
    }
    Ok(nodes.into_iter().map(|node| node.digest).collect())
}

/// What the store held before a freeze. A receipt from another chain counts as before.
pub(crate) struct Before {
    bytes: HashSet<Digest>,
    /// For each value, the numbers of the decisions that hold it, in order.
    decisions: HashMap<String, Vec<usize>>,
    /// The keys of the results since then that have probes, by [`but_probes`].
    probed: HashMap<Digest, HashSet<Key>>,
}

/// Names all of a key but what its probes printed. `None` if it has none.
fn but_probes(receipt: &Receipt) -> Option<Digest> {
    let is_probe = |part: &Part| part.name.starts_with("probe ");
    let parts =
        receipt.parts.iter().map(|part| (&part.name, (!is_probe(part)).then_some((&part.text, part.node))));
    let digest = || Digest::of(serde_json::json!(parts.collect::<Vec<_>>()).to_string().as_bytes());
    receipt.parts.iter().any(is_probe).then(digest)
}

/// Adds each number, text and boolean in a value.
pub(crate) fn leaves(value: &serde_json::Value, found: &mut HashSet<String>) {
    use serde_json::Value::{Array, Number, Object};
    match value {
        Array(items) => items.iter().for_each(|item| leaves(item, found)),
        Object(fields) => fields.values().for_each(|field| leaves(field, found)),
        Number(number) => drop(found.insert(format!("{:?}", number.as_f64()))),
        other => drop(found.insert(other.to_string())),
    }
}

impl Before {
    pub fn freeze(store: &Store, index: &LedgerIndex, freeze: Digest) -> Result<Self> {
        let (mut nodes, mut decisions) = (HashSet::default(), HashMap::<String, Vec<usize>>::default());
        let mut probed = HashMap::<Digest, HashSet<Key>>::default();
        for (number, (key, id)) in store.receipts("")?.into_iter().enumerate() {
            let receipt = store.receipt(key, id)?;
            if index.follows(receipt.ledger, freeze) {
                if let Some(name) = but_probes(&receipt) {
                    probed.entry(name).or_default().insert(key);
                }
                continue;
            }
            receipt
                .outputs
                .values()
                .chain(given(&receipt))
                .try_for_each(|node| store.closure(node, &mut nodes))?;
            for value in decided_on(store, &receipt)? {
                decisions.entry(value).or_default().push(number);
            }
        }
        Ok(Self { bytes: nodes.into_iter().map(|node| node.digest).collect(), decisions, probed })
    }

    pub fn has_bytes(&self, digest: Digest) -> bool {
        self.bytes.contains(&digest)
    }

    /// Whether the same task has run since the freeze with other output from its probes.
    pub fn has_other_probes(&self, receipt: &Receipt) -> bool {
        let keys = but_probes(receipt).and_then(|name| self.probed.get(&name));
        keys.is_some_and(|keys| keys.iter().any(|key| *key != receipt.key))
    }

    /// Whether one decision holds all of these [`leaves`].
    pub fn has_values(&self, values: &HashSet<String>) -> bool {
        let holders: Option<Vec<&Vec<usize>>> =
            values.iter().map(|value| self.decisions.get(value)).collect();
        let Some(holders) = holders else { return false };
        let Some(fewest) = holders.iter().min_by_key(|numbers| numbers.len()) else {
            return !self.decisions.is_empty();
        };
        fewest.iter().any(|number| holders.iter().all(|numbers| numbers.binary_search(number).is_ok()))
    }
}

/// The values that a decision holds. Where it has only a value's digest, all in its reports count too.
fn decided_on(store: &Store, receipt: &Receipt) -> Result<HashSet<String>> {
    let mut values = HashSet::default();
    let Some(decision) = receipt.outputs.get("decision").filter(|_| is_decision(receipt)) else {
        return Ok(values);
    };
    let gates = Decision::parse(&store.read(decision)?)?.gates;
    let read = || gates.iter().flat_map(|gate| gate.values.values());
    read().for_each(|value| leaves(value, &mut values));
    if read().any(is_digest) {
        for report in given(receipt).filter(|node| !node.is_tree() && node.size <= crate::judge::REPORT) {
            if store.has(report)?
                && let Ok(report) = Value::parse_json(&store.read(report)?)
            {
                leaves(&report.to_json(), &mut values);
            }
        }
    }
    Ok(values)
}
