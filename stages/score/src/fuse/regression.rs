//! Logistic regression of a log-likelihood ratio on several features, weighted by a cost's effective prior.
//!
//! It calls none of the platform's mathematics, and adds in one fixed order, so it gives the same bits everywhere.

use crate::measure::Cost;
use crate::measure::ratios::softplus;
use anyhow::{Context, Result, bail};
use rayon::prelude::*;

/// The penalty is this times half the sum of the squared weights. It keeps them finite where the classes are apart.
const RIDGE: f64 = 1e-6;
/// Sums are taken over this many rows at a time and then in order, whatever the number of threads.
const PIECE: usize = 1 << 12;

/// Each class's rows, one after another. A row has `width` features, of which the last is always 1.
pub struct Rows {
    pub positives: Vec<f64>,
    pub negatives: Vec<f64>,
    pub width: usize,
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// The weight of each feature, for two non-empty classes, by Newton's method.
pub fn fit(rows: &Rows, cost: Cost) -> Result<Vec<f64>> {
    const STUCK: &str =
        "the logistic fit did not converge; check `cost`, and look for scores far from all others";
    let objective = Objective { rows, cost };
    let largest = |values: &[f64]| values.iter().fold(0.0, |most: f64, value| most.max(value.abs()));
    let mut weights = vec![0.0; rows.width];
    let mut loss = objective.loss(&weights);
    for _ in 0..200 {
        let step = objective.newton_step(&weights).context(STUCK)?;
        let moved =
            |share: f64| weights.iter().zip(&step).map(|(w, step)| w - share * step).collect::<Vec<_>>();
        if largest(&step) <= 1e-9 * (1.0 + largest(&weights)) {
            return Ok(moved(1.0));
        }
        // Near the minimum, the loss changes by less than its rounding.
        let allowed = loss * (1.0 + 1e-12);
        let tries = std::iter::successors(Some(1.0), |share| Some(share / 2.0)).take(200).map(moved);
        let mut tries = tries.map(|weights| (objective.loss(&weights), weights));
        (loss, weights) = tries.find(|(loss, _)| *loss <= allowed).context(STUCK)?;
    }
    bail!(STUCK)
}

struct Objective<'a> {
    rows: &'a Rows,
    cost: Cost,
}

impl Objective<'_> {
    fn loss(&self, weights: &[f64]) -> f64 {
        let penalised = &weights[..weights.len() - 1];
        let threshold = self.cost.threshold();
        let sums = self.sum(1, |sums, sign, row| sums[0] += softplus(sign * (dot(weights, row) - threshold)));
        sums[0] + RIDGE * dot(penalised, penalised) / 2.0
    }

    /// The gradient, divided by the second derivatives. `None` where those have vanished.
    fn newton_step(&self, weights: &[f64]) -> Option<Vec<f64>> {
        let (width, threshold) = (weights.len(), self.cost.threshold());
        let mut sums = self.sum(width + width * width, |sums, sign, row| {
            let wrong = sign * (dot(weights, row) - threshold);
            let e = libm::exp(-wrong.abs());
            let slope = sign * if wrong > 0.0 { 1.0 } else { e } / (1.0 + e);
            let curve = e / ((1.0 + e) * (1.0 + e));
            let (gradient, hessian) = sums.split_at_mut(width);
            for (i, &x) in row.iter().enumerate() {
                gradient[i] += slope * x;
                hessian[i * width..].iter_mut().zip(&row[..=i]).for_each(|(sum, y)| *sum += curve * x * y);
            }
        });
        let (gradient, hessian) = sums.split_at_mut(width);
        for i in 0..width - 1 {
            gradient[i] += RIDGE * weights[i];
            hessian[i * width + i] += RIDGE;
        }
        solve(hessian, gradient.to_vec())
    }

    /// What `add` adds up over all rows, weighted by class. It is given −1 for a positive, else 1.
    fn sum(&self, count: usize, add: impl Fn(&mut [f64], f64, &[f64]) + Sync) -> Vec<f64> {
        let (Rows { positives, negatives, width }, (miss, alarm)) = (self.rows, self.cost.of_errors());
        let mut total = vec![0.0; count];
        for (class, sign, cost) in [(positives, -1.0, miss), (negatives, 1.0, alarm)] {
            let piece = |rows: &[f64]| {
                let mut sums = vec![0.0; count];
                rows.chunks(*width).for_each(|row| add(&mut sums, sign, row));
                sums
            };
            let share = cost / (miss + alarm) / (class.len() / width) as f64;
            for sums in class.par_chunks(PIECE * width).map(piece).collect::<Vec<_>>() {
                total.iter_mut().zip(sums).for_each(|(total, sum)| *total += share * sum);
            }
        }
        total
    }
}

/// Solves by Cholesky's method, given the lower triangle of a symmetric matrix. `None` unless it is positive definite.
fn solve(matrix: &mut [f64], mut vector: Vec<f64>) -> Option<Vec<f64>> {
    let width = vector.len();
    for i in 0..width {
        for j in 0..=i {
            let rest = matrix[i * width + j] - dot(&matrix[i * width..][..j], &matrix[j * width..][..j]);
            matrix[i * width + j] = if i == j { rest.sqrt() } else { rest / matrix[j * width + j] };
        }
        vector[i] = (vector[i] - dot(&matrix[i * width..][..i], &vector)) / matrix[i * width + i];
    }
    for i in (0..width).rev() {
        let later: f64 = (i + 1..width).map(|j| matrix[j * width + i] * vector[j]).sum();
        vector[i] = (vector[i] - later) / matrix[i * width + i];
    }
    vector.iter().all(|value| value.is_finite()).then_some(vector)
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    #[test]
    fn no_weights_near_the_fitted_ones_have_a_lower_loss() {
        let mut random = ChaCha8Rng::seed_from_u64(6);
        for round in 0..300 {
            let mut class = || -> Vec<f64> {
                let (centre, count) = (random.random_range(-1.5..1.5), random.random_range(1..40));
                let row = |_| {
                    let [x, y] = [centre, 0.0].map(|centre| centre + random.random_range(-1.0..1.0));
                    [x, [x, y, y][round % 3], 1.0]
                };
                (0..count).flat_map(row).collect()
            };
            let rows = Rows { positives: class(), negatives: class(), width: 3 };
            let cost = Cost { prior: [0.001, 0.3, 0.5, 0.95][round % 4], ..Cost::EVEN };
            let (weights, objective) = (fit(&rows, cost).unwrap(), Objective { rows: &rows, cost });
            for (at, change) in (0..3).flat_map(|at| [(at, 1e-3), (at, -1e-3)]) {
                let mut near = weights.clone();
                near[at] += change;
                assert!(objective.loss(&weights) < objective.loss(&near), "round {round}");
            }
        }
    }
}
