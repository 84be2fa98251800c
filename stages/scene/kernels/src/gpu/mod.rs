//! The operations of a step on a GPU, each with its backward pass. No kernel adds floats by atomics, and none
//! is chosen by timing, so a device gives the same bits on every run.
//!
//! Sizes are compiled into each kernel, since a model has few shapes.

// Kernels index their arrays, and are written in the part of Rust that CubeCL translates.
#![allow(clippy::needless_range_loop, clippy::manual_clamp, clippy::manual_is_multiple_of)]

pub mod adamw;
mod card;
pub mod evidence;
pub(crate) mod fixed;
pub mod gates;
mod kernel;
pub mod loss;
mod open;
pub(crate) mod quad;
pub(crate) mod sum;
pub mod surface;
pub mod targets;
#[cfg(test)]
mod tests;
pub(crate) mod volume;

pub use crate::conv::gpu as conv;
pub use crate::lift::gpu as lift;
pub use crate::norm::gpu as norm;
pub use crate::render::gpu as render;
pub use crate::resize::gpu as resize;
pub use card::{Buffer, Card, Usage};
pub use open::*;
pub use volume::{Format, Shape, Volume};

pub(crate) use card::{CUBE, Threads};
pub(crate) use kernel::Arg;

/// Names a runtime as a back end. Its tensors are not used: a step runs on its [`Card`].
pub type Gpu<R> = burn_cubecl::CubeBackend<R, f32, i32, u32>;

impl<R: burn_cubecl::CubeRuntime> crate::Kernels for Gpu<R> {
    const CARD: Option<fn() -> Card> = Some(Card::open::<R>);

    fn has_bf16(_: &Self::Device) -> bool {
        Card::open::<R>().has_bf16()
    }

    fn largest_tensor(_: &Self::Device) -> u64 {
        Card::open::<R>().largest_tensor()
    }
}
