//! `pipe results`: choosing, pooling and ordering a project's rows.

use super::gather::{self, Scope as Wanted};
use super::row::OWN_NAMES;
use super::varying::varying;
use super::{Row, RowStatus, pool};
use crate::language::{Expr, ExprError, Path, Scope, Value, suggest};
use crate::{Error, Project, Result};
use itertools::Itertools;
use pipe_store::{Access, Store};
use rayon::prelude::*;
use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

#[derive(Clone, Debug, Default)]
pub struct Query {
    /// A stage, or one task.
    pub stage: Option<String>,
    pub pipeline: Option<PathBuf>,
    /// This, `sort` and `columns` are in the gates' language.
    pub filter: Option<String>,
    pub sort: Option<String>,
    pub descending: bool,
    pub limit: Option<usize>,
    pub columns: Vec<String>,
    /// The axis or parameter to pool over.
    pub over: Option<String>,
    pub since: Option<Duration>,
    /// With some, only the rows whose key starts with one.
    pub keys: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Results {
    pub rows: Vec<Row>,
    /// How many there were before the limit.
    pub total: usize,
    /// On how many rows the filter was an error, and the error on the newest.
    pub left_out: usize,
    pub why_left_out: Option<String>,
    /// Each file that could not be read, and each expression that has a value on no row.
    pub unreadable: Vec<String>,
    /// The parameters and axes, as in `params.lr`, that differ among the rows before the limit.
    pub varying: BTreeSet<String>,
    pub sorted_by: Option<String>,
}

pub(super) struct Formula {
    pub text: Arc<str>,
    pub expr: Expr,
    paths: Vec<Path>,
}

impl Formula {
    pub fn parse(flag: &str, text: &str) -> Result<Self> {
        let wrong =
            |error: ExprError| Error::usage(format!("{flag} `{text}`: {}", error.message)).hint(error.help);
        let expr = Expr::parse(text).map_err(wrong)?;
        Ok(Self { text: text.into(), paths: expr.paths(), expr })
    }
}

struct Formulas {
    filter: Option<Formula>,
    sort: Option<Formula>,
    columns: Vec<Formula>,
}

/// A row's names, each read when an expression first needs it.
struct Reading<'a> {
    store: &'a Store,
    formulas: &'a Formulas,
    scope: Scope<'a>,
    known: Vec<&'a str>,
    absent: Vec<&'a str>,
    notes: Vec<String>,
}

impl<'a> Reading<'a> {
    fn new(store: &'a Store, formulas: &'a Formulas) -> Self {
        Self {
            store,
            formulas,
            scope: Scope::default(),
            known: Vec::new(),
            absent: Vec::new(),
            notes: Vec::new(),
        }
    }

    fn prepare(&mut self, row: &Row, formula: &'a Formula) {
        for root in formula.paths.iter().map(|path| path.root.as_str()) {
            if self.known.contains(&root) {
                continue;
            }
            self.known.push(root);
            let Formulas { filter, sort, columns } = self.formulas;
            let paths = || filter.iter().chain(sort).chain(columns).flat_map(|formula| &formula.paths);
            let is_wanted = |column: &str| {
                let names = |key: &String| {
                    column.strip_prefix(key).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
                };
                paths().any(|path| path.root == root && path.keys.first().is_none_or(names))
            };
            let value = row.name(self.store, root, &is_wanted, &mut self.notes);
            self.absent.extend(value.is_none().then_some(root));
            // An output that this row lacks is missing, which `defined` may ask about.
            self.scope.add(root, value.unwrap_or(Value::Null));
        }
    }

    fn strict(&mut self, row: &Row, formula: &'a Formula) -> Result<Value, String> {
        self.prepare(row, formula);
        formula.expr.eval(&formula.text, &self.scope).map_err(|error| self.explain(row, error))
    }

    /// A column may be NaN, which is worth seeing.
    fn lax(&mut self, row: &Row, formula: &'a Formula) -> Result<Value, String> {
        self.prepare(row, formula);
        formula.expr.eval_lax(&formula.text, &self.scope).map_err(|error| self.explain(row, error))
    }

    fn explain(&self, row: &Row, mut error: ExprError) -> String {
        if let Some(name) = self.absent.iter().find(|name| error.message == format!("`{name}` is null")) {
            if matches!(row.status, RowStatus::Failed | RowStatus::Retracted) {
                return format!("{} has no values: its status is {}", row.task, row.status.word());
            }
            error.message = format!("{} has no output `{name}`", row.task);
            error.help =
                suggest(name, row.outputs.iter().map(|output| output.name.as_str()).chain(OWN_NAMES));
        }
        if error.help.is_empty() { error.message } else { format!("{}; {}", error.message, error.help) }
    }
}

#[derive(Default)]
struct Judged {
    is_kept: bool,
    filter_error: Option<String>,
    sort_error: Option<String>,
    notes: Vec<String>,
}

impl Formulas {
    fn judge(&self, store: &Store, row: &mut Row) -> Judged {
        let (mut reading, mut judged) = (Reading::new(store, self), Judged::default());
        match self.filter.as_ref().map_or(Ok(Value::Bool(true)), |filter| reading.strict(row, filter)) {
            Ok(Value::Bool(is_kept)) => judged.is_kept = is_kept,
            Ok(other) => judged.filter_error = Some(format!("it gives {}, not a boolean", other.kind())),
            Err(why) => judged.filter_error = Some(why),
        }
        match self.sort.as_ref().filter(|_| judged.is_kept).map(|sort| reading.strict(row, sort)) {
            Some(Ok(Value::Bool(flag))) => row.rank = Value::Int(flag.into()),
            Some(Ok(value @ (Value::Int(_) | Value::Float(_) | Value::Text(_)))) => row.rank = value,
            Some(Ok(other)) => judged.sort_error = Some(format!("it gives {}", other.kind())),
            Some(Err(why)) => judged.sort_error = Some(why),
            None => {}
        }
        Judged { notes: reading.notes, ..judged }
    }

    /// Reads what is shown of a row. Gives what could not be read, and each column's error.
    fn fill(&self, store: &Store, row: &mut Row) -> Filled {
        let (mut reading, mut errors) = (Reading::new(store, self), Vec::new());
        for column in &self.columns {
            let value = reading.lax(row, column);
            errors.push(value.as_ref().err().cloned());
            row.columns.push((column.text.clone(), value.unwrap_or(Value::Null)));
        }
        for index in 0..row.outputs.len() {
            if let Err(error) = row.outputs[index].load(store) {
                reading.notes.push(row.about(&row.outputs[index], error));
            }
        }
        Filled { errors, notes: reading.notes }
    }

    fn fill_all(&self, store: &Store, rows: &mut [Row], notes: &mut Vec<String>) {
        let filled: Vec<Filled> = rows.par_iter_mut().map(|row| self.fill(store, row)).collect();
        for (index, column) in self.columns.iter().enumerate() {
            let why = common_error(filled.iter().map(|row| &row.errors[index]));
            notes.extend(why.map(|why| format!("`{}` has a value on no row: {why}", column.text)));
        }
        notes.extend(filled.into_iter().flat_map(|row| row.notes));
    }
}

struct Filled {
    errors: Vec<Option<String>>,
    notes: Vec<String>,
}

/// The first, if every row has one.
fn common_error<'a>(mut errors: impl Iterator<Item = &'a Option<String>>) -> Option<&'a String> {
    let first = errors.next()?.as_ref()?;
    errors.all(Option::is_some).then_some(first)
}

/// Numbers come before texts, and rows with no value last, in either direction.
fn order(a: &Value, b: &Value, descending: bool) -> Ordering {
    let class = |value: &Value| match value {
        Value::Int(_) | Value::Float(_) => 0,
        Value::Text(_) => 1,
        _ => 2,
    };
    let exact = |value: &Value| match *value {
        Value::Int(n) => n,
        _ => value.number().unwrap_or_default() as i128,
    };
    let within = match (a, b, a.number().zip(b.number())) {
        (Value::Text(a), Value::Text(b), _) => a.cmp(b),
        (_, _, Some((x, y))) => x.total_cmp(&y).then_with(|| exact(a).cmp(&exact(b))),
        _ => Ordering::Equal,
    };
    class(a).cmp(&class(b)).then(if descending { within.reverse() } else { within })
}

impl Project {
    /// The newest first, unless they are sorted.
    pub fn results(&self, query: &Query) -> Result<Results> {
        let parse =
            |flag, text: &Option<String>| text.as_deref().map(|text| Formula::parse(flag, text)).transpose();
        let formulas = Formulas {
            filter: parse("--where", &query.filter)?,
            sort: parse("--sort", &query.sort)?,
            columns: query
                .columns
                .iter()
                .unique()
                .map(|text| Formula::parse("--column", text))
                .try_collect()?,
        };
        let (store, mut results) = (self.open(Access::Read)?, Results::default());
        let (store, notes) = (&*store, &mut results.unreadable);
        let wanted = Wanted {
            stage: query.stage.as_deref(),
            manifest: query.pipeline.as_deref(),
            by_code: query.over.is_some(),
        };
        let mut rows = gather::rows(self, store, &wanted, notes)?;
        if let Some(earliest) = query.since.and_then(|since| SystemTime::now().checked_sub(since)) {
            rows.retain(|row| {
                humantime::parse_rfc3339(&row.started).is_ok_and(|started| started >= earliest)
            });
        }
        if !query.keys.is_empty() {
            rows.retain(|row| query.keys.iter().any(|start| row.key.hex().starts_with(start)));
        }
        rows.par_sort_by(|a, b| (&b.started, &b.task, b.key).cmp(&(&a.started, &a.task, a.key)));

        let judged: Vec<Judged> = rows.par_iter_mut().map(|row| formulas.judge(store, row)).collect();
        results.left_out = judged.iter().filter(|row| row.filter_error.is_some()).count();
        results.why_left_out = judged.iter().find_map(|row| row.filter_error.clone());
        let why = common_error(judged.iter().filter(|row| row.is_kept).map(|row| &row.sort_error));
        notes.extend(why.map(|why| format!("--sort has a value on no row: {why}")));
        let mut kept = judged.iter().map(|row| row.is_kept);
        rows.retain(|_| kept.next() == Some(true));
        notes.extend(judged.into_iter().flat_map(|row| row.notes));

        if let Some(axis) = &query.over {
            formulas.fill_all(store, &mut rows, notes);
            rows = pool::pool(rows, axis)?;
        }
        if formulas.sort.is_some() {
            rows.sort_by(|a, b| order(&a.rank, &b.rank, query.descending));
        }
        (results.total, results.varying) = (rows.len(), varying(&rows));
        rows.truncate(query.limit.unwrap_or(usize::MAX));
        if query.over.is_none() {
            formulas.fill_all(store, &mut rows, notes);
        }
        *notes = std::mem::take(notes).into_iter().unique().collect();
        Ok(Results { rows, sorted_by: query.sort.clone(), ..results })
    }
}
