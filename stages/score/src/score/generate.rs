//! `score.generate`: score files with known separations.

use crate::table::read::Role;
use crate::table::write;
use anyhow::Result;
use indexmap::IndexMap;
use pipe_builtin::{Builtin, Input, Invalid, Output, Task};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::f64::consts::TAU;

const MAX_ROWS: usize = 100_000_000;
const GROUPS: usize = 50;

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Generate {
    /// How many rows, up to 100,000,000. Half are positive.
    rows: usize,
    /// Each detector's separation: the distance between its classes' means, in standard deviations.
    detectors: IndexMap<String, f64>,
    /// The correlation between any two detectors within a class, from 0 to 1.
    correlation: f64,
    /// The random seed for the scores.
    seed: u64,
}

impl Default for Generate {
    fn default() -> Self {
        let detectors = [("a".into(), 3.0), ("b".into(), 2.5), ("c".into(), 2.0)].into();
        Self { rows: 20_000, detectors, correlation: 0.3, seed: 17 }
    }
}

impl Builtin for Generate {
    const NAME: &'static str = "score.generate";
    const ABOUT: &'static str = "Writes normally distributed scores, to try a pipeline with no data";
    const INPUTS: &'static [Input] = &[];

    fn outputs() -> Vec<Output> {
        vec![
            Output::new("scores", "scores", "`NAME.csv` for each detector: `id`, `group`, `label`, `score`")
                .within(2e-9, 0.0, &[]),
        ]
    }

    fn check(&self, _: &[&str]) -> Result<(), Invalid> {
        if !(1..=MAX_ROWS).contains(&self.rows) {
            return Err(Invalid::new("rows", format!("must be from 1 to {MAX_ROWS}")));
        }
        if !(0.0..=1.0).contains(&self.correlation) {
            return Err(Invalid::new("correlation", "must be from 0 to 1"));
        }
        let plain = |name: &str| name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
        match self.detectors.keys().find(|name| !plain(name) || !matches!(Role::of(name), Role::Detector(_)))
        {
            Some(name) => Err(Invalid::new(
                "detectors",
                format!("`{name}` cannot name a detector; use letters, digits, _ and -"),
            )),
            None if self.detectors.is_empty() => {
                Err(Invalid::new("detectors", "name at least one, as in `{ a = 2.0 }`"))
            }
            None => Ok(()),
        }
    }

    fn run(self, task: &Task) -> Result<()> {
        let folder = task.output("scores")?;
        std::fs::create_dir_all(folder)?;
        let shared = self.normals(0);
        for ((name, separation), stream) in self.detectors.iter().zip(1..) {
            let own = self.normals(stream);
            write::rows(
                &folder.join(format!("{name}.csv")),
                b',',
                &["id", "group", "label", "score"],
                self.rows,
                |row, line| {
                    let positive = row % 2 == 0;
                    let noise =
                        self.correlation.sqrt() * shared[row] + (1.0 - self.correlation).sqrt() * own[row];
                    line.text(&format!("row{row:08}"));
                    line.text(&format!("g{:02}", row / 2 % GROUPS));
                    line.flag(Some(positive));
                    line.score(((noise + if positive { *separation } else { 0.0 }) * 1e9).round() / 1e9);
                },
            )?;
        }
        Ok(())
    }
}

impl Generate {
    fn normals(&self, stream: u64) -> Vec<f64> {
        let mut random = ChaCha8Rng::seed_from_u64(self.seed);
        random.set_stream(stream);
        let mut normal =
            || (-2.0 * (1.0 - random.random::<f64>()).ln()).sqrt() * (TAU * random.random::<f64>()).cos();
        (0..self.rows).map(|_| normal()).collect()
    }
}
