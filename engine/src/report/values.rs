//! The JSON outputs of a stage as a table, with a row for each cell.

use super::outputs::{Exhibit, File, Omissions};
use super::words::{clipped, plain, some};
use crate::Result;
use crate::language::Value;
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use pipe_chart::counted;
use pipe_store::Store;
use serde::Serialize;

/// The largest file that is read.
const BYTES: u64 = 32 << 20;
/// The most values that are kept of one file, and the most columns and rows of a table.
const FIELDS: usize = 80;
const COLUMNS: usize = 24;
const ROWS: usize = 200;
/// As many as fit across a page.
const PRINTED_CHARACTERS: usize = 76;

/// A document's first values by their dotted names, and how many more it has.
#[derive(Default)]
pub(super) struct Fields {
    pub values: IndexMap<String, Value>,
    pub more: usize,
    /// The names of the lists that are too long or too deep for a table.
    lists: Vec<String>,
}

pub(super) struct Document<'e, 'a> {
    pub file: &'e File<'a>,
    pub fields: Fields,
    /// All of it, where it is a list or a built-in's.
    pub whole: Option<Value>,
}

#[derive(Default, Serialize)]
pub(super) struct Table {
    title: String,
    is_judged: bool,
    /// The values that all rows share.
    common: Vec<(String, String)>,
    heads: Vec<String>,
    /// How many of the first columns say which row it is.
    labels: usize,
    rows: Vec<Vec<String>>,
    /// Whether it would not fit across a printed page.
    is_wide: bool,
    notes: Vec<String>,
}

fn size(value: &Value) -> usize {
    match value {
        Value::Table(table) => table.values().map(size).sum(),
        Value::List(items) => items.iter().map(size).sum(),
        _ => 1,
    }
}

impl Fields {
    /// At each level the scalars come first and the long tables last, so a long table hides nothing.
    fn of(document: &Value) -> Self {
        let mut fields = Self::default();
        fields.add("", document);
        fields
    }

    fn add(&mut self, name: &str, value: &Value) {
        match value {
            Value::Table(table) if !table.is_empty() => {
                let length = |value: &Value| match (value, size(value)) {
                    (Value::Table(_), size @ 17..) => size,
                    (Value::Table(_), _) => 1,
                    (Value::List(_), _) => 2,
                    _ => 0,
                };
                for (key, value) in table.iter().sorted_by_cached_key(|(_, value)| length(value)) {
                    self.add(&if name.is_empty() { key.clone() } else { format!("{name}.{key}") }, value);
                }
            }
            _ if self.values.len() == FIELDS => self.more += 1,
            Value::List(items) if size(value) > items.len() || items.len() > 100 => {
                let name = if name.is_empty() { "the whole file" } else { name };
                self.lists.push(format!("`{}` ({})", clipped(name, 120), counted(items.len(), "item")));
            }
            _ => self.put(name, value.clone()),
        }
    }

    fn put(&mut self, name: &str, value: Value) {
        let name = if name.is_empty() { "value".to_owned() } else { clipped(name, 120) };
        // As with a key that holds a dot, beside a table of that name.
        let is_taken = self.values.contains_key(&name);
        self.more += usize::from(is_taken);
        self.values.entry(name).or_insert(value);
    }
}

pub(super) fn documents<'e, 'a>(
    store: &Store,
    exhibit: &'e Exhibit<'a>,
    omissions: &mut Omissions,
) -> Result<Vec<Document<'e, 'a>>> {
    let mut documents = Vec::new();
    for file in &exhibit.files {
        let title = || format!("{}: {}", file.task.name, exhibit.path);
        if file.node.size > BYTES {
            omissions.add("over 32 MiB", title(), 1);
            continue;
        }
        match Value::parse_json_settings(&store.read(&file.node)?) {
            Ok(value) => {
                let fields = Fields::of(&value);
                let is_needed = matches!(value, Value::List(_)) || exhibit.builtin.is_some();
                documents.push(Document { file, fields, whole: is_needed.then_some(value) });
            }
            Err(_) => omissions.add("not valid JSON", title(), 1),
        }
    }
    Ok(documents)
}

impl Table {
    pub fn of(exhibit: &Exhibit, documents: &[Document]) -> Option<Self> {
        let first = documents.first()?;
        let mut table = match &first.whole {
            Some(Value::List(items))
                if exhibit.cells == 1
                    && !items.is_empty()
                    && items.iter().all(|item| matches!(item, Value::Table(_))) =>
            {
                let fields = items.iter().map(Fields::of).collect_vec();
                let rows = fields.iter().enumerate().map(|(index, fields)| (vec![index.to_string()], fields));
                Self::with_rows(vec!["#".to_owned()], rows.collect())
            }
            _ => {
                let labels = |file: &File| {
                    file.axis_values().iter().map(|it| it.scalar().unwrap_or_default()).collect()
                };
                let rows = documents.iter().map(|document| (labels(document.file), &document.fields));
                Self::with_rows(first.file.axes().into_iter().map(str::to_owned).collect(), rows.collect())
            }
        };
        table.notes.extend(exhibit.shortfall());
        Some(Self { title: exhibit.title(), is_judged: exhibit.is_judged, ..table })
    }

    fn with_rows(mut heads: Vec<String>, rows: Vec<(Vec<String>, &Fields)>) -> Self {
        let names: IndexSet<&String> = rows.iter().flat_map(|(_, fields)| fields.values.keys()).collect();
        let column = |name: &String| rows.iter().map(|(_, fields)| fields.values.get(name)).collect_vec();
        let is_common =
            |name: &&String| column(name).iter().map(|value| value.map(Value::to_string)).all_equal();
        let (common, varied): (Vec<&String>, Vec<&String>) = names.into_iter().partition(is_common);
        let mut table = Self { labels: heads.len(), ..Self::default() };
        table.common =
            common.into_iter().map(|name| (name.clone(), plain(&rows[0].1.values[name]))).collect();
        let more = rows.iter().map(|(_, fields)| fields.more).max().unwrap_or(0);
        if let more @ 1.. = more + varied.len().saturating_sub(COLUMNS) {
            table.notes.push(format!("{} not shown.", counted(more, "more value")));
        }
        let lists = rows.iter().flat_map(|(_, fields)| &fields.lists).unique().collect_vec();
        if !lists.is_empty() {
            table.notes.push(format!("Lists not shown: {}.", some(lists.into_iter(), 8)));
        }
        if let [(labels, _)] = &rows[..] {
            table.common.splice(..0, heads.into_iter().zip(labels.clone()));
            return table;
        }
        let shown = &varied[..varied.len().min(COLUMNS)];
        for (labels, fields) in rows.iter().take(ROWS) {
            let cells = shown.iter().map(|name| fields.values.get(*name).map_or("–".to_owned(), plain));
            table.rows.push(labels.iter().cloned().chain(cells).collect());
        }
        if rows.len() > ROWS {
            table.notes.push(format!("{} not shown.", counted(rows.len() - ROWS, "more row")));
        }
        heads.extend(shown.iter().copied().cloned());
        let width = |(place, head): (usize, &String)| {
            let texts = head.split('.').chain(table.rows.iter().map(|row| row[place].as_str()));
            texts.map(|text| text.chars().count() + 2).max().unwrap_or(0)
        };
        let is_wide = heads.iter().enumerate().map(width).sum::<usize>() > PRINTED_CHARACTERS;
        Self { heads, is_wide, ..table }
    }
}
