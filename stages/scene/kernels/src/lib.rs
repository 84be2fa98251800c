//! The scene model's tensor operations, each with its own backward pass.
//!
//! An operation is a folder: what it means and a plain version in burn's own operations, and the tuned
//! code for each back end, which is tested against the plain one. Tuned code gives the same bits at any
//! thread count, since work is always cut, and partial sums always added, in one fixed way.
//!
//! On the CPU, images and volumes alike are `[batch, channel, depth, height, width]`; an image has depth 1.
//! A GPU has its own layout, and no tape: see the module `gpu`.

mod conv;
mod cpu;
#[cfg(feature = "gpu")]
pub mod gpu;
mod lift;
mod mix;
mod norm;
mod render;
mod resize;
mod squash;
mod tape;
#[cfg(test)]
mod testing;

pub use conv::Convolution;
pub use cpu::lanes::wide;
pub use cpu::math::{exp, sigmoid, softplus};
pub use lift::Lookup;
pub use render::{Grid, Ray, weigh};
pub use resize::enlarge;
pub use squash::Curve;

use burn::backend::Autodiff;
use burn::prelude::Backend;
use burn::tensor::Tensor;

/// A tensor whose gradient can be asked for.
pub type Tracked<B, const D: usize> = Tensor<Autodiff<B>, D>;

/// A back end that can run the scene model. What it does not tune falls to the plain version.
pub trait Kernels: Backend {
    /// How to open the GPU that runs the model in place of these operations, if there is one.
    #[cfg(feature = "gpu")]
    const CARD: Option<fn() -> gpu::Card> = None;

    /// A convolution 3 wide, padded with zeros, with no bias. `weight` is `[out, in, 1 or 3, 3, 3]`.
    fn conv(x: Tracked<Self, 5>, weight: Tracked<Self, 5>, how: Convolution<Self>) -> Tracked<Self, 5> {
        conv::plain(x, weight, how)
    }

    /// A convolution 1 wide. `weight` is `[out, in]`.
    fn mix(x: Tracked<Self, 5>, weight: Tracked<Self, 2>, bias: Tracked<Self, 1>) -> Tracked<Self, 5> {
        mix::plain(x, weight, bias)
    }

    /// Group norm in eight groups, plus `skip`, then SiLU.
    fn norm(
        x: Tracked<Self, 5>,
        scale: Tracked<Self, 1>,
        shift: Tracked<Self, 1>,
        skip: Option<Tracked<Self, 5>>,
    ) -> Tracked<Self, 5> {
        norm::plain(x, scale, shift, skip)
    }

    /// Linear interpolation to `size`, with samples at the centres of cells.
    fn resize(x: Tracked<Self, 5>, size: [usize; 3]) -> Tracked<Self, 5> {
        resize::plain(x, size)
    }

    /// Looks each voxel up in every view's map, and gives `[2 × channel, voxel]`: the weighted means
    /// over the views, then the variances.
    fn lift(maps: Tracked<Self, 5>, lookup: Lookup<Self>) -> Tracked<Self, 2> {
        lift::plain(maps, lookup)
    }

    /// Marches, samples and composites. `geometry` is `[4, d, h, w]` (density logit, normal), `colour`
    /// is `[3, d, h, w]` of its own size, and `rays` is a [`Ray`] a row. A row of the result is colour,
    /// depth, the weighted sum of normals, and visibility.
    fn render(
        geometry: Tracked<Self, 4>,
        colour: Tracked<Self, 4>,
        rays: Tensor<Self, 2>,
        samples: usize,
    ) -> Tracked<Self, 2> {
        render::plain(geometry, colour, rays, samples)
    }

    fn squash(x: Tracked<Self, 4>, curve: Curve) -> Tracked<Self, 4> {
        squash::plain(x, curve)
    }

    /// burn's own sum of a whole tensor depends on the thread count when large, and adds by float atomics on a GPU.
    fn mean(x: Tracked<Self, 1>) -> Tracked<Self, 1> {
        let count = x.dims()[0];
        let pieces = x.split(1 << 20, 0).into_iter().map(|piece| piece.sum_dim(0));
        pieces.reduce(|sum, piece| sum + piece).expect("no tensor here is empty") / count as f32
    }

    /// Whether convolutions may be asked for in bf16.
    fn has_bf16(_: &Self::Device) -> bool {
        false
    }

    /// In bytes.
    fn largest_tensor(_: &Self::Device) -> u64 {
        u64::MAX
    }
}
