//! The network: from evidence to grids of density and colour, and from those to pixels.

use crate::evidence::{CONTEXT, DESCRIBED};
use crate::weights::{layout, units};
use crate::{Config, Evidence, Ray};
use burn::prelude::Backend;
use burn::tensor::activation::softplus;
use burn::tensor::{Tensor, TensorData};
use pipe_kernels::{Convolution, Curve, Kernels, Tracked};
use rayon::prelude::*;

type Map<'a> = &'a (dyn Fn(f32) -> f32 + Sync);

pub(crate) fn upload<B: Backend, const D: usize>(
    values: &[f32],
    shape: [usize; D],
    device: &B::Device,
) -> Tensor<B, D> {
    Tensor::from_data(TensorData::new(values.to_vec(), shape), device)
}

pub(crate) fn mean<B: Kernels, const D: usize>(x: Tracked<B, D>) -> Tracked<B, 1> {
    B::mean(x.reshape([-1]))
}

pub(crate) struct Network<'a, B: Backend> {
    config: &'a Config,
    bf16: bool,
    /// In the order of the layout.
    pub parameters: Vec<(String, Tracked<B, 1>)>,
}

/// Grids are `[channel, z, y, x]`.
pub(crate) struct State<B: Backend> {
    pub density_logit: Tracked<B, 4>,
    pub colour: Tracked<B, 4>,
    /// What the head adds to the logit of the base colour on the model's own grid. No loss reads it.
    pub native_shift: Tracked<B, 4>,
    /// How much the network changed where the evidence was sure.
    pub rewrite: Tracked<B, 1>,
}

pub(crate) fn logit(share: f32) -> f32 {
    let share = share.clamp(1e-4, 1.0 - 1e-4);
    (share / (1.0 - share)).ln()
}

impl<'a, B: Kernels> Network<'a, B> {
    pub fn new(config: &'a Config, values: &Tensor<B, 1>, learns: bool, bf16: bool) -> Self {
        let mut start = 0;
        let parameter = |(name, shape): (String, Vec<usize>)| {
            let length = shape.iter().product();
            start += length;
            (
                name,
                Tensor::from_inner(values.clone().narrow(0, start - length, length)).set_require_grad(learns),
            )
        };
        Self { config, bf16, parameters: layout(config).into_iter().map(parameter).collect() }
    }

    fn get(&self, layer: &str, part: &str) -> Tracked<B, 1> {
        let is_it =
            |name: &str| name.strip_prefix(layer).and_then(|rest| rest.strip_prefix('.')) == Some(part);
        self.parameters.iter().find(|(name, _)| is_it(name)).expect("the layout names every layer").1.clone()
    }

    /// `reorder` puts the first convolution's input channels in the order of `x` and its constants.
    fn tower(
        &self,
        (tower, blocks): (&str, usize),
        x: Tracked<B, 5>,
        first: Convolution<B>,
        reorder: impl Fn(Tracked<B, 5>) -> Tracked<B, 5>,
    ) -> Tracked<B, 5> {
        let (depth, mut first) = (if x.dims()[2] == 1 { 1 } else { 3 }, Some(first));
        let (mut skip, mut x) = (None, x);
        for (index, (conv, norm)) in units(tower, blocks).enumerate() {
            let (scale, shift) = (self.get(&norm, "weight"), self.get(&norm, "bias"));
            let weight = self.get(&conv, "weight").reshape([scale.dims()[0] as i32, -1, depth, 3, 3]);
            let y = match first.take() {
                Some(how) => B::conv(x.clone(), reorder(weight), how),
                None => {
                    B::conv(x.clone(), weight, Convolution { constant: None, stride: 1, bf16: self.bf16 })
                }
            };
            let opens_block = index % 2 == 1;
            let added = std::mem::replace(&mut skip, opens_block.then_some(x));
            x = B::norm(y, scale, shift, added);
        }
        x
    }

    fn mix(&self, layer: &str, x: Tracked<B, 5>) -> Tracked<B, 5> {
        let inputs = x.dims()[1] as i32;
        B::mix(x, self.get(layer, "weight").reshape([-1, inputs]), self.get(layer, "bias"))
    }

    pub fn forward(&self, evidence: &Evidence, device: &B::Device) -> State<B> {
        let (config, [height, width], survey) = (self.config, evidence.size, evidence.survey());
        let ([d, h, w], [d2, h2, w2], e) = (config.grid, config.colour_grid(), config.encoder_channels);
        let (voxels, typed_voxels) = (d * h * w, d2 * h2 * w2);
        let strided = |stride| Convolution { constant: None, stride, bf16: self.bf16 };
        let with = |values: &[f32], [d, h, w]: [usize; 3]| Convolution {
            constant: Some(upload(values, [1, values.len() / (d * h * w), d, h, w], device)),
            stride: 1,
            bf16: self.bf16,
        };
        let same = |weight| weight;

        let fine = self.tower(
            ("fine", 2),
            upload(&survey.images, [CONTEXT, 3, 1, height, width], device),
            strided(2),
            same,
        );
        let coarse = self.mix("lateral", self.tower(("coarse", 2), fine.clone(), strided(2), same));
        let [.., rows, columns] = fine.dims();
        let maps = self.tower(
            ("merge", 1),
            Tensor::cat(vec![fine, B::resize(coarse, [1, rows, columns])], 1),
            strided(1),
            same,
        );
        let moments =
            B::lift(maps, upload(&survey.lookup, [CONTEXT, voxels, 3], device)).reshape([1, 2 * e, d, h, w]);
        // A checkpoint has the means of the features and the constants, then their variances.
        let learned_first = |weight: Tracked<B, 5>| {
            let runs = [(0, e), (e + DESCRIBED, e), (e, DESCRIBED), (2 * e + DESCRIBED, DESCRIBED + 3)];
            Tensor::cat(runs.map(|(start, length)| weight.clone().narrow(1, start, length)).to_vec(), 1)
        };
        let hidden = self.tower(
            ("volume", config.volume_blocks),
            moments,
            with(&survey.constants, config.grid),
            learned_first,
        );
        let residual = B::squash(self.mix("head", hidden.clone()).reshape([4, d, h, w]), Curve::Tanh) * 4.0;
        let upsampled = B::resize(hidden, config.colour_grid());
        let appearance = self.tower(
            ("appearance", config.appearance_blocks),
            upsampled,
            with(&survey.typed, config.colour_grid()),
            same,
        );
        let typed = B::squash(self.mix("appearance_head", appearance).reshape([3, d2, h2, w2]), Curve::Tanh);

        let closed = 1.0 - config.gate_floor as f32;
        let grid = |values: &[f32], copies: usize, [d, h, w]: [usize; 3], map: Map| -> Tracked<B, 4> {
            let values = values
                .par_iter()
                .with_min_len(1 << 14)
                .map(|&value| map(value))
                .collect::<Vec<f32>>()
                .repeat(copies);
            let channels = values.len() / (d * h * w);
            Tensor::from_data(TensorData::new(values, [channels, d, h, w]), device)
        };
        let sure = |copies, map: Map| grid(evidence.confidence(), copies, config.grid, map);
        let typed_sure =
            |map: Map| grid(&survey.typed[3 * typed_voxels..][..typed_voxels], 3, config.colour_grid(), map);
        let (density, base) = (
            residual.clone().narrow(0, 0, 1),
            grid(&survey.typed[..3 * typed_voxels], 1, config.colour_grid(), &logit),
        );
        State {
            density_logit: sure(1, &|c| 4.0 * c - 2.0) + sure(1, &|c| 1.0 - closed * c) * density.clone(),
            colour: B::squash(
                base + typed_sure(&|c| 4.0 * (1.0 - closed * c)) * typed.clone(),
                Curve::Sigmoid,
            ),
            native_shift: sure(3, &|c| 1.0 - closed * c) * residual.narrow(0, 1, 3).detach(),
            rewrite: mean(sure(1, &|c| c) * density.abs()) + mean(typed_sure(&|c| 4.0 * c) * typed.abs()),
        }
    }
}

fn unit_vector<B: Backend, const D: usize>(x: Tensor<B, D>, axis: usize) -> Tensor<B, D> {
    x.clone() / ((x.clone() * x).sum_dim(axis) + 1e-8).sqrt()
}

/// The density logit, and the unit normal that points down the density's slope.
pub(crate) fn geometry<B: Backend>(config: &Config, density_logit: Tensor<B, 4>) -> Tensor<B, 4> {
    let (density, voxel) = (softplus(density_logit.clone(), 1.0), config.voxel());
    let slope = |axis: usize, edge: f32| {
        let inner = density.dims()[axis] - 2;
        let rim = density.clone().narrow(axis, 0, 1).zeros_like().detach();
        let fall =
            (density.clone().narrow(axis, 0, inner) - density.clone().narrow(axis, 2, inner)) / (2.0 * edge);
        Tensor::cat(vec![rim.clone(), fall, rim], axis)
    };
    let normal =
        unit_vector(Tensor::cat(vec![slope(3, voxel.x), slope(2, voxel.y), slope(1, voxel.z)], 0), 0);
    Tensor::cat(vec![density_logit, normal], 0)
}

/// `[8, ray]`: colour, depth, unit normal and visibility.
pub(crate) fn render<B: Kernels>(
    geometry: Tracked<B, 4>,
    colour: Tracked<B, 4>,
    rays: &[Ray],
    samples: usize,
) -> Tracked<B, 2> {
    let rays = upload(bytemuck::cast_slice(rays), [rays.len(), 8], &geometry.device());
    let image = B::render(geometry, colour, rays, samples).transpose();
    Tensor::cat(
        vec![
            image.clone().narrow(0, 0, 4),
            unit_vector(image.clone().narrow(0, 4, 3), 0),
            image.narrow(0, 7, 1),
        ],
        0,
    )
}
