//! `scene.baseline`: predictions that take no learning, for a model to beat.

mod sweep;

use crate::bounds::Bounds;
use crate::collection::{Collection, TARGETS, Window, files};
use crate::photos::Photo;
use crate::predictions::Prediction;
use anyhow::{Result, ensure};
use glam::{DVec3, Vec3};
use pipe_builtin::{Builtin, Input, Invalid, Output, Progress, Task};
use pipe_model::{CONTEXT, Ray};
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sweep::Sweep;

/// In a folder of predictions, the parameters of the baseline that made them.
pub const RECORD: &str = "scene.baseline.json";
/// The most costs that the sweep of one view holds: 4 GiB.
const COSTS: usize = 1 << 30;

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum Method {
    Copy,
    Plane,
    Sweep,
    TrueDepth,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Baseline {
    /// `copy` takes the nearest photo. The others warp the photos by a depth: `plane` by one distance, `sweep` by
    /// where the photos agree, and `true_depth`, which alone reads the truth, by the targets' own.
    method: Method,
    /// The box outside which a point is black, as `scene.score` takes it.
    pub bounds: Bounds,
    /// For `plane`: the distance along each ray, in metres.
    distance: f64,
    /// For `sweep`: how many distances to try, from 2 to 1,024. They are evenly spaced in inverse distance.
    planes: usize,
    /// For `sweep`: the nearest distance to try.
    near: f64,
    /// For `sweep`: the farthest distance to try.
    far: f64,
    /// For `sweep`: the side of the square of pixels over which costs are averaged. It is odd.
    window: usize,
    /// For `sweep`: the cost of a point that is visible in fewer than two photos.
    unseen: f64,
    /// For `sweep`: how soft the choice among distances is.
    temperature: f64,
}

impl Default for Baseline {
    fn default() -> Self {
        Self {
            method: Method::Sweep,
            bounds: Bounds::default(),
            distance: 2.5,
            planes: 32,
            near: 0.5,
            far: 6.0,
            window: 31,
            unseen: 0.1,
            temperature: 0.003,
        }
    }
}

impl Builtin for Baseline {
    const NAME: &'static str = "scene.baseline";
    const ABOUT: &'static str = "Predicts the target views of each window with no learning";
    const INPUTS: &'static [Input] =
        &[Input::required("scenes", "a collection"), Input::required("windows", "from `scene.windows`")];

    fn outputs() -> Vec<Output> {
        vec![Output::new(
            "predictions",
            "predictions",
            "the predicted views, in the format that `scene.score` reads",
        )]
    }

    fn check(&self, _: &[&str]) -> Result<(), Invalid> {
        let (metres, in_metres) = (1e-3..=1e6, "must be from 0.001 to 1,000,000 metres");
        let rules = [
            ("distance", metres.contains(&self.distance), in_metres),
            ("near", metres.contains(&self.near), in_metres),
            ("far", metres.contains(&self.far), in_metres),
            ("far", self.far > self.near, "must be above `near`"),
            ("planes", (2..=1024).contains(&self.planes), "must be from 2 to 1,024"),
            ("window", self.window % 2 == 1 && self.window < 10_000, "must be odd, and under 10,000"),
            ("unseen", (0.0..=1.0).contains(&self.unseen), "must be from 0 to 1, as colours are"),
            ("temperature", (1e-9..=1e3).contains(&self.temperature), "must be from 1e-9 to 1,000"),
        ];
        let broken = rules.into_iter().find(|(_, holds, _)| !holds);
        broken.map_or(Ok(()), |(field, _, rule)| Err(Invalid::new(field, rule)))
    }

    fn run(self, task: &Task) -> Result<()> {
        let collection = Collection::open(task.input("scenes")?)?;
        let (places, folder) = (collection.places(task.input("windows")?)?, task.output("predictions")?);
        for (done, place) in places.iter().enumerate() {
            task.report(Progress { done: done as u64, total: places.len() as u64, loss: None });
            let window = collection.window(place)?;
            self.predict(&window)?.write(folder, place, window.size())?;
        }
        files::write_json(&folder.join(RECORD), &self)
    }
}

impl Baseline {
    pub fn reads_the_truth(&self) -> bool {
        self.method == Method::TrueDepth
    }

    /// Each setting of its method that is not at the default, as `near = 0.1`.
    pub fn changes(&self) -> Vec<String> {
        let (ours, default) = (json!(self), json!(Self::default()));
        let names: &[&str] = match self.method {
            Method::Plane => &["distance"],
            Method::Sweep => &["planes", "near", "far", "window", "unseen", "temperature"],
            Method::Copy | Method::TrueDepth => &[],
        };
        names
            .iter()
            .filter(|&&name| ours[name] != default[name])
            .map(|&name| format!("{name} = {}", ours[name]))
            .collect()
    }

    pub fn predict(&self, window: &Window) -> Result<Prediction> {
        if self.method == Method::Copy {
            return Ok(copy(window));
        }
        let (config, photos, mean) = (self.bounds.config(), Photo::all_of(window), mean_colour(window));
        let (mut rgb, mut depth) = (Vec::new(), Vec::new());
        for (view, truth) in window.truths().iter().enumerate() {
            let (origin, directions) = (truth.camera.position, window.directions(CONTEXT + view));
            let depths = match self.method {
                Method::Sweep => {
                    self.sweep(directions.len())?.depths(&photos, origin, &directions, truth.size[1])
                }
                Method::TrueDepth => truth.depth.to_vec(),
                Method::Plane | Method::Copy => vec![self.distance as f32; directions.len()],
            };
            // Outside the box it is black, as the truth is.
            let colour = |(&direction, &depth): (&Vec3, &f32)| {
                let Ray { near, span, .. } = config.ray(origin, direction);
                match span > 0.0 && (near..=near + span).contains(&depth) {
                    true => seen_colour(&photos, origin + direction * depth).unwrap_or(mean),
                    false => Vec3::ZERO,
                }
            };
            rgb.par_extend(directions.par_iter().zip(&depths).with_min_len(1024).map(colour));
            depth.extend(depths);
        }
        Ok(Prediction { rgb, depth: Some(depth) })
    }

    fn sweep(&self, pixels: usize) -> Result<Sweep> {
        let &Self { planes, near, far, window, unseen, temperature, .. } = self;
        ensure!(
            pixels * planes <= COSTS,
            "{planes} planes of {pixels} pixels take over 4 GiB; lower `planes`, or import at a smaller `size`"
        );
        Ok(Sweep { planes, near, far, window, unseen: unseen as f32, temperature: temperature as f32 })
    }
}

/// For each target, the photo whose camera is nearest to its own; of equals, the first.
fn copy(window: &Window) -> Prediction {
    let nearest = |view: usize| {
        let apart = |index: &usize| {
            window.camera(*index).position.distance_squared(window.camera(CONTEXT + view).position)
        };
        window.rgb((0..CONTEXT).min_by(|a, b| apart(a).total_cmp(&apart(b))).unwrap_or(0))
    };
    let rgb = (0..TARGETS).flat_map(nearest).map(|colour| Vec3::from(colour.map(f32::from)) / 255.0);
    Prediction { rgb: rgb.collect(), depth: None }
}

/// The mean of the photos that hold a point.
fn seen_colour(photos: &[Photo], point: Vec3) -> Option<Vec3> {
    let (mut sum, mut count) = (Vec3::ZERO, 0.0);
    for photo in photos {
        let spot = photo.find(point);
        if spot.is_inside {
            (sum, count) = (sum + photo.colour(spot), count + 1.0);
        }
    }
    (count > 0.0).then(|| (sum / count).clamp(Vec3::ZERO, Vec3::ONE))
}

fn mean_colour(window: &Window) -> Vec3 {
    let pixels = (0..CONTEXT).flat_map(|index| window.rgb(index));
    let sum: DVec3 = pixels.map(|colour| DVec3::from(colour.map(f64::from))).sum();
    (sum / (255 * CONTEXT * window.rgb(0).len()) as f64).as_vec3()
}
