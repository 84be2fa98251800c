//! `scene.audit`: whether the evidence's confidence tells a surface from the space around it.

mod rays;

use crate::checkpoint::{self, Study, check_samples};
use crate::metrics::{by_scene, mean, quantile};
use anyhow::Result;
use pipe_builtin::{Builtin, Input, Invalid, Output, Progress, Task};
use pipe_score::{Ranking, Table, Tie, fraction};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rays::Probed;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const RESAMPLES: usize = 2000;
/// About how many of a window's pixels go into the score table.
const SCORED_RAYS: f64 = 512.0;
/// Pooled figures count confidence in this many steps, so that memory does not grow with the windows.
const LEVELS: usize = 1 << 16;
const NOTES: [&str; 2] = [
    "The confidence has no learned part: it is the same for every checkpoint.",
    "`pooled` is secondary, since the samples on a ray are correlated. `macro` gives each scene equal weight.",
];

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Audit {
    /// Which checkpoint of a folder to use, as a Python index into them in step order: -1 is the last.
    index: i64,
    /// Samples along each ray.
    samples: usize,
    /// The random seed for resampling scenes, and for choosing the rays in `scores`.
    seed: u64,
}

impl Default for Audit {
    fn default() -> Self {
        Self { index: -1, samples: 256, seed: 17 }
    }
}

impl Builtin for Audit {
    const NAME: &'static str = "scene.audit";
    const ABOUT: &'static str =
        "Measures how well the evidence's confidence separates surfaces from free and hidden space";
    const TENSOR: bool = true;
    const INPUTS: &'static [Input] = checkpoint::INPUTS;

    fn outputs() -> Vec<Output> {
        let about = "`bins`, `surface_vs_free`, `surface_vs_behind`, `rays` and `risk`, for `windows`, `scenes` and `macro`";
        vec![
            Output::new("report", "report.json", about).within(1e-3, 1e-3, &[]),
            // A ray whose error lies at the median can change its label.
            Output::new("scores", "scores.csv", "a score table of rays, with `risk`, `spread` and `leak`")
                .within(1e-3, 1e-3, &["label"]),
        ]
    }

    fn check(&self, _: &[&str]) -> Result<(), Invalid> {
        check_samples(self.samples)
    }

    fn run(self, task: &Task) -> Result<()> {
        let study = Study::open(task, self.index)?;
        let (config, salt) = (&study.config, format!("audit:{}", self.seed));
        let (mut figures, mut table, mut pooled) =
            (Vec::new(), Table::default(), vec![[0u64; 3]; LEVELS + 1]);
        table.detectors.extend(["risk", "spread", "leak"].map(|name| (name.to_owned(), Vec::new())));
        for (done, place) in study.places.iter().enumerate() {
            task.report(Progress { done: done as u64, total: study.places.len() as u64, loss: None });
            let window = study.collection.window(place)?;
            let (evidence, targets) = (window.evidence(config), window.targets(config));
            let density = study.predict(&evidence)?.density_logit;
            let audited = rays::probe(config, evidence.confidence(), &density, &targets, self.samples);
            figures.push(audited.figures(&targets));
            for (bin, values) in audited.bins.iter().enumerate() {
                values
                    .iter()
                    .for_each(|value| pooled[((value * LEVELS as f32 + 0.5) as usize).min(LEVELS)][bin] += 1);
            }
            let median = audited.median_error();
            for &Probed { index, error, risk, spread, leak } in &audited.rays {
                let id = format!("{}/{}/{index}", place.scene, place.start);
                if fraction(&salt, &id) < SCORED_RAYS / targets.len() as f64 {
                    table.ids.push(&id);
                    table.labels.get_or_insert_default().push(median.map(|median| error > median));
                    table.groups.get_or_insert_default().push(&place.scene);
                    table
                        .detectors
                        .values_mut()
                        .zip([risk, spread, leak])
                        .for_each(|(column, score)| column.push(score));
                }
            }
        }

        let (scenes, mut all) = by_scene(&study.places, &figures);
        let mut secondary = json!({ "secondary": true });
        for (name, other) in [("surface_vs_free", 0), ("surface_vs_behind", 2)] {
            let aurocs: Vec<f64> =
                scenes.values().filter_map(|scene| scene[name]["auroc"].as_f64()).collect();
            all[name]["auroc_interval"] = json!(interval(&aurocs, self.seed));
            let tie = |(level, counts): (usize, &[u64; 3])| Tie {
                score: level as f64 / LEVELS as f64,
                positives: counts[1],
                negatives: counts[other],
            };
            secondary[name] = rays::separation(&Ranking::counted(pooled.iter().enumerate().rev().map(tie)));
        }
        let headed = |mut head: Value, figures: &Value| {
            figures.as_object().into_iter().flatten().for_each(|(key, value)| head[key] = value.clone());
            head
        };
        let body = json!({
            "notes": NOTES,
            "macro": all,
            "pooled": secondary,
            "scenes": scenes.iter().map(|(scene, figures)| headed(json!({ "scene": scene }), figures)).collect::<Value>(),
            "windows": study.places.iter().zip(&figures).map(|(place, figures)| headed(json!(place), figures)).collect::<Value>(),
        });
        table.write(task.output("scores")?)?;
        task.write_json("report", &study.report(&self, body))
    }
}

/// The middle 95% of the means of resamples. One scene gives no interval.
fn interval(scenes: &[f64], seed: u64) -> Option<[f64; 2]> {
    if scenes.len() < 2 {
        return None;
    }
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let resample =
        |_| mean(scenes.iter().map(|_| scenes[random.random_range(0..scenes.len() as u32) as usize]));
    let mut means: Vec<f64> = (0..RESAMPLES).filter_map(resample).collect();
    means.sort_by(f64::total_cmp);
    Some([quantile(&means, 0.025)?, quantile(&means, 0.975)?])
}
