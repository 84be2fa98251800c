//! The forward pass, and with flipped weights the inputs' gradient.
//!
//! A cube owns a run of rows and some of the outputs, and each of its warps a quarter of those rows. For each
//! band it stages the rows once, and multiplies them at each of the band's shifts.

use super::filter::{Filters, Window, band_start, look_up};
use super::patch::{Patch, fetch, place};
use super::tile::{Tile, WARP, blocks, corner, multiply, zeros};
use super::{MULTIPROCESSORS, lines};
use crate::gpu::Arg::{Index, Read, Write};
use crate::gpu::quad::{Line, high, low, pack};
use crate::gpu::volume::is_voxel;
use crate::gpu::{Card, Format, Shape, Threads, Volume};
use cubecl::prelude::*;

const WARPS: usize = 4;
/// More shared memory than this would leave room for too few cubes on a multiprocessor.
const MOST_SHARED: usize = 48 << 10;

/// What the product is added to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Onto {
    Nothing,
    /// It begins here in the table.
    Bias(usize),
    /// What the output already holds.
    Output,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Plan {
    output: Shape,
    window: Window,
    rows: Patch,
    weights: Patch,
    tile: Tile,
    onto: Onto,
}

impl Plan {
    fn new(card: &Card, input: Shape, output: Shape, window: Window, onto: Onto) -> Self {
        let (across, source_pitch) = (blocks(output.width), lines(input.width, input.format));
        let tall_cubes = input.rows().div_ceil(WARPS * 64) * output.width / (16 * across);
        let down = if tall_cubes >= 2 * MULTIPROCESSORS { 4 } else { 2 };
        let staging = |lines: usize| {
            let patch =
                |rows, source_rows| Patch { rows, lines, source_rows, source_pitch, threads: WARPS * WARP };
            let rows = patch(WARPS * 16 * down + window.side - 1, input.rows());
            let tile = Tile {
                down,
                across,
                pitches: [rows.pitch(), window.side * rows.pitch()],
                transposed: false,
                format: input.format,
                tensor_cores: input.format == Format::Bf16 && card.has_bf16(),
            };
            let weights = patch(16 * across * window.side, window.taps() * output.width);
            Self { output, window, rows, weights, tile, onto }
        };
        let fits = |plan: &Self| {
            source_pitch % plan.rows.lines == 0 && 16 * plan.shared() <= card.shared_bytes().min(MOST_SHARED)
        };
        [6, 4].into_iter().map(staging).find(fits).unwrap_or_else(|| staging(2))
    }

    /// In lines.
    fn shared(self) -> usize {
        self.rows.size() + self.weights.size()
    }

    /// The cubes that share a run of rows.
    fn columns(self) -> usize {
        self.output.width / (16 * self.tile.across)
    }
}

/// The weights begin at `first` in the table.
pub(super) fn run(
    card: &Card,
    x: &Volume,
    filters: &Filters,
    first: usize,
    window: Window,
    onto: Onto,
    y: &Volume,
) {
    assert_eq!(x.shape.format, filters.format);
    let plan = Plan::new(card, x.shape, y.shape, window, onto);
    let cubes = y.shape.rows().div_ceil(WARPS * 16 * plan.tile.down) * plan.columns();
    let args = [
        Read(&x.buffer),
        Read(&filters.weights),
        Read(&filters.table),
        Read(&filters.parameters),
        Write(&y.buffer),
        Index(lines(first, x.shape.format)),
    ];
    card.launch(convolve::expand, Threads { cubes, in_cube: WARPS * WARP }, &args, plan);
}

#[cube]
fn convolve(
    x: &Array<Line>,
    weights: &Array<Line>,
    table: &Array<u32>,
    parameters: &Array<f32>,
    y: &mut Array<u32>,
    first_weight: u32,
    #[comptime] plan: Plan,
) {
    let (tile, window, output) = (comptime!(plan.tile), comptime!(plan.window), comptime!(plan.output));
    let (lines, pitch) = (comptime!(plan.rows.lines), comptime!(plan.rows.pitch()));
    let (chunks, weights_at) = (comptime!(plan.rows.source_pitch / lines), comptime!(plan.rows.size()));
    let first_row = CUBE_POS / comptime!(plan.columns()) * comptime!(WARPS * 16 * tile.down);
    let first_output = CUBE_POS % comptime!(plan.columns()) * comptime!(16 * tile.across);
    let warp_row = UNIT_POS as usize / WARP * comptime!(16 * tile.down);

    let mut shared = SharedMemory::<Line>::new_aligned(comptime!(plan.shared()), 16usize);
    let mut sums = zeros(tile);
    for round in 0..comptime!(window.bands() * chunks) {
        let (band, line) = (round / chunks, round % chunks * lines);
        let (row, weight_row) =
            (band_start(first_row, band, window, output), (band * output.width + first_output) * window.side);
        let weight_line = first_weight as usize + line;
        sync_cube();
        stage(&mut shared, 0usize, x, row, line, plan.rows, tile.tensor_cores);
        stage(&mut shared, weights_at, weights, weight_row, weight_line, plan.weights, tile.tensor_cores);
        sync_cube();
        #[unroll(tile.tensor_cores)]
        for step in 0..comptime!(window.side * lines / 2) {
            let shift = 2 * step / lines * pitch + 2 * step % lines;
            multiply::<Line>(&mut sums, &shared, warp_row * pitch + shift, shift + weights_at, tile);
        }
    }

    let (own_row, own_column) = corner();
    #[unroll]
    for down in 0..comptime!(2 * tile.down) {
        let row = first_row + warp_row + own_row + comptime!(8 * down);
        if row < comptime!(output.rows()) {
            #[unroll]
            for across in 0..comptime!(2 * tile.across) {
                let column = first_output + own_column + comptime!(8 * across);
                let at = comptime!(4 * tile.across * down + 2 * across);
                put(y, table, parameters, row, column, sums[at], sums[comptime!(at + 1)], plan);
            }
        }
    }
}

/// Copies a patch to `shared` from its line `at` on. Unrolled, a thread's loads are all under way at once.
#[cube]
fn stage(
    shared: &mut SharedMemory<Line>,
    at: usize,
    source: &Array<Line>,
    row: usize,
    line: usize,
    #[comptime] patch: Patch,
    #[comptime] unrolled: bool,
) {
    #[unroll(unrolled)]
    for round in 0..comptime!(patch.rounds()) {
        place::<Line>(shared, at, fetch(source, row, line, round, patch), row, round, patch);
    }
}

/// Writes two neighbouring outputs.
#[cube]
#[allow(clippy::too_many_arguments)]
fn put(
    y: &mut Array<u32>,
    table: &Array<u32>,
    parameters: &Array<f32>,
    row: usize,
    column: usize,
    first: f32,
    second: f32,
    #[comptime] plan: Plan,
) {
    let (output, packed) = (comptime!(plan.output), comptime!(plan.output.format == Format::Bf16));
    let pair = row * comptime!(output.width / 2) + column / 2;
    let mut even = 0.0f32;
    let mut odd = 0.0f32;
    if comptime!(matches!(plan.onto, Onto::Bias(_))) {
        let bias = column + comptime!(if let Onto::Bias(first) = plan.onto { first } else { 0 });
        even = look_up(parameters, table[bias]);
        odd = look_up(parameters, table[bias + 1]);
    } else if comptime!(plan.onto == Onto::Output && packed) {
        even = low(y[pair]);
        odd = high(y[pair]);
    } else if comptime!(plan.onto == Onto::Output) {
        even = f32::reinterpret(y[2 * pair]);
        odd = f32::reinterpret(y[2 * pair + 1]);
    }
    let kept = is_voxel(row, output);
    even = select(kept, even + first, 0.0);
    odd = select(kept, odd + second, 0.0);
    if packed {
        y[pair] = pack(even, odd);
    } else {
        y[2 * pair] = u32::reinterpret(even);
        y[2 * pair + 1] = u32::reinterpret(odd);
    }
}
