//! The candidates of a sweep, and the rules that they stand for.

use crate::Table;
use crate::fuse::fit::unsuppressing;
use crate::fuse::fusion::Form;
use crate::fuse::logistic;
use crate::fuse::rule::{self, Method, Suppress, Weights};
use crate::measure::Cost;
use crate::table::listed;
use anyhow::{Context, Result, anyhow, ensure};
use indexmap::IndexMap;
use pipe_builtin::Invalid;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

const MAX_RULES: f64 = 100_000.0;

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Candidate {
    weights: Option<Weights>,
    grid: Option<f64>,
    detectors: Option<Vec<String>>,
    suppress: Option<Suppress>,
    #[serde(default, skip_serializing_if = "Method::is_rank")]
    method: Method,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cost: Option<Cost>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    without: Vec<String>,
}

/// In the order declared. A list is accepted because a profile replaces a list, but merges a table.
#[derive(Serialize)]
pub struct Candidates(IndexMap<String, Candidate>);

pub struct Rule {
    pub name: String,
    pub form: Form,
    /// Groups that its fit leaves out, beside those of the sweep.
    pub without: Vec<String>,
}

impl<'de> Deserialize<'de> for Candidates {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let named = |mut item: Value| match item.as_object_mut().and_then(|table| table.shift_remove("name"))
        {
            Some(Value::String(name)) => Ok((name, item)),
            _ => Err(D::Error::custom("each candidate in a list needs a `name`")),
        };
        let items: Vec<(String, Value)> = match Value::deserialize(deserializer)? {
            Value::Object(table) => table.into_iter().collect(),
            Value::Array(list) => list.into_iter().map(named).collect::<Result<_, _>>()?,
            _ => return Err(D::Error::custom("expected a table of candidates by name, or a list of them")),
        };
        let mut candidates = IndexMap::new();
        for (name, item) in items {
            let candidate =
                serde_json::from_value(item).map_err(|e| D::Error::custom(format!("in `{name}`: {e}")))?;
            if candidates.insert(name.clone(), candidate).is_some() {
                return Err(D::Error::custom(format!("two candidates are named `{name}`")));
            }
        }
        Ok(Self(candidates))
    }
}

impl JsonSchema for Candidates {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Candidates".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["object", "array"] })
    }
}

impl Candidate {
    fn fault(&self) -> Option<String> {
        let Self { weights, grid, detectors, suppress, method, cost, without } = self;
        if *method == Method::Logistic {
            if weights.is_some() || grid.is_some() || suppress.is_some() {
                return Some(
                    "`logistic` fits its own weights, so it takes no `weights`, `grid` or `suppress`".into(),
                );
            }
            let checked = cost.map_or(Ok(()), |cost| cost.check("cost"));
            let checked = checked.and(detectors.as_deref().map_or(Ok(()), logistic::check_detectors));
            return checked.err().map(|invalid| invalid.to_string());
        }
        match (weights, *grid, detectors) {
            _ if cost.is_some() => Some("`cost` is only for `method = \"logistic\"`".into()),
            (Some(weights), None, None) => {
                rule::check(weights, suppress.as_ref()).err().map(|e| e.to_string())
            }
            (None, Some(_), _) if !without.is_empty() => {
                Some("a `grid` takes no `without`; give it to the whole sweep".into())
            }
            (None, Some(step), _) if step > 0.0 && ((1.0 / step).round() * step - 1.0).abs() < 1e-9 => None,
            (None, Some(_), _) => Some("`grid` must divide 1, as 0.1 and 0.25 do".into()),
            _ => Some(
                "give either `weights`, or a `grid` and perhaps its `detectors`, or `method = \"logistic\"`"
                    .into(),
            ),
        }
    }
}

impl Candidates {
    pub fn check(&self) -> Result<(), Invalid> {
        for (name, candidate) in &self.0 {
            if let Some(fault) = candidate.fault() {
                return Err(Invalid::new(&format!("candidates.{name}"), fault));
            }
        }
        Ok(())
    }

    /// Every rule, and the place of the baseline among them. A logistic one with no cost is fitted at `usual_cost`.
    pub fn expand(&self, table: &Table, baseline: &str, usual_cost: Cost) -> Result<(Vec<Rule>, usize)> {
        let mut rules = Vec::new();
        for (name, Candidate { weights, grid, detectors, suppress, method, cost, without }) in &self.0 {
            let all_detectors =
                || detectors.clone().map_or_else(|| unsuppressing(table, suppress.as_ref()), Ok);
            if *method == Method::Logistic {
                let form = Form::Logistic { detectors: all_detectors()?, cost: cost.unwrap_or(usual_cost) };
                rules.push(Rule { name: name.clone(), form, without: without.clone() });
            }
            let rule = |name: String, weights: Weights| Rule {
                name,
                form: Form::Rank { weights, suppress: suppress.clone() },
                without: without.clone(),
            };
            rules.extend(weights.clone().map(|weights| rule(name.clone(), weights)));
            let Some(step) = grid else { continue };
            let detectors = all_detectors()?;
            ensure!(!detectors.is_empty(), "the grid `{name}` has no `detectors`");
            let steps = (1.0 / step).round();
            let count: f64 = (1..detectors.len()).map(|i| (steps + i as f64) / i as f64).product();
            ensure!(
                rules.len() as f64 + count <= MAX_RULES + 0.5,
                "the grid `{name}` has {count:.0} rules, and a sweep takes {MAX_RULES}; use a larger step or fewer `detectors`"
            );
            for counts in simplex(steps as usize, detectors.len()) {
                let shares = detectors.iter().zip(counts).filter(|&(_, count)| count > 0);
                let weights: Weights =
                    shares.map(|(name, count)| (name.clone(), count as f64 / steps)).collect();
                rule::check(&weights, suppress.as_ref())
                    .map_err(|invalid| anyhow!("in the grid `{name}`, {invalid}"))?;
                let cell: Vec<String> =
                    weights.iter().map(|(name, weight)| format!("{name}={weight}")).collect();
                rules.push(rule(format!("{name}[{}]", cell.join(",")), weights));
            }
        }
        if let Some(at) = rules.iter().position(|rule| rule.name == baseline) {
            return Ok((rules, at));
        }
        table.position(baseline).with_context(|| {
            format!(
                "the baseline `{baseline}` is neither a detector nor one of {}",
                listed(rules.iter().map(|r| r.name.as_str()))
            )
        })?;
        let form = Form::Rank { weights: [(baseline.to_owned(), 1.0)].into(), suppress: None };
        rules.insert(0, Rule { name: baseline.to_owned(), form, without: Vec::new() });
        Ok((rules, 0))
    }
}

/// Every way to share `steps` among `parts`, the first part's share falling.
fn simplex(steps: usize, parts: usize) -> Vec<Vec<usize>> {
    if parts == 1 {
        return vec![vec![steps]];
    }
    let after = |first: usize| {
        simplex(steps - first, parts - 1).into_iter().map(move |rest| [vec![first], rest].concat())
    };
    (0..=steps).rev().flat_map(after).collect()
}
