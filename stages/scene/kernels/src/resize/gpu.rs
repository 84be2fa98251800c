//! On a GPU, a thread owns one quad of the result, and gathers it. The backward pass gathers too.
//!
//! The larger volume may have more channels than the smaller, so this also joins volumes and parts them.
//! Along each axis it has from as many cells to twice as many.

use crate::gpu::Arg::{Read, Write};
use crate::gpu::quad::{Pair, load, store, times, zero};
use crate::gpu::volume::{place_of_voxel, row_at};
use crate::gpu::{Card, Shape, Threads, Volume};
use cubecl::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Plan {
    small: Shape,
    large: Shape,
    /// The channel of the larger at which those of the smaller begin.
    first: usize,
    backward: bool,
}

impl Plan {
    /// What is read, and what is written, each with its first quad.
    fn ends(self) -> [(Shape, usize); 2] {
        let (small, large) = ((self.small, 0), (self.large, self.first / 4));
        if self.backward { [large, small] } else { [small, large] }
    }

    fn taps(self, axis: usize) -> usize {
        match (self.small.size[axis] == self.large.size[axis], self.backward) {
            (true, _) => 1,
            (false, false) => 2,
            (false, true) => 4,
        }
    }

    fn run(self, card: &Card, from: &Volume, to: &Volume) {
        let sizes = self.small.size.into_iter().zip(self.large.size);
        assert!(sizes.into_iter().all(|(small, large)| (small..=2 * small).contains(&large)));
        let threads = Threads::each(to.shape.voxels() * self.small.channels / 4);
        card.launch(interpolate::expand, threads, &[Read(&from.buffer), Write(&to.buffer)], self);
    }
}

/// Writes `small` to the channels of `large` from `first` on.
pub fn forward(card: &Card, small: &Volume, large: &Volume, first: usize) {
    Plan { small: small.shape, large: large.shape, first, backward: false }.run(card, small, large);
}

/// The gradient of the smaller, from that of the larger.
pub fn backward(card: &Card, grad: &Volume, small: Shape, first: usize) -> Volume {
    let of_small = Volume::zeros(card, small);
    Plan { small, large: grad.shape, first, backward: true }.run(card, grad, &of_small);
    of_small
}

/// Where a cell of the larger lies among those of the smaller.
#[cube]
fn place(cell: usize, #[comptime] axis: usize, #[comptime] plan: Plan) -> f32 {
    let (small, large) = (comptime!(plan.small.size[axis] as f32), comptime!(plan.large.size[axis] as f32));
    ((f32::cast_from(cell) + 0.5) * comptime!(small / large) - 0.5).max(0.0).min(comptime!(small - 1.0))
}

/// One of the cells that `cell` gathers along `axis`, and its share.
#[cube]
fn tap(cell: usize, which: usize, #[comptime] axis: usize, #[comptime] plan: Plan) -> (usize, f32) {
    let (small, large) = (comptime!(plan.small.size[axis]), comptime!(plan.large.size[axis]));
    if comptime!(plan.backward) {
        // From the first that lies less than one cell before this.
        let source = ((2 * cell * large + small).max(large) - large) / comptime!(2 * small) + which;
        let share = 1.0 - (place(source, axis, plan) - f32::cast_from(cell)).abs();
        (source.min(comptime!(large - 1)), select(source < large, share.max(0.0), 0.0))
    } else {
        let at = place(cell, axis, plan);
        let source = usize::cast_from(at) + which;
        (source.min(comptime!(small - 1)), 1.0 - (at - f32::cast_from(source)).abs())
    }
}

#[cube]
fn interpolate(source: &Array<Pair>, target: &mut Array<Pair>, #[comptime] plan: Plan) {
    let (from, to) = (comptime!(plan.ends()[0].0), comptime!(plan.ends()[1].0));
    let live = comptime!(plan.small.channels / 4);
    if ABSOLUTE_POS < comptime!(to.voxels() * live) {
        let (z, y, x) = place_of_voxel(ABSOLUTE_POS / live, to);
        let own = ABSOLUTE_POS % live;
        let mut sum = zero();
        for tap_z in 0..comptime!(plan.taps(0)) {
            let (from_z, along) = tap(z, tap_z, 0usize, plan);
            for tap_y in 0..comptime!(plan.taps(1)) {
                let (from_y, down) = tap(y, tap_y, 1usize, plan);
                #[unroll]
                for tap_x in 0..comptime!(plan.taps(2)) {
                    let (from_x, across) = tap(x, tap_x, 2usize, plan);
                    let row = row_at(from_z, from_y, from_x, from);
                    let index = row * comptime!(from.quads()) + own + comptime!(plan.ends()[0].1);
                    sum += times(load(source, index, from.format), along * down * across);
                }
            }
        }
        let index = row_at(z, y, x, to) * comptime!(to.quads()) + own + comptime!(plan.ends()[1].1);
        store(target, index, sum, to.format);
    }
}
