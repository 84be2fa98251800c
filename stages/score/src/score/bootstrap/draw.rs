//! Resampling a table's rows or groups. Every draw has both classes, and none depends on the order of rows.

use crate::Table;
use crate::table::groups::Group;
use anyhow::{Result, ensure};
use pipe_stats::Random;
use std::ops::Range;

/// With fewer, even the range from the best group to the worst is too narrow to be an interval.
const FEWEST_GROUPS: usize = 5;

/// What is drawn. A unit is a row, or a whole group.
pub struct Plan {
    /// For each row of the table. It means nothing for those that are not drawn.
    units: Vec<usize>,
    /// For each unit, whether it has a positive, and whether it has a negative.
    classes: Vec<[bool; 2]>,
    /// From each of these, a draw takes as many units as it has.
    strata: Vec<Range<usize>>,
    /// How many units are groups.
    pub groups: usize,
}

impl Plan {
    fn empty(table: &Table) -> Self {
        Self { units: vec![0; table.len()], classes: Vec::new(), strata: Vec::new(), groups: 0 }
    }

    /// `rows` must be labelled, and hold both classes.
    pub fn by_id(table: &Table, rows: &[usize]) -> Result<Self> {
        let (mut plan, labels) = (Self::empty(table), table.labels()?);
        for class in [true, false] {
            plan.add_rows(
                table,
                rows.iter().copied().filter(|&row| labels[row] == Some(class)).collect(),
                class,
            );
        }
        Ok(plan)
    }

    /// Where each group has one class, the classes are drawn apart. A class that is all one group, as bona fide
    /// speech is beside attacks, is drawn by rows: else it would seem to be known without error.
    pub fn by_group(table: &Table, rows: &[usize]) -> Result<Self> {
        let (mut plan, groups) = (Self::empty(table), table.grouped(rows.iter().copied())?);
        let (with_positives, without): (Vec<&Group>, Vec<&Group>) =
            groups.iter().partition(|group| !group.positives.is_empty());
        let is_mixed = with_positives.iter().any(|group| !group.negatives.is_empty());
        match (&with_positives[..], &without[..]) {
            _ if is_mixed => plan.add_groups(&groups.iter().collect::<Vec<_>>())?,
            ([only], negatives) => {
                plan.add_rows(table, only.positives.clone(), true);
                plan.add_groups(negatives)?;
            }
            (positives, [only]) => {
                plan.add_groups(positives)?;
                plan.add_rows(table, only.negatives.clone(), false);
            }
            (positives, negatives) => {
                plan.add_groups(positives)?;
                plan.add_groups(negatives)?;
            }
        }
        Ok(plan)
    }

    fn add_rows(&mut self, table: &Table, mut rows: Vec<usize>, is_positive: bool) {
        rows.sort_unstable_by_key(|&row| table.ids.get(row));
        self.strata.push(self.classes.len()..self.classes.len() + rows.len());
        for row in rows {
            self.units[row] = self.classes.len();
            self.classes.push([is_positive, !is_positive]);
        }
    }

    fn add_groups(&mut self, groups: &[&Group]) -> Result<()> {
        ensure!(
            groups.len() >= FEWEST_GROUPS,
            "an interval over groups needs {FEWEST_GROUPS} or more to draw from, but there are {}; use `by = \"id\"`, which says nothing of other groups",
            groups.len()
        );
        self.strata.push(self.classes.len()..self.classes.len() + groups.len());
        self.groups += groups.len();
        for Group { positives, negatives, .. } in groups {
            positives.iter().chain(negatives).for_each(|&row| self.units[row] = self.classes.len());
            self.classes.push([!positives.is_empty(), !negatives.is_empty()]);
        }
        Ok(())
    }

    pub fn unit_of(&self, row: usize) -> usize {
        self.units[row]
    }

    /// The counts of the rows as they are.
    pub fn each_once(&self) -> Vec<u32> {
        vec![1; self.classes.len()]
    }

    /// How many times the resample of this number takes each unit.
    pub fn draw(&self, number: u64) -> Vec<u32> {
        let mut random = Random::new(0, number);
        loop {
            let (mut counts, mut drawn) = (vec![0; self.classes.len()], [false; 2]);
            for stratum in &self.strata {
                for _ in stratum.clone() {
                    let unit = stratum.start + random.below(stratum.len());
                    counts[unit] += 1;
                    drawn = [0, 1].map(|class| drawn[class] | self.classes[unit][class]);
                }
            }
            if drawn == [true; 2] {
                return counts;
            }
        }
    }
}
