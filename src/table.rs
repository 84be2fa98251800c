//! A sheet of results for people: on a terminal, in Markdown or in LaTeX.

use crate::escape;
use crate::output::tell_line;
use pipe_chart::{counted, number};
use pipe_engine::{Datum, Heading, Role, Sheet};
use unicode_width::UnicodeWidthStr;

/// On a terminal, a longer text is cut.
const LONGEST_TEXT: usize = 48;
/// Of a key or a commit.
const SHORT_ID: usize = 12;
const GAP: &str = "  ";

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// Values that do not fit `width` are left out.
    Plain {
        width: Option<usize>,
    },
    Markdown,
    Latex,
}

impl Style {
    fn text(self, text: &str) -> String {
        match self {
            Self::Plain { .. } => escape::one_line(text).replace('\t', "\\t"),
            Self::Markdown => escape::markdown(text),
            Self::Latex => escape::latex(text),
        }
    }

    fn datum(self, datum: &Datum) -> String {
        match datum {
            Datum::Missing => String::new(),
            Datum::Integer(n) => n.to_string(),
            Datum::Number(x) => number(*x),
            Datum::Text(text) => self.text(text),
        }
    }

    /// A value may be a list of thousands.
    fn value(self, datum: &Datum) -> String {
        match (self, datum) {
            (Self::Plain { .. }, Datum::Text(text)) if text.chars().nth(LONGEST_TEXT).is_some() => {
                self.text(&format!("{text:.*}…", LONGEST_TEXT - 1))
            }
            _ => self.datum(datum),
        }
    }

    /// `pooled` is how many results the row stands for. Some may lack this value.
    fn mean(self, [count, mean, deviation]: &[Datum; 3], pooled: Option<&Datum>) -> String {
        let mut text = self.datum(mean);
        if *deviation != Datum::Missing {
            text.extend([if self == Self::Latex { " $\\pm$ " } else { " ± " }, &self.datum(deviation)]);
        }
        if *count != Datum::Missing && Some(count) != pooled {
            text += &format!(" (n={})", self.datum(count));
        }
        text
    }
}

/// Where a column's cells lie in a row of the sheet.
#[derive(Clone, Copy)]
enum Source {
    One(usize),
    /// The first of `n`, `mean` and `std`.
    Mean(usize),
}

struct Column<'a> {
    name: &'a str,
    role: Role,
    source: Source,
    is_numeric: bool,
    width: usize,
}

pub struct Table<'a> {
    sheet: &'a Sheet,
    style: Style,
    columns: Vec<Column<'a>>,
    /// Where a row says how many results it stands for.
    pooled: Option<usize>,
}

/// The name that the first three are the `n`, `mean` and `std` of.
fn mean_of(headings: &[Heading]) -> Option<&str> {
    let [count, mean, deviation] = headings.first_chunk()?;
    let name = count.name.strip_suffix(".n").filter(|_| count.role == Role::Value)?;
    (mean.name.strip_suffix(".mean")? == name && deviation.name.strip_suffix(".std")? == name).then_some(name)
}

impl<'a> Table<'a> {
    pub fn new(sheet: &'a Sheet, style: Style) -> Self {
        let pooled = sheet.columns.iter().position(|heading| heading.name == "n");
        let mut table = Self { sheet, style, columns: Vec::new(), pooled };
        let (mut index, mut last) = (0, Vec::new());
        while let Some(heading) = sheet.columns.get(index) {
            let (name, source, step) = match pooled.and_then(|_| mean_of(&sheet.columns[index..])) {
                Some(name) => (name, Source::Mean(index), 3),
                None => (heading.name.as_str(), Source::One(index), 1),
            };
            let is_numeric = !sheet.rows.iter().any(|row| matches!(row[index], Datum::Text(_)));
            let column = Column { name, role: heading.role, source, is_numeric, width: 0 };
            let is_plain = matches!(style, Style::Plain { .. });
            match (heading.role, name) {
                (Role::Fact, "status")
                    if sheet.rows.iter().all(|row| row[index] == Datum::Text("done".into())) => {}
                (Role::Fact, "commit") if !heading.varies => {}
                (Role::Fact, "started" | "seconds" | "commit") => last.extend(is_plain.then_some(column)),
                _ => table.columns.push(column),
            }
            index += step;
        }
        table.columns.extend(last);
        if let Style::Plain { width } = style {
            table.measure(width.unwrap_or(usize::MAX));
        }
        table
    }

    /// Keeps the columns that fit, and in any case all up to the first value.
    fn measure(&mut self, room: usize) {
        let first_value = self.columns.iter().position(|column| column.role == Role::Value);
        let kept = first_value.unwrap_or(self.columns.len());
        let mut used = 0;
        for index in 0..self.columns.len() {
            let column = &self.columns[index];
            let cells = self.sheet.rows.iter().map(|row| self.cell(column, row).width());
            let width = cells.fold(self.style.text(column.name).width(), usize::max);
            if used + width > room && index > kept {
                let left_out = counted(self.columns.drain(index..).count(), "more column");
                return tell_line(&format!(
                    "no room for {left_out}: choose with --column, or pipe to `less -S`"
                ));
            }
            self.columns[index].width = width;
            used += width + GAP.len();
        }
    }

    fn cell(&self, column: &Column, row: &[Datum]) -> String {
        let index = match column.source {
            Source::One(index) => index,
            Source::Mean(first) => {
                let pooled = self.pooled.map(|index| &row[index]);
                return row[first..]
                    .first_chunk()
                    .map_or_else(String::new, |cells| self.style.mean(cells, pooled));
            }
        };
        match (column.role, column.name, &row[index]) {
            (_, "key" | "commit", Datum::Text(id)) => self.style.text(&format!("{id:.SHORT_ID$}")),
            (Role::Fact, "started", Datum::Text(time)) => self.style.text(&format!("{time:.16}Z")),
            (Role::Fact, "seconds", Datum::Number(seconds)) => format!("{seconds:.1}"),
            // Two settings that differ must not be rounded to one.
            (Role::Setting, _, datum @ Datum::Number(_)) => datum.to_string(),
            (Role::Value, _, datum) => self.style.value(datum),
            (_, _, datum) => self.style.datum(datum),
        }
    }

    fn line(&self, cell: impl Fn(&Column) -> String) -> String {
        let padded = |column: &Column| {
            let text = cell(column);
            let padding = " ".repeat(column.width.saturating_sub(text.width()));
            if column.is_numeric { padding + &text } else { text + &padding }
        };
        let cells: Vec<String> = self.columns.iter().map(padded).collect();
        match self.style {
            Style::Plain { .. } => cells.join(GAP).trim_end().to_owned(),
            Style::Markdown => format!("| {} |", cells.join(" | ")),
            Style::Latex => format!("{} \\\\", cells.join(" & ")),
        }
    }

    pub fn lines(&self) -> impl Iterator<Item = String> {
        let header = self.line(|column| self.style.text(column.name));
        let (before, after) = match self.style {
            Style::Plain { .. } => (vec![header], Vec::new()),
            Style::Markdown => {
                let rule = self.line(|column| if column.is_numeric { "---:" } else { "---" }.to_owned());
                (vec![header, rule], Vec::new())
            }
            Style::Latex => {
                let sides: String =
                    self.columns.iter().map(|column| if column.is_numeric { 'r' } else { 'l' }).collect();
                let rule = || "\\hline".to_owned();
                (
                    vec![format!("\\begin{{tabular}}{{{sides}}}"), rule(), header, rule()],
                    vec![rule(), "\\end{tabular}".to_owned()],
                )
            }
        };
        let rows = self.sheet.rows.iter().map(|row| self.line(|column| self.cell(column, row)));
        before.into_iter().chain(rows).chain(after)
    }
}
