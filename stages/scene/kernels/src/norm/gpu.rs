//! On a GPU, each pass is three kernels: cubes sum each channel over stretches of rows, a cube for each group
//! turns those sums into a few factors, and a thread for each quad applies them.

use super::{EPSILON, GROUPS};
use crate::gpu::Arg::{Index, Read, Write};
use crate::gpu::quad::{Pair, Quad, load, load_one, quad, sigmoid, store, zero};
use crate::gpu::sum::{Sweep, across, swept};
use crate::gpu::volume::{is_voxel, row_at};
use crate::gpu::{Buffer, CUBE, Card, Shape, Threads, Volume};
use cubecl::prelude::*;

const MOST_CUBES: usize = 1024;

/// The rows of a table of factors, which is `[item, factor, channel]`. The padding's channels have zeros.
const MEAN: usize = 0;
/// One over the standard deviation.
const INVERSE: usize = 1;
/// That, times the channel's scale.
const GAIN: usize = 2;
const SHIFT: usize = 3;
/// The backward pass adds these two: what the gradient loses through the mean, and through the variance.
const LEVEL: usize = 4;
const TILT: usize = 5;
const FACTORS: usize = 6;

/// What the backward pass needs.
pub struct Saved {
    x: Volume,
    skip: Option<Volume>,
    factors: Buffer,
    first: usize,
}

pub struct Gradients {
    pub of_x: Volume,
    /// Of what went into SiLU, and so of the skip if there was one.
    pub of_skip: Volume,
}

fn members(shape: Shape) -> usize {
    shape.channels / GROUPS
}

/// With the padding's.
fn groups(shape: Shape) -> usize {
    shape.width.div_ceil(members(shape))
}

/// `[item, part, 2, channel]`.
fn parts(card: &Card, sweep: Sweep) -> Buffer {
    card.blank(4 * sweep.threads().cubes * 2 * sweep.shape.width)
}

/// The scales begin at `first` among the parameters, and the shifts follow them.
pub fn forward(
    card: &Card,
    x: Volume,
    skip: Option<Volume>,
    parameters: &Buffer,
    first: usize,
) -> (Volume, Saved) {
    let (shape, sweep) = (x.shape, Sweep::new(x.shape, MOST_CUBES));
    let (parts, factors) = (parts(card, sweep), card.blank(4 * shape.items * FACTORS * shape.width));
    card.launch(sum_moments::expand, sweep.threads(), &[Read(&x.buffer), Write(&parts)], sweep);
    let args = [Read(&x.buffer), Read(&parts), Read(parameters), Write(&factors), Index(first)];
    card.launch(find_factors::expand, Threads::cubes(shape.items * groups(shape)), &args, sweep);
    let y = Volume::blank(card, shape);
    let args = [Read(&x.buffer), Read(&skip.as_ref().unwrap_or(&x).buffer), Read(&factors), Write(&y.buffer)];
    card.launch(
        activate::expand,
        Threads::each(shape.rows() * shape.quads()),
        &args,
        (shape, skip.is_some()),
    );
    (y, Saved { x, skip, factors, first })
}

/// Adds the scales' and the shifts' to `gradient`.
pub fn backward(card: &Card, saved: Saved, grad: &Volume, gradient: &Buffer) -> Gradients {
    let Saved { x, skip, factors, first } = saved;
    let (shape, sweep) = (x.shape, Sweep::new(x.shape, MOST_CUBES));
    let (parts, of_skip, of_x) = (parts(card, sweep), Volume::blank(card, shape), Volume::blank(card, shape));
    let args = [
        Read(&x.buffer),
        Read(&skip.as_ref().unwrap_or(&x).buffer),
        Read(&factors),
        Read(&grad.buffer),
        Write(&of_skip.buffer),
        Write(&parts),
    ];
    card.launch(sum_slopes::expand, sweep.threads(), &args, (sweep, skip.is_some()));
    let args = [Read(&parts), Write(&factors), Write(gradient), Index(first)];
    card.launch(find_tilts::expand, Threads::cubes(groups(shape)), &args, sweep);
    let args = [Read(&x.buffer), Read(&of_skip.buffer), Read(&factors), Write(&of_x.buffer)];
    card.launch(combine::expand, Threads::each(shape.rows() * shape.quads()), &args, shape);
    Gradients { of_x, of_skip }
}

/// The middle row of an item. Moments are taken about its values, so that a large mean cancels no digits.
#[cube]
fn pivot(item: usize, #[comptime] shape: Shape) -> usize {
    let plane = item + comptime!(shape.size[0] / shape.items / 2);
    row_at(plane, comptime!(shape.size[1] / 2), comptime!(shape.size[2] / 2), shape)
}

/// A factor of the four channels of the quad at `index`.
#[cube]
fn factor(factors: &Array<Quad>, index: usize, #[comptime] which: usize, #[comptime] shape: Shape) -> Quad {
    let quads = comptime!(shape.quads());
    factors[(index / comptime!(shape.rows() / shape.items * quads) * FACTORS + which) * quads + index % quads]
}

#[cube]
fn leave_sums(parts: &mut Array<Quad>, first: Quad, second: Quad, #[comptime] shape: Shape) {
    let (unit, quads) = (UNIT_POS as usize, comptime!(shape.quads()));
    let (first, second) = (across(first, quads), across(second, quads));
    if unit < quads {
        parts[2 * CUBE_POS * quads + unit] = first;
        parts[(2 * CUBE_POS + 1) * quads + unit] = second;
    }
}

/// A channel's two sums over an item. The threads of a cube take the channels of a group in turn.
#[cube]
fn gather_sums(parts: &Array<f32>, item: usize, channel: usize, #[comptime] sweep: Sweep) -> Quad {
    let (width, members) = (comptime!(sweep.shape.width), comptime!(members(sweep.shape)));
    let mut own = zero();
    for part in range_stepped(UNIT_POS as usize / members, sweep.parts, comptime!(CUBE / members)) {
        let index = 2 * (item * sweep.parts + part) * width + channel.min(comptime!(width - 1));
        own += quad(parts[index], parts[index + width], 0.0, 0.0);
    }
    across(own, members)
}

/// The mean of two numbers over the channels of a group.
#[cube]
fn over_group(first: f32, second: f32, #[comptime] members: usize) -> Quad {
    let own = select((UNIT_POS as usize) < members, quad(first, second, 0.0, 0.0), zero());
    across(own, 1usize) / Quad::new(comptime!(members as f32))
}

#[cube]
fn sum_moments(x: &Array<Pair>, parts: &mut Array<Quad>, #[comptime] sweep: Sweep) {
    let (shape, quads) = (comptime!(sweep.shape), comptime!(sweep.shape.quads()));
    let own = UNIT_POS as usize % quads;
    let centre = load(x, pivot(CUBE_POS / sweep.parts, shape) * quads + own, shape.format);
    let (first, end, step) = swept(sweep);
    let mut sum = zero();
    let mut squares = zero();
    for row in range_stepped(first, end, step) {
        let apart = select(is_voxel(row, shape), load(x, row * quads + own, shape.format) - centre, zero());
        sum += apart;
        squares += apart * apart;
    }
    leave_sums(parts, sum, squares, shape);
}

#[cube]
fn find_factors(
    x: &Array<Pair>,
    parts: &Array<f32>,
    parameters: &Array<f32>,
    factors: &mut Array<f32>,
    first: u32,
    #[comptime] sweep: Sweep,
) {
    let (shape, width) = (comptime!(sweep.shape), comptime!(sweep.shape.width));
    let (members, groups) = (comptime!(members(shape)), comptime!(groups(shape)));
    let (item, channel) = (CUBE_POS / groups, CUBE_POS % groups * members + UNIT_POS as usize % members);
    let held = channel.min(comptime!(shape.channels - 1));
    let moments =
        gather_sums(parts, item, held, sweep) / Quad::new(comptime!((shape.voxels() / shape.items) as f32));
    let own_mean = load_one(x, pivot(item, shape) * width + held, shape.format) + moments[0];
    let group = over_group(own_mean, moments[1] - moments[0] * moments[0], members);
    let between = over_group((own_mean - group[0]) * (own_mean - group[0]), 0.0, members);
    let inverse = 1.0 / ((group[1] + between[0]).abs() + comptime!(EPSILON as f32)).sqrt();
    if (UNIT_POS as usize) < members && channel < width {
        let (at, live) = (item * comptime!(FACTORS * width) + channel, channel < shape.channels);
        factors[at + comptime!(MEAN * width)] = select(live, group[0], 0.0);
        factors[at + comptime!(INVERSE * width)] = select(live, inverse, 0.0);
        factors[at + comptime!(GAIN * width)] =
            select(live, inverse * parameters[first as usize + held], 0.0);
        factors[at + comptime!(SHIFT * width)] =
            select(live, parameters[first as usize + shape.channels + held], 0.0);
    }
}

/// What goes into SiLU.
#[cube]
fn before_activation(
    centred: Quad,
    skip: &Array<Pair>,
    factors: &Array<Quad>,
    index: usize,
    #[comptime] shape: Shape,
    #[comptime] skips: bool,
) -> Quad {
    let z = centred * factor(factors, index, GAIN, shape) + factor(factors, index, SHIFT, shape);
    if skips { z + load(skip, index, shape.format) } else { z }
}

#[cube]
fn activate(
    x: &Array<Pair>,
    skip: &Array<Pair>,
    factors: &Array<Quad>,
    y: &mut Array<Pair>,
    #[comptime] how: (Shape, bool),
) {
    let (shape, skips) = (comptime!(how.0), comptime!(how.1));
    if ABSOLUTE_POS < comptime!(shape.rows() * shape.quads()) {
        let centred = load(x, ABSOLUTE_POS, shape.format) - factor(factors, ABSOLUTE_POS, MEAN, shape);
        let z = before_activation(centred, skip, factors, ABSOLUTE_POS, shape, skips);
        let kept = is_voxel(ABSOLUTE_POS / comptime!(shape.quads()), shape);
        store(y, ABSOLUTE_POS, select(kept, z * sigmoid(z), zero()), shape.format);
    }
}

/// A slope is the gradient of what went into SiLU. The sums are the shift's gradient and the scale's.
#[cube]
fn sum_slopes(
    x: &Array<Pair>,
    skip: &Array<Pair>,
    factors: &Array<Quad>,
    grad: &Array<Pair>,
    slopes: &mut Array<Pair>,
    parts: &mut Array<Quad>,
    #[comptime] how: (Sweep, bool),
) {
    let (sweep, shape, skips) = (comptime!(how.0), comptime!(how.0.shape), comptime!(how.1));
    let quads = comptime!(shape.quads());
    let (first, end, step) = swept(sweep);
    let mut of_shift = zero();
    let mut of_scale = zero();
    if (UNIT_POS as usize) < step * quads {
        for row in range_stepped(first, end, step) {
            let index = row * quads + UNIT_POS as usize % quads;
            let centred = load(x, index, shape.format) - factor(factors, index, MEAN, shape);
            let z = before_activation(centred, skip, factors, index, shape, skips);
            let (open, one) = (sigmoid(z), Quad::new(1.0f32));
            let slope = load(grad, index, shape.format) * open * (one + z * (one - open));
            store(slopes, index, slope, shape.format);
            of_shift += slope;
            of_scale += slope * centred * factor(factors, index, INVERSE, shape);
        }
    }
    leave_sums(parts, of_shift, of_scale, shape);
}

#[cube]
fn find_tilts(
    parts: &Array<f32>,
    factors: &mut Array<f32>,
    gradient: &mut Array<f32>,
    first: u32,
    #[comptime] sweep: Sweep,
) {
    let (shape, width) = (comptime!(sweep.shape), comptime!(sweep.shape.width));
    let members = comptime!(members(shape));
    let channel = CUBE_POS * members + UNIT_POS as usize % members;
    let mut over_items = zero();
    for item in 0..shape.items {
        let at = item * comptime!(FACTORS * width) + channel.min(comptime!(width - 1));
        let (sums, gain) = (gather_sums(parts, item, channel, sweep), factors[at + comptime!(GAIN * width)]);
        let group = over_group(gain * sums[0], gain * sums[1], members);
        over_items += sums;
        if (UNIT_POS as usize) < members && channel < width {
            let voxels = comptime!((shape.voxels() / shape.items) as f32);
            factors[at + comptime!(LEVEL * width)] = group[0] / voxels;
            factors[at + comptime!(TILT * width)] = group[1] / voxels;
        }
    }
    if (UNIT_POS as usize) < members && channel < shape.channels {
        gradient[first as usize + channel] += over_items[1];
        gradient[first as usize + shape.channels + channel] += over_items[0];
    }
}

#[cube]
fn combine(
    x: &Array<Pair>,
    slopes: &Array<Pair>,
    factors: &Array<Quad>,
    of_x: &mut Array<Pair>,
    #[comptime] shape: Shape,
) {
    let index = ABSOLUTE_POS;
    if index < comptime!(shape.rows() * shape.quads()) {
        let centred = load(x, index, shape.format) - factor(factors, index, MEAN, shape);
        let value = load(slopes, index, shape.format) * factor(factors, index, GAIN, shape)
            - factor(factors, index, LEVEL, shape)
            - centred * factor(factors, index, INVERSE, shape) * factor(factors, index, TILT, shape);
        store(
            of_x,
            index,
            select(is_voxel(index / comptime!(shape.quads()), shape), value, zero()),
            shape.format,
        );
    }
}
