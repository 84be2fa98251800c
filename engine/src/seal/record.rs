//! A seal's record, and finding and opening one.

use super::registration::{Disclosures, burned};
use super::{Decision, GateReport, Registration, Verdict};
use crate::bind::{Bound, Files, InPlace, follow};
use crate::execute::Job;
use crate::language::{Value, suggest};
use crate::plan::{Link, Origin, Source, Task};
use crate::{Error, Project, Result};
use pipe_store::{Access, Digest, Key, Ledger, Node, Receipt, ReceiptId, SealId, Store, Subject};
use serde::{Deserialize, Serialize};
use std::path::Path;
use std::sync::Arc;

pub(super) const FORMAT: u32 = 1;

/// What is hashed to a seal's id, and signed. It holds no time, host or absolute path of its own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    pub format: u32,
    pub pipeline: String,
    pub stage: String,
    pub verdict: Verdict,
    pub decision: Node,
    pub plan: Node,
    pub manifests: Vec<(String, Node)>,
    /// Beside the plan's tasks.
    pub receipts: Vec<(Key, ReceiptId)>,
    pub registration: Registration,
    pub definition: Option<Digest>,
    pub disclosures: Disclosures,
}

/// A seal's task and all upstream of it, each after those that it needs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SealedPlan {
    /// As Python's JSON.
    pub params: String,
    pub sources: Vec<Source>,
    pub roots: Vec<(Origin, Node)>,
    /// Each output that a source holds part of out: the source, the output, and its path there.
    pub held: Vec<(usize, Origin, String)>,
    pub tasks: Vec<SealedTask>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SealedTask {
    pub task: Arc<Task>,
    pub files: Files,
    pub probes: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct SealReport {
    pub stage: String,
    pub id: SealId,
    pub pipeline: String,
    pub verdict: Verdict,
    pub registration: Registration,
    pub definition: Option<Digest>,
    pub gates: Vec<GateReport>,
    pub notes: Vec<String>,
    pub disclosures: Disclosures,
    /// Why it does not pass whatever its verdict: it, its definition or a result under it was retracted.
    pub retracted: Option<String>,
}

impl SealReport {
    pub fn passes(&self) -> bool {
        self.verdict == Verdict::Pass && self.retracted.is_none()
    }
}

impl Record {
    /// Names the receipts that it rests on.
    pub fn basis(&self) -> Digest {
        let ids = itertools::sorted(self.receipts.iter().map(|(_, id)| id.to_string()));
        Digest::of(ids.collect::<String>().as_bytes())
    }

    pub fn report(&self, id: SealId, decision: Decision, ledger: &Ledger) -> SealReport {
        let basis = self.basis();
        let own = ledger
            .retraction(|subject| matches!(subject, Subject::Seal { basis: other, .. } if *other == basis));
        let result = || {
            ledger.retraction(|s| matches!(s, Subject::Result { key, receipt } if self.receipts.contains(&(*key, *receipt))))
        };
        let retracted = (own.map(|why| format!("this seal was retracted: {why}")))
            .or_else(|| Some(format!("its definition was retracted: {}", burned(ledger, self.definition?)?)))
            .or_else(|| Some(format!("a result that it rests on was retracted: {}", result()?)));
        let Self { pipeline, stage, verdict, registration, definition, disclosures, .. } = self.clone();
        SealReport {
            stage,
            id,
            pipeline,
            verdict,
            registration,
            definition,
            gates: decision.gates,
            notes: decision.notes,
            disclosures,
            retracted,
        }
    }
}

/// An open seal, in a store or unpacked from a bundle.
pub(crate) struct Seal {
    pub id: SealId,
    pub bytes: Vec<u8>,
    pub record: Record,
    pub plan: SealedPlan,
    /// Beside the plan's tasks.
    pub receipts: Vec<Receipt>,
    pub ledger: Ledger,
    /// Whether only its records and gate inputs are at hand.
    pub thin: bool,
    /// What an audit had to take on trust.
    pub notes: Vec<String>,
    pub store: Arc<Store>,
    /// The folder of `store`, where that is a bundle's.
    pub scratch: Option<tempfile::TempDir>,
}

impl Seal {
    pub fn load(store: Arc<Store>, id: SealId) -> Result<Self> {
        let unreadable =
            |error: serde_json::Error| Error::damage(format!("the seal {id} cannot be read: {error}"));
        let bytes = store.seal(id)?;
        let format =
            serde_json::from_slice::<serde_json::Value>(&bytes).map_err(unreadable)?["format"].as_u64();
        if format > Some(FORMAT.into()) {
            return Err(
                Error::usage(format!("the seal {id} has a newer format than {FORMAT}")).hint("upgrade pipe")
            );
        }
        let record: Record = serde_json::from_slice(&bytes).map_err(unreadable)?;
        let plan: SealedPlan = serde_json::from_slice(&store.read(&record.plan)?).map_err(unreadable)?;
        let ordered =
            plan.tasks.iter().enumerate().all(|(index, sealed)| sealed.task.needs().all(|need| need < index));
        if !ordered
            || plan.tasks.len() != record.receipts.len()
            || !plan.tasks.last().is_some_and(|last| last.task.is_seal())
        {
            return Err(Error::damage(format!("the plan of the seal {id} does not fit its receipts")));
        }
        let receipts =
            record.receipts.iter().map(|(key, id)| store.receipt(*key, *id)).collect::<Result<_, _>>()?;
        let (ledger, thin) = (store.ledger()?, store.is_forgotten(id));
        Ok(Self { id, bytes, record, plan, receipts, ledger, thin, notes: Vec::new(), store, scratch: None })
    }

    pub fn decision(&self) -> Result<Decision> {
        Decision::parse(&self.store.read(&self.record.decision)?)
    }

    pub fn report(&self) -> Result<SealReport> {
        Ok(self.record.report(self.id, self.decision()?, &self.ledger))
    }

    pub fn params(&self) -> Value {
        Value::parse_json(self.plan.params.as_bytes()).unwrap_or(Value::Null)
    }

    pub fn origin(&self, origin: &Origin) -> Result<Node> {
        let node = match origin {
            Origin::Output(task, name) => {
                self.receipts.get(*task).and_then(|receipt| receipt.outputs.get(name))
            }
            source => self.plan.roots.iter().find(|(other, _)| other == source).map(|(_, node)| node),
        };
        node.copied().ok_or_else(|| {
            Error::damage(format!("the plan of the seal {} names an input that it does not have", self.id))
        })
    }

    /// What a link gave when it was sealed.
    pub fn node(&self, link: &Link) -> Result<Node> {
        follow(&self.store, &self.plan.sources, self.origin(&link.origin)?, &link.steps)
    }

    /// A task, with the inputs that `node` gives, and the key that follows from them.
    pub fn job(&self, index: usize, project: &Path, node: &dyn Fn(&Link) -> Result<Node>) -> Result<Job> {
        let SealedTask { task, files, probes } = self.plan.tasks[index].clone();
        let bound = Bound {
            files,
            probes,
            inputs: task.staged().map(|(_, link)| node(link)).collect::<Result<_>>()?,
        };
        // A seal's own inputs are always stored.
        let place = |link| InPlace::of(project, &self.plan.sources, link).filter(|_| !task.is_seal());
        let in_place = task.staged().map(|(_, link)| place(link)).collect();
        Ok(Job { key: Key::of(&crate::bind::parts(&task, &bound)), task, bound, in_place })
    }
}

impl Project {
    /// The seals that a name means: an id, a unique prefix or a bundle. With none, those of the latest run.
    pub(crate) fn seals(&self, name: Option<&str>, access: Access) -> Result<Vec<Seal>> {
        if let Some(path) = name.map(Path::new).filter(|path| path.is_file()) {
            return Ok(vec![Seal::unpack(path)?]);
        }
        let store = if access == Access::Write { self.open_existing()? } else { self.open(access)? };
        let ids = match name {
            Some(name) => vec![find(&store, name)?],
            // A store that only pulled has had no run.
            None => match store.latest_seals(&self.root)? {
                latest if latest.is_empty() => {
                    Some(store.seals()?).filter(|all| all.len() == 1).unwrap_or_default()
                }
                latest => latest,
            },
        };
        if ids.is_empty() {
            return Err(Error::usage("no run of this project has sealed a decision")
                .hint("run a pipeline that has a seal, or name one that `pipe log` lists"));
        }
        ids.into_iter().map(|id| Seal::load(store.clone(), id)).collect()
    }

    /// As [`Project::seals`], where one is needed.
    pub(crate) fn seal(&self, name: Option<&str>, access: Access) -> Result<Seal> {
        let mut seals = self.seals(name, access)?;
        if seals.len() > 1 {
            let names: Vec<String> =
                seals.iter().map(|seal| format!("{} ({})", seal.id.short(), seal.record.stage)).collect();
            tracing::warn!("the latest run has several seals, and this takes the last: {}", names.join(", "));
        }
        seals.pop().ok_or_else(|| Error::usage("there is no such seal"))
    }
}

fn find(store: &Store, name: &str) -> Result<SealId> {
    let (all, prefix) = (store.seals()?, name.trim_start_matches("blake3:").to_lowercase());
    match all.iter().filter(|id| !prefix.is_empty() && id.hex().starts_with(&prefix)).collect::<Vec<_>>()[..]
    {
        [id] => Ok(*id),
        [] => Err(Error::usage(format!("`{name}` is neither a seal in this store nor a bundle"))
            .hint(suggest(name, all.iter().map(SealId::short)))),
        _ => Err(Error::usage(format!("several seals begin with `{name}`")).hint("give more digits")),
    }
}
