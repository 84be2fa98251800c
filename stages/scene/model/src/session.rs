//! A model on a device: predicting, rendering and learning.

use crate::loss::loss;
use crate::network::{Network, geometry, logit, mean, render, upload};
use crate::{Config, Evidence, Optimiser, Ray, Target, Truth, Weights};
use anyhow::{Result, anyhow};
use burn::tensor::Tensor;
use glam::Vec3;
use pipe_kernels::Kernels;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

/// What convolutions compute in. Weights, evidence and the renderer are always f32.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    #[default]
    F32,
    Bf16,
}

/// What the model makes of a window. Grids are `[channel, z, y, x]`.
#[derive(Clone, Debug)]
pub struct Fields {
    pub density_logit: Vec<f32>,
    /// On the colour grid.
    pub colour: Vec<f32>,
    /// On the model's own grid.
    pub native_colour: Vec<f32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pixel {
    pub rgb: Vec3,
    pub depth: f32,
    pub normal: Vec3,
    pub visibility: f32,
}

pub trait Session {
    fn predict(&self, evidence: &Evidence) -> Result<Fields>;

    /// `colour` is on a grid of `size`. Each ray's pixel is the same whatever rays come with it.
    fn render(
        &self,
        density_logit: &[f32],
        colour: &[f32],
        size: [usize; 3],
        rays: &[Ray],
        samples: usize,
    ) -> Result<Vec<Pixel>>;

    /// The gradients of the density logit and the colour, under a cotangent for each pixel. For tests
    /// and benchmarks of the renderer.
    fn render_gradients(
        &self,
        fields: &Fields,
        rays: &[Ray],
        samples: usize,
        cotangent: &[Pixel],
    ) -> Result<[Vec<f32>; 2]>;

    /// Adds the loss's gradient to the sum for the next update, and the loss to those not yet read.
    fn accumulate(&mut self, evidence: &Evidence, targets: &[Target], samples: usize);

    /// As [`Session::accumulate`], for pixels of `views`, which all have one size. `chosen` numbers them by view
    /// and then row by row; with none, all are taken. A GPU works out their targets itself.
    fn accumulate_views(
        &mut self,
        evidence: &Evidence,
        views: &[Truth],
        chosen: Option<&[u32]>,
        samples: usize,
    ) {
        let pixels = views.first().map_or(0, |view| view.depth.len());
        let views: Vec<_> = views.iter().map(|view| view.targets(&evidence.config)).collect();
        let target = |index: usize| views[index / pixels](index % pixels);
        let targets: Vec<Target> = match chosen {
            Some(chosen) => chosen.iter().map(|&index| target(index as usize)).collect(),
            None => (0..views.len() * pixels).into_par_iter().map(target).collect(),
        };
        self.accumulate(evidence, &targets, samples);
    }

    /// That sum, laid out as the weights are.
    fn gradient(&self) -> Result<Vec<f32>>;

    /// One AdamW update by the mean of the gradients so far, with its norm clipped at 1.
    fn update(&mut self, rate: f64, weight_decay: f64);

    /// The losses since the last call. On a GPU this is the only wait for the device in training.
    fn losses(&mut self) -> Result<Vec<f32>>;

    fn state(&self) -> Result<(Vec<f32>, Optimiser)>;
}

impl Session for Box<dyn Session> {
    fn predict(&self, evidence: &Evidence) -> Result<Fields> {
        (**self).predict(evidence)
    }

    fn render(
        &self,
        density: &[f32],
        colour: &[f32],
        size: [usize; 3],
        rays: &[Ray],
        samples: usize,
    ) -> Result<Vec<Pixel>> {
        (**self).render(density, colour, size, rays, samples)
    }

    fn render_gradients(
        &self,
        fields: &Fields,
        rays: &[Ray],
        samples: usize,
        cotangent: &[Pixel],
    ) -> Result<[Vec<f32>; 2]> {
        (**self).render_gradients(fields, rays, samples, cotangent)
    }

    fn accumulate(&mut self, evidence: &Evidence, targets: &[Target], samples: usize) {
        (**self).accumulate(evidence, targets, samples);
    }

    fn accumulate_views(
        &mut self,
        evidence: &Evidence,
        views: &[Truth],
        chosen: Option<&[u32]>,
        samples: usize,
    ) {
        (**self).accumulate_views(evidence, views, chosen, samples);
    }

    fn gradient(&self) -> Result<Vec<f32>> {
        (**self).gradient()
    }

    fn update(&mut self, rate: f64, weight_decay: f64) {
        (**self).update(rate, weight_decay);
    }

    fn losses(&mut self) -> Result<Vec<f32>> {
        (**self).losses()
    }

    fn state(&self) -> Result<(Vec<f32>, Optimiser)> {
        (**self).state()
    }
}

pub(crate) struct OnDevice<B: Kernels> {
    device: B::Device,
    config: Config,
    bf16: bool,
    values: Tensor<B, 1>,
    moments: [Tensor<B, 1>; 2],
    updates: u64,
    /// The sum of the gradients since the last update, and their number.
    gradient: Option<(Tensor<B, 1>, usize)>,
    losses: Vec<Tensor<B, 1>>,
}

fn download<B: burn::prelude::Backend, const D: usize>(tensor: Tensor<B, D>) -> Result<Vec<f32>> {
    let data = tensor.try_into_data().map_err(|error| anyhow!("the device failed: {error}"))?;
    data.into_vec().map_err(|error| anyhow!("the device gave no floats: {error:?}"))
}

impl<B: Kernels> OnDevice<B> {
    /// A back end that has a card gets a session on that.
    #[allow(clippy::new_ret_no_self)]
    pub fn new(
        device: B::Device,
        weights: &Weights,
        optimiser: Option<&Optimiser>,
        bf16: bool,
    ) -> Box<dyn Session> {
        #[cfg(any(feature = "cuda", feature = "wgpu"))]
        if const { B::CARD.is_some() } {
            let open = B::CARD.expect("it has one");
            return Box::new(crate::gpu::OnCard::new(open(), weights, optimiser, bf16));
        }
        Box::new(Self::on_tape(device, weights, optimiser, bf16))
    }

    fn on_tape(device: B::Device, weights: &Weights, optimiser: Option<&Optimiser>, bf16: bool) -> Self {
        let flat = |values: &[f32]| upload::<B, 1>(values, [values.len()], &device);
        let values = flat(&weights.values);
        let moments = optimiser.map_or_else(
            || [values.zeros_like(), values.zeros_like()],
            |state| [flat(&state.first), flat(&state.second)],
        );
        let updates = optimiser.map_or(0, |state| state.updates);
        Self {
            config: weights.config.clone(),
            bf16,
            values,
            moments,
            updates,
            gradient: None,
            losses: Vec::new(),
            device,
        }
    }

    fn grid(&self, values: &[f32], [d, h, w]: [usize; 3]) -> pipe_kernels::Tracked<B, 4> {
        upload(values, [values.len() / (d * h * w), d, h, w], &self.device)
    }
}

impl<B: Kernels> Session for OnDevice<B> {
    fn predict(&self, evidence: &Evidence) -> Result<Fields> {
        let state =
            Network::new(&self.config, &self.values, false, self.bf16).forward(evidence, &self.device);
        let native = download(state.native_shift)?
            .into_iter()
            .zip(&evidence.survey().base)
            .map(|(shift, base)| 1.0 / (1.0 + (-logit(*base) - shift).exp()));
        Ok(Fields {
            density_logit: download(state.density_logit)?,
            colour: download(state.colour)?,
            native_colour: native.collect(),
        })
    }

    fn render(
        &self,
        density_logit: &[f32],
        colour: &[f32],
        size: [usize; 3],
        rays: &[Ray],
        samples: usize,
    ) -> Result<Vec<Pixel>> {
        let geometry = geometry(&self.config, self.grid(density_logit, self.config.grid));
        let image = download(render(geometry, self.grid(colour, size), rays, samples))?;
        let pixel = |ray: usize| {
            let [r, g, b, depth, x, y, z, visibility] =
                std::array::from_fn(|row| image[row * rays.len() + ray]);
            Pixel { rgb: Vec3::new(r, g, b), depth, normal: Vec3::new(x, y, z), visibility }
        };
        Ok((0..rays.len()).map(pixel).collect())
    }

    fn render_gradients(
        &self,
        fields: &Fields,
        rays: &[Ray],
        samples: usize,
        cotangent: &[Pixel],
    ) -> Result<[Vec<f32>; 2]> {
        let density = self.grid(&fields.density_logit, self.config.grid).require_grad();
        let colour = self.grid(&fields.colour, self.config.colour_grid()).require_grad();
        let image = render(geometry(&self.config, density.clone()), colour.clone(), rays, samples);
        let row = |p: &Pixel, row: usize| {
            [p.rgb.x, p.rgb.y, p.rgb.z, p.depth, p.normal.x, p.normal.y, p.normal.z, p.visibility][row]
        };
        let cotangent: Vec<f32> =
            (0..8).flat_map(|index| cotangent.iter().map(move |pixel| row(pixel, index))).collect();
        let grads = (mean(image * upload(&cotangent, [8, rays.len()], &self.device))
            * cotangent.len() as f32)
            .backward();
        let [density, colour] = [density, colour]
            .map(|grid| download(grid.grad(&grads).ok_or_else(|| anyhow!("a grid has no gradient"))?));
        Ok([density?, colour?])
    }

    fn accumulate(&mut self, evidence: &Evidence, targets: &[Target], samples: usize) {
        let network = Network::new(&self.config, &self.values, true, self.bf16);
        let (state, rays): (_, Vec<Ray>) =
            (network.forward(evidence, &self.device), targets.iter().map(|target| target.ray).collect());
        let image =
            render(geometry(&self.config, state.density_logit.clone()), state.colour.clone(), &rays, samples);
        let loss = loss(&state, image, targets);
        let grads = loss.backward();
        let each = network
            .parameters
            .iter()
            .map(|(_, tensor)| tensor.grad(&grads).unwrap_or_else(|| tensor.clone().inner().zeros_like()));
        let gradient = Tensor::cat(each.collect(), 0);
        self.gradient = Some(
            self.gradient
                .take()
                .into_iter()
                .fold((gradient, 1), |(new, _), (sum, count)| (sum + new, count + 1)),
        );
        self.losses.push(loss.inner());
    }

    fn gradient(&self) -> Result<Vec<f32>> {
        download(self.gradient.as_ref().map_or_else(|| self.values.zeros_like(), |(sum, _)| sum.clone()))
    }

    fn update(&mut self, rate: f64, weight_decay: f64) {
        const BETAS: [f64; 2] = [0.9, 0.999];
        let Some((sum, count)) = self.gradient.take() else { return };
        let gradient = sum / count as f32;
        let norm = (mean::<B, 1>(Tensor::from_inner(gradient.clone() * gradient.clone())).inner()
            * self.values.dims()[0] as f32)
            .sqrt();
        let gradient = gradient * (norm + 1e-6).recip().clamp_max(1.0);
        let [first, second] = self.moments.clone();
        self.moments = [
            first * BETAS[0] + gradient.clone() * (1.0 - BETAS[0]),
            second * BETAS[1] + gradient.clone() * gradient * (1.0 - BETAS[1]),
        ];
        self.updates += 1;
        let ([first, second], corrections) =
            (self.moments.clone(), BETAS.map(|beta| 1.0 - beta.powf(self.updates as f64)));
        let step = first / (second.sqrt() / corrections[1].sqrt() + 1e-8) * (rate / corrections[0]);
        self.values = self.values.clone() * (1.0 - rate * weight_decay) - step;
    }

    fn losses(&mut self) -> Result<Vec<f32>> {
        if self.losses.is_empty() {
            Ok(Vec::new())
        } else {
            download(Tensor::cat(std::mem::take(&mut self.losses), 0))
        }
    }

    fn state(&self) -> Result<(Vec<f32>, Optimiser)> {
        let [first, second] = self.moments.clone().map(download);
        Ok((
            download(self.values.clone())?,
            Optimiser { updates: self.updates, first: first?, second: second? },
        ))
    }
}
