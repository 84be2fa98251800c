//! Charts for the page: the SVG that `pipe plot` would draw, with its points for the pointer to read.

use crate::fields::Fields;
use crate::reply::Reply;
use crate::table::{capped, members};
use itertools::Itertools;
use pipe_chart::{Chart, Form, Point, Scale, Size, Span, colour, counted};
use pipe_engine::{CurveFile, LiveTask, Logged, Overlay, Project, Query, Result, Results, Row};
use pipe_store::Key;
use rayon::prelude::*;
use serde::Serialize;

use std::sync::{Arc, Mutex, PoisonError};

/// About so many of a chart's points are sent as numbers, beside its drawing.
const READABLE_POINTS: usize = 60_000;

/// The charts of the last finished results that were asked for, so that a zoom reads no file.
#[derive(Default)]
pub struct Memory(Mutex<Option<(String, Arc<Drawn>)>>);

#[derive(Default)]
struct Drawn {
    charts: Vec<Chart>,
    more: usize,
    notes: Vec<String>,
}

impl Memory {
    /// Requests take turns here, which also bounds the memory that they use.
    fn recall(&self, what: Option<String>, draw: impl FnOnce() -> Drawn) -> Arc<Drawn> {
        let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, drawn)) = last.as_ref().filter(|(known, _)| Some(known) == what.as_ref()) {
            return drawn.clone();
        }
        *last = None;
        let drawn = Arc::new(draw());
        *last = what.map(|what| (what, drawn.clone()));
        drawn
    }
}

#[derive(Serialize)]
struct Figure {
    title: String,
    svg: String,
    width: f64,
    x: Span,
    y: Span,
    x_name: String,
    categories: Vec<String>,
    series: Vec<Readable>,
}

#[derive(Serialize)]
struct Readable {
    name: String,
    colour: String,
    is_line: bool,
    points: Vec<[f64; 2]>,
}

impl Figure {
    fn of(chart: &Chart, width: f64) -> Self {
        let width = if width.is_finite() { width.clamp(240.0, 4000.0).floor() } else { 640.0 };
        let picture = chart.lay_out(Size { width, plot_height: (width * 0.42).clamp(160.0, 280.0).round() });
        let drawn: usize = picture.traces.iter().flat_map(|trace| &trace.stretches).map(Vec::len).sum();
        let chunk = 1 + 2 * drawn / READABLE_POINTS;
        let series = chart.series.iter().zip(&picture.traces).map(|(series, trace)| Readable {
            name: series.name.clone(),
            colour: format!("#{:06x}", colour(series.colour)),
            is_line: series.form == Form::Line,
            points: trace
                .stretches
                .iter()
                .flat_map(|stretch| extremes(stretch, if series.form == Form::Line { chunk } else { 1 }))
                .collect(),
        });
        Self {
            title: chart.title.clone(),
            svg: picture.svg(),
            width,
            x: picture.x,
            y: picture.y,
            x_name: chart.x.name.clone(),
            categories: chart.x.categories.clone(),
            series: series.collect(),
        }
    }
}

/// The least and the greatest of each `chunk` points, so that the pointer can still read every spike.
fn extremes(points: &[Point], chunk: usize) -> impl Iterator<Item = [f64; 2]> {
    let of_chunk =
        |points: &[Point]| points.iter().copied().minmax_by(|a, b| a.y.total_cmp(&b.y)).into_option();
    let pairs = points.chunks(chunk).filter_map(of_chunk);
    pairs.flat_map(|(least, greatest)| [[least.x, least.y], [greatest.x, greatest.y]]).dedup()
}

/// How the reader has asked to look at the curves.
struct Lens {
    scale: Option<Scale>,
    between: Option<(f64, f64)>,
}

impl Lens {
    fn figure(&self, chart: &Chart, width: f64) -> Figure {
        if self.scale.is_none() && self.between.is_none() {
            return Figure::of(chart, width);
        }
        let mut chart = chart.clone();
        chart.y.scale = self.scale.unwrap_or(chart.y.scale);
        if let Some((from, to)) = self.between {
            let mut outside = 0;
            for series in &mut chart.series {
                let before = series.points.len();
                series.points.retain(|point| (from..=to).contains(&point.x));
                series.ranges.retain(|range| (from..=to).contains(&range.x));
                outside += before - series.points.len();
            }
            chart.notes.push(format!("Zoomed in: {} not drawn.", counted(outside, "point")));
        }
        Figure::of(&chart, width)
    }
}

fn logs_of(row: &Row) -> impl Iterator<Item = (String, CurveFile)> {
    row.outputs.iter().filter_map(|output| Some((output.name.clone(), row.curve_file(&output.name)?)))
}

pub fn curves(project: &Project, memory: &Memory, fields: &Fields) -> Result<Reply> {
    let query = Query { keys: fields.keys()?, over: fields.text("over"), ..Query::default() };
    let mut running = project.activity(None)?.running;
    running.retain(|task| query.keys.iter().any(|start| task.key.hex().starts_with(start)));
    let mut results = if query.keys.is_empty() { Results::default() } else { project.results(&query)? };
    results.rows.retain(|row| running.iter().all(|task| task.key != row.key));
    let (mut notes, before) = (Vec::new(), results.rows.len());
    results.rows.retain(|row| members(row).iter().flat_map(logs_of).next().is_some());
    for task in running.iter().filter(|task| task.withholds) {
        notes.push(format!(
            "{} produces or depends on held-out data, so its curves are hidden until it ends.",
            task.name
        ));
    }
    // The view Now asks for all of a run's tasks, and says how many to draw.
    let most_tasks: Option<usize> = fields.parsed("tasks")?;
    if let Some(room) = most_tasks.map(|most| most.saturating_sub(running.len())) {
        if let more @ 1.. = results.rows.len().saturating_sub(room) {
            notes.push(format!(
                "Not drawn: the curves of {}. Use Compare to see them.",
                counted(more, "finished task")
            ));
        }
        results.rows.truncate(room);
    } else if (1..before).contains(&results.rows.len()) {
        notes.push(format!("Not drawn: {} with no curves.", counted(before - results.rows.len(), "row")));
    }

    let most = fields.parsed("most")?.unwrap_or(12);
    let runs = runs(&results, &running, most_tasks.is_some() || !running.is_empty());
    // A stored file's path is its digest.
    let what = running.is_empty().then(|| format!("{most} {runs:?}"));
    let drawn = memory.recall(what, || draw(&runs, most));
    notes.extend(drawn.notes.iter().cloned());

    let scale = match fields.get("scale") {
        Some("linear") => Some(Scale::Linear),
        Some("log") => Some(Scale::Log),
        _ => None,
    };
    let lens = Lens { scale, between: fields.parsed("from")?.zip(fields.parsed("to")?) };
    figures(&drawn, &lens, notes, fields)
}

/// The last search of each stage that one of the chosen results is of.
pub fn searches(project: &Project, fields: &Fields) -> Result<Reply> {
    fields.required("key")?;
    let results = project.results(&Query { keys: fields.keys()?, ..Query::default() })?;
    let mut drawn = Drawn::default();
    for stage in results.rows.iter().filter(|row| row.is_trial()).map(Row::stage).unique() {
        drawn.charts.extend(project.search_charts(stage)?);
    }
    figures(&drawn, &Lens { scale: None, between: None }, Vec::new(), fields)
}

fn figures(drawn: &Drawn, lens: &Lens, notes: Vec<String>, fields: &Fields) -> Result<Reply> {
    // The page says how many charts fit side by side, in how many pixels, and how many each loses to its frame.
    let columns = fields.parsed("columns")?.unwrap_or(1).min(drawn.charts.len()).max(1);
    let width =
        fields.parsed("room")?.unwrap_or(640.0) / columns as f64 - fields.parsed("frame")?.unwrap_or(0.0);
    let figures: Vec<Figure> = drawn.charts.par_iter().map(|chart| lens.figure(chart, width)).collect();
    Reply::json(&Figures { charts: figures, columns, more: drawn.more, notes: capped(notes) })
}

#[derive(Serialize)]
struct Figures {
    charts: Vec<Figure>,
    columns: usize,
    more: usize,
    notes: Vec<String>,
}

/// A run's name in a legend, and its logs after their outputs' names.
#[derive(Debug)]
struct Run {
    name: String,
    logs: Vec<(String, CurveFile)>,
}

/// Beside running tasks, whose settings no row gives yet, all go by their tasks' names.
fn runs(results: &Results, running: &[LiveTask], by_task: bool) -> Vec<Run> {
    let logs = |row: &Row| members(row).iter().flat_map(logs_of).collect();
    if !by_task {
        let labelled = results.labels().into_iter().zip(&results.rows);
        return labelled.map(|(name, row)| Run { name, logs: logs(row) }).collect();
    }
    let finished = results.rows.iter().map(|row| (&row.task, row.key, logs(row)));
    let live = running.iter().map(|task| (&task.name, task.key, task.curves.clone()));
    // In an order that keeps a task's colour when it ends.
    let all = finished.chain(live).sorted_by_key(|(name, key, _)| (*name, *key)).collect_vec();
    let counts = all.iter().map(|(name, ..)| *name).counts();
    let run = |(name, key, logs): (&String, Key, _)| Run {
        name: if counts[name] > 1 { format!("{name} {}", key.short()) } else { name.clone() },
        logs,
    };
    all.into_iter().map(run).collect()
}

fn draw(runs: &[Run], most: usize) -> Drawn {
    let mut drawn = Drawn::default();
    for output in runs.iter().flat_map(|run| &run.logs).map(|(output, _)| output).unique() {
        let logged = |run: &Run| Logged {
            name: run.name.clone(),
            files: run.logs.iter().filter(|(own, _)| own == output).map(|(_, file)| file.clone()).collect(),
        };
        let Overlay { charts, unreadable, .. } =
            Overlay::of(&runs.iter().map(logged).collect_vec(), None, None);
        drawn
            .notes
            .extend(unreadable.iter().map(|(run, error)| format!("{output} of {run}: {}", error.full())));
        for chart in charts {
            if drawn.charts.len() < most {
                drawn.charts.push(Chart { title: format!("{output}.{}", chart.title), ..chart });
            } else {
                drawn.more += 1;
            }
        }
    }
    drawn
}

pub fn scatter(project: &Project, fields: &Fields) -> Result<Reply> {
    let query = Query { keys: fields.keys()?, over: fields.text("over"), ..Query::default() };
    let (chart, _) = project.plot(&query, fields.get("x"), fields.required("y")?)?;
    Reply::json(&Figure::of(&chart, fields.parsed("width")?.unwrap_or(640.0)))
}
