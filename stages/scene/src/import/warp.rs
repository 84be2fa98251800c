//! Whether a scene's depth and poses agree: one frame's depth, moved into another, should be the other's.

use crate::collection::{Frame, Scene, pixel};
use crate::metrics::median;
use anyhow::Result;
use glam::{DMat4, DVec3};
use serde::Serialize;

/// How many pairs of frames are tried, and about how many pixels of each.
const PAIRS: usize = 8;
const PIXELS: usize = 4000;
/// Frames this far apart show a wrong convention better than neighbours do.
const WIDE: usize = 4;

/// Medians between neighbouring frames. `None` where no two share a known point.
#[derive(Serialize)]
pub struct Warp {
    pub median_m: Option<f64>,
    pub median_relative: Option<f64>,
    #[serde(skip)]
    pub warning: Option<String>,
}

/// The absolute and relative errors of `from`'s depth as `to` sees it, with each pose read through `reading`.
pub fn errors(from: &Frame, to: &Frame, reading: &dyn Fn(DMat4) -> DMat4) -> Vec<(f64, f64)> {
    let (moved, unproject, [height, width]) =
        (reading(to.pose).inverse() * reading(from.pose), from.intrinsics.inverse(), to.size);
    let error = |index: usize| {
        let depth = Some(f64::from(from.depth[index])).filter(|&depth| depth > 0.0)?;
        let point = moved.transform_point3((unproject * pixel(index, width)).normalize() * depth);
        let seen = to.intrinsics * point;
        let DVec3 { x, y, .. } = seen / seen.z;
        if !(seen.z > 0.0 && x >= 0.0 && y >= 0.0 && x < (width - 1) as f64 && y < (height - 1) as f64) {
            return None;
        }
        let [a, b, c, d] =
            [0, 1, width, width + 1].map(|step| f64::from(to.depth[y as usize * width + x as usize + step]));
        let there = (a + (b - a) * x.fract()) * (1.0 - y.fract()) + (c + (d - c) * x.fract()) * y.fract();
        (a * b * c * d > 0.0).then(|| ((point.length() - there).abs(), (point.length() / there - 1.0).abs()))
    };
    (0..height * width).step_by((height * width / PIXELS) | 1).filter_map(error).collect()
}

pub fn check(scene: &Scene) -> Result<Warp> {
    let count = scene.manifest.frames.len();
    let pairs = |gap: usize| -> Result<Vec<[Frame; 2]>> {
        let starts = count.saturating_sub(gap);
        (0..starts)
            .step_by(starts.div_ceil(PAIRS).max(1))
            .map(|start| Ok([scene.frame(start)?, scene.frame(start + gap)?]))
            .collect()
    };
    let all = |pairs: &[[Frame; 2]], reading: &dyn Fn(DMat4) -> DMat4| -> (Vec<f64>, Vec<f64>) {
        pairs.iter().flat_map(|[from, to]| errors(from, to, reading)).unzip()
    };
    let (near, wide) = (pairs(1)?, pairs(WIDE.min(count.saturating_sub(1)).max(1))?);
    let (absolute, relative) = all(&near, &|pose| pose);
    let (shared, mut warp) = (
        relative.len(),
        Warp { median_m: median(absolute), median_relative: median(relative), warning: None },
    );
    if near.iter().flatten().all(|frame| frame.depth.iter().all(|&depth| depth == 0.0)) {
        return Ok(warp);
    }

    let pairs = if all(&wide, &|pose| pose).1.len() * 8 > shared { &wide } else { &near };
    let as_given = all(pairs, &|pose| pose).1;
    let (least, given) = (as_given.len() / 4, median(as_given).unwrap_or(f64::INFINITY));
    let mut best = (given, String::new());
    let mut try_reading = |name: String, reading: &dyn Fn(DMat4) -> DMat4| {
        let errors = Some(all(pairs, reading).1).filter(|errors| errors.len() > least);
        if let Some(error) = errors.and_then(median).filter(|&error| error < best.0) {
            best = (error, name);
        }
    };
    try_reading("its poses were world-to-camera".into(), &|pose| pose.inverse());
    try_reading("its cameras' y and z axes were reversed".into(), &|pose| pose * super::lens::FLIP);
    for scale in
        [2.0, 5.0, 10.0, 100.0, 1000.0, 5000.0].into_iter().flat_map(|scale: f64| [scale, scale.recip()])
    {
        let scaled = |pose: DMat4| DMat4 { w_axis: (pose.w_axis.truncate() * scale).extend(1.0), ..pose };
        try_reading(format!("`depth_scale` were {scale} times what it is"), &scaled);
    }
    let found = match given {
        f64::INFINITY => "no depth of one frame warps into the next".to_owned(),
        _ => format!("depth warps between frames with a median error of {:.1}%", 100.0 * given),
    };
    if best.0 < 0.6 * given && given > 1e-3 {
        warp.warning = Some(format!("{found}; the warp error would be {:.1}% if {}", 100.0 * best.0, best.1));
    } else if warp.median_relative.is_none_or(|error| error > 0.02) {
        warp.warning = Some(format!("{found}; check the axis convention, `intrinsics` and `depth_scale`"));
    }
    Ok(warp)
}
