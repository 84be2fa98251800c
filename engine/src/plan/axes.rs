//! A stage's matrix: its axes as declared, and its cells once every axis has values.

use super::search::Search;
use super::{CellId, TaskId};
use crate::language::{Expr, Path, Scope, Template, Value, quote_cell_value};
use crate::manifest::{Data, Declared, ManifestError, Span};
use foldhash::HashSet;
use indexmap::IndexMap;
use itertools::Itertools;
use std::sync::Arc;

/// The most tasks that a pipeline may have.
const TASKS: usize = 1_000_000;

/// Each value of an axis, by its text. That of a table is its index.
type Values = Arc<IndexMap<String, Value>>;

enum Given {
    Listed(Values),
    /// By a file or folder, at run time.
    From,
}

struct DeclaredAxis {
    name: String,
    span: Span,
    given: Given,
}

#[derive(Default)]
pub(crate) struct Matrix {
    /// A search's trials and budgets. They come first, and templates do not read them as `matrix`.
    searched: Vec<Axis>,
    axes: Vec<DeclaredAxis>,
}

#[derive(Clone)]
struct Axis {
    name: String,
    values: Values,
}

pub(crate) struct Cells {
    axes: Vec<Axis>,
    /// How many of those are a search's. With any, one more task follows the cells: the summary.
    searched: usize,
    pub first: TaskId,
    /// Whether its one cell stands for all, as in a definition of format 1.
    stands_for_all: bool,
}

fn checked_values(name: &str, span: Span, values: &[Value]) -> Result<Values, ManifestError> {
    let error = |problem: String| ManifestError::new(span, format!("the axis `{name}` {problem}"));
    let mut by_text = IndexMap::with_capacity(values.len());
    let (of_tables, mut tables) = (matches!(values.first(), Some(Value::Table(_))), HashSet::default());
    for (index, value) in values.iter().enumerate() {
        let text = match value {
            Value::Table(_) => of_tables.then(|| index.to_string()),
            _ => value.scalar().filter(|_| !of_tables),
        };
        let text = text.filter(|_| is_usable(value)).ok_or_else(|| {
            error(format!(
                "holds {value}, but takes only finite numbers, text and booleans, or else only tables of them"
            ))
        })?;
        if by_text.insert(text, value.clone()).is_some() || of_tables && !tables.insert(spelling(value)) {
            return Err(error(format!("holds {value} twice")));
        }
    }
    Ok(Arc::new(by_text))
}

/// Whether a command could be given all that is in it.
pub(super) fn is_usable(value: &Value) -> bool {
    match value {
        Value::Text(text) => !text.contains('\0'),
        Value::Float(x) => x.is_finite(),
        Value::Huge(_) => false,
        Value::List(items) => items.iter().all(is_usable),
        Value::Table(table) => table.values().all(is_usable),
        Value::Null | Value::Bool(_) | Value::Int(_) => true,
    }
}

/// The same for two tables that differ only in the order of their keys.
pub(super) fn spelling(value: &Value) -> String {
    let mut json = value.to_json();
    json.sort_all_objects();
    json.to_string()
}

fn check_names<'a>(
    fixed: &[(String, String)],
    known: impl Iterator<Item = &'a str> + Clone,
    span: Span,
) -> Result<(), ManifestError> {
    let names = || fixed.iter().map(|(name, _)| name.as_str());
    if let Some(name) = names().find(|name| !known.clone().any(|axis| axis == *name)) {
        return Err(ManifestError::unknown(span, "axis", name, known));
    } else if let Some(name) = names().duplicates().next() {
        return Err(ManifestError::new(span, format!("the axis `{name}` is named twice")));
    }
    Ok(())
}

/// Every path that a stage's templates and gates could read.
pub(super) fn paths_read(stage: &Declared) -> Vec<Path> {
    let mut paths = Vec::new();
    for item in [Some(&stage.item), stage.defaults.as_deref()].into_iter().flatten() {
        item.strings(&mut |_, text| {
            paths.extend(Template::parse(text).into_iter().flat_map(|template| template.paths()));
            paths.extend(Expr::parse(text).into_iter().flat_map(|gate| gate.paths()));
        });
    }
    paths
}

impl Matrix {
    pub fn declare(stage: &Declared) -> Result<Self, ManifestError> {
        let mut axes = Vec::new();
        for field in stage.item.entries("matrix")? {
            let (name, item) = (field.checked_name("")?, &field.item);
            let given = if let Data::Table(_) = item.data {
                item.only(&["from"])?
                    .get("from")
                    .ok_or_else(|| item.error("expected `{ from = \"REF\" }`"))?;
                Given::From
            } else {
                match item.value(&Scope::new(vec![("params", stage.namespace.params.clone())]))? {
                    Value::List(values) if values.is_empty() => {
                        return Err(item.error("this axis has no values"));
                    }
                    Value::List(values) => Given::Listed(checked_values(name, field.span, &values)?),
                    other => return Err(item.expected("a list, or `{ from = \"REF\" }`", &other)),
                }
            };
            axes.push(DeclaredAxis { name: name.to_owned(), span: field.span, given });
        }
        Ok(Self { searched: Vec::new(), axes })
    }

    pub fn add_search(&mut self, search: &Search, span: Span) -> Result<(), ManifestError> {
        for (name, values) in search.axes() {
            self.searched.push(Axis { values: checked_values(&name, span, &values)?, name });
        }
        Ok(())
    }

    pub fn is_run_time(&self) -> bool {
        self.axes.iter().any(|axis| matches!(axis.given, Given::From))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.axes.iter().map(|axis| axis.name.as_str())
    }

    /// The axes that are read at run time, in order.
    pub fn run_time_names(&self) -> impl Iterator<Item = &str> {
        self.axes.iter().filter(|axis| matches!(axis.given, Given::From)).map(|axis| axis.name.as_str())
    }

    /// Checks the names of the axes in a reference.
    pub fn check_names(&self, fixed: &[(String, String)], span: Span) -> Result<(), ManifestError> {
        check_names(fixed, self.searched.iter().map(|axis| axis.name.as_str()).chain(self.names()), span)
    }

    /// `read` holds the values of each run-time axis, in order.
    pub fn cells(&self, read: &[Vec<Value>], first: TaskId, span: Span) -> Result<Cells, ManifestError> {
        let (mut read, mut axes) = (read.iter(), self.searched.clone());
        for DeclaredAxis { name, span, given } in &self.axes {
            let values = match given {
                Given::Listed(values) => values.clone(),
                Given::From => {
                    let unread = || ManifestError::new(*span, format!("the axis `{name}` has not been read"));
                    checked_values(name, *span, read.next().ok_or_else(unread)?)?
                }
            };
            axes.push(Axis { name: name.clone(), values });
        }
        let count = axes.iter().fold(1u128, |count, axis| count.saturating_mul(axis.values.len() as u128));
        let total = count.saturating_add(first.index() as u128);
        if total > TASKS as u128 {
            let error =
                ManifestError::new(span, format!("this makes {total} tasks, over the limit of 1,000,000"));
            return Err(error.hint("use fewer values, or let one task handle several"));
        }
        Ok(Cells { axes, searched: self.searched.len(), first, stands_for_all: false })
    }

    /// The one cell that a definition of format 1 had for a run-time stage: the first of each listed
    /// axis, and 1 for each other.
    pub(super) fn format_1_cell(&self, first: TaskId) -> Cells {
        let axes = self.axes.iter().map(|axis| {
            let values = match &axis.given {
                Given::Listed(values) => values.iter().take(1).map(|(t, v)| (t.clone(), v.clone())).collect(),
                Given::From => IndexMap::from([("1".to_owned(), Value::Int(1))]),
            };
            Axis { name: axis.name.clone(), values: Arc::new(values) }
        });
        Cells { axes: axes.collect(), searched: 0, first, stands_for_all: true }
    }

    /// A warning for each axis that no template or gate reads.
    pub fn unused(&self, stage: &Declared) -> Vec<ManifestError> {
        if self.axes.is_empty() {
            return Vec::new();
        }
        let paths = paths_read(stage);
        let is_read = |axis: &&DeclaredAxis| {
            paths.iter().any(|p| p.root == "matrix" && p.keys.first().is_none_or(|k| *k == axis.name))
        };
        let warn = |DeclaredAxis { name, span, .. }: &DeclaredAxis| {
            ManifestError::new(
                *span,
                format!("the axis `{name}` is never used, so its cells do the same work"),
            )
            .hint(format!("read it with `{{{{ matrix.{name} }}}}`"))
        };
        self.axes.iter().filter(|axis| !is_read(axis)).map(warn).collect()
    }
}

impl Axis {
    fn position(&self, text: &str, span: Span) -> Result<usize, ManifestError> {
        let respelled = || self.values.values().position(|value| value.is_spelled(text));
        self.values.get_index_of(text).or_else(respelled).ok_or_else(|| {
            let what = format!("value of the axis `{}`:", self.name);
            ManifestError::unknown(span, &what, text, self.values.keys())
        })
    }
}

impl Cells {
    pub fn axis_count(&self) -> usize {
        self.axes.len()
    }

    pub fn count(&self) -> usize {
        self.axes.iter().map(|axis| axis.values.len()).product()
    }

    /// How many cells the matrix alone has.
    pub fn matrix_count(&self) -> usize {
        self.axes[self.searched..].iter().map(|axis| axis.values.len()).product()
    }

    pub fn task_count(&self) -> usize {
        self.count() + usize::from(self.searched > 0)
    }

    pub fn all(&self) -> impl Iterator<Item = CellId> + use<> {
        (0..self.count()).map(CellId::new)
    }

    pub fn task(&self, cell: CellId) -> TaskId {
        self.first + cell.index()
    }

    pub fn tasks(&self) -> impl Iterator<Item = TaskId> {
        (0..self.task_count()).map(|cell| self.task(CellId::new(cell)))
    }

    /// Each axis, with the place of the cell's value in it.
    fn places(&self, cell: CellId) -> impl Iterator<Item = (&Axis, usize)> {
        self.axes.iter().enumerate().map(move |(index, axis)| {
            let stride: usize = self.axes[index + 1..].iter().map(|axis| axis.values.len()).product();
            (axis, cell.index() / stride % axis.values.len())
        })
    }

    /// Of the matrix's own axes.
    pub fn values(&self, cell: CellId) -> impl Iterator<Item = (&str, &Value)> {
        self.places(cell).skip(self.searched).map(|(axis, place)| (axis.name.as_str(), &axis.values[place]))
    }

    /// As in `depth=4,loss=l1`. With one axis nothing can be misread, so nothing is quoted.
    pub fn label(&self, cell: CellId) -> String {
        self.label_from(0, cell)
    }

    /// The same, less a search's axes.
    pub fn matrix_label(&self, cell: CellId) -> String {
        self.label_from(self.searched, cell)
    }

    fn label_from(&self, first: usize, cell: CellId) -> String {
        self.label_parts(first, cell).map(|(part, _)| part).join(",")
    }

    /// How many of the axes are a search's. They come first, and the trial's number is the very first.
    pub fn searched(&self) -> usize {
        self.searched
    }

    /// Each `axis=value` of a label that starts at the axis `first`, with that value.
    pub fn label_parts(&self, first: usize, cell: CellId) -> impl Iterator<Item = (String, &Value)> {
        let quote = move |text| if self.axes.len() == first + 1 { text } else { quote_cell_value(text) };
        self.places(cell).skip(first).map(move |(axis, place)| {
            (format!("{}={}", axis.name, quote(axis.values.keys()[place].clone())), &axis.values[place])
        })
    }

    /// The cell whose label has one axis, and so is not quoted as a reference would be.
    pub fn with_plain_label(&self, label: &str) -> Option<CellId> {
        let [axis] = &self.axes[..] else { return None };
        let value = label.strip_prefix(&axis.name)?.strip_prefix('=')?;
        axis.values.get_index_of(value).map(CellId::new)
    }

    /// The cells that have the `fixed` values, in order.
    pub fn select(&self, fixed: &[(String, String)], span: Span) -> Result<Vec<CellId>, ManifestError> {
        if fixed.is_empty() && !self.stands_for_all {
            return Ok(self.all().collect());
        }
        check_names(fixed, self.axes.iter().map(|axis| axis.name.as_str()), span)?;
        let mut cells = vec![0];
        for axis in self.axes.iter().filter(|_| !self.stands_for_all) {
            let positions = match fixed.iter().find(|(name, _)| *name == axis.name) {
                Some((_, text)) => axis.position(text, span).map(|position| position..position + 1)?,
                None => 0..axis.values.len(),
            };
            let combined = cells.iter().cartesian_product(positions);
            cells = combined.map(|(cell, position)| cell * axis.values.len() + position).collect();
        }
        Ok(cells.into_iter().map(CellId::new).collect())
    }
}
