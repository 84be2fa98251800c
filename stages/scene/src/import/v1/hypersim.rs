//! Hypersim: HDF5 depth along the ray, poses in asset units, and cameras that are often tilted.

use super::shot::{Capture, Depth, FLIP, Lens, Shot, hdf5};
use crate::collection::files;
use crate::import::hypersim::lens;
use anyhow::{Context, Result, anyhow, ensure};
use glam::{DMat3, DMat4, DVec3};
use std::collections::HashMap;
use std::path::Path;

pub const LOOKED_FOR: &str = "a folder with _detail/cam_NN and images";
const CAMERAS: &str = "metadata_camera_parameters.csv";
const SPLITS: &str = "metadata_images_split_scene_v1.csv";
/// The size of every released image.
const SIZE: [usize; 2] = [768, 1024];

type Row = HashMap<String, String>;

/// The two tables that cover every scene.
pub struct Tables {
    cameras: HashMap<String, Row>,
    /// By scene and camera, then frame: the split, or `None` where the frame was not released.
    splits: HashMap<(String, String), HashMap<u64, Option<String>>>,
}

pub fn recognises(folder: &Path) -> bool {
    folder.join("_detail").is_dir() && folder.join("images").is_dir()
}

fn rows(path: &Path) -> Result<Vec<Row>> {
    let rows = csv::Reader::from_reader(files::text(path)?.trim_start().as_bytes())
        .deserialize()
        .collect::<Result<_, _>>();
    rows.with_context(|| format!("cannot read {}", files::name(path)))
}

fn field<T: std::str::FromStr>(row: &Row, name: &str) -> Result<T> {
    row.get(name)
        .and_then(|text| text.trim().parse().ok())
        .with_context(|| format!("a row has no valid `{name}`"))
}

impl Tables {
    /// Looks for the tables near the top of `root`. Either may be absent.
    pub fn find(root: &Path) -> Result<Self> {
        let table = |name: &str| {
            let mut walk = walkdir::WalkDir::new(root)
                .max_depth(4)
                .sort_by_file_name()
                .into_iter()
                .filter_entry(|e| !recognises(e.path()) || e.depth() == 0);
            walk.find_map(|entry| entry.ok().filter(|entry| entry.file_name() == name))
                .map_or(Ok(Vec::new()), |entry| rows(entry.path()))
        };
        let cameras = table(CAMERAS)?.into_iter().map(|row| Ok((field(&row, "scene_name")?, row)));
        let mut tables =
            Self { cameras: cameras.collect::<Result<_>>().context(CAMERAS)?, splits: HashMap::new() };
        let mut add = |row: &Row| {
            let released = field::<String>(row, "included_in_public_release")?.eq_ignore_ascii_case("true");
            let frames =
                tables.splits.entry((field(row, "scene_name")?, field(row, "camera_name")?)).or_default();
            frames.insert(
                field(row, "frame_id")?,
                released.then(|| field(row, "split_partition_name")).transpose()?,
            );
            anyhow::Ok(())
        };
        table(SPLITS)?.iter().try_for_each(&mut add).context(SPLITS)?;
        Ok(tables)
    }

    pub fn camera(&self, scene: &str) -> Result<Option<Lens>> {
        let Some(row) = self.cameras.get(scene) else { return Ok(None) };
        let entries = (0..9)
            .map(|at| field(row, &format!("M_cam_from_uv_{}{}", at % 3, at / 3)))
            .collect::<Result<Vec<f64>>>();
        let side = |name: &str, usual: usize| field::<f64>(row, name).map_or(usual, |side| side as usize);
        let size = [side("settings_output_img_height", SIZE[0]), side("settings_output_img_width", SIZE[1])];
        Ok(Some(Lens::Pixels(lens(DMat3::from_cols_slice(&entries.context(CAMERAS)?), size), Some(size))))
    }

    /// One capture for each camera of the scene. Those after `cam_00` add its name to the scene's.
    pub fn captures(&self, folder: &Path, with_test: bool) -> Vec<(String, Result<Capture>)> {
        let scene = files::name(folder);
        let entries = std::fs::read_dir(folder.join("_detail")).into_iter().flatten().flatten();
        let mut cameras: Vec<String> =
            entries.map(|entry| files::name(&entry.path())).filter(|name| name.starts_with("cam_")).collect();
        cameras.sort();
        let capture = |camera: String| {
            let id = if camera == "cam_00" { scene.clone() } else { format!("{scene}_{camera}") };
            (id.clone(), self.capture(folder, &scene, &camera, id, with_test))
        };
        cameras.into_iter().map(capture).collect()
    }

    fn capture(
        &self,
        folder: &Path,
        scene: &str,
        camera: &str,
        id: String,
        with_test: bool,
    ) -> Result<Capture> {
        let listed = self.splits.get(&(scene.to_owned(), camera.to_owned()));
        let split = listed.and_then(|frames| frames.values().flatten().min()).map(String::as_str);
        ensure!(self.splits.is_empty() || split.is_some(), "{SPLITS} has no released frame of it");
        ensure!(split != Some("test") || with_test, "it is a test scene; `holdout = true` reads those");
        let mut warnings = Vec::new();
        let lens = self.camera(scene)?.unwrap_or_else(|| {
            warnings
                .push(format!("no {CAMERAS} lists it, so its camera is taken to be upright and 60° wide"));
            Lens::Angle(60f64.to_radians())
        });
        let own = rows(&folder.join("_detail/metadata_scene.csv")).unwrap_or_default();
        let own = own
            .iter()
            .find(|row| row.get("parameter_name").is_some_and(|name| name == "meters_per_asset_unit"));
        let metres: f64 = match (own, self.cameras.get(scene)) {
            (Some(row), _) => field(row, "parameter_value")?,
            (None, Some(row)) => field(row, "settings_units_info_meters_scale")?,
            (None, None) => {
                return Err(anyhow!("_detail/metadata_scene.csv gives no `meters_per_asset_unit`"));
            }
        };

        let keyframes = |kind: &str| folder.join(format!("_detail/{camera}/camera_keyframe_{kind}.hdf5"));
        let (positions, rotations) = (hdf5(&keyframes("positions"))?.1, hdf5(&keyframes("orientations"))?.1);
        let frames: Vec<u64> = match keyframes("frame_indices") {
            path if path.exists() => hdf5(&path)?.1.into_iter().map(|frame| frame as u64).collect(),
            _ => (0..positions.len() as u64 / 3).collect(),
        };
        ensure!(
            positions.len() == 3 * frames.len() && rotations.len() == 9 * frames.len(),
            "its keyframe files differ in length"
        );
        let shot = |row: usize, frame: u64| {
            ensure!(
                listed.is_none_or(|frames| matches!(frames.get(&frame), Some(Some(_)))),
                "it is not in the public release"
            );
            let image = |part: &str, kind: &str| {
                folder.join(format!("images/scene_{camera}_{part}/frame.{frame:04}.{kind}"))
            };
            let colour = ["tonemap.jpg", "color.jpg"]
                .map(|kind| image("final_preview", kind))
                .into_iter()
                .find(|path| path.is_file());
            let rotation = DMat4::from_mat3(DMat3::from_cols_slice(&rotations[9 * row..]).transpose());
            Ok(Shot {
                colour: colour.context("it has no colour image")?,
                depth: Some(Depth {
                    path: image("geometry_hdf5", "depth_meters.hdf5"),
                    per_metre: 1.0,
                    planar: false,
                }),
                lens,
                pose: DMat4::from_translation(DVec3::from_slice(&positions[3 * row..]) * metres)
                    * rotation
                    * FLIP,
            })
        };
        let mut shots: Vec<_> =
            frames.iter().enumerate().map(|(row, &frame)| (frame, shot(row, frame))).collect();
        shots.sort_by_key(|(frame, _)| *frame);
        let split =
            split.map(|split| if split == "test" { super::HOLDOUT.to_owned() } else { files::plain(split) });
        Ok(Capture { id, split, shots, warnings })
    }
}
