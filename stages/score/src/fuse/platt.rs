//! Platt scaling: class-balanced logistic regression on one feature, with the penalty a²/2.

use anyhow::{Result, bail};
use rayon::prelude::*;
use std::cell::LazyCell;

/// Sums are taken over pieces of this size and then in order, whatever the number of threads.
const PIECE: usize = 1 << 14;

pub fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// The slope and intercept for two non-empty classes, by Newton's method.
pub fn fit(positives: &[f64], negatives: &[f64]) -> Result<(f64, f64)> {
    let objective = Objective { positives, negatives };
    let (mut a, mut b) = (0.0, 0.0);
    let mut here = objective.derivatives(a, b);
    for _ in 0..200 {
        let [ga, gb, haa, hab, hbb] = here;
        let determinant = haa * hbb - hab * hab;
        let (da, db) = ((hbb * ga - hab * gb) / determinant, (haa * gb - hab * ga) / determinant);
        if da.abs() + db.abs() <= 1e-9 * (1.0 + a.abs() + b.abs()) {
            return Ok((a - da, b - db));
        }
        // Near the minimum, the loss changes by less than its rounding.
        let allowed = LazyCell::new(move || objective.loss(a, b) * (1.0 + 1e-12));
        let mut step = 1.0;
        (a, b) = loop {
            let (a, b) = (a - step * da, b - step * db);
            here = objective.derivatives(a, b);
            // The loss is convex: where it is still falling, it has fallen all the way, and need not be summed.
            let is_falling = here[0] * da + here[1] * db >= 0.0;
            if is_falling || objective.loss(a, b) <= *allowed || step < 1e-9 {
                break (a, b);
            }
            step /= 2.0;
        };
    }
    bail!("Platt scaling did not converge; check that `suppress.factor` leaves the fused scores near 0 to 1")
}

#[derive(Clone, Copy)]
struct Objective<'a> {
    positives: &'a [f64],
    negatives: &'a [f64],
}

impl Objective<'_> {
    fn loss(self, a: f64, b: f64) -> f64 {
        let [loss] = self.sum([a * a / 2.0], |sign, x| {
            let wrong = sign * (a * x + b);
            [wrong.max(0.0) + (-wrong.abs()).exp().ln_1p()]
        });
        loss
    }

    /// The loss's gradient, and its three second derivatives.
    fn derivatives(self, a: f64, b: f64) -> [f64; 5] {
        self.sum([a, 0.0, 1.0, 0.0, 0.0], |sign, x| {
            let wrong = sign * (a * x + b);
            let e = (-wrong.abs()).exp();
            let slope = sign * if wrong > 0.0 { 1.0 } else { e } / (1.0 + e);
            let curve = e / ((1.0 + e) * (1.0 + e));
            [slope * x, slope, curve * x * x, curve * x, curve]
        })
    }

    /// The `penalty` plus each score's `terms`, weighted by class. Their first argument is −1 for a positive, else 1.
    fn sum<const N: usize>(self, penalty: [f64; N], terms: impl Fn(f64, f64) -> [f64; N] + Sync) -> [f64; N] {
        let mut total = penalty;
        for (class, sign) in [(self.positives, -1.0), (self.negatives, 1.0)] {
            let piece = |scores: &[f64]| {
                let add = |sum: [f64; N], terms: [f64; N]| std::array::from_fn(|i| sum[i] + terms[i]);
                scores.iter().map(|&x| terms(sign, x)).fold([0.0; N], add)
            };
            let weight = (self.positives.len() + self.negatives.len()) as f64 / (2 * class.len()) as f64;
            for sums in class.par_chunks(PIECE).map(piece).collect::<Vec<_>>() {
                total.iter_mut().zip(sums).for_each(|(total, sum)| *total += weight * sum);
            }
        }
        total
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    #[test]
    fn no_line_near_the_fitted_one_has_a_lower_loss() {
        let mut random = ChaCha8Rng::seed_from_u64(5);
        for _ in 0..300 {
            let mut class = || -> Vec<f64> {
                let (centre, scale) =
                    (random.random_range(-3.0..3.0), 10f64.powi(random.random_range(-1..3)));
                let count = random.random_range(1..40);
                (0..count).map(|_| scale * (centre + random.random_range(-1.0..1.0))).collect()
            };
            let (positives, negatives) = (&class(), &class());
            let ((a, b), objective) =
                (fit(positives, negatives).unwrap(), Objective { positives, negatives });
            for (da, db) in [(1e-4, 0.0), (-1e-4, 0.0), (0.0, 1e-3), (0.0, -1e-3)] {
                assert!(objective.loss(a, b) < objective.loss(a + da, b + db), "{positives:?} {negatives:?}");
            }
        }
    }
}
