//! What `scene.evaluate` and `scene.score` share: measuring and drawing each window, and the report of them all.

use crate::collection::{Place, TARGETS, Window, files};
use crate::metrics::{Further, Metrics, by_scene, measure};
use anyhow::Result;
use glam::Vec3;
use pipe_builtin::{Output, Progress, Task};
use pipe_model::{Pixel, Target};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub const PANELS: &[&str] = &["colour: truth", "colour: prediction", "depth: truth", "depth: prediction"];

/// With a smaller `visible_share`, PSNR says more of where a prediction is black than of what it shows.
pub const LEAST_VISIBLE: f64 = 0.5;

/// The report, and the images.
pub fn outputs() -> [Output; 2] {
    [
        Output::new("report", "report.json", "`windows`, `scenes`, and `metrics`: the mean over scenes"),
        Output::new(
            "images",
            "images",
            "for each window: true and predicted colour, true and predicted depth",
        ),
    ]
}

/// What is measured of a window's pixels.
#[derive(Clone, Copy, PartialEq)]
pub enum Measures {
    /// The metrics of a rendering, without the further ones.
    Basic,
    All,
    ColourAndDepth,
    Colour,
}

pub struct Scorecard<'a> {
    task: &'a Task,
    places: &'a [Place],
    figures: Vec<Value>,
    /// The hash of each window that predictions were held against. A basic report has none.
    truths: Vec<[u8; 32]>,
}

impl<'a> Scorecard<'a> {
    pub fn start(task: &'a Task, places: &'a [Place]) -> Result<Self> {
        std::fs::create_dir_all(task.output("images")?)?;
        task.report(Progress { done: 0, total: places.len() as u64, loss: None });
        Ok(Self { task, places, figures: Vec::new(), truths: Vec::new() })
    }

    /// Takes the next of the places.
    pub fn add(
        &mut self,
        window: &Window,
        targets: &[Target],
        pixels: &[Pixel],
        measures: Measures,
    ) -> Result<()> {
        let (done, [height, width]) = (self.figures.len(), window.size());
        let Place { scene, start } = &self.places[done];
        let scene: String = files::plain(scene).chars().take(100).collect();
        let path = self.task.output("images")?.join(format!("{done:03}_{scene}_{start}.png"));
        let picture = || side_by_side(pixels, targets, width, measures != Measures::Colour);
        let (drawn, figures) = rayon::join(
            || files::write_png(&path, [TARGETS * height, 4 * width], &picture()),
            || figures(window, targets, pixels, measures),
        );
        self.figures.push(figures);
        if measures != Measures::Basic {
            self.truths.push(window.digest());
        }
        self.task.report(Progress { done: done as u64 + 1, total: self.places.len() as u64, loss: None });
        drawn
    }

    /// The figures, after the fields of `head`.
    pub fn report(mut self, mut head: Value) -> Value {
        let (scenes, metrics) = by_scene(self.places, &self.figures);
        let window = |(place, metrics): (&Place, &Value)| json!({ "scene": place.scene, "start": place.start, "metrics": metrics });
        if !self.truths.is_empty() {
            self.truths.sort_unstable();
            head["truth"] =
                format!("sha256:{}", hex::encode(Sha256::digest(self.truths.as_flattened()))).into();
        }
        head["metrics"] = metrics;
        head["scenes"] =
            scenes.iter().map(|(scene, metrics)| json!({ "scene": scene, "metrics": metrics })).collect();
        head["windows"] = self.places.iter().zip(&self.figures).map(window).collect();
        head
    }
}

fn figures(window: &Window, targets: &[Target], pixels: &[Pixel], measures: Measures) -> Value {
    let basic = || measure(pixels, targets, window.size());
    if measures == Measures::Basic {
        return json!(basic());
    }
    let (basic, further) =
        rayon::join(basic, || Further::of(window, pixels, targets, measures != Measures::Colour));
    let basic = match measures {
        Measures::Basic | Measures::All => basic,
        Measures::ColourAndDepth => Metrics { normal_deg: None, visibility_iou: None, ..basic },
        Measures::Colour => Metrics { psnr: basic.psnr, ssim: basic.ssim, ..Metrics::default() },
    };
    further.beside(basic)
}

/// [`PANELS`] for each view. Near is bright, and unknown is black.
fn side_by_side(pixels: &[Pixel], targets: &[Target], width: usize, has_depth: bool) -> Vec<[u8; 3]> {
    let farthest =
        targets.iter().filter(|target| target.visible).map(|target| target.depth).fold(1e-3, f32::max);
    let shade = |depth: f32, is_known: bool| match is_known {
        true => Vec3::new(1.0, 0.9, 0.5).lerp(Vec3::new(0.1, 0.15, 0.45), (depth / farthest).min(1.0)),
        false => Vec3::ZERO,
    };
    let row = |(pixels, targets): (&[Pixel], &[Target])| -> Vec<Vec3> {
        let colour = targets.iter().map(|t| t.rgb).chain(pixels.iter().map(|p| p.rgb));
        let depth = targets.iter().map(|t| shade(t.depth, t.visible));
        colour.chain(depth).chain(pixels.iter().map(|p| shade(p.depth, has_depth))).collect()
    };
    let rows = pixels.chunks(width).zip(targets.chunks(width)).flat_map(row);
    rows.map(|rgb| (rgb * 255.0).round().to_array().map(|channel| channel as u8)).collect()
}
