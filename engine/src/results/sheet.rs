//! Rows as a flat table, and that table as CSV.

use super::row::{OWN_NAMES, parsed};
use super::{Results, Row};
use crate::language::Value;
use indexmap::IndexMap;
use rayon::prelude::*;
use serde::{Serialize, Serializer};
use std::fmt::{self, Write};

/// How many rows are worked on at once, which bounds memory.
const BATCH: usize = 1024;
/// Rows that share no names would need memory as the square of their number.
const MOST_CELLS: usize = 10_000_000;
/// So many columns are kept however many rows there are.
const FEW_COLUMNS: usize = 100;

#[derive(Clone, Debug, PartialEq)]
pub enum Datum {
    Missing,
    Integer(i64),
    Number(f64),
    Text(Box<str>),
}

impl From<&Value> for Datum {
    fn from(value: &Value) -> Self {
        let text = || Self::Text(value.to_string().into());
        match value {
            Value::Null => Self::Missing,
            Value::Int(n) => i64::try_from(*n).map_or_else(|_| text(), Self::Integer),
            Value::Float(x) => Self::Number(*x),
            Value::Text(text) => Self::Text(text.as_str().into()),
            _ => text(),
        }
    }
}

/// With every digit.
impl fmt::Display for Datum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing => Ok(()),
            Self::Integer(n) => n.fmt(f),
            Self::Number(x) => Value::Float(*x).fmt(f),
            Self::Text(text) => f.write_str(text),
        }
    }
}

impl Serialize for Datum {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Missing => serializer.serialize_none(),
            Self::Integer(n) => serializer.serialize_i64(*n),
            Self::Number(x) if x.is_finite() => serializer.serialize_f64(*x),
            other => serializer.collect_str(other),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// `key`, `task`, `status`, `started`, `seconds`, `commit`, and `n` of a pool.
    Fact,
    /// A parameter or an axis.
    Setting,
    Value,
}

#[derive(Clone, Debug, Serialize)]
pub struct Heading {
    pub name: String,
    pub role: Role,
    /// Whether any two rows differ in it. For a setting, see [`Results::varying`].
    pub varies: bool,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Sheet {
    pub columns: Vec<Heading>,
    pub rows: Vec<Vec<Datum>>,
    /// How many more columns there are than a sheet of so many rows can hold.
    pub columns_left_out: usize,
}

/// Whether an expression begins with a parameter or an axis.
pub(super) fn is_setting(expression: &str) -> bool {
    matches!(expression.split(['.', '[']).next(), Some("params" | "trial" | "matrix"))
}

/// Gives each leaf, after the expression that reads it. `name` reads `value`.
pub(super) fn flatten(name: &mut String, value: &Value, found: &mut impl FnMut(&str, &Value)) {
    let Value::Table(table) = value else { return found(name, value) };
    let outer = name.len();
    for (key, inner) in table.iter() {
        let is_plain = key.starts_with(|c: char| !c.is_ascii_digit())
            && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if is_plain {
            name.extend([".", key]);
        } else {
            let _ = write!(name, "[{}]", Value::Text(key.clone()));
        }
        flatten(name, inner, found);
        name.truncate(outer);
    }
}

impl Row {
    /// Gives each parameter and axis, after the expression that reads it.
    pub(super) fn settings(&self, found: &mut impl FnMut(&str, &Value)) {
        flatten(&mut "params".to_owned(), &parsed(&self.params), found);
        if let Some(trial) = &self.trial {
            flatten(&mut "trial".to_owned(), &parsed(trial), found);
        }
        flatten(&mut "matrix".to_owned(), &parsed(&self.matrix), found);
    }
}

/// A row's cells, before their columns have numbers.
#[derive(Default)]
struct Entries {
    /// End to end.
    names: String,
    cells: Vec<Entry>,
}

struct Entry {
    name_end: usize,
    role: Role,
    datum: Datum,
}

impl Entries {
    fn add(&mut self, name: &str, role: Role, datum: Datum) {
        self.names += name;
        self.cells.push(Entry { name_end: self.names.len(), role, datum });
    }

    fn add_value(&mut self, mut name: String, value: &Value) {
        flatten(&mut name, value, &mut |name, leaf| self.add(name, Role::Value, leaf.into()));
    }

    fn of(row: &Row) -> Self {
        let mut entries = Self { names: String::with_capacity(512), cells: Vec::with_capacity(48) };
        let text = |text: &str| Datum::Text(text.into());
        entries.add("key", Role::Fact, text(&row.key.hex()));
        entries.add("task", Role::Fact, text(&row.task));
        entries.add("status", Role::Fact, text(row.status.word()));
        entries.add("started", Role::Fact, text(&row.started));
        entries.add("seconds", Role::Fact, Datum::Number(row.seconds));
        entries.add("commit", Role::Fact, row.commit.as_deref().map_or(Datum::Missing, text));
        if !row.pooled.is_empty() {
            entries.add("n", Role::Fact, Datum::Integer(row.pooled.len() as i64));
        }
        for (name, value) in &row.columns {
            entries.add_value(name.to_string(), value);
        }
        row.settings(&mut |name, leaf| entries.add(name, Role::Setting, leaf.into()));
        if let Some(Value::Table(outputs)) = row.columns.is_empty().then(|| row.value_table()) {
            for (name, value) in outputs.iter() {
                let is_taken = OWN_NAMES.contains(&name.as_str()) || name == "started" || name == "n";
                entries.add_value(if is_taken { format!("outputs.{name}") } else { name.clone() }, value);
            }
        }
        entries
    }
}

/// The columns met so far.
struct Columns {
    roles: IndexMap<String, Role, foldhash::fast::RandomState>,
    most: usize,
}

impl Columns {
    /// Puts each cell at its column's number.
    fn place(&mut self, entries: Entries) -> Vec<Datum> {
        let (mut cells, mut name_start) = (vec![Datum::Missing; self.roles.len().min(self.most)], 0);
        for Entry { name_end, role, datum } in entries.cells {
            let name = &entries.names[std::mem::replace(&mut name_start, name_end)..name_end];
            let known = self.roles.get_index_of(name);
            let index = known.unwrap_or_else(|| self.roles.insert_full(name.to_owned(), role).0);
            self.roles[index] = role.max(self.roles[index]);
            if index < self.most {
                cells.resize(cells.len().max(index + 1), Datum::Missing);
                cells[index] = datum;
            }
        }
        cells
    }
}

impl Results {
    /// Facts, then settings, then the query's columns or else all values. A column of the query that is also a
    /// fact or a setting comes once, as a value.
    pub fn sheet(&self) -> Sheet {
        let most = FEW_COLUMNS.max(MOST_CELLS / self.rows.len().max(1));
        let (mut columns, mut rows) = (Columns { roles: IndexMap::default(), most }, Vec::new());
        for batch in self.rows.chunks(BATCH) {
            let entries: Vec<Entries> = batch.par_iter().map(Entries::of).collect();
            rows.extend(entries.into_iter().map(|entries| columns.place(entries)));
        }
        let columns_left_out = columns.roles.len().saturating_sub(most);
        let heading = |(name, role)| Heading { name, role, varies: false };
        let columns = columns.roles.into_iter().take(most).map(heading).collect();
        let mut sheet = Sheet { columns, rows, columns_left_out };

        let mut order: Vec<usize> = (0..sheet.columns.len()).collect();
        // A column that is null on a failed row may be a table on the others, whose fields then stand for it.
        let is_empty =
            |index| sheet.rows.iter().all(|row| row.get(index).is_none_or(|cell| *cell == Datum::Missing));
        let has_fields = |name: &str| sheet.columns.iter().any(|other| other.is_field_of(name));
        order.retain(|&index| !(is_empty(index) && has_fields(&sheet.columns[index].name)));
        order.sort_by_key(|&index| sheet.columns[index].role);
        sheet.choose(&order);
        for (index, heading) in sheet.columns.iter_mut().enumerate() {
            heading.varies = match heading.role {
                Role::Setting => self.varying.contains(&heading.name),
                _ => sheet.rows.iter().any(|row| row[index] != sheet.rows[0][index]),
            };
        }
        sheet
    }

    /// What `pipe results` shows: no setting that all rows share, and first among the values the one that they
    /// are sorted by. If the query's columns name a setting, the others are left out too.
    pub fn brief_sheet(&self) -> Sheet {
        let mut sheet = self.sheet();
        let chosen = self.rows.first().map_or(&[][..], |row| &row.columns);
        let sorted_by = self.sorted_by.as_deref().filter(|_| chosen.is_empty());
        let is_rank = |heading: &Heading| {
            sorted_by.is_some_and(|name| heading.name == name || heading.is_field_of(name))
        };
        if let Some(name) = sorted_by.filter(|_| !sheet.columns.iter().any(is_rank)) {
            sheet.columns.push(Heading { name: name.to_owned(), role: Role::Value, varies: true });
            for (cells, row) in sheet.rows.iter_mut().zip(&self.rows) {
                cells.push((&row.rank).into());
            }
        }
        let has_chosen_settings = chosen.iter().any(|(name, _)| is_setting(name));
        let is_shown =
            |heading: &Heading| heading.role != Role::Setting || heading.varies && !has_chosen_settings;
        let mut order: Vec<usize> = (0..sheet.columns.len()).collect();
        order.retain(|&index| is_shown(&sheet.columns[index]));
        order.sort_by_key(|&index| {
            let heading = &sheet.columns[index];
            (heading.role, heading.role == Role::Value && !is_rank(heading))
        });
        sheet.choose(&order);
        sheet
    }
}

impl Heading {
    fn is_field_of(&self, name: &str) -> bool {
        self.name.strip_prefix(name).is_some_and(|rest| rest.starts_with(['.', '[']))
    }
}

impl Sheet {
    /// Keeps the columns at these places, in this order.
    fn choose(&mut self, places: &[usize]) {
        self.columns = places.iter().map(|&index| self.columns[index].clone()).collect();
        self.rows.par_iter_mut().for_each(|cells| {
            if cells.len() != places.len() || !places.is_sorted() {
                let mut take = |index| Some(std::mem::replace(cells.get_mut(index)?, Datum::Missing));
                *cells = places.iter().map(|&index| take(index).unwrap_or(Datum::Missing)).collect();
            }
        });
    }

    /// In pieces of whole lines. Numbers have every digit, and text that a spreadsheet would run follows a `'`.
    pub fn csv(&self) -> impl Iterator<Item = String> {
        let names = self.columns.iter().map(|heading| Datum::Text(heading.name.as_str().into()));
        let header = (!self.columns.is_empty()).then(|| csv_lines(&[names.collect()]));
        let batches = self.rows.chunks(BATCH);
        header.into_iter().chain(batches.map(|batch| batch.par_chunks(64).map(csv_lines).collect()))
    }
}

fn csv_lines(rows: &[Vec<Datum>]) -> String {
    let (mut writer, mut field) = (csv::Writer::from_writer(Vec::new()), String::new());
    for row in rows {
        for datum in row {
            field.clear();
            if matches!(datum, Datum::Text(text) if text.trim_start().starts_with(['=', '+', '-', '@'])) {
                field.push('\'');
            }
            let _ = write!(field, "{datum}");
            let _ = writer.write_field(&field);
        }
        writer.write_record(None::<&str>).expect("the rows are of one length, and go to memory");
    }
    String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into_owned()
}
