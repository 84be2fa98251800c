//! A session on a GPU. All that a step needs is worked out there, from photos, cameras and the choice of rays.

mod layers;
mod network;
#[cfg(all(test, feature = "wgpu"))]
mod tests;

use crate::device::first_part;
use crate::{Config, Evidence, Fields, Optimiser, Pixel, Ray, Session, Target, Truth, Weights};
use anyhow::{Result, anyhow};
use glam::Vec3;
use layers::Layers;
use network::Network;
use pipe_kernels::gpu::adamw::{self, Parameters, Update};
use pipe_kernels::gpu::conv::Filters;
use pipe_kernels::gpu::evidence::{self, Photos};
use pipe_kernels::gpu::render::Scene;
use pipe_kernels::gpu::surface::Surface;
use pipe_kernels::gpu::targets::{self, Targets};
use pipe_kernels::gpu::{Buffer, Card, Format, loss};
use std::ops::Range;

/// Where a grid's channels lie in each voxel's quad.
const COLOUR: Range<usize> = 0..3;
const LOGIT: Range<usize> = 3..4;

pub(crate) struct OnCard {
    network: Network,
    /// How many parameters there are.
    length: usize,
    updates: u64,
    /// How many gradients have been added since the last update.
    gradients: usize,
    losses: Vec<Buffer>,
}

impl OnCard {
    pub fn new(card: Card, weights: &Weights, optimiser: Option<&Optimiser>, bf16: bool) -> Self {
        let (config, length) = (weights.config.clone(), weights.values.len());
        let (format, (layers, table)) = (if bf16 { Format::Bf16 } else { Format::F32 }, Layers::new(&config));
        let parameters = Parameters {
            values: card.upload(&weights.values),
            moments: match optimiser {
                Some(state) => [card.upload(&state.first), card.upload(&state.second)],
                None => [card.zeros(4 * length), card.zeros(4 * length)],
            },
            gradient: card.zeros(4 * length),
        };
        let filters = Filters::new(&card, &table, &parameters.values, format);
        Self {
            network: Network { card, config, format, parameters, filters, layers },
            length,
            updates: optimiser.map_or(0, |state| state.updates),
            gradients: 0,
            losses: Vec::new(),
        }
    }

    fn card(&self) -> &Card {
        &self.network.card
    }

    fn config(&self) -> &Config {
        &self.network.config
    }

    fn download<'a>(&self, buffers: impl IntoIterator<Item = &'a Buffer>) -> Result<Vec<f32>> {
        self.card().download(buffers).map_err(|error| anyhow!("the device failed: {}", first_part(&error)))
    }

    /// One number for each parameter.
    fn download_run(&self, buffer: &Buffer) -> Result<Vec<f32>> {
        let mut values = self.download([buffer])?;
        values.truncate(self.length);
        Ok(values)
    }

    /// From `[channel, z, y, x]` to a quad for each voxel.
    fn upload_grid(&self, values: &[f32], channels: Range<usize>) -> Buffer {
        let mut quads = vec![[0.0; 4]; values.len() / channels.len()];
        for (plane, channel) in values.chunks(quads.len()).zip(channels) {
            quads.iter_mut().zip(plane).for_each(|(quad, value)| quad[channel] = *value);
        }
        self.card().upload(&quads)
    }

    fn upload_photos(&self, evidence: &Evidence) -> Photos {
        let views = evidence.photos().map(|photo| evidence::View {
            inward: photo.camera.rotation.transpose(),
            intrinsics: photo.camera.intrinsics,
            position: photo.camera.position,
            rgb: photo.rgb,
        });
        Photos::upload(self.card(), self.config().corners().into(), &views, evidence.size)
    }

    fn surface<'a>(&self, logits: &'a Buffer, loss: Option<&'a Buffer>) -> Surface<'a> {
        Surface { logits, size: self.config().grid, edges: self.config().voxel().into(), loss }
    }

    fn learn(&mut self, evidence: &Evidence, targets: &Targets, samples: usize) {
        let (card, config) = (self.card(), self.config());
        let loss = card.zeros(16);
        let pass = self.network.forward(&self.upload_photos(evidence), &loss);
        let surface = self.surface(&pass.native, Some(&loss));
        let scene = Scene {
            geometry: &surface.forward(card),
            colour: &pass.colour,
            sizes: [config.grid, config.colour_grid()],
            rays: &targets.rays,
            samples,
        };
        let image = scene.forward(card);
        let [of_geometry, of_colour] =
            scene.backward(card, &image, loss::compare(card, &image, targets, &loss));
        let of_native = surface.backward(card, of_geometry);
        self.network.backward(pass, &of_native, &of_colour);
        self.gradients += 1;
        self.losses.push(loss);
    }
}

/// From a quad for each voxel to `[channel, z, y, x]`.
fn planes(quads: &[f32], channels: Range<usize>) -> Vec<f32> {
    channels.flat_map(|channel| quads[channel..].iter().step_by(4).copied()).collect()
}

fn quads(front: Vec3, fourth: f32, back: Vec3, last: f32) -> [f32; 8] {
    [front.x, front.y, front.z, fourth, back.x, back.y, back.z, last]
}

impl Session for OnCard {
    fn predict(&self, evidence: &Evidence) -> Result<Fields> {
        let pass = self.network.forward(&self.upload_photos(evidence), &self.card().zeros(16));
        let (native, colour) = (self.download([&pass.native])?, self.download([&pass.colour])?);
        Ok(Fields {
            density_logit: planes(&native, LOGIT),
            colour: planes(&colour, COLOUR),
            native_colour: planes(&native, COLOUR),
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
        if rays.is_empty() {
            return Ok(Vec::new());
        }
        let scene = Scene {
            geometry: &self.surface(&self.upload_grid(density_logit, LOGIT), None).forward(self.card()),
            colour: &self.upload_grid(colour, COLOUR),
            sizes: [self.config().grid, size],
            rays: &self.card().upload(rays),
            samples,
        };
        let pixel = |&[r, g, b, depth, x, y, z, visibility]: &[f32; 8]| {
            let sum = Vec3::new(x, y, z);
            Pixel {
                rgb: Vec3::new(r, g, b),
                depth,
                normal: sum / (sum.length_squared() + 1e-8).sqrt(),
                visibility,
            }
        };
        Ok(self.download([&scene.forward(self.card())])?.as_chunks().0.iter().map(pixel).collect())
    }

    fn render_gradients(
        &self,
        fields: &Fields,
        rays: &[Ray],
        samples: usize,
        cotangent: &[Pixel],
    ) -> Result<[Vec<f32>; 2]> {
        if rays.is_empty() {
            return Ok([&fields.density_logit, &fields.colour].map(|grid| vec![0.0; grid.len()]));
        }
        let (card, logits) = (self.card(), self.upload_grid(&fields.density_logit, LOGIT));
        let surface = self.surface(&logits, None);
        let scene = Scene {
            geometry: &surface.forward(card),
            colour: &self.upload_grid(&fields.colour, COLOUR),
            sizes: [self.config().grid, self.config().colour_grid()],
            rays: &card.upload(rays),
            samples,
        };
        let grad: Vec<[f32; 8]> = cotangent
            .iter()
            .map(|pixel| quads(pixel.rgb, pixel.depth, pixel.normal, pixel.visibility))
            .collect();
        let [of_geometry, of_colour] = scene.backward(card, &scene.forward(card), card.upload(&grad));
        let both = self.download([&surface.backward(card, of_geometry), &of_colour])?;
        let (of_logits, of_colour) = both.split_at(4 * fields.density_logit.len());
        Ok([planes(of_logits, LOGIT), planes(of_colour, COLOUR)])
    }

    fn accumulate(&mut self, evidence: &Evidence, targets: &[Target], samples: usize) {
        // A kernel needs a ray, and this one is not scored.
        let targets = if targets.is_empty() { &[Target::default()] } else { targets };
        let truth =
            |t: &Target| quads(t.rgb, t.depth, t.normal.unwrap_or_default(), t.direction.abs().element_sum());
        let flags = |t: &Target| [t.scored, t.visible, t.normal.is_some(), false].map(f32::from);
        let targets = Targets::upload(
            self.card(),
            &targets.iter().map(|target| target.ray).collect::<Vec<_>>(),
            &targets.iter().map(truth).collect::<Vec<_>>(),
            &targets.iter().map(flags).collect::<Vec<_>>(),
        );
        self.learn(evidence, &targets, samples);
    }

    fn accumulate_views(
        &mut self,
        evidence: &Evidence,
        views: &[Truth],
        chosen: Option<&[u32]>,
        samples: usize,
    ) {
        let Some(Truth { size, .. }) =
            views.first().filter(|_| chosen.is_none_or(|chosen| !chosen.is_empty()))
        else {
            return self.accumulate(evidence, &[], samples);
        };
        let views = views.iter().map(|truth| targets::View {
            unproject: truth.camera.unproject(),
            position: truth.camera.position,
            rgb: truth.rgb,
            depth: truth.depth,
            normal: truth.normal,
            hits: truth.hits,
        });
        let corners = self.config().corners().into();
        let targets = Targets::choose(self.card(), corners, &views.collect::<Vec<_>>(), *size, chosen);
        self.learn(evidence, &targets, samples);
    }

    fn gradient(&self) -> Result<Vec<f32>> {
        self.download_run(&self.network.parameters.gradient)
    }

    fn update(&mut self, rate: f64, weight_decay: f64) {
        let gradients = std::mem::take(&mut self.gradients);
        if gradients > 0 {
            self.updates += 1;
            let Network { card, parameters, filters, .. } = &self.network;
            adamw::update(card, parameters, Update { number: self.updates, gradients, rate, weight_decay });
            filters.refresh(card);
        }
    }

    fn losses(&mut self) -> Result<Vec<f32>> {
        let losses = std::mem::take(&mut self.losses);
        if losses.is_empty() {
            return Ok(Vec::new());
        }
        Ok(self.download(&losses)?.chunks(4).map(|terms| terms.iter().sum()).collect())
    }

    fn state(&self) -> Result<(Vec<f32>, Optimiser)> {
        let Parameters { values, moments: [first, second], .. } = &self.network.parameters;
        let (first, second) = (self.download_run(first)?, self.download_run(second)?);
        Ok((self.download_run(values)?, Optimiser { updates: self.updates, first, second }))
    }
}
