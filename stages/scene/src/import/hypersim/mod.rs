//! Hypersim: HDF5 depth along the ray, poses in asset units, and cameras that are often tilted.

mod tables;

pub use tables::{Tables, lens};

use super::capture::{Capture, Found, OwnSplit, Take};
use super::depth::{Depth, Sensor};
use super::lens::{FLIP, Lens, focal, intrinsics};
use super::shot::Shot;
use super::{Import, read};
use crate::collection::files;
use anyhow::{Context, Result, anyhow, ensure};
use glam::{DMat3, DMat4, DVec3};
use std::path::Path;
use tables::{CAMERAS, SPLITS, field, rows};

pub const LOOKED_FOR: &str = "a folder with _detail/cam_NN and images";
const SCENE_TABLE: &str = "_detail/metadata_scene.csv";

struct Keyframe {
    number: u64,
    pose: DMat4,
}

pub fn recognises(folder: &Path) -> bool {
    folder.join("_detail").is_dir() && folder.join("images").is_dir()
}

/// One capture for each camera of the scene. Those after `cam_00` add its name to the scene's.
pub(super) fn captures(import: &Import, tables: &Tables, folder: &Path) -> Vec<Found> {
    let scene = files::name(folder);
    let mut found = Vec::new();
    for camera in read::entries(&folder.join("_detail")).iter().map(|path| files::name(path)) {
        if camera.starts_with("cam_") {
            let id = if camera == "cam_00" { scene.clone() } else { format!("{scene}_{camera}") };
            found.push(Found { capture: capture(import, tables, folder, &camera, &id), id });
        }
    }
    if found.is_empty() {
        found.push(Found { id: scene, capture: Err(anyhow!("its _detail holds no folder cam_NN of poses")) });
    }
    found
}

fn capture(import: &Import, tables: &Tables, folder: &Path, camera: &str, id: &str) -> Result<Capture> {
    let (scene, mut warnings) = (files::name(folder), Vec::new());
    let (mut split, mut released) = (None, None);
    if let Some(releases) = &tables.releases {
        let unreleased = || format!("{SPLITS} has no released frame of it");
        let release = releases.get(&scene).with_context(unreleased)?;
        released = Some(release.frames.get(camera).with_context(unreleased)?);
        let is_test = release.split >= OwnSplit::Test;
        ensure!(!is_test || import.holdout, "it is a test scene; `holdout = true` reads those");
        split = Some(if is_test { OwnSplit::Holdout } else { release.split });
    } else {
        warnings.push(format!("there is no {SPLITS}, so it is read even if it is a test scene"));
    }
    let lens = import.given_lens().or(tables.camera(&scene)?);
    if lens.is_none() {
        warnings.push(format!("no {CAMERAS} lists it, so its camera is taken to be upright and 60° wide"));
    }

    let metres = metres(tables, folder)?;
    ensure!(metres.is_finite() && metres > 0.0, "its `meters_per_asset_unit` is {metres}, not a length");
    let keyframes = keyframes(&folder.join("_detail").join(camera), metres, &mut warnings)?;
    let (mut takes, mut untoned, mut has_normals) = (Vec::new(), 0, false);
    for Keyframe { number, pose } in keyframes {
        let file = |part: &str, kind: &str| {
            folder.join(format!("images/scene_{camera}_{part}/frame.{number:04}.{kind}"))
        };
        let mut shot = || {
            ensure!(
                released.is_none_or(|frames| frames.contains(&number)),
                "it is not in the public release"
            );
            let mut colour = file("final_preview", "tonemap.jpg");
            if !colour.is_file() {
                colour = file("final_preview", "color.jpg");
                ensure!(colour.is_file(), "it has no colour image");
                untoned += 1;
            }
            has_normals |= file("geometry_hdf5", "normal_world.hdf5").is_file();
            let path = file("geometry_hdf5", "depth_meters.hdf5");
            let depth = Some(Depth { path, per_metre: 1.0, planar: false, sensor: Sensor::Colour });
            let lens = lens.map_or_else(|| upright(&colour), Ok)?;
            Ok(Shot { colour, depth, masks: Vec::new(), lens, pose })
        };
        takes.push(Take { number, shot: shot() });
    }
    if untoned > 0 {
        warnings.push(format!(
            "color.jpg, which is not tone-mapped, stands in for {untoned} missing tonemap.jpg"
        ));
    }
    if has_normals {
        warnings.push("its normal maps are not read; normals are derived from depth".to_owned());
    }
    Ok(Capture { id: id.to_owned(), sequence: scene, split, takes, warnings })
}

/// The camera of a scene that sets none of its own.
fn upright(image: &Path) -> Result<Lens> {
    let size @ [height, width] = read::image_size(image)?;
    let (focal, middle) = (focal(60f64.to_radians(), width), |side: usize| (side as f64 - 1.0) / 2.0);
    Ok(Lens::pinhole(intrinsics([focal, focal, middle(width), middle(height)]), Some(size)))
}

/// The length of the unit of its positions.
fn metres(tables: &Tables, folder: &Path) -> Result<f64> {
    let path = folder.join(SCENE_TABLE);
    for row in if path.exists() { rows(&path)? } else { Vec::new() } {
        if field::<String>(&row, "parameter_name").context(SCENE_TABLE)? == "meters_per_asset_unit" {
            return field(&row, "parameter_value").context(SCENE_TABLE);
        }
    }
    let row = tables.cameras.get(&files::name(folder));
    let row = row.with_context(|| format!("{SCENE_TABLE} gives no `meters_per_asset_unit`"))?;
    field(row, "settings_units_info_meters_scale").context(CAMERAS)
}

/// In the order of their numbers.
fn keyframes(folder: &Path, metres: f64, warnings: &mut Vec<String>) -> Result<Vec<Keyframe>> {
    let path = |kind: &str| folder.join(format!("camera_keyframe_{kind}.hdf5"));
    let values = |kind: &str| read::hdf5(&path(kind)).map(|(_, values)| values);
    let (positions, rotations) = (values("positions")?, values("orientations")?);
    let numbers: Vec<u64> = if path("frame_indices").exists() {
        values("frame_indices")?.into_iter().map(|number| number as u64).collect()
    } else {
        warnings.push(
            "it has no camera_keyframe_frame_indices.hdf5, so its poses are numbered from 0".to_owned(),
        );
        (0..positions.len() as u64 / 3).collect()
    };
    ensure!(
        positions.len() == 3 * numbers.len() && rotations.len() == 9 * numbers.len(),
        "its keyframe files differ in length"
    );
    let keyframe = |(row, number): (usize, u64)| {
        let rotation = DMat4::from_mat3(DMat3::from_cols_slice(&rotations[9 * row..]).transpose());
        let shift = DMat4::from_translation(DVec3::from_slice(&positions[3 * row..]) * metres);
        Keyframe { number, pose: shift * rotation * FLIP }
    };
    let mut keyframes: Vec<Keyframe> = numbers.into_iter().enumerate().map(keyframe).collect();
    keyframes.sort_by_key(|keyframe| keyframe.number);
    Ok(keyframes)
}
