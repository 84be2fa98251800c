//! The charts of a search: the best so far, and each parameter against the objective.

use super::outputs::Shelf;
use crate::bind::is_summary;
use crate::language::Value;
use crate::{Project, Result};
use indexmap::IndexSet;
use itertools::Itertools;
use pipe_chart::{Axis, Chart, Form, Point, Scale, Series};
use pipe_store::{Access, Receipt};

/// A row of `trials.json`.
struct Trial {
    values: Value,
    /// At each budget that it reached. NaN where it has none.
    objectives: Vec<f64>,
}

fn field<'a>(table: &'a Value, name: &str) -> Option<&'a Value> {
    if let Value::Table(table) = table { table.get(name) } else { None }
}

fn trial(row: &Value) -> Option<Trial> {
    let objectives = match field(row, "objectives") {
        Some(Value::List(each)) if !each.is_empty() => &each[..],
        _ => std::slice::from_ref(field(row, "objective")?),
    };
    let objectives = objectives.iter().map(|value| value.number().unwrap_or(f64::NAN)).collect();
    Some(Trial { values: field(row, "values")?.clone(), objectives })
}

impl Project {
    /// Those of a stage's last finished search. It has none if it does not search.
    pub fn search_charts(&self, stage: &str) -> Result<Vec<Chart>> {
        let shelf = Shelf::open(self, Access::Read)?;
        let Some(key) = shelf.last_key(stage)? else { return Ok(Vec::new()) };
        let Some(outcome) = shelf.store.outcome(key)? else { return Ok(Vec::new()) };
        Ok(search_charts(&shelf.store.receipt(key, outcome.receipt)?).unwrap_or_default())
    }
}

/// `None` unless it is the receipt of a search's summary.
pub(crate) fn search_charts(receipt: &Receipt) -> Option<Vec<Chart>> {
    let parts = || receipt.parts.iter().filter(|_| is_summary(receipt));
    let part = |name: &str| parts().find(|part| part.name == name).map(|part| part.text.as_str());
    let (objective, budget) = (part("maximize").or(part("minimize"))?, part("budget"));
    let Value::List(rows) = Value::parse_json(part("write trials.json")?.as_bytes()).ok()? else {
        return None;
    };
    let trials: Vec<Trial> = rows.iter().map(trial).collect::<Option<_>>()?;
    let Value::Table(first) = &trials.first()?.values else { return None };

    let y = Axis::new(objective, Scale::Auto);
    let mut charts = vec![progress(&trials, part("maximize").is_some(), budget, y.clone())];
    for name in first.keys().filter(|name| Some(name.as_str()) != budget) {
        let mut chart = against(&trials, name, y.clone());
        chart
            .notes
            .extend(budget.map(|budget| format!("At the first budget of {budget}, which every trial had.")));
        charts.push(chart);
    }
    Some(charts)
}

/// For each budget, its trials and the best of them so far.
fn progress(trials: &[Trial], maximize: bool, budget: Option<&str>, y: Axis) -> Chart {
    let mut series = Vec::new();
    for rung in 0..trials.iter().map(|trial| trial.objectives.len()).max().unwrap_or(0) {
        let point =
            |(x, trial): (usize, &Trial)| Some(Point { x: x as f64, y: *trial.objectives.get(rung)? });
        let points = trials.iter().enumerate().filter_map(point).collect_vec();
        let (mut steps, mut best) = (Vec::new(), None);
        for &Point { x, y } in points.iter().filter(|point| point.y.is_finite()) {
            steps.extend(best.map(|y| Point { x, y }));
            let y = best.map_or(y, |best: f64| if maximize { best.max(y) } else { best.min(y) });
            steps.push(Point { x, y });
            best = Some(y);
        }
        let at = budget.map(|budget| format!(", {budget} budget {}", rung + 1)).unwrap_or_default();
        for (name, form, points) in [("trials", Form::Dots, points), ("best so far", Form::Line, steps)] {
            series.push(Series {
                name: format!("{name}{at}"),
                form,
                points,
                colour: rung,
                ..Series::default()
            });
        }
    }
    Chart {
        title: "The best so far".to_owned(),
        x: Axis::new("trial", Scale::Linear),
        y,
        series,
        notes: Vec::new(),
    }
}

fn against(trials: &[Trial], name: &str, y: Axis) -> Chart {
    let values = trials.iter().map(|trial| field(&trial.values, name).unwrap_or(&Value::Null));
    let are_numbers = values.clone().all(|value| value.number().is_some());
    let (mut categories, mut points) = (IndexSet::new(), Vec::new());
    for (value, trial) in values.zip(trials) {
        let x = match value.number().filter(|_| are_numbers) {
            Some(x) => x,
            None => categories.insert_full(value.scalar().unwrap_or_else(|| value.to_string())).0 as f64,
        };
        points.push(Point { x, y: trial.objectives[0] });
    }
    Chart {
        title: format!("{} by {name}", y.name),
        x: Axis { categories: categories.into_iter().collect(), ..Axis::new(name, Scale::Auto) },
        y,
        series: vec![Series { form: Form::Dots, points, ..Series::default() }],
        notes: Vec::new(),
    }
}
