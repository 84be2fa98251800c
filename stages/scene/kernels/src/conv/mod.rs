//! Convolutions 3 wide, of images and of volumes.

pub(crate) mod cpu;
#[cfg(feature = "gpu")]
pub mod gpu;
mod tile;

use crate::Tracked;
use burn::prelude::Backend;
use burn::tensor::Tensor;
use burn::tensor::module::conv3d;
use burn::tensor::ops::ConvOptions;

#[derive(Clone)]
pub struct Convolution<B: Backend> {
    /// More input channels, after those of `x`, which need no gradient.
    pub constant: Option<Tensor<B, 5>>,
    /// Along height and width.
    pub stride: usize,
    /// Whether to round the inputs to bf16, on a device that has it.
    pub bf16: bool,
}

pub(crate) fn plain<B: Backend>(
    x: Tracked<B, 5>,
    weight: Tracked<B, 5>,
    how: Convolution<B>,
) -> Tracked<B, 5> {
    let x = Tensor::cat([x].into_iter().chain(how.constant.map(Tensor::from_inner)).collect(), 1);
    let options = ConvOptions::new([1, how.stride, how.stride], [weight.dims()[2] / 2, 1, 1], [1; 3], 1);
    conv3d(x, weight, None, options)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{check, random};

    #[test]
    fn the_cpu_agrees_with_the_plain_version() {
        // Channels that fill no tile, several slabs a plane, and odd sizes under a stride.
        for (shape, more, outputs, depth, stride) in
            [([1, 11, 3, 40, 37], 2, 9, 3, 1), ([2, 3, 1, 9, 12], 0, 8, 1, 2), ([1, 8, 1, 1, 1], 0, 16, 3, 1)]
        {
            let [batch, channels, d, h, w] = shape;
            let kernel = [outputs, channels + more, depth, 3, 3];
            let how = Convolution {
                constant: (more > 0).then(|| random([batch, more, d, h, w], 9)),
                stride,
                bf16: false,
            };
            check(
                &[shape.iter().product(), kernel.iter().product()],
                |given| {
                    cpu::conv(given[0].clone().reshape(shape), given[1].clone().reshape(kernel), how.clone())
                },
                |given| plain(given[0].clone().reshape(shape), given[1].clone().reshape(kernel), how.clone()),
            );
        }
    }
}
