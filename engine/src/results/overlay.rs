//! The curves of several runs, overlaid: one chart for each curve.

use super::lines::{Line, Wanted};
use super::{CurveFile, Results, Row, RowStatus};
use crate::Error;
use foldhash::HashMap;
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use pipe_chart::{Axis, Chart, Point, Scale, Series, counted};
use rayon::prelude::*;

/// As many points as are held at once, which is about 320 MB. Each file has its share, and at least the second.
const MOST_POINTS: usize = 20_000_000;
const FEW_POINTS: usize = 100_000;

/// One run's log, or the logs of several that are drawn as their mean in a band.
#[derive(Clone, Debug)]
pub struct Logged {
    pub name: String,
    pub files: Vec<CurveFile>,
}

#[derive(Debug, Default)]
pub struct Overlay {
    /// A run's colour is its place among the runs, in every chart.
    pub charts: Vec<Chart>,
    /// Each log that gave nothing, after the name of its run.
    pub unreadable: Vec<(String, Error)>,
}

/// The lines of one chart, after their run's place and their label.
type Gathered = IndexMap<(usize, String), Vec<Line>>;

impl Overlay {
    /// `y` is the only column to draw, and `x` the one to draw against. Without them every column of numbers
    /// is drawn against the step, but for time stamps. A column such as `split` tells lines apart.
    pub fn of(runs: &[Logged], x: Option<&str>, y: Option<&str>) -> Self {
        let files = runs
            .iter()
            .enumerate()
            .flat_map(|(run, logged)| logged.files.iter().map(move |file| (run, file)));
        let files = files.collect_vec();
        let share = (MOST_POINTS / files.len().max(1)).clamp(FEW_POINTS, MOST_POINTS / 5);
        let read: Vec<_> =
            files.par_iter().map(|(run, file)| (*run, file.lines(Wanted { x, y }, share))).collect();
        let (mut charts, mut unreadable) = (IndexMap::<(String, String), Gathered>::new(), Vec::new());
        for (run, lines) in read {
            for line in
                lines.map_err(|error| unreadable.push((runs[run].name.clone(), error))).unwrap_or_default()
            {
                let chart = charts.entry((line.column.clone(), line.across.clone())).or_default();
                chart.entry((run, line.label.clone())).or_default().push(line);
            }
        }
        let charts = charts.into_iter().collect_vec().into_par_iter();
        Self { charts: charts.map(|((y, x), lines)| chart(runs, x, y, lines)).collect(), unreadable }
    }
}

fn chart(runs: &[Logged], x: String, y: String, lines: Gathered) -> Chart {
    let labels: IndexSet<String> = lines.keys().map(|(_, label)| label.clone()).collect();
    let absent = runs.len() - lines.keys().map(|(run, _)| run).unique().count();
    let series = |((run, label), lines): ((usize, String), Vec<Line>)| {
        let place = labels.get_index_of(&label).unwrap_or_default();
        let (colour, dashes) = if runs.len() == 1 { (place, 0) } else { (run, place) };
        let mut notes = lines.iter().flat_map(|line| line.notes.clone()).collect_vec();
        let name = format!("{} {label}", runs[run].name);
        let mut series = mean_of(name.trim(), lines.into_iter().map(|line| line.points).collect());
        notes.append(&mut series.notes);
        Series { colour, dashes, notes, ..series }
    };
    Chart {
        x: Axis::new(x, Scale::Linear),
        y: Axis::new("", Scale::Auto),
        series: lines.into_iter().collect_vec().into_par_iter().map(series).collect(),
        notes: (absent > 0)
            .then(|| format!("Not drawn: {} without this curve.", counted(absent, "run")))
            .into_iter()
            .collect(),
        title: y,
    }
}

/// The line of one run, or of several with their number in its name.
pub(super) fn mean_of(name: &str, mut runs: Vec<Vec<Point>>) -> Series {
    if let [only] = &mut runs[..] {
        return Series { name: name.to_owned(), points: std::mem::take(only), ..Series::default() };
    }
    let mut series = Series::pooled(&runs.iter().map(Vec::as_slice).collect_vec());
    series.name = format!("{name} (n={})", runs.len()).trim_start().to_owned();
    series.notes.insert(0, "A line is a mean, in a band from the least to the greatest.".to_owned());
    series
}

impl Row {
    /// The results that it stands for: those of its pool, or itself.
    pub(super) fn members(&self) -> &[Row] {
        if self.pooled.is_empty() { std::slice::from_ref(self) } else { &self.pooled }
    }
}

impl Results {
    /// The settings that set a row apart, as in `lr=0.1 seed=2`, less the one named `except`.
    pub(super) fn label(&self, row: &Row, except: Option<&str>) -> String {
        let mut words = Vec::new();
        row.settings(&mut |name, value| {
            if self.varying.contains(name) && Some(name) != except {
                let short = name.split_once('.').map_or(name, |(_, rest)| rest);
                words.push(format!("{short}={}", value.scalar().unwrap_or_else(|| value.to_string())));
            }
        });
        words.join(" ")
    }

    /// A name for each row. Rows that no setting tells apart, as after an edit of the code, have their keys.
    pub fn labels(&self) -> Vec<String> {
        let is_one_stage = self.rows.iter().map(Row::stage).all_equal();
        let label = |row: &Row| {
            let settings = self.label(row, None);
            let stage = if is_one_stage && !settings.is_empty() { "" } else { row.stage() };
            let status = if row.status == RowStatus::Done { "" } else { row.status.word() };
            [stage, &settings, status].iter().filter(|part| !part.is_empty()).join(" ")
        };
        let labels = self.rows.iter().map(label).collect_vec();
        let mut counts = HashMap::<&str, usize>::default();
        labels.iter().for_each(|label| *counts.entry(label).or_default() += 1);
        let distinct = |(label, row): (&String, &Row)| match counts[label.as_str()] {
            1 => label.clone(),
            _ => format!("{label} {}", row.key.short()),
        };
        labels.iter().zip(&self.rows).map(distinct).collect()
    }

    /// Each row's log of this name, for [`Overlay::of`]. A row that has none has no files.
    pub fn logged(&self, output: &str) -> Vec<Logged> {
        let files = |row: &Row| row.members().iter().filter_map(|member| member.curve_file(output)).collect();
        self.labels()
            .into_iter()
            .zip(&self.rows)
            .map(|(name, row)| Logged { name, files: files(row) })
            .collect()
    }
}
