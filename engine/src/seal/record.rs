//! A seal as it is stored. These types are released formats, as those of `stored` are.

use super::disclosures::{Disclosures, Registration};
use super::environments::SealedEnvironments;
use super::plan::{SealedPlan, SealedTask};
use crate::bind::Files;
use crate::judge::{Decision, GateReport, Verdict};
use crate::ledger::LedgerIndex;
use crate::plan::{GroupId, Hold, Source, SourceId, Task, TaskId};
use crate::{Error, Result, stored};
use index_vec::IndexVec;
use pipe_store::{Digest, Key, Node, ReceiptId, SealId, Store};
use serde::{Deserialize, Serialize};
use std::rc::Rc;
use std::sync::Arc;

pub(super) const FORMAT: u32 = 2;

/// What is hashed to a seal's id, and signed. It holds no time, host or absolute path of its own.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Record {
    pub format: u32,
    pub pipeline: String,
    pub stage: String,
    pub verdict: Verdict,
    pub decision: Node,
    /// A [`StoredPlan`].
    pub plan: Node,
    /// The first is the pipeline's own.
    pub manifests: Vec<(String, Node)>,
    /// Beside the plan's tasks.
    pub receipts: Vec<(Key, ReceiptId)>,
    pub registration: Registration,
    pub definition: Option<Digest>,
    pub disclosures: Disclosures,
    /// The list of sources, which all seals of a pipeline share. Format 1 has it in the plan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sources: Option<Node>,
    /// Each path in the manifests that leads elsewhere than its text says, and where.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<(String, String)>,
    /// The coverage of its claim, where a freeze holds that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub coverage: Option<Node>,
    /// What the author's store held before a freeze. Only that store can tell.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub seen: Vec<Seen>,
    #[serde(default, skip_serializing_if = "SealedEnvironments::is_empty")]
    pub environments: SealedEnvironments,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Seen {
    /// The bytes of a report.
    Report { freeze: Digest, digest: Digest },
    /// All the values that a gate reads of one input.
    Values { freeze: Digest, gate: String, input: String },
    /// A result since the freeze whose key is a task's but for the output of its probes.
    OtherProbes { freeze: Digest, key: Key, receipt: ReceiptId },
    /// Another result of a task's key, which was not retracted, and has other outputs or a lost receipt.
    OtherOutputs { freeze: Digest, key: Key, receipt: ReceiptId },
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct StoredPlan {
    /// As Python's JSON.
    params: String,
    /// Only in format 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) sources: Option<Vec<stored::Source>>,
    roots: Vec<(stored::Origin, Node)>,
    /// Each output that a source holds part of out: the source, the output, and its path there.
    held: Vec<(u32, stored::Origin, String)>,
    /// The tasks that each `after` names. Format 1 has none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    groups: Vec<Vec<u32>>,
    tasks: Vec<StoredTask>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredTask {
    task: stored::Task,
    files: Files,
    probes: Vec<String>,
}

impl StoredPlan {
    pub(super) fn of(plan: &SealedPlan) -> Self {
        let SealedPlan { params, sources: _, roots, held, groups, tasks } = plan;
        let task = |SealedTask { task, files, probes }: &SealedTask| StoredTask {
            task: Task::clone(task).into(),
            files: files.clone(),
            probes: probes.clone(),
        };
        Self {
            params: params.to_string(),
            sources: None,
            roots: roots.iter().map(|(origin, node)| (origin.clone().into(), *node)).collect(),
            held: held
                .iter()
                .map(|hold| (hold.source.raw(), hold.origin.clone().into(), hold.within.clone()))
                .collect(),
            groups: groups.iter().map(|group| stored::each(group.clone())).collect(),
            tasks: tasks.iter().map(task).collect(),
        }
    }

    pub(super) fn into_plan(
        self,
        format: u32,
        sources: Rc<IndexVec<SourceId, Source>>,
    ) -> Result<SealedPlan> {
        let mut groups: IndexVec<GroupId, Vec<TaskId>> = self.groups.into_iter().map(stored::each).collect();
        let mut tasks = IndexVec::with_capacity(self.tasks.len());
        for StoredTask { mut task, files, probes } in self.tasks {
            if format == 1 && !task.after.is_empty() {
                task.after = vec![groups.push(stored::each(task.after)).raw()];
            }
            tasks.push(SealedTask { task: Arc::new(task.into()), files, probes });
        }
        let hold = |(source, origin, within): (u32, stored::Origin, String)| Hold {
            source: source.into(),
            origin: origin.into(),
            within,
        };
        let count = self.roots.len();
        let plan = SealedPlan {
            params: self.params.into(),
            sources,
            roots: self.roots.into_iter().map(|(origin, node)| (origin.into(), node)).collect(),
            held: self.held.into_iter().map(hold).collect(),
            groups,
            tasks,
        };
        if plan.roots.len() == count && plan.is_well_formed() {
            return Ok(plan);
        }
        Err(Error::damage("its plan names a task or source that it does not have"))
    }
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

/// Names the receipts that a seal rests on.
pub(super) fn basis(receipts: &[(Key, ReceiptId)]) -> Digest {
    let ids = itertools::sorted(receipts.iter().map(|(_, id)| id.to_string()));
    Digest::of(ids.collect::<String>().as_bytes())
}

impl Record {
    /// Those of a store's seals that can be read. Any other is `fsck`'s to report.
    pub(super) fn all_in(store: &Store) -> Result<impl Iterator<Item = (SealId, Self)>> {
        Ok(store.seals()?.into_iter().filter_map(|id| Some((id, Self::parse(&store.seal(id).ok()?).ok()?))))
    }

    pub(super) fn parse(bytes: &[u8]) -> Result<Self> {
        let unreadable = |error: serde_json::Error| Error::damage(format!("it cannot be read: {error}"));
        let format =
            serde_json::from_slice::<serde_json::Value>(bytes).map_err(unreadable)?["format"].as_u64();
        if format > Some(FORMAT.into()) {
            return Err(Error::usage(format!("it has a newer format than {FORMAT}")).hint("upgrade pipe"));
        }
        let record: Self = serde_json::from_slice(bytes).map_err(unreadable)?;
        let fits = match record.format {
            1 => {
                record.sources.or(record.coverage).is_none()
                    && record.aliases.is_empty()
                    && record.seen.is_empty()
                    && record.environments.is_empty()
            }
            FORMAT => record.sources.is_some(),
            _ => false,
        };
        if fits { Ok(record) } else { Err(Error::damage("its fields are not those of its format")) }
    }

    pub fn retraction(&self, index: &LedgerIndex) -> Option<String> {
        if let Some(why) = index.seal_retraction(basis(&self.receipts)) {
            return Some(format!("this seal was retracted: {why}"));
        } else if let Some(why) =
            self.definition.and_then(|definition| index.definition_retraction(definition))
        {
            return Some(format!("its definition was retracted: {why}"));
        }
        let why = self.receipts.iter().find_map(|(_, receipt)| index.ledger.result_retraction(*receipt))?;
        Some(format!("a result that it depends on was retracted: {why}"))
    }

    pub fn report(&self, id: SealId, decision: Decision, index: &LedgerIndex) -> SealReport {
        SealReport {
            stage: self.stage.clone(),
            id,
            pipeline: self.pipeline.clone(),
            verdict: self.verdict,
            registration: self.registration,
            definition: self.definition,
            gates: decision.gates,
            notes: decision.notes,
            disclosures: self.disclosures.clone(),
            retracted: self.retraction(index),
        }
    }
}
