//! `scene.oracle`: how good colour could be with a checkpoint's geometry, or geometry on its grid.

mod colour;
pub(crate) mod density;

use crate::checkpoint::{self, Study, check_samples};
use crate::collection::{TARGETS, files};
use crate::metrics::{measure, psnr};
use anyhow::{Result, ensure};
use pipe_builtin::{Builtin, Input, Invalid, Output, Progress, Task};
use pipe_model::{Fields, Grid, Pixel, Ray, Target, enlarge};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum Field {
    TypedAppearance,
    Native,
    Density,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default, from = "Given")]
#[schemars(!from)]
pub struct Oracle {
    /// Which checkpoint of a folder to use, as a Python index into them in step order: -1 is the last.
    index: i64,
    /// `typed_appearance` runs `typed_shared` and `typed_per_view`; `native` runs `shared`, `per_view` and `shared_2x`;
    /// `density` runs the variant `density`, which fits geometry to the true depth.
    field: Field,
    /// Adam's steps for each variant, up to 1,000,000. For `density` the default is 200.
    steps: u32,
    /// Adam's rate. For `density` the default is 0.1.
    learning_rate: f64,
    /// Samples along each ray.
    samples: usize,
}

impl Default for Oracle {
    fn default() -> Self {
        Self { index: -1, field: Field::TypedAppearance, steps: 1000, learning_rate: 0.05, samples: 64 }
    }
}

/// The parameters as written, since the defaults depend on the field.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Given {
    index: Option<i64>,
    field: Option<Field>,
    steps: Option<u32>,
    learning_rate: Option<f64>,
    samples: Option<usize>,
}

impl From<Given> for Oracle {
    fn from(given: Given) -> Self {
        let default = match given.field {
            Some(Field::Density) => Self { steps: 200, learning_rate: 0.1, ..Self::default() },
            _ => Self::default(),
        };
        Self {
            index: given.index.unwrap_or(default.index),
            field: given.field.unwrap_or(default.field),
            steps: given.steps.unwrap_or(default.steps),
            learning_rate: given.learning_rate.unwrap_or(default.learning_rate),
            samples: given.samples.unwrap_or(default.samples),
        }
    }
}

impl Builtin for Oracle {
    const NAME: &'static str = "scene.oracle";
    const ABOUT: &'static str = "Optimises colour alone, or density alone, on the first window's targets";
    const TENSOR: bool = true;
    const INPUTS: &'static [Input] = checkpoint::INPUTS;

    fn outputs() -> Vec<Output> {
        let about = "`field`, both shapes, `variants.NAME.psnr_before` and `psnr_after`, and `depth_unchanged`. The variant `density` adds `depth_absrel_before`, `depth_absrel_after` and `late_gain`: the share by which the later half of the steps cut the error";
        vec![
            Output::new("report", "report.json", about).within(0.0, 1e-3, &[]),
            Output::new("log", "log.jsonl", "each variant's `loss` at each `step`").within(1e-6, 1e-2, &[]),
        ]
    }

    fn check(&self, _: &[&str]) -> Result<(), Invalid> {
        if self.steps > 1_000_000 {
            return Err(Invalid::new("steps", "must be at most 1,000,000"));
        }
        if self.learning_rate <= 0.0 {
            return Err(Invalid::new("learning_rate", "must be above 0"));
        }
        check_samples(self.samples)
    }

    fn run(self, task: &Task) -> Result<()> {
        let study = Study::open(task, self.index)?;
        let (config, place) = (&study.config, &study.places[0]);
        let window = study.collection.window(place)?;
        let (fields, targets) = (study.predict(&window.evidence(config))?, window.targets(config));
        let outcome = match self.field {
            Field::Density => self.fit_density(task, &study, &fields, &targets)?,
            Field::TypedAppearance | Field::Native => self.fit_colour(task, &study, &fields, &targets)?,
        };
        files::write(task.output("log")?, outcome.log)?;
        let body = json!({
            "window": place, "field": self.field, "native_shape": config.grid, "typed_shape": config.colour_grid(),
            "variants": outcome.variants, "depth_unchanged": outcome.is_depth_unchanged,
        });
        task.write_json("report", &study.report(&self, body))
    }
}

struct Outcome {
    variants: Value,
    log: String,
    is_depth_unchanged: bool,
}

fn log_lines(variant: &str, losses: impl Iterator<Item = f64>) -> String {
    let line = |(step, loss)| json!({ "variant": variant, "step": step, "loss": loss }).to_string() + "\n";
    losses.enumerate().map(line).collect()
}

impl Oracle {
    fn fit_density(
        &self,
        task: &Task,
        study: &Study,
        fields: &Fields,
        targets: &[Target],
    ) -> Result<Outcome> {
        let (config, place) = (&study.config, &study.places[0]);
        ensure!(
            targets.iter().any(|target| target.visible),
            "no target pixel of `{}` at {} has its surface in the model's box",
            place.scene,
            place.start
        );
        let mut done = 0;
        let each = || {
            done += 1;
            task.report(Progress { done, total: self.steps.into(), loss: None });
        };
        let problem = density::Problem::new(config.grid, targets, self.samples);
        let fitted = problem.fit(&fields.density_logit, self.steps, self.learning_rate as f32, each);
        let (rays, size): (Vec<Ray>, _) =
            (targets.iter().map(|target| target.ray).collect(), study.collection.window(place)?.size());
        let render = |logits: &[f32]| {
            study.session.render(logits, &fields.colour, config.colour_grid(), &rays, self.samples)
        };
        let before = measure(&render(&fields.density_logit)?, targets, size);
        let after = measure(&render(&fitted.logits)?, targets, size);
        let variant = json!({
            "depth_absrel_before": before.depth_absrel, "depth_absrel_after": after.depth_absrel,
            "psnr_before": before.psnr, "psnr_after": after.psnr, "shape": config.grid,
            "late_gain": fitted.late_gain(),
        });
        let log = log_lines("density", fitted.errors.into_iter());
        Ok(Outcome { variants: json!({ "density": variant }), log, is_depth_unchanged: false })
    }

    fn fit_colour(&self, task: &Task, study: &Study, fields: &Fields, targets: &[Target]) -> Result<Outcome> {
        let (config, place) = (&study.config, &study.places[0]);
        let values = 3 * targets.iter().filter(|target| target.scored).count();
        ensure!(values > 0, "no target pixel of `{}` at {} has a known depth", place.scene, place.start);
        let (native, typed) = (config.grid, config.colour_grid());
        // Each is a name, the colour to start from, its grid, and the number of grids that share the views.
        let variants = if self.field == Field::Native {
            vec![
                ("shared", fields.native_colour.clone(), native, 1),
                ("per_view", fields.native_colour.clone(), native, TARGETS),
                ("shared_2x", enlarge(&fields.native_colour, native, typed), typed, 1),
            ]
        } else {
            vec![
                ("typed_shared", fields.colour.clone(), typed, 1),
                ("typed_per_view", fields.colour.clone(), typed, TARGETS),
            ]
        };
        let render = |colour: &[f32], size, targets: &[Target]| {
            let rays: Vec<Ray> = targets.iter().map(|target| target.ray).collect();
            study.session.render(&fields.density_logit, colour, size, &rays, self.samples)
        };

        let density = Grid::new(&fields.density_logit, native);
        let total = variants.iter().map(|variant| variant.3 as u64 * u64::from(self.steps)).sum();
        let (mut reported, mut log, mut unchanged, mut done) = (json!({}), String::new(), true, 0);
        for (name, start, size, grids) in variants {
            let (before, mut after) = (render(&start, size, targets)?, Vec::<Pixel>::new());
            let mut errors = vec![0.0; self.steps as usize + 1];
            for targets in targets.chunks(targets.len() / grids) {
                let each = || {
                    done += 1;
                    task.report(Progress { done, total, loss: None });
                };
                let problem = colour::Problem::new(&density, size, targets, self.samples);
                let fitted = problem.fit(&start, self.steps, self.learning_rate as f32, values, each);
                errors.iter_mut().zip(fitted.errors).for_each(|(sum, error)| *sum += error);
                after.extend(render(&fitted.colour, size, targets)?);
            }
            let same = before.iter().zip(&after).all(|(before, after)| before.depth == after.depth);
            unchanged &= same;
            reported[name] = json!({
                "psnr_before": psnr(&before, targets), "psnr_after": psnr(&after, targets), "shape": size, "depth_unchanged": same,
            });
            log += &log_lines(name, errors.into_iter().map(|error| error / values as f64));
        }
        Ok(Outcome { variants: reported, log, is_depth_unchanged: unchanged })
    }
}
