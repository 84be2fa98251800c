//! A proportion, with Wilson's interval.

use serde::Serialize;

/// The normal quantile for a two-sided 95%.
const Z: f64 = 1.959_963_984_540_054;

#[derive(Serialize)]
pub struct Rate {
    count: usize,
    total: usize,
    /// `None` out of nothing, which a gate cannot read.
    rate: Option<f64>,
    low: f64,
    high: f64,
}

impl Rate {
    /// The share of `trials` that are true.
    pub fn of(trials: impl Iterator<Item = bool>) -> Self {
        let trials: Vec<bool> = trials.collect();
        let (count, total) = (trials.iter().filter(|&&is_true| is_true).count(), trials.len());
        if total == 0 {
            return Self { count, total, rate: None, low: 0.0, high: 1.0 };
        }
        let (hits, n) = (count as f64, total as f64);
        let centre = (hits + Z * Z / 2.0) / (n + Z * Z);
        let margin = Z * (hits * (n - hits) / n + Z * Z / 4.0).sqrt() / (n + Z * Z);
        // Rounding must not lift the low end of no hits above 0.
        let low = if count == 0 { 0.0 } else { centre - margin };
        let high = if count == total { 1.0 } else { centre + margin };
        Self { count, total, rate: Some(hits / n), low, high }
    }
}
