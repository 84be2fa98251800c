//! Every metric, once. Each is a pass over the distinct scores from the highest down.

pub(crate) mod ratios;

use itertools::Itertools;
use pipe_builtin::Invalid;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const BINS: usize = 10;

/// How many of each class have one score.
#[derive(Clone, Copy, Debug)]
pub struct Tie {
    pub score: f64,
    pub positives: u64,
    pub negatives: u64,
}

/// Two classes' scores, as their ties from the highest score down.
#[derive(Clone)]
pub struct Ranking<I> {
    ties: I,
    positives: u64,
    negatives: u64,
}

/// Each figure is `None` when a class is empty.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Separation {
    pub auroc: Option<f64>,
    /// Average precision.
    pub auprc: Option<f64>,
}

/// Scores read as probabilities. Each figure is `None` when a class is empty.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Calibration {
    pub brier: Option<f64>,
    pub ece: Option<f64>,
    pub reliability: Vec<Bin>,
}

/// A tenth of the range of probabilities.
#[derive(Clone, Debug, Serialize)]
pub struct Bin {
    pub count: u64,
    pub confidence: Option<f64>,
    pub frequency: Option<f64>,
}

/// What each kind of error costs.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Cost {
    /// The expected share of positives in deployment.
    pub prior: f64,
    pub miss: f64,
    pub false_alarm: f64,
}

impl Cost {
    /// Both classes as likely, and both errors as dear.
    pub const EVEN: Self = Self { prior: 0.5, miss: 1.0, false_alarm: 1.0 };

    /// `field` is the parameter that holds it.
    pub fn check(self, field: &str) -> Result<(), Invalid> {
        if self.prior > 0.0 && self.prior < 1.0 && self.miss > 0.0 && self.false_alarm > 0.0 {
            return Ok(());
        }
        Err(Invalid::new(field, "needs a prior between 0 and 1, and costs above 0"))
    }

    /// What it costs to miss every positive, and to raise every false alarm.
    pub fn of_errors(self) -> (f64, f64) {
        (self.miss * self.prior, self.false_alarm * (1.0 - self.prior))
    }

    /// By Bayes' rule, a log-likelihood ratio at or above this is called positive.
    pub fn threshold(self) -> f64 {
        let (miss, alarm) = self.of_errors();
        libm::log(alarm / miss)
    }
}

/// What is left of two sorted classes.
#[derive(Clone)]
struct Ties<'a, T> {
    positives: &'a [T],
    negatives: &'a [T],
}

impl<T: Copy + Into<f64>> Iterator for Ties<'_, T> {
    type Item = Tie;

    #[inline(always)]
    fn next(&mut self) -> Option<Tie> {
        let score = match (self.positives.last(), self.negatives.last()) {
            (Some(&a), Some(&b)) => a.into().max(b.into()),
            (a, b) => (*a.or(b)?).into(),
        };
        let take = |class: &mut &[T]| {
            let before = class.len();
            while let [rest @ .., last] = *class
                && (*last).into() == score
            {
                *class = rest;
            }
            (before - class.len()) as u64
        };
        Some(Tie { score, positives: take(&mut self.positives), negatives: take(&mut self.negatives) })
    }
}

impl Ranking<()> {
    /// Both classes must be sorted, lowest first, and hold no NaN.
    pub fn of<'a, T: Copy + Into<f64>>(
        positives: &'a [T],
        negatives: &'a [T],
    ) -> Ranking<impl Iterator<Item = Tie> + Clone + 'a> {
        let ties = Ties { positives, negatives };
        Ranking { ties, positives: positives.len() as u64, negatives: negatives.len() as u64 }
    }
}

impl<I: Iterator<Item = Tie> + Clone> Ranking<I> {
    /// From ties that were counted elsewhere, highest score first.
    pub fn counted(ties: I) -> Self {
        let (positives, negatives) =
            ties.clone().fold((0, 0), |(p, n), t| (p + t.positives, n + t.negatives));
        Self { ties, positives, negatives }
    }

    fn totals(&self) -> Option<(f64, f64)> {
        (self.positives > 0 && self.negatives > 0).then_some((self.positives as f64, self.negatives as f64))
    }

    pub fn separation(&self) -> Separation {
        let Some((positives, negatives)) = self.totals() else { return Separation::default() };
        let (mut hits, mut called, mut twice_area, mut precision) = (0, 0, 0u128, 0.0);
        for tie in self.ties.clone() {
            twice_area += u128::from(tie.negatives) * u128::from(2 * hits + tie.positives);
            hits += tie.positives;
            called += tie.positives + tie.negatives;
            if tie.positives > 0 {
                precision += tie.positives as f64 * hits as f64 / called as f64;
            }
        }
        Separation {
            auroc: Some(twice_area as f64 / 2.0 / positives / negatives),
            auprc: Some(precision / positives),
        }
    }

    /// The rates of misses and false alarms at every threshold, from the one above all scores down.
    pub(crate) fn errors(&self) -> Option<impl Iterator<Item = (f64, f64)> + use<I>> {
        let (positives, negatives) = self.totals()?;
        let rates = self.ties.clone().scan((0, 0), move |(hits, alarms), tie| {
            *hits += tie.positives;
            *alarms += tie.negatives;
            Some((1.0 - *hits as f64 / positives, *alarms as f64 / negatives))
        });
        Some(std::iter::once((1.0, 0.0)).chain(rates))
    }

    /// The mean of the two error rates where they are closest; of two such places, the higher threshold.
    pub(crate) fn eer(&self) -> Option<f64> {
        let gap = |(miss, alarm): &(f64, f64)| (miss - alarm).abs();
        // Once the rates have crossed, they only move apart.
        let until_then = self.errors()?.take_while_inclusive(|(miss, alarm)| miss > alarm);
        let (miss, alarm) = until_then.min_by(|a, b| gap(a).total_cmp(&gap(b)))?;
        Some((miss + alarm) / 2.0)
    }

    pub(crate) fn min_dcf(&self, cost: Cost) -> Option<f64> {
        let (a, b) = cost.of_errors();
        Some(self.errors()?.map(|(miss, alarm)| a * miss + b * alarm).reduce(f64::min)? / a.min(b))
    }

    pub fn calibration(&self) -> Calibration {
        let (mut bins, mut squares) = ([(0u64, 0u64, 0.0); BINS], 0.0);
        for Tie { score, positives, negatives } in self.ties.clone() {
            squares += positives as f64 * (1.0 - score).powi(2) + negatives as f64 * score.powi(2);
            let (count, hits, sum) = &mut bins[((score * BINS as f64) as usize).min(BINS - 1)];
            *count += positives + negatives;
            *hits += positives;
            *sum += (positives + negatives) as f64 * score;
        }
        let mean = |total: f64| self.totals().map(|(positives, negatives)| total / (positives + negatives));
        let bin = |&(count, hits, sum): &(u64, u64, f64)| {
            let mean = |total: f64| (count > 0).then(|| total / count as f64);
            Bin { count, confidence: mean(sum), frequency: mean(hits as f64) }
        };
        Calibration {
            brier: mean(squares),
            ece: mean(bins.iter().map(|&(_, hits, sum)| (hits as f64 - sum).abs()).sum()),
            reliability: bins.iter().map(bin).collect(),
        }
    }

    /// The cost, in bits, of reading a probability's odds as a likelihood ratio.
    pub(crate) fn cllr(&self) -> Option<f64> {
        let (positives, negatives) = self.totals()?;
        let bits =
            |count: u64, p: f64| if count == 0 { 0.0 } else { -(count as f64) * p.max(f64::EPSILON).log2() };
        let cost =
            |t: Tie| bits(t.positives, t.score) / positives + bits(t.negatives, 1.0 - t.score) / negatives;
        Some(self.ties.clone().map(cost).sum::<f64>() / 2.0)
    }
}

/// The positives' and the negatives' scores, each sorted, less missing scores and unlabelled rows.
pub(crate) fn classes(scores: &[f64], labels: &[Option<bool>]) -> [Vec<f64>; 2] {
    let count = |class| labels.iter().filter(|&&label| label == Some(class)).count();
    let mut classes = [true, false].map(|class| Vec::with_capacity(count(class)));
    for (&score, &label) in scores.iter().zip(labels) {
        if let Some(is_positive) = label.filter(|_| score.is_finite()) {
            classes[usize::from(!is_positive)].push(ordinal(score));
        }
    }
    let [positives, negatives] = classes;
    let threads = rayon::current_num_threads() / 2;
    rayon::join(|| sort_ordinals(positives, threads), || sort_ordinals(negatives, threads)).into()
}

/// The finite scores, lowest first.
pub(crate) fn sorted(scores: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut keys = Vec::with_capacity(scores.size_hint().0);
    keys.extend(scores.filter(|score| score.is_finite()).map(ordinal));
    sort_ordinals(keys, rayon::current_num_threads())
}

/// An integer that orders as the score does. Such integers sort faster than the floats.
pub(crate) fn ordinal(score: f64) -> i64 {
    flip(score.to_bits() as i64)
}

/// It is its own inverse.
fn flip(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

/// The scores that these are the ordinals of, lowest first.
fn sort_ordinals(mut keys: Vec<i64>, threads: usize) -> Vec<f64> {
    let middle = keys.len() / 2;
    if middle > 1 << 16 && threads > 1 {
        let (low, _, high) = keys.select_nth_unstable(middle);
        rayon::join(|| low.sort_unstable(), || high.sort_unstable());
    } else {
        keys.sort_unstable();
    }
    keys.into_iter().map(|key| f64::from_bits(flip(key) as u64)).collect()
}

/// Spearman's ρ, with ties at their mean rank. `None` where either side is constant.
pub fn spearman(a: &[f64], b: &[f64]) -> Option<f64> {
    let (a, b) = (centred_ranks(a), centred_ranks(b));
    let dot = |x: &[i64], y: &[i64]| {
        x.iter().zip(y).map(|(&x, &y)| i128::from(x) * i128::from(y)).sum::<i128>() as f64
    };
    let scale = (dot(&a, &a) * dot(&b, &b)).sqrt();
    (scale > 0.0).then(|| (dot(&a, &b) / scale).clamp(-1.0, 1.0))
}

/// Twice each value's distance from the middle rank, which is a whole number.
fn centred_ranks(values: &[f64]) -> Vec<i64> {
    let mut order: Vec<(f64, usize)> = values.iter().copied().zip(0..).collect();
    order.par_sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let (mut ranks, mut below) = (vec![0; values.len()], 0);
    for tie in order.chunk_by(|a, b| a.0 == b.0) {
        for &(_, row) in tie {
            ranks[row] = (2 * below + tie.len()) as i64 - values.len() as i64;
        }
        below += tie.len();
    }
    ranks
}
