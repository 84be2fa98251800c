//! `fuse.sweep`: chooses among rules by a test that was declared beforehand.

mod candidates;
mod rows;

use super::constants;
use super::fusion::{Fitting, Form, Fusion};
use super::rule::Method;
use crate::measure::{Cost, classes};
use crate::score::metrics::check_costs;
use crate::table::{cell, listed};
use crate::{Ranking, Table};
use anyhow::{Context, Result};
use candidates::{Candidates, Rule};
use indexmap::IndexMap;
use pipe_builtin::{Builtin, Candidate, Input, Invalid, Leaderboard, Output, Task};
use rayon::prelude::*;
use rows::{Prepared, Rows};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::BTreeMap;

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sweep {
    /// The split to fit on. Without it, every row.
    split: Option<String>,
    /// By name, or as a list of tables with a `name`. Each has `weights`, or a `grid` step over the
    /// simplex of its `detectors` (by default all); either may have `suppress`. Or it has `method = "logistic"`, and
    /// perhaps `detectors` and a `cost` (by default the objective's). Any but a grid may have `without`. At most
    /// 100,000 rules.
    candidates: Candidates,
    /// The candidate to beat, or a detector by itself.
    baseline: String,
    /// The costs that `objective` and `guards` refer to: `NAME = { prior, miss, false_alarm }`.
    costs: BTreeMap<String, Cost>,
    /// `{ split, cost, by }`: a candidate must lower this minimum DCF, and by at least `by`.
    objective: Test,
    /// Each `{ split, cost, by }`: a candidate may raise this minimum DCF by at most `by`.
    #[serde(default)]
    guards: Vec<Test>,
    /// The expected share of positives in deployment, for the winner's calibration.
    #[serde(default = "even")]
    prior: f64,
    /// Groups whose rows are left out of every fit, and of the objective and the guards.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    without: Vec<String>,
}

fn even() -> f64 {
    0.5
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Test {
    split: String,
    cost: String,
    #[serde(default)]
    by: f64,
}

/// The minimum DCF by split, then by cost.
type Measured<'a> = IndexMap<&'a str, BTreeMap<&'a str, f64>>;

impl Builtin for Sweep {
    const NAME: &'static str = "fuse.sweep";
    const ABOUT: &'static str =
        "Chooses the best fusion rule under an objective and guards, and reports why the others lost";
    const INPUTS: &'static [Input] =
        &[Input::required("table", "a score table with labels and splits"), constants::MODELS];

    fn outputs() -> Vec<Output> {
        let about = "`winner`, `baseline`, and `candidates`: each one's `name`, rule, `min_dcf.SPLIT.COST`, `qualifies` and `reason`";
        vec![
            Output::new("report", "report.json", about),
            constants::output("the winner's, as `fuse.fit` gives them"),
        ]
    }

    fn check(&self, _: &[&str]) -> Result<(), Invalid> {
        check_costs(&self.costs)?;
        constants::check_prior(self.prior)?;
        for (field, test) in
            std::iter::once(("objective", &self.objective)).chain(self.guards.iter().map(|g| ("guards", g)))
        {
            if !self.costs.contains_key(&test.cost) {
                let known = listed(self.costs.keys().map(String::as_str));
                return Err(Invalid::new(
                    field,
                    format!("there is no cost `{}`; `costs` has {known}", test.cost),
                ));
            }
            if test.by < 0.0 {
                return Err(Invalid::new(field, "`by` must be 0 or more"));
            }
        }
        self.candidates.check()
    }

    fn leaderboard(report: &serde_json::Value) -> Option<Leaderboard> {
        let Test { split, cost, .. } = Test::deserialize(&report["objective"]).ok()?;
        let candidate = |row: &serde_json::Value| {
            Some(Candidate {
                name: row["name"].as_str()?.to_owned(),
                score: row["min_dcf"][&split][&cost].as_f64()?,
                reason: row["reason"].as_str()?.to_owned(),
            })
        };
        let mut candidates: Vec<_> =
            report["candidates"].as_array()?.iter().map(candidate).collect::<Option<_>>()?;
        candidates.sort_by(|a, b| a.score.total_cmp(&b.score));
        let measure = format!("minimum DCF `{cost}` on `{split}`, where lower is better");
        Some(Leaderboard { measure, winner: report["winner"].as_str()?.to_owned(), candidates })
    }

    fn run(self, task: &Task) -> Result<()> {
        let table = Table::read(task.input("table")?)?;
        let usual_cost = self.costs[&self.objective.cost];
        let (rules, baseline) = self.candidates.expand(&table, &self.baseline, usual_cost)?;
        let models = constants::models(task)?;
        let fit = |rule: &Rule| {
            let without = &[self.without.as_slice(), &rule.without].concat();
            let on = Fitting {
                table: &table,
                split: self.split.as_deref(),
                without,
                prior: self.prior,
                models: &models,
            };
            Fusion::fit(rule.form.clone(), &on)
        };
        let prepared = rules.iter().map(|rule| match &rule.form {
            Form::Rank { weights, suppress } if rule.without.is_empty() => {
                Ok(Prepared::SharedRanks { weights, suppress: suppress.as_ref() })
            }
            _ => fit(rule)
                .map(|fusion| Prepared::Fitted(fusion.into()))
                .with_context(|| format!("in the candidate `{}`", rule.name)),
        });
        let prepared = prepared.collect::<Result<Vec<_>>>()?;
        self.warn_if_judged_on_fitted_rows(&rules);
        let splits = self.splits(&table, &prepared)?;
        let measured: Vec<Result<Measured>> =
            prepared.par_iter().map(|rule| self.measure(rule, &splits)).collect();
        let measured = measured.into_iter().collect::<Result<Vec<_>>>()?;

        let faults: Vec<Option<String>> =
            measured.iter().map(|m| self.fault(m, &measured[baseline])).collect();
        let objective = |at: usize| self.objective.of(&measured[at]);
        let qualified = (0..rules.len()).filter(|&at| faults[at].is_none());
        let winner = qualified.min_by(|&a, &b| objective(a).total_cmp(&objective(b))).unwrap_or(baseline);
        let best = &rules[winner].name;
        let reason = |at: usize| match &faults[at] {
            _ if at == winner && at == baseline => "wins, as the baseline: no candidate qualifies".to_owned(),
            _ if at == winner => "wins".to_owned(),
            _ if at == baseline => format!("the baseline, beaten by `{best}`"),
            Some(fault) => fault.clone(),
            None if objective(at) == objective(winner) => {
                format!("ties with `{best}`, which was declared first")
            }
            None => format!("qualifies, but `{best}` is better by {:.6}", objective(at) - objective(winner)),
        };
        let rows = rules.iter().enumerate().map(|(at, rule)| {
            let mut row = json!({
                "name": rule.name, "weights": prepared[at].weights(), "suppress": prepared[at].suppress(), "min_dcf": measured[at],
                "qualifies": faults[at].is_none(), "reason": reason(at),
            });
            if let Form::Logistic { cost, .. } = &rule.form {
                row["method"] = json!(Method::Logistic);
                row["cost"] = json!(cost);
            }
            if !rule.without.is_empty() {
                row["without"] = json!(rule.without);
            }
            row
        });
        let report = json!({
            "winner": best, "baseline": rules[baseline].name, "objective": self.objective, "guards": self.guards,
            "improvement": objective(baseline) - objective(winner), "candidates": rows.collect::<Vec<_>>(),
        });

        let fusion = fit(&rules[winner])?;
        fusion.warnings().iter().for_each(|warning| eprintln!("warning: {warning}"));
        fusion.write(task.output("constants")?)?;
        task.write_json("report", &report)
    }
}

impl Test {
    fn of(&self, measured: &Measured) -> f64 {
        measured[self.split.as_str()][self.cost.as_str()]
    }
}

impl Sweep {
    fn warn_if_judged_on_fitted_rows(&self, rules: &[Rule]) {
        let is_fitted = self.split.as_ref().is_none_or(|fitted| cell::alike(fitted, &self.objective.split));
        if is_fitted && rules.iter().any(|rule| matches!(rule.form, Form::Logistic { .. })) {
            eprintln!(
                "warning: the objective's rows are also fitted, which flatters `logistic`; set `split` to another than `{}`",
                self.objective.split
            );
        }
    }

    /// Only the splits that the objective and guards name, so that no other is looked at.
    fn splits<'a>(&'a self, table: &'a Table, rules: &[Prepared<'a>]) -> Result<IndexMap<&'a str, Rows<'a>>> {
        let fitted = table.part_without(self.split.as_deref(), &self.without)?;
        let references = rows::references(table, &fitted, rules)?;
        let of_test = |test: &'a Test| {
            let part = table.part_without(Some(&test.split), &self.without)?;
            Ok((test.split.as_str(), Rows::new(table, part, &references, rules)?))
        };
        std::iter::once(&self.objective).chain(&self.guards).map(of_test).collect()
    }

    fn measure<'a>(&'a self, rule: &Prepared, splits: &IndexMap<&'a str, Rows>) -> Result<Measured<'a>> {
        let on_split = |(&split, rows): (&&'a str, &Rows)| {
            let fused = rows.fused(rule)?;
            let [positives, negatives] = classes(&fused, &rows.labels);
            let ranking = Ranking::of(&positives, &negatives);
            let costs = self.costs.iter().map(|(name, &cost)| Some((name.as_str(), ranking.min_dcf(cost)?)));
            let lacks = || {
                format!("the split `{split}` lacks one of the two classes; check `positive` and the shares")
            };
            Ok((split, costs.collect::<Option<_>>().with_context(lacks)?))
        };
        splits.iter().map(on_split).collect()
    }

    /// Why a candidate does not qualify.
    fn fault(&self, candidate: &Measured, baseline: &Measured) -> Option<String> {
        let (Test { split, cost, by }, gain) =
            (&self.objective, self.objective.of(baseline) - self.objective.of(candidate));
        if gain <= 0.0 {
            return Some(format!("does not improve `{cost}` on `{split}`: it is worse by {:.6}", gain.abs()));
        }
        if gain < *by {
            return Some(format!("improves `{cost}` on `{split}` by {gain:.6}, short of {by}"));
        }
        self.guards.iter().find_map(|guard| {
            let (Test { split, cost, by }, loss) = (guard, guard.of(candidate) - guard.of(baseline));
            (loss > *by)
                .then(|| format!("worsens `{cost}` on `{split}` by {loss:.6}, where the guard allows {by}"))
        })
    }
}
