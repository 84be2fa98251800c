//! `scene.import@1`, kept so that its seals replay. What it writes must never change, faults included: it loses
//! instant-ngp's depth, masks and distortion, takes mirrored poses, and deals one sequence's clips to several splits.
//! The same goes for the few functions that it shares with the next version.

mod hypersim;
mod nerfstudio;
mod seven;
mod shot;
mod tum;

use super::{Format, Intrinsics, warp};
use crate::collection::{FRAMES, Frame, SIDES, Scene, check_size, check_splits, files, folders};
use anyhow::{Context, Result, bail, ensure};
use glam::DMat3;
use pipe_builtin::{Builtin, Input, Invalid, Output, Progress, Task};
use pipe_score::{Shares, fraction};
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use shot::{Capture, Lens, Shot};
use std::num::NonZeroUsize;
use std::path::Path;

const HOLDOUT: &str = "holdout";

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Import {
    /// `hypersim`, `nerfstudio` (which reads Blender's files too), `tum` or `7scenes`.
    format: Format,
    /// Height and width. Without it, the capture's.
    size: Option<[usize; 2]>,
    /// Takes one frame in this many.
    every: Option<NonZeroUsize>,
    /// Cuts a longer capture into scenes of this many frames.
    clip: Option<NonZeroUsize>,
    /// Each split's share of the scenes, by a hash of their ids. Without it, the format's own splits, else `train`.
    splits: Option<Shares>,
    /// `[fx, fy, cx, cy]` or a 3 × 3 matrix, at the capture's own size, in place of the capture's.
    intrinsics: Option<Intrinsics>,
    /// The depth value of one metre, in place of the format's: 1000 for millimetres.
    depth_scale: Option<f64>,
    /// Reads Hypersim's test scenes too, into `holdout/`.
    #[serde(default)]
    holdout: bool,
}

#[derive(Default, Serialize)]
struct Report {
    scenes: Vec<Value>,
    dropped_scenes: Vec<Value>,
    dropped_frames: Vec<Value>,
    warnings: Vec<String>,
}

impl Builtin for Import {
    const NAME: &'static str = "scene.import";
    const ABOUT: &'static str =
        "Kept for old seals: it ignores some of a capture's contents without a warning";
    const INPUTS: &'static [Input] = &[Input::required("capture", "a capture's folder, or a folder of them")];

    fn outputs() -> Vec<Output> {
        let about =
            "`scenes` with each one's `warp` error, `dropped_scenes`, `dropped_frames` and `warnings`";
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
        }
        match self.depth_scale {
            Some(..=0.0) => Err(Invalid::new("depth_scale", "must be above 0")),
            _ => Ok(()),
        }
    }

    fn run(self, task: &Task) -> Result<()> {
        let (captures, root) = (self.find(task.input("capture")?)?, task.output("scenes")?);
        let (mut report, total) = (Report::default(), captures.len() as u64);
        for (done, (id, capture)) in (0..).zip(captures) {
            task.report(Progress { done, total, loss: None });
            let before = report.scenes.len();
            let reason = match capture {
                Ok(capture) => self.convert(capture, root, &mut report)?,
                Err(error) => format!("{error:#}"),
            };
            if report.scenes.len() == before {
                eprintln!("dropped `{id}`: {reason}");
                report.dropped_scenes.push(json!({ "scene": id, "reason": reason }));
            }
        }
        report.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
        ensure!(!report.scenes.is_empty(), "every capture was dropped, for the reasons above");
        task.write_json("report", &report)
    }
}

impl Import {
    fn find(&self, root: &Path) -> Result<Vec<(String, Result<Capture>)>> {
        type Layout = (Format, &'static str, fn(&Path) -> bool, &'static str);
        const LAYOUTS: [Layout; 4] = [
            (Format::Hypersim, "hypersim", hypersim::recognises, hypersim::LOOKED_FOR),
            (Format::Nerfstudio, "nerfstudio", nerfstudio::recognises, nerfstudio::LOOKED_FOR),
            (Format::Tum, "tum", tum::recognises, tum::LOOKED_FOR),
            (Format::Seven, "7scenes", seven::recognises, seven::LOOKED_FOR),
        ];
        let (_, name, recognises, looked_for) = LAYOUTS[self.format as usize];
        let found = folders(root, recognises)?;
        if found.is_empty() {
            let other =
                LAYOUTS.iter().find(|layout| folders(root, layout.2).is_ok_and(|found| !found.is_empty()));
            let hint =
                other.map_or(String::new(), |layout| format!("; it looks like `format = \"{}\"`", layout.1));
            bail!(
                "{} holds no {name} capture: looked in every folder for {looked_for}{hint}",
                files::name(root)
            );
        }
        let tables = (self.format == Format::Hypersim).then(|| hypersim::Tables::find(root)).transpose()?;
        let mut captures = Vec::new();
        for folder in &found {
            let id = files::plain(&if folder == root {
                files::name(root)
            } else {
                folder.strip_prefix(root)?.display().to_string()
            });
            let given = self.intrinsics.is_some();
            match self.format {
                Format::Hypersim => {
                    captures.extend(tables.iter().flat_map(|tables| tables.captures(folder, self.holdout)))
                }
                Format::Nerfstudio => captures.extend(nerfstudio::captures(folder, &id)),
                Format::Tum => captures.push((id.clone(), tum::capture(folder, id, given))),
                Format::Seven => captures.push((id.clone(), seven::capture(root, folder, id, given))),
            }
        }
        Ok(captures)
    }

    /// Writes a capture's scenes. Gives the reason to report if there are none.
    fn convert(
        &self,
        Capture { id, split, shots, warnings }: Capture,
        root: &Path,
        report: &mut Report,
    ) -> Result<String> {
        let (mut dropped, mut usable) = (Vec::new(), Vec::new());
        for (number, shot) in shots {
            match shot {
                Ok(shot) => usable.push((number, self.adjust(shot))),
                Err(error) => dropped.push((number, format!("{error:#}"))),
            }
        }
        let usable: Vec<(u64, Shot)> =
            usable.into_iter().step_by(self.every.map_or(1, NonZeroUsize::get)).collect();
        let native = usable.iter().find_map(|(_, shot)| shot.size().ok()).unwrap_or([*SIDES.start(); 2]);
        let size = self.size.unwrap_or(native);
        if check_size(size).is_err() {
            return Ok(format!("its images have the size {size:?}; give a `size` in {SIDES:?}"));
        }

        let clip = self.clip.map(NonZeroUsize::get).filter(|&clip| clip < usable.len());
        let (mut scenes, mut last) = (Vec::<(Scene, String)>::new(), Vec::new());
        for batch in usable.chunks(4 * rayon::current_num_threads()) {
            let frames: Vec<Result<Frame>> =
                batch.par_iter().map(|(_, shot)| shot.load(native, size)).collect();
            for (&(number, _), frame) in batch.iter().zip(frames) {
                let Ok(frame) = frame.map_err(|error| dropped.push((number, format!("{error:#}")))) else {
                    continue;
                };
                if scenes.is_empty() || Some(last.len()) == clip {
                    let id = clip.map_or(id.clone(), |_| format!("{id}_{:03}", scenes.len()));
                    ensure!(
                        report.scenes.iter().all(|other| other["scene"] != id),
                        "two captures would be the scene `{id}`; rename one's folder"
                    );
                    let split = self.split(&id, split.as_deref());
                    scenes.push((Scene::create(root.join(&split).join(files::plain(&id)), id, size)?, split));
                    last.clear();
                }
                let (scene, _) = scenes.last_mut().context("a scene was just begun")?;
                let listed = scene.write_frame(last.len(), number, &frame)?;
                scene.manifest.frames.push(listed);
                last.push(number);
            }
        }
        if scenes.len() > 1 && Some(last.len()) != clip {
            scenes.pop().map_or(Ok(()), |(scene, _)| std::fs::remove_dir_all(scene.folder))?;
            dropped.extend(
                last.into_iter().map(|number| (number, "it lies after the last whole clip".to_owned())),
            );
        }

        report.warnings.extend(
            warnings.iter().filter(|_| !scenes.is_empty()).map(|warning| format!("`{id}`: {warning}")),
        );
        for (scene, split) in &scenes {
            scene.write_manifest()?;
            let (id, frames, warp) =
                (&scene.manifest.scene_id, scene.manifest.frames.len(), warp::check(scene)?);
            report.warnings.extend(warp.warning.iter().map(|warning| format!("`{id}`: {warning}")));
            report.warnings.extend(
                (frames < FRAMES).then(|| format!("`{id}` has {frames} frames, and a window needs {FRAMES}")),
            );
            report
                .scenes
                .push(json!({ "scene": id, "split": split, "frames": frames, "size": size, "warp": warp }));
        }
        dropped.sort();
        let reason = dropped.first().map_or("it lists no frame".to_owned(), |(number, why)| {
            format!("no frame can be read; of frame {number}, {why}")
        });
        report.dropped_frames.extend(
            dropped
                .into_iter()
                .map(|(frame, reason)| json!({ "scene": id, "frame": frame, "reason": reason })),
        );
        Ok(reason)
    }

    fn adjust(&self, mut shot: Shot) -> Shot {
        match self.intrinsics {
            Some(Intrinsics::Four(four)) => shot.lens = Lens::Pixels(shot::intrinsics(four), None),
            Some(Intrinsics::Matrix(rows)) => {
                shot.lens = Lens::Pixels(DMat3::from_cols_array_2d(&rows).transpose(), None)
            }
            None => {}
        }
        shot.depth.iter_mut().zip(self.depth_scale).for_each(|(depth, scale)| depth.per_metre = scale);
        shot
    }

    fn split(&self, id: &str, own: Option<&str>) -> String {
        match &self.splits {
            Some(shares) if own != Some(HOLDOUT) => shares.at(fraction("import", id)),
            _ => own.unwrap_or("train"),
        }
        .to_owned()
    }
}
