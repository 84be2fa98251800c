//! Results that no run of this project has described: those of an old store, a bundle or a remote.
//!
//! One belongs to the stage that has its name and its outputs' names. Its lineage is told by the bytes it read.

use super::index::Facts;
use crate::history::{Described, stage_of};
use crate::language::{Value, suggest};
use crate::ledger::seen::given;
use crate::plan::{Layout, Plan, Versions, Vertex};
use crate::{Error, Overrides, Project, Result};
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use pipe_store::{Digest, Key, Node, Receipt, ReceiptId, Store};
use rayon::prelude::*;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

/// For each stage, the names of its outputs. `None` stands for any, where they turn on a run-time axis.
type Signatures = HashMap<String, HashSet<Option<BTreeSet<String>>>>;

/// The stages of a project's manifests, which are read only if they are asked about.
pub(super) struct Stages<'a> {
    project: &'a Project,
    store: &'a Store,
    only: Option<&'a Path>,
    signatures: Option<Signatures>,
}

impl<'a> Stages<'a> {
    pub fn new(project: &'a Project, store: &'a Store, only: Option<&'a Path>) -> Self {
        Self { project, store, only, signatures: None }
    }

    fn signatures(&mut self) -> Result<&Signatures> {
        if self.signatures.is_none() {
            let mut signatures = Signatures::default();
            let files = match self.only {
                Some(file) => vec![file.to_owned()],
                None => self.project.manifests_below(self.store.root()),
            };
            // Most TOML files are no manifests.
            let load = |file| Layout::load(self.project, file, &Overrides::default(), Versions::default());
            let plans = files.iter().filter_map(|file| Plan::new(load(file).ok()?, &[]).ok());
            plans.for_each(|plan| add_stages(&plan, &mut signatures));
            self.signatures = Some(signatures);
        }
        Ok(self.signatures.get_or_insert_default())
    }

    pub fn has(&mut self, task: &str, facts: &Facts) -> Result<bool> {
        let outputs = facts.outputs.iter().map(|output| output.name.clone()).collect();
        let known = self.signatures()?.get(stage_of(task));
        Ok(known.is_some_and(|known| known.contains(&Some(outputs)) || known.contains(&None)))
    }

    pub fn has_name(&mut self, stage: &str) -> Result<bool> {
        Ok(self.signatures()?.contains_key(stage))
    }

    pub fn check(&mut self, stage: &str) -> Result<()> {
        if self.has_name(stage)? {
            return Ok(());
        }
        let error = Error::usage(format!("this project has no stage `{stage}`, and no result of one"));
        Err(error.hint(suggest(stage, self.signatures()?.keys().sorted())))
    }
}

fn add_stages(plan: &Plan, signatures: &mut Signatures) {
    for stage in plan.layout.stages.indices() {
        let task = match plan.members(stage).next() {
            Some(Vertex::Task(id)) => plan.task(id),
            _ => None,
        };
        let outputs = match task {
            Some(task) => Some(task.outputs.iter().map(|output| output.name.clone()).collect()),
            None => {
                let declared = &plan.layout.declared(crate::plan::Named::Stage(stage)).item;
                let written = declared.entries("outputs").ok().filter(|_| declared.get("run").is_some());
                written.map(|fields| fields.iter().map(|field| field.name.clone()).collect())
            }
        };
        signatures.entry(plan.stage_name(Vertex::Axes(stage)).to_owned()).or_default().insert(outputs);
    }
}

/// A receipt's parts as text, less its axes and with what it read from other results in place of their bytes.
#[derive(Debug)]
pub(super) struct Recipe {
    text: String,
    needs: Vec<Arc<Recipe>>,
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric())
}

impl Recipe {
    /// Whether the two differ only where one has the word `ours` and the other `theirs`.
    pub fn is_same_but_for(&self, other: &Self, ours: &str, theirs: &str) -> bool {
        let between = |text: &str| text.replace(char::is_alphanumeric, "");
        let (mut ahead, mut seen) = (vec![(self, other)], HashSet::default());
        while let Some((a, b)) = ahead.pop() {
            if std::ptr::eq(a, b) || !seen.insert((std::ptr::from_ref(a), std::ptr::from_ref(b))) {
                continue;
            }
            let is_axis = |(x, y): (&str, &str)| x == y || words(ours).zip(words(theirs)).contains(&(x, y));
            let is_same =
                between(&a.text) == between(&b.text) && words(&a.text).zip(words(&b.text)).all(is_axis);
            if !is_same || a.needs.len() != b.needs.len() {
                return false;
            }
            ahead.extend(a.needs.iter().zip(&b.needs).map(|(a, b)| (&**a, &**b)));
        }
        true
    }
}

/// What a receipt hands down to those that read its outputs.
struct Maker {
    key: Key,
    params: BTreeMap<String, String>,
    recipe: Arc<Recipe>,
}

pub(super) fn describe(store: &Store, results: &[(Key, ReceiptId)]) -> Result<Vec<(Described, Arc<Recipe>)>> {
    let mut receipts: Vec<Receipt> =
        results.par_iter().map(|&(key, id)| store.receipt(key, id)).collect::<Result<_, _>>()?;
    // So that of several that gave the same bytes, a reader gets the last before itself.
    receipts.sort_by(|a, b| a.started.cmp(&b.started));
    let (mut makers, mut described) = (HashMap::<Node, Arc<Maker>>::default(), Vec::new());
    for receipt in receipts {
        let mut params: BTreeMap<String, String> = receipt.params.clone().into_iter().collect();
        let (mut text, mut needs, mut cell) = (String::new(), Vec::new(), Vec::new());
        let mut trial = Vec::new();
        for part in &receipt.parts {
            let maker =
                part.node.filter(|_| part.name.starts_with("input ")).and_then(|node| makers.get(&node));
            if let Some(axis) = part.name.strip_prefix("matrix ") {
                cell.push((axis, &part.text));
            } else if let Some(name) = part.name.strip_prefix("trial ") {
                trial.push((name, &part.text));
            } else {
                let node = part.node.filter(|_| maker.is_none());
                text += &format!("{} {} {node:?}\n", part.name, part.text);
            }
            needs.extend(maker.cloned());
        }
        for (name, value) in needs.iter().flat_map(|maker| &maker.params) {
            params.entry(name.clone()).or_insert_with(|| value.clone());
        }
        let recipe =
            Arc::new(Recipe { text, needs: needs.iter().map(|maker| maker.recipe.clone()).collect() });
        let task = Described {
            name: receipt.task.clone(),
            key: receipt.key,
            params: Value::from_leaves(&params).to_string(),
            matrix: Value::from_leaves(cell).to_string(),
            trial: (!trial.is_empty()).then(|| Value::from_leaves(trial).to_string()),
            is_summary: crate::bind::is_summary(&receipt),
            code: Digest::of(&[]),
            needs: needs.iter().map(|maker| maker.key).unique().collect(),
            data: None,
            after_holdout: false,
            after_shortcut: false,
            due: false,
        };
        described.push((task, recipe.clone()));
        let (maker, mut made) = (Arc::new(Maker { key: receipt.key, params, recipe }), HashSet::default());
        receipt.outputs.values().try_for_each(|node| store.closure(node, &mut made))?;
        // What it only passed on is still its first maker's, or a source's.
        given(&receipt).filter(|node| !makers.contains_key(node)).for_each(|node| _ = made.remove(node));
        makers.extend(made.into_iter().map(|node| (node, maker.clone())));
    }
    Ok(described)
}
