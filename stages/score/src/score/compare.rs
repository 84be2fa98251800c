//! `score.compare`: how far two tables agree on one column.

use crate::measure::sorted;
use crate::{Table, spearman};
use anyhow::{Context, Result};
use pipe_builtin::{Builtin, Input, Output, Task};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Compare {
    /// The column to compare.
    column: String,
    /// A row flips when it is at or above this in one table only.
    threshold: f64,
}

impl Default for Compare {
    fn default() -> Self {
        Self { column: "probability".into(), threshold: 0.5 }
    }
}

impl Builtin for Compare {
    const NAME: &'static str = "score.compare";
    const ABOUT: &'static str = "Measures how far two tables agree on one column, row by row";
    const INPUTS: &'static [Input] =
        &[Input::required("a", "a score table"), Input::required("b", "the score table to compare it with")];

    fn outputs() -> Vec<Output> {
        let about = "`shared`, `only_a` and `only_b` (ids with a score in both, or in one), `max_abs`, `mean_abs`, \
                     `spearman`, `flips` and `suppression_flips`";
        vec![Output::new("report", "report.json", about)]
    }

    fn run(self, task: &Task) -> Result<()> {
        let (a, b) = (Table::read(task.input("a")?)?, Table::read(task.input("b")?)?);
        let ours = a.scores(&self.column).context("in input `a`")?;
        let theirs = b.scores(&self.column).context("in input `b`")?;
        let pairs = a.ids.rows_in(&b.ids).into_iter().enumerate().filter_map(|(i, j)| Some((i, j? as usize)));
        let pairs: Vec<(usize, usize)> =
            pairs.filter(|&(i, j)| !ours[i].is_nan() && !theirs[j].is_nan()).collect();
        let (x, y): (Vec<f64>, Vec<f64>) = pairs.iter().map(|&(i, j)| (ours[i], theirs[j])).unzip();

        let gaps = sorted(x.iter().zip(&y).map(|(x, y)| (x - y).abs().min(f64::MAX)));
        let alone = |scores: &[f64]| scores.iter().filter(|score| !score.is_nan()).count() - pairs.len();
        let suppressed =
            |table: &Table, row: usize| table.suppressed.as_ref().is_some_and(|flags| flags[row]);
        let report = json!({
            "column": self.column,
            "shared": pairs.len(),
            "only_a": alone(ours),
            "only_b": alone(theirs),
            "max_abs": gaps.last(),
            "mean_abs": gaps.last().map(|_| gaps.iter().sum::<f64>() / gaps.len() as f64),
            "spearman": spearman(&x, &y),
            "flips": x.iter().zip(&y).filter(|&(&x, &y)| (x >= self.threshold) != (y >= self.threshold)).count(),
            "suppression_flips": pairs.iter().filter(|&&(i, j)| suppressed(&a, i) != suppressed(&b, j)).count(),
        });
        task.write_json("report", &report)
    }
}
