//! `pipe diff`: what differs between two seals.

use crate::bind::differences;
use crate::language::Value;
use crate::seal::Seal;
use crate::{Project, Result};
use indexmap::IndexMap;
use itertools::Itertools;
use pipe_store::Access;
use serde::Serialize;
use serde_json::json;

#[derive(Clone, Debug, Serialize)]
pub struct Change {
    pub name: String,
    /// Null where that seal has none.
    pub from: serde_json::Value,
    pub to: serde_json::Value,
}

#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    pub params: Vec<Change>,
    /// Sources and `files`.
    pub inputs: Vec<Change>,
    /// The values in the reports that the gates read.
    pub metrics: Vec<Change>,
    pub verdicts: Vec<Change>,
    /// For each task whose key differs, why.
    pub tasks: IndexMap<String, Vec<String>>,
}

type Facts = IndexMap<String, serde_json::Value>;

impl Project {
    pub fn diff(&self, from: &str, to: &str) -> Result<Comparison> {
        let (from, to) = (self.seal(Some(from), Access::Read)?, self.seal(Some(to), Access::Read)?);
        let changes = |facts: fn(&Seal) -> Result<Facts>| {
            let (from, to) = (facts(&from)?, facts(&to)?);
            let changed =
                from.keys().chain(to.keys()).unique().filter(|name| from.get(*name) != to.get(*name));
            Ok::<_, crate::Error>(
                changed
                    .map(|name| Change {
                        name: name.clone(),
                        from: json!(from.get(name)),
                        to: json!(to.get(name)),
                    })
                    .collect(),
            )
        };
        let parts = |seal: &Seal| -> IndexMap<String, _> {
            seal.plan
                .tasks
                .iter()
                .zip(&seal.receipts)
                .map(|(sealed, receipt)| (sealed.task.name.clone(), receipt.parts.clone()))
                .collect()
        };
        let (before, after) = (parts(&from), parts(&to));
        let tasks = before.keys().chain(after.keys()).unique().map(|name| {
            match (before.get(name), after.get(name)) {
                (Some(before), Some(after)) => (name.clone(), differences(&to.store, before, after, false)),
                (before, _) => {
                    (name.clone(), vec![if before.is_some() { "removed" } else { "added" }.to_owned()])
                }
            }
        });
        Ok(Comparison {
            params: changes(|seal| Ok(leaves("", &seal.params()?)))?,
            inputs: changes(inputs)?,
            metrics: changes(metrics)?,
            verdicts: changes(verdicts)?,
            tasks: tasks.filter(|(_, reasons)| !reasons.is_empty()).collect(),
        })
    }
}

fn leaves(name: &str, value: &Value) -> Facts {
    let mut facts = Facts::new();
    value.leaves(name, &mut |name, leaf| drop(facts.insert(name.to_owned(), leaf.to_json())));
    facts
}

fn inputs(seal: &Seal) -> Result<Facts> {
    let sources = seal.plan.named_roots();
    let files = seal.plan.tasks.iter().flat_map(|sealed| {
        sealed.files.iter().map(|(path, node)| (crate::paths::join(&sealed.task.folder, path), *node))
    });
    Ok(sources.chain(files).map(|(name, node)| (name, json!(node.digest))).collect())
}

fn metrics(seal: &Seal) -> Result<Facts> {
    let (mut facts, held) = (Facts::new(), seal.contents()?.held);
    for input in &seal.plan.own().inputs {
        for (path, link) in &input.items {
            let cell = path.rsplit('/').nth(1).filter(|_| input.gathered).map(|cell| format!("[{cell}]"));
            let node = Some(seal.node(link)?).filter(|node| !held.contains(node)).filter(|node| {
                !node.is_tree() && node.size <= pipe_store::SMALL && seal.store.open_object(node).is_ok()
            });
            if let Some(Ok(report)) =
                node.map(|node| seal.store.read(&node)).transpose()?.map(|bytes| Value::parse_json(&bytes))
            {
                facts.extend(leaves(&format!("{}{}", input.name, cell.unwrap_or_default()), &report));
            }
        }
    }
    Ok(facts)
}

fn verdicts(seal: &Seal) -> Result<Facts> {
    let own = [
        ("verdict".to_owned(), json!(seal.record.verdict)),
        ("registration".to_owned(), json!(seal.record.registration)),
    ];
    Ok(own
        .into_iter()
        .chain(
            seal.decision()?
                .gates
                .into_iter()
                .map(|gate| (format!("gates.{}", gate.name), json!(gate.verdict))),
        )
        .collect())
}
