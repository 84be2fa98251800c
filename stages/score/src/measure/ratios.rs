//! The figures of scores that claim to be log-likelihood ratios, in nats.

use super::{Cost, Ranking, Tie};
use std::f64::consts::LN_2;

/// The normalised costs where positives have these prior log odds, and both errors are as dear.
pub struct BayesError {
    pub log_odds: f64,
    pub actual: f64,
    pub minimum: f64,
}

/// Neighbouring scores that the best monotone calibration gives one value.
#[derive(Clone, Copy)]
struct Pool {
    positives: u64,
    negatives: u64,
}

/// ln(1 + eˣ).
pub fn softplus(x: f64) -> f64 {
    x.max(0.0) + libm::log1p(libm::exp(-x.abs()))
}

impl<I: Iterator<Item = Tie> + Clone> Ranking<I> {
    /// The normalised cost at the threshold that Bayes' rule gives.
    pub(crate) fn act_dcf(&self, cost: Cost) -> Option<f64> {
        let ((positives, negatives), threshold) = (self.totals()?, cost.threshold());
        let (mut hits, mut alarms) = (0, 0);
        for tie in self.ties.clone().take_while(|tie| tie.score >= threshold) {
            hits += tie.positives;
            alarms += tie.negatives;
        }
        let (a, b) = cost.of_errors();
        Some((a * (1.0 - hits as f64 / positives) + b * (alarms as f64 / negatives)) / a.min(b))
    }

    /// The cost, in bits, of taking the scores at their word.
    pub(crate) fn ratio_cllr(&self) -> Option<f64> {
        let (positives, negatives) = self.totals()?;
        let nats = |count: u64, wrong: f64| if count == 0 { 0.0 } else { count as f64 * softplus(wrong) };
        let cost = |t: Tie| nats(t.positives, -t.score) / positives + nats(t.negatives, t.score) / negatives;
        Some(self.ties.clone().map(cost).sum::<f64>() / (2.0 * LN_2))
    }

    /// That cost after the best monotone calibration for these very rows.
    pub(crate) fn min_cllr(&self) -> Option<f64> {
        let (positives, negatives) = self.totals()?;
        let bits = |own: f64, other: f64| if own > 0.0 { own * libm::log1p(other / own) / LN_2 } else { 0.0 };
        let cost = |pool: Pool| {
            let (hits, alarms) = (pool.positives as f64 / positives, pool.negatives as f64 / negatives);
            bits(hits, alarms) + bits(alarms, hits)
        };
        Some(self.pools().into_iter().map(cost).sum::<f64>() / 2.0)
    }

    /// From log odds of −6 to 6.
    pub(crate) fn bayes_errors(&self) -> Option<Vec<BayesError>> {
        // The least cost always lies between two pools, and there are few of those.
        let pools = self.pools();
        let as_tie = |&Pool { positives, negatives }: &Pool| Tie { score: 0.0, positives, negatives };
        let pooled = Ranking::counted(pools.iter().map(as_tie));
        let at = |step: i32| {
            let log_odds = f64::from(step) / 5.0;
            let cost = Cost { prior: 1.0 / (1.0 + libm::exp(-log_odds)), ..Cost::EVEN };
            Some(BayesError { log_odds, actual: self.act_dcf(cost)?, minimum: pooled.min_dcf(cost)? })
        };
        (-30..=30).map(at).collect()
    }

    /// Pools adjacent violators, until the share of positives falls from each pool to the next.
    fn pools(&self) -> Vec<Pool> {
        let product = |a: u64, b: u64| u128::from(a) * u128::from(b);
        let mut pools: Vec<Pool> = Vec::new();
        for Tie { positives, negatives, .. } in self.ties.clone() {
            let mut pool = Pool { positives, negatives };
            while let Some(above) = pools.pop_if(|above| {
                product(above.positives, pool.negatives) <= product(pool.positives, above.negatives)
            }) {
                pool.positives += above.positives;
                pool.negatives += above.negatives;
            }
            pools.push(pool);
        }
        pools
    }
}
