//! Convolutions 1 wide.

pub(crate) mod cpu;

use crate::Tracked;
use burn::prelude::Backend;
use burn::tensor::module::conv3d;
use burn::tensor::ops::ConvOptions;

pub(crate) fn plain<B: Backend>(
    x: Tracked<B, 5>,
    weight: Tracked<B, 2>,
    bias: Tracked<B, 1>,
) -> Tracked<B, 5> {
    let [outputs, inputs] = weight.dims();
    let y = conv3d(
        x,
        weight.reshape([outputs, inputs, 1, 1, 1]),
        None,
        ConvOptions::new([1; 3], [0; 3], [1; 3], 1),
    );
    y + bias.reshape([1, outputs, 1, 1, 1])
}

#[cfg(test)]
mod tests {
    use crate::testing::check;

    #[test]
    fn the_cpu_agrees_with_the_plain_version() {
        let shape = [2, 5, 3, 40, 37];
        check(
            &[shape.iter().product(), 15, 3],
            |given| {
                super::cpu::mix(
                    given[0].clone().reshape(shape),
                    given[1].clone().reshape([3, 5]),
                    given[2].clone(),
                )
            },
            |given| {
                super::plain(
                    given[0].clone().reshape(shape),
                    given[1].clone().reshape([3, 5]),
                    given[2].clone(),
                )
            },
        );
    }
}
