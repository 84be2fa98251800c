//! `scene.generate`: ray-traces rooms, so that a pipeline runs with no download.

mod room;

use crate::collection::{Frame, Scene, check_size, check_splits, pixel};
use anyhow::Result;
use glam::{DMat3, DMat4, DVec3};
use pipe_builtin::{Builtin, Input, Invalid, Output, Task};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use room::Room;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;

const MAX_PIXELS: f64 = 1e10;

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Generate {
    /// How many scenes each split has.
    splits: BTreeMap<String, u32>,
    /// The number of frames in each scene.
    frames: u32,
    /// Height and width. All frames together may have 10¹⁰ pixels.
    size: [usize; 2],
    /// The random seed for the rooms.
    seed: u64,
}

impl Default for Generate {
    fn default() -> Self {
        let splits = [("train".into(), 20), ("val".into(), 10), ("holdout".into(), 4)].into();
        Self { splits, frames: 12, size: [96, 128], seed: 17 }
    }
}

impl Builtin for Generate {
    const NAME: &'static str = "scene.generate";
    const ABOUT: &'static str = "Ray-traces furnished rooms, with exact depth and normals";
    const INPUTS: &'static [Input] = &[];

    fn outputs() -> Vec<Output> {
        vec![Output::new("scenes", "scenes", "a collection")]
    }

    fn check(&self, _: &[&str]) -> Result<(), Invalid> {
        check_size(self.size)?;
        check_splits("splits", self.splits.keys().map(String::as_str))?;
        let frames =
            self.splits.values().map(|&count| f64::from(count)).sum::<f64>() * f64::from(self.frames);
        match frames * (self.size[0] * self.size[1]) as f64 {
            0.0 => Err(Invalid::new(
                "",
                "there is nothing to generate; give `splits` a scene, and `frames` a frame",
            )),
            ..=MAX_PIXELS => Ok(()),
            pixels => Err(Invalid::new(
                "",
                format!("that is {pixels:e} pixels, over {MAX_PIXELS:e}; ask for fewer or smaller frames"),
            )),
        }
    }

    fn run(self, task: &Task) -> Result<()> {
        let root = task.output("scenes")?;
        let scenes: Vec<_> = self
            .splits
            .iter()
            .flat_map(|(split, &count)| (0..count).map(move |index| (split, index)))
            .collect();
        scenes.into_par_iter().try_for_each(|(split, index)| {
            let id = format!("{split}_{index:03}");
            let mut random = ChaCha8Rng::from_seed(Sha256::digest(format!("{}:{id}", self.seed)).into());
            let (room, mut scene) =
                (Room::new(&mut random), Scene::create(root.join(split).join(&id), id, self.size)?);
            for frame in 0..self.frames {
                let pose = room.camera(f64::from(frame) / f64::from((self.frames - 1).max(1)), &mut random);
                let listed =
                    scene.write_frame(frame as usize, frame.into(), &photograph(&room, pose, self.size))?;
                scene.manifest.frames.push(listed);
            }
            scene.manifest.generated = true;
            scene.write_manifest()
        })
    }
}

fn photograph(room: &Room, pose: DMat4, size @ [height, width]: [usize; 2]) -> Frame {
    let (focal, centre) = (
        0.85 * width.max(height) as f64,
        DVec3::new((width - 1) as f64 / 2.0, (height - 1) as f64 / 2.0, 1.0),
    );
    let intrinsics = DMat3::from_cols(DVec3::X * focal, DVec3::Y * focal, centre);
    let unproject = DMat3::from_mat4(pose) * intrinsics.inverse();
    let trace = |at: DVec3| room.trace(pose.w_axis.truncate(), (unproject * at).normalize());
    let (mut rgb, mut depth, mut normal) = (Vec::new(), Vec::new(), Vec::new());
    for at in (0..height * width).map(|index| pixel(index, width)) {
        // Two more rays soften the edges of colour. Depth is the centre's alone.
        let (hit, aside) = (trace(at), DVec3::new(0.33, 0.33, 0.0));
        let colour = (hit.colour + trace(at + aside).colour + trace(at - aside).colour) / 3.0;
        rgb.push((colour * 255.0 + 0.5).to_array().map(|channel| channel as u8));
        depth.push(hit.distance as f32);
        normal.push(hit.normal.as_vec3().to_array());
    }
    Frame { size, intrinsics, pose, rgb, depth, normal: Some(normal), hits: None }
}
