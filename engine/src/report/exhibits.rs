//! What a seal's outputs have to show, found by their kind of file alone: metrics, curves and images.

use super::chart::{Chart, number};
use crate::Result;
use crate::language::Value;
use crate::paths::join;
use crate::plan::Task;
use crate::seal::Seal;
use base64::Engine;
use foldhash::HashSet;
use indexmap::IndexMap;
use itertools::Itertools;
use pipe_store::{Entry, Node};
use serde::Serialize;
use serde_json::json;

/// The most that is read of one report or log, and shown of one image and of all.
const TEXT_BYTES: u64 = 32 << 20;
const IMAGE_BYTES: u64 = 512 << 10;
const ALL_IMAGE_BYTES: u64 = 2560 << 10;
/// The most that is shown of one output's files, of one stage's cells and figures, and of all charts and tables.
const FILES: usize = 3;
const CELLS: usize = 24;
const FIGURES: usize = 60;
const EXHIBITS: usize = 60;
/// What a log counts its rows by.
const CLOCKS: [&str; 4] = ["step", "epoch", "iteration", "iter"];

type Figures = IndexMap<String, Value>;

#[derive(Default, Serialize)]
pub struct Exhibits {
    curves: Vec<Chart>,
    sweeps: Vec<Chart>,
    images: Vec<serde_json::Value>,
    plots: Vec<serde_json::Value>,
    tables: Vec<serde_json::Value>,
    /// How many files could have been shown, but were over a limit.
    left_out: usize,
    #[serde(skip)]
    spent: u64,
    #[serde(skip)]
    shown: HashSet<Node>,
}

impl Exhibits {
    pub fn of(seal: &Seal) -> Result<Self> {
        let (mut exhibits, held) = (Self::default(), seal.contents()?.held);
        let tasks = || {
            seal.plan
                .tasks
                .iter_enumerated()
                .map(|(id, sealed)| (id, &*sealed.task))
                .filter(|(_, task)| !task.is_seal())
        };
        // A folder that another task reads is data, not a result to look at.
        let consumed: HashSet<_> =
            tasks().flat_map(|(_, task)| task.links()).map(|link| &link.origin).collect();
        let mut reports = IndexMap::<(&str, String), Vec<(&Task, Figures)>>::new();
        for (index, task) in tasks() {
            for output in &task.outputs {
                let origin = crate::plan::Origin::Output(index, output.name.clone());
                let root = seal.origin(&origin)?;
                if !seal.store.has(&root)? || root.is_tree() && consumed.contains(&origin) {
                    continue;
                }
                let mut taken = 0;
                for (inside, entry) in seal.store.list(&root)? {
                    let path =
                        if inside.is_empty() { output.path.clone() } else { join(&output.path, &inside) };
                    let kind = path.rsplit('.').next().unwrap_or_default().to_lowercase();
                    let Entry::Node(node) = entry else { continue };
                    let is_text = matches!(&*kind, "json" | "jsonl" | "csv" | "tsv");
                    let is_image = matches!(&*kind, "png" | "jpg" | "jpeg" | "gif" | "webp" | "svg");
                    if !(is_text || is_image)
                        || held.contains(&node)
                        || !seal.store.has(&node)?
                        || is_image && !exhibits.shown.insert(node)
                    {
                        continue;
                    }
                    let fits = if is_text {
                        node.size <= TEXT_BYTES
                    } else {
                        node.size <= IMAGE_BYTES && exhibits.spent + node.size <= ALL_IMAGE_BYTES
                    };
                    taken += 1;
                    if !fits || taken > if is_text { 4 * FILES } else { FILES } {
                        exhibits.left_out += 1;
                        continue;
                    }
                    let (bytes, title) = (seal.store.read(&node)?, format!("{}: {path}", task.name));
                    match (&*kind, is_text.then(|| parse(&kind, &bytes))) {
                        (_, None) => exhibits.add_image(title, &kind, &bytes),
                        (_, Some(Value::List(rows))) => exhibits.add_curves(&title, &rows),
                        (_, Some(report)) => {
                            reports.entry((&task.stage, path)).or_default().push((task, figures(&report)))
                        }
                    }
                }
            }
        }
        reports.into_iter().for_each(|((stage, path), cells)| exhibits.add_table(stage, &path, &cells));
        for charts in [&mut exhibits.curves, &mut exhibits.sweeps] {
            exhibits.left_out += charts.drain(EXHIBITS.min(charts.len())..).count();
        }
        Ok(exhibits)
    }

    fn add_image(&mut self, title: String, kind: &str, bytes: &[u8]) {
        self.spent += bytes.len() as u64;
        let (list, kind) =
            if kind == "svg" { (&mut self.plots, "svg+xml") } else { (&mut self.images, kind) };
        let data = base64::engine::general_purpose::STANDARD.encode(bytes);
        list.push(json!({ "title": title, "url": format!("data:image/{};base64,{data}", kind.replace("jpg", "jpeg")) }));
    }

    /// One chart for each number of a log, with a line for each value of its first text field.
    fn add_curves(&mut self, title: &str, rows: &[Value]) {
        let rows: Vec<Figures> = rows.iter().map(figures).collect();
        let Some(clock) = rows
            .iter()
            .take(10)
            .flat_map(|row| row.keys())
            .find(|name| CLOCKS.contains(&&*name.to_lowercase()))
        else {
            return;
        };
        let names = rows
            .iter()
            .flatten()
            .filter(|(name, value)| *name != clock && value.number().is_some())
            .map(|(name, _)| name);
        for name in names.unique().take(6) {
            let mut lines = IndexMap::<String, Vec<[f64; 2]>>::new();
            for row in &rows {
                let point = [clock, name]
                    .map(|field| row.get(field).and_then(Value::number).filter(|x| x.is_finite()));
                let label = row
                    .values()
                    .find_map(|value| if let Value::Text(text) = value { Some(text.clone()) } else { None });
                lines
                    .entry(label.unwrap_or_default())
                    .or_default()
                    .extend(point[0].zip(point[1]).map(<[f64; 2]>::from));
            }
            if lines.len() > 8 {
                lines = [(String::new(), lines.into_values().flatten().collect())].into();
            }
            self.curves.extend(Chart::new(format!("{title}: {name}"), clock, lines.into_iter().collect()));
        }
    }

    /// A stage's report, with a column for each cell, and charts where the cells lie along one axis of numbers.
    fn add_table(&mut self, stage: &str, path: &str, cells: &[(&Task, Figures)]) {
        let names: Vec<&String> =
            cells.iter().flat_map(|(_, figures)| figures.keys()).unique().take(FIGURES).collect();
        if names.is_empty() || self.tables.len() >= EXHIBITS {
            self.left_out += usize::from(!names.is_empty());
            return;
        }
        let text = |value: Option<&Value>| match value {
            Some(Value::Float(x)) => number(*x),
            Some(other) => format!("{:.200}", other.scalar().unwrap_or_else(|| other.to_string())),
            None => String::new(),
        };
        let shown = || cells.iter().take(CELLS);
        let heads: Vec<String> = shown()
            .map(|(task, _)| task.name.trim_start_matches(stage).trim_matches(['[', ']']).to_owned())
            .collect();
        let rows: Vec<_> = names
            .iter()
            .map(|name| (name, shown().map(|(_, figures)| text(figures.get(*name))).collect_vec()))
            .collect();
        self.tables.push(json!({ "title": format!("{stage}: {path}"), "heads": heads, "rows": rows, "more": cells.len() - heads.len() }));

        let [(axis, _)] = &cells[0].0.cell[..] else { return };
        let chart = |name: &&String| {
            let point = |(task, figures): &(&Task, Figures)| match figures.get(*name)? {
                Value::Float(y) if y.is_finite() => Some([task.cell.first()?.1.parse().ok()?, *y]),
                _ => None,
            };
            let points: Vec<[f64; 2]> =
                cells.iter().filter_map(point).sorted_by(|a, b| a[0].total_cmp(&b[0])).collect();
            let varies = !points.iter().map(|point| point[1]).all_equal();
            varies.then(|| Chart::new(format!("{stage}: {name}"), axis, vec![(String::new(), points)]))?
        };
        self.sweeps.extend(names.iter().filter_map(chart).take(FILES));
    }
}

/// A JSON document, or the rows of JSON Lines or of a table that has a clock. What cannot be read is empty.
fn parse(kind: &str, bytes: &[u8]) -> Value {
    let rows: Vec<Value> = match kind {
        "json" => return Value::parse_json(bytes).unwrap_or(Value::Null),
        "jsonl" => {
            bytes.split(|&byte| byte == b'\n').filter_map(|line| Value::parse_json(line).ok()).collect()
        }
        _ => {
            let mut reader = csv::ReaderBuilder::new()
                .delimiter(if kind == "tsv" { b'\t' } else { b',' })
                .from_reader(bytes);
            let names = reader.headers().cloned().unwrap_or_default();
            let has_clock = names.iter().any(|name| CLOCKS.contains(&&*name.to_lowercase()));
            let cell = |text: &str| {
                text.parse().map_or_else(
                    |_| if text.is_empty() { Value::Null } else { Value::Text(text.to_owned()) },
                    Value::Float,
                )
            };
            let row = |row: csv::StringRecord| {
                Value::table(names.iter().map(str::to_owned).zip(row.iter().map(cell)).collect())
            };
            reader.records().take_while(|_| has_clock).flatten().map(row).collect()
        }
    };
    Value::list(rows)
}

/// A report's scalars and short lists of them, by their dotted paths.
fn figures(report: &Value) -> Figures {
    let mut figures = Figures::new();
    if let Value::Table(_) = report {
        report.leaves("", &mut |name, value| {
            if !matches!(value, Value::List(items) if items.is_empty() || items.len() > 4 || items.iter().any(|item| item.scalar().is_none())) {
                figures.insert(name.to_owned(), value.clone());
            }
        });
    }
    figures
}
