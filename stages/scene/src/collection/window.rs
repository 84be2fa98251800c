//! Six frames of a scene, in the first one's camera frame.

use super::Frame;
use glam::DMat3;
use pipe_model::{CONTEXT, Camera, Config, Evidence, Photo, Target, Truth};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

pub const TARGETS: usize = 2;
pub const FRAMES: usize = CONTEXT + TARGETS;

/// A row of windows.json.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Place {
    pub scene: String,
    pub start: usize,
}

pub struct Window {
    pub(super) frames: Vec<Arc<Frame>>,
}

impl Window {
    /// Height and width.
    pub fn size(&self) -> [usize; 2] {
        self.frames[0].size
    }

    fn camera(&self, index: usize) -> Camera {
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
