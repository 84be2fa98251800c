//! Arithmetic item by item, and knowing which cells a list was gathered from, so that pairs are true pairs.

use super::Value;
use super::functions::arithmetic;
use foldhash::HashSet;
use itertools::Itertools;
use std::cell::RefCell;
use std::sync::Arc;

/// The label of each item's cell, less the axes that all of its list share. It is empty for an item of no cell.
type Cells = Arc<[String]>;

/// Follows a trial's number in a label, where an earlier trial in the list had the same values.
pub(crate) const REPEAT: &str = "@repeat";

/// The lists that have cells. Each is known by its address, which stays its own while it is held here.
#[derive(Default)]
pub(super) struct Pairing(RefCell<Vec<(Arc<Vec<Value>>, Cells)>>);

impl Pairing {
    /// `labels` are as in `model=a,seed=1`. What all share is left out, so that list pairs with `model=b`'s.
    pub fn gathered(&self, list: &Value, labels: &[&str]) {
        let varies =
            |axis: &&str| labels.len() == 1 || !labels.iter().all(|label| label.split(',').contains(axis));
        let varying: Vec<bool> =
            labels.iter().take(1).flat_map(|first| first.split(',')).map(|axis| varies(&axis)).collect();
        let cell = |label: &&str| {
            let axes = label.split(',').enumerate().filter(|(place, _)| varying.get(*place) != Some(&false));
            axes.map(|(_, axis)| axis).sorted().join(",")
        };
        self.set(list, Some(labels.iter().map(cell).collect()));
    }

    /// Gives a search's `trials` its cells, by their values. Any other report has none.
    pub fn trials(&self, report: &Value) {
        let Value::List(rows) = report else { return };
        let mut drawn = HashSet::default();
        let cell = |row: &Value| {
            let Value::Table(row) = row else { return None };
            if !row.keys().take(4).eq(["trial", "values", "objective", "status"]) {
                return None;
            }
            let values = row["values"].to_string().replace(',', ";");
            let repeat = if drawn.insert(values.clone()) { "" } else { REPEAT };
            Some(format!("trial={}({values}){repeat}", row["trial"]))
        };
        self.set(report, rows.iter().map(cell).collect());
    }

    /// Refuses a list that holds one result twice, as the sample of `function`.
    pub fn check_sample(&self, function: &str, list: &Value) -> Result<(), String> {
        match self.cells(list).map_or(0, |cells| cells.iter().filter(|cell| cell.contains(REPEAT)).count()) {
            0 => Ok(()),
            repeats => Err(format!(
                "`{function}` would count a result twice, since {repeats} of its values are from repeated draws; measure noise over a matrix of seeds"
            )),
        }
    }

    fn set(&self, list: &Value, cells: Option<Cells>) {
        if let (Value::List(items), Some(cells)) = (list, cells) {
            self.0.borrow_mut().push((items.clone(), cells));
        }
    }

    fn cells(&self, list: &Value) -> Option<Cells> {
        let Value::List(items) = list else { return None };
        self.0.borrow().iter().find(|(known, _)| Arc::ptr_eq(known, items)).map(|(_, cells)| cells.clone())
    }

    /// Says that `to` has an item for each of `from`.
    pub fn carry(&self, from: &Value, to: &Value) {
        self.set(to, self.cells(from));
    }

    pub fn arithmetic(&self, operator: &str, left: &Value, right: &Value) -> Result<Value, String> {
        match (operator, left, right) {
            ("+", Value::List(a), Value::List(b)) => {
                let joined = arithmetic(operator, left, right)?;
                let cells =
                    |list, count| self.cells(list).unwrap_or_else(|| vec![String::new(); count].into());
                self.set(&joined, Some([cells(left, a.len()), cells(right, b.len())].concat().into()));
                Ok(joined)
            }
            ("+", _, _) => arithmetic(operator, left, right),
            (_, Value::List(a), Value::List(b)) => {
                if a.len() != b.len() {
                    return Err(format!(
                        "`{operator}` cannot pair a list of {} with one of {}",
                        a.len(),
                        b.len()
                    ));
                }
                let cells = match (self.cells(left), self.cells(right)) {
                    (Some(left), Some(right)) => Some(shared(operator, &left, &right)?),
                    (left, right) => left.or(right),
                };
                let items = a.iter().zip(b.iter()).map(|(a, b)| arithmetic(operator, a, b));
                let result = Value::list(items.try_collect()?);
                self.set(&result, cells);
                Ok(result)
            }
            (_, Value::List(_), _) if right.number().is_some() => {
                self.each(left, |item| arithmetic(operator, item, right))
            }
            (_, _, Value::List(_)) if left.number().is_some() => {
                self.each(right, |item| arithmetic(operator, left, item))
            }
            _ => arithmetic(operator, left, right),
        }
    }

    /// Applies a function to a value, or to each item of a list.
    pub fn each(
        &self,
        value: &Value,
        apply: impl Fn(&Value) -> Result<Value, String>,
    ) -> Result<Value, String> {
        let Value::List(items) = value else { return apply(value) };
        let result = Value::list(items.iter().map(apply).try_collect()?);
        self.carry(value, &result);
        Ok(result)
    }
}

/// The cells of two lists of one length, which must agree.
fn shared(operator: &str, left: &[String], right: &[String]) -> Result<Cells, String> {
    let mut cells = Vec::with_capacity(left.len());
    for (a, b) in left.iter().zip(right) {
        // A list of one does not show which of its axes it was gathered over.
        let could_agree = left.len() == 1 && a.split(',').any(|axis| b.split(',').contains(&axis));
        if a != b && !a.is_empty() && !b.is_empty() && !could_agree {
            return Err(format!(
                "`{operator}` would pair the cell `{a}` with `{b}`; gather the same cells in the same order, or use `welch`"
            ));
        }
        cells.push(a.max(b).clone());
    }
    Ok(cells.into())
}
