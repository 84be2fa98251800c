//! The volume renderer.

pub(crate) mod cpu;
#[cfg(feature = "gpu")]
pub mod gpu;
mod grid;
mod march;

pub use grid::Grid;
pub use march::weigh;

use crate::Tracked;
use burn::prelude::Backend;
use burn::tensor::activation::softplus;
use burn::tensor::{Int, Tensor};
use bytemuck::{Pod, Zeroable};

/// A ray, in coordinates that make the grids' box the unit cube. Distances along it stay in metres.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Ray {
    /// x, y, z.
    pub origin: [f32; 3],
    /// Where it enters the box.
    pub near: f32,
    pub direction: [f32; 3],
    /// How far it runs inside: 0 if it misses.
    pub span: f32,
}

impl Ray {
    /// How far along it a sample lies: at the middle of its stretch.
    #[inline(always)]
    pub fn distance(&self, sample: usize, samples: usize) -> f32 {
        self.near + self.span / samples as f32 * (sample as i32 as f32 + 0.5)
    }
}

pub(crate) fn plain<B: Backend>(
    geometry: Tracked<B, 4>,
    colour: Tracked<B, 4>,
    rays: Tensor<B, 2>,
    samples: usize,
) -> Tracked<B, 2> {
    let (count, device) = (rays.dims()[0], rays.device());
    let column = |index| Tracked::<B, 2>::from_inner(rays.clone().narrow(1, index, 1));
    let step = column(7) / samples as f32;
    let t = column(3)
        + step.clone() * (Tensor::<_, 1, Int>::arange(0..samples as i64, &device).float() + 0.5).unsqueeze();
    let points =
        [0, 1, 2].map(|axis| (column(axis) + column(4 + axis) * t.clone()).reshape([1, count * samples]));
    // Trilinear, and zero outside.
    let sample = |grid: Tracked<B, 4>| {
        let [channels, d, h, w] = grid.dims();
        let corner = |corner: usize| {
            let (mut index, mut share) = (points[0].zeros_like(), points[0].ones_like());
            for (axis, size) in [(2, d as f32), (1, h as f32), (0, w as f32)] {
                let place = points[axis].clone() * size - 0.5;
                let cell = place.clone().floor() + (corner >> axis & 1) as f32;
                let held = cell.clone().clamp(0.0, size - 1.0);
                share = share * (1.0 - (place - cell.clone()).abs()) * cell.equal(held.clone()).float();
                index = index * size + held;
            }
            grid.clone().reshape([channels, d * h * w]).select(1, index.int().reshape([count * samples]))
                * share
        };
        (1..8).fold(corner(0), |sum, next| sum + corner(next)).reshape([channels, count, samples])
    };
    let geometry = sample(geometry);
    let thickness = softplus(geometry.clone().narrow(0, 0, 1).reshape([count, samples]), 1.0) * step;
    let weight: Tracked<B, 2> =
        (1.0 - thickness.clone().neg().exp()) * (thickness.clone() - thickness.cumsum(1)).exp();
    let values = Tensor::cat(
        vec![sample(colour), t.clone().unsqueeze(), geometry.narrow(0, 1, 3), t.ones_like().unsqueeze()],
        0,
    );
    (values * weight.unsqueeze()).sum_dim(2).reshape([8, count]).transpose()
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::testing::{check, random};

    /// Some leave the cube, and some have no length.
    pub fn rays<B: Backend>(count: usize) -> Tensor<B, 2> {
        let parts = [
            random([count, 3], 5) * 0.5 + 0.5,
            random([count, 1], 6).abs() * 0.2,
            random([count, 3], 7) * 0.3,
        ];
        Tensor::cat(
            parts.into_iter().chain([(random([count, 1], 8) * 2.0 + 1.5).clamp_min(0.0)]).collect(),
            1,
        )
    }

    #[test]
    fn the_cpu_agrees_with_the_plain_version() {
        let (geometry, colour) = ([4, 5, 4, 6], [3, 10, 8, 12]);
        check(
            &[geometry.iter().product(), colour.iter().product()],
            |given| {
                cpu::render(
                    given[0].clone().reshape(geometry) * 3.0,
                    given[1].clone().reshape(colour),
                    rays(3100),
                    19,
                )
            },
            |given| {
                plain(
                    given[0].clone().reshape(geometry) * 3.0,
                    given[1].clone().reshape(colour),
                    rays(3100),
                    19,
                )
            },
        );
    }
}
