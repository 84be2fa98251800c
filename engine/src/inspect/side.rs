//! One side of a diff: what a seal or a result rests on, and what it gave.

use crate::Result;
use crate::history::{Described, stage_of};
use crate::language::Value;
use crate::paths::join;
use crate::results::{Held, Shelf};
use crate::seal::Seal;
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use itertools::Itertools;
use pipe_store::{Entry, Key, Node, Part, Receipt, SMALL, Store};
use serde_json::json;
use std::sync::Arc;

pub(super) type Facts = IndexMap<String, serde_json::Value>;

pub(super) struct Side {
    pub store: Arc<Store>,
    pub params: Facts,
    pub inputs: Facts,
    pub metrics: Facts,
    pub verdicts: Facts,
    /// By task.
    pub parts: IndexMap<String, Vec<Part>>,
    /// Each file among the tasks' `files`, by its path.
    pub files: HashMap<String, Node>,
    /// At least those of `files` that are held out.
    pub held: HashSet<Node>,
}

fn leaves(name: &str, value: &Value) -> Facts {
    let mut facts = Facts::new();
    value.leaves(name, &mut |name, leaf| drop(facts.insert(name.to_owned(), leaf.to_json())));
    facts
}

/// The values in a file, if it is at hand and is JSON.
fn values(store: &Store, name: &str, node: &Node) -> Result<Facts> {
    if node.is_tree() || node.size > SMALL || store.open_object(node).is_err() {
        return Ok(Facts::new());
    }
    Ok(Value::parse_json(&store.read(node)?).map(|value| leaves(name, &value)).unwrap_or_default())
}

/// A folder whose listing is not here stands for its files.
fn each_file(store: &Store, entries: impl Iterator<Item = (String, Node)>) -> HashMap<String, Node> {
    let mut files = HashMap::default();
    for (path, node) in entries.unique() {
        for (inside, entry) in store.list(&node).unwrap_or_else(|_| vec![(String::new(), Entry::Node(node))])
        {
            if let Entry::Node(file) = entry {
                files
                    .entry(if inside.is_empty() { path.clone() } else { join(&path, &inside) })
                    .or_insert(file);
            }
        }
    }
    files
}

/// The nodes of the parts of one kind, after their names.
fn parts_of<'a>(receipt: &'a Receipt, kind: &'a str) -> impl Iterator<Item = (String, Node)> {
    receipt.parts.iter().filter_map(move |part| Some((part.name.strip_prefix(kind)?.to_owned(), part.node?)))
}

impl Side {
    pub fn of_seal(seal: &Seal) -> Result<Self> {
        let (held, mut metrics) = (seal.contents()?.held, Facts::new());
        for input in &seal.plan.own().inputs {
            for (path, link) in &input.items {
                let cell = path.rsplit('/').nth(1).filter(|_| input.gathered).map(|cell| format!("[{cell}]"));
                let (name, node) = (format!("{}{}", input.name, cell.unwrap_or_default()), seal.node(link)?);
                if !held.contains(&node) {
                    metrics.extend(values(&seal.store, &name, &node)?);
                }
            }
        }
        let mut verdicts = Facts::from([
            ("verdict".to_owned(), json!(seal.record.verdict)),
            ("registration".to_owned(), json!(seal.record.registration)),
        ]);
        let gates = seal.decision()?.gates;
        verdicts.extend(gates.iter().map(|gate| (format!("gates.{}", gate.name), json!(gate.verdict))));
        let files = seal.plan.tasks.iter().flat_map(|sealed| {
            sealed.files.iter().map(|(path, node)| (join(&sealed.task.folder, path), *node))
        });
        let tasks = seal.plan.tasks.iter().zip(&seal.receipts);
        Ok(Self {
            store: seal.store.clone(),
            params: leaves("", &seal.params()?),
            inputs: seal
                .plan
                .named_roots()
                .chain(files.clone())
                .map(|(name, node)| (name, json!(node.digest)))
                .collect(),
            metrics,
            verdicts,
            parts: tasks.map(|(sealed, receipt)| (sealed.task.name.clone(), receipt.parts.clone())).collect(),
            files: each_file(&seal.store, files),
            held,
        })
    }

    /// The two are compared as one task, whatever their names.
    pub fn of_results(shelf: &Shelf, from: &str, to: &str) -> Result<(Self, Self)> {
        let (from, to) = (shelf.receipt(from)?, shelf.receipt(to)?);
        let name =
            if from.task == to.task { to.task.clone() } else { format!("{} → {}", from.task, to.task) };
        let described =
            shelf.records.iter().flat_map(|record| &record.tasks).map(|task| (task.key, task)).collect();
        let held = Held::find(&shelf.store, &shelf.records)?;
        let side = |receipt| Self::of_result(&shelf.store, &described, &held, &name, receipt);
        Ok((side(&from)?, side(&to)?))
    }

    fn of_result(
        store: &Arc<Store>,
        described: &HashMap<Key, &Described>,
        held: &Held,
        name: &str,
        receipt: &Receipt,
    ) -> Result<Self> {
        let upstream = upstream(store, described, receipt.key)?;
        let params = match described.get(&receipt.key) {
            Some(task) => Value::parse_json(task.params.as_bytes()).unwrap_or(Value::Null),
            None => Value::from_leaves(&receipt.params),
        };
        let mut params = leaves("", &params);
        params.shift_remove("");
        let mut metrics = Facts::new();
        for (output, node) in receipt.outputs.iter().filter(|(_, node)| !held.has(node)) {
            metrics.extend(values(store, output, node)?);
        }
        let mut inputs = Facts::new();
        for (input, nodes) in &parts_of(receipt, "input ").chunk_by(|(input, _)| input.clone()) {
            let digests = nodes.map(|(_, node)| node.digest).collect_vec();
            inputs.insert(input, if let [only] = digests[..] { json!(only) } else { json!(digests) });
        }
        inputs.extend(parts_of(receipt, "file ").map(|(path, node)| (path, json!(node.digest))));
        // So that one cell of a stage is compared with another.
        let cells = upstream.iter().map(|receipt| stage_of(&receipt.task)).counts();
        let label = |task: &str| if cells[stage_of(task)] == 1 { stage_of(task) } else { task }.to_owned();
        let mut parts: IndexMap<_, _> =
            upstream.iter().rev().map(|it| (label(&it.task), it.parts.clone())).collect();
        parts.insert(name.to_owned(), receipt.parts.clone());
        let files =
            each_file(store, [receipt].into_iter().chain(&upstream).flat_map(|it| parts_of(it, "file ")));
        Ok(Self {
            store: store.clone(),
            params,
            inputs,
            metrics,
            verdicts: Facts::new(),
            parts,
            held: files.values().filter(|file| held.has(file)).copied().collect(),
            files,
        })
    }
}

/// The results that a key's task read, and those that they read, as far as the records of runs tell.
fn upstream(store: &Store, described: &HashMap<Key, &Described>, key: Key) -> Result<Vec<Receipt>> {
    let (mut ahead, mut seen, mut receipts) = (vec![key], HashSet::default(), Vec::new());
    while let Some(key) = ahead.pop() {
        for &need in
            described.get(&key).iter().flat_map(|task| &task.needs).filter(|need| seen.insert(**need))
        {
            ahead.push(need);
            receipts.extend(
                store.outcome(need)?.map(|outcome| store.receipt(need, outcome.receipt)).transpose()?,
            );
        }
    }
    Ok(receipts)
}
