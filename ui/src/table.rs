//! The view Results, and the sheets that other views show.

use crate::fields::Fields;
use crate::reply::Reply;
use indexmap::IndexMap;
use itertools::Itertools;
use pipe_chart::counted;
use pipe_engine::{Datum, Heading, Project, Query, Result, Results, Role, Row};
use serde::Serialize;
use serde_json::json;

/// Of settings, and again of values.
const MOST_COLUMNS: usize = 150;
const MOST_CELLS: usize = 1_000_000;
const MOST_ROWS: usize = 25_000;
const MOST_NOTES: usize = 100;
const LONGEST_TEXT: usize = 1000;
/// JavaScript would round a larger integer.
const GREATEST_EXACT: u64 = 1 << 53;

#[derive(Serialize)]
pub struct Table {
    columns: Vec<Column>,
    rows: Vec<Vec<Datum>>,
    /// For each row, the starts of the keys that it stands for.
    keys: Vec<Vec<String>>,
    total: usize,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Column {
    #[serde(flatten)]
    heading: Heading,
    has_numbers: bool,
}

impl Table {
    pub fn of(results: &Results) -> Self {
        let sheet = results.sheet();
        let mut places = Vec::new();
        for role in [Role::Fact, Role::Setting, Role::Value] {
            let of_role =
                sheet.columns.iter().positions(|heading| heading.role == role && heading.name != "key");
            let telling_first =
                of_role.sorted_by_key(|&place| role == Role::Setting && !sheet.columns[place].varies);
            places.extend(telling_first.take(MOST_COLUMNS).sorted());
        }
        let has_numbers = |place: usize| {
            sheet.rows.iter().any(|row| matches!(row[place], Datum::Integer(_) | Datum::Number(_)))
        };
        let column = |&place: &usize| Column {
            heading: sheet.columns[place].clone(),
            has_numbers: has_numbers(place),
        };
        let columns = places.iter().map(column).collect_vec();
        let cells = |mut row: Vec<Datum>| {
            places.iter().map(|&place| fit(std::mem::replace(&mut row[place], Datum::Missing))).collect()
        };
        let rows: Vec<_> = sheet.rows.into_iter().take(MOST_CELLS / places.len().max(1)).map(cells).collect();

        let mut notes = Vec::new();
        if rows.len() < results.total {
            let (shown, total) = (rows.len(), results.total);
            notes.push(format!(
                "These are the first {shown} rows of {total}. Filter or sort them, or download all."
            ));
        }
        // The key is no column here.
        if let more @ 1.. = (sheet.columns.len() + sheet.columns_left_out).saturating_sub(places.len() + 1) {
            notes.push(format!(
                "{} not shown. Name one under Columns, or download all.",
                counted(more, "column")
            ));
        }
        notes.extend(omissions(results));
        let keys =
            results.rows.iter().take(rows.len()).map(|row| members(row).iter().map(start_of_key).collect());
        Self { columns, keys: keys.collect(), rows, total: results.total, notes }
    }
}

pub fn members(row: &Row) -> &[Row] {
    if row.pooled.is_empty() { std::slice::from_ref(row) } else { &row.pooled }
}

fn start_of_key(row: &Row) -> String {
    row.key.hex()[..12].to_owned()
}

fn fit(datum: Datum) -> Datum {
    match datum {
        Datum::Integer(n) if n.unsigned_abs() > GREATEST_EXACT => Datum::Text(n.to_string().into()),
        Datum::Text(text) if text.len() > LONGEST_TEXT && text.chars().nth(LONGEST_TEXT).is_some() => {
            Datum::Text(format!("{text:.LONGEST_TEXT$}…").into())
        }
        other => other,
    }
}

fn omissions(results: &Results) -> Vec<String> {
    let left_out = |why| {
        format!(
            "{} left out, because the filter cannot be evaluated for them: {why}",
            counted(results.left_out, "row")
        )
    };
    let mut notes = results.why_left_out.iter().map(left_out).collect_vec();
    notes.extend(capped(results.unreadable.clone()));
    notes
}

pub fn capped(mut notes: Vec<String>) -> Vec<String> {
    if let more @ 1.. = notes.len().saturating_sub(MOST_NOTES) {
        notes.truncate(MOST_NOTES);
        notes.push(format!("And {more} more like these."));
    }
    notes
}

fn query(fields: &Fields) -> Result<Query> {
    Ok(Query {
        stage: fields.text("stage"),
        filter: fields.text("where"),
        sort: fields.text("sort"),
        descending: fields.get("descending").is_some(),
        columns: fields.all("column").map(str::to_owned).collect(),
        over: fields.text("over"),
        since: fields.parsed::<humantime::Duration>("since")?.map(Into::into),
        keys: fields.keys()?,
        ..Query::default()
    })
}

pub fn answer(project: &Project, fields: &Fields) -> Result<Reply> {
    let query = Query { limit: Some(MOST_ROWS), ..query(fields)? };
    let results = project.results(&query)?;
    let mut table = Table::of(&results);
    let shown: Vec<String> = results
        .rows
        .iter()
        .filter(|_| !query.keys.is_empty())
        .flat_map(members)
        .map(|row| row.key.to_string())
        .collect();
    for start in query.keys.iter().filter(|start| !shown.iter().any(|key| key.starts_with(*start))) {
        table.notes.push(format!("{start} is not a result of this project."));
    }
    Reply::json(&table)
}

pub fn csv(project: &Project, fields: &Fields) -> Result<Reply> {
    let text: String = project.results(&query(fields)?)?.brief_sheet().csv().collect();
    Ok(Reply::new("text/csv; charset=utf-8", text).named("results.csv"))
}

/// Each stage that has rows, and the one to show first.
pub fn stages(project: &Project) -> Result<Reply> {
    let rows = project.bare_rows()?;
    let mut stages = IndexMap::<&str, Vec<&Row>>::new();
    for row in rows.iter().sorted_by_key(|row| &row.started) {
        stages.entry(row.stage()).or_default().push(row);
    }
    let has_values = |row: &&Row| {
        let is_decision = row.outputs.len() == 1 && row.outputs[0].name == "decision";
        !is_decision && row.values().as_object().is_some_and(|values| !values.is_empty())
    };
    let richest =
        stages.iter().max_by_key(|(_, rows)| (rows.iter().rev().take(20).any(has_values), rows.len()));
    let listed = stages.iter().map(|(name, rows)| json!({ "name": name, "count": rows.len() }));
    Reply::json(&json!({ "stages": listed.collect_vec(), "richest": richest.map(|(name, _)| name) }))
}
