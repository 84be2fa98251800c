//! nerfstudio's transforms.json, and Blender's transforms_SPLIT.json.

use super::shot::{Capture, Depth, FLIP, Lens, Shot, intrinsics};
use crate::collection::files;
use anyhow::{Context, Result, ensure};
use glam::DMat4;
use serde::Deserialize;
use serde_json::{Map, Value};
use std::path::Path;

pub const LOOKED_FOR: &str = "transforms.json, or transforms_train.json";
const FILES: [(&str, Option<&str>); 4] = [
    ("transforms.json", None),
    ("transforms_train.json", Some("train")),
    ("transforms_val.json", Some("val")),
    ("transforms_test.json", Some("test")),
];

#[derive(Deserialize)]
struct Transforms {
    frames: Vec<Map<String, Value>>,
    #[serde(flatten)]
    shared: Map<String, Value>,
}

pub fn recognises(folder: &Path) -> bool {
    FILES.iter().any(|(name, _)| folder.join(name).is_file())
}

pub fn captures(folder: &Path, id: &str) -> Vec<(String, Result<Capture>)> {
    let files = if folder.join(FILES[0].0).is_file() { &FILES[..1] } else { &FILES[1..] };
    let capture = |&(name, split): &(&str, Option<&str>)| {
        let id = split.map_or(id.to_owned(), |split| format!("{id}_{split}"));
        (id.clone(), capture(folder, name, id, split))
    };
    files.iter().filter(|(name, _)| folder.join(name).is_file()).map(capture).collect()
}

fn capture(folder: &Path, name: &str, id: String, split: Option<&str>) -> Result<Capture> {
    let Transforms { mut frames, shared } = files::json(&folder.join(name))?;
    // COLMAP lists frames in no useful order. Names go by length first, so that r_9 precedes r_10.
    frames.sort_by_cached_key(|frame| {
        frame.get("file_path").and_then(Value::as_str).map(|path| (path.len(), path.to_owned()))
    });
    let mut distorted = false;
    let mut shot = |frame: &Map<String, Value>| {
        let field = |name: &str| frame.get(name).or_else(|| shared.get(name));
        let number = |name: &str| field(name).and_then(Value::as_f64);
        let model = field("camera_model").and_then(Value::as_str).unwrap_or("OPENCV");
        ensure!(
            !model.contains("FISHEYE") && !model.contains("EQUIRECT"),
            "its `camera_model` is {model}; undistort it to a pinhole"
        );
        distorted |=
            ["k1", "k2", "p1", "p2"].iter().any(|name| number(name).is_some_and(|value| value.abs() > 1e-3));
        let size = number("h").zip(number("w")).map(|(height, width)| [height as usize, width as usize]);
        let centre = |name: &str, side: &str| {
            number(name).or(number(side).map(|side| side / 2.0)).map(|centre| centre - 0.5)
        };
        let lens = match (number("fl_x"), centre("cx", "w"), centre("cy", "h")) {
            (Some(fx), Some(cx), Some(cy)) => {
                Lens::Pixels(intrinsics([fx, number("fl_y").unwrap_or(fx), cx, cy]), size)
            }
            _ => Lens::Angle(
                number("camera_angle_x")
                    .context("it has neither `fl_x`, `cx` and `cy`, nor `camera_angle_x`")?,
            ),
        };

        let rows: Vec<[Option<f64>; 4]> =
            serde_json::from_value(field("transform_matrix").cloned().unwrap_or_default())
                .ok()
                .filter(|rows: &Vec<_>| matches!(rows.len(), 3 | 4))
                .context("its `transform_matrix` is not 4 × 4")?;
        let mut matrix = DMat4::IDENTITY.to_cols_array_2d();
        matrix
            .iter_mut()
            .zip(rows)
            .for_each(|(row, given)| *row = given.map(|value| value.unwrap_or(f64::NAN)));

        let path = |name: &str| {
            frame.get(name).and_then(Value::as_str).map(|path| files::inside(folder, path)).transpose()
        };
        let named = path("file_path")?.context("it has no `file_path`")?;
        let with_extension = ["png", "jpg", "jpeg"].map(|extension| named.with_added_extension(extension));
        let per_metre = number("depth_unit_scale_factor").map_or(1000.0, f64::recip);
        Ok(Shot {
            colour: with_extension
                .into_iter()
                .find(|path| !named.is_file() && path.is_file())
                .unwrap_or(named),
            depth: path("depth_file_path")?.map(|path| Depth { path, per_metre, planar: true }),
            lens,
            pose: DMat4::from_cols_array_2d(&matrix).transpose() * FLIP,
        })
    };
    let shots = (0..).zip(frames.iter().map(&mut shot)).collect();
    let warnings = distorted
        .then(|| "its lens distortion is ignored; undistort the images first if it is strong".to_owned());
    Ok(Capture { id, split: split.map(str::to_owned), shots, warnings: warnings.into_iter().collect() })
}
