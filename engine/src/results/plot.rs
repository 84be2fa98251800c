//! `pipe plot`: a chart of two expressions over the chosen results.

use super::overlay::{Overlay, mean_of};
use super::query::Formula;
use super::sheet::is_setting;
use super::{Query, Results, Row};
use crate::language::Value;
use crate::{Error, Project, Result};
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use pipe_chart::{Axis, Chart, Form, Point, Scale, Series, counted};

/// Dots of more kinds than this get one colour.
const MOST_COLOURS: usize = 10;

impl Project {
    /// A column of a log, or another list, gives a line for each row. A number gives a dot. The query's own
    /// columns are not used.
    pub fn plot(&self, query: &Query, x: Option<&str>, y: &str) -> Result<(Chart, Results)> {
        let x_formula = x.map(|x| Formula::parse("--x", x)).transpose()?;
        let y_formula = Formula::parse("--y", y)?;
        let with_columns = |columns: &[Option<&str>]| {
            let columns = columns.iter().flatten().map(|text| (*text).to_owned()).collect();
            self.results(&Query { columns, ..query.clone() })
        };
        let mut results = with_columns(&[])?;
        if results.rows.is_empty() {
            let why = results.why_left_out.map(|why| format!("--where cannot be evaluated: {why}"));
            let hint = why.unwrap_or_else(|| "`pipe results` lists them".to_owned());
            return Err(Error::failure("there are no results to draw").hint(hint));
        }
        let is_log = |output: &str| {
            results.rows.iter().flat_map(Row::members).any(|row| row.curve_file(output).is_some())
        };
        let mut chart =
            match y_formula.expr.as_path().filter(|(output, keys)| is_log(output) && !keys.is_empty()) {
                Some((output, keys)) => {
                    let across = x_formula.map(|x| column_across(&x, output, y)).transpose()?;
                    curves(&mut results, output, across.as_deref(), &keys.join("."))?
                }
                None => {
                    let setting = default_across(&results).cloned();
                    results = with_columns(&[Some(y), x, setting.as_deref()])?;
                    let is_list = |row: &Row| matches!(value(row, y), Value::List(_));
                    if results.rows.iter().flat_map(Row::members).any(is_list) {
                        lists(&results, x, y)
                    } else {
                        dots(&results, x.or(setting.as_deref()), y)
                    }
                }
            };
        if chart.series.iter().all(|series| series.points.is_empty() && series.ranges.is_empty()) {
            let hint = results.unreadable.first().or(chart.notes.first()).cloned().unwrap_or_default();
            return Err(Error::usage(format!("--y `{y}` gives nothing to draw")).hint(hint));
        }
        chart.title = query.stage.clone().unwrap_or_default();
        chart.y.name = y.to_owned();
        chart.notes.extend(omissions(query, &results));
        Ok((chart, results))
    }
}

/// What the query has left out, so that the picture says it wherever it is shown.
fn omissions(query: &Query, results: &Results) -> Vec<String> {
    let mut notes = Vec::from_iter(query.filter.iter().map(|filter| format!("Only results where {filter}.")));
    if results.left_out > 0 {
        notes.push(format!(
            "Not drawn: {} for which that cannot be evaluated.",
            counted(results.left_out, "result")
        ));
    }
    if results.rows.len() < results.total {
        let order = query.sort.as_ref().map_or("time".to_owned(), String::clone);
        notes.push(format!("The first {} of {}, by {order}.", results.rows.len(), results.total));
    }
    notes
}

/// A parameter that differs, else an axis. A ranking keeps its order instead.
fn default_across(results: &Results) -> Option<&String> {
    let worst_last = |name: &&String| (name.ends_with(".seed"), !name.starts_with("params"));
    results.varying.iter().min_by_key(worst_last).filter(|_| results.sorted_by.is_none())
}

/// `x` may name the column with its output, or alone.
fn column_across(x: &Formula, output: &str, y: &str) -> Result<String> {
    match x.expr.as_path() {
        Some((root, keys)) if root == output && !keys.is_empty() => Ok(keys.join(".")),
        Some((root, keys)) if keys.is_empty() => Ok(root.to_owned()),
        _ => Err(Error::usage(format!("--y is a curve, so --x `{}` must be a column of `{output}`", x.text))
            .hint(format!("for one point per result, try --y 'max({y})' or --y '{y}[-1]'"))),
    }
}

fn curves(results: &mut Results, output: &str, x: Option<&str>, y: &str) -> Result<Chart> {
    let Overlay { charts, unreadable } = Overlay::of(&results.logged(output), x, Some(y));
    let notes = unreadable.iter().map(|(run, error)| format!("`{output}` of {run}: {}", error.full()));
    results.unreadable.extend(notes);
    if charts.len() > 1 {
        let names = charts.iter().map(|chart| format!("`{}`", chart.x.name)).join(" and ");
        return Err(Error::usage(format!("these logs count by {names}")).hint("choose one with --x"));
    }
    Ok(charts.into_iter().next().unwrap_or_default())
}

fn value<'a>(row: &'a Row, expression: &str) -> &'a Value {
    row.columns.iter().find(|(text, _)| **text == *expression).map_or(&Value::Null, |(_, value)| value)
}

fn not_drawn(count: usize, why: &str) -> Option<String> {
    (count > 0).then(|| format!("Not drawn: {} {why}.", counted(count, "result")))
}

fn lists(results: &Results, x: Option<&str>, y: &str) -> Chart {
    let numbers = |value: &Value| match value {
        Value::List(items) => {
            // Strict JSON has no NaN, and null is what most writers put for it.
            items.iter().map(|item| item.number().or((*item == Value::Null).then_some(f64::NAN))).collect()
        }
        _ => None::<Vec<f64>>,
    };
    let points = |row: &Row| {
        let ys = numbers(value(row, y))?;
        let xs = match x {
            Some(x) => numbers(value(row, x)).filter(|xs| xs.len() == ys.len())?,
            None => (0..ys.len()).map(|index| index as f64).collect(),
        };
        Some(xs.into_iter().zip(ys).map(|(x, y)| Point { x, y }).collect_vec())
    };
    let (mut chart, mut lacking) =
        (Chart { x: Axis::new(x.unwrap_or("index"), Scale::Linear), ..Chart::default() }, 0);
    for (colour, (name, row)) in results.labels().iter().zip(&results.rows).enumerate() {
        let runs = row.members().iter().filter_map(points).collect_vec();
        lacking += row.members().len() - runs.len();
        chart.series.extend((!runs.is_empty()).then(|| Series { colour, ..mean_of(name, runs) }));
    }
    let why =
        if x.is_some() { "without two lists of numbers of one length" } else { "without a list of numbers" };
    chart.notes.extend(not_drawn(lacking, why));
    chart
}

/// A row's dot, before it has a place across.
struct Dot<'a> {
    row: &'a Row,
    x: Value,
    ys: Vec<f64>,
}

/// A pool lies at the mean of its members, unless they agree.
fn pooled_x(xs: Vec<&Value>) -> Option<Value> {
    let mean = || {
        let sum: Option<f64> = xs.iter().map(|x| x.number()).sum();
        sum.map(|sum| Value::Float(sum / xs.len() as f64))
    };
    xs.iter().all_equal_value().ok().map(|x| (*x).clone()).or_else(mean)
}

fn dots(results: &Results, x: Option<&str>, y: &str) -> Chart {
    let (mut dots, mut lacking) = (Vec::new(), 0);
    for (label, row) in results.labels().into_iter().zip(&results.rows) {
        let has_x = |member: &&Row| x.is_none_or(|x| *value(member, x) != Value::Null);
        let drawn = row
            .members()
            .iter()
            .filter(has_x)
            .filter_map(|member| Some((member, value(member, y).number()?)));
        let (members, ys): (Vec<&Row>, Vec<f64>) = drawn.unzip();
        let place = match x {
            Some(x) => pooled_x(members.iter().map(|member| value(member, x)).collect()),
            None => Some(Value::Text(label)),
        };
        let dot = place.filter(|_| !ys.is_empty()).map(|x| Dot { row, x, ys });
        lacking += row.members().len() - dot.as_ref().map_or(0, |dot| dot.ys.len());
        dots.extend(dot);
    }
    let mut chart = Chart { x: Axis::new(x.unwrap_or_default(), Scale::Auto), ..Chart::default() };
    let name = |x: &Value| x.scalar().unwrap_or_else(|| x.to_string());
    let mut categories = IndexSet::<String>::new();
    if dots.iter().any(|dot| dot.x.number().is_none()) {
        categories.extend(dots.iter().map(|dot| name(&dot.x)));
        if results.sorted_by.is_none() {
            categories.sort();
        }
    }
    let kind = |dot: &Dot| x.map(|x| results.label(dot.row, is_setting(x).then_some(x))).unwrap_or_default();
    let has_few_kinds = dots.iter().map(kind).unique().nth(MOST_COLOURS).is_none();
    let mut kinds = IndexMap::<String, Series>::new();
    for dot in &dots {
        let (name_of_kind, colour) = (if has_few_kinds { kind(dot) } else { String::new() }, kinds.len());
        let new =
            |name: &String| Series { name: name.clone(), form: Form::Dots, colour, ..Series::default() };
        let place = categories.get_index_of(&name(&dot.x)).map(|place| place as f64).or(dot.x.number());
        kinds.entry(name_of_kind).or_insert_with_key(new).add_pooled_dot(place.unwrap_or(f64::NAN), &dot.ys);
    }
    if let Some((fewest, most @ 2..)) = dots.iter().map(|dot| dot.ys.len()).minmax().into_option() {
        let count = if fewest == most { most.to_string() } else { format!("{fewest} to {most}") };
        chart
            .notes
            .push(format!("A dot is the mean of {count} results, on a bar from the least to the greatest."));
    }
    chart.notes.extend(not_drawn(lacking, "without a number for it"));
    chart.x.categories = categories.into_iter().collect();
    chart.series = kinds.into_values().collect();
    chart
}
