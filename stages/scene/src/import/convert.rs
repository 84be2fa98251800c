//! Writes one capture's frames as scenes, whole or in clips.

use super::capture::{Capture, OwnSplit, Take};
use super::report::{DroppedFrame, Report};
use super::shot::Shot;
use super::warp::{self, Warp};
use super::{Import, lens, read};
use crate::collection::{FRAMES, Frame, SIDES, Scene, check_size, files};
use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use sha2::{Digest, Sha256};
use std::cmp::Reverse;
use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::Path;

/// A scene on disk that has no split yet.
pub struct Written {
    pub scene: Scene,
    pub sequence: String,
    pub own_split: Option<OwnSplit>,
    pub warp: Warp,
    /// A hash of each frame's colours and pose.
    pub views: Vec<[u8; 32]>,
}

struct Usable {
    number: u64,
    shot: Shot,
}

struct Clip {
    scene: Scene,
    frames: Vec<Kept>,
}

struct Kept {
    number: u64,
    has_depth: bool,
    view: [u8; 32],
}

/// Writes the capture's scenes under `folder`. An error is the output's; the capture's faults go to `report`.
pub fn scenes(import: &Import, capture: Capture, folder: &Path, report: &mut Report) -> Result<Vec<Written>> {
    let Capture { id, sequence, split: own_split, takes, mut warnings } = capture;
    let (mut usable, mut dropped) = (Vec::new(), Vec::new());
    let mut drop_frame = |frame, reason| dropped.push(DroppedFrame { scene: id.clone(), frame, reason });
    for Take { number, shot } in takes {
        match shot {
            Ok(mut shot) => {
                if let Some(depth) = &mut shot.depth {
                    depth.per_metre = import.depth_scale.unwrap_or(depth.per_metre);
                }
                usable.push(Usable { number, shot });
            }
            Err(error) => drop_frame(number, format!("{error:#}")),
        }
    }
    let usable: Vec<Usable> = usable.into_iter().step_by(import.every.map_or(1, NonZeroUsize::get)).collect();
    let native = usable.iter().find_map(|usable| read::image_size(&usable.shot.colour).ok());
    let native = native.unwrap_or([*SIDES.start(); 2]);
    let size = import.size.unwrap_or(native);
    if check_size(size).is_err() {
        report.drop_scene(&id, format!("its images have the size {size:?}; give a `size` in {SIDES:?}"));
        return Ok(Vec::new());
    }

    let length = import.clip.map(NonZeroUsize::get).filter(|&length| length < usable.len());
    let is_whole = |clip: &Clip| Some(clip.frames.len()) == length;
    let mut clips = Vec::new();
    for batch in usable.chunks(4 * rayon::current_num_threads()) {
        let frames: Vec<_> = batch.par_iter().map(|usable| usable.shot.load(native, size)).collect();
        for (&Usable { number, .. }, frame) in batch.iter().zip(frames) {
            let Ok(frame) = frame.map_err(|error| drop_frame(number, format!("{error:#}"))) else { continue };
            if clips.last().is_none_or(is_whole) {
                let name = length.map_or(id.clone(), |_| format!("{id}_{:03}", clips.len()));
                clips.push(Clip::begin(folder, name, size)?);
            }
            clips.last_mut().context("a clip was just begun")?.add(number, &frame)?;
        }
    }
    if clips.len() > 1
        && let Some(rest) = clips.pop_if(|clip| !is_whole(clip))
    {
        std::fs::remove_dir_all(rest.scene.folder)?;
        for frame in rest.frames {
            drop_frame(frame.number, "it lies after the last whole clip".to_owned());
        }
    }

    dropped.sort_by_key(|dropped| dropped.frame);
    if clips.is_empty() {
        report.drop_scene(&id, why_empty(&dropped));
    } else {
        warnings.extend(doubts(&usable[0].shot, native, size));
        let frames = || clips.iter().flat_map(|clip| &clip.frames);
        if let without @ 1.. = frames().filter(|frame| !frame.has_depth).count() {
            let all = frames().count();
            warnings.push(format!(
                "{without} of its {all} frames have no depth, which training and scoring need"
            ));
        }
    }
    warnings.iter().for_each(|warning| report.warn(&id, warning));
    report.dropped_frames.extend(dropped);

    let mut written = Vec::new();
    for Clip { scene, frames } in clips {
        scene.write_manifest()?;
        let (id, warp) = (&scene.manifest.scene_id, warp::check(&scene)?);
        if let Some(warning) = &warp.warning {
            report.warn(id, warning);
        }
        if frames.len() < FRAMES {
            report.warn(id, format!("it has {} frames, and a window needs {FRAMES}", frames.len()));
        }
        let views = frames.iter().map(|frame| frame.view).collect();
        written.push(Written { scene, sequence: sequence.clone(), own_split, warp, views });
    }
    Ok(written)
}

/// Why a capture gave no frame, by the reason that most of its frames have.
fn why_empty(dropped: &[DroppedFrame]) -> String {
    let mut counts = HashMap::<&str, usize>::new();
    for frame in dropped {
        *counts.entry(&frame.reason).or_default() += 1;
    }
    match dropped.iter().min_by_key(|frame| Reverse(counts[frame.reason.as_str()])) {
        Some(usual) => format!("no frame can be read; of frame {}, {}", usual.frame, usual.reason),
        None => "it lists no frame".to_owned(),
    }
}

/// What looks wrong about a capture's camera, though it can be read.
fn doubts(first: &Shot, native: [usize; 2], size: [usize; 2]) -> Vec<String> {
    let (mut doubts, matrix) = (Vec::new(), first.lens.matrix);
    if !lens::same_shape(native, size) {
        doubts.push(format!(
            "its images of {native:?} are stretched to the `size` {size:?}, with their intrinsics"
        ));
    }
    if matrix.determinant() < 0.0 {
        doubts.push("one of its focal lengths is negative, which mirrors its images".to_owned());
    }
    let (cx, cy) = (matrix.z_axis.x, matrix.z_axis.y);
    let is_central = |centre: f64, side: usize| (centre / side as f64 - 0.5).abs() < 0.15;
    if first.lens.size.is_none() && !(is_central(cx, native[1]) && is_central(cy, native[0])) {
        doubts.push(format!(
            "its principal point ({cx}, {cy}) is far from the middle of its images of {native:?}; \
             if they were resized, give `intrinsics` for that size"
        ));
    }
    doubts
}

impl Clip {
    fn begin(parent: &Path, id: String, size: [usize; 2]) -> Result<Self> {
        let folder = parent.join(files::plain(&id));
        ensure!(!folder.exists(), "two captures would be the scene `{id}`; rename one's folder");
        Ok(Self { scene: Scene::create(folder, id, size)?, frames: Vec::new() })
    }

    fn add(&mut self, number: u64, frame: &Frame) -> Result<()> {
        let listed = self.scene.write_frame(self.frames.len(), number, frame)?;
        self.scene.manifest.frames.push(listed);
        let pose = frame.pose.to_cols_array().map(f64::to_le_bytes);
        let view = Sha256::new().chain_update(frame.rgb.as_flattened()).chain_update(pose.as_flattened());
        let has_depth = frame.depth.iter().any(|&depth| depth > 0.0);
        self.frames.push(Kept { number, has_depth, view: view.finalize().into() });
        Ok(())
    }
}
