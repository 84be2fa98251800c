//! Reading and checking a search's `space`.

use crate::language::{Scope, Value};
use crate::manifest::{Field, Item, ManifestError};
use crate::plan::axes::{is_usable, spelling};
use itertools::Itertools;
use pipe_sampler::{Dimension, Drawn};

pub(super) struct Parameter {
    pub name: String,
    pub dimension: Dimension,
    /// Empty unless it is a list.
    choices: Vec<Value>,
}

impl Parameter {
    pub fn value(&self, drawn: Drawn) -> Value {
        match drawn {
            Drawn::Float(x) => Value::Float(x),
            Drawn::Int(n) => Value::Int(n.into()),
            Drawn::Choice(index) => self.choices[index].clone(),
        }
    }
}

pub(super) fn parameters(space: &Item, scope: &Scope) -> Result<Vec<Parameter>, ManifestError> {
    let table = match space.value(scope)? {
        Value::Table(table) if table.is_empty() => return Err(space.error("this space has no parameters")),
        Value::Table(table) => table,
        other => return Err(space.expected("a table of parameters", &other)),
    };
    let parameter = |(name, value): (&String, &Value)| {
        let item = space.get(name).unwrap_or(space);
        Field { name: name.clone(), span: item.span, item: item.clone() }.checked_name("")?;
        let dimension = dimension(value).map_err(|problem| item.error(format!("`{name}` {problem}")))?;
        let choices = if let Value::List(choices) = value { choices.to_vec() } else { Vec::new() };
        Ok(Parameter { name: name.clone(), dimension, choices })
    };
    table.iter().map(parameter).collect()
}

const KINDS: &str =
    "must be a list, `{ range = [LOW, HIGH] }`, `{ log = [LOW, HIGH] }` or `{ int = [LOW, HIGH] }`";

fn dimension(value: &Value) -> Result<Dimension, String> {
    let (kind, ends) = match value {
        Value::List(choices) => return choice(choices),
        Value::Table(table) => table.first().filter(|_| table.len() == 1).ok_or(KINDS)?,
        _ => return Err(KINDS.to_owned()),
    };
    let Value::List(ends) = ends else { return Err(KINDS.to_owned()) };
    let [low, high] = &ends[..] else { return Err("needs two ends, as in [LOW, HIGH]".to_owned()) };
    match kind.as_str() {
        "int" => integers(low, high),
        "range" => floats(low, high).map(|[low, high]| Dimension::Range { low, high }),
        "log" => match floats(low, high)? {
            [low, high] if low > 0.0 => Ok(Dimension::Log { low, high }),
            _ => Err("is a log range, so both of its ends must be above 0".to_owned()),
        },
        _ => Err(KINDS.to_owned()),
    }
}

fn choice(choices: &[Value]) -> Result<Dimension, String> {
    if choices.is_empty() {
        Err("has no values".to_owned())
    } else if let Some(value) = choices.iter().find(|value| !is_usable(value)) {
        Err(format!("holds {value}, which a command cannot be given"))
    } else if let Some(value) = choices.iter().map(spelling).duplicates().next() {
        Err(format!("holds {value} twice"))
    } else {
        Ok(Dimension::Choice(choices.len()))
    }
}

fn floats(low: &Value, high: &Value) -> Result<[f64; 2], String> {
    match [low, high].map(|end| end.number().filter(|x| x.is_finite())) {
        [Some(from), Some(to)] if from < to => Ok([from, to]),
        [Some(_), Some(_)] => {
            Err(format!("is empty: its first end, {low}, must be below its second, {high}"))
        }
        _ => Err("needs finite numbers for its ends".to_owned()),
    }
}

fn integers(low: &Value, high: &Value) -> Result<Dimension, String> {
    let whole = |end: &Value| if let Value::Int(n) = end { i64::try_from(*n).ok() } else { None };
    let Some((low, high)) = whole(low).zip(whole(high)) else {
        return Err("needs whole numbers of at most 64 bits for its ends".to_owned());
    };
    if low > high {
        Err(format!("is empty: its first end, {low}, must not be above its second, {high}"))
    } else if high.abs_diff(low) >= Dimension::MOST_INTEGERS {
        Err("has more values than the limit of 2^48".to_owned())
    } else {
        Ok(Dimension::Int { low, high })
    }
}
