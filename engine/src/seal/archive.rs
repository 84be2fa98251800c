//! Opening seals, in a store or from bundles.

use super::plan::{SealedPlan, SealedTask};
use super::record::{Record, SealReport, StoredPlan};
use crate::bind::{Bound, Job, follow};
use crate::judge::Decision;
use crate::language::Value;
use crate::ledger::LedgerIndex;
use crate::plan::{Link, Origin, Source, SourceId, TaskId};
use crate::{Error, Result, stored};
use foldhash::HashMap;
use index_vec::IndexVec;
use pipe_store::{Digest, Node, Receipt, SealId, Store};
use serde::de::DeserializeOwned;
use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use tempfile::TempDir;

type Sources = Rc<IndexVec<SourceId, Source>>;

/// A store, with what its seals share read once.
pub(crate) struct Archive {
    pub store: Arc<Store>,
    pub index: Rc<LedgerIndex>,
    /// The folder of `store`, where that holds bundles. It goes with the last seal.
    scratch: Option<Rc<TempDir>>,
    sources: RefCell<HashMap<Node, Sources>>,
}

/// An open seal. Nothing that it states has been checked until a `Checker` has.
pub(crate) struct Seal {
    pub id: SealId,
    pub bytes: Vec<u8>,
    pub record: Record,
    pub plan: SealedPlan,
    pub receipts: IndexVec<TaskId, Receipt>,
    /// Whether only its records and gate inputs are at hand.
    pub thin: bool,
    pub store: Arc<Store>,
    pub index: Rc<LedgerIndex>,
    scratch: Option<Rc<TempDir>>,
}

pub(super) fn read_json<T: DeserializeOwned>(store: &Store, node: &Node, what: &str) -> Result<T> {
    serde_json::from_slice(&store.read(node)?)
        .map_err(|error| Error::damage(format!("{what} cannot be read: {error}")))
}

impl Archive {
    pub fn new(store: Arc<Store>) -> Result<Self> {
        let index = Rc::new(LedgerIndex::new(store.ledger()?));
        Ok(Self::with_index(store, index, None))
    }

    pub(super) fn with_index(store: Arc<Store>, index: Rc<LedgerIndex>, scratch: Option<TempDir>) -> Self {
        Self { store, index, scratch: scratch.map(Rc::new), sources: RefCell::default() }
    }

    pub fn seal(&self, id: SealId) -> Result<Seal> {
        let bytes = self.store.seal(id)?;
        self.open(id, bytes).map_err(|error| error.about(format!("seal {}", id.short())))
    }

    fn open(&self, id: SealId, bytes: Vec<u8>) -> Result<Seal> {
        let record = Record::parse(&bytes)?;
        let mut plan: StoredPlan = read_json(&self.store, &record.plan, "its plan")?;
        let sources = match (record.sources, plan.sources.take()) {
            (Some(node), None) => self.sources(node)?,
            (None, Some(sources)) => Rc::new(stored::each(sources).into()),
            _ => return Err(Error::damage("its plan is not of its format")),
        };
        let plan = plan.into_plan(record.format, sources)?;
        if plan.tasks.len() != record.receipts.len() {
            return Err(Error::damage("its plan does not fit its receipts"));
        }
        let receipts = record.receipts.iter().map(|(key, id)| self.store.receipt(*key, *id));
        Ok(Seal {
            id,
            bytes,
            receipts: receipts.collect::<Result<_, _>>()?,
            record,
            plan,
            thin: self.store.is_forgotten(id),
            store: self.store.clone(),
            index: self.index.clone(),
            scratch: self.scratch.clone(),
        })
    }

    fn sources(&self, node: Node) -> Result<Sources> {
        if let Some(sources) = self.sources.borrow().get(&node) {
            return Ok(sources.clone());
        }
        let sources: Vec<stored::Source> = read_json(&self.store, &node, "its sources")?;
        let sources: Sources = Rc::new(stored::each(sources).into());
        self.sources.borrow_mut().insert(node, sources.clone());
        Ok(sources)
    }
}

impl Seal {
    pub fn is_from_bundle(&self) -> bool {
        self.scratch.is_some()
    }

    pub fn decision(&self) -> Result<Decision> {
        Decision::parse(&self.store.read(&self.record.decision)?)
    }

    pub fn report(&self) -> Result<SealReport> {
        Ok(self.record.report(self.id, self.decision()?, &self.index))
    }

    pub fn params(&self) -> Result<Value> {
        let unreadable =
            |why| Error::damage(format!("the parameters of the seal {} cannot be read: {why}", self.id));
        Value::parse_json(self.plan.params.as_bytes()).map_err(unreadable)
    }

    /// The ledger entries that its records name.
    pub fn entries(&self) -> impl Iterator<Item = Digest> {
        let heads = self.receipts.iter().filter_map(|receipt| receipt.ledger);
        heads.chain(self.record.disclosures.entries.iter().copied())
    }

    pub fn origin(&self, origin: &Origin) -> Result<Node> {
        let node = match origin {
            Origin::Output(task, name) => {
                self.receipts.get(*task).and_then(|receipt| receipt.outputs.get(name))
            }
            source => self.plan.roots.get(source),
        };
        let absent = || {
            Error::damage(format!("the plan of the seal {} names an input that it does not have", self.id))
        };
        node.copied().ok_or_else(absent)
    }

    /// What a link gave when it was sealed.
    pub fn node(&self, link: &Link) -> Result<Node> {
        follow(&self.store, &self.plan.sources, self.origin(&link.origin)?, &link.steps)
    }

    /// A task, with the inputs that `node` gives, and the key that follows from them.
    pub fn job(&self, id: TaskId, project: &Path, node: &dyn Fn(&Link) -> Result<Node>) -> Result<Job> {
        let SealedTask { task, files, probes } = self.plan.tasks[id].clone();
        let inputs = task.staged().map(|(_, link)| node(link)).collect::<Result<_>>()?;
        let bound = Bound { files, probes, inputs, environment: self.environment_text(id) };
        let mut job = Job::new(task, bound, project, &self.plan.sources);
        if job.task.is_seal() {
            // A seal's own inputs are always stored.
            job.in_place.fill(None);
        }
        Ok(job)
    }
}
