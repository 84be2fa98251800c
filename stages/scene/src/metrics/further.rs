//! The metrics that no unscored or unseen pixel can sway, and those of point clouds.

use super::cloud::Cloud;
use super::{Metrics, SIDE, decibels, mean, ssim_map};
use crate::collection::Window;
use crate::photos::Photo;
use glam::Vec3;
use pipe_model::{CONTEXT, Pixel, Target};
use serde_json::{Value, json};

/// How near a point must lie to the other cloud to count in `fscore`, in metres.
const NEAR: f32 = 0.05;
/// The PSNR of a perfect prediction. Infinity has no place in JSON, and the window would drop out of the mean.
const PERFECT: f64 = 100.0;

/// Each is `None` where no pixel counts towards it.
pub struct Further {
    ssim_scored: Option<f64>,
    psnr_seen: Option<f64>,
    chamfer: Option<f64>,
    fscore: Option<f64>,
    /// Of the scored pixels. The truth of the others is black.
    visible_share: Option<f64>,
}

impl Further {
    pub fn of(window: &Window, pixels: &[Pixel], targets: &[Target], has_depth: bool) -> Self {
        let [height, width] = window.size();
        let origins = [0, 1].map(|view| window.camera(CONTEXT + view).position);
        let point =
            |index: usize, depth: f32| origins[index / (height * width)] + targets[index].direction * depth;
        let visible: Vec<usize> = (0..targets.len()).filter(|&index| targets[index].visible).collect();
        let truth: Vec<Vec3> = visible.iter().map(|&index| point(index, targets[index].depth)).collect();
        let found: Vec<Vec3> = visible.iter().map(|&index| point(index, pixels[index].depth)).collect();
        let clouds = (has_depth && !visible.is_empty()).then(|| Closeness::of(found, truth.clone()));

        let photos = Photo::all_of(window);
        let is_seen = |point: Vec3| photos.iter().filter(|photo| photo.find(point).is_inside).count() >= 2;
        let seen = visible.iter().zip(truth).filter(|(_, point)| is_seen(*point));
        Self {
            ssim_scored: ssim_scored(pixels, targets, [height, width]),
            psnr_seen: decibels(seen.map(|(&index, _)| (&pixels[index], &targets[index]))),
            chamfer: clouds.as_ref().map(|clouds| clouds.chamfer),
            fscore: clouds.as_ref().map(|clouds| clouds.fscore),
            visible_share: mean(
                targets.iter().filter(|target| target.scored).map(|target| f64::from(target.visible)),
            ),
        }
    }

    /// All of a window's figures, as one table. Those that a report should show first come first.
    pub fn beside(self, basic: Metrics) -> Value {
        let finite = |psnr: Option<f64>| psnr.map(|psnr| psnr.min(PERFECT));
        json!({
            "psnr": finite(basic.psnr), "ssim_scored": self.ssim_scored, "depth_absrel": basic.depth_absrel,
            "psnr_seen": finite(self.psnr_seen), "chamfer": self.chamfer, "fscore": self.fscore,
            "ssim": basic.ssim, "depth_rmse": basic.depth_rmse, "depth_delta1": basic.depth_delta1,
            "normal_deg": basic.normal_deg, "point_mae": basic.point_mae, "visibility_iou": basic.visibility_iou,
            "visible_share": self.visible_share,
        })
    }
}

/// The mean similarity of the squares that hold only scored pixels, over all views.
fn ssim_scored(pixels: &[Pixel], targets: &[Target], size @ [height, width]: [usize; 2]) -> Option<f64> {
    let view = |(pixels, targets): (&[Pixel], &[Target])| {
        let (found, truth): (Vec<Vec3>, Vec<Vec3>) =
            pixels.iter().zip(targets).map(|(p, t)| (p.rgb, t.rgb)).unzip();
        let is_whole = |square: usize| {
            let columns = width + 1 - SIDE;
            let rows = targets[square / columns * width + square % columns..].chunks(width).take(SIDE);
            rows.flat_map(|row| &row[..SIDE]).all(|target| target.scored)
        };
        let squares = ssim_map(&found, &truth, size).into_iter().enumerate();
        squares.filter(|(square, _)| is_whole(*square)).map(|(_, similarity)| similarity).collect::<Vec<_>>()
    };
    mean(pixels.chunks(height * width).zip(targets.chunks(height * width)).flat_map(view))
}

struct Closeness {
    chamfer: f64,
    fscore: f64,
}

impl Closeness {
    /// Both have the same number of points, and at least one.
    fn of(found: Vec<Vec3>, truth: Vec<Vec3>) -> Self {
        let count = found.len() as f64;
        let (found, truth) = rayon::join(|| Cloud::new(found), || Cloud::new(truth));
        let (there, back) = (found.distances_to(&truth), truth.distances_to(&found));
        let total = |distances: &[f32]| distances.iter().copied().map(f64::from).sum::<f64>();
        let share_near =
            |distances: &[f32]| distances.iter().filter(|&&distance| distance < NEAR).count() as f64 / count;
        let (precision, recall) = (share_near(&there), share_near(&back));
        Self {
            chamfer: (total(&there) + total(&back)) / (2.0 * count),
            fscore: 2.0 * precision * recall / (precision + recall).max(1e-12),
        }
    }
}
