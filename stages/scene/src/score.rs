//! `scene.score`: measures any model's predictions as `scene.evaluate` measures ours.

use crate::baseline::{Baseline, RECORD};
use crate::bounds::Bounds;
use crate::collection::{Collection, files};
use crate::predictions::Prediction;
use crate::scorecard::{self, Measures, Scorecard};
use anyhow::{Result, ensure};
use pipe_builtin::{Builtin, Input, Output, Task};
use pipe_model::Pixel;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::path::Path;

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Score {
    /// The box within which views are judged: its least and greatest x, y and z in the first view's frame, or a
    /// `model` as `scene.train` takes it, for that model's box.
    bounds: Bounds,
}

impl Builtin for Score {
    const NAME: &'static str = "scene.score";
    const ABOUT: &'static str = "Measures any model's predictions of the target views against the truth";
    const INPUTS: &'static [Input] = &[
        Input::required("predictions", "a folder of `SCENE/START/rgb.npy`, and perhaps `depth.npy`"),
        Input::required("scenes", "a collection"),
        Input::required("windows", "from `scene.windows`"),
    ];
    const PANELS: &'static [&'static str] = scorecard::PANELS;

    fn outputs() -> Vec<Output> {
        let [report, images] = scorecard::outputs();
        vec![report.within(1e-9, 1e-9, &[]), images]
    }

    fn run(self, task: &Task) -> Result<()> {
        let (collection, predictions) =
            (Collection::open(task.input("scenes")?)?, task.input("predictions")?);
        let (places, config) = (collection.places(task.input("windows")?)?, self.bounds.config());
        Prediction::check_complete(predictions, &places)?;
        let mut head = json!({ "parameters": self, "data": collection.kind_of_data(&places) });
        if let Some(baseline) = self.baseline(predictions)? {
            head["baseline"] = json!(baseline);
        }
        let mut scorecard = Scorecard::start(task, &places)?;
        for place in &places {
            let window = collection.window(place)?;
            let Prediction { rgb, depth } = Prediction::read(predictions, place, window.size())?;
            let mut pixels: Vec<Pixel> =
                rgb.into_iter().map(|rgb| Pixel { rgb, ..Pixel::default() }).collect();
            pixels.iter_mut().zip(depth.iter().flatten()).for_each(|(pixel, &depth)| pixel.depth = depth);
            let measures = if depth.is_some() { Measures::ColourAndDepth } else { Measures::Colour };
            scorecard.add(&window, &window.targets(&config), &pixels, measures)?;
        }
        let report = scorecard.report(head);
        warn(&report["metrics"], &places[0].folder(predictions)?);
        task.write_json("report", &report)
    }
}

/// Of what is no error, but is seldom meant. `folder` holds the prediction of one window.
fn warn(metrics: &Value, folder: &Path) {
    if metrics["visible_share"].as_f64().is_some_and(|share| share < scorecard::LEAST_VISIBLE) {
        eprintln!("warning: most surfaces lie outside the box, where the truth is black; widen `bounds`");
    }
    match metrics["depth_absrel"].as_f64() {
        Some(10.0..) => eprintln!("warning: depth is over ten times off; it must be in metres"),
        Some(_) => {}
        None => {
            let names = std::fs::read_dir(folder)
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| files::name(&entry.path()));
            for name in names.filter(|name| name.to_lowercase().contains("depth") && name != "depth.npy") {
                eprintln!("warning: {name} is not read; depth must be in depth.npy");
            }
        }
    }
}

impl Score {
    /// A baseline that was made for another box is black in the wrong places, and so too easy to beat.
    fn baseline(&self, predictions: &Path) -> Result<Option<Baseline>> {
        let record = predictions.join(RECORD);
        if !record.exists() {
            return Ok(None);
        }
        let baseline: Baseline = files::json(&record)?;
        ensure!(
            baseline.bounds == self.bounds,
            "the baseline was made for the bounds {:?}, not {:?}; give `scene.baseline` the same `bounds`",
            baseline.bounds.0,
            self.bounds.0
        );
        Ok(Some(baseline))
    }
}
