//! `fuse.fit`: fits one rule.

use super::fusion::{Fitting, Form, Fusion};
use super::rule::{self, Method, Suppress, Weights};
use super::{constants, logistic};
use crate::Table;
use crate::measure::Cost;
use crate::table::cell;
use anyhow::{Result, ensure};
use pipe_builtin::{Builtin, Input, Invalid, Output, Task};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Fit {
    /// The split to fit on. Without it, every row.
    split: Option<String>,
    /// Each detector's weight, in the order summed. Without it, all but the suppressor weigh the same.
    weights: Option<Weights>,
    /// `{ detector, below, base_above, factor }`: multiplies a fused score above `base_above` by `factor` when
    /// this detector's raw score is under `below`.
    suppress: Option<Suppress>,
    /// The expected share of positives in deployment.
    prior: f64,
    /// `rank`, the default, weighs the detectors' ranks. `logistic` fits a weight to each raw score, for an `llr`.
    #[serde(skip_serializing_if = "Method::is_rank")]
    method: Method,
    /// For `logistic`: `{ prior, miss, false_alarm }`, at which it fits best. Without it, 0.5, 1 and 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    cost: Option<Cost>,
    /// For `logistic`: the detectors to fuse. Without it, all.
    #[serde(skip_serializing_if = "Option::is_none")]
    detectors: Option<Vec<String>>,
    /// Groups whose rows are left out of the fit.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    without: Vec<String>,
}

impl Default for Fit {
    fn default() -> Self {
        Self {
            split: None,
            weights: None,
            suppress: None,
            prior: 0.5,
            method: Method::Rank,
            cost: None,
            detectors: None,
            without: Vec::new(),
        }
    }
}

impl Builtin for Fit {
    const NAME: &'static str = "fuse.fit";
    const ABOUT: &'static str = "Fits one fusion rule, and its calibration";
    const INPUTS: &'static [Input] =
        &[Input::required("table", "a score table with labels"), constants::MODELS];

    fn outputs() -> Vec<Output> {
        vec![constants::output(
            "`weights`, `prior` and `models`; by ranks also `suppress`, `a`, `b` and `references`; for `logistic` also \
             `offset`, `means`, `cost`, `inverted` and `separable`",
        )]
    }

    fn check(&self, _: &[&str]) -> Result<(), Invalid> {
        constants::check_prior(self.prior)?;
        let only_for =
            |field, method| Err(Invalid::new(field, format!("is only for `method = \"{method}\"`")));
        match self.method {
            Method::Rank if self.cost.is_some() => only_for("cost", "logistic"),
            Method::Rank if self.detectors.is_some() => only_for("detectors", "logistic"),
            Method::Rank => {
                self.weights.as_ref().map_or(Ok(()), |weights| rule::check(weights, self.suppress.as_ref()))
            }
            Method::Logistic if self.weights.is_some() => only_for("weights", "rank"),
            Method::Logistic if self.suppress.is_some() => only_for("suppress", "rank"),
            Method::Logistic => {
                self.cost.map_or(Ok(()), |cost| cost.check("cost"))?;
                self.detectors.as_deref().map_or(Ok(()), logistic::check_detectors)
            }
        }
    }

    fn run(self, task: &Task) -> Result<()> {
        let table = Table::read(task.input("table")?)?;
        let form = match (self.method, self.weights) {
            (Method::Logistic, _) => Form::Logistic {
                detectors: self.detectors.map_or_else(|| unsuppressing(&table, None), Ok)?,
                cost: self.cost.unwrap_or(Cost::EVEN),
            },
            (Method::Rank, Some(weights)) => Form::Rank { weights, suppress: self.suppress },
            (Method::Rank, None) => {
                let names = unsuppressing(&table, self.suppress.as_ref())?;
                let weights = names.iter().map(|name| (name.clone(), 1.0 / names.len() as f64)).collect();
                Form::Rank { weights, suppress: self.suppress }
            }
        };
        let on = Fitting {
            table: &table,
            split: self.split.as_deref(),
            without: &self.without,
            prior: self.prior,
            models: &constants::models(task)?,
        };
        let fusion = Fusion::fit(form, &on)?;
        fusion.warnings().iter().for_each(|warning| eprintln!("warning: {warning}"));
        fusion.write(task.output("constants")?)
    }
}

/// The detectors that may have a weight.
pub fn unsuppressing(table: &Table, suppress: Option<&Suppress>) -> Result<Vec<String>> {
    let free = |name: &&str| suppress.is_none_or(|suppress| !cell::alike(name, &suppress.detector));
    let names: Vec<String> = table.raw_detectors().filter(free).map(str::to_owned).collect();
    ensure!(!names.is_empty(), "the table has no detector to weigh");
    Ok(names)
}
