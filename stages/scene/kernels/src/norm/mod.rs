//! Group norm, a skip connection and SiLU, as one operation that keeps only its inputs.

pub(crate) mod cpu;
#[cfg(feature = "gpu")]
pub mod gpu;

use crate::Tracked;
use burn::prelude::Backend;
use burn::tensor::activation::silu;

const GROUPS: usize = 8;
const EPSILON: f64 = 1e-5;

pub(crate) fn plain<B: Backend>(
    x: Tracked<B, 5>,
    scale: Tracked<B, 1>,
    shift: Tracked<B, 1>,
    skip: Option<Tracked<B, 5>>,
) -> Tracked<B, 5> {
    let shape @ [batch, channels, d, h, w] = x.dims();
    let x = x.reshape([batch * GROUPS, channels / GROUPS * d * h * w]);
    let centred = x.clone() - x.mean_dim(1);
    let normal = centred.clone() / ((centred.clone() * centred).mean_dim(1) + EPSILON).sqrt();
    let y =
        normal.reshape(shape) * scale.reshape([1, channels, 1, 1, 1]) + shift.reshape([1, channels, 1, 1, 1]);
    silu(skip.into_iter().fold(y, |y, skip| y + skip))
}

#[cfg(test)]
mod tests {
    use crate::testing::check;

    #[test]
    fn the_cpu_agrees_with_the_plain_version() {
        let shape = [2, 16, 3, 9, 7];
        let length = shape.iter().product();
        for lengths in [&[length, 16, 16][..], &[length, 16, 16, length]] {
            let apply = |norm: fn(_, _, _, _) -> _, given: &[crate::Tracked<burn_flex::Flex, 1>]| {
                norm(
                    given[0].clone().reshape(shape) + 3.0,
                    given[1].clone(),
                    given[2].clone(),
                    given.get(3).map(|skip| skip.clone().reshape(shape)),
                )
            };
            check(lengths, |given| apply(super::cpu::norm, given), |given| apply(super::plain, given));
        }
    }
}
