//! Which parameters and axes tell rows apart.

use super::Row;
use crate::language::Value;
use foldhash::HashMap;
use rayon::prelude::*;
use std::collections::BTreeSet;

/// What some rows have for one setting.
struct Seen {
    first: Value,
    differs: bool,
    rows: usize,
}

impl Seen {
    fn has(&self, value: &Value) -> bool {
        // NaN is not equal to itself.
        self.first == *value
            || matches!((&self.first, value), (Value::Float(a), Value::Float(b)) if a.is_nan() && b.is_nan())
    }

    fn merge(&mut self, other: Self) {
        self.differs |= other.differs || !self.has(&other.first);
        self.rows += other.rows;
    }
}

#[derive(Default)]
struct Tally(HashMap<String, Seen>);

impl Tally {
    fn add(mut self, row: &Row) -> Self {
        row.settings(&mut |name, value| match self.0.get_mut(name) {
            Some(seen) => {
                seen.differs = seen.differs || !seen.has(value);
                seen.rows += 1;
            }
            None => {
                _ = self.0.insert(name.to_owned(), Seen { first: value.clone(), differs: false, rows: 1 })
            }
        });
        self
    }

    fn merge(mut self, other: Self) -> Self {
        for (name, seen) in other.0 {
            match self.0.get_mut(&name) {
                Some(ours) => ours.merge(seen),
                None => _ = self.0.insert(name, seen),
            }
        }
        self
    }
}

/// A setting differs where it has two values, or where only some rows of one stage have it.
pub(super) fn varying(rows: &[Row]) -> BTreeSet<String> {
    let mut stages = HashMap::<&str, Vec<&Row>>::default();
    rows.iter().for_each(|row| stages.entry(row.stage()).or_default().push(row));
    let of_stage = |rows: &Vec<&Row>| {
        let parts = rows.par_iter().fold(Tally::default, |tally, row| tally.add(row));
        let mut tally = parts.reduce(Tally::default, Tally::merge);
        tally.0.values_mut().for_each(|seen| seen.differs |= seen.rows < rows.len());
        tally
    };
    let all = stages.values().map(of_stage).fold(Tally::default(), Tally::merge);
    all.0.into_iter().filter(|(_, seen)| seen.differs).map(|(name, _)| name).collect()
}
