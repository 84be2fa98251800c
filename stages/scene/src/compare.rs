//! `scene.compare`: whether a model beats a baseline, and how surely.

use crate::baseline::Baseline;
use crate::collection::{Place, files};
use crate::scorecard::LEAST_VISIBLE;
use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use pipe_builtin::{Builtin, Input, Invalid, Output, Summary, Task};
use pipe_stats::{Estimate, Interval};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

const MODEL: &str = "model";
const BASELINE: &str = "baseline";
/// Differences that lie this close together show no noise, in dB.
const EQUAL: f64 = 1e-9;
/// Each metric in the table, with its heading and its places after the point.
const COLUMNS: [(&str, &str, usize); 6] = [
    ("psnr", "PSNR", 2),
    ("depth_absrel", "depth AbsRel", 2),
    ("psnr_seen", "PSNR, seen", 2),
    ("ssim_scored", "SSIM, scored", 3),
    ("chamfer", "Chamfer, m", 2),
    ("fscore", "F-score", 2),
];

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Compare {
    /// What to call each input in the table and the answer, such as `baseline = "the plane sweep"`.
    labels: BTreeMap<String, String>,
}

/// As much of a report of `scene.score` or `scene.evaluate` as is compared.
#[derive(Deserialize)]
struct Scored {
    data: String,
    truth: Option<String>,
    #[serde(default)]
    checkpoint: Value,
    parameters: Value,
    baseline: Option<Baseline>,
    metrics: Value,
    scenes: Vec<Scene>,
    windows: BTreeSet<Place>,
}

#[derive(Deserialize)]
struct Scene {
    scene: String,
    metrics: Value,
}

impl Builtin for Compare {
    const NAME: &'static str = "scene.compare";
    const ABOUT: &'static str =
        "Says whether a model's PSNR beats a baseline's, with a paired interval over scenes";
    const INPUTS: &'static [Input] = &[
        Input::required(MODEL, "a report of `scene.score`, or of `scene.evaluate` with `metrics = \"all\"`"),
        Input::required(BASELINE, "such a report, of the same windows and box"),
        Input::optional("*", "more such reports, for the table"),
    ];

    fn outputs() -> Vec<Output> {
        let about = "the `answer`, the `difference` in PSNR with its `mean`, `low` and `high`, and each input's `metrics` in `rows`";
        vec![Output::new("report", "report.json", about)]
    }

    fn check(&self, inputs: &[&str]) -> Result<(), Invalid> {
        match self.labels.keys().find(|name| !inputs.contains(&name.as_str())) {
            Some(name) => Err(Invalid::new("labels", format!("there is no input `{name}`"))),
            None => Ok(()),
        }
    }

    fn summary(report: &Value) -> Option<Summary> {
        let cells = |row: &Value| {
            let figure = |(name, _, places): (&str, &str, usize)| {
                row["metrics"][name].as_f64().map_or(String::new(), |value| format!("{value:.places$}"))
            };
            let label = row["label"].as_str().unwrap_or_default().to_owned();
            std::iter::once(label).chain(COLUMNS.map(figure)).collect()
        };
        let corner = format!("on {} scenes", report["data"].as_str()?);
        Some(Summary {
            answer: report["answer"].as_str()?.to_owned(),
            heads: std::iter::once(corner).chain(COLUMNS.map(|(_, head, _)| head.to_owned())).collect(),
            rows: report["rows"].as_object()?.values().map(cells).collect(),
        })
    }

    fn run(self, task: &Task) -> Result<()> {
        let mut reports = IndexMap::new();
        for name in task.inputs.keys() {
            let report: Scored = files::json(task.input(name)?)
                .with_context(|| format!("`{name}` is not a report of `scene.score` or `scene.evaluate`"))?;
            ensure!(
                report.truth.is_some(),
                "`{name}` lacks the further metrics; give `scene.evaluate` `metrics = \"all\"`"
            );
            reports.insert(name.as_str(), report);
        }
        let needed = |name: &str| reports.get(name).with_context(|| format!("input `{name}` is missing"));
        let (model, baseline) = (needed(MODEL)?, needed(BASELINE)?);
        reports.iter().try_for_each(|(name, report)| report.check_like(model, name))?;

        let differences = model.gains_over(baseline)?;
        let mean = crate::metrics::mean(differences.iter().copied()).context(
            "no scene has a scored pixel; see that the scenes have depth, and lie within `bounds`",
        )?;
        let interval = interval(model, baseline, &differences);

        let mut rows: Vec<(&str, &Value)> =
            reports.iter().map(|(name, report)| (*name, &report.metrics)).collect();
        rows.sort_by(|a, b| psnr(a.1).unwrap_or(0.0).total_cmp(&psnr(b.1).unwrap_or(0.0)));
        let row = |(name, metrics): (&str, &Value)| {
            (name.to_owned(), json!({ "label": self.label(name), "metrics": metrics }))
        };
        let report = json!({
            "answer": self.answer(&model.data, differences.len(), mean, interval) + &baseline.settings(),
            "data": model.data,
            "scenes": differences.len(),
            "difference": { "mean": mean, "low": interval.ok().map(|it| it.low), "high": interval.ok().map(|it| it.high) },
            "rows": rows.into_iter().map(row).collect::<Value>(),
        });
        task.write_json("report", &report)
    }
}

/// The interval of the mean gain, or why none can be trusted.
fn interval(model: &Scored, baseline: &Scored, differences: &[f64]) -> Result<Interval, &'static str> {
    if model.baseline.as_ref().is_some_and(Baseline::reads_the_truth) {
        return Err("it was given the true depth");
    } else if model.metrics["visible_share"].as_f64().is_none_or(|share| share < LEAST_VISIBLE) {
        return Err("most surfaces lie outside the box, where the truth is black; widen the bounds");
    }
    let has_noise = differences.iter().any(|difference| (difference - differences[0]).abs() > EQUAL);
    let interval = has_noise.then(|| Estimate::of_mean(differences).interval(0.95)).flatten();
    let interval = interval.ok_or("an interval takes two scenes or more whose differences vary")?;
    let seen = |report: &Scored| report.metrics["psnr_seen"].as_f64();
    if interval.low > 0.0 && seen(model) < seen(baseline) {
        return Err("it trails on the surfaces that the photos show");
    }
    Ok(interval)
}

fn psnr(metrics: &Value) -> Option<f64> {
    metrics["psnr"].as_f64()
}

impl Compare {
    fn label(&self, name: &str) -> String {
        match (self.labels.get(name), name) {
            (Some(label), _) => label.clone(),
            (None, MODEL | BASELINE) => format!("the {name}"),
            (None, _) => name.to_owned(),
        }
    }

    fn answer(&self, data: &str, scenes: usize, mean: f64, interval: Result<Interval, &str>) -> String {
        let (model, baseline, size) = (self.label(MODEL), self.label(BASELINE), mean.abs());
        let on = format!("On {scenes} {data} scene{}", if scenes == 1 { "" } else { "s" });
        let side = if mean > 0.0 { "leads" } else { "trails" };
        let differs = format!("{model} {side} {baseline} by {size:.2} dB of PSNR");
        match interval {
            Ok(Interval { low, high, .. }) if low > 0.0 => {
                format!(
                    "{on}, {model} beats {baseline} by {size:.2} dB of PSNR (95% interval {low:.2} to {high:.2})."
                )
            }
            Ok(Interval { low, high, .. }) if high < 0.0 => format!(
                "{on}, {model} loses to {baseline} by {size:.2} dB of PSNR (95% interval {:.2} to {:.2}).",
                -high, -low
            ),
            Ok(Interval { low, high, .. }) => {
                format!(
                    "{on}, {differs}, which may be chance (95% interval of its gain: {low:+.2} to {high:+.2})."
                )
            }
            Err(why) => format!("{on}, {differs}, which is inconclusive: {why}."),
        }
    }
}

impl Scored {
    /// For each scene that has a scored pixel, its PSNR less the other's.
    fn gains_over(&self, other: &Self) -> Result<Vec<f64>> {
        let mut gains = Vec::new();
        for scene in self.windows.iter().map(|place| &place.scene).collect::<BTreeSet<_>>() {
            let of = |report: &Self| {
                report.scenes.iter().find(|it| it.scene == *scene).map(|it| psnr(&it.metrics))
            };
            match (of(self), of(other)) {
                (Some(Some(ours)), Some(Some(theirs))) => gains.push(ours - theirs),
                (Some(None), Some(None)) => {}
                _ => bail!("a report lacks the PSNR of `{scene}`; give reports as their stages wrote them"),
            }
        }
        Ok(gains)
    }

    /// A sentence for a baseline that was set by its user, since one that is set badly is easy to beat.
    fn settings(&self) -> String {
        let changes = self.baseline.as_ref().map(Baseline::changes).unwrap_or_default();
        if changes.is_empty() { String::new() } else { format!(" The baseline has {}.", changes.join(", ")) }
    }

    fn bounds(&self) -> &Value {
        self.parameters.get("bounds").unwrap_or(&self.checkpoint["model"]["bounds"])
    }

    /// Figures of other pixels cannot be set side by side.
    fn check_like(&self, model: &Self, name: &str) -> Result<()> {
        ensure!(
            self.windows == model.windows && self.truth == model.truth,
            "`{name}` and `{MODEL}` were measured on different views; give both the same `scenes` and `windows`"
        );
        ensure!(
            self.bounds() == model.bounds(),
            "`{name}` was measured within {} and `{MODEL}` within {}; give both the same `bounds`",
            self.bounds(),
            model.bounds()
        );
        Ok(())
    }
}
