//! The functions that know about noise, and those that follow NumPy. None calls the platform's mathematics,
//! since a verdict or a key must be the same on every processor.

use super::Value::{self, Float, Int};
use super::functions::{NOT_FINITE, float, items, number};
use pipe_stats::{Estimate, Interval};

type Result<T> = std::result::Result<T, String>;

/// As many as a pipeline may have tasks.
const LONGEST_RANGE: i128 = 1_000_000;

/// The part of a value by which others may differ from it through rounding alone, as `0.92 - 0.91` and `0.82 - 0.81` do.
const ROUNDING: f64 = 1e-12;

pub(super) fn range(count: &Value) -> Result<Value> {
    match *count {
        Int(count @ 0..=LONGEST_RANGE) => Ok(Value::list((0..count).map(Int).collect())),
        _ => Err(format!("`range` takes a whole number from 0 to 1,000,000, not {count:.40}")),
    }
}

/// Halves go to the even neighbour, and an integer stays one.
pub(super) fn round(value: &Value, places: Option<&Value>) -> Result<Value> {
    let places = match places {
        None => 0,
        Some(&Int(places @ -22..=22)) => places,
        Some(other) => return Err(format!("`round` takes from -22 to 22 places, not {other}")),
    };
    let unit = 10_i128.pow(places.unsigned_abs() as u32);
    match *value {
        Int(_) if places >= 0 => Ok(value.clone()),
        Int(n) => {
            let (below, twice_the_rest) = (n.div_euclid(unit), 2 * n.rem_euclid(unit));
            let goes_up = twice_the_rest > unit || twice_the_rest == unit && below % 2 != 0;
            Value::integer((below + i128::from(goes_up)) * unit).ok_or_else(|| super::TOO_LARGE.to_owned())
        }
        _ if places >= 0 => float((number(value)? * unit as f64).round_ties_even() / unit as f64),
        _ => float((number(value)? / unit as f64).round_ties_even() * unit as f64),
    }
}

pub(super) fn quantile(list: &Value, q: &Value) -> Result<Value> {
    let q = number(q)?;
    if !(0.0..=1.0).contains(&q) {
        return Err(format!("a quantile is from 0 to 1, not {q}"));
    }
    float(pipe_stats::quantile(&mut sample("quantile", list, 1)?, q))
}

pub(super) fn ci(list: &Value, level: Option<&Value>) -> Result<Value> {
    let values = sample("ci", list, 2)?;
    check_spread("ci", &[&values])?;
    student(Estimate::of_mean(&values), level)
}

pub(super) fn welch(a: &Value, b: &Value, level: Option<&Value>) -> Result<Value> {
    let (a, b) = (sample("welch", a, 2)?, sample("welch", b, 2)?);
    check_spread("welch", &[&a, &b])?;
    student(Estimate::of_mean(&a).minus(Estimate::of_mean(&b)), level)
}

pub(super) fn bootstrap(list: &Value, level: Option<&Value>) -> Result<Value> {
    let values = sample("bootstrap", list, 2)?;
    check_spread("bootstrap", &[&values])?;
    table(pipe_stats::bootstrap(&values, checked_level(level)?), None)
}

/// With no spread in any sample, an interval would have no width, and the least difference would seem certain.
fn check_spread(function: &str, samples: &[&[f64]]) -> Result<()> {
    let varies = |values: &&[f64]| {
        let rounding = (values[0].abs() * ROUNDING).max(f64::MIN_POSITIVE);
        values.iter().any(|x| (x - values[0]).abs() > rounding)
    };
    if samples.iter().any(varies) {
        return Ok(());
    }
    Err(format!(
        "`{function}` of equal values, which show no noise; see that the seeds have an effect, or compare means"
    ))
}

fn student(estimate: Estimate, level: Option<&Value>) -> Result<Value> {
    table(estimate.interval(checked_level(level)?).ok_or(NOT_FINITE)?, Some(estimate.p()))
}

fn table(Interval { mean, low, high }: Interval, p: Option<f64>) -> Result<Value> {
    let bounds = [("mean", float(mean)?), ("low", float(low)?), ("high", float(high)?)];
    let fields = bounds.into_iter().chain(p.map(|p| ("p", Float(p))));
    Ok(Value::table(fields.map(|(name, value)| (name.to_owned(), value)).collect()))
}

fn sample(function: &str, list: &Value, least: usize) -> Result<Vec<f64>> {
    match items(list)? {
        [] => Err(format!("`{function}` of nothing")),
        [_] if least > 1 => Err(format!("`{function}` of one value, which shows no noise")),
        values => values.iter().map(number).collect(),
    }
}

fn checked_level(level: Option<&Value>) -> Result<f64> {
    match level.map_or(Ok(0.95), number)? {
        level if level > 0.0 && level < 1.0 => Ok(level),
        level => Err(format!("a level lies between 0 and 1, as 0.95 does, and {level} does not")),
    }
}
