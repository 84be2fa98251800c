//! From a head's output to a field: the evidence, which the head may change by less the surer it is. A thread
//! owns a voxel.
//!
//! A head's channels, and a field's quads, are red, green, blue and the density logit.

use super::Arg::{Number, Read, Write};
use super::quad::{Pair, Quad, quad, sigmoid, sign, store, times, total, with_last, zero};
use super::sum::{self, deposit};
use super::volume::row_of_voxel;
use super::{Buffer, Card, Format, Shape, Threads, Volume};
use cubecl::prelude::*;

/// The weight in the loss of how much a head changed where the evidence was sure.
const REWRITE: f32 = 1e-3;

/// Which part of a field the loss reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Head {
    Density,
    Colour,
}

pub struct Gate {
    pub head: Head,
    /// In f32.
    pub output: Volume,
    /// For each voxel, the base colour and the confidence.
    pub base: Buffer,
    /// How far full confidence closes the gate.
    pub closed: f32,
}

impl Gate {
    /// The field. The cost of the changes is added to `loss`.
    pub fn forward(&self, card: &Card, loss: &Buffer) -> Buffer {
        let threads = Threads::each(self.output.shape.voxels());
        let (field, parts) = (card.blank(self.base.bytes()), sum::parts(card, threads));
        let args =
            [Read(&self.output.buffer), Read(&self.base), Write(&field), Write(&parts), Number(self.closed)];
        card.launch(apply_gate::expand, threads, &args, (self.head, self.output.shape));
        sum::add(card, &parts, loss);
        field
    }

    /// The gradient of the head's output, from that of the field and the cost.
    pub fn backward(&self, card: &Card, field: &Buffer, grad: &Buffer, format: Format) -> Volume {
        let of_output = Volume::zeros(card, self.output.shape.with_format(format));
        let args = [
            Read(&self.output.buffer),
            Read(&self.base),
            Read(field),
            Read(grad),
            Write(&of_output.buffer),
            Number(self.closed),
        ];
        card.launch(
            through_gate::expand,
            Threads::each(of_output.shape.voxels()),
            &args,
            (self.head, of_output.shape),
        );
        of_output
    }
}

/// What a change of 1 to each channel costs, where the evidence is sure.
#[cube]
fn price(#[comptime] head: Head, #[comptime] shape: Shape) -> Quad {
    let each = comptime!(REWRITE / shape.voxels() as f32);
    if comptime!(head == Head::Density) {
        with_last(zero(), each)
    } else {
        with_last(Quad::new(comptime!(each / 3.0)), 0.0)
    }
}

#[cube]
fn apply_gate(
    output: &Array<Quad>,
    base: &Array<Quad>,
    field: &mut Array<Quad>,
    parts: &mut Array<Quad>,
    closed: f32,
    #[comptime] how: (Head, Shape),
) {
    let (head, shape) = (comptime!(how.0), comptime!(how.1));
    let mut cost = 0.0f32;
    if ABSOLUTE_POS < comptime!(shape.voxels()) {
        let (evidence, raw) =
            (base[ABSOLUTE_POS], output[row_of_voxel(ABSOLUTE_POS, shape) * comptime!(shape.quads())]);
        let (confidence, change) = (evidence[3], times(raw.tanh(), 4.0));
        let shift = times(change, 1.0 - closed * confidence);
        let share = evidence.max(Quad::new(1e-4f32)).min(Quad::new(0.9999f32));
        let colour = sigmoid((share / (Quad::new(1.0f32) - share)).ln() + shift);
        field[ABSOLUTE_POS] = with_last(colour, 4.0 * confidence - 2.0 + shift[3]);
        cost = confidence * total(change.abs() * price(head, shape));
    }
    deposit(parts, with_last(zero(), cost));
}

#[cube]
fn through_gate(
    output: &Array<Quad>,
    base: &Array<Quad>,
    field: &Array<Quad>,
    grad: &Array<Quad>,
    of_output: &mut Array<Pair>,
    closed: f32,
    #[comptime] how: (Head, Shape),
) {
    let (head, shape) = (comptime!(how.0), comptime!(how.1));
    if ABSOLUTE_POS < comptime!(shape.voxels()) {
        let index = row_of_voxel(ABSOLUTE_POS, shape) * comptime!(shape.quads());
        let (evidence, raw, colour, one) =
            (base[ABSOLUTE_POS], output[index], field[ABSOLUTE_POS], Quad::new(1.0f32));
        let of_shift = grad[ABSOLUTE_POS] * with_last(colour * (one - colour), 1.0);
        let signs = quad(sign(raw[0]), sign(raw[1]), sign(raw[2]), sign(raw[3]));
        let of_change =
            times(of_shift, 1.0 - closed * evidence[3]) + times(signs * price(head, shape), evidence[3]);
        store(of_output, index, times(of_change * (one - raw.tanh() * raw.tanh()), 4.0), shape.format);
    }
}
