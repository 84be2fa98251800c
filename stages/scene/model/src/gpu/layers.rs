//! Where each layer's parameters lie, and the order in which a GPU has its channels.

use crate::Config;
use crate::evidence::DESCRIBED;
use crate::weights::{layout, units};
use pipe_kernels::gpu::conv::{Filter, Layer, Table, Window};
use std::collections::HashMap;

/// The channels of evidence that follow the learned ones: on the model's grid, and on the colour grid.
pub(super) const CONSTANTS: usize = 2 * DESCRIBED + 3;
pub(super) const TYPED: usize = 5;

/// A convolution and its norm.
pub(super) struct Unit {
    pub filter: Filter,
    /// The first of the norm's parameters.
    pub norm: usize,
}

pub(super) struct Layers {
    pub fine: Vec<Unit>,
    pub coarse: Vec<Unit>,
    pub lateral: Filter,
    pub merge: Vec<Unit>,
    pub volume: Vec<Unit>,
    pub head: Filter,
    pub appearance: Vec<Unit>,
    pub appearance_head: Filter,
}

/// How the input of a convolution reaches it.
#[derive(Clone, Copy)]
enum Input {
    /// As in a checkpoint. So many of its first channels need a gradient.
    Plain {
        learned: usize,
    },
    /// Photos, unfolded with a fourth channel.
    Photos,
    Unfolded,
    /// The features' means and variances, and then the evidence.
    Lifted {
        features: usize,
    },
}

struct Builder {
    table: Table,
    /// Each tensor's first parameter and shape.
    tensors: HashMap<String, (usize, Vec<usize>)>,
}

impl Layers {
    pub fn new(config: &Config) -> (Self, Table) {
        let mut end = 0;
        let place = |(name, shape): (String, Vec<usize>)| {
            let first = end;
            end += shape.iter().product::<usize>();
            (name, (first, shape))
        };
        let mut builder =
            Builder { table: Table::default(), tensors: layout(config).into_iter().map(place).collect() };
        let (features, volume) = (config.encoder_channels, config.volume_channels);
        let layers = Self {
            fine: builder.tower("fine", 2, Input::Photos),
            coarse: builder.tower("coarse", 2, Input::Unfolded),
            lateral: builder.mix("lateral", |output| output),
            merge: builder.tower("merge", 1, Input::Plain { learned: 2 * features }),
            volume: builder.tower("volume", config.volume_blocks, Input::Lifted { features }),
            // A checkpoint has the density first, and a gate wants it last.
            head: builder.mix("head", |output| (output + 1) % 4),
            appearance: builder.tower(
                "appearance",
                config.appearance_blocks,
                Input::Plain { learned: volume },
            ),
            appearance_head: builder.mix("appearance_head", |output| output),
        };
        (layers, builder.table)
    }
}

impl Builder {
    fn tower(&mut self, name: &str, blocks: usize, mut input: Input) -> Vec<Unit> {
        let unit = |(conv, norm): (String, String)| {
            let filter = self.convolution(&conv, input);
            let (norm, shape) = &self.tensors[&format!("{norm}.weight")];
            input = Input::Plain { learned: shape[0] };
            Unit { filter, norm: *norm }
        };
        units(name, blocks).map(unit).collect()
    }

    fn convolution(&mut self, name: &str, input: Input) -> Filter {
        let (first, shape) = &self.tensors[&format!("{name}.weight")];
        let (outputs, inputs) = (shape[0], shape[1]);
        let window = if shape.len() == 5 { Window::CUBE } else { Window::SQUARE };
        let weight =
            |output: usize, input: usize, tap: usize| first + (output * inputs + input) * window.taps() + tap;
        let unfolded = |table: &mut Table, channels: usize, learned: usize| {
            let layer = Layer { window: Window::POINT, inputs: 9 * channels, learned, outputs };
            table.add(layer, |output, input, _| {
                (input % channels < inputs).then(|| weight(output, input % channels, input / channels))
            })
        };
        let layer = |learned| Layer { window, inputs, learned, outputs };
        match input {
            Input::Plain { learned } => {
                self.table.add(layer(learned), |output, input, tap| Some(weight(output, input, tap)))
            }
            Input::Photos => unfolded(&mut self.table, 4, 0),
            Input::Unfolded => unfolded(&mut self.table, inputs, 9 * inputs),
            Input::Lifted { features } => {
                let order = lifted_order(features);
                self.table
                    .add(layer(2 * features), |output, input, tap| Some(weight(output, order[input], tap)))
            }
        }
    }

    /// `order` gives the checkpoint's number for each output.
    fn mix(&mut self, name: &str, order: fn(usize) -> usize) -> Filter {
        let ((first, shape), (bias, _)) =
            (&self.tensors[&format!("{name}.weight")], &self.tensors[&format!("{name}.bias")]);
        let layer = Layer { window: Window::POINT, inputs: shape[1], learned: shape[1], outputs: shape[0] };
        let filter =
            self.table.add(layer, |output, input, _| Some(first + order(output) * layer.inputs + input));
        self.table.add_bias(filter, |output| bias + order(output))
    }
}

/// The checkpoint's number for each channel that the lift and the evidence write. A checkpoint has the means of
/// the features and of what is described, their variances, the share that see, confidence, and one less that.
fn lifted_order(features: usize) -> Vec<usize> {
    let (mean, variance, rest) = (features, 2 * features + DESCRIBED, 2 * (features + DESCRIBED));
    let runs = [
        0..features,
        mean + DESCRIBED..variance,
        mean..mean + 3,
        rest..rest + 1,
        mean + 3..mean + DESCRIBED,
        variance..variance + 3,
        rest + 1..rest + 2,
        variance + 3..rest,
        rest + 2..rest + 3,
    ];
    runs.into_iter().flatten().collect()
}
