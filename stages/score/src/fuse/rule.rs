//! From raw scores to `fused`: ranks, their weighted sum, and suppression.
//!
//! The sum takes one detector at a time, in order, with no fused multiply-add, so that any
//! implementation can give the same bits.

pub use super::ranks::ranks;
use crate::table::{cell, repeated_name};
use indexmap::IndexMap;
use pipe_builtin::Invalid;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub type Weights = IndexMap<String, f64>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum Method {
    #[default]
    Rank,
    Logistic,
}

impl Method {
    pub fn is_rank(&self) -> bool {
        *self == Self::Rank
    }
}

/// Scales a high `base` down where another detector strongly disagrees.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Suppress {
    /// A detector with no weight.
    pub detector: String,
    /// Its raw score must be under this.
    pub below: f64,
    /// And the weighted sum must be over this.
    pub base_above: f64,
    pub factor: f64,
}

impl Suppress {
    pub fn applies(&self, raw: f64, base: f64) -> bool {
        raw < self.below && base > self.base_above
    }

    /// Turns each `base` into `fused`, and says which it changed.
    pub fn apply(&self, raw: &[f64], base: &mut [f64]) -> Vec<bool> {
        let one = |(base, &raw): (&mut f64, &f64)| {
            let applies = self.applies(raw, *base);
            if applies {
                *base *= self.factor;
            }
            applies
        };
        base.iter_mut().zip(raw).map(one).collect()
    }
}

pub fn check(weights: &Weights, suppress: Option<&Suppress>) -> Result<(), Invalid> {
    if let Some((name, weight)) = weights.iter().find(|(_, weight)| !(weight.is_finite() && **weight > 0.0)) {
        return Err(Invalid::new(
            "weights",
            format!("`{name}` weighs {weight}; a weight must be above 0, so leave it out"),
        ));
    }
    if let Some(name) = repeated_name(&weights.keys().cloned().collect::<Vec<_>>()) {
        return Err(Invalid::new("weights", format!("`{name}` is named twice")));
    }
    let sum: f64 = weights.values().sum();
    if (sum - 1.0).abs() > 1e-9 {
        return Err(Invalid::new("weights", format!("they sum to {sum}; make them sum to 1")));
    }
    match suppress {
        Some(Suppress { detector, .. }) if weights.keys().any(|name| cell::alike(name, detector)) => {
            Err(Invalid::new(
                "suppress.detector",
                format!("the suppressor `{detector}` has a weight; take it out of `weights`"),
            ))
        }
        _ => Ok(()),
    }
}

/// Adds one detector to `base`.
pub fn add(base: &mut [f64], weight: f64, ranks: &[f64]) {
    base.iter_mut().zip(ranks).for_each(|(base, rank)| *base += weight * rank);
}
