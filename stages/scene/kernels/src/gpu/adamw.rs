//! AdamW with a clipped gradient, in one kernel after the gradient's norm. A thread owns a parameter.

use super::Arg::{Number, Read, Write};
use super::quad::{Quad, total};
use super::sum::{self, Term};
use super::{Buffer, Card, Format, Threads};
use cubecl::prelude::*;

const BETAS: [f64; 2] = [0.9, 0.999];

pub struct Parameters {
    pub values: Buffer,
    pub moments: [Buffer; 2],
    /// A sum of gradients, filled up with zeros to whole quads.
    pub gradient: Buffer,
}

pub struct Update {
    /// It counts from 1.
    pub number: u64,
    /// How many gradients are in the sum.
    pub gradients: usize,
    pub rate: f64,
    pub weight_decay: f64,
}

/// Updates by the mean of the gradients, with its norm clipped at 1, and clears their sum.
pub fn update(card: &Card, parameters: &Parameters, update: Update) {
    let Parameters { values, moments: [first, second], gradient } = parameters;
    let (squares, count) = (sum::measure(card, Term::Square, gradient, Format::F32), values.bytes() / 4);
    let corrections = BETAS.map(|beta| 1.0 - beta.powf(update.number as f64));
    let args = [
        Read(&squares),
        Write(gradient),
        Write(values),
        Write(first),
        Write(second),
        Number(update.gradients as f32),
        Number((1.0 - update.rate * update.weight_decay) as f32),
        Number((update.rate / corrections[0]) as f32),
        Number(corrections[1].sqrt() as f32),
    ];
    card.launch(descend::expand, Threads::each(count), &args, count);
}

#[cube]
#[allow(clippy::too_many_arguments)]
fn descend(
    squares: &Array<Quad>,
    gradient: &mut Array<f32>,
    values: &mut Array<f32>,
    first: &mut Array<f32>,
    second: &mut Array<f32>,
    gradients: f32,
    kept: f32,
    rate: f32,
    correction: f32,
    #[comptime] count: usize,
) {
    let index = ABSOLUTE_POS;
    if index < count {
        let norm = total(squares[0]).sqrt() / gradients;
        let own = gradient[index] / gradients * (1.0 / (norm + 1e-6)).min(1.0);
        let mean = first[index] * comptime!(BETAS[0] as f32) + own * comptime!((1.0 - BETAS[0]) as f32);
        let square =
            second[index] * comptime!(BETAS[1] as f32) + own * own * comptime!((1.0 - BETAS[1]) as f32);
        values[index] = values[index] * kept - mean / (square.sqrt() / correction + 1e-8) * rate;
        first[index] = mean;
        second[index] = square;
        gradient[index] = 0.0;
    }
}
