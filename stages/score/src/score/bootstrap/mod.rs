//! `score.bootstrap`: how surely one detector beats another on the same rows.

mod draw;

use super::split::By;
use crate::measure::{Cost, Tie};
use crate::table::LLR;
use crate::{Ranking, Table};
use anyhow::{Context, Result, ensure};
use draw::Plan;
use pipe_builtin::{Builtin, Input, Invalid, Output, Task};
use pipe_stats::quantile;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

/// Neither this nor the seed is a parameter, so that there is no luckier draw to look for.
const RESAMPLES: u64 = 2_000;

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Bootstrap {
    /// A column of scores. The difference is its metric minus that of `b`.
    a: String,
    /// The column of scores to compare it with.
    b: String,
    /// `auroc`, `auprc`, `eer` or `min_dcf`; for log-likelihood ratios also `act_dcf`, `cllr` or `min_cllr`.
    metric: Metric,
    /// `{ prior, miss, false_alarm }`, for `min_dcf` and `act_dcf`.
    cost: Option<Cost>,
    /// The split to measure. Without it, every row.
    split: Option<String>,
    /// `id` draws rows, within each class. `group` draws whole groups, where rows of one are not independent.
    #[serde(default = "by_id")]
    by: By,
    /// The share of resamples that lie between `low` and `high`.
    #[serde(default = "usual_level")]
    level: f64,
    /// The largest share of either class that may lack one of the two scores. Those rows are left out of both.
    #[serde(default = "usual_max_missing")]
    max_missing: f64,
}

fn by_id() -> By {
    By::Id
}

fn usual_level() -> f64 {
    0.95
}

fn usual_max_missing() -> f64 {
    0.01
}

#[derive(Clone, Copy, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum Metric {
    Auroc,
    Auprc,
    Eer,
    MinDcf,
    ActDcf,
    Cllr,
    MinCllr,
}

/// A labelled row with a score.
#[derive(Clone, Copy)]
struct Scored {
    score: f64,
    is_positive: bool,
    /// Its place among the counts of a draw.
    unit: usize,
}

impl Builtin for Bootstrap {
    const NAME: &'static str = "score.bootstrap";
    const ABOUT: &'static str =
        "Computes a bootstrap interval for the paired difference in a metric between two detectors";
    const INPUTS: &'static [Input] = &[
        Input::required("table", "a score table with labels"),
        Input::optional("table_b", "another table to take `b` from, by id"),
    ];

    fn outputs() -> Vec<Output> {
        let about = "`mean` (the difference on the rows as they are), `low` and `high`; the figures `a` and `b`; `rows`, \
                     `missing` and `groups`";
        vec![Output::new("report", "report.json", about)]
    }

    fn check(&self, _: &[&str]) -> Result<(), Invalid> {
        match (self.metric, self.cost) {
            (Metric::MinDcf | Metric::ActDcf, Some(cost)) => cost.check("cost")?,
            (Metric::MinDcf | Metric::ActDcf, None) => {
                return Err(Invalid::new("metric", "a DCF needs `cost = { prior, miss, false_alarm }`"));
            }
            (_, Some(_)) => {
                return Err(Invalid::new("cost", "is only for `min_dcf` and `act_dcf`; take it out"));
            }
            (_, None) => {}
        }
        if !(0.5..=0.995).contains(&self.level) {
            return Err(Invalid::new(
                "level",
                format!("must be from 0.5 to 0.995, for {RESAMPLES} resamples"),
            ));
        }
        if !(0.0..=1.0).contains(&self.max_missing) {
            return Err(Invalid::new("max_missing", "is a share, from 0 to 1"));
        }
        Ok(())
    }

    fn run(self, task: &Task) -> Result<()> {
        let table = Table::read(task.input("table")?)?;
        let (a, b) = (table.scores(&self.a)?, self.scores_of_b(task, &table)?);
        let (part, labels) = (table.part(self.split.as_deref())?, table.labels()?);
        let labelled: Vec<usize> = part.rows(table.len()).filter(|&row| labels[row].is_some()).collect();
        let rows: Vec<usize> =
            labelled.iter().copied().filter(|&row| !a[row].is_nan() && !b[row].is_nan()).collect();
        for (class, name) in [(true, "positives"), (false, "negatives")] {
            let count = |rows: &[usize]| rows.iter().filter(|&&row| labels[row] == Some(class)).count();
            let (all, paired, allowed) = (count(&labelled), count(&rows), self.max_missing);
            ensure!(
                (all - paired) as f64 <= allowed * all as f64,
                "{} of {all} {name} lack a score of `{}` or `{}`, over `max_missing = {allowed}`; score them, or raise it",
                all - paired,
                self.a,
                self.b
            );
            ensure!(
                paired > 1,
                "an interval needs two {name} or more, but there are {paired}; check `positive` and `split`"
            );
        }
        if matches!(self.metric, Metric::ActDcf | Metric::Cllr) {
            for name in [&self.a, &self.b].into_iter().filter(|name| !name.to_lowercase().contains(LLR)) {
                eprintln!(
                    "warning: this metric reads `{name}` as a log-likelihood ratio, which is unfair to a raw score; calibrate it with `fuse.fit`"
                );
            }
        }
        let plan = match self.by {
            By::Id => Plan::by_id(&table, &rows)?,
            By::Group => Plan::by_group(&table, &rows)?,
        };

        let [a, b] = [a, &b].map(|scores| {
            let scored = |&row: &usize| Scored {
                score: scores[row],
                is_positive: labels[row] == Some(true),
                unit: plan.unit_of(row),
            };
            let mut ranked: Vec<Scored> = rows.iter().map(scored).collect();
            ranked.par_sort_unstable_by(|x, y| y.score.total_cmp(&x.score));
            ranked
        });
        let once = plan.each_once();
        let (figure_a, figure_b) = (self.figure(&a, &once)?, self.figure(&b, &once)?);
        let difference = |number| {
            let counts = plan.draw(number);
            Ok(self.figure(&a, &counts)? - self.figure(&b, &counts)?)
        };
        let mut differences = (0..RESAMPLES).into_par_iter().map(difference).collect::<Result<Vec<f64>>>()?;
        let tail = (1.0 - self.level) / 2.0;
        let report = json!({
            "mean": figure_a - figure_b,
            "low": quantile(&mut differences, tail),
            "high": quantile(&mut differences, 1.0 - tail),
            "a": figure_a, "b": figure_b, "metric": self.metric, "level": self.level, "resamples": RESAMPLES,
            "split": self.split, "by": self.by, "rows": rows.len(), "missing": labelled.len() - rows.len(),
            "groups": plan.groups,
        });
        task.write_json("report", &report)
    }
}

impl Bootstrap {
    /// For each row of `table`.
    fn scores_of_b(&self, task: &Task, table: &Table) -> Result<Vec<f64>> {
        let Some(other) = task.optional("table_b")? else { return Ok(table.scores(&self.b)?.to_vec()) };
        let other = Table::read(&other.path)?;
        let scores = other.scores(&self.b).context("in input `table_b`")?;
        let rows = table.ids.rows_in(&other.ids);
        if let Some(theirs) = &other.labels {
            for (here, (ours, row)) in table.labels()?.iter().zip(&rows).enumerate() {
                let both = ours.zip(row.and_then(|row| theirs[row as usize]));
                ensure!(
                    both.is_none_or(|(ours, theirs)| ours == theirs),
                    "`table` and `table_b` give `{}` different labels; make them of the same rows",
                    table.ids.get(here)
                );
            }
        }
        Ok(rows.into_iter().map(|row| row.map_or(f64::NAN, |row| scores[row as usize])).collect())
    }

    /// The metric of `ranked` rows, highest score first, where each unit was drawn so many times.
    fn figure(&self, ranked: &[Scored], counts: &[u32]) -> Result<f64> {
        let mut ties: Vec<Tie> = Vec::with_capacity(ranked.len());
        for row in ranked.iter().filter(|row| counts[row.unit] > 0) {
            let count = u64::from(counts[row.unit]);
            let (positives, negatives) = if row.is_positive { (count, 0) } else { (0, count) };
            match ties.last_mut().filter(|tie| tie.score == row.score) {
                Some(tie) => {
                    tie.positives += positives;
                    tie.negatives += negatives;
                }
                None => ties.push(Tie { score: row.score, positives, negatives }),
            }
        }
        let ranking = Ranking::counted(ties.iter().copied());
        let figure = match self.metric {
            Metric::Auroc => ranking.separation().auroc,
            Metric::Auprc => ranking.separation().auprc,
            Metric::Eer => ranking.eer(),
            Metric::MinDcf => self.cost.and_then(|cost| ranking.min_dcf(cost)),
            Metric::ActDcf => self.cost.and_then(|cost| ranking.act_dcf(cost)),
            Metric::Cllr => ranking.ratio_cllr(),
            Metric::MinCllr => ranking.min_cllr(),
        };
        figure
            .filter(|figure| figure.is_finite())
            .context("the figure overflows; scale the scores or the costs down")
    }
}
