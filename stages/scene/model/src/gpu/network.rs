//! The network on a GPU, from photos to fields and back. It has no tape: the backward pass is written out.

use super::layers::{CONSTANTS, Layers, TYPED, Unit};
use crate::Config;
use pipe_kernels::gpu::adamw::Parameters;
use pipe_kernels::gpu::conv::{self, Filter, Filters};
use pipe_kernels::gpu::evidence::Photos;
use pipe_kernels::gpu::gates::{Gate, Head};
use pipe_kernels::gpu::{Buffer, Card, Format, Shape, Volume, lift, norm, resize};

pub(super) struct Network {
    pub card: Card,
    pub config: Config,
    /// Of activations and their gradients.
    pub format: Format,
    pub parameters: Parameters,
    pub filters: Filters,
    pub layers: Layers,
}

/// A tower's forward pass.
struct Tower {
    /// The input of each unit, and what its norm kept.
    units: Vec<(Volume, norm::Saved)>,
    output: Volume,
}

/// The encoder's forward pass.
struct Encoded {
    fine: Tower,
    coarse: Tower,
    lateral: Shape,
    merge: Tower,
}

/// A forward pass. Each field has a quad for each voxel: a colour and the density logit.
pub(super) struct Pass {
    /// On the model's own grid.
    pub native: Buffer,
    /// On the colour grid, where the logit means nothing.
    pub colour: Buffer,
    encoded: Encoded,
    lookup: Buffer,
    volume: Tower,
    appearance: Tower,
    gates: [Gate; 2],
}

impl Network {
    /// Adds the cost of the heads' changes to `loss`.
    pub fn forward(&self, photos: &Photos, loss: &Buffer) -> Pass {
        let Self { card, config, layers, .. } = self;
        let (features, hidden) = (2 * config.encoder_channels, config.volume_channels);
        let encoded = self.encode(photos);

        let lifted = Volume::zeros(card, Shape::grid(config.grid, features + CONSTANTS, self.format));
        let [base, lookup] = photos.describe(card, &lifted, features);
        lift::forward(card, &encoded.merge.output, &lookup, &lifted);
        let volume = self.tower(&layers.volume, lifted);

        let enlarged = Volume::zeros(card, Shape::grid(config.colour_grid(), hidden + TYPED, self.format));
        let typed = photos.colour(card, &enlarged, hidden);
        resize::forward(card, &volume.output, &enlarged, 0);
        let appearance = self.tower(&layers.appearance, enlarged);

        let gate = |head, tower: &Tower, filter, base| Gate {
            head,
            output: conv::forward(card, &tower.output, &self.filters, filter, Format::F32),
            base,
            closed: 1.0 - config.gate_floor as f32,
        };
        let gates = [
            gate(Head::Density, &volume, layers.head, base),
            gate(Head::Colour, &appearance, layers.appearance_head, typed),
        ];
        let [native, colour] = gates.each_ref().map(|gate| gate.forward(card, loss));
        Pass { native, colour, encoded, lookup, volume, appearance, gates }
    }

    /// Adds to the parameters' gradient, given those of the two fields.
    pub fn backward(&self, pass: Pass, of_native: &Buffer, of_colour: &Buffer) {
        let Self { card, layers, .. } = self;
        let Pass { native, colour, encoded, lookup, volume, appearance, gates } = pass;

        let grad = gates[1].backward(card, &colour, of_colour, self.format);
        let grad = self.conv_back(layers.appearance_head, &appearance.output, &grad, None);
        let grad = self.tower_back(&layers.appearance, appearance, grad);
        let of_hidden = resize::backward(card, &grad, volume.output.shape, 0);

        let grad = gates[0].backward(card, &native, of_native, self.format);
        let grad = self.conv_back(layers.head, &volume.output, &grad, Some(of_hidden));
        let grad = self.tower_back(&layers.volume, volume, grad);
        let grad = lift::backward(card, &encoded.merge.output, &lookup, &grad);
        self.encode_back(encoded, grad);
    }

    fn encode(&self, photos: &Photos) -> Encoded {
        let Self { card, layers, .. } = self;
        let features = self.config.encoder_channels;
        let fine = self.tower(&layers.fine, conv::unfold(card, photos.images(), self.format));
        let coarse = self.tower(&layers.coarse, conv::unfold(card, &fine.output, self.format));
        let lateral = conv::forward(card, &coarse.output, &self.filters, layers.lateral, self.format);
        let both = Volume::zeros(card, fine.output.shape.with_channels(2 * features));
        resize::forward(card, &fine.output, &both, 0);
        resize::forward(card, &lateral, &both, features);
        Encoded { fine, coarse, lateral: lateral.shape, merge: self.tower(&layers.merge, both) }
    }

    fn encode_back(&self, Encoded { fine, coarse, lateral, merge }: Encoded, grad: Volume) {
        let Self { card, layers, .. } = self;
        let of_both = self.tower_back(&layers.merge, merge, grad);
        let of_fine = resize::backward(card, &of_both, fine.output.shape, 0);
        let grad = resize::backward(card, &of_both, lateral, self.config.encoder_channels);
        let grad = self.conv_back(layers.lateral, &coarse.output, &grad, None);
        conv::fold(card, &self.tower_back(&layers.coarse, coarse, grad), &of_fine);
        // The photos need no gradient.
        let (photos, grad) = self.back_to_first(&layers.fine, fine, of_fine);
        conv::of_weights(
            card,
            &photos,
            &grad,
            &self.filters,
            layers.fine[0].filter,
            &self.parameters.gradient,
        );
    }

    /// One unit, and then blocks of two, whose input skips to their second norm.
    fn tower(&self, units: &[Unit], input: Volume) -> Tower {
        let mut tower = Tower { units: Vec::new(), output: input };
        for (index, unit) in units.iter().enumerate() {
            let closes_block = index > 0 && index.is_multiple_of(2);
            let skip = closes_block.then(|| tower.units[index - 1].0.clone());
            let y = conv::forward(&self.card, &tower.output, &self.filters, unit.filter, self.format);
            let (output, saved) = norm::forward(&self.card, y, skip, &self.parameters.values, unit.norm);
            tower.units.push((std::mem::replace(&mut tower.output, output), saved));
        }
        tower
    }

    /// The gradient of the input's learned channels.
    fn tower_back(&self, units: &[Unit], tower: Tower, grad: Volume) -> Volume {
        let (input, grad) = self.back_to_first(units, tower, grad);
        self.conv_back(units[0].filter, &input, &grad, None)
    }

    /// Goes back as far as the first convolution, and gives its input and the gradient of its output.
    fn back_to_first(&self, units: &[Unit], mut tower: Tower, mut grad: Volume) -> (Volume, Volume) {
        let mut norm_back = |grad: &Volume| {
            let (input, saved) = tower.units.pop().expect("each unit was passed through");
            (input, norm::backward(&self.card, saved, grad, &self.parameters.gradient))
        };
        for [opening, closing] in units[1..].as_chunks().0.iter().rev() {
            let (input, closed) = norm_back(&grad);
            let (input, opened) = norm_back(&self.conv_back(closing.filter, &input, &closed.of_x, None));
            grad = self.conv_back(opening.filter, &input, &opened.of_x, Some(closed.of_skip));
        }
        let (input, first) = norm_back(&grad);
        (input, first.of_x)
    }

    fn conv_back(&self, filter: Filter, input: &Volume, grad: &Volume, onto: Option<Volume>) -> Volume {
        conv::of_weights(&self.card, input, grad, &self.filters, filter, &self.parameters.gradient);
        conv::of_input(&self.card, grad, &self.filters, filter, onto)
    }
}
