//! `pipe results`, `curve` and `path`: their arguments and their answers.

use crate::output::{Answer, Print, tell_line};
use crate::table::{Style, Table};
use clap::{Args, ValueEnum};
use pipe_chart::counted;
use pipe_engine::{Project, Query, Result, Results, Sheet};
use serde::Serialize;
use serde_json::json;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

/// Of the files that cannot be read, so many are named on stderr. The JSON has them all.
const NAMED: usize = 20;

/// Which results are meant.
#[derive(Args)]
pub struct Choice {
    /// Show only the results for which this is true, as in 'params.lr < 0.1'
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
    filter: Option<String>,
    /// Average the results that differ only in this matrix axis or parameter
    #[arg(long, value_name = "AXIS")]
    over: Option<String>,
    /// Sort by this, in ascending order; results with no value come last [default: the newest first]
    #[arg(long, value_name = "EXPR", allow_hyphen_values = true)]
    sort: Option<String>,
    /// Sort in descending order
    #[arg(long)]
    descending: bool,
    /// Show only the first N
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Show only the results that started within this time, as in 8h or 2d
    #[arg(long, value_name = "AGE", value_parser = humantime::parse_duration)]
    since: Option<Duration>,
    /// Show only the results of this manifest
    #[arg(long, value_name = "FILE")]
    pipeline: Option<PathBuf>,
}

impl Choice {
    pub fn query(self, stage: Option<String>) -> Query {
        let Self { filter, over, sort, descending, limit, since, pipeline } = self;
        Query { stage, pipeline, filter, sort, descending, limit, over, since, ..Query::default() }
    }
}

#[derive(Args)]
pub struct Listing {
    /// A stage, or one task [default: all]
    stage: Option<String>,
    #[command(flatten)]
    choice: Choice,
    /// Show this column instead of all values; repeat it for several
    #[arg(long, value_name = "EXPR", allow_hyphen_values = true)]
    column: Vec<String>,
    /// How to print the table
    #[arg(long, default_value = "table")]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Table,
    Csv,
    Markdown,
    Latex,
}

impl Listing {
    pub fn answer(self, project: &Project, as_json: bool) -> Result<Answer> {
        let query = Query { columns: self.column, ..self.choice.query(self.stage) };
        let results = project.results(&query)?;
        Ok(Answer::long(move |print| {
            let printed =
                if as_json { print_json(&results, print) } else { self.format.print(&results, print) };
            tell_omissions(&results);
            printed
        }))
    }
}

impl Format {
    fn print(self, results: &Results, print: Print) -> io::Result<()> {
        let sheet = results.brief_sheet();
        if results.total == 0 {
            tell_line("no results");
        }
        if sheet.columns_left_out > 0 {
            tell_line(&format!(
                "{} left out; --json shows them all",
                counted(sheet.columns_left_out, "column")
            ));
        }
        let style = match self {
            Self::Csv => return sheet.csv().try_for_each(|piece| print(&piece)),
            _ if sheet.rows.is_empty() => return Ok(()),
            Self::Table => {
                let terminal = terminal_size::terminal_size_of(io::stdout());
                Style::Plain { width: terminal.map(|(width, _)| width.0.into()) }
            }
            Self::Markdown => Style::Markdown,
            Self::Latex => Style::Latex,
        };
        print_lines(Table::new(&sheet, style).lines(), print)?;
        if matches!(self, Self::Table) && results.rows.len() < results.total {
            tell_line(&format!("{} of {} rows", results.rows.len(), results.total));
        }
        Ok(())
    }
}

fn print_lines(lines: impl Iterator<Item = String>, print: Print) -> io::Result<()> {
    let mut piece = String::new();
    for line in lines {
        piece.extend([&line, "\n"]);
        if piece.len() > 1 << 16 {
            print(&std::mem::take(&mut piece))?;
        }
    }
    print(&piece)
}

/// The items of a JSON list, one on a line.
fn json_items(items: impl ExactSizeIterator<Item = impl Serialize>) -> impl Iterator<Item = String> {
    let count = items.len();
    items.enumerate().map(move |(index, item)| {
        let text = serde_json::to_string(&item).expect("a row has text keys and no fallible field");
        text + if index + 1 < count { "," } else { "" }
    })
}

fn print_json(results: &Results, print: Print) -> io::Result<()> {
    let Results { total, left_out, unreadable, .. } = results;
    print("{\"rows\": [\n")?;
    print_lines(json_items(results.rows.iter()), print)?;
    print(&format!(
        "], \"total\": {total}, \"left_out\": {left_out}, \"unreadable\": {}}}\n",
        json!(unreadable)
    ))
}

pub fn tell_omissions(results: &Results) {
    if let Some(why) = &results.why_left_out {
        tell_line(&format!(
            "{} left out, because --where cannot be evaluated for them: {why}",
            counted(results.left_out, "row")
        ));
    }
    results.unreadable.iter().take(NAMED).for_each(|note| tell_line(note));
    if results.unreadable.len() > NAMED {
        tell_line(&format!("and {} more such files", results.unreadable.len() - NAMED));
    }
}

#[derive(Args)]
pub struct OneOutput {
    /// A result's key, a unique prefix of it, or a task's name
    key: String,
    /// An output, or a path in one, as in plots/loss.png
    output: String,
}

impl OneOutput {
    pub fn path(self, project: &Project) -> Result<Answer> {
        let path = project.output_path(&self.key, &self.output)?.to_string_lossy().into_owned();
        Ok(Answer::new(format!("{path}\n"), json!({ "path": path })))
    }

    pub fn curves(self, project: &Project, as_json: bool) -> Result<Answer> {
        let curves = project.curves(&self.key, &self.output)?;
        let (skipped, sheet) = (curves.skipped, curves.sheet()?);
        if skipped > 0 {
            tell_line(&format!("{} cannot be read", counted(skipped, "line")));
        }
        Ok(Answer::long(move |print| match as_json {
            true => print_curves_json(&sheet, skipped, print),
            false => sheet.csv().try_for_each(|piece| print(&piece)),
        }))
    }
}

fn print_curves_json(sheet: &Sheet, skipped: usize, print: Print) -> io::Result<()> {
    let names: Vec<&str> = sheet.columns.iter().map(|heading| heading.name.as_str()).collect();
    print(&format!("{{\"columns\": {}, \"skipped\": {skipped}, \"rows\": [\n", json!(names)))?;
    print_lines(json_items(sheet.rows.iter()), print)?;
    print("]}\n")
}
