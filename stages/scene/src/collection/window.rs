//! Six frames of a scene, in the first one's camera frame.

use super::Frame;
use anyhow::{Context, Result, ensure};
use glam::{DMat3, Vec3};
use pipe_model::{CONTEXT, Camera, Config, Evidence, Photo, Target, Truth};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub const TARGETS: usize = 2;
pub const FRAMES: usize = CONTEXT + TARGETS;

/// A row of windows.json.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Place {
    pub scene: String,
    pub start: usize,
}

impl Place {
    /// `SCENE/START` in a folder of views or of predictions.
    pub fn folder(&self, root: &Path) -> Result<PathBuf> {
        let scene = self.scene.as_str();
        ensure!(
            !matches!(scene, "" | "." | "..")
                && !scene.contains(['/', '\0'])
                && !scene.ends_with(".json")
                && scene.len() <= 255,
            "the `scene_id` {scene:?} cannot name a folder; change it in the scene's manifest"
        );
        Ok(root.join(scene).join(self.start.to_string()))
    }

    pub fn make_folder(&self, root: &Path) -> Result<PathBuf> {
        let folder = self.folder(root)?;
        std::fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        Ok(folder)
    }
}

pub struct Window {
    pub(super) frames: Vec<Arc<Frame>>,
}

impl Window {
    /// Height and width.
    pub fn size(&self) -> [usize; 2] {
        self.frames[0].size
    }

    pub fn rgb(&self, index: usize) -> &[[u8; 3]] {
        &self.frames[index].rgb
    }

    /// Equal for two frames that have the same picture. A blank one, as of a bare wall, must have the same pose too.
    pub fn fingerprint(&self, index: usize) -> [u8; 32] {
        let Frame { rgb, pose, .. } = &*self.frames[index];
        let pose = pose.to_cols_array().map(f64::to_le_bytes);
        let is_blank = rgb.iter().all(|pixel| *pixel == rgb[0]);
        let pose = if is_blank { pose.as_flattened() } else { &[] };
        Sha256::new().chain_update(rgb.as_flattened()).chain_update(pose).finalize().into()
    }

    /// All that a prediction's figures depend on.
    pub fn digest(&self) -> [u8; 32] {
        let mut hasher = Sha256::new();
        for frame in &self.frames {
            hasher.update(frame.rgb.as_flattened());
            hasher.update(frame.pose.to_cols_array().map(f64::to_le_bytes).as_flattened());
            hasher.update(frame.intrinsics.to_cols_array().map(f64::to_le_bytes).as_flattened());
        }
        for frame in &self.frames[CONTEXT..] {
            hasher.update(bytemuck::cast_slice(&frame.depth));
            hasher.update(bytemuck::cast_slice(frame.hits.as_deref().unwrap_or_default()));
        }
        hasher.finalize().into()
    }

    /// The unit direction of each pixel of a frame, row by row.
    pub fn directions(&self, index: usize) -> Vec<Vec3> {
        let (camera, [height, width]) = (self.camera(index), self.size());
        let unproject = camera.rotation * camera.intrinsics.inverse();
        let pixels = (0..height).flat_map(|y| (0..width).map(move |x| Vec3::new(x as f32, y as f32, 1.0)));
        pixels.map(|pixel| (unproject * pixel).normalize()).collect()
    }

    pub fn camera(&self, index: usize) -> Camera {
        let pose = self.frames[0].pose.inverse() * self.frames[index].pose;
        Camera {
            intrinsics: self.frames[index].intrinsics.as_mat3(),
            rotation: DMat3::from_mat4(pose).as_mat3(),
            position: pose.w_axis.truncate().as_vec3(),
        }
    }

    pub fn evidence(&self, config: &Config) -> Evidence {
        let photos =
            std::array::from_fn(|index| Photo { camera: self.camera(index), rgb: &self.frames[index].rgb });
        Evidence::gather(config, &photos, self.size())
    }

    pub fn truths(&self) -> [Truth<'_>; TARGETS] {
        let to_window = DMat3::from_mat4(self.frames[0].pose.inverse()).as_mat3();
        std::array::from_fn(|view| {
            let frame = &self.frames[CONTEXT + view];
            Truth {
                camera: self.camera(CONTEXT + view),
                size: frame.size,
                rgb: &frame.rgb,
                depth: &frame.depth,
                normal: frame.normal.as_deref().map(|normal| (normal, to_window)),
                hits: frame.hits.as_deref(),
            }
        })
    }

    /// Every target pixel, by view and then row by row.
    pub fn targets(&self, config: &Config) -> Vec<Target> {
        let (truths, pixels) = (self.truths(), self.frames[0].depth.len());
        let views = truths.each_ref().map(|truth| truth.targets(config));
        (0..TARGETS * pixels).into_par_iter().map(|index| views[index / pixels](index % pixels)).collect()
    }

    /// `count` scored pixels, drawn with replacement. A window that has almost none gives fewer, but at least one.
    pub fn draw(&self, config: &Config, count: usize, random: &mut impl rand::Rng) -> Vec<Target> {
        self.scored(config, count, random).into_iter().map(|(_, target)| target).collect()
    }

    /// The pixels that [`Window::draw`] would give, numbered as [`Window::targets`] has them.
    pub fn choose(&self, config: &Config, count: usize, random: &mut impl rand::Rng) -> Vec<u32> {
        self.scored(config, count, random).into_iter().map(|(index, _)| index as u32).collect()
    }

    fn scored(&self, config: &Config, count: usize, random: &mut impl rand::Rng) -> Vec<(usize, Target)> {
        use rand::RngExt;
        let (truths, pixels) = (self.truths(), self.frames[0].depth.len());
        let views = truths.each_ref().map(|truth| truth.targets(config));
        let drawn = (0..100 * count).map(|_| random.random_range(0..(TARGETS * pixels) as u32) as usize);
        let targets = drawn.map(|index| (index, views[index / pixels](index % pixels)));
        let targets: Vec<_> = targets.filter(|(_, target)| target.scored).take(count).collect();
        if targets.is_empty() { vec![(0, views[0](0))] } else { targets }
    }
}
