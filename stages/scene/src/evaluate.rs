//! `scene.evaluate`: renders each window's targets and measures them.

use crate::checkpoint::{self, Study, check_samples};
use crate::collection::{TARGETS, files};
use crate::metrics::{by_scene, measure};
use anyhow::Result;
use glam::Vec3;
use pipe_builtin::{Builtin, Input, Invalid, Output, Progress, Task};
use pipe_model::{Pixel, Ray, Target};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::num::NonZeroUsize;

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Evaluate {
    /// Which of a folder's checkpoints, in the order of their steps, as Python counts.
    index: i64,
    /// Samples along each ray.
    samples: usize,
    /// How many rays to render at once. It changes memory, never the result.
    ray_chunk: NonZeroUsize,
}

impl Default for Evaluate {
    fn default() -> Self {
        Self { index: -1, samples: 64, ray_chunk: NonZeroUsize::new(1 << 16).expect("not zero") }
    }
}

impl Builtin for Evaluate {
    const NAME: &'static str = "scene.evaluate";
    const ABOUT: &'static str =
        "Renders the target views of each window, and measures them against the truth";
    const TENSOR: bool = true;
    const INPUTS: &'static [Input] = checkpoint::INPUTS;
    const PANELS: &'static [&'static str] =
        &["colour: truth", "colour: prediction", "depth: truth", "depth: prediction"];

    fn outputs() -> Vec<Output> {
        vec![
            Output::new("report", "report.json", "`windows`, `scenes`, and `metrics`: the mean over scenes")
                .within(1e-3, 1e-3, &[]),
            Output::new(
                "images",
                "images",
                "for each window: true and predicted colour, true and predicted depth",
            )
            .unchecked(),
        ]
    }

    fn check(&self, _: &[&str]) -> Result<(), Invalid> {
        check_samples(self.samples)
    }

    fn run(self, task: &Task) -> Result<()> {
        let (study, images) = (Study::open(task, self.index)?, task.output("images")?);
        let (config, mut figures) = (&study.config, Vec::new());
        std::fs::create_dir_all(images)?;
        for (done, place) in study.places.iter().enumerate() {
            task.report(Progress { done: done as u64, total: study.places.len() as u64, loss: None });
            let window = study.collection.window(place)?;
            let (fields, targets) = (study.predict(&window.evidence(config))?, window.targets(config));
            let mut pixels = Vec::new();
            for chunk in targets.chunks(self.ray_chunk.get()) {
                let rays: Vec<Ray> = chunk.iter().map(|target| target.ray).collect();
                pixels.extend(study.session.render(
                    &fields.density_logit,
                    &fields.colour,
                    config.colour_grid(),
                    &rays,
                    self.samples,
                )?);
            }
            let size @ [height, width] = window.size();
            let scene: String = files::plain(&place.scene).chars().take(100).collect();
            let path = images.join(format!("{done:03}_{scene}_{}.png", place.start));
            let draw = || {
                files::write_png(
                    &path,
                    [TARGETS * height, 4 * width],
                    &side_by_side(&pixels, &targets, width),
                )
            };
            let (drawn, metrics) = rayon::join(draw, || measure(&pixels, &targets, size));
            drawn?;
            figures.push(json!(metrics));
        }
        let (scenes, metrics) = by_scene(&study.places, &figures);
        let windows = study
            .places
            .iter()
            .zip(&figures)
            .map(|(p, m)| json!({ "scene": p.scene, "start": p.start, "metrics": m }));
        let body = json!({
            "metrics": metrics,
            "scenes": scenes.iter().map(|(scene, metrics)| json!({ "scene": scene, "metrics": metrics })).collect::<Vec<_>>(),
            "windows": windows.collect::<Vec<_>>(),
        });
        task.write_json(
            "report",
            &study.report(&json!({ "index": self.index, "samples": self.samples }), body),
        )
    }
}

/// [`Evaluate::PANELS`] for each view. Near is bright, and unknown is black.
fn side_by_side(pixels: &[Pixel], targets: &[Target], width: usize) -> Vec<[u8; 3]> {
    let farthest =
        targets.iter().filter(|target| target.visible).map(|target| target.depth).fold(1e-3, f32::max);
    let shade =
        |depth: f32| Vec3::new(1.0, 0.9, 0.5).lerp(Vec3::new(0.1, 0.15, 0.45), (depth / farthest).min(1.0));
    let row = |(pixels, targets): (&[Pixel], &[Target])| -> Vec<Vec3> {
        let colour = targets.iter().map(|t| t.rgb).chain(pixels.iter().map(|p| p.rgb));
        let depth = targets.iter().map(|t| if t.visible { shade(t.depth) } else { Vec3::ZERO });
        colour.chain(depth).chain(pixels.iter().map(|p| shade(p.depth))).collect()
    };
    let rows = pixels.chunks(width).zip(targets.chunks(width)).flat_map(row);
    rows.map(|rgb| (rgb * 255.0).round().to_array().map(|channel| channel as u8)).collect()
}
