//! `scene.evaluate`: renders each window's targets and measures them.

use crate::checkpoint::{self, Study, check_samples};
use crate::scorecard::{self, Measures, Scorecard};
use anyhow::Result;
use pipe_builtin::{Builtin, Input, Invalid, Output, Task};
use pipe_model::Ray;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::num::NonZeroUsize;

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Evaluate {
    /// Which checkpoint of a folder to use, as a Python index into them in step order: -1 is the last.
    index: i64,
    /// Samples along each ray.
    samples: usize,
    /// How many rays to render at once. It changes memory, never the result.
    ray_chunk: NonZeroUsize,
    /// `basic` if left out. `all` adds `ssim_scored`, `psnr_seen`, `chamfer`, `fscore` and `visible_share`.
    #[serde(skip_serializing_if = "Which::is_basic")]
    metrics: Which,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum Which {
    Basic,
    All,
}

impl Which {
    fn is_basic(&self) -> bool {
        matches!(self, Self::Basic)
    }
}

impl Default for Evaluate {
    fn default() -> Self {
        Self {
            index: -1,
            samples: 64,
            ray_chunk: NonZeroUsize::new(1 << 16).expect("not zero"),
            metrics: Which::Basic,
        }
    }
}

impl Builtin for Evaluate {
    const NAME: &'static str = "scene.evaluate";
    const ABOUT: &'static str =
        "Renders the target views of each window, and measures them against the truth";
    const TENSOR: bool = true;
    const INPUTS: &'static [Input] = checkpoint::INPUTS;
    const PANELS: &'static [&'static str] = scorecard::PANELS;

    fn outputs() -> Vec<Output> {
        let [report, images] = scorecard::outputs();
        vec![report.within(1e-3, 1e-3, &[]), images.unchecked()]
    }

    fn check(&self, _: &[&str]) -> Result<(), Invalid> {
        check_samples(self.samples)
    }

    fn run(self, task: &Task) -> Result<()> {
        let study = Study::open(task, self.index)?;
        let (config, mut scorecard) = (&study.config, Scorecard::start(task, &study.places)?);
        let measures = if self.metrics.is_basic() { Measures::Basic } else { Measures::All };
        for place in &study.places {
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
            scorecard.add(&window, &targets, &pixels, measures)?;
        }
        let head = study.report(&json!({ "index": self.index, "samples": self.samples }), json!({}));
        task.write_json("report", &scorecard.report(head))
    }
}
