//! Why a check came out as it did: its clauses, the sides of each comparison, and the cells to blame.
//!
//! Every value comes from the evaluator, which is asked for each part in turn. Nothing here decides a verdict.

use super::eval::unsound;
use super::functions::{arithmetic, compare, finite};
use super::syntax::{Expr, Form};
use super::{ExprError, Scope, Value};
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use std::ops::Range;

const COMPARISONS: [&str; 8] = ["==", "!=", "<=", ">=", "<", ">", "in", "not in"];

/// The cell of each item of each gathered input, by the input's name.
pub(crate) type Cells<'a> = HashMap<&'a str, Vec<String>>;

pub(crate) struct Clause {
    /// A gathered value is named by its cell.
    pub text: String,
    /// `None` where it has no answer.
    pub holds: Option<bool>,
    /// Whether it is a cause of the whole check's failure or error.
    pub is_to_blame: bool,
    pub shape: ClauseShape,
}

pub(crate) enum ClauseShape {
    /// `and`, `or` or `not`, with its parts.
    Group(&'static str, Vec<Clause>),
    Test {
        comparison: Option<Comparison>,
        operands: Vec<Operand>,
    },
}

pub(crate) struct Comparison {
    pub left: Value,
    pub operator: &'static str,
    pub right: Value,
}

impl Comparison {
    /// How far apart two numbers are.
    pub fn distance(&self) -> Option<f64> {
        self.left.number().and(self.right.number())?;
        arithmetic("-", &self.left, &self.right).ok()?.number().map(f64::abs)
    }
}

/// Something that a test was computed from.
pub(crate) struct Operand {
    pub text: String,
    pub is_list: bool,
    /// One, unless it is a list. Those to blame come first, and then those nearest to failing.
    pub items: Vec<OperandItem>,
}

pub(crate) struct OperandItem {
    /// Its cell, or its place in a list that has no cells.
    pub label: String,
    pub has_cell: bool,
    /// `None` where it is not there.
    pub value: Option<Value>,
    pub is_to_blame: bool,
}

pub(crate) struct Explainer<'a> {
    pub text: &'a str,
    pub scope: &'a Scope<'a>,
    pub cells: &'a Cells<'a>,
}

/// How a clause bears on the whole check.
#[derive(Clone, Copy)]
struct Role {
    /// The answer that helps the check to pass.
    wanted: bool,
    /// Whether all that it is part of went wrong.
    counts: bool,
}

impl Role {
    fn blames(self, holds: Option<bool>) -> bool {
        self.counts && holds != Some(self.wanted)
    }
}

fn mirrored(operator: &str) -> &str {
    match operator {
        "<" => ">",
        "<=" => ">=",
        ">" => "<",
        ">=" => "<=",
        other => other,
    }
}

fn is_field(step: &Expr) -> bool {
    matches!(step.form, Form::Literal(Value::Text(_)))
}

fn chained<'a>(first: &'a Expr, rest: &'a [(&str, Expr)]) -> impl Iterator<Item = &'a Expr> {
    std::iter::once(first).chain(rest.iter().map(|(_, part)| part))
}

fn parts(expr: &Expr) -> Vec<&Expr> {
    match &expr.form {
        Form::Literal(_) | Form::Name(_) => Vec::new(),
        Form::List(items) | Form::Call(_, items) => items.iter().collect(),
        Form::Access(base, steps) => std::iter::once(&**base).chain(steps).collect(),
        Form::Not(inner) | Form::Negate(inner) => vec![inner],
        Form::Chain(first, rest) => chained(first, rest).collect(),
        Form::Choice(parts) => parts.iter().collect(),
    }
}

/// The name and steps of an expression that only reads.
fn path(expr: &Expr) -> Option<(&str, &[Expr])> {
    match &expr.form {
        Form::Name(root) => Some((root, &[])),
        Form::Access(base, steps) => match &base.form {
            Form::Name(root) => Some((root, steps)),
            _ => None,
        },
        _ => None,
    }
}

impl Explainer<'_> {
    pub fn explain(&self) -> Result<Clause, ExprError> {
        Ok(self.clause(&Expr::parse(self.text)?, Role { wanted: true, counts: true }))
    }

    fn value(&self, expr: &Expr) -> Option<Value> {
        expr.eval_lax(self.text, self.scope).ok()
    }

    fn answer(&self, expr: &Expr) -> Option<bool> {
        if let Some(Value::Bool(flag)) = self.value(expr) { Some(flag) } else { None }
    }

    fn clause(&self, expr: &Expr, role: Role) -> Clause {
        let holds = self.answer(expr);
        let is_to_blame = role.blames(holds);
        let inner = Role { counts: is_to_blame, ..role };
        let shape = match &expr.form {
            Form::Not(part) => {
                ClauseShape::Group("not", vec![self.clause(part, Role { wanted: !role.wanted, ..inner })])
            }
            Form::Chain(first, rest) if matches!(rest[0].0, "and" | "or") => {
                let mut parts = chained(first, rest).map(|part| self.clause(part, inner)).collect_vec();
                // The check stopped short of a part that has no answer, as it does behind a guard.
                let unneeded = parts.iter_mut().filter(|part| holds.is_some() && part.holds.is_none());
                unneeded.for_each(Clause::excuse);
                ClauseShape::Group(rest[0].0, parts)
            }
            Form::Chain(first, rest) if COMPARISONS.contains(&rest[0].0) => {
                let pairs = chained(first, rest).zip(rest);
                let tests =
                    pairs.map(|(left, (operator, right))| self.compared(left, operator, right, inner));
                match tests.exactly_one() {
                    Ok(only) => only.shape,
                    Err(several) => ClauseShape::Group("and", several.collect()),
                }
            }
            _ => ClauseShape::Test { comparison: None, operands: self.tested(expr, holds) },
        };
        Clause { text: self.named(expr), holds, is_to_blame, shape }
    }

    fn compared(&self, left: &Expr, operator: &'static str, right: &Expr, role: Role) -> Clause {
        let sides = self.value(left).zip(self.value(right));
        let sound = sides.filter(|(left, right)| unsound(left).or(unsound(right)).is_none());
        let holds = sound.as_ref().and_then(|(left, right)| compare(operator, left, right).ok());
        let comparison = sound.map(|(left, right)| Comparison { left, operator, right });
        let mut operands = Vec::new();
        for (side, operator, other) in [(left, operator, right), (right, mirrored(operator), left)] {
            let is_shown = comparison.is_some() && self.value(side).is_some_and(|it| it.scalar().is_some());
            if !is_shown || path(side).is_none() {
                let mut own = self.operands(side);
                if let ([only], Some(other)) = (&mut own[..], self.value(other)) {
                    self.weigh(only, side, operator, &other, holds == Some(false));
                }
                operands.extend(own);
            }
        }
        Clause {
            text: format!("{} {operator} {}", self.named(left), self.named(right)),
            holds,
            is_to_blame: role.blames(holds),
            shape: ClauseShape::Test { comparison, operands: in_order(operands) },
        }
    }

    /// Orders and blames the items of the one list that `side` was computed from.
    fn weigh(&self, list: &mut Operand, side: &Expr, operator: &str, other: &Value, fails: bool) {
        let breaks = |value: &Value, other: &Value| compare(operator, value, other) == Ok(false);
        match (&side.form, other) {
            (_, Value::List(others)) if fails && operator == "==" && path(side).is_some() => {
                for (index, item) in list.items.iter_mut().enumerate() {
                    let pair = item.value.as_ref().zip(others.get(index));
                    item.is_to_blame |= pair.is_none_or(|(value, other)| breaks(value, other));
                }
            }
            (Form::Call(name @ ("min" | "max" | "mean" | "median" | "sum"), arguments), _)
                if list.is_list && arguments.len() == 1 && operator.starts_with(['<', '>']) =>
            {
                let lowest_first = *name == "min" || *name != "max" && operator.starts_with('>');
                let sign = if lowest_first { 1.0 } else { -1.0 };
                let rank =
                    |item: &OperandItem| sign * item.value.as_ref().and_then(Value::number).unwrap_or(0.0);
                list.items.sort_by(|a, b| rank(a).total_cmp(&rank(b)));
                // A mean is no one item's fault.
                for item in list.items.iter_mut().filter(|_| fails && matches!(*name, "min" | "max")) {
                    item.is_to_blame |= item.value.as_ref().is_some_and(|value| breaks(value, other));
                }
            }
            _ => {}
        }
    }

    /// The operands of a test that is no comparison.
    fn tested(&self, expr: &Expr, holds: Option<bool>) -> Vec<Operand> {
        let mut operands = self.operands(expr);
        match (&expr.form, &mut operands[..]) {
            (Form::Call("finite", _), [only]) if holds == Some(false) => {
                for item in &mut only.items {
                    item.is_to_blame |= item.value.as_ref().is_some_and(|value| finite(value) != Ok(true));
                }
            }
            (Form::Call("disjoint", _), [a, b]) if holds == Some(false) => {
                let text = |item: &OperandItem| item.value.as_ref().map(Value::to_string);
                let [in_a, in_b] = [&a, &b].map(|list| list.items.iter().map(text).collect::<HashSet<_>>());
                for item in a.items.iter_mut().chain(&mut b.items) {
                    item.is_to_blame |= in_a.contains(&text(item)) && in_b.contains(&text(item));
                }
            }
            _ => {}
        }
        in_order(operands)
    }

    /// The paths that `expr` reads. A list that it computes stands for those that the list comes from.
    fn operands(&self, expr: &Expr) -> Vec<Operand> {
        if expr.paths().is_empty() {
            return Vec::new();
        }
        let within = |parts: Vec<&Expr>| parts.into_iter().flat_map(|part| self.operands(part)).collect_vec();
        match (self.value(expr), &expr.form) {
            (value, _) if path(expr).is_some() => vec![self.operand(expr, value)],
            (Some(_), Form::Call("len", _)) => Vec::new(),
            (Some(_), Form::Choice(choice)) => {
                let [if_true, condition, if_false] = &**choice;
                within(vec![if self.answer(condition) == Some(true) { if_true } else { if_false }, condition])
            }
            (_, Form::List(_)) => within(parts(expr)),
            (list @ Some(Value::List(_)), _) => vec![self.operand(expr, list)],
            (table @ Some(Value::Table(_)), _) => {
                std::iter::once(self.operand(expr, table)).chain(within(parts(expr))).collect()
            }
            _ => within(parts(expr)),
        }
    }

    fn operand(&self, expr: &Expr, value: Option<Value>) -> Operand {
        let cells = self.cells_of(expr);
        let (is_list, values) = match (value, cells) {
            (Some(Value::List(items)), _) => (true, items.iter().cloned().map(Some).collect()),
            (None, Some(cells)) => (true, (0..cells.len()).map(|cell| self.in_cell(expr, cell)).collect()),
            (value, _) => (false, vec![value]),
        };
        let cells = cells.filter(|cells| is_list && cells.len() == values.len());
        let item = |(index, value): (usize, Option<Value>)| OperandItem {
            label: cells.map_or_else(|| format!("[{index}]"), |cells| cells[index].clone()),
            has_cell: cells.is_some(),
            is_to_blame: value.as_ref().is_none_or(|value| unsound(value).is_some()),
            value,
        };
        Operand { text: self.named(expr), is_list, items: values.into_iter().enumerate().map(item).collect() }
    }

    /// What a path gives in one cell, though another cell may lack it.
    fn in_cell(&self, expr: &Expr, cell: usize) -> Option<Value> {
        let Form::Access(base, steps) = &expr.form else { return None };
        let index = Expr { at: base.at.end..base.at.end, form: Form::Literal(Value::Int(cell as i128)) };
        let steps = std::iter::once(index).chain(steps.iter().cloned()).collect();
        self.value(&Expr { at: expr.at.clone(), form: Form::Access(base.clone(), steps) })
    }

    /// The cells of a list that has an item for each of a gathered input's.
    fn cells_of(&self, expr: &Expr) -> Option<&Vec<String>> {
        if let Some((root, steps)) = path(expr) {
            return self.cells.get(root).filter(|_| steps.iter().all(is_field));
        }
        let is_list = |part: &&Expr| matches!(self.value(part), Some(Value::List(_)));
        let first = parts(expr).into_iter().find(is_list);
        first
            .filter(|_| matches!(expr.form, Form::Chain(..) | Form::Negate(_) | Form::Call(..)))
            .and_then(|part| self.cells_of(part))
    }

    /// Its text on one line, with a cell for each index into a gathered input.
    fn named(&self, expr: &Expr) -> String {
        let (mut indexes, mut text, mut done) = (Vec::new(), String::new(), expr.at.start);
        self.find_indexes(expr, &mut indexes);
        for (at, cell) in indexes {
            text.extend([&self.text[done..at.start], cell]);
            done = at.end;
        }
        (text + &self.text[done..expr.at.end]).lines().map(str::trim).join(" ")
    }

    fn find_indexes<'b>(&'b self, expr: &Expr, found: &mut Vec<(Range<usize>, &'b str)>) {
        let Some((root, steps)) = path(expr) else {
            return parts(expr).into_iter().for_each(|part| self.find_indexes(part, found));
        };
        // A field is taken from every cell, so the first index is the cell's wherever it stands.
        let mut indexes = steps.iter().filter(|step| !is_field(step));
        if let Some(first) = indexes.next() {
            match self.cell_at(root, first) {
                Some(cell) => found.push((first.at.clone(), cell)),
                None => self.find_indexes(first, found),
            }
        }
        indexes.for_each(|step| self.find_indexes(step, found));
    }

    fn cell_at(&self, root: &str, index: &Expr) -> Option<&str> {
        let (cells, Value::Int(index)) = (self.cells.get(root)?, self.value(index)?) else { return None };
        let place = usize::try_from(if index < 0 { index + cells.len() as i128 } else { index });
        cells.get(place.ok()?).map(String::as_str)
    }
}

impl Clause {
    fn excuse(&mut self) {
        self.is_to_blame = false;
        if let ClauseShape::Group(_, parts) = &mut self.shape {
            parts.iter_mut().for_each(Self::excuse);
        }
    }
}

fn in_order(operands: Vec<Operand>) -> Vec<Operand> {
    let mut operands = operands.into_iter().unique_by(|operand| operand.text.clone()).collect_vec();
    operands.iter_mut().for_each(|operand| operand.items.sort_by_key(|item| !item.is_to_blame));
    operands
}
