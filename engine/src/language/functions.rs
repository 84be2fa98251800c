//! Operators and functions. Each error is a message; the caller knows the place.

use super::Value::{self, Bool, Float, Huge, Int, List, Null, Table, Text};
use super::eval::unsound;
use super::membership::disjoint;
use super::statistics;
use std::cmp::Ordering;
use std::ops::RangeInclusive;

type Result<T> = std::result::Result<T, String>;

/// Each name, with how many values it takes.
pub(super) const FUNCTIONS: [(&str, RangeInclusive<usize>); 22] = [
    ("len", 1..=1),
    ("abs", 1..=1),
    ("min", 1..=usize::MAX),
    ("max", 1..=usize::MAX),
    ("sum", 1..=1),
    ("mean", 1..=1),
    ("std", 1..=1),
    ("median", 1..=1),
    ("sqrt", 1..=1),
    ("finite", 1..=1),
    ("defined", 1..=1),
    ("disjoint", 2..=2),
    ("range", 1..=1),
    ("log", 1..=1),
    ("exp", 1..=1),
    ("round", 1..=2),
    ("quantile", 2..=2),
    ("ci", 1..=2),
    ("welch", 2..=3),
    ("bootstrap", 1..=2),
    ("words", 1..=3),
    (PARAMS_FILE, 1..=2),
];

/// The function that `write` itself evaluates.
pub(crate) const PARAMS_FILE: &str = "params_file";

pub(super) const NOT_FINITE: &str = "the result is not a finite number";

pub(super) fn float(x: f64) -> Result<Value> {
    if x.is_finite() { Ok(Float(x)) } else { Err(NOT_FINITE.to_owned()) }
}

pub(super) fn number(value: &Value) -> Result<f64> {
    value.number().ok_or_else(|| format!("expected a number, found {}", value.kind()))
}

pub(super) fn items(value: &Value) -> Result<&[Value]> {
    if let List(items) = value { Ok(items) } else { Err(format!("expected a list, found {}", value.kind())) }
}

pub(super) fn arithmetic(operator: &str, left: &Value, right: &Value) -> Result<Value> {
    let whole = |n: Option<i128>| {
        n.and_then(Value::integer).ok_or_else(|| "the result is too large for an integer".to_owned())
    };
    match (operator, left, right) {
        ("+", Text(a), Text(b)) => Ok(Text(format!("{a}{b}"))),
        ("+", List(a), List(b)) => Ok(Value::list([&a[..], &b[..]].concat())),
        ("+", Int(a), Int(b)) => whole(a.checked_add(*b)),
        ("-", Int(a), Int(b)) => whole(a.checked_sub(*b)),
        ("*", Int(a), Int(b)) => whole(a.checked_mul(*b)),
        _ => match (operator, left.number().zip(right.number())) {
            (_, None) => Err(format!("`{operator}` cannot take {} and {}", left.kind(), right.kind())),
            ("+", Some((a, b))) => float(a + b),
            ("-", Some((a, b))) => float(a - b),
            ("*", Some((a, b))) => float(a * b),
            (_, Some((_, 0.0))) => Err("division by zero".to_owned()),
            (_, Some((a, b))) => float(a / b),
        },
    }
}

pub(super) fn compare(operator: &str, left: &Value, right: &Value) -> Result<bool> {
    Ok(match operator {
        "==" => equal(left, right)?,
        "!=" => !equal(left, right)?,
        "in" => contains(right, left)?,
        "not in" => !contains(right, left)?,
        "<" => order(left, right)?.is_lt(),
        "<=" => order(left, right)?.is_le(),
        ">" => order(left, right)?.is_gt(),
        _ => order(left, right)?.is_ge(),
    })
}

fn order(left: &Value, right: &Value) -> Result<Ordering> {
    let ordering = match (left, right) {
        (Text(a), Text(b)) => Some(a.cmp(b)),
        _ => left.order_numbers(right),
    };
    ordering.ok_or_else(|| format!("cannot compare {} with {}", left.kind(), right.kind()))
}

/// Looks at every pair, so that a mistyped item is an error wherever it stands.
pub(super) fn equal(left: &Value, right: &Value) -> Result<bool> {
    if let Some(bad) = unsound(left).or(unsound(right)) {
        return Err(format!("cannot compare {bad}"));
    }
    match (left, right) {
        (Bool(a), Bool(b)) => Ok(a == b),
        (List(a), List(b)) => {
            let mut same = a.len() == b.len();
            for (a, b) in a.iter().zip(b.iter()) {
                same &= equal(a, b)?;
            }
            Ok(same)
        }
        (Table(a), Table(b)) => {
            let mut same = a.len() == b.len();
            for (key, a) in a.iter() {
                same &= b.get(key).map_or(Ok(false), |b| equal(a, b))?;
            }
            Ok(same)
        }
        _ => order(left, right).map(Ordering::is_eq),
    }
}

fn contains(whole: &Value, part: &Value) -> Result<bool> {
    match (whole, part) {
        (List(items), _) => Ok(!disjoint(items, std::slice::from_ref(part))?),
        (Text(whole), Text(part)) => Ok(whole.contains(part)),
        (Table(table), Text(key)) => Ok(table.contains_key(key)),
        _ => Err(format!("cannot look for {} in {}", part.kind(), whole.kind())),
    }
}

/// Whether there is a number, and none is null or non-finite. Text and booleans in a table are
/// labels, and are passed over; anywhere else they are an error.
pub(super) fn finite(value: &Value) -> Result<bool> {
    let mut census = Census::default();
    census.add(value, false)?;
    Ok(census.finite > 0 && census.unsound == 0)
}

#[derive(Default)]
struct Census {
    finite: usize,
    unsound: usize,
}

impl Census {
    fn add(&mut self, value: &Value, in_table: bool) -> Result<()> {
        match value {
            List(items) => items.iter().try_for_each(|item| self.add(item, in_table))?,
            Table(table) => table.values().try_for_each(|item| self.add(item, true))?,
            Text(_) | Bool(_) if in_table => {}
            Null => self.unsound += 1,
            Huge(_) => self.finite += 1,
            other if number(other)?.is_finite() => self.finite += 1,
            _ => self.unsound += 1,
        }
        Ok(())
    }
}

pub(super) fn apply(name: &str, arguments: &[Value]) -> Result<Value> {
    match (name, arguments) {
        ("len", [Text(text)]) => Ok(Int(text.chars().count() as i128)),
        ("len", [Table(table)]) => Ok(Int(table.len() as i128)),
        ("len", [other]) => Ok(Int(items(other)?.len() as i128)),
        ("abs", [value]) => arithmetic("*", &Int(if number(value)? < 0.0 { -1 } else { 1 }), value),
        ("sqrt", [value]) => float(number(value)?.sqrt()),
        ("disjoint", [a, b]) => disjoint(items(a)?, items(b)?).map(Bool),
        ("range", [count]) => statistics::range(count),
        ("log", [value]) => float(libm::log(number(value)?)),
        ("exp", [value]) => float(libm::exp(number(value)?)),
        ("round", [value, places @ ..]) => statistics::round(value, places.first()),
        ("quantile", [list, q]) => statistics::quantile(list, q),
        ("ci", [list, level @ ..]) => statistics::ci(list, level.first()),
        ("welch", [a, b, level @ ..]) => statistics::welch(a, b, level.first()),
        ("bootstrap", [list, level @ ..]) => statistics::bootstrap(list, level.first()),
        (PARAMS_FILE, _) => Err(format!("`{name}` stands only as the whole value of a file in `write`")),
        (_, [list]) => summarise(name, items(list)?),
        (_, several) => summarise(name, several),
    }
}

fn median(mut numbers: Vec<f64>) -> f64 {
    let count = numbers.len();
    let mut nth = |index| *numbers.select_nth_unstable_by(index, f64::total_cmp).1;
    nth((count - 1) / 2).midpoint(nth(count / 2))
}

fn summarise(name: &str, values: &[Value]) -> Result<Value> {
    let numbers = values.iter().map(number).collect::<Result<Vec<f64>>>()?;
    let count = numbers.len();
    if count < if name == "std" { 2 } else { 1 } {
        return Err(format!("`{name}` of {}", if count == 0 { "nothing" } else { "one value" }));
    }
    // Taken about the first, so that the mean of equal values is that value.
    let mean = numbers[0] + numbers.iter().map(|x| x - numbers[0]).sum::<f64>() / count as f64;
    match name {
        "sum" => values.iter().try_fold(Int(0), |sum, value| arithmetic("+", &sum, value)),
        "mean" => float(mean),
        "std" => float(pipe_stats::deviation(&numbers)),
        "median" => float(median(numbers)),
        _ => {
            let better = if name == "min" { Ordering::Less } else { Ordering::Greater };
            values
                .iter()
                .try_fold(&values[0], |best, x| Ok(if order(x, best)? == better { x } else { best }))
                .cloned()
        }
    }
}
