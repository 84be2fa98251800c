//! What varies over a matrix, and the candidates that a built-in chose among.

use super::charts::Charts;
use super::curves::is_seed;
use super::outputs::Exhibit;
use super::values::Document;
use crate::language::Value;
use crate::plan::Action;
use crate::results::search_charts;
use crate::seal::Seal;
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use pipe_chart::{Axis, Chart, Scale, Series, counted, number};
use serde::Serialize;

/// The most charts of one file, and the most candidates of one choice.
const CHARTS: usize = 3;
const CANDIDATES: usize = 20;

#[derive(Serialize)]
pub(super) struct Board<'a> {
    title: &'a str,
    measure: String,
    winner: String,
    candidates: Vec<Ranked>,
    more: usize,
}

#[derive(Serialize)]
struct Ranked {
    /// Equal scores share one.
    rank: usize,
    name: String,
    score: String,
    reason: String,
}

/// Each has its best candidates, and its winner wherever that stands.
pub(super) fn leaderboards<'a>(exhibit: &Exhibit, documents: &[Document<'_, 'a>]) -> Vec<Board<'a>> {
    let board = |document: &Document<'_, 'a>| {
        let board = (exhibit.builtin?.leaderboard)(&document.whole.as_ref()?.to_json())?;
        let all = || board.candidates.iter();
        let shown = all().enumerate().filter(|(place, it)| *place < CANDIDATES || it.name == board.winner);
        let ranked = shown.map(|(_, candidate)| Ranked {
            rank: 1 + all().take_while(|other| other.score != candidate.score).count(),
            name: candidate.name.clone(),
            score: number(candidate.score),
            reason: candidate.reason.clone(),
        });
        let candidates = ranked.collect_vec();
        let more = board.candidates.len() - candidates.len();
        let title = &document.file.task.name;
        Some(Board { title, measure: board.measure, winner: board.winner, candidates, more })
    };
    documents.iter().filter_map(board).collect()
}

/// Draws each search, and names its best trial.
pub(super) fn add_searches(charts: &mut Charts, seal: &Seal) -> Vec<String> {
    let mut winners = Vec::new();
    for (sealed, receipt) in seal.plan.tasks.iter().zip(&seal.receipts) {
        let Action::Search { objective, best: Some(best), .. } = &sealed.task.action else { continue };
        let (stage, all) = (&sealed.task.stage, search_charts(receipt).unwrap_or_default());
        let names = all.iter().map(|chart| chart.title.as_str()).collect_vec();
        let titled =
            |place: usize| Chart { title: format!("{stage}: {}", names[place]), ..all[place].clone() };
        charts.add(stage, &names, names.len(), titled);
        let tasks = seal.plan.tasks.iter().filter(|other| other.task.stage == *stage);
        let trial = tasks.filter_map(|other| other.task.trial.as_ref()).rfind(|trial| trial.number == *best);
        let values =
            trial.iter().flat_map(|trial| &trial.values).map(|(name, json)| format!("{name}={json}"));
        let values = values.collect_vec().join(" ");
        winners.push(format!("By `{objective}`, the best trial of `{stage}` is {best}: `{values}`."));
    }
    winners
}

/// Values against one axis of the matrix, with a series for the other axes, and seeds as a bar.
pub(super) fn add(charts: &mut Charts, exhibit: &Exhibit, documents: &[Document]) {
    // A search has charts of its own.
    let Some(first) = documents.first().filter(|first| first.file.task.trial.is_none()) else { return };
    let axes = first.file.axes();
    let cells = documents.iter().map(|document| document.file.axis_values()).collect_vec();
    let varying = (0..axes.len()).filter(|axis| !cells.iter().map(|cell| &cell[*axis]).all_equal());
    let (seeds, mut others): (Vec<usize>, Vec<usize>) = varying.partition(|axis| is_seed(axes[*axis]));
    let is_numeric = |axis: &usize| cells.iter().all(|cell| cell[*axis].number().is_some());
    if others.is_empty() {
        return;
    }
    let across = others.remove(others.iter().position(is_numeric).unwrap_or(0));
    let text = |value: &Value| value.scalar().unwrap_or_default();
    let categories: IndexSet<String> =
        cells.iter().filter(|_| !is_numeric(&across)).map(|cell| text(&cell[across])).collect();
    let place = |value: &Value| {
        let category = categories.get_index_of(&text(value)).map(|index| index as f64);
        category.or(value.number()).unwrap_or(f64::NAN)
    };
    let names = measures(documents, &axes);
    let chart = |index: usize| {
        let name = names[index];
        let mut groups = IndexMap::<String, IndexMap<u64, Vec<f64>>>::new();
        let mut lacking = exhibit.cells;
        for (document, cell) in documents.iter().zip(&cells) {
            let Some(y) = document.fields.values.get(name).and_then(Value::number) else { continue };
            let label =
                others.iter().map(|axis| format!("{}={}", axes[*axis], text(&cell[*axis]))).join(", ");
            groups.entry(label).or_default().entry(place(&cell[across]).to_bits()).or_default().push(y);
            lacking -= 1;
        }
        let series = groups.into_iter().enumerate().map(|(colour, (name, dots))| {
            let mut series = Series { name, colour, ..Series::default() };
            dots.iter().for_each(|(x, values)| series.add_pooled_dot(f64::from_bits(*x), values));
            series
        });
        let pooled = seeds.iter().map(|axis| axes[*axis]).join(" and ");
        let notes = [
            (!seeds.is_empty()).then(|| format!("Mean and range over {pooled}.")),
            (lacking > 0).then(|| format!("No number in {lacking} of {} cells.", exhibit.cells)),
        ];
        Chart {
            title: format!("{}: {name}", exhibit.stage),
            x: Axis {
                categories: categories.iter().cloned().collect(),
                ..Axis::new(axes[across], Scale::Auto)
            },
            y: Axis::default(),
            series: series.collect(),
            notes: notes.into_iter().flatten().collect(),
        }
    };
    charts.add(&exhibit.title(), &names, CHARTS, chart);
    if let Some(more @ 1..) = documents.iter().map(|document| document.fields.more).max() {
        charts.notes.push(format!(
            "{} of `{}` not considered.",
            counted(more, "further value"),
            exhibit.title()
        ));
    }
}

/// The names of the fractional numbers that differ between cells. A whole number tends to be a count or a setting.
fn measures<'a>(documents: &'a [Document], axes: &[&str]) -> Vec<&'a str> {
    let names = documents.iter().flat_map(|document| document.fields.values.keys()).unique();
    let is_measure = |name: &&String| {
        let values = || documents.iter().filter_map(|document| document.fields.values.get(*name));
        let is_axis = name.rsplit('.').next().is_some_and(|last| axes.contains(&last));
        !is_axis && values().any(|value| matches!(value, Value::Float(_))) && !values().all_equal()
    };
    names.filter(is_measure).map(String::as_str).collect()
}
