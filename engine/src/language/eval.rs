//! Evaluating expressions, strictly: what is missing, null, non-finite or mistyped is an error.

use super::functions::{apply, arithmetic, compare, finite};
use super::pairs::Pairing;
use super::syntax::{Expr, Form};
use super::{ExprError, Value, suggest};
use std::cell::RefCell;
use std::ops::Range;

/// The names that an expression may read. It notes each path that is read, with its value.
#[derive(Default)]
pub(crate) struct Scope<'a> {
    names: Vec<(&'a str, Value)>,
    /// The fields that are not known yet, each after its table's name.
    postponed: Vec<(&'a str, String)>,
    reads: RefCell<Vec<(String, Value)>>,
    pairing: Pairing,
    /// Whether arithmetic on a list is an error, as it was when format 1 judged gates.
    is_format_1: bool,
}

impl<'a> Scope<'a> {
    pub fn new(names: Vec<(&'a str, Value)>) -> Self {
        Self { names, ..Self::default() }
    }

    pub fn of_format_1() -> Self {
        Self { is_format_1: true, ..Self::default() }
    }

    pub fn add(&mut self, name: &'a str, value: Value) {
        self.names.push((name, value));
    }

    /// Says that a list has an item for each of the cells with these labels.
    pub fn note_cells(&self, list: &Value, labels: &[&str]) {
        self.pairing.gathered(list, labels);
    }

    /// Says that a report may be a search's `trials`.
    pub fn note_trials(&self, report: &Value) {
        self.pairing.trials(report);
    }

    /// Says that the table `name` has a `field` whose value is not known yet. To read that field, or the
    /// whole table, is then an error marked as `postponed`.
    pub fn postpone(&mut self, name: &'a str, field: &str) {
        self.postponed.push((name, field.to_owned()));
    }

    fn is_postponed(&self, name: &str, step: Option<&Expr>) -> bool {
        let mut fields = self.postponed.iter().filter(|(table, _)| *table == name);
        match step.map(|step| &step.form) {
            Some(Form::Literal(Value::Text(key))) => fields.any(|(_, field)| field == key),
            _ => fields.next().is_some(),
        }
    }

    /// Notes a path that was read by other means than an expression.
    pub fn note_read(&self, path: String, value: &Value) {
        self.reads.borrow_mut().push((path, value.clone()));
    }

    /// The paths read since the last call, as they were written.
    pub fn take_reads(&self) -> Vec<(String, Value)> {
        self.reads.take()
    }
}

impl Expr {
    /// `text` is the string that it was parsed from.
    pub fn eval(&self, text: &str, scope: &Scope) -> Result<Value, ExprError> {
        Eval { text, scope }.strict(self)
    }

    /// As [`Expr::eval`], but the value itself may be null or not finite. It is for showing, never for a verdict.
    pub fn eval_lax(&self, text: &str, scope: &Scope) -> Result<Value, ExprError> {
        Eval { text, scope }.lax(self)
    }
}

struct Eval<'a> {
    text: &'a str,
    scope: &'a Scope<'a>,
}

/// The first null or non-finite value, looking through lists.
pub(crate) fn unsound(value: &Value) -> Option<&Value> {
    match value {
        Value::Null => Some(value),
        Value::Float(x) if !x.is_finite() => Some(value),
        Value::List(items) => items.iter().find_map(unsound),
        _ => None,
    }
}

impl Eval<'_> {
    fn strict(&self, expr: &Expr) -> Result<Value, ExprError> {
        let value = self.lax(expr)?;
        let Some(bad) = unsound(&value) else { return Ok(value) };
        let verb = if matches!(value, Value::List(_)) { "holds" } else { "is" };
        let error = ExprError::new(&expr.at, format!("`{}` {verb} {bad}", &self.text[expr.at.clone()]));
        Err(error.hint("ask `finite(…)` or `defined(…)` first"))
    }

    fn boolean(&self, expr: &Expr) -> Result<bool, ExprError> {
        match self.strict(expr)? {
            Value::Bool(flag) => Ok(flag),
            other => Err(ExprError::new(&expr.at, format!("expected a boolean, found {}", other.kind()))),
        }
    }

    /// The value, which may be null or non-finite.
    fn lax(&self, expr: &Expr) -> Result<Value, ExprError> {
        let here = |message: String| ExprError::new(&expr.at, message);
        match &expr.form {
            Form::Literal(value) => Ok(value.clone()),
            Form::Name(_) => self.access(expr, expr, &[]),
            Form::Access(base, steps) => self.access(expr, base, steps),
            Form::List(items) => {
                items.iter().map(|item| self.lax(item)).collect::<Result<_, _>>().map(Value::list)
            }
            Form::Not(inner) => Ok(Value::Bool(!self.boolean(inner)?)),
            Form::Negate(inner) => self.arithmetic("*", &Value::Int(-1), &self.strict(inner)?).map_err(here),
            Form::Choice(parts) => {
                let [if_true, condition, if_false] = &**parts;
                self.lax(if self.boolean(condition)? { if_true } else { if_false })
            }
            Form::Call(name @ ("defined" | "finite"), arguments) => match self.lax(&arguments[0]) {
                Err(error) if error.missing => Ok(Value::Bool(false)),
                Ok(value) if *name == "finite" => finite(&value).map(Value::Bool).map_err(here),
                other => other.map(|value| Value::Bool(is_defined(&value))),
            },
            Form::Call("words", arguments) => {
                let values: Vec<_> = arguments.iter().map(|item| self.lax(item)).collect::<Result<_, _>>()?;
                super::words::words(&values[0], &values[1..]).map_err(here)
            }
            Form::Call(name, arguments) => {
                let values: Vec<_> =
                    arguments.iter().map(|item| self.strict(item)).collect::<Result<_, _>>()?;
                self.call(name, &values).map_err(here)
            }
            Form::Chain(first, rest) => self.chain(first, rest),
        }
    }

    fn arithmetic(&self, operator: &str, left: &Value, right: &Value) -> Result<Value, String> {
        if self.scope.is_format_1 {
            return arithmetic(operator, left, right);
        }
        self.scope.pairing.arithmetic(operator, left, right)
    }

    fn call(&self, name: &str, values: &[Value]) -> Result<Value, String> {
        match (name, values) {
            ("abs" | "sqrt" | "log" | "exp" | "round", [first, rest @ ..]) if !self.scope.is_format_1 => self
                .scope
                .pairing
                .each(first, |item| apply(name, &[std::slice::from_ref(item), rest].concat())),
            ("ci" | "welch" | "bootstrap", _) => {
                values.iter().try_for_each(|list| self.scope.pairing.check_sample(name, list))?;
                apply(name, values)
            }
            _ => apply(name, values),
        }
    }

    fn chain(&self, first: &Expr, rest: &[(&str, Expr)]) -> Result<Value, ExprError> {
        if let Some((operator @ ("and" | "or"), _)) = rest.first() {
            let decides = *operator == "or";
            for operand in std::iter::once(first).chain(rest.iter().map(|(_, operand)| operand)) {
                if self.boolean(operand)? == decides {
                    return Ok(Value::Bool(decides));
                }
            }
            return Ok(Value::Bool(!decides));
        }
        let (mut left, mut compared) = (self.strict(first)?, false);
        for (operator, operand) in rest {
            let right = self.strict(operand)?;
            let here = |message: String| ExprError::new(&(first.at.start..operand.at.end), message);
            if matches!(*operator, "+" | "-" | "*" | "/") {
                left = self.arithmetic(operator, &left, &right).map_err(here)?;
            } else if compare(operator, &left, &right).map_err(here)? {
                (left, compared) = (right, true);
            } else {
                return Ok(Value::Bool(false));
            }
        }
        Ok(if compared { Value::Bool(true) } else { left })
    }

    fn access(&self, whole: &Expr, base: &Expr, steps: &[Expr]) -> Result<Value, ExprError> {
        let Form::Name(root) = &base.form else { return self.descend(self.lax(base)?, base, steps) };
        if self.scope.is_postponed(root, steps.first()) {
            return Err(ExprError { postponed: true, ..ExprError::new(&whole.at, "this is not known yet") });
        }
        let Some((_, value)) = self.scope.names.iter().find(|(name, _)| name == root) else {
            let help = match root.as_str() {
                "inputs" | "outputs" => {
                    "`inputs` and `outputs` stand only in `run`, `env` and `write`".to_owned()
                }
                _ => suggest(root, self.scope.names.iter().map(|(name, _)| name)),
            };
            return Err(ExprError::new(&base.at, format!("unknown name `{root}`")).hint(help));
        };
        let value = self.descend(value.clone(), base, steps)?;
        self.scope.reads.borrow_mut().push((self.text[whole.at.clone()].to_owned(), value.clone()));
        Ok(value)
    }

    fn descend(&self, mut value: Value, base: &Expr, steps: &[Expr]) -> Result<Value, ExprError> {
        for step in steps {
            let owner = self.text[base.at.start..step.at.start].trim_end_matches(['.', '[', ' ']);
            let key = self.strict(step)?;
            let selected = select(&value, &key, owner, &step.at)?;
            if let Value::Text(_) = key {
                self.scope.pairing.carry(&value, &selected);
            }
            value = selected;
        }
        Ok(value)
    }
}

fn is_defined(value: &Value) -> bool {
    match value {
        Value::List(items) => items.iter().all(is_defined),
        other => *other != Value::Null,
    }
}

fn select(value: &Value, key: &Value, owner: &str, at: &Range<usize>) -> Result<Value, ExprError> {
    let missing = |message: String| ExprError { missing: true, ..ExprError::new(at, message) };
    match (value, key) {
        (Value::Table(table), Value::Text(key)) => {
            let absent = || missing(format!("`{owner}` has no `{key}`")).hint(suggest(key, table.keys()));
            table.get(key).cloned().ok_or_else(absent)
        }
        (Value::List(items), Value::Text(_)) => {
            items.iter().map(|item| select(item, key, owner, at)).collect::<Result<_, _>>().map(Value::list)
        }
        (Value::List(items), &Value::Int(index)) => {
            let position = usize::try_from(if index < 0 { index + items.len() as i128 } else { index });
            let absent = || missing(format!("`{owner}` has {} items, so none at {index}", items.len()));
            position.ok().and_then(|position| items.get(position)).cloned().ok_or_else(absent)
        }
        (Value::Null, _) => Err(missing(format!("`{owner}` is null"))),
        _ => Err(ExprError::new(at, format!("`{owner}` is {}, which has no {key}", value.kind()))),
    }
}
