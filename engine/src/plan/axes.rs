//! A stage's matrix: its axes, and the numbering of its cells.

use crate::language::{Expr, Scope, Template, Value, quote_cell_value};
use crate::manifest::{Data, Declared, ManifestError, Span};
use indexmap::IndexMap;
use itertools::Itertools;

/// The most tasks that a pipeline may have.
const TASKS: usize = 1_000_000;

pub(super) struct Axis {
    pub name: String,
    span: Span,
    /// Each value, by its text. `None` until an earlier task has given them.
    values: Option<IndexMap<String, Value>>,
}

/// The cells are numbered from `first`, with the last axis varying fastest. While an axis is
/// unknown the stage is open, and has one task that stands for them all.
pub(super) struct Cells {
    pub axes: Vec<Axis>,
    pub first: usize,
}

/// What an unknown axis reads as, while an open stage is checked.
static UNKNOWN: Value = Value::Int(1);

impl Axis {
    fn set(&mut self, values: &[Value]) -> Result<(), ManifestError> {
        let error =
            |problem: String| ManifestError::new(self.span, format!("the axis `{}` {problem}", self.name));
        let mut by_text = IndexMap::with_capacity(values.len());
        for value in values {
            let text = value
                .scalar()
                .filter(|text| !text.contains('\0') && value.number().is_none_or(f64::is_finite));
            let text = text.ok_or_else(|| {
                error(format!("holds {value}, but takes only finite numbers, text and booleans"))
            })?;
            if by_text.insert(text, value.clone()).is_some() {
                return Err(error(format!("holds {value} twice")));
            }
        }
        self.values = Some(by_text);
        Ok(())
    }

    fn len(&self) -> usize {
        self.values.as_ref().map_or(1, IndexMap::len)
    }

    /// A number may be spelled in any way.
    fn position(&self, text: &str, span: Span) -> Result<usize, ManifestError> {
        let Some(values) = &self.values else { return Ok(0) };
        let by_number = || values.values().position(|value| value.is_spelled(text));
        let unknown = || {
            ManifestError::unknown(span, &format!("value of the axis `{}`:", self.name), text, values.keys())
        };
        values.get_index_of(text).or_else(by_number).ok_or_else(unknown)
    }
}

impl Cells {
    pub fn declare(stage: &Declared, first: usize) -> Result<Self, ManifestError> {
        let mut cells = Self { axes: Vec::new(), first };
        for field in stage.item.entries("matrix")? {
            let mut axis = Axis { name: field.checked_name("")?.to_owned(), span: field.span, values: None };
            if let Data::Table(_) = field.item.data {
                field
                    .item
                    .only(&["from"])?
                    .get("from")
                    .ok_or_else(|| field.item.error("expected `{ from = \"REF\" }`"))?;
            } else {
                match field.item.value(&Scope::new(vec![("params", stage.namespace.params.clone())]))? {
                    Value::List(values) if values.is_empty() => {
                        return Err(field.item.error("this axis has no values"));
                    }
                    Value::List(values) => axis.set(&values)?,
                    other => return Err(field.item.expected("a list, or `{ from = \"REF\" }`", &other)),
                }
            }
            cells.axes.push(axis);
        }
        cells.check_count(stage.span).map(|()| cells)
    }

    /// Gives the unknown axes their values, in order.
    pub fn fill(&mut self, values: Vec<Vec<Value>>, first: usize) -> Result<(), ManifestError> {
        self.first = first;
        let unknown = self.axes.iter_mut().filter(|axis| axis.values.is_none());
        unknown.zip(values).try_for_each(|(axis, values)| axis.set(&values))?;
        self.check_count(self.axes[0].span)
    }

    fn check_count(&self, span: Span) -> Result<(), ManifestError> {
        let total = self.axes.iter().fold(1u128, |count, axis| count.saturating_mul(axis.len() as u128));
        match total.saturating_add(self.first as u128) {
            total if total > TASKS as u128 => {
                let error = ManifestError::new(
                    span,
                    format!("this makes {total} tasks, over the limit of 1,000,000"),
                );
                Err(error.hint("use fewer values, or let one task handle several"))
            }
            _ => Ok(()),
        }
    }

    pub fn is_open(&self) -> bool {
        self.axes.iter().any(|axis| axis.values.is_none())
    }

    pub fn count(&self) -> usize {
        if self.is_open() { 1 } else { self.axes.iter().map(Axis::len).product() }
    }

    pub fn values(&self, cell: usize) -> impl Iterator<Item = (&str, &Value)> {
        self.axes.iter().enumerate().map(move |(index, axis)| {
            let stride: usize = self.axes[index + 1..].iter().map(Axis::len).product();
            let value = axis
                .values
                .as_ref()
                .and_then(|values| values.get_index(cell.checked_div(stride)? % values.len()));
            (axis.name.as_str(), value.map_or(&UNKNOWN, |(_, value)| value))
        })
    }

    /// As in `depth=4,loss=l1`. With one axis nothing can be misread, so nothing is quoted.
    pub fn label(&self, cell: usize) -> String {
        let quote = |text| if self.axes.len() == 1 { text } else { quote_cell_value(text) };
        self.values(cell)
            .map(|(axis, value)| format!("{axis}={}", quote(value.scalar().unwrap_or_default())))
            .join(",")
    }

    /// The cells that have the `fixed` values, in order.
    pub fn select(&self, fixed: &[(String, String)], span: Span) -> Result<Vec<usize>, ManifestError> {
        if let Some((name, _)) =
            fixed.iter().find(|(name, _)| self.axes.iter().all(|axis| axis.name != *name))
        {
            return Err(ManifestError::unknown(span, "axis", name, self.axes.iter().map(|axis| &axis.name)));
        } else if let Some(name) = fixed.iter().map(|(name, _)| name).duplicates().next() {
            return Err(ManifestError::new(span, format!("the axis `{name}` is named twice")));
        }
        let mut cells = vec![0];
        for axis in &self.axes {
            let chosen =
                fixed.iter().find(|(name, _)| *name == axis.name).map(|(_, text)| axis.position(text, span));
            let positions = chosen.transpose()?.map_or(0..axis.len(), |position| position..position + 1);
            if !self.is_open() {
                cells = cells
                    .iter()
                    .cartesian_product(positions)
                    .map(|(cell, at)| cell * axis.len() + at)
                    .collect();
            }
        }
        Ok(cells)
    }

    /// A warning for each axis that no template or gate reads.
    pub fn unused(&self, stage: &Declared) -> Vec<ManifestError> {
        let mut paths = Vec::new();
        for item in [Some(&stage.item), stage.defaults.as_deref()]
            .into_iter()
            .flatten()
            .filter(|_| !self.axes.is_empty())
        {
            item.strings(&mut |_, text| {
                paths.extend(Template::parse(text).into_iter().flat_map(|template| template.paths()));
                paths.extend(Expr::parse(text).into_iter().flat_map(|gate| gate.paths()));
            });
        }
        let is_read = |axis: &&Axis| {
            paths.iter().any(|p| p.root == "matrix" && p.keys.first().is_none_or(|k| *k == axis.name))
        };
        let warn = |axis: &Axis| {
            ManifestError::new(
                axis.span,
                format!("the axis `{}` is never used, so its cells do the same work", axis.name),
            )
            .hint(format!("read it with `{{{{ matrix.{} }}}}`", axis.name))
        };
        self.axes.iter().filter(|axis| !is_read(axis)).map(warn).collect()
    }
}
