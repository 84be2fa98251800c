//! `scene.measure`: what the scripts in `benches/` set beside PyTorch. As a built-in, it gets a device as any
//! training does.

use crate::baseline::Baseline;
use crate::golden::{golden_model, golden_renderer, office};
use crate::metrics::median;
use anyhow::{Context, Result};
use glam::Vec3;
use pipe_builtin::{Backend, Builtin, Input, Output, Task};
use pipe_model::{Config, Pixel, Precision, Ray, Weights};
use rand::SeedableRng;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::path::Path;
use std::time::Instant;

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Measure {
    /// `golden`, `renderer`, `sweep`, `small_step` or `full_step`.
    work: Work,
    /// How often to time it, after one call to warm up.
    repeats: usize,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Work {
    Golden,
    Renderer,
    Sweep,
    SmallStep,
    FullStep,
}

impl Builtin for Measure {
    const NAME: &'static str = "scene.measure";
    const ABOUT: &'static str = "Times the model, or compares it with golden values";
    const TENSOR: bool = true;
    const INPUTS: &'static [Input] =
        &[Input::required("data", "a folder with `reference/golden` and `data/scenes/train/office_table`")];

    fn outputs() -> Vec<Output> {
        vec![Output::new("report", "report.json", "the median `seconds`, or each relative error").unchecked()]
    }

    fn run(self, task: &Task) -> Result<()> {
        let (backend, data, repeats) = (task.backend, task.input("data")?, self.repeats);
        let report = match self.work {
            Work::Golden => {
                json!({ "renderer": golden_renderer(backend, data)?, "model": golden_model(backend, data)? })
            }
            Work::Renderer => json!({ "seconds": time_renderer(backend, data, repeats)? }),
            Work::Sweep => json!({ "seconds": time_sweep(data, repeats)? }),
            Work::SmallStep => {
                json!({ "seconds": time_step(backend, data, Config::SMALL, Some(2048), repeats)? })
            }
            Work::FullStep => json!({ "seconds": time_step(backend, data, Config::FULL, None, repeats)? }),
        };
        task.write_json("report", &report)
    }
}

/// The median time of `work`, after one call to warm up.
fn time(repeats: usize, mut work: impl FnMut(usize) -> Result<()>) -> Result<f64> {
    let timed = |round| {
        let began = Instant::now();
        work(round).map(|()| began.elapsed().as_secs_f64())
    };
    median((0..=repeats).map(timed).collect::<Result<Vec<_>>>()?.split_off(1))
        .context("there must be a repeat")
}

/// Both passes, from the host's memory and back.
fn time_renderer(backend: Backend, data: &Path, repeats: usize) -> Result<f64> {
    let (window, config) = (office(data, 0)?, Config::SMALL);
    let session = pipe_model::open(backend, &Weights::new(config.clone(), 17), None, Precision::F32)?;
    let fields = session.predict(&window.evidence(&config))?;
    let rays: Vec<Ray> = window.targets(&config).iter().map(|target| target.ray).collect();
    let cotangent =
        vec![Pixel { rgb: Vec3::ONE, depth: 1.0, normal: Vec3::ONE, visibility: 1.0 }; rays.len()];
    time(repeats, |_| session.render_gradients(&fields, &rays, 64, &cotangent).map(drop))
}

/// The plane sweep's colour and depth, from decoded frames, with a new window each time.
fn time_sweep(data: &Path, repeats: usize) -> Result<f64> {
    let windows = (0..13).map(|start| office(data, start)).collect::<Result<Vec<_>>>()?;
    time(repeats, |round| Baseline::default().predict(&windows[round % windows.len()]).map(drop))
}

/// From decoded frames, with a new window each step. With no `rays`, every target pixel, in bf16 on a GPU.
fn time_step(
    backend: Backend,
    data: &Path,
    config: Config,
    rays: Option<usize>,
    repeats: usize,
) -> Result<f64> {
    let windows = (0..13).map(|start| office(data, start)).collect::<Result<Vec<_>>>()?;
    let precision = if rays.is_none() && backend != Backend::Cpu { Precision::Bf16 } else { Precision::F32 };
    let mut session = pipe_model::open(backend, &Weights::new(config.clone(), 17), None, precision)?;
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(17);
    time(repeats, |round| {
        let window = &windows[round % windows.len()];
        let chosen = rays.map(|rays| window.choose(&config, rays, &mut random));
        session.accumulate_views(&window.evidence(&config), &window.truths(), chosen.as_deref(), 64);
        session.update(3e-3, 1e-4);
        session.losses().map(drop)
    })
}
