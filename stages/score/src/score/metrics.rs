//! `score.metrics`: measures every detector of a table.

use crate::measure::ratios::BayesError;
use crate::measure::{Cost, classes};
use crate::table::groups::picked;
use crate::table::{LLR, Part, cell};
use crate::{Calibration, Ranking, Separation, Table, plots};
use anyhow::{Result, bail};
use indexmap::IndexMap;
use pipe_builtin::{Builtin, Input, Invalid, Output, Task};
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::borrow::Cow;
use std::collections::BTreeMap;

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Metrics {
    /// The split to measure. Without it, every row.
    split: Option<String>,
    /// The costs for which to find the minimum DCF (detection cost function), and the actual DCF of `llr`:
    /// `NAME = { prior, miss, false_alarm }`.
    costs: BTreeMap<String, Cost>,
    /// `group` also measures each group, with all rows of the class that it lacks.
    #[serde(skip_serializing_if = "Option::is_none")]
    by: Option<By>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
enum By {
    Group,
}

#[derive(Serialize)]
struct Measured<'a> {
    missing: usize,
    #[serde(flatten)]
    separation: Separation,
    eer: Option<f64>,
    min_dcf: BTreeMap<&'a str, Option<f64>>,
    #[serde(flatten)]
    probability: Option<Probability>,
    #[serde(flatten)]
    ratio: Option<Ratio<'a>>,
    #[serde(skip)]
    curve: Option<Vec<(f64, f64)>>,
}

#[derive(Serialize)]
struct Ratio<'a> {
    act_dcf: BTreeMap<&'a str, Option<f64>>,
    cllr: Option<f64>,
    min_cllr: Option<f64>,
    #[serde(skip)]
    curve: Option<Vec<BayesError>>,
}

#[derive(Serialize)]
struct OfGroup<'a> {
    positives: usize,
    negatives: usize,
    detectors: IndexMap<&'a str, Measured<'a>>,
}

/// Only the figures of all rows are drawn.
#[derive(Clone, Copy, PartialEq)]
enum Curves {
    Wanted,
    Unwanted,
}

#[derive(Serialize)]
struct Probability {
    cllr: Option<f64>,
    #[serde(flatten)]
    calibration: Calibration,
}

pub fn check_costs(costs: &BTreeMap<String, Cost>) -> Result<(), Invalid> {
    costs.iter().try_for_each(|(name, cost)| cost.check(&format!("costs.{name}")))
}

impl Builtin for Metrics {
    const NAME: &'static str = "score.metrics";
    const ABOUT: &'static str = "Measures each detector of a table on its labelled rows";
    const INPUTS: &'static [Input] = &[Input::required("table", "a score table with labels")];

    fn outputs() -> Vec<Output> {
        let about = "`detectors.NAME` with `auroc`, `auprc`, `eer`, `min_dcf.COST` and `missing`; for `probability` \
                     also `brier`, `ece`, `cllr` and `reliability`; for `llr` also `act_dcf.COST`, `cllr` and `min_cllr`. \
                     With `by`, `groups.NAME.detectors` has the same";
        vec![
            Output::new("report", "report.json", about).within(1e-12, 1e-12, &[]),
            Output::new(
                "plots",
                "plots",
                "det.svg and roc.svg; reliability.svg for a `probability`, and bayes_error.svg for an `llr`",
            ),
        ]
    }

    fn check(&self, _: &[&str]) -> Result<(), Invalid> {
        check_costs(&self.costs)
    }

    fn run(self, task: &Task) -> Result<()> {
        let table = Table::read(task.input("table")?)?;
        let part = table.part(self.split.as_deref())?;
        let labels = part.of(table.labels()?);
        let mut detectors = self.measure_each(&table, |scores| part.of(scores), &labels, Curves::Wanted)?;

        let curves: Vec<_> =
            detectors.iter_mut().filter_map(|(&name, d)| Some((name, d.curve.take()?))).collect();
        let probability = detectors.get("probability").and_then(|d| d.probability.as_ref());
        plots::write(task.output("plots")?, &curves, probability.map(|p| &p.calibration))?;
        let count = |class| labels.iter().filter(|&&label| label == class).count();
        let mut report = json!({
            "split": self.split, "rows": labels.len(),
            "positives": count(Some(true)), "negatives": count(Some(false)), "unlabelled": count(None),
            "detectors": detectors,
        });
        if let Some((name, ratio)) = detectors.iter().find_map(|(name, it)| Some((name, it.ratio.as_ref()?)))
        {
            if let Some(sealed) = sealed_without_ratio(&report, name) {
                return task.write_json("report", &sealed);
            } else if let Some(curve) = &ratio.curve {
                plots::write_bayes_error(task.output("plots")?, curve)?;
            }
        }
        if let Some(By::Group) = self.by {
            report["groups"] = json!(self.measure_groups(&table, &part)?);
        }
        task.write_json("report", &report)
    }
}

/// Earlier releases measured a column `llr` as any other. This gives their report, in a replay of a seal that has it.
fn sealed_without_ratio(report: &Value, column: &str) -> Option<Value> {
    let (sealed, mut earlier) = (std::env::var("PIPE_SEALED_report").ok()?, report.clone());
    let figures = earlier["detectors"][column].as_object_mut()?;
    figures.retain(|name, _| !["act_dcf", "cllr", "min_cllr"].contains(&name.as_str()));
    let digest = blake3::hash(format!("{earlier:#}\n").as_bytes());
    (sealed == format!("blake3:{digest}")).then_some(earlier)
}

impl Metrics {
    fn measure_groups<'a>(&'a self, table: &'a Table, part: &Part) -> Result<IndexMap<&'a str, OfGroup<'a>>> {
        let groups = table.grouped(part.rows(table.len()))?;
        let mut measured = IndexMap::new();
        for group in groups.iter().filter(|group| !group.name.is_empty()) {
            let rows = group.judged_rows(&groups);
            let labels = picked(table.labels()?, &rows);
            let detectors =
                self.measure_each(table, |scores| picked(scores, &rows).into(), &labels, Curves::Unwanted)?;
            let positives = labels.iter().filter(|&&label| label == Some(true)).count();
            measured.insert(group.name, OfGroup { positives, negatives: rows.len() - positives, detectors });
        }
        Ok(measured)
    }

    /// `rows_of` takes from a whole column the rows that `labels` are of.
    fn measure_each<'a>(
        &'a self,
        table: &'a Table,
        rows_of: impl Fn(&'a [f64]) -> Cow<'a, [f64]> + Sync,
        labels: &[Option<bool>],
        curves: Curves,
    ) -> Result<IndexMap<&'a str, Measured<'a>>> {
        // Beside another `fused`, it is a detector that went into a fusion by ranks.
        let has_ratio = !table.detectors.contains_key("fused") || table.has_fused_llr();
        let columns: Vec<_> = table.detectors.iter().collect();
        let measured = columns.par_iter().map(|&(name, scores)| {
            let is_ratio = has_ratio && cell::alike(name, LLR);
            Ok((name.as_str(), self.measure(name, is_ratio, &rows_of(scores), labels, curves)?))
        });
        Ok(measured.collect::<Result<Vec<_>>>()?.into_iter().collect())
    }

    fn measure(
        &self,
        name: &str,
        is_ratio: bool,
        scores: &[f64],
        labels: &[Option<bool>],
        curves: Curves,
    ) -> Result<Measured<'_>> {
        let is_probability = name == "probability";
        if let Some(outside) =
            scores.iter().find(|&&p| is_probability && !p.is_nan() && !(0.0..=1.0).contains(&p))
        {
            bail!(
                "the column `probability` holds {outside}, which is not from 0 to 1; give a raw score another name"
            );
        }
        let [positives, negatives] = classes(scores, labels);
        let ranking = Ranking::of(&positives, &negatives);
        let is_drawn = curves == Curves::Wanted;
        let ratio = || Ratio {
            act_dcf: self.costs.iter().map(|(name, &cost)| (name.as_str(), ranking.act_dcf(cost))).collect(),
            cllr: ranking.ratio_cllr(),
            min_cllr: ranking.min_cllr(),
            curve: is_drawn.then(|| ranking.bayes_errors()).flatten(),
        };
        Ok(Measured {
            missing: scores.iter().filter(|score| score.is_nan()).count(),
            separation: ranking.separation(),
            eer: ranking.eer(),
            min_dcf: self.costs.iter().map(|(name, &cost)| (name.as_str(), ranking.min_dcf(cost))).collect(),
            probability: is_probability
                .then(|| Probability { cllr: ranking.cllr(), calibration: ranking.calibration() }),
            ratio: is_ratio.then(ratio),
            curve: ranking.errors().filter(|_| is_drawn).map(plots::thin),
        })
    }
}
