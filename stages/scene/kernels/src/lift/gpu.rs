//! On a GPU, a thread owns four channels of one voxel. In the backward pass it owns one, so that neighbouring
//! threads add to neighbouring sums. The maps' gradient adds in fixed point.
//!
//! A lookup is `[voxel, view]`, of quads: across, down, the weight, and nothing.

use crate::gpu::Arg::{Read, Write};
use crate::gpu::fixed::{self, HEADROOM, Sums};
use crate::gpu::quad::{Pair, Quad, load, load_one, pick, store, times, zero};
use crate::gpu::volume::{row_at, row_of_voxel};
use crate::gpu::{Buffer, Card, Shape, Threads, Volume};
use cubecl::prelude::*;

/// Writes the means, and then the variances, to the first channels of `grid`.
pub fn forward(card: &Card, maps: &Volume, lookup: &Buffer, grid: &Volume) {
    let threads = Threads::each(grid.shape.voxels() * maps.shape.channels / 4);
    let args = [Read(&maps.buffer), Read(lookup), Write(&grid.buffer)];
    card.launch(gather::expand, threads, &args, [maps.shape, grid.shape]);
}

pub fn backward(card: &Card, maps: &Volume, lookup: &Buffer, grad: &Volume) -> Volume {
    let (shape, slots) = (maps.shape, maps.shape.rows() * maps.shape.width);
    let sums = Sums::new(card, &grad.buffer, grad.shape.format, slots);
    let args = [
        Read(&maps.buffer),
        Read(lookup),
        Read(&grad.buffer),
        Read(&sums.magnitude),
        Write(&sums.slots),
        Write(&sums.fault),
    ];
    card.launch(
        scatter::expand,
        Threads::each(grad.shape.voxels() * shape.channels),
        &args,
        [shape, grad.shape],
    );
    Volume { shape, buffer: sums.settle(card, 0, slots, shape.format) }
}

/// The row of one of the four pixels around a place, and its share. One past the edge is padding, and has none.
#[cube]
fn corner(sight: Quad, view: usize, #[comptime] which: usize, #[comptime] maps: Shape) -> (usize, f32) {
    let x = sight[0] * comptime!((maps.size[2] - 1) as f32);
    let y = sight[1] * comptime!((maps.size[1] - 1) as f32);
    let (column, line) =
        (x.floor() + comptime!((which % 2) as f32), y.floor() + comptime!((which / 2) as f32));
    let row = row_at(view, usize::cast_from(line), usize::cast_from(column), maps);
    (row, (1.0 - (x - column).abs()) * (1.0 - (y - line).abs()))
}

/// Fills `features` with each view's at a voxel, and gives their mean.
#[cube]
fn look(
    maps: &Array<Pair>,
    lookup: &Array<Quad>,
    voxel: usize,
    own: usize,
    features: &mut Array<Quad>,
    #[comptime] shape: Shape,
) -> Quad {
    let mut mean = zero();
    #[unroll]
    for view in 0..shape.items {
        let sight = lookup[voxel * shape.items + view];
        let mut feature = zero();
        #[unroll]
        for which in 0..4usize {
            let (row, share) = corner(sight, view, which, shape);
            feature += times(load(maps, row * comptime!(shape.quads()) + own, shape.format), share);
        }
        features[view] = feature;
        mean += times(feature, sight[2]);
    }
    mean
}

#[cube]
fn gather(
    maps: &Array<Pair>,
    lookup: &Array<Quad>,
    moments: &mut Array<Pair>,
    #[comptime] shapes: [Shape; 2],
) {
    let (shape, grid) = (comptime!(shapes[0]), comptime!(shapes[1]));
    let live = comptime!(shape.channels / 4);
    if ABSOLUTE_POS < comptime!(grid.voxels() * live) {
        let (voxel, own) = (ABSOLUTE_POS / live, ABSOLUTE_POS % live);
        let mut features = Array::<Quad>::new(shape.items);
        let mean = look(maps, lookup, voxel, own, &mut features, shape);
        let mut variance = zero();
        #[unroll]
        for view in 0..shape.items {
            let (sight, apart) = (lookup[voxel * shape.items + view], features[view] - mean);
            variance += times(apart * apart, sight[2]);
        }
        let index = row_of_voxel(voxel, grid) * comptime!(grid.quads()) + own;
        store(moments, index, mean, grid.format);
        store(moments, index + live, variance, grid.format);
    }
}

#[cube]
fn scatter(
    maps: &Array<Pair>,
    lookup: &Array<Quad>,
    grad: &Array<Pair>,
    magnitude: &Array<Quad>,
    sums: &mut Array<Atomic<i64>>,
    fault: &mut Array<u32>,
    #[comptime] shapes: [Shape; 2],
) {
    let (shape, grid) = (comptime!(shapes[0]), comptime!(shapes[1]));
    let own = ABSOLUTE_POS.min(comptime!(grid.voxels() * shape.channels - 1));
    let (voxel, channel) = (own / shape.channels, own % shape.channels);
    let index = row_of_voxel(voxel, grid) * grid.width + channel;
    let of_mean = select(own == ABSOLUTE_POS, load_one(grad, index, grid.format), 0.0);
    let of_variance = select(own == ABSOLUTE_POS, load_one(grad, index + shape.channels, grid.format), 0.0);
    let mut features = Array::<Quad>::new(shape.items);
    let mean = look(maps, lookup, voxel, channel / 4, &mut features, shape);
    let scale = fixed::scale(magnitude);
    let mut allowed = HEADROOM * (of_mean.abs() + of_variance.abs());
    #[unroll]
    for view in 0..shape.items {
        let sight = lookup[voxel * shape.items + view];
        let value = sight[2] * (of_mean + 2.0 * of_variance * pick(features[view] - mean, channel % 4));
        allowed -= value.abs();
        let units = select(allowed >= 0.0, value * scale, 0.0);
        #[unroll]
        for which in 0..4usize {
            let (row, share) = corner(sight, view, which, shape);
            fixed::add(sums, row * shape.width + channel, units * share);
        }
    }
    fixed::account(fault, allowed);
}
