//! Four numbers at a time, and how they lie in memory.
//!
//! bf16 is packed and rounded by integer arithmetic, so a device with no such type runs the same code.

use super::Format;
use cubecl::prelude::*;

pub(crate) type Quad = Vector<f32, Const<4>>;
/// A quad of bf16, or half of one of f32.
pub(crate) type Pair = Vector<u32, Const<2>>;
/// Sixteen bytes: the most that a thread loads at once.
pub(crate) type Line = Vector<u32, Const<4>>;

/// Assign to all of a vector's numbers, as here, or to none. For Vulkan, CubeCL merges any four such assignments
/// to a variable, and it uses one variable for several vectors.
#[cube]
pub(crate) fn quad(x: f32, y: f32, z: f32, w: f32) -> Quad {
    let mut all = Quad::empty();
    all[0] = x;
    all[1] = y;
    all[2] = z;
    all[3] = w;
    all
}

#[cube]
pub(crate) fn zero() -> Quad {
    Quad::new(0.0f32)
}

/// The first three of `front`, and `last`.
#[cube]
pub(crate) fn with_last(front: Quad, last: f32) -> Quad {
    quad(front[0], front[1], front[2], last)
}

/// `all[index]`, which CUDA would take through memory.
#[cube]
pub(crate) fn pick(all: Quad, index: usize) -> f32 {
    select(index < 2, select(index == 0, all[0], all[1]), select(index == 2, all[2], all[3]))
}

#[cube]
pub(crate) fn times(all: Quad, factor: f32) -> Quad {
    all * Quad::new(factor)
}

#[cube]
pub(crate) fn total(all: Quad) -> f32 {
    all[0] + all[1] + all[2] + all[3]
}

#[cube]
pub(crate) fn sigmoid(x: Quad) -> Quad {
    Quad::new(1.0f32) / (Quad::new(1.0f32) + (zero() - x).exp())
}

#[cube]
pub(crate) fn softplus(x: f32) -> f32 {
    x.max(0.0) + (1.0 + (-x.abs()).exp()).ln()
}

/// The slope of `abs`, which is 0 at 0.
#[cube]
pub(crate) fn sign(x: f32) -> f32 {
    f32::cast_from(x > 0.0) - f32::cast_from(x < 0.0)
}

/// The matrix whose columns begin at `first`, times the first three of `vector`.
#[cube]
pub(crate) fn transform(columns: &Array<Quad>, first: usize, vector: Quad) -> Quad {
    times(columns[first], vector[0])
        + times(columns[first + 1], vector[1])
        + times(columns[first + 2], vector[2])
}

/// The three low bytes of a pixel, from 0 to 255.
#[cube]
pub(crate) fn colour(pixel: u32) -> Quad {
    quad(
        f32::cast_from(pixel & 255),
        f32::cast_from((pixel >> 8) & 255),
        f32::cast_from((pixel >> 16) & 255),
        0.0,
    )
}

/// To the nearest bf16, with ties to even. A NaN stays one.
#[cube]
fn narrow(value: f32) -> u32 {
    let bits = u32::reinterpret(value);
    select((bits & 0x7fff_ffff) > 0x7f80_0000, 0x7fc0u32, (bits + 0x7fff + ((bits >> 16) & 1)) >> 16)
}

#[cube]
pub(crate) fn pack(low: f32, high: f32) -> u32 {
    narrow(low) | (narrow(high) << 16)
}

#[cube]
pub(crate) fn low(word: u32) -> f32 {
    f32::reinterpret(word << 16)
}

#[cube]
pub(crate) fn high(word: u32) -> f32 {
    f32::reinterpret((word >> 16) << 16)
}

#[cube]
fn pair(first: u32, second: u32) -> Pair {
    let mut both = Pair::empty();
    both[0] = first;
    both[1] = second;
    both
}

/// `index` counts quads.
#[cube]
pub(crate) fn load(buffer: &Array<Pair>, index: usize, #[comptime] format: Format) -> Quad {
    if comptime!(format == Format::Bf16) {
        let words = buffer[index];
        quad(low(words[0]), high(words[0]), low(words[1]), high(words[1]))
    } else {
        let (front, back) = (buffer[2 * index], buffer[2 * index + 1]);
        quad(
            f32::reinterpret(front[0]),
            f32::reinterpret(front[1]),
            f32::reinterpret(back[0]),
            f32::reinterpret(back[1]),
        )
    }
}

/// `index` counts numbers.
#[cube]
pub(crate) fn load_one(buffer: &Array<Pair>, index: usize, #[comptime] format: Format) -> f32 {
    pick(load(buffer, index / 4, format), index % 4)
}

#[cube]
pub(crate) fn store(buffer: &mut Array<Pair>, index: usize, value: Quad, #[comptime] format: Format) {
    if comptime!(format == Format::Bf16) {
        buffer[index] = pair(pack(value[0], value[1]), pack(value[2], value[3]));
    } else {
        buffer[2 * index] = pair(u32::reinterpret(value[0]), u32::reinterpret(value[1]));
        buffer[2 * index + 1] = pair(u32::reinterpret(value[2]), u32::reinterpret(value[3]));
    }
}
