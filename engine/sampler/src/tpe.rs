//! A tree-structured Parzen estimator, over all dimensions at once.
//!
//! It puts a kernel on each of the best trials and on each of the rest, draws candidates from the first, and takes
//! the one where they most outweigh the second. Trials whose results it may not read yet count among the rest, so
//! that those which run together spread out. Both kinds of kernel have one width, so their scales cancel.

use crate::space::{Dimension, Point, uniform};
use pipe_stats::Random;
use special::Error;
use std::collections::HashSet;

/// It draws at random until it may read so many results.
pub(crate) const STARTUP: usize = 8;
/// One result in so many is good.
const GOOD_ONE_IN: usize = 10;
const MOST_GOOD: usize = 25;
/// Only the latest of the rest count, so that a draw's cost does not grow.
const MOST_BAD: usize = 100;
const CANDIDATES: usize = 24;
/// How often it looks at random for a point that has not been drawn.
const TRIES: usize = 64;
/// Added to the density of the rest, so that mere distance from them cannot win.
const BACKGROUND: f64 = 1e-4;
/// A kernel's deviation, as a share of that of the good trials.
const NARROWING: f64 = 0.8;
/// The least deviation is this over the root of the number of results, down to `NARROWEST`.
const UNCERTAINTY: f64 = 0.38;
const NARROWEST: f64 = 0.005;
/// The chance that a candidate draws a choice anew.
const CHANGE: f64 = 0.3;

#[derive(Default)]
pub(crate) struct Tpe {
    points: Vec<Point>,
    /// The same, by their bits.
    taken: HashSet<Vec<u64>>,
    /// The lowest losses with their trials, in order. The first among equals comes first.
    leaders: Vec<(f64, usize)>,
    /// How many results have been read.
    read: usize,
}

fn bits(point: &Point) -> Vec<u64> {
    point.iter().map(|place| place.to_bits()).collect()
}

impl Tpe {
    pub fn draw(&mut self, space: &[Dimension], losses: &[Option<f64>], random: &mut Random) -> Point {
        self.learn(losses);
        let point = self.most_promising(space, random).unwrap_or_else(|| self.any_new(space, random));
        self.taken.insert(bits(&point));
        self.points.push(point.clone());
        point
    }

    fn learn(&mut self, losses: &[Option<f64>]) {
        for (trial, loss) in losses.iter().enumerate().skip(self.read) {
            if let Some(loss) = *loss {
                let place = self.leaders.partition_point(|(other, _)| *other <= loss);
                self.leaders.insert(place, (loss, trial));
                self.leaders.truncate(MOST_GOOD);
            }
        }
        self.read = losses.len();
    }

    fn is_new(&self, point: &Point) -> bool {
        !self.taken.contains(&bits(point))
    }

    /// In a space that is nearly spent, it may be a repeat.
    fn any_new(&self, space: &[Dimension], random: &mut Random) -> Point {
        let new = (0..TRIES).map(|_| uniform(space, random)).find(|point| self.is_new(point));
        new.unwrap_or_else(|| uniform(space, random))
    }

    /// `None` while no trial has a value, and where every candidate has been drawn before.
    fn most_promising(&self, space: &[Dimension], random: &mut Random) -> Option<Point> {
        let count = self.read.div_ceil(GOOD_ONE_IN).min(self.leaders.len());
        if count == 0 {
            return None;
        }
        let good: Vec<usize> = self.leaders[..count].iter().map(|(_, trial)| *trial).collect();
        let bad = (0..self.points.len()).rev().filter(|trial| !good.contains(trial)).take(MOST_BAD);
        let bad = Mixture::new(bad.map(|trial| (&self.points[trial], 1.0)).collect());
        let weighted = |(rank, trial): (usize, &usize)| (&self.points[*trial], (count - rank) as f64);
        let good = Mixture::new(good.iter().enumerate().map(weighted).collect());
        let kernel = Kernel::fit(space, &good, self.read);

        let mut best: Option<(f64, Point)> = None;
        for _ in 0..CANDIDATES {
            let candidate = kernel.around(good.pick(random), random);
            if self.is_new(&candidate) {
                let ratio =
                    good.density(&kernel, &candidate) / (bad.density(&kernel, &candidate) + BACKGROUND);
                if best.as_ref().is_none_or(|(highest, _)| ratio > *highest) {
                    best = Some((ratio, candidate));
                }
            }
        }
        best.map(|(_, point)| point)
    }
}

/// Points with weights that add up to 1.
struct Mixture<'a>(Vec<(&'a Point, f64)>);

impl<'a> Mixture<'a> {
    fn new(mut points: Vec<(&'a Point, f64)>) -> Self {
        let total: f64 = points.iter().map(|(_, weight)| weight).sum();
        points.iter_mut().for_each(|(_, weight)| *weight /= total);
        Self(points)
    }

    fn pick(&self, random: &mut Random) -> &'a Point {
        let mut left = random.fraction();
        let picked = self.0.iter().find(|(_, weight)| {
            left -= weight;
            left < 0.0
        });
        picked.unwrap_or(&self.0[0]).0
    }

    fn mean_of(&self, value: impl Fn(&Point) -> f64) -> f64 {
        self.0.iter().map(|(point, weight)| weight * value(point)).sum()
    }

    fn density(&self, kernel: &Kernel, at: &Point) -> f64 {
        self.mean_of(|centre| kernel.likeness(centre, at))
    }
}

/// How a kernel falls off in one dimension.
#[derive(Clone, Copy)]
enum Falloff {
    /// A normal curve with this standard deviation times √2.
    Normal(f64),
    /// The logarithm of how much likelier the same choice is than any one other.
    Choice(f64),
}

struct Kernel(Vec<(Dimension, Falloff)>);

impl Kernel {
    /// It is as narrow as the good trials are close, but only so narrow as the number of results bears out.
    fn fit(space: &[Dimension], good: &Mixture, results: usize) -> Self {
        let falloff = |axis: usize, dimension: Dimension| {
            if let Dimension::Choice(count) = dimension {
                return Falloff::Choice(libm::log(1.0 + count as f64 * (1.0 - CHANGE) / CHANGE));
            }
            let mean = good.mean_of(|point| point[axis]);
            let spread = libm::sqrt(good.mean_of(|point| (point[axis] - mean) * (point[axis] - mean)));
            let finest = dimension.count().map_or(NARROWEST, |count| 0.5 / count);
            let least = (UNCERTAINTY / libm::sqrt(results as f64)).max(finest);
            Falloff::Normal((NARROWING * spread).max(least) * std::f64::consts::SQRT_2)
        };
        let axes = space.iter().copied().enumerate();
        Self(axes.map(|(axis, dimension)| (dimension, falloff(axis, dimension))).collect())
    }

    /// From 1, for the same point, down to 0.
    fn likeness(&self, a: &Point, b: &Point) -> f64 {
        let distance = |((_, falloff), (a, b)): (&(Dimension, Falloff), (&f64, &f64))| match *falloff {
            Falloff::Normal(width) => (a - b) * (a - b) / (width * width),
            Falloff::Choice(cost) if a != b => cost,
            Falloff::Choice(_) => 0.0,
        };
        let distance: f64 = self.0.iter().zip(a.iter().zip(b)).map(distance).sum();
        libm::exp(-distance)
    }

    fn around(&self, centre: &Point, random: &mut Random) -> Point {
        let place = |(&(dimension, falloff), &centre): (&(Dimension, Falloff), &f64)| {
            dimension.snap(match falloff {
                Falloff::Normal(width) => {
                    // The curve is cut off at the ends of the range.
                    let [low, high] = [0.0, 1.0].map(|end| ((end - centre) / width).error());
                    let share = low + (high - low) * random.fraction();
                    (centre + width * share.inv_error()).clamp(0.0, 1.0)
                }
                Falloff::Choice(_) if random.fraction() < CHANGE => random.fraction(),
                Falloff::Choice(_) => centre,
            })
        };
        self.0.iter().zip(centre).map(place).collect()
    }
}
