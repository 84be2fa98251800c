//! Ranking scores against a sorted reference.
//!
//! A binary search among millions waits for memory at most of its steps. So a histogram of the reference
//! estimates each rank, a table says where the scores with that estimate begin, and the search starts there.

use crate::measure::ordinal;
use rayon::prelude::*;

/// How many searches wait for memory together.
const ABREAST: usize = 256;
/// How many scores of the reference share a slot of the table, where the estimates are good.
const PER_SLOT: usize = 3;
const BIN_BITS: u32 = 16;

/// For each score, the share of the sorted `reference` that lies strictly below it; 0.5 where it is missing.
pub fn ranks(reference: &[f64], scores: &[f64]) -> Vec<f64> {
    if reference.is_empty() {
        return vec![0.5; scores.len()];
    }
    let rank = |score: f64, below: usize| {
        if score.is_nan() { 0.5 } else { below as f64 / reference.len() as f64 }
    };
    let repays_an_index = scores.len() > (reference.len() / 32).max(1 << 12);
    if !repays_an_index || u32::try_from(reference.len()).is_err() {
        return scores.iter().map(|&score| rank(score, reference.partition_point(|&r| r < score))).collect();
    }
    let (index, mut ranks) = (Index::of(reference), vec![0.0; scores.len()]);
    ranks.par_chunks_mut(ABREAST).zip(scores.par_chunks(ABREAST)).with_min_len(32).for_each(
        |(ranks, scores)| {
            for ((out, &score), below) in ranks.iter_mut().zip(scores).zip(index.count_below(scores)) {
                *out = rank(score, below);
            }
        },
    );
    ranks
}

struct Index<'a> {
    reference: &'a [f64],
    histogram: Histogram,
    /// For each slot, and one more, how many scores of the reference lie in the slots before it.
    starts: Vec<u32>,
}

impl<'a> Index<'a> {
    fn of(reference: &'a [f64]) -> Self {
        let histogram = Histogram::of(reference);
        let slots = reference.iter().map(|&score| histogram.slot(score));
        Self { reference, starts: counts_before(slots, reference.len() / PER_SLOT + 1), histogram }
    }

    /// Each step is taken for all of the scores before the next, so that no load waits for the one before.
    fn count_below(&self, scores: &[f64]) -> [usize; ABREAST] {
        let (mut slots, mut counts) = ([0; ABREAST], [0; ABREAST]);
        slots.iter_mut().zip(scores).for_each(|(slot, &score)| *slot = self.histogram.slot(score));
        counts.iter_mut().zip(slots).for_each(|(count, slot)| *count = self.starts[slot] as usize);
        // A loop that only loads keeps more loads in flight than one that also compares.
        let bits = |at: usize| self.reference[at.min(self.reference.len() - 1)].to_bits();
        std::hint::black_box(counts.iter().fold(0, |all, &count| all ^ bits(count) ^ bits(count + 7)));
        for (count, &score) in counts.iter_mut().zip(scores) {
            if let Some(near) = self.reference[*count..].first_chunk::<8>() {
                *count += near.iter().filter(|&&r| r < score).count();
            }
        }
        for ((count, &score), slot) in counts.iter_mut().zip(scores).zip(slots) {
            if self.reference.get(*count).is_some_and(|&next| next < score) {
                let rest = &self.reference[*count..self.starts[slot + 1] as usize];
                *count += rest.partition_point(|&r| r < score);
            }
        }
        counts
    }
}

/// Its bins are even in the bits of a score, so that it follows scores of any scale.
struct Histogram {
    lowest: i64,
    highest: i64,
    /// Makes the distance between those two fill 64 bits.
    shift: u32,
    /// For each bin, and one more, how many scores lie in the bins before it.
    before: Vec<u32>,
}

impl Histogram {
    fn of(sorted: &[f64]) -> Self {
        let (lowest, highest) = (key(sorted[0]), key(sorted[sorted.len() - 1]));
        let shift = highest.abs_diff(lowest).max(1).leading_zeros();
        let empty = Self { lowest, highest, shift, before: Vec::new() };
        Self { before: counts_before(sorted.iter().map(|&score| empty.bin(score).0), 1 << BIN_BITS), ..empty }
    }

    /// A score's bin, and how far through it the score lies, in 2³² parts.
    fn bin(&self, score: f64) -> (usize, u32) {
        let place = key(score).min(self.highest).max(self.lowest).abs_diff(self.lowest) << self.shift;
        ((place >> (64 - BIN_BITS)) as usize, (place >> (32 - BIN_BITS)) as u32)
    }

    /// A higher score never has a lower slot. Only the speed of a search rests on more than that.
    fn slot(&self, score: f64) -> usize {
        let (bin, through) = self.bin(score);
        let (before, inside) = (self.before[bin], self.before[bin + 1] - self.before[bin]);
        let estimate = before + ((u64::from(inside) * u64::from(through)) >> 32) as u32;
        estimate as usize / PER_SLOT
    }
}

/// The sum makes −0 into 0, which it equals.
fn key(score: f64) -> i64 {
    ordinal(score + 0.0)
}

/// For each number from 0 to `limit`, how many of the `rising` numbers, all under `limit`, are less.
fn counts_before(rising: impl Iterator<Item = usize>, limit: usize) -> Vec<u32> {
    let mut counts = vec![0; limit + 1];
    rising.zip(1..).for_each(|(number, seen)| counts[number + 1] = seen);
    let mut most = 0;
    for count in &mut counts {
        most = most.max(*count);
        *count = most;
    }
    counts
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    #[test]
    fn ranks_are_those_of_a_binary_search() {
        let shapes: [fn(f64) -> f64; 7] = [
            |x| x,
            |x| (x * 10.0).round() / 10.0,
            |x| (x * 700.0).exp().copysign((x * 1e6).sin()),
            |x| 1.0 - (-40.0 * x.abs()).exp(),
            |x| if x > 0.999 { f64::MIN } else { 1000.0 + x * 1e-9 },
            |x| 0.0 * x,
            |x| (x * 4.0).round() * 5e-324,
        ];
        let mut random = ChaCha8Rng::seed_from_u64(1);
        for (shape, size) in shapes.iter().flat_map(|shape| [1, 2, 9, 20_000].map(|size| (shape, size))) {
            let mut draw = |count| (0..count).map(|_| shape(random.random_range(-1.0..1.0))).collect();
            let (mut reference, mut scores): (Vec<f64>, Vec<f64>) = (draw(size), draw(5_000));
            // A file of constants may hold 0 and −0 in any order.
            reference.sort_by(|a, b| a.partial_cmp(b).unwrap());
            scores.extend(reference.iter().flat_map(|r| [r.next_down(), *r, r.next_up()]));
            scores.extend([f64::NAN, -f64::NAN, f64::MAX, f64::MIN, 0.0, -0.0]);
            for (score, rank) in scores.iter().zip(ranks(&reference, &scores)) {
                let below = reference.partition_point(|r| r < score) as f64;
                assert_eq!(rank, if score.is_nan() { 0.5 } else { below / size as f64 }, "{score} of {size}");
            }
        }
    }
}
