//! `fuse.apply`: scores a table by fitted constants.

use super::constants::{self, Constants, FLOOR};
use super::fusion::Fusion;
use super::logistic::{self, Logistic};
use super::{rule, submission};
use crate::table::LLR;
use crate::table::spelling::IdAs;
use crate::{Table, fraction};
use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use pipe_builtin::{Builtin, Input, Invalid, Output, Task};
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Apply {
    /// Gives the probability of the negative class.
    flip: bool,
    /// The largest share of a weighted detector's rows that may be missing.
    max_missing: f64,
    /// The ids of the rows whose arithmetic the report spells out. Without it, the first row.
    explain: Vec<String>,
    /// `basename` or `stem`: the part of each id that counts, so that a template's paths meet the table's names.
    #[serde(skip_serializing_if = "Option::is_none")]
    id_as: Option<IdAs>,
}

impl Default for Apply {
    fn default() -> Self {
        Self { flip: false, max_missing: 0.01, explain: Vec::new(), id_as: None }
    }
}

impl Builtin for Apply {
    const NAME: &'static str = "fuse.apply";
    const ABOUT: &'static str = "Gives each row of a table its fused score and calibrated probability";
    const INPUTS: &'static [Input] = &[
        Input::required("table", "a score table"),
        Input::required("constants", "from `fuse.fit` or `fuse.sweep`"),
        Input::optional("template", "a sample submission, whose ids, header and order are kept"),
        constants::MODELS,
    ];

    fn outputs() -> Vec<Output> {
        vec![
            Output::new(
                "table",
                "table.csv",
                "the table with `fused`, `suppressed` and `probability`; for `logistic` also `llr`",
            )
            .within(1e-12, 0.0, &[]),
            Output::new("submission", "submission.tsv", "each id and its probability").within(
                1e-12,
                0.0,
                &[],
            ),
            Output::new(
                "report",
                "report.json",
                "`rows`, `missing.NAME`, `suppressed`, `undetermined` and `explained.ID`",
            ),
        ]
    }

    fn check(&self, inputs: &[&str]) -> Result<(), Invalid> {
        if self.id_as.is_some() && !inputs.contains(&"template") {
            return Err(Invalid::new(
                "id_as",
                "is only for a `template`; `score.table` shortens a table's ids",
            ));
        }
        match self.max_missing {
            0.0..=1.0 => Ok(()),
            _ => Err(Invalid::new("max_missing", "is a share, from 0 to 1")),
        }
    }

    fn run(self, task: &Task) -> Result<()> {
        let fusion = Fusion::read(task.input("constants")?)?;
        check_models(&fusion, task)?;
        let mut table = Table::read(task.input("table")?)?;
        if let Fusion::Logistic(_) = fusion {
            logistic::check_name_is_free(table.raw_detectors())?;
        }
        let rows = table.len();
        let mut missing = IndexMap::new();
        for name in fusion.detectors() {
            let count = table.scores(name)?.iter().filter(|score| score.is_nan()).count();
            if fusion.weights().contains_key(name) && count as f64 / rows as f64 > self.max_missing {
                let allowed = self.max_missing;
                bail!(
                    "`{name}` has no score for {count} of {rows} rows, over `max_missing = {allowed}`; score them, or raise it"
                );
            }
            missing.insert(name, count);
        }
        let mut explained = IndexMap::new();
        let first = table.ids.iter().take(usize::from(self.explain.is_empty()));
        for id in self.explain.iter().map(String::as_str).chain(first) {
            let row = table.ids.iter().position(|known| known == id);
            let row = row.with_context(|| format!("`explain` names `{id}`, which is not in the table"))?;
            explained.insert(id.to_owned(), explain(&fusion, &table, row)?);
        }

        let (fused, suppressed) = fusion.fuse(rows, |name| table.scores(name))?;
        let probability = |(row, &fused): (usize, &f64)| match &table.undetermined {
            Some(flags) if flags[row] => 0.999 * FLOOR * fraction("undetermined", table.ids.get(row)),
            _ => fusion.probability(fused, self.flip),
        };
        let probabilities: Vec<f64> = fused.par_iter().enumerate().map(probability).collect();
        let template = task.optional("template")?.map(|staged| staged.path.as_path());
        submission::write(task.output("submission")?, template, self.id_as, &table.ids, &probabilities)?;

        let count = |flags: &[bool]| flags.iter().filter(|&&set| set).count();
        let report = json!({
            "rows": rows, "missing": missing, "suppressed": count(&suppressed),
            "undetermined": count(table.undetermined.as_deref().unwrap_or_default()),
            "flip": self.flip, "weights": fusion.weights(), "explained": explained,
        });
        table.suppressed = Some(suppressed);
        // An earlier fusion's `llr` must not pass for this one's.
        if table.has_fused_llr() {
            table.detectors.shift_remove(LLR);
        }
        let llr = matches!(fusion, Fusion::Logistic(_)).then(|| (LLR.to_owned(), fused.clone()));
        table.detectors.insert("fused".to_owned(), fused);
        table.detectors.extend(llr);
        table.detectors.insert("probability".to_owned(), probabilities);
        table.write(task.output("table")?)?;
        task.write_json("report", &report)
    }
}

fn check_models(fusion: &Fusion, task: &Task) -> Result<()> {
    let given = constants::models(task)?;
    for (name, fitted) in fusion.models() {
        let Some(digest) = given.get(name) else {
            bail!("the constants are bound to the model of `{name}`; give it as the input `model.{name}`");
        };
        ensure!(
            digest == fitted,
            "the model of `{name}` is {digest}, but the constants were fitted on {fitted}; fit them again"
        );
    }
    if let Some(name) = given.keys().find(|name| !fusion.models().contains_key(*name)) {
        bail!(
            "the constants are bound to no model of `{name}`; give `model.{name}` to the stage that fits them too"
        );
    }
    Ok(())
}

fn explain(fusion: &Fusion, table: &Table, row: usize) -> Result<String> {
    let mut text = match fusion {
        Fusion::Rank(constants) => explain_ranks(constants, table, row)?,
        Fusion::Logistic(logistic) => explain_logistic(logistic, table, row)?,
    };
    if table.undetermined.as_ref().is_some_and(|flags| flags[row]) {
        text += "; the row is undetermined, so its probability is under 0.001";
    }
    Ok(text)
}

/// One row's arithmetic, such as `1.5 × a + 0.4 × b + -2 = 1.400`, with each score.
fn explain_logistic(logistic: &Logistic, table: &Table, row: usize) -> Result<String> {
    let (mut terms, mut scores) = (Vec::new(), Vec::new());
    for (name, &weight) in &logistic.weights {
        terms.push(format!("{} × {name}", rounded(weight)));
        scores.push(match table.scores(name)?[row] {
            raw if raw.is_nan() => format!("{name} is missing, and counts as its mean"),
            raw => format!("{name} = {raw}"),
        });
    }
    let llr = logistic.fuse(1, |name| Ok([table.scores(name)?[row]]))?[0];
    Ok(format!(
        "{} + {} = {llr:.3}, where {}",
        terms.join(" + "),
        rounded(logistic.offset),
        scores.join(", ")
    ))
}

fn rounded(weight: f64) -> f64 {
    (weight * 1e6).round() / 1e6
}

/// One row's arithmetic, such as `0.6 × rank(a) + 0.4 × rank(b) = 0.640`, with each rank.
fn explain_ranks(constants: &Constants, table: &Table, row: usize) -> Result<String> {
    let (mut terms, mut ranks, mut base) = (Vec::new(), Vec::new(), [0.0]);
    for (name, &weight) in &constants.weights {
        let raw = table.scores(name)?[row];
        let rank = rule::ranks(&constants.references[name], &[raw]);
        rule::add(&mut base, weight, &rank);
        terms.push(format!("{} × rank({name})", rounded(weight)));
        ranks.push(format!("rank({name}) = {:.3}{}", rank[0], if raw.is_nan() { " (missing)" } else { "" }));
    }
    let mut text = format!("{} = {:.3}, where {}", terms.join(" + "), base[0], ranks.join(", "));
    if let Some(suppress) = &constants.suppress {
        let (raw, rule::Suppress { detector, below, factor, .. }) =
            (table.scores(&suppress.detector)?[row], suppress);
        if suppress.applies(raw, base[0]) {
            text +=
                &format!("; {detector} = {raw} is under {below}, so × {factor} = {:.3}", base[0] * factor);
        }
    }
    Ok(text)
}
