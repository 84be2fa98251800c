//! Intervals of a mean. Every list must hold two finite values or more, and a level lies between 0 and 1.

use crate::random::Random;
use special::Beta;

const RESAMPLES: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub mean: f64,
    pub low: f64,
    pub high: f64,
}

/// A mean, or a difference of means, whose error follows Student's distribution.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    mean: f64,
    /// Of the mean, not of the values, and in squares of `unit`.
    variance: f64,
    unit: f64,
    freedom: f64,
}

/// Taken about the first, so that the mean of equal values is that value.
fn mean(values: &[f64]) -> f64 {
    values[0] + values.iter().map(|x| x - values[0]).sum::<f64>() / values.len() as f64
}

/// The values' variance in squares of a unit, and that unit. It is near their largest deviation, so that no square
/// overflows or vanishes, and a power of two, so that it changes no digit.
fn variance(values: &[f64]) -> (f64, f64) {
    let mean = mean(values);
    let largest = values.iter().map(|x| (x - mean).abs()).fold(f64::MIN_POSITIVE, f64::max);
    let unit = f64::from_bits(largest.to_bits() & f64::INFINITY.to_bits());
    let squares: f64 = values.iter().map(|x| (x - mean) / unit).map(|x| x * x).sum();
    (squares / (values.len() - 1) as f64, unit)
}

/// The sample's standard deviation.
pub fn deviation(values: &[f64]) -> f64 {
    let (variance, unit) = variance(values);
    variance.sqrt() * unit
}

impl Estimate {
    pub fn of_mean(values: &[f64]) -> Self {
        let ((variance, unit), count) = (variance(values), values.len() as f64);
        Self { mean: mean(values), variance: variance / count, unit, freedom: count - 1.0 }
    }

    /// Welch's, for two samples that are not paired.
    pub fn minus(self, other: Self) -> Self {
        let unit = self.unit.max(other.unit);
        let scaled = |part: Self| part.variance * (part.unit / unit) * (part.unit / unit);
        let variance = scaled(self) + scaled(other);
        let share = |part: Self| (scaled(part) / variance) * (scaled(part) / variance) / part.freedom;
        let freedom = if variance > 0.0 { 1.0 / (share(self) + share(other)) } else { 1.0 };
        Self { mean: self.mean - other.mean, variance, unit, freedom }
    }

    fn error(self) -> f64 {
        self.variance.sqrt() * self.unit
    }

    /// `None` where the values are so large that their spread overflows.
    pub fn interval(self, level: f64) -> Option<Interval> {
        if !self.mean.is_finite() || !self.error().is_finite() {
            return None;
        }
        let margin = critical(1.0 - level, self.freedom) * self.error();
        Some(Interval { mean: self.mean, low: self.mean - margin, high: self.mean + margin })
    }

    /// Two-sided, against 0. It is NaN where every value is 0.
    pub fn p(self) -> f64 {
        tails(self.mean / self.error(), self.freedom)
    }
}

/// The chance that Student's variable lies further from 0 than `t`.
fn tails(t: f64, freedom: f64) -> f64 {
    let (square, half) = (t * t, freedom / 2.0);
    if square.is_nan() || freedom.is_nan() {
        return f64::NAN;
    }
    // Each form keeps its digits where the other would round its argument to 1.
    if square < 1.0 {
        1.0 - (square / (freedom + square)).inc_beta(0.5, half, half.ln_beta(0.5))
    } else {
        (freedom / (freedom + square)).inc_beta(half, 0.5, half.ln_beta(0.5))
    }
}

/// The `t` that has these `tails`. Positive floats are ordered as their bits are, so halving those finds it.
fn critical(chance: f64, freedom: f64) -> f64 {
    let (mut low, mut high) = (0, 1e20_f64.to_bits());
    while high - low > 1 {
        let middle = u64::midpoint(low, high);
        if tails(f64::from_bits(middle), freedom) > chance { low = middle } else { high = middle }
    }
    f64::from_bits(high)
}

/// NumPy's default: linear between the two nearest ranks. `q` is from 0 to 1, and one value is enough.
pub fn quantile(values: &mut [f64], q: f64) -> f64 {
    let rank = q * (values.len() - 1) as f64;
    let mut nth = |rank: f64| *values.select_nth_unstable_by(rank as usize, f64::total_cmp).1;
    let (below, above, part) = (nth(rank.floor()), nth(rank.ceil()), rank - rank.floor());
    if part < 0.5 { below + (above - below) * part } else { above - (above - below) * (1.0 - part) }
}

/// The percentile interval of the mean.
pub fn bootstrap(values: &[f64], level: f64) -> Interval {
    let (mean, mut random) = (mean(values), Random::new(0, 0));
    let mut means = Vec::with_capacity(RESAMPLES);
    for _ in 0..RESAMPLES {
        let excess: f64 = (0..values.len()).map(|_| values[random.below(values.len())] - mean).sum();
        means.push(mean + excess / values.len() as f64);
    }
    let tail = (1.0 - level) / 2.0;
    Interval { mean, low: quantile(&mut means, tail), high: quantile(&mut means, 1.0 - tail) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Normal about 3, by the Box-Muller transform.
    fn sample(random: &mut Random, count: usize, spread: f64) -> Vec<f64> {
        let mut unit = || (random.below(1 << 40) + 1) as f64 / (1u64 << 40) as f64;
        let mut normal = || (-2.0 * unit().ln()).sqrt() * (std::f64::consts::TAU * unit()).cos();
        (0..count).map(|_| 3.0 + spread * normal()).collect()
    }

    fn coverage(simulations: u64, truth: f64, interval: impl Fn(&mut Random) -> Interval) {
        let intervals = (0..simulations).map(|number| interval(&mut Random::new(1, number)));
        let covering = intervals.filter(|interval| (interval.low..=interval.high).contains(&truth));
        let share = covering.count() as f64 / simulations as f64;
        println!("{share}");
        assert!((0.94..=0.96).contains(&share), "{share}");
    }

    #[test]
    fn students_interval_covers_the_truth_as_often_as_it_says() {
        coverage(10_000, 3.0, |random| Estimate::of_mean(&sample(random, 5, 1.0)).interval(0.95).unwrap());
    }

    #[test]
    fn welchs_interval_covers_the_truth_as_often_as_it_says() {
        coverage(10_000, 0.0, |random| {
            let (narrow, wide) = (sample(random, 12, 1.0), sample(random, 7, 3.0));
            Estimate::of_mean(&narrow).minus(Estimate::of_mean(&wide)).interval(0.95).unwrap()
        });
    }

    #[test]
    fn the_bootstrap_of_200_covers_the_truth_as_often_as_it_says() {
        coverage(3_000, 3.0, |random| bootstrap(&sample(random, 200, 1.0), 0.95));
    }
}
