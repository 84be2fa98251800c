//! On a GPU, a convolution is a sum of matrix products: one for each tap, of the input's rows shifted by that
//! tap. It sums in f32. bf16 goes to the tensor cores, and f32 never does, since they would round it.

mod correlation;
mod filter;
mod patch;
mod product;
mod stride;
mod tile;

pub use filter::{Filter, Filters, Layer, Table, Window};
pub use stride::{fold, unfold};

use crate::gpu::{Buffer, Card, Format, Volume};
use product::Onto;

/// Work is cut to fill a card with this many, as an H100 has, whatever the device.
const MULTIPROCESSORS: usize = 132;

/// The lines that so many numbers fill.
fn lines(numbers: usize, format: Format) -> usize {
    numbers * format.bytes() / 16
}

/// `x` has the format of the filters, and the result has `format`.
pub fn forward(card: &Card, x: &Volume, filters: &Filters, filter: Filter, format: Format) -> Volume {
    assert_eq!(x.shape.channels, filter.layer.inputs);
    let y = Volume::blank(card, x.shape.with_channels(filter.layer.outputs).with_format(format));
    let onto = filter.bias.map_or(Onto::Nothing, Onto::Bias);
    product::run(card, x, filters, filter.forward, filter.layer.window, onto, &y);
    y
}

/// The gradient of the learned inputs. It is added to `onto`, in place, if there is one.
pub fn of_input(
    card: &Card,
    grad: &Volume,
    filters: &Filters,
    filter: Filter,
    onto: Option<Volume>,
) -> Volume {
    let shape = grad.shape.with_channels(filter.layer.learned);
    assert!(
        grad.shape.channels == filter.layer.outputs && onto.as_ref().is_none_or(|onto| onto.shape == shape)
    );
    let (onto, of_x) = match onto {
        Some(of_x) => (Onto::Output, of_x),
        None => (Onto::Nothing, Volume::blank(card, shape)),
    };
    product::run(card, grad, filters, filter.flipped, filter.layer.window, onto, &of_x);
    of_x
}

/// Adds the gradient of the weights and the bias to that of the parameters.
pub fn of_weights(
    card: &Card,
    x: &Volume,
    grad: &Volume,
    filters: &Filters,
    filter: Filter,
    gradient: &Buffer,
) {
    assert!(
        x.shape.channels == filter.layer.inputs && grad.shape == x.shape.with_channels(filter.layer.outputs)
    );
    correlation::run(card, x, grad, filters, filter, gradient);
}
