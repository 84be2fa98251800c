//! Long sums, in one fixed order: each thread adds its own numbers, each cube adds its threads' sums as a
//! tree, and one cube adds those parts.

use super::Arg::{Read, Write};
use super::quad::{Pair, Quad, load, zero};
use super::{Buffer, CUBE, Card, Format, Shape, Threads};
use cubecl::prelude::*;

/// How many quads a thread of [`measure`] adds.
const STRETCH: usize = 16;

/// The sum of `value` over the threads of this cube whose positions are the same modulo `columns`. Those after
/// the last whole run of `columns` are left out. Every thread must call it.
#[cube]
pub(crate) fn across(value: Quad, #[comptime] columns: usize) -> Quad {
    let (unit, lanes) = (UNIT_POS as usize, comptime!(CUBE / columns));
    let mut shared = SharedMemory::<Quad>::new(CUBE);
    sync_cube();
    shared[unit] = value;
    sync_cube();
    for level in 0..comptime!(lanes.next_power_of_two().ilog2() as usize) {
        let apart = (comptime!(lanes.next_power_of_two() / 2) >> level) * columns;
        if unit < apart && unit + apart < comptime!(lanes * columns) {
            shared[unit] = shared[unit] + shared[unit + apart];
        }
        sync_cube();
    }
    shared[unit % columns]
}

/// Leaves the sum of `value` over this cube as its part. Every thread must call it.
#[cube]
pub(crate) fn deposit(parts: &mut Array<Quad>, value: Quad) {
    let sum = across(value, 1usize);
    if UNIT_POS == 0 && CUBE_POS < parts.len() {
        parts[CUBE_POS] = sum;
    }
}

/// Room for what these threads [`deposit`].
pub(crate) fn parts(card: &Card, threads: Threads) -> Buffer {
    card.blank(16 * threads.cubes)
}

#[cube]
fn add_up(parts: &Array<Quad>, sum: &mut Array<Quad>, #[comptime] adds: bool) {
    let mut own = zero();
    for part in range_stepped(UNIT_POS as usize, parts.len(), CUBE) {
        own += parts[part];
    }
    let all = across(own, 1usize);
    if UNIT_POS == 0 {
        if adds {
            sum[0] += all;
        } else {
            sum[0] = all;
        }
    }
}

/// Adds the parts to the one quad of `sum`.
pub(crate) fn add(card: &Card, parts: &Buffer, sum: &Buffer) {
    card.launch(add_up::expand, Threads::cubes(1), &[Read(parts), Write(sum)], true);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Term {
    Magnitude,
    Square,
}

#[cube]
fn sum_terms(buffer: &Array<Pair>, parts: &mut Array<Quad>, #[comptime] what: (Term, Format)) {
    let (term, format) = (comptime!(what.0), comptime!(what.1));
    let quads = buffer.len() / comptime!(format.bytes() / 2);
    let first = CUBE_POS * comptime!(CUBE * STRETCH);
    let mut sum = zero();
    for index in range_stepped(first + UNIT_POS as usize, quads.min(first + comptime!(CUBE * STRETCH)), CUBE)
    {
        let value = load(buffer, index, format);
        if comptime!(term == Term::Square) {
            sum += value * value;
        } else {
            sum += value.abs();
        }
    }
    deposit(parts, sum);
}

/// One quad: the sum of `term` over the quads of `buffer`.
pub(crate) fn measure(card: &Card, term: Term, buffer: &Buffer, format: Format) -> Buffer {
    let threads = Threads::each((buffer.bytes() / format.bytes() / 4).div_ceil(STRETCH));
    let (parts, sum) = (parts(card, threads), card.blank(16));
    card.launch(sum_terms::expand, threads, &[Read(buffer), Write(&parts)], (term, format));
    card.launch(add_up::expand, Threads::cubes(1), &[Read(&parts), Write(&sum)], false);
    sum
}

/// How to sum each channel of each item of a volume. A cube owns a stretch of rows, and a thread one quad of
/// some of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Sweep {
    pub shape: Shape,
    /// The cubes for each item.
    pub parts: usize,
}

impl Sweep {
    pub fn new(shape: Shape, most_cubes: usize) -> Self {
        let at_once = CUBE / shape.quads();
        Self { shape, parts: shape.rows().div_ceil(8 * at_once).min(most_cubes).div_ceil(shape.items) }
    }

    pub fn threads(self) -> Threads {
        Threads::cubes(self.shape.items * self.parts)
    }
}

/// This thread's first row, the row that it stops before, and its step.
#[cube]
pub(crate) fn swept(#[comptime] sweep: Sweep) -> (usize, usize, usize) {
    let (rows, quads) = (comptime!(sweep.shape.rows() / sweep.shape.items), comptime!(sweep.shape.quads()));
    let stretch = comptime!(rows.div_ceil(sweep.parts));
    let item = CUBE_POS / sweep.parts;
    let first = item * rows + CUBE_POS % sweep.parts * stretch;
    (
        first + UNIT_POS as usize / quads,
        (first + stretch).min((item + 1) * rows),
        comptime!(CUBE / quads).runtime(),
    )
}
