//! The weights of every convolution, in the order and format that the kernels read.
//!
//! A filter is `[band, output, tap along x, input]`. A table says which parameter each of its numbers is. One
//! launch fills all filters through that table, and gradients go back to the parameters through it.

use crate::gpu::Arg::{Index, Read, Write};
use crate::gpu::quad::{Line, Pair, quad, store};
use crate::gpu::volume::width;
use crate::gpu::{Buffer, Card, Format, Shape, Threads};
use cubecl::prelude::*;

/// In the table, a number that is always zero.
const NOTHING: u32 = u32::MAX;

/// The voxels that an output depends on. A band is those of one line, which lie in neighbouring rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    pub(super) planes: usize,
    pub(super) side: usize,
}

impl Window {
    pub const POINT: Self = Self { planes: 1, side: 1 };
    pub const SQUARE: Self = Self { planes: 1, side: 3 };
    pub const CUBE: Self = Self { planes: 3, side: 3 };

    pub(super) fn bands(self) -> usize {
        self.planes * self.side
    }

    pub fn taps(self) -> usize {
        self.bands() * self.side
    }
}

/// The first row of one band of the window around `row`. It wraps below 0.
#[cube]
pub(super) fn band_start(
    row: usize,
    band: usize,
    #[comptime] window: Window,
    #[comptime] shape: Shape,
) -> usize {
    let (plane, line) = (comptime!(shape.plane()), comptime!(shape.line()));
    let middle = comptime!(window.planes / 2 * plane + window.side / 2 * (line + 1));
    row + band / window.side * plane + band % window.side * line - middle
}

/// What a convolution is.
#[derive(Clone, Copy)]
pub struct Layer {
    pub window: Window,
    pub inputs: usize,
    /// How many of the first inputs need a gradient.
    pub learned: usize,
    pub outputs: usize,
}

/// Where a convolution's numbers begin in the table.
#[derive(Clone, Copy)]
pub struct Filter {
    pub(super) layer: Layer,
    pub(super) forward: usize,
    /// With the taps reversed, and inputs and outputs exchanged.
    pub(super) flipped: usize,
    pub(super) bias: Option<usize>,
}

#[derive(Default)]
pub struct Table(Vec<u32>);

impl Table {
    /// `parameter` is the index of the weight of an output, an input and a tap. With none, that weight is zero.
    pub fn add(&mut self, layer: Layer, parameter: impl Fn(usize, usize, usize) -> Option<usize>) -> Filter {
        let Layer { window, inputs, learned, outputs } = layer;
        let forward = self.extend(window, outputs, inputs, &parameter);
        let flipped = self.extend(window, learned, outputs, &|input, output, tap| {
            parameter(output, input, window.taps() - 1 - tap)
        });
        Filter { layer, forward, flipped, bias: None }
    }

    /// `parameter` is the index of an output's bias.
    pub fn add_bias(&mut self, filter: Filter, parameter: impl Fn(usize) -> usize) -> Filter {
        let (first, outputs) = (self.0.len(), filter.layer.outputs);
        self.0.extend((0..outputs).map(|output| parameter(output) as u32));
        self.0.resize(first + width(outputs), NOTHING);
        Filter { bias: Some(first), ..filter }
    }

    fn extend(
        &mut self,
        window: Window,
        outputs: usize,
        inputs: usize,
        parameter: &dyn Fn(usize, usize, usize) -> Option<usize>,
    ) -> usize {
        let (first, side) = (self.0.len(), window.side);
        self.0.resize(first + window.taps() * width(outputs) * width(inputs), NOTHING);
        for (index, row) in self.0[first..].chunks_mut(width(inputs)).enumerate() {
            let (band, output) = (index / side / width(outputs), index / side % width(outputs));
            if output < outputs {
                for (input, entry) in row[..inputs].iter_mut().enumerate() {
                    *entry =
                        parameter(output, input, band * side + index % side).map_or(NOTHING, |at| at as u32);
                }
            }
        }
        first
    }
}

pub struct Filters {
    pub(super) table: Buffer,
    pub(super) weights: Buffer,
    /// Biases are read from here, as f32.
    pub(super) parameters: Buffer,
    pub(super) format: Format,
}

impl Filters {
    pub fn new(card: &Card, table: &Table, parameters: &Buffer, format: Format) -> Self {
        let weights = card.blank(table.0.len() * format.bytes());
        let filters = Self { table: card.upload(&table.0), weights, parameters: parameters.clone(), format };
        filters.refresh(card);
        filters
    }

    /// To be called when the parameters have changed.
    pub fn refresh(&self, card: &Card) {
        let args = [Read(&self.table), Read(&self.parameters), Write(&self.weights)];
        card.launch(fill::expand, Threads::each(self.table.bytes() / 16), &args, self.format);
    }

    /// `parts` is that many arrays, each laid out as the table is from `first` on. Adds their sum to `gradient`.
    pub(super) fn add_gradient(
        &self,
        card: &Card,
        parts: &Buffer,
        count: usize,
        first: usize,
        gradient: &Buffer,
    ) {
        let length = parts.bytes() / 4 / count;
        let args = [Read(parts), Read(&self.table), Write(gradient), Index(first)];
        card.launch(add_parts::expand, Threads::each(length), &args, [count, length]);
    }
}

#[cube]
pub(super) fn look_up(parameters: &Array<f32>, entry: u32) -> f32 {
    let exists = entry != NOTHING;
    select(exists, parameters[select(exists, entry, 0u32) as usize], 0.0)
}

#[cube]
fn fill(table: &Array<Line>, parameters: &Array<f32>, weights: &mut Array<Pair>, #[comptime] format: Format) {
    if ABSOLUTE_POS < table.len() {
        let entries = table[ABSOLUTE_POS];
        let values = quad(
            look_up(parameters, entries[0]),
            look_up(parameters, entries[1]),
            look_up(parameters, entries[2]),
            look_up(parameters, entries[3]),
        );
        store(weights, ABSOLUTE_POS, values, format);
    }
}

/// A thread owns one weight. `size` is the number of parts, and the length of each.
#[cube]
fn add_parts(
    parts: &Array<f32>,
    table: &Array<u32>,
    gradient: &mut Array<f32>,
    first: u32,
    #[comptime] size: [usize; 2],
) {
    let (count, length) = (comptime!(size[0]), comptime!(size[1]));
    if ABSOLUTE_POS < length {
        let entry = table[first as usize + ABSOLUTE_POS];
        if entry != NOTHING {
            let mut sum = 0.0f32;
            for part in 0..count {
                sum += parts[part * length + ABSOLUTE_POS];
            }
            gradient[entry as usize] += sum;
        }
    }
}
