//! A log as lines to draw: which column runs across, which tell lines apart, and which are no series.

use super::curves::NO_LINES;
use super::thin::Thinned;
use super::{Cell, Column, CurveFile, Curves, Datum};
use crate::language::suggest;
use crate::{Error, Result};
use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use pipe_chart::{Point, counted, number};
use std::fmt::Write;

/// The best first.
const STEPS: [&str; 8] = ["global_step", "step", "_step", "steps", "iteration", "iter", "epoch", "round"];
const CLOCKS: [&str; 9] =
    ["time", "timestamp", "_timestamp", "wall_time", "walltime", "_runtime", "elapsed", "date", "datetime"];
const LABELS: [&str; 6] = ["split", "fold", "phase", "mode", "subset", "seed"];
/// What runs across where a log counts no steps.
const ROW: &str = "row";
/// So many bytes tell which other columns are labels.
const SAMPLE: u64 = 32 << 10;
const MOST_LABELS: usize = 20;
const MOST_LINES: usize = 100_000;

pub(super) struct Line {
    pub column: String,
    /// As in `split=val`. Empty where the log has no labels.
    pub label: String,
    pub across: String,
    pub points: Vec<Point>,
    pub notes: Vec<String>,
}

/// Which columns to draw, and against which. `None` leaves it to the log.
#[derive(Clone, Copy, Default)]
pub(super) struct Wanted<'a> {
    pub x: Option<&'a str>,
    pub y: Option<&'a str>,
}

fn last_word(name: &str) -> String {
    name.rsplit(['/', '.']).next().unwrap_or(name).to_lowercase()
}

fn step_rank(name: &str) -> Option<usize> {
    let word = last_word(name);
    STEPS.iter().position(|step| *step == word)
}

fn is_clock(name: &str) -> bool {
    CLOCKS.contains(&last_word(name).as_str())
}

/// The columns of a few texts that tell apart rows of one step, whatever they are called.
fn found_labels(sample: &Curves) -> Vec<&str> {
    let ranked = sample.columns.iter().filter_map(|(name, column)| Some((step_rank(name)?, column)));
    let Some((_, steps)) = ranked.min_by_key(|(rank, _)| *rank) else { return Vec::new() };
    let steps: HashMap<&u32, String> =
        steps.rows.iter().zip(steps.cells.iter().map(Datum::to_string)).collect();
    let is_label = |column: &Column| {
        let texts = column.rows.iter().zip(&column.cells).filter_map(|(row, cell)| match cell {
            Datum::Text(text) => Some((steps.get(row)?, text)),
            _ => None,
        });
        let texts = texts.collect_vec();
        let kinds = texts.iter().map(|(_, text)| text).unique().count();
        let splits_steps =
            texts.iter().map(|(step, _)| step).unique().count() < texts.iter().unique().count();
        splits_steps && kinds <= MOST_LABELS.min(texts.len() / 2)
    };
    let labels = sample.columns.iter().filter(|(name, column)| !is_clock(name) && is_label(column));
    labels.map(|(name, _)| name.as_str()).collect()
}

#[derive(Clone, Copy, PartialEq)]
enum Use {
    /// The lowest that a row has runs across.
    Across(usize),
    Label,
    Series,
    None,
}

struct Field {
    used: Use,
    /// The field that it is drawn against, as its first row decides. `None` for the number of the row.
    across: Option<usize>,
    numbers: usize,
    texts: usize,
}

#[derive(Default)]
struct Growing {
    points: Thinned,
    last_row: u32,
    /// The most rows between two of its points.
    gap: u32,
}

struct Reader<'a> {
    wanted: Wanted<'a>,
    found_labels: Vec<&'a str>,
    fields: IndexMap<String, Field, RandomState>,
    labels: IndexSet<String, RandomState>,
    /// For each label, its last row.
    ends: Vec<u32>,
    /// After their field and label.
    lines: IndexMap<(usize, usize), Growing, RandomState>,
    too_many: usize,

    row: u32,
    label: String,
    numbers: Vec<(usize, f64)>,

    /// How many points are held, how many may be, and how many of the log's make a stretch.
    held: usize,
    most: usize,
    stretch: usize,
}

impl Reader<'_> {
    fn use_of(&self, name: &str) -> Use {
        match (self.wanted, step_rank(name)) {
            (Wanted { y: Some(y), .. }, _) if y == name => Use::Series,
            (Wanted { x: Some(x), .. }, _) if x == name => Use::Across(0),
            (Wanted { x: None, .. }, Some(rank)) => Use::Across(rank),
            _ if LABELS.contains(&last_word(name).as_str()) || self.found_labels.contains(&name) => {
                Use::Label
            }
            (Wanted { y: None, .. }, None) if !is_clock(name) => Use::Series,
            _ => Use::None,
        }
    }

    fn field(&mut self, name: &str) -> usize {
        self.fields.get_index_of(name).unwrap_or_else(|| {
            let field = Field { used: self.use_of(name), across: None, numbers: 0, texts: 0 };
            self.fields.insert_full(name.to_owned(), field).0
        })
    }

    fn see(&mut self, row: u32, name: &str, cell: Cell) {
        if row != self.row {
            self.end_row();
            self.row = row;
        }
        let index = self.field(name);
        match (self.fields[index].used, cell) {
            (Use::None, _) => {}
            (Use::Label, Cell::Number(x)) => _ = write!(self.label, " {name}={}", number(x)),
            (Use::Label, Cell::Text(text)) => _ = write!(self.label, " {name}={text}"),
            (_, Cell::Number(x)) => self.numbers.push((index, x)),
            (_, Cell::Text(_)) => self.fields[index].texts += 1,
        }
    }

    fn best_across(&self) -> Option<usize> {
        if let Some(name) = self.wanted.x {
            return self.fields.get_index_of(name);
        }
        let ranked = self.numbers.iter().filter_map(|&(index, _)| match self.fields[index].used {
            Use::Across(rank) => Some((rank, index)),
            _ => None,
        });
        ranked.min().map(|(_, index)| index)
    }

    /// The column that was asked for may first come on a later row.
    fn lacks_wanted_x(&self, field: usize) -> bool {
        self.wanted.x.is_some() && self.fields[field].across.is_none()
    }

    fn end_row(&mut self) {
        let known = self.labels.get_index_of(&self.label);
        let label = known.unwrap_or_else(|| self.labels.insert_full(self.label.clone()).0);
        self.ends.resize(self.labels.len(), 0);
        self.ends[label] = self.row;
        // Most fields of a row are drawn against one.
        let mut last_across = (None, self.x(None));
        let mut best = None;
        for place in 0..self.numbers.len() {
            let (index, y) = self.numbers[place];
            if self.fields[index].used != Use::Series {
                continue;
            } else if self.fields[index].numbers == 0 || self.lacks_wanted_x(index) {
                self.fields[index].across = *best.get_or_insert_with(|| self.best_across());
            }
            self.fields[index].numbers += 1;
            let across = self.fields[index].across;
            if across != last_across.0 {
                last_across = (across, self.x(across));
            }
            self.add(index, label, Point { x: last_across.1, y });
        }
        self.numbers.clear();
        self.label.clear();
        if self.held > self.most {
            self.held = self.lines.values_mut().map(|line| line.points.thin()).sum();
            self.stretch = Thinned::next_stretch(self.stretch);
            // Short lines cannot be thinned.
            self.most = self.most.max(2 * self.held);
        }
    }

    /// NaN where the row lacks it, which a chart counts.
    fn x(&self, across: Option<usize>) -> f64 {
        let Some(across) = across else {
            return if self.wanted.x.is_some() { f64::NAN } else { f64::from(self.row) };
        };
        self.numbers.iter().find(|(index, _)| *index == across).map_or(f64::NAN, |(_, x)| *x)
    }

    fn add(&mut self, field: usize, label: usize, point: Point) {
        if self.lines.len() >= MOST_LINES && !self.lines.contains_key(&(field, label)) {
            self.too_many += 1;
            return;
        }
        let line = self
            .lines
            .entry((field, label))
            .or_insert_with(|| Growing { last_row: self.row, ..Growing::default() });
        line.gap = line.gap.max(self.row - line.last_row);
        line.last_row = self.row;
        self.held += line.points.push(point, self.stretch);
    }

    /// Each line gets the notes `of_file`.
    fn finish(mut self, mut of_file: Vec<String>) -> Vec<Line> {
        self.end_row();
        if self.too_many > 0 {
            of_file.push(format!(
                "{} not drawn: a log gives at most {MOST_LINES} series.",
                counted(self.too_many, "point")
            ));
        }
        if self.stretch > 1 {
            of_file.push(format!(
                "A long log is thinned to the least, the greatest and a NaN of every {} points.",
                self.stretch
            ));
        }
        let name = |index| self.fields.get_index(index).map_or(ROW, |(name, _)| name).to_owned();
        let finished = |((field, label), line): ((usize, usize), Growing)| {
            let (column, points, mut notes) = (name(field), line.points.into_points(), of_file.clone());
            let Field { across, texts, .. } = self.fields[field];
            let across = across.map_or(ROW.to_owned(), name);
            if texts > 0 {
                notes.push(format!("{} of {column} not drawn: text, not a number.", counted(texts, "value")));
            }
            // Many writers turn NaN into null, or into an empty cell.
            let stops_early = line.gap > 0 && self.ends[label] - line.last_row > 2 * line.gap + 1;
            if let Some(last) = points.last().filter(|_| stops_early) {
                notes.push(format!(
                    "{column} has no value after {across} {}, though the log goes on.",
                    number(last.x)
                ));
            }
            Line { column, label: self.labels[label].trim_start().to_owned(), across, points, notes }
        };
        self.lines.into_iter().map(finished).collect()
    }
}

impl CurveFile {
    /// Whether its first rows have a column such as `step` or `epoch`.
    pub(crate) fn counts_steps(&self) -> bool {
        // Enough for a row of 10,000 columns.
        let start = || self.read_start(32 * SAMPLE, &|name| step_rank(name).is_some());
        self.is_events() || start().is_ok_and(|start| !start.columns.is_empty())
    }

    /// A log of more than `most` points is thinned as it is read.
    pub(super) fn lines(&self, wanted: Wanted, most: usize) -> Result<Vec<Line>> {
        let sample = if self.is_events() { None } else { self.read_start(SAMPLE, &|_| true).ok() };
        let mut reader = Reader {
            wanted,
            found_labels: sample.as_ref().map(found_labels).unwrap_or_default(),
            fields: IndexMap::default(),
            labels: IndexSet::default(),
            ends: Vec::new(),
            lines: IndexMap::default(),
            too_many: 0,
            row: 0,
            label: String::new(),
            numbers: Vec::new(),
            held: 0,
            most,
            stretch: 1,
        };
        let skipped = self.scan(&mut |row, name, cell| reader.see(row, name, cell))?;
        if reader.fields.is_empty() && skipped > 0 {
            return Err(Error::failure(NO_LINES));
        }
        let mut named = [wanted.y, wanted.x].into_iter().flatten();
        if let Some(absent) = named.find(|name| !reader.fields.contains_key(*name)) {
            let error = Error::usage(format!("it has no column `{absent}`"));
            return Err(error.hint(suggest(absent, reader.fields.keys())));
        }
        let mut notes = Vec::new();
        if skipped > 0 {
            notes.push(format!("{} of a log cannot be read.", counted(skipped, "line")));
        } else if self.may_be_cut() {
            notes.push("The last line of a log has no end, so its last value may be cut short.".to_owned());
        }
        Ok(reader.finish(notes))
    }
}
