//! `score.perturb`: adds noise to one detector.

use crate::{Table, fraction};
use anyhow::Result;
use pipe_builtin::{Builtin, Input, Invalid, Output, Task};
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Perturb {
    /// The detector to change.
    detector: String,
    /// The size of the noise, which is uniform between `-by` and `by`.
    by: f64,
    /// A row's noise depends on this and on its id alone.
    #[serde(default)]
    seed: u64,
}

impl Builtin for Perturb {
    const NAME: &'static str = "score.perturb";
    const ABOUT: &'static str = "Adds uniform noise to one detector, as a live scorer's rounding would";
    const INPUTS: &'static [Input] = &[Input::required("table", "a score table")];

    fn outputs() -> Vec<Output> {
        vec![Output::new("table", "table.csv", "the table with that detector changed")]
    }

    fn check(&self, _: &[&str]) -> Result<(), Invalid> {
        if self.by < 0.0 { Err(Invalid::new("by", "must be 0 or more")) } else { Ok(()) }
    }

    fn run(self, task: &Task) -> Result<()> {
        let mut table = Table::read(task.input("table")?)?;
        let (column, salt) = (table.position(&self.detector)?, format!("perturb:{}", self.seed));
        let rows = table.detectors[column].par_iter_mut().zip(table.ids.par_iter());
        rows.for_each(|(score, id)| *score += self.by * (2.0 * fraction(&salt, id) - 1.0));
        table.write(task.output("table")?)
    }
}
