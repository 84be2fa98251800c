//! `scene.import`: reads captures in other layouts into a collection.
//!
//! Whatever a capture says of its images, depth, cameras or splits is either read or named in the report.

mod capture;
mod convert;
mod depth;
mod find;
pub(crate) mod hypersim;
pub(crate) mod lens;
mod nerfstudio;
pub(crate) mod read;
mod report;
mod seven;
mod shot;
mod splits;
mod tum;
pub(crate) mod v1;
pub(crate) mod warp;

use crate::collection::{check_size, check_splits};
use anyhow::{Result, ensure};
use capture::{Found, OwnSplit};
use glam::DMat3;
use lens::Lens;
use pipe_builtin::{Builtin, Input, Invalid, Output, Progress, Task};
use pipe_score::Shares;
use report::Report;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::num::NonZeroUsize;

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
enum Format {
    Hypersim,
    #[serde(alias = "blender")]
    Nerfstudio,
    Tum,
    #[serde(rename = "7scenes")]
    Seven,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Import {
    /// `hypersim`, `nerfstudio` (which reads instant-ngp's and Blender's files too), `tum` or `7scenes`.
    format: Format,
    /// Height and width. Without it, the capture's.
    size: Option<[usize; 2]>,
    /// Takes one frame in this many.
    every: Option<NonZeroUsize>,
    /// Cuts a longer capture into scenes of this many frames.
    clip: Option<NonZeroUsize>,
    /// Each split's share of the sequences that have no split of their own, by a hash of their ids. Without it, `train`.
    splits: Option<Shares>,
    /// The captures' own splits that `splits` shares out anew: `["train"]` takes `val` out of 7-Scenes' training sequences.
    #[serde(default)]
    resplit: Vec<OwnSplit>,
    /// Lets one sequence lie in several splits, by its own lists of frames or clip by clip. Scores on it are not of unseen scenes.
    #[serde(default)]
    split_sequences: bool,
    /// `[fx, fy, cx, cy]` or a 3 × 3 matrix, at the capture's own size, in place of the capture's.
    intrinsics: Option<Intrinsics>,
    /// The depth value of one metre, in place of the format's: 1000 for millimetres.
    depth_scale: Option<f64>,
    /// Reads Hypersim's test scenes too, into `holdout/`.
    #[serde(default)]
    holdout: bool,
}

#[derive(Clone, Copy, Deserialize, Serialize, JsonSchema)]
#[serde(untagged, expecting = "expected [fx, fy, cx, cy], or a 3 × 3 matrix")]
#[schemars(inline)]
enum Intrinsics {
    Four([f64; 4]),
    Matrix([[f64; 3]; 3]),
}

impl Import {
    /// The lens that `intrinsics` gives.
    fn given_lens(&self) -> Option<Lens> {
        let matrix = match self.intrinsics? {
            Intrinsics::Four(four) => lens::intrinsics(four),
            Intrinsics::Matrix(rows) => DMat3::from_cols_array_2d(&rows).transpose(),
        };
        Some(Lens::pinhole(matrix, None))
    }
}

impl Builtin for Import {
    const NAME: &'static str = "scene.import";
    const VERSION: u32 = 2;
    const ABOUT: &'static str =
        "Reads Hypersim, nerfstudio, instant-ngp, Blender, TUM or 7-Scenes captures into a collection";
    const INPUTS: &'static [Input] = &[Input::required("capture", "a capture's folder, or a folder of them")];

    fn outputs() -> Vec<Output> {
        let about = "`scenes` with each one's `sequence`, `split` and `warp` error, `dropped_scenes`, `dropped_frames` and `warnings`";
        vec![
            Output::new("scenes", "scenes", "a collection").within(1e-9, 1e-6, &[]),
            Output::new("report", "report.json", about).within(1e-6, 1e-3, &[]),
        ]
    }

    fn check(&self, _: &[&str]) -> Result<(), Invalid> {
        self.size.map_or(Ok(()), check_size)?;
        if let Some(splits) = &self.splits {
            splits.check("splits")?;
            check_splits("splits", splits.names())?;
        } else if !self.resplit.is_empty() {
            return Err(Invalid::new("resplit", "needs `splits`, such as { train = 0.7, val = 0.3 }"));
        }
        if self.resplit.contains(&OwnSplit::Holdout) {
            return Err(Invalid::new(
                "resplit",
                "what is held out stays held out; take `holdout` off the list",
            ));
        }
        if self.given_lens().is_some_and(|lens| !lens.matrix.inverse().is_finite()) {
            return Err(Invalid::new("intrinsics", "have no inverse; neither focal length may be 0"));
        }
        match self.depth_scale {
            Some(..=0.0) => Err(Invalid::new("depth_scale", "must be above 0")),
            _ => Ok(()),
        }
    }

    fn run(self, task: &Task) -> Result<()> {
        let mut report = Report::default();
        let captures = find::captures(&self, task.input("capture")?, &mut report)?;
        // Splits are settled last, when it is known which captures could be read.
        let root = task.output("scenes")?;
        let waiting = root.join(".unsplit");
        let (mut scenes, total) = (Vec::new(), captures.len() as u64);
        for (done, Found { id, capture }) in (0..).zip(captures) {
            task.report(Progress { done, total, loss: None });
            match capture {
                Ok(capture) => scenes.extend(convert::scenes(&self, capture, &waiting, &mut report)?),
                Err(error) => report.drop_scene(&id, format!("{error:#}")),
            }
        }
        if !scenes.is_empty() {
            splits::place(&self, scenes, root, &mut report)?;
            std::fs::remove_dir(&waiting)?;
        }
        report.print();
        ensure!(!report.scenes.is_empty(), "every capture was dropped, for the reasons above");
        task.write_json("report", &report)
    }
}
