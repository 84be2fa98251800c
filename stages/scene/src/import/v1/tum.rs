//! TUM RGB-D: three lists with their own clocks.

use super::shot::{Capture, Depth, Lens, Shot, intrinsics, numbers};
use crate::collection::files;
use anyhow::{Context, Result, bail};
use glam::{DMat4, DQuat, DVec3};
use std::path::Path;

pub const LOOKED_FOR: &str = "rgb.txt, depth.txt and groundtruth.txt";
/// How far apart in seconds a frame's colour, depth and pose may be.
const SLACK: f64 = 0.02;
/// The benchmark's three cameras, by what a folder's name holds.
const CAMERAS: [([&str; 2], [f64; 4]); 3] = [
    (["freiburg1", "fr1"], [517.3, 516.5, 318.6, 255.3]),
    (["freiburg2", "fr2"], [520.9, 521.0, 325.1, 249.7]),
    (["freiburg3", "fr3"], [535.4, 539.2, 320.1, 247.6]),
];
const DEFAULT_CAMERA: [f64; 4] = [525.0, 525.0, 319.5, 239.5];

pub fn recognises(folder: &Path) -> bool {
    folder.join("rgb.txt").is_file()
}

/// Each line's time and the rest of it, in the order of time.
fn list(path: &Path) -> Result<Vec<(f64, String)>> {
    let mut rows = Vec::new();
    for (line, text) in (1..).zip(files::text(path)?.lines().map(str::trim)) {
        let (first, rest) = text.split_once([' ', '\t', ',']).unwrap_or((text, ""));
        match first.parse::<f64>() {
            Ok(time) if time.is_finite() => rows.push((time, rest.trim().to_owned())),
            // Above the first row, any text is a heading.
            _ if text.is_empty() || text.starts_with('#') || rows.is_empty() => {}
            _ => bail!("{}:{line}: `{first}` is not a time in seconds", files::name(path)),
        }
    }
    rows.sort_by(|a, b| a.0.total_cmp(&b.0));
    Ok(rows)
}

fn nearest<'a>(rows: &'a [(f64, String)], time: f64, what: &str) -> Result<&'a str> {
    let after = rows.partition_point(|row| row.0 < time);
    let near = rows[after.saturating_sub(1)..].iter().take(2).filter(|row| (row.0 - time).abs() <= SLACK);
    let row = near.min_by(|a, b| (a.0 - time).abs().total_cmp(&(b.0 - time).abs()));
    Ok(&row.with_context(|| format!("it has no {what} within 20 ms"))?.1)
}

pub fn capture(folder: &Path, id: String, has_intrinsics: bool) -> Result<Capture> {
    let (depths, poses) = (list(&folder.join("depth.txt"))?, list(&folder.join("groundtruth.txt"))?);
    let known =
        CAMERAS.iter().find(|(names, _)| names.iter().any(|name| id.contains(name))).map(|camera| camera.1);
    let lens = Lens::Pixels(intrinsics(known.unwrap_or(DEFAULT_CAMERA)), Some([480, 640]));
    let shot = |(time, colour): (f64, String)| {
        let &[x, y, z, qx, qy, qz, qw] = &numbers(nearest(&poses, time, "pose")?)?[..] else {
            bail!("its pose is not `tx ty tz qx qy qz qw`");
        };
        let depth = files::inside(folder, nearest(&depths, time, "depth")?)?;
        let rotation = DQuat::from_xyzw(qx, qy, qz, qw);
        Ok(Shot {
            colour: files::inside(folder, &colour)?,
            depth: Some(Depth { path: depth, per_metre: 5000.0, planar: true }),
            lens,
            pose: DMat4::from_rotation_translation(rotation / rotation.length(), DVec3::new(x, y, z)),
        })
    };
    let shots = (0..).zip(list(&folder.join("rgb.txt"))?.into_iter().map(shot)).collect();
    let assumed = (known.is_none() && !has_intrinsics)
        .then(|| format!("its intrinsics are taken to be {DEFAULT_CAMERA:?}; give `intrinsics`"));
    Ok(Capture { id, split: None, shots, warnings: assumed.into_iter().collect() })
}
