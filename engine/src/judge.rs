//! Judging gates. `decision.json` follows from the key's parts alone.

use crate::bind::Job;
use crate::language::{Expr, Scope, Value};
use crate::plan::{Action, Gate};
use crate::{Error, Result};
use indexmap::IndexMap;
use pipe_store::{AtPath, Node, Store};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};
use std::fmt;
use std::io::Read;

/// The largest report that is parsed.
pub(crate) const REPORT: u64 = 256 << 20;
/// The largest value, as JSON, that a decision holds. Of a larger one it holds the digest.
const VALUE: usize = 4 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Pass,
    Fail,
    /// Of a gate whose expression failed, or gave no boolean.
    Error,
    /// Of a gate whose `when` is false.
    Inconclusive,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["pass", "fail", "error", "inconclusive"][*self as usize])
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GateReport {
    pub name: String,
    pub check: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub when: Option<String>,
    pub required: bool,
    pub verdict: Verdict,
    /// Each path that was read, with its value.
    pub values: IndexMap<String, serde_json::Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Decision {
    pub verdict: Verdict,
    pub gates: Vec<GateReport>,
    pub notes: Vec<String>,
    pub inputs: IndexMap<String, serde_json::Value>,
}

impl Decision {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        serde_json::from_slice(bytes)
            .map_err(|error| Error::damage(format!("a decision cannot be read: {error}")))
    }

    /// Its `decision.json`.
    pub fn bytes(&self) -> Vec<u8> {
        let abridge = |gate: &GateReport| GateReport {
            values: gate.values.iter().map(|(path, value)| (path.clone(), abridged(value))).collect(),
            name: gate.name.clone(),
            check: gate.check.clone(),
            when: gate.when.clone(),
            error: gate.error.clone(),
            ..*gate
        };
        let (gates, notes, inputs) =
            (self.gates.iter().map(abridge).collect(), self.notes.clone(), self.inputs.clone());
        Self { verdict: self.verdict, gates, notes, inputs }.whole_bytes()
    }

    /// With every value, as format 1 wrote it.
    fn whole_bytes(&self) -> Vec<u8> {
        format!("{:#}\n", json!(self)).into_bytes()
    }

    /// The bytes of a stored decision, if it is this one, as it is written now or as format 1 wrote it.
    pub fn bytes_of(&self, stored: &Node) -> Option<Vec<u8>> {
        let is_it = |bytes: &Vec<u8>| pipe_store::Digest::of(bytes) == stored.digest;
        let rounded = || crate::language::with_rounded_integers(&self.whole_bytes());
        let bytes = Some(self.bytes()).filter(is_it).or_else(|| Some(self.whole_bytes()).filter(is_it));
        bytes.or_else(|| Some(rounded()).filter(is_it))
    }

    pub fn verdicts(&self) -> Vec<(&str, Verdict)> {
        self.gates.iter().map(|gate| (gate.name.as_str(), gate.verdict)).collect()
    }
}

fn abridged(value: &serde_json::Value) -> serde_json::Value {
    let text = value.to_string();
    if text.len() > VALUE { json!(pipe_store::Digest::of(text.as_bytes())) } else { value.clone() }
}

/// Whether a value in a decision could stand for a larger one.
pub(crate) fn is_digest(value: &serde_json::Value) -> bool {
    value.as_str().is_some_and(|text| text.parse::<pipe_store::Digest>().is_ok())
}

/// A seal task's decision, with every value in full.
pub(crate) fn judge(store: &Store, job: &Job) -> Result<Decision> {
    judge_in(Scope::default(), store, job)
}

/// As [`judge`], but where format 1 took arithmetic on a list for an error and `sealed` says so, that stands.
/// Such a decision is never a pass.
pub(crate) fn judge_as_sealed(store: &Store, job: &Job, sealed: &Node) -> Result<Decision> {
    let now = judge(store, job)?;
    if now.bytes_of(sealed).is_some() {
        return Ok(now);
    }
    let then = judge_in(Scope::of_format_1(), store, job)?;
    Ok(if then.bytes_of(sealed).is_some() { then } else { now })
}

/// The names that a seal task's gates can read.
pub(crate) fn scope_of<'a>(store: &Store, job: &'a Job) -> Result<Scope<'a>> {
    Ok(Evidence::read(Scope::default(), store, job)?.scope)
}

struct Evidence<'a> {
    scope: Scope<'a>,
    /// The digests of each input.
    inputs: IndexMap<String, serde_json::Value>,
    /// Each input that has no value, and why.
    unreadable: Vec<(&'a str, String)>,
}

impl<'a> Evidence<'a> {
    fn read(mut scope: Scope<'a>, store: &Store, job: &'a Job) -> Result<Self> {
        let Action::Seal { params, .. } = &job.task.action else { return Err(not_a_seal()) };
        let parse = |text: &str| Value::parse_json(text.as_bytes()).map_err(Error::damage);
        let cell = job
            .task
            .cell
            .iter()
            .map(|(axis, value)| Ok((axis.clone(), parse(value)?)))
            .collect::<Result<_>>()?;
        scope.add("params", parse(params)?);
        scope.add("matrix", Value::table(cell));
        let (mut inputs, mut unreadable) = (IndexMap::new(), Vec::new());
        let mut staged = job.bound.inputs.iter().zip(&job.in_place);
        for input in &job.task.inputs {
            let (mut values, mut digests) = (Vec::new(), Vec::new());
            for (node, in_place) in staged.by_ref().take(input.items.len()) {
                if let Some(source) =
                    in_place.as_ref().filter(|_| !node.is_tree() && !store.has(node).unwrap_or(false))
                {
                    let path = crate::paths::normalise(&source.root.join(&source.inside));
                    store.receive(node, &mut std::fs::File::open(&path).at("read", &path)?, &path)?;
                }
                let (value, sha256) = read(store, node)?;
                values.push(value.unwrap_or_else(|why| {
                    unreadable.push((input.name.as_str(), why));
                    Value::Null
                }));
                digests.push(json!({ "blake3": node.digest, "sha256": sha256 }));
            }
            let single = (!input.gathered).then(|| values.pop().zip(digests.pop())).flatten();
            let (value, digests) = single.unwrap_or_else(|| (Value::list(values), digests.into()));
            if input.gathered {
                scope.note_cells(&value, &input.labels());
            } else {
                scope.note_trials(&value);
            }
            scope.add(&input.name, value);
            inputs.insert(input.name.clone(), digests);
        }
        Ok(Self { scope, inputs, unreadable })
    }
}

fn not_a_seal() -> Error {
    Error::damage("this task is not a seal")
}

fn judge_in<'a>(scope: Scope<'a>, store: &Store, job: &'a Job) -> Result<Decision> {
    let Action::Seal { gates, notes, .. } = &job.task.action else { return Err(not_a_seal()) };
    let Evidence { scope, inputs, unreadable } = Evidence::read(scope, store, job)?;
    let gates: Vec<GateReport> = gates.iter().map(|gate| judge_gate(gate, &scope, &unreadable)).collect();
    let passes = gates.iter().any(|gate| gate.required)
        && gates
            .iter()
            .all(|gate| gate.verdict == Verdict::Pass || gate.verdict != Verdict::Error && !gate.required);
    Ok(Decision {
        verdict: if passes { Verdict::Pass } else { Verdict::Fail },
        gates,
        notes: notes.clone(),
        inputs,
    })
}

/// A report's value or why it has none, and its SHA-256 if it is a file.
fn read(store: &Store, node: &Node) -> Result<(Result<Value, String>, Option<String>)> {
    if node.is_tree() {
        return Ok((Err("it is a folder; name a file in it".to_owned()), None));
    } else if node.size <= REPORT {
        let bytes = store.read(node)?;
        return Ok((
            Value::parse_json(&bytes).map_err(|why| format!("it is not JSON: {why}")),
            Some(hex::encode(Sha256::digest(&bytes))),
        ));
    }
    store.rehash(node)?;
    let (mut file, mut hasher, mut buffer) = (store.open_object(node)?, Sha256::new(), vec![0; 1 << 16]);
    while let count @ 1.. = file.read(&mut buffer).at("read from", store.root())? {
        hasher.update(&buffer[..count]);
    }
    Ok((Err("it is over the limit of 256 MiB".to_owned()), Some(hex::encode(hasher.finalize()))))
}

fn judge_gate(gate: &Gate, scope: &Scope, unreadable: &[(&str, String)]) -> GateReport {
    let outcome = gate_verdict(gate, scope, unreadable);
    GateReport {
        name: gate.name.clone(),
        check: gate.check.clone(),
        when: gate.when.clone(),
        required: gate.required,
        verdict: *outcome.as_ref().unwrap_or(&Verdict::Error),
        values: scope.take_reads().into_iter().map(|(path, value)| (path, value.to_json())).collect(),
        error: outcome.err(),
    }
}

fn gate_verdict(gate: &Gate, scope: &Scope, unreadable: &[(&str, String)]) -> Result<Verdict, String> {
    if let Some(when) = &gate.when
        && !holds(when, scope, unreadable).map_err(|why| format!("in `when`: {why}"))?
    {
        return Ok(Verdict::Inconclusive);
    }
    Ok(if holds(&gate.check, scope, unreadable)? { Verdict::Pass } else { Verdict::Fail })
}

fn holds(text: &str, scope: &Scope, unreadable: &[(&str, String)]) -> Result<bool, String> {
    let expr = Expr::parse(text).map_err(|error| error.message)?;
    let paths = expr.paths();
    if let Some((name, why)) = unreadable.iter().find(|(name, _)| paths.iter().any(|path| path.root == *name))
    {
        return Err(format!("`{name}` cannot be read: {why}"));
    }
    match expr.eval(text, scope) {
        Ok(Value::Bool(passes)) => Ok(passes),
        Ok(other) => Err(format!("a check must give a boolean, not {}", other.kind())),
        Err(error) if error.help.is_empty() => Err(error.message),
        Err(error) => Err(format!("{}; {}", error.message, error.help)),
    }
}
