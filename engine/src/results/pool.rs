//! Pooling the results that differ only in one axis or parameter.

use super::row::{Code, Row, RowStatus, parsed};
use super::sheet::is_setting;
use crate::language::{Table, Value, suggest};
use crate::{Error, Result};
use foldhash::HashSet;
use indexmap::IndexMap;
use itertools::Itertools;
use std::collections::BTreeMap;

/// A row's parameters and axes, each as JSON after its dotted name.
struct Settings {
    params: BTreeMap<String, String>,
    matrix: IndexMap<String, String>,
}

impl Settings {
    fn of(row: &Row) -> Self {
        let mut params = BTreeMap::new();
        parsed(&row.params).leaves("", &mut |name, leaf| {
            params.extend((!name.is_empty()).then(|| (name.to_owned(), leaf.to_string())));
        });
        let matrix = match parsed(&row.matrix) {
            Value::Table(axes) => {
                axes.iter().map(|(axis, value)| (axis.clone(), value.to_string())).collect()
            }
            _ => IndexMap::new(),
        };
        Self { params, matrix }
    }

    /// Takes out `axis`, which may say where it lies, and gives its value.
    fn remove(&mut self, axis: &str) -> Option<String> {
        if let Some(name) = axis.strip_prefix("params.") {
            return self.params.remove(name);
        }
        let name = axis.strip_prefix("matrix.").unwrap_or(axis);
        self.matrix.shift_remove(name).or_else(|| self.params.remove(axis))
    }
}

struct Pool {
    rest: Settings,
    /// Of the first member.
    value: Option<String>,
    /// Of all members. Two results with one value differ in something else, and are not two samples.
    values: HashSet<String>,
    members: Vec<Row>,
}

impl Pool {
    fn takes(&self, row: &Row, value: Option<&String>) -> bool {
        if value.is_some_and(|value| self.values.contains(value)) {
            return false;
        }
        match (&self.members[0].code, &row.code, self.value.as_ref().zip(value)) {
            (Code::Described(_), Code::Described(_), Some(_)) => true,
            (Code::Unlisted(ours), Code::Unlisted(theirs), Some((a, b))) => {
                ours.is_same_but_for(theirs, a, b)
            }
            _ => false,
        }
    }
}

/// Keeps the order of each pool's first member. A failure is pooled only with failures, so that they are counted.
pub(super) fn pool(rows: Vec<Row>, axis: &str) -> Result<Vec<Row>> {
    let mut alike = IndexMap::<String, Vec<Pool>>::new();
    for row in rows {
        let mut rest = Settings::of(&row);
        let value = rest.remove(axis);
        if row.status == RowStatus::Accepted {
            // Nothing says which code made it, so it keeps its axis, and stands alone.
            rest = Settings::of(&row);
        }
        let code = if let Code::Described(code) = row.code { Some(code) } else { None };
        let pools = alike
            .entry(format!("{:?}", (row.stage(), row.status, code, &rest.params, &rest.matrix, &row.trial)))
            .or_default();
        match pools.iter_mut().find(|pool| pool.takes(&row, value.as_ref())) {
            Some(pool) => {
                pool.values.extend(value);
                pool.members.push(row);
            }
            None => {
                pools.push(Pool { rest, values: value.iter().cloned().collect(), value, members: vec![row] })
            }
        }
    }
    let pools = alike.into_values().flatten().collect_vec();
    if !pools.is_empty() && pools.iter().all(|pool| pool.value.is_none()) {
        let names =
            pools.iter().flat_map(|pool| pool.rest.matrix.keys().chain(pool.rest.params.keys())).unique();
        let error = Error::usage(format!("--over: these results have no axis or parameter `{axis}`"));
        return Err(error.hint(suggest(axis, names)));
    }
    // Two versions of the code upstream may have led to the very same results.
    let identity = |pool: &Pool| {
        let members = pool.members.iter().map(|row| (row.key, row.params.clone(), row.status.word()));
        members.sorted().collect_vec()
    };
    Ok(pools.into_iter().unique_by(identity).map(pooled_row).collect())
}

fn pooled_row(Pool { rest, members, .. }: Pool) -> Row {
    let first = &members[0];
    let columns = first.columns.iter().enumerate().map(|(index, (name, value))| {
        let values = members.iter().map(|row| row.columns[index].1.clone()).collect_vec();
        let is_shared_setting = is_setting(name) && values.iter().all_equal();
        (name.clone(), if is_shared_setting { value.clone() } else { summary(&values) })
    });
    let labels = rest.matrix.iter().map(|(axis, value)| format!("{axis}={}", value.trim_matches('"')));
    let number = first.task.split(['[', ',', ']']).nth(1).filter(|_| first.trial.is_some());
    let labels = number.map(str::to_owned).into_iter().chain(labels).join(",");
    // To rank by the members that have a value would favour a pool in which some diverged.
    let ranks: Option<Vec<f64>> = members.iter().map(|row| row.rank.number()).collect();
    let is_text = matches!(first.rank, Value::Text(_)) && members.iter().all(|row| row.rank == first.rank);
    Row {
        key: first.key,
        task: if labels.is_empty() {
            first.stage().to_owned()
        } else {
            format!("{}[{labels}]", first.stage())
        },
        status: first.status,
        started: first.started.clone(),
        seconds: mean(&members.iter().map(|row| row.seconds).collect_vec()),
        commit: first.commit.clone().filter(|_| members.iter().all(|row| row.commit == first.commit)),
        needs: Vec::new(),
        outputs: Vec::new(),
        params: Value::from_leaves(&rest.params).to_string(),
        matrix: Value::from_leaves(&rest.matrix).to_string(),
        trial: first.trial.clone(),
        code: first.code.clone(),
        columns: columns.collect(),
        rank: match ranks {
            Some(ranks) => Value::Float(mean(&ranks)),
            None if is_text => first.rank.clone(),
            None => Value::Null,
        },
        pooled: members,
    }
}

/// Taken about the first, so that the mean of equal values is that value.
fn mean(numbers: &[f64]) -> f64 {
    let origin = numbers.first().copied().filter(|first| first.is_finite()).unwrap_or_default();
    origin + numbers.iter().map(|x| x - origin).sum::<f64>() / numbers.len() as f64
}

/// Numbers give `n`, `mean` and the sample's `std`. Tables go field by field, and all else stays if all agree.
pub(super) fn summary(values: &[Value]) -> Value {
    let present = values.iter().filter(|value| **value != Value::Null).collect_vec();
    let tables =
        present.iter().filter_map(|value| if let Value::Table(table) = value { Some(table) } else { None });
    let (tables, numbers) =
        (tables.collect_vec(), present.iter().filter_map(|value| value.number()).collect_vec());
    if !tables.is_empty() {
        let field = |name: &String| {
            (name.clone(), summary(&tables.iter().filter_map(|table| table.get(name).cloned()).collect_vec()))
        };
        return Value::table(tables.iter().flat_map(|table| table.keys()).unique().map(field).collect());
    } else if numbers.is_empty() {
        return present.into_iter().all_equal_value().map_or(Value::Null, Value::clone);
    }
    let (count, mean) = (numbers.len(), mean(&numbers));
    let squares: f64 = numbers.iter().map(|x| (x - mean).powi(2)).sum();
    let deviation = if count > 1 { Value::Float((squares / (count - 1) as f64).sqrt()) } else { Value::Null };
    let fields = [("n", Value::Int(count as i128)), ("mean", Value::Float(mean)), ("std", deviation)];
    Value::table(fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect::<Table>())
}
