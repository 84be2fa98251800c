//! Gradients that many threads add to. They add in fixed point, so the order does not matter.
//!
//! The unit is 2⁻⁴² of the sum of the cotangent's magnitudes. Each thread may add up to 2²⁰ times its own
//! share of that sum, so no total can pass 2⁶². A thread that would add more, or a NaN, adds zeros and notes a
//! fault. The whole gradient is then NaN, which stops a training with an error.
//!
//! No thread branches round an addition, since lavapipe then loses the work of its whole cube. The last cube's
//! spare threads repeat the last thread's work with a cotangent of zero.

use super::Arg::{Index, Read, Write};
use super::quad::{Pair, Quad, quad, store, total};
use super::sum::{self, Term};
use super::{Buffer, Card, Format, Threads};
use cubecl::prelude::*;

pub(crate) const HEADROOM: f32 = 1_048_576.0;
const UNITS: f32 = 4_398_046_511_104.0;
const NOT_A_NUMBER: u32 = f32::NAN.to_bits();

/// Units for each 1 of gradient.
#[cube]
pub(crate) fn scale(magnitude: &Array<Quad>) -> f32 {
    UNITS / total(magnitude[0]).max(1e-24)
}

/// Notes a fault unless this thread kept within what it was allowed to add. All write the same word.
#[cube]
pub(crate) fn account(fault: &mut Array<u32>, allowed: f32) {
    if select(allowed >= 0.0, 0u32, 1u32) == 1 {
        fault[0] = NOT_A_NUMBER;
    }
}

#[cube]
pub(crate) fn add(sums: &mut Array<Atomic<i64>>, index: usize, units: f32) {
    sums[index].fetch_add(i64::cast_from(units));
}

#[cube]
fn settle(
    sums: &Array<i64>,
    magnitude: &Array<Quad>,
    fault: &Array<f32>,
    gradient: &mut Array<Pair>,
    first: u32,
    #[comptime] format: Format,
) {
    if ABSOLUTE_POS < gradient.len() / comptime!(format.bytes() / 2) {
        let slot = first as usize + 4 * ABSOLUTE_POS;
        let units = quad(
            f32::cast_from(sums[slot]),
            f32::cast_from(sums[slot + 1]),
            f32::cast_from(sums[slot + 2]),
            f32::cast_from(sums[slot + 3]),
        );
        store(gradient, ABSOLUTE_POS, units / Quad::new(scale(magnitude)) + Quad::new(fault[0]), format);
    }
}

pub(crate) struct Sums {
    pub slots: Buffer,
    pub magnitude: Buffer,
    /// 0, or NaN after a fault.
    pub fault: Buffer,
}

impl Sums {
    pub fn new(card: &Card, cotangent: &Buffer, format: Format, slots: usize) -> Self {
        Self {
            slots: card.zeros(8 * slots),
            magnitude: sum::measure(card, Term::Magnitude, cotangent, format),
            fault: card.zeros(4),
        }
    }

    /// `count` sums from the slot `first` on, as floats.
    pub fn settle(&self, card: &Card, first: usize, count: usize, format: Format) -> Buffer {
        let gradient = card.blank(count * format.bytes());
        let args =
            [Read(&self.slots), Read(&self.magnitude), Read(&self.fault), Write(&gradient), Index(first)];
        card.launch(settle::expand, Threads::each(count / 4), &args, format);
        gradient
    }
}
