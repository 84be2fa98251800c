//! Linear interpolation, one axis at a time. burn has none in three dimensions.

pub(crate) mod cpu;
#[cfg(feature = "gpu")]
pub mod gpu;

pub use cpu::enlarge;

use crate::Tracked;
use burn::prelude::Backend;
use burn::tensor::{Tensor, TensorData};

/// For each of `to` cells, the two of `from` that it lies between, each with its weight.
pub(crate) fn taps(from: usize, to: usize) -> impl Iterator<Item = [(usize, f32); 2]> {
    (0..to).map(move |cell| {
        let place = ((cell as f32 + 0.5) * (from as f32 / to as f32) - 0.5).max(0.0);
        let low = (place as usize).min(from - 1);
        [(low, 1.0 - (place - low as f32)), ((low + 1).min(from - 1), place - low as f32)]
    })
}

pub(crate) fn plain<B: Backend>(x: Tracked<B, 5>, size: [usize; 3]) -> Tracked<B, 5> {
    (2..5).fold(x, |x, axis| {
        let (from, to) = (x.dims()[axis], size[axis - 2]);
        let mut matrix = vec![0.0f32; from * to];
        taps(from, to)
            .enumerate()
            .for_each(|(cell, pair)| pair.iter().for_each(|(low, weight)| matrix[low * to + cell] += weight));
        let matrix = Tensor::from_data(TensorData::new(matrix, [1, 1, 1, from, to]), &x.device());
        x.swap_dims(axis, 4).matmul(matrix).swap_dims(axis, 4)
    })
}

#[cfg(test)]
mod tests {
    use crate::testing::check;

    #[test]
    fn doubling_takes_quarters_and_holds_the_edges() {
        assert_eq!(super::enlarge(&[0.0, 4.0], [1, 1, 2], [1, 1, 4]), [0.0, 1.0, 3.0, 4.0]);
    }

    #[test]
    fn the_cpu_agrees_with_the_plain_version() {
        for (shape, size) in [([1, 3, 4, 3, 5], [8, 6, 10]), ([2, 2, 1, 4, 5], [1, 7, 10])] {
            check(
                &[shape.iter().product()],
                |given| super::cpu::resize(given[0].clone().reshape(shape), size),
                |given| super::plain(given[0].clone().reshape(shape), size),
            );
        }
    }
}
