//! Lifting the views' feature maps into the voxel grid.

pub(crate) mod cpu;
#[cfg(feature = "gpu")]
pub mod gpu;

use crate::Tracked;
use burn::prelude::Backend;
use burn::tensor::Tensor;

/// `[view, voxel, 3]`: where the voxel falls in the view, across and down from 0 at the first pixel's
/// centre to 1 at the last's, and the view's weight. A voxel's weights sum to 1, or are all 0.
pub type Lookup<B> = Tensor<B, 3>;

pub(crate) fn plain<B: Backend>(maps: Tracked<B, 5>, lookup: Lookup<B>) -> Tracked<B, 2> {
    let ([views, channels, _, h, w], [_, voxels, _]) = (maps.dims(), lookup.dims());
    let column =
        |index| Tracked::<B, 3>::from_inner(lookup.clone().narrow(2, index, 1).reshape([views, 1, voxels]));
    let (x, y, weight, maps) = (
        column(0) * (w - 1) as f32,
        column(1) * (h - 1) as f32,
        column(2),
        maps.reshape([views, channels, h * w]),
    );
    let corner = |corner: usize| -> Tracked<B, 3> {
        let (cx, cy) = (x.clone().floor() + (corner % 2) as f32, y.clone().floor() + (corner / 2) as f32);
        let share = (1.0 - (x.clone() - cx.clone()).abs()) * (1.0 - (y.clone() - cy.clone()).abs());
        let index = (cy.clamp_max((h - 1) as f32) * w as f32 + cx.clamp_max((w - 1) as f32)).int();
        maps.clone().gather(2, index.expand([views, channels, voxels])) * share
    };
    let features = corner(0) + corner(1) + corner(2) + corner(3);
    let mean = (features.clone() * weight.clone()).sum_dim(0);
    let centred = features - mean.clone();
    Tensor::cat(vec![mean, (centred.clone() * centred * weight).sum_dim(0)], 1)
        .reshape([2 * channels, voxels])
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::testing::{check, random};

    pub fn lookup<B: Backend>() -> Lookup<B> {
        let weight = random::<B, 3>([4, 500, 1], 8).clamp_min(0.0);
        let place = (random([4, 500, 2], 7) + 0.5).clamp(0.0, 1.0);
        Tensor::cat(vec![place, weight.clone() / weight.sum_dim(0).clamp_min(1e-9)], 2)
    }

    #[test]
    fn the_cpu_agrees_with_the_plain_version() {
        let shape = [4, 3, 1, 6, 7];
        check(
            &[shape.iter().product()],
            |given| cpu::lift(given[0].clone().reshape(shape), lookup()),
            |given| plain(given[0].clone().reshape(shape), lookup()),
        );
    }
}
