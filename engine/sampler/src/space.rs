//! A search space. A place in a dimension lies between 0 and 1, and whole values share that range equally.

use pipe_stats::Random;

/// Both ends are included.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dimension {
    /// The ends are finite, and `low` is below `high`.
    Range { low: f64, high: f64 },
    /// As `Range`, but even in the logarithm. `low` is above 0.
    Log { low: f64, high: f64 },
    /// At least one value, and at most [`Dimension::MOST_INTEGERS`].
    Int { low: i64, high: i64 },
    /// So many things with no order: at least one.
    Choice(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Drawn {
    /// It has six significant digits, unless it is an end of its range.
    Float(f64),
    Int(i64),
    /// Its index.
    Choice(usize),
}

/// A place in each dimension.
pub(crate) type Point = Vec<f64>;

impl Dimension {
    /// A float holds the middle of each one's share with room to spare.
    pub const MOST_INTEGERS: u64 = 1 << 48;

    /// How many values it has, where they are whole.
    pub(crate) fn count(self) -> Option<f64> {
        match self {
            Self::Range { .. } | Self::Log { .. } => None,
            Self::Int { low, high } => Some((high - low + 1) as f64),
            Self::Choice(count) => Some(count as f64),
        }
    }

    /// The one place that stands for the same value as `place`.
    pub(crate) fn snap(self, place: f64) -> f64 {
        self.count().map_or(place, |count| (index(place, count) as f64 + 0.5) / count)
    }

    pub(crate) fn value(self, place: f64) -> Drawn {
        let between = |low: f64, high: f64| low * (1.0 - place) + high * place;
        match self {
            Self::Range { low, high } => Drawn::Float(rounded(between(low, high)).clamp(low, high)),
            Self::Log { low, high } => {
                Drawn::Float(rounded(libm::exp(between(libm::log(low), libm::log(high)))).clamp(low, high))
            }
            Self::Int { low, high } => Drawn::Int(low + index(place, (high - low + 1) as f64) as i64),
            Self::Choice(count) => Drawn::Choice(index(place, count as f64) as usize),
        }
    }
}

fn index(place: f64, count: f64) -> u64 {
    ((place * count) as u64).min(count as u64 - 1)
}

fn rounded(value: f64) -> f64 {
    format!("{value:.5e}").parse().expect("a float reads back")
}

pub(crate) fn uniform(space: &[Dimension], random: &mut Random) -> Point {
    space.iter().map(|dimension| dimension.snap(random.fraction())).collect()
}

pub(crate) fn in_grid(space: &[Dimension], mut number: usize) -> Point {
    let mut point = vec![0.5; space.len()];
    for (dimension, place) in space.iter().zip(&mut point).rev() {
        if let Dimension::Choice(count) = *dimension {
            *place = ((number % count) as f64 + 0.5) / count as f64;
            number /= count;
        }
    }
    point
}
