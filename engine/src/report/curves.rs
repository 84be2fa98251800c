//! A stage's log as one chart for each curve, with its seeds as a band.

use super::charts::Charts;
use super::outputs::{Exhibit, File, Omissions};
use super::values::Document;
use crate::Result;
use crate::language::Value;
use crate::results::{CurveFile, Logged, Overlay, is_event_file};
use indexmap::IndexMap;
use itertools::Itertools;
use pipe_store::{AtPath, Store};

/// The most charts of one log.
const CHARTS: usize = 12;

/// Whether an axis only repeats an experiment, as `seed` and `data_seed` do.
pub(super) fn is_seed(axis: &str) -> bool {
    let is_word = |word| matches!(word, "seed" | "seeds" | "repeat" | "replicate" | "rep");
    axis == "random_state" || axis.to_lowercase().split(['_', '-']).any(is_word)
}

/// Rows that count no steps may be samples, and a line through those means nothing.
fn is_named_as_log(path: &str) -> bool {
    let is_word = |word| matches!(word, "log" | "logs" | "curve" | "curves" | "history" | "loss" | "losses");
    path.to_lowercase().split(|letter: char| !letter.is_alphabetic()).any(is_word)
}

pub(super) fn add(
    charts: &mut Charts,
    store: &Store,
    exhibit: &Exhibit,
    omissions: &mut Omissions,
) -> Result<()> {
    exhibit.files.iter().try_for_each(|file| store.rehash(&file.node))?;
    let mut logs = Vec::new();
    for files in exhibit.files.chunk_by(|a, b| a.task.name == b.task.name) {
        let located = |file: &File| (file.inside.clone(), store.object_path(&file.node));
        let log = match is_event_file(&files[0].inside) {
            true => CurveFile::of_events(files.iter().map(located).collect()),
            false => CurveFile::of(&exhibit.path, store.object_path(&files[0].node)),
        };
        logs.extend(log.map(|log| (&files[0], log)));
    }
    if !is_named_as_log(&exhibit.path) && !logs.iter().any(|(_, log)| log.counts_steps()) {
        omissions.add("no column of steps, so not a log", exhibit.title(), logs.len());
    } else {
        draw(charts, exhibit, logs, omissions);
    }
    Ok(())
}

/// A JSON list of rows that count steps is a log too.
pub(super) fn add_listed(
    charts: &mut Charts,
    exhibit: &Exhibit,
    documents: &[Document],
    omissions: &mut Omissions,
) -> Result<()> {
    let (temporary, mut logs) = (std::env::temp_dir(), Vec::new());
    if !documents.iter().any(|document| matches!(document.whole, Some(Value::List(_)))) {
        return Ok(());
    }
    let folder = pipe_store::temporary_folder(&temporary, "pipe-report").at("write in", &temporary)?;
    for (index, document) in documents.iter().enumerate() {
        let Some(Value::List(rows)) = &document.whole else { continue };
        let path = folder.path().join(index.to_string());
        std::fs::write(&path, rows.iter().join("\n")).at("write", &path)?;
        let log = CurveFile::of("rows.jsonl", path).filter(CurveFile::counts_steps);
        logs.extend(log.map(|log| (document.file, log)));
    }
    if !logs.is_empty() {
        draw(charts, exhibit, logs, omissions);
    }
    Ok(())
}

/// A cell's name, less its seeds.
fn setting(file: &File) -> String {
    let axes = file.axes().into_iter().zip(file.axis_values()).filter(|(axis, _)| !is_seed(axis));
    axes.map(|(axis, value)| format!("{axis}={}", value.scalar().unwrap_or_default())).join(" ")
}

fn draw(charts: &mut Charts, exhibit: &Exhibit, logs: Vec<(&File, CurveFile)>, omissions: &mut Omissions) {
    let mut runs = IndexMap::<String, Vec<CurveFile>>::new();
    logs.into_iter().for_each(|(file, log)| runs.entry(setting(file)).or_default().push(log));
    let runs = runs.into_iter().map(|(name, files)| Logged { name, files }).collect_vec();
    let Overlay { charts: all, unreadable } = Overlay::of(&runs, None, None);
    if all.is_empty() && unreadable.is_empty() {
        omissions.add("no column of numbers", exhibit.title(), exhibit.files.len());
    }
    unreadable.iter().for_each(|(_, error)| omissions.add(error.to_string(), exhibit.title(), 1));
    let names = all.iter().map(|chart| chart.title.as_str()).collect_vec();
    charts.add(&exhibit.title(), &names, CHARTS, |place| {
        let mut chart = all[place].clone();
        chart.y.name = format!("{} in {}", chart.title, exhibit.path);
        chart.title = format!("{}: {}", exhibit.stage, chart.title);
        chart.notes.extend(exhibit.shortfall());
        chart
    });
}
