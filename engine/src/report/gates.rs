//! Each gate with its workings, and why a seal does not pass.

use super::words::{brief, cell_of, exact, some};
use crate::judge::scope_of;
use crate::language::{Cells, Clause, ClauseShape, Comparison, Explainer, Operand, Scope, Value};
use crate::plan::{Action, Input, TaskId};
use crate::seal::Seal;
use crate::{GateReport, Result, SealReport, Verdict};
use foldhash::HashSet;
use itertools::Itertools;
use pipe_chart::{counted, number};
use pipe_store::Node;
use serde::Serialize;
use std::path::Path;

/// The most items that are shown of a list, and of those to blame.
const ITEMS: usize = 5;
const BLAMED_ITEMS: usize = 40;

#[derive(Serialize)]
pub(super) struct ShownGate<'a> {
    #[serde(flatten)]
    report: &'a GateReport,
    about: &'a str,
    /// Whether its claim was frozen, but it is not preregistered.
    is_late: bool,
    precondition: Option<ShownClause>,
    workings: Option<ShownClause>,
    /// What the decision recorded, where there are no workings.
    recorded: Vec<(&'a str, String)>,
}

#[derive(Serialize)]
struct ShownClause {
    text: String,
    holds: Option<bool>,
    is_to_blame: bool,
    /// `and`, `or` or `not`, where it has parts.
    joiner: &'static str,
    parts: Vec<ShownClause>,
    sides: String,
    margin: String,
    operands: Vec<ShownOperand>,
}

#[derive(Serialize)]
struct ShownOperand {
    text: String,
    is_list: bool,
    items: Vec<ShownItem>,
    /// What is said of the items that are not shown.
    rest: String,
}

#[derive(Serialize)]
struct ShownItem {
    label: String,
    value: String,
    is_to_blame: bool,
}

/// `held` are the files that are held out. Of those, only what the decision recorded is shown.
pub(super) fn gates<'a>(
    seal: &'a Seal,
    report: &'a SealReport,
    held: &HashSet<Node>,
) -> Result<Vec<ShownGate<'a>>> {
    let job = seal.job(seal.plan.tasks.last_idx(), Path::new(""), &|link| seal.node(link))?;
    let may_read = !job.bound.inputs.iter().any(|node| held.contains(node));
    let scope = may_read.then(|| scope_of(&seal.store, &job)).transpose()?;
    let own = seal.plan.own();
    let gathered = own.inputs.iter().filter(|input| input.gathered);
    let cells: Cells = gathered.map(|input| (input.name.as_str(), cells(seal, input))).collect();
    let declared = if let Action::Seal { gates, .. } = &own.action { &gates[..] } else { &[] };
    let shown = |gate: &'a GateReport| {
        let explain = |text: &str| explained(text, scope.as_ref()?, &cells);
        // A decision of format 1 may record an error where the language now has an answer.
        let agrees = |clause: &ShownClause| match gate.verdict {
            Verdict::Pass | Verdict::Fail => clause.holds == Some(gate.verdict == Verdict::Pass),
            Verdict::Error => clause.holds.is_none(),
            Verdict::Inconclusive => false,
        };
        let precondition = gate.when.as_deref().and_then(explain);
        let workings = explain(&gate.check).filter(agrees);
        let is_explained = precondition.is_some() || workings.is_some();
        ShownGate {
            report: gate,
            about: declared.iter().find(|other| other.name == gate.name).map_or("", |gate| &gate.about),
            is_late: report.definition.is_some()
                && gate.required
                && !report.disclosures.preregistered.contains(&gate.name),
            precondition,
            workings,
            recorded: gate.readings(400).filter(|_| !is_explained).collect(),
        }
    };
    Ok(report.gates.iter().map(shown).collect())
}

fn cells(seal: &Seal, input: &Input) -> Vec<String> {
    let makers = input.items.iter().map(|(_, link)| link.task());
    let cell = |(index, maker): (usize, Option<TaskId>)| match maker {
        Some(maker) => cell_of(&seal.plan.tasks[maker].task.name).to_owned(),
        None => index.to_string(),
    };
    makers.enumerate().map(cell).collect()
}

fn explained(text: &str, scope: &Scope, cells: &Cells) -> Option<ShownClause> {
    Explainer { text, scope, cells }.explain().ok().map(ShownClause::of)
}

impl ShownClause {
    fn of(Clause { text, holds, is_to_blame, shape }: Clause) -> Self {
        let mut shown = Self {
            text,
            holds,
            is_to_blame,
            joiner: "",
            parts: Vec::new(),
            sides: String::new(),
            margin: String::new(),
            operands: Vec::new(),
        };
        match shape {
            ClauseShape::Group(joiner, parts) => {
                shown.joiner = joiner;
                shown.parts = parts.into_iter().map(Self::of).collect();
            }
            ClauseShape::Test { comparison, mut operands } => {
                operands.retain(|operand| operand.text != shown.text || holds.is_none());
                let write = comparison.as_ref().map_or(brief as Writer, writer);
                if let Some(comparison @ Comparison { left, operator, right }) = &comparison {
                    let is_short = |side: &Value| matches!(side, Value::List(items) if items.len() <= ITEMS);
                    if !is_to_blame && is_short(left) && is_short(right) {
                        operands.clear();
                    }
                    let has_list = [left, right].iter().any(|side| matches!(side, Value::List(_)));
                    if !has_list || operands.is_empty() {
                        shown.sides = format!("{} {operator} {}", write(left), write(right));
                    }
                    shown.margin = holds.and_then(|holds| margin(comparison, holds)).unwrap_or_default();
                }
                let operand = |operand| ShownOperand::of(operand, comparison.as_ref(), is_to_blame);
                shown.operands = operands.into_iter().map(operand).collect();
            }
        }
        shown
    }

    /// The tests that are to blame, each in a few words.
    fn faults(&self) -> Vec<String> {
        if !self.is_to_blame {
            return Vec::new();
        } else if !self.parts.is_empty() {
            return self.parts.iter().flat_map(Self::faults).collect();
        }
        let answer = self.holds.map_or("cannot be evaluated".to_owned(), |holds| format!("is {holds}"));
        let mut fault = format!("`{}` {answer}", self.text);
        if !self.sides.is_empty() {
            fault += &format!(" (`{}`)", self.sides);
        }
        let items = self.operands.iter().flat_map(|operand| &operand.items);
        let mut blamed = items.filter(|item| item.is_to_blame && item.label.contains('='));
        if let Some(first) = blamed.next() {
            fault += &format!(" at `{}`{}", first.label, blamed.next().map_or("", |_| " and other cells"));
        }
        vec![fault]
    }
}

type Writer = fn(&Value) -> String;

/// Sides are rounded unless that would make them look equal: 0.8999999 shown as 0.9 would contradict its verdict.
fn writer(Comparison { left, right, .. }: &Comparison) -> Writer {
    if brief(left) == brief(right) && exact(left) != exact(right) { exact } else { brief }
}

fn margin(comparison: &Comparison, holds: bool) -> Option<String> {
    let distance = comparison.distance()?;
    Some(match comparison.operator {
        "==" | "!=" if distance == 0.0 => return None,
        "==" | "!=" => format!("they differ by {}", number(distance)),
        _ if distance == 0.0 => "the sides are equal".to_owned(),
        _ if holds => format!("holds by {}", number(distance)),
        _ => format!("misses by {}", number(distance)),
    })
}

/// A table in a list: the fields that are null or not finite, or else its size.
fn outline(table: &Value) -> String {
    let (mut unsound, mut count) = (Vec::new(), 0);
    table.leaves("", &mut |name, leaf| {
        count += 1;
        if *leaf == Value::Null || leaf.number().is_some_and(|x| !x.is_finite()) {
            unsound.push(format!("{name}: {leaf}"));
        }
    });
    if unsound.is_empty() { counted(count, "value") } else { some(unsound.iter(), 3) }
}

impl ShownOperand {
    fn of(Operand { text, is_list, items }: Operand, comparison: Option<&Comparison>, blames: bool) -> Self {
        let blamed = items.iter().filter(|item| blames && item.is_to_blame).count();
        let (shown, hidden) = items.split_at(blamed.clamp(ITEMS, BLAMED_ITEMS).min(items.len()));
        let write = |value: &Value| {
            if is_list && matches!(value, Value::Table(_)) {
                return outline(value);
            }
            let mut sides = comparison.into_iter().flat_map(|it| [&it.left, &it.right]);
            let looks_equal = |side: &Value| brief(side) == brief(value) && exact(side) != exact(value);
            if sides.any(looks_equal) { exact(value) } else { brief(value) }
        };
        let shown = shown.iter().map(|item| ShownItem {
            label: if item.has_cell || is_list && blames && item.is_to_blame {
                item.label.clone()
            } else {
                String::new()
            },
            value: item.value.as_ref().map_or("not there".to_owned(), write),
            is_to_blame: blames && item.is_to_blame,
        });
        let mut rest = if hidden.is_empty() { String::new() } else { format!("and {} more", hidden.len()) };
        let numbers: Option<Vec<f64>> =
            hidden.iter().map(|item| item.value.as_ref()?.number().filter(|x| x.is_finite())).collect();
        if let Some((low, high)) = numbers.and_then(|all| all.into_iter().minmax().into_option()) {
            rest += &format!(", from {} to {}", write(&Value::Float(low)), write(&Value::Float(high)));
        }
        if blamed > BLAMED_ITEMS {
            rest += &format!("; {} of those fail too", blamed - BLAMED_ITEMS);
        }
        Self { text, is_list, items: shown.collect(), rest }
    }
}

/// Why the seal does not pass, in sentences. There are none where it does.
pub(super) fn reasons(report: &SealReport, gates: &[ShownGate]) -> Vec<String> {
    let mut reasons =
        report.retracted.iter().map(|why| format!("It is no longer valid: {why}.")).collect_vec();
    if !report.gates.iter().any(|gate| gate.required) {
        reasons.push(format!("It has {}, but no required gate.", counted(gates.len(), "finding")));
    }
    for ShownGate { report: gate, workings, precondition, .. } in gates {
        let kind = if gate.required { "required gate" } else { "finding" };
        let outcome = match gate.verdict {
            Verdict::Error if gate.required => "cannot be evaluated",
            Verdict::Error => "cannot be evaluated, and an error in any gate fails a seal",
            Verdict::Fail if gate.required => "fails",
            Verdict::Inconclusive if gate.required => "is inconclusive, since its precondition does not hold",
            _ => continue,
        };
        let faults = precondition.iter().chain(workings).flat_map(ShownClause::faults).collect_vec();
        let why = if faults.is_empty() { String::new() } else { format!(": {}", some(faults.iter(), 3)) };
        reasons.push(format!("The {kind} `{}` {outcome}{why}.", gate.name));
    }
    reasons
}
