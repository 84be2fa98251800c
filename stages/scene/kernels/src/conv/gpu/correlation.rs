//! The gradient of the weights and the bias.
//!
//! A cube owns a stretch of rows, one plane of the window, and some of the outputs and inputs. Each of its warps
//! owns one tap. It loads the next rows while it multiplies these. How the rows are cut depends on the
//! shapes alone, and the stretches' sums are added in order.

use super::filter::{Filter, Filters, Window, band_start};
use super::patch::{Patch, fetch, place};
use super::tile::{Tile, WARP, blocks, corner, multiply, zeros};
use super::{MULTIPROCESSORS, lines};
use crate::gpu::Arg::{Read, Write};
use crate::gpu::quad::{Line, Pair, Quad, load, zero};
use crate::gpu::sum::{Sweep, across, swept};
use crate::gpu::{Buffer, Card, Format, Shape, Threads, Volume};
use cubecl::prelude::*;

/// A stretch has about this many rows at least and at most. lavapipe ends a thread's loops after 65,535 turns.
const STRETCH: [usize; 2] = [256, 8192];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Plan {
    input: Shape,
    /// The width of the gradient.
    outputs: usize,
    window: Window,
    gradient: Patch,
    /// One band of the input.
    band: Patch,
    tile: Tile,
    stretch: usize,
}

impl Plan {
    fn new(card: &Card, input: Shape, outputs: usize, window: Window) -> Self {
        let (format, down, across) = (input.format, blocks(outputs), blocks(input.width));
        let patch = |rows, blocks: usize, width| Patch {
            rows,
            lines: lines(16 * blocks, format),
            source_rows: input.rows(),
            source_pitch: lines(width, format),
            threads: window.side * window.side * WARP,
        };
        let gradient = patch(128 / format.bytes(), down, outputs);
        let band = patch(gradient.rows + window.side - 1, across, input.width);
        let tile = Tile {
            down,
            across,
            pitches: [gradient.pitch(), band.pitch()],
            transposed: true,
            format,
            tensor_cores: format == Format::Bf16 && card.has_bf16(),
        };
        let whole = Self { input, outputs, window, gradient, band, tile, stretch: input.rows() };
        let stretch = input.rows().div_ceil((2 * MULTIPROCESSORS / whole.cubes_in_stretch()).max(1));
        Self { stretch: stretch.clamp(STRETCH[0], STRETCH[1]).next_multiple_of(gradient.rows), ..whole }
    }

    /// The tiles down the outputs, and across the inputs.
    fn tiles(self) -> [usize; 2] {
        [self.outputs / (16 * self.tile.down), self.input.width / (16 * self.tile.across)]
    }

    fn cubes_in_stretch(self) -> usize {
        self.window.planes * self.tiles()[0] * self.tiles()[1]
    }

    fn stretches(self) -> usize {
        self.input.rows().div_ceil(self.stretch)
    }
}

pub(super) fn run(
    card: &Card,
    x: &Volume,
    grad: &Volume,
    filters: &Filters,
    filter: Filter,
    gradient: &Buffer,
) {
    let plan = Plan::new(card, x.shape, grad.shape.width, filter.layer.window);
    let parts = card.blank(4 * plan.stretches() * plan.window.taps() * plan.outputs * x.shape.width);
    let threads = Threads { cubes: plan.stretches() * plan.cubes_in_stretch(), in_cube: plan.band.threads };
    let args = [Read(&x.buffer), Read(&grad.buffer), Write(&parts)];
    // `ldmatrix` transposes whole lines. Plain multiplies pick words out of them.
    if plan.tile.tensor_cores {
        card.launch(correlate::expand::<Line>, threads, &args, plan);
    } else {
        card.launch(correlate::expand::<u32>, threads, &args, plan);
    }
    filters.add_gradient(card, &parts, plan.stretches(), filter.forward, gradient);

    if let Some(first) = filter.bias {
        let sweep = Sweep::new(grad.shape, 2 * MULTIPROCESSORS);
        let threads = sweep.threads();
        let parts = card.blank(4 * threads.cubes * plan.outputs);
        card.launch(sum_channels::expand, threads, &[Read(&grad.buffer), Write(&parts)], sweep);
        filters.add_gradient(card, &parts, threads.cubes, first, gradient);
    }
}

/// This cube's tile down the outputs and across the inputs, and its plane of the window.
#[cube]
fn own_tile(#[comptime] plan: Plan) -> (usize, usize, usize) {
    let (down, across) = (comptime!(plan.tiles()[0]), comptime!(plan.tiles()[1]));
    (CUBE_POS / across % down, CUBE_POS % across, CUBE_POS / comptime!(down * across) % plan.window.planes)
}

/// Loads this thread's lines of the gradient from `row` on, and then of each band around those rows.
#[cube]
fn fetch_rows(
    ahead: &mut Array<Line>,
    x: &Array<Line>,
    grad: &Array<Line>,
    row: usize,
    #[comptime] plan: Plan,
) {
    let (tile_down, tile_across, plane) = own_tile(plan);
    #[unroll]
    for round in 0..comptime!(plan.gradient.rounds()) {
        ahead[round] = fetch(grad, row, tile_down * plan.gradient.lines, round, plan.gradient);
    }
    #[unroll]
    for band in 0..plan.window.side {
        let first = band_start(row, plane * plan.window.side + band, plan.window, plan.input);
        #[unroll]
        for round in 0..comptime!(plan.band.rounds()) {
            ahead[comptime!(plan.gradient.rounds() + band * plan.band.rounds() + round)] =
                fetch(x, first, tile_across * plan.band.lines, round, plan.band);
        }
    }
}

/// Puts those in shared memory, in the same order.
#[cube]
fn place_rows<T: CubePrimitive>(
    shared: &mut SharedMemory<T>,
    ahead: &Array<Line>,
    row: usize,
    #[comptime] plan: Plan,
) {
    let (_down, _across, plane) = own_tile(plan);
    #[unroll]
    for round in 0..comptime!(plan.gradient.rounds()) {
        place::<T>(shared, 0usize, ahead[round], row, round, plan.gradient);
    }
    #[unroll]
    for band in 0..plan.window.side {
        let first = band_start(row, plane * plan.window.side + band, plan.window, plan.input);
        let at = comptime!(plan.gradient.size() + band * plan.band.size());
        #[unroll]
        for round in 0..comptime!(plan.band.rounds()) {
            let fetched = ahead[comptime!(plan.gradient.rounds() + band * plan.band.rounds() + round)];
            place::<T>(shared, at, fetched, first, round, plan.band);
        }
    }
}

/// `parts` is a filter for each stretch. Shared memory is an array of `T`.
#[cube]
fn correlate<T: CubePrimitive>(
    x: &Array<Line>,
    grad: &Array<Line>,
    parts: &mut Array<f32>,
    #[comptime] plan: Plan,
) {
    let (tile, window, side) = (comptime!(plan.tile), comptime!(plan.window), comptime!(plan.window.side));
    let (tile_down, tile_across, plane) = own_tile(plan);
    let stretch = CUBE_POS / comptime!(plan.cubes_in_stretch());
    let (tap_y, tap_x) = (UNIT_POS as usize / WARP / side, UNIT_POS as usize / WARP % side);
    let (bands_at, band_size) = (comptime!(plan.gradient.size()), comptime!(plan.band.size()));

    let bytes = T::type_size();
    let mut shared =
        SharedMemory::<T>::new_aligned(comptime!((bands_at + side * band_size) * 16 / bytes), 16usize);
    let mut ahead = Array::<Line>::new(comptime!(plan.gradient.rounds() + side * plan.band.rounds()));
    let mut sums = zeros(tile);
    fetch_rows(&mut ahead, x, grad, stretch * plan.stretch, plan);
    for round in 0..comptime!(plan.stretch / plan.gradient.rows) {
        let row = stretch * plan.stretch + round * plan.gradient.rows;
        sync_cube();
        place_rows::<T>(&mut shared, &ahead, row, plan);
        sync_cube();
        fetch_rows(&mut ahead, x, grad, row + plan.gradient.rows, plan);
        #[unroll(tile.tensor_cores)]
        for step in 0..comptime!(plan.gradient.rows / 16) {
            let right = tap_y * band_size + (tap_x + 16 * step) * comptime!(plan.band.pitch()) + bands_at;
            multiply::<T>(&mut sums, &shared, step * comptime!(16 * plan.gradient.pitch()), right, tile);
        }
    }

    let (own_row, own_column) = corner();
    let band = (stretch * window.planes + plane) * side + tap_y;
    if stretch < comptime!(plan.stretches()) {
        #[unroll]
        for down in 0..comptime!(2 * tile.down) {
            let output = tile_down * comptime!(16 * tile.down) + own_row + comptime!(8 * down);
            let row = ((band * plan.outputs + output) * side + tap_x) * plan.input.width;
            #[unroll]
            for across in 0..comptime!(4 * tile.across) {
                let input = tile_across * comptime!(16 * tile.across)
                    + own_column
                    + comptime!(across / 2 * 8 + across % 2);
                parts[row + input] = sums[comptime!(4 * tile.across * down + across)];
            }
        }
    }
}

#[cube]
fn sum_channels(grad: &Array<Pair>, parts: &mut Array<Quad>, #[comptime] sweep: Sweep) {
    let (unit, quads) = (UNIT_POS as usize, comptime!(sweep.shape.quads()));
    let (first, end, step) = swept(sweep);
    let mut own = zero();
    for row in range_stepped(first, end, step) {
        own += load(grad, row * quads + unit % quads, sweep.shape.format);
    }
    let sum = across(own, quads);
    if unit < quads {
        parts[CUBE_POS * quads + unit] = sum;
    }
}
