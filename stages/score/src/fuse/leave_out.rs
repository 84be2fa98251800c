//! `fuse.leave_out`: how logistic fusion does on a group that it has never seen.

use super::fit::unsuppressing;
use super::logistic::{self, Logistic};
use crate::measure::{Cost, classes};
use crate::table::cell;
use crate::table::groups::{Group, picked};
use crate::{Ranking, Table};
use anyhow::{Context, Result};
use indexmap::IndexMap;
use pipe_builtin::{Builtin, Input, Invalid, Output, Progress, Task};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LeaveOut {
    /// The split to fit on.
    fit: String,
    /// The split to measure on. It must differ from `fit`.
    split: String,
    /// `{ prior, miss, false_alarm }`, for the fits and the DCFs.
    cost: Cost,
    /// The detectors to fuse. Without it, all.
    detectors: Option<Vec<String>>,
}

#[derive(Clone, Copy, Serialize)]
struct Figures {
    eer: f64,
    min_dcf: f64,
    act_dcf: f64,
    cllr: f64,
    min_cllr: f64,
}

#[derive(Serialize)]
struct OfGroup {
    /// By the fit on all groups.
    seen: Figures,
    left_out: Figures,
    /// What leaving it out adds to its actual DCF.
    rise: f64,
}

#[derive(Serialize)]
struct Named<'a> {
    group: &'a str,
    #[serde(flatten)]
    figures: &'a OfGroup,
}

fn highest<'a>(groups: &'a IndexMap<&str, OfGroup>, figure: fn(&OfGroup) -> f64) -> Option<Named<'a>> {
    let (group, figures) = groups.iter().max_by(|(_, a), (_, b)| figure(a).total_cmp(&figure(b)))?;
    Some(Named { group, figures })
}

impl Builtin for LeaveOut {
    const NAME: &'static str = "fuse.leave_out";
    const ABOUT: &'static str =
        "Measures logistic fusion on each group, fitted with that group and without it";
    const INPUTS: &'static [Input] = &[Input::required("table", "a score table with labels and splits")];

    fn outputs() -> Vec<Output> {
        let about = "`groups.NAME.seen` and `.left_out`, each with `eer`, `min_dcf`, `act_dcf`, `cllr` and `min_cllr`, \
                     and `.rise`, the difference in `act_dcf`; their `count`; `worst`, the `group` with the largest \
                     `rise`; `hardest`, that with the highest `left_out.act_dcf`; and `skipped`";
        vec![Output::new("report", "report.json", about)]
    }

    fn check(&self, _: &[&str]) -> Result<(), Invalid> {
        if cell::alike(&self.fit, &self.split) {
            return Err(Invalid::new("split", "is the one that is fitted; measure another"));
        }
        self.cost.check("cost")?;
        self.detectors.as_deref().map_or(Ok(()), logistic::check_detectors)
    }

    fn run(self, task: &Task) -> Result<()> {
        let table = Table::read(task.input("table")?)?;
        let detectors = self.detectors.clone().map_or_else(|| unsuppressing(&table, None), Ok)?;
        let (fit_part, measured_part) = (table.part(Some(&self.fit))?, table.part(Some(&self.split))?);
        let of_all = Logistic::fit(&table, &fit_part, &detectors, self.cost)?;
        let (fitted, measured) = match table.groups {
            Some(_) => {
                (table.grouped(fit_part.rows(table.len()))?, table.grouped(measured_part.rows(table.len()))?)
            }
            None => Default::default(),
        };

        let (mut groups, mut skipped) = (IndexMap::new(), Vec::new());
        for (done, group) in measured.iter().enumerate().filter(|(_, group)| !group.name.is_empty()) {
            task.report(Progress { done: done as u64, total: measured.len() as u64, loss: None });
            let others = || fitted.iter().filter(|other: &&Group| !cell::alike(other.name, group.name));
            if others().all(|other| other.positives.is_empty())
                || others().all(|other| other.negatives.is_empty())
            {
                skipped.push(group.name);
                continue;
            }
            let part = table.part_without(Some(&self.fit), &[group.name.to_owned()])?;
            let without = Logistic::fit(&table, &part, &detectors, self.cost)
                .with_context(|| format!("without the group `{}`", group.name))?;
            let rows = group.judged_rows(&measured);
            let (seen, left_out) =
                (self.measure(&of_all, &table, &rows)?, self.measure(&without, &table, &rows)?);
            groups.insert(group.name, OfGroup { seen, left_out, rise: left_out.act_dcf - seen.act_dcf });
        }
        let report = json!({
            "count": groups.len(),
            "worst": highest(&groups, |group| group.rise),
            "hardest": highest(&groups, |group| group.left_out.act_dcf),
            "skipped": skipped,
            "groups": groups,
        });
        task.write_json("report", &report)
    }
}

impl LeaveOut {
    fn measure(&self, fusion: &Logistic, table: &Table, rows: &[usize]) -> Result<Figures> {
        let llr = fusion.fuse(rows.len(), |name| Ok(picked(table.scores(name)?, rows)))?;
        let [positives, negatives] = classes(&llr, &picked(table.labels()?, rows));
        let ranking = Ranking::of(&positives, &negatives);
        let figures = || {
            Some(Figures {
                eer: ranking.eer()?,
                min_dcf: ranking.min_dcf(self.cost)?,
                act_dcf: ranking.act_dcf(self.cost)?,
                cllr: ranking.ratio_cllr()?,
                min_cllr: ranking.min_cllr()?,
            })
        };
        let split = &self.split;
        figures().with_context(|| {
            format!("the split `{split}` lacks one of the two classes; check `positive` and the shares")
        })
    }
}
