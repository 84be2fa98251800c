//! Intervals and random numbers that give the same bits on every processor. Seals rest on them, so nothing here
//! calls the platform's mathematics, whose last bits vary.

mod interval;
mod random;

pub use interval::{Estimate, Interval, bootstrap, deviation, quantile};
pub use random::Random;
