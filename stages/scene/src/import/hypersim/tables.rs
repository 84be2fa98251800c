//! Hypersim's two tables that cover every scene: its cameras and its splits.

use super::recognises;
use crate::collection::files;
use crate::import::capture::OwnSplit;
use crate::import::lens::{FLIP, Lens, intrinsics};
use crate::import::read;
use anyhow::{Context, Result, bail, ensure};
use glam::DMat3;
use std::collections::HashMap;
use std::path::Path;

pub const CAMERAS: &str = "metadata_camera_parameters.csv";
pub const SPLITS: &str = "metadata_images_split_scene_v1.csv";
/// The size of every released image.
const SIZE: [usize; 2] = [768, 1024];

/// By the column's name, in lower case.
pub type Row = HashMap<String, String>;

/// Either table may be absent.
#[derive(Default)]
pub struct Tables {
    pub(super) cameras: HashMap<String, Row>,
    /// By scene. `None` where there is no such table.
    pub(super) releases: Option<HashMap<String, Release>>,
}

/// What was released of one scene.
pub struct Release {
    pub split: OwnSplit,
    /// By camera.
    pub frames: HashMap<String, Vec<u64>>,
}

pub fn rows(path: &Path) -> Result<Vec<Row>> {
    let (text, broken) = (read::text(path)?, || format!("cannot read {}", files::name(path)));
    let lines: Vec<&str> = text.lines().filter(|line| !line.chars().all(read::is_separator)).collect();
    let header = lines.first().copied().unwrap_or_default();
    let Some(delimiter) = header.bytes().find(|byte| b",;\t".contains(byte)) else {
        bail!("{}: its first line must name its columns, between commas", broken());
    };
    let text = lines.join("\n");
    let mut reader =
        csv::ReaderBuilder::new().delimiter(delimiter).trim(csv::Trim::All).from_reader(text.as_bytes());
    let names: Vec<String> = reader.headers().with_context(broken)?.iter().map(str::to_lowercase).collect();
    let mut rows = Vec::new();
    for record in reader.records() {
        let cells = record.with_context(broken)?;
        rows.push(names.iter().cloned().zip(cells.iter().map(str::to_owned)).collect());
    }
    Ok(rows)
}

pub fn field<T: std::str::FromStr>(row: &Row, name: &str) -> Result<T> {
    let text = row.get(&name.to_lowercase()).with_context(|| format!("it has no column `{name}`"))?;
    text.parse().ok().with_context(|| format!("`{text}` is no valid `{name}`"))
}

/// The intrinsics of `M_cam_from_uv`, which takes (u, v, 1), with u and v from −1 to 1 and v up, to a ray.
pub fn lens(cam_from_uv: DMat3, [height, width]: [usize; 2]) -> DMat3 {
    let (height, width) = (height as f64, width as f64);
    let uv_from_pixel = intrinsics([2.0 / width, -2.0 / height, 1.0 / width - 1.0, 1.0 - 1.0 / height]);
    let lens = (DMat3::from_mat4(FLIP) * cam_from_uv * uv_from_pixel).inverse();
    lens / lens.z_axis.z.abs()
}

/// The table of this name near the top of `root`.
fn table(root: &Path, name: &str) -> Result<Option<Vec<Row>>> {
    let walk = walkdir::WalkDir::new(root).follow_links(true).max_depth(4).sort_by_file_name().into_iter();
    let mut found = None;
    for entry in walk.filter_entry(|entry| entry.depth() == 0 || !recognises(entry.path())) {
        let entry = entry?;
        if entry.file_name().eq_ignore_ascii_case(name) {
            let rows = rows(entry.path())?;
            ensure!(found.is_none_or(|other| other == rows), "two files named {name} differ; remove one");
            found = Some(rows);
        }
    }
    Ok(found)
}

fn releases(rows: &[Row]) -> Result<HashMap<String, Release>> {
    let mut releases = HashMap::new();
    for row in rows {
        match field::<String>(row, "included_in_public_release")?.to_lowercase().as_str() {
            "true" | "1" | "yes" => {}
            "false" | "0" | "no" => continue,
            other => bail!("`included_in_public_release` is `{other}`, not True or False"),
        }
        let name: String = field(row, "split_partition_name")?;
        let split = OwnSplit::named(&name).with_context(|| format!("`{name}` is not train, val or test"))?;
        let release =
            releases.entry(field(row, "scene_name")?).or_insert(Release { split, frames: HashMap::new() });
        release.split = release.split.max(split);
        // pandas writes 3.0 in a column that has a gap.
        let frame: f64 = field(row, "frame_id")?;
        ensure!(frame >= 0.0 && frame.fract() == 0.0, "`{frame}` is no valid `frame_id`");
        release.frames.entry(field(row, "camera_name")?).or_default().push(frame as u64);
    }
    Ok(releases)
}

impl Tables {
    pub fn find(root: &Path) -> Result<Self> {
        let by_scene = |row: Row| Ok((field(&row, "scene_name")?, row));
        let cameras = table(root, CAMERAS)?.into_iter().flatten().map(by_scene).collect::<Result<_>>();
        let releases = table(root, SPLITS)?.as_deref().map(releases).transpose();
        Ok(Self { cameras: cameras.context(CAMERAS)?, releases: releases.context(SPLITS)? })
    }

    pub fn camera(&self, scene: &str) -> Result<Option<Lens>> {
        let Some(row) = self.cameras.get(scene) else { return Ok(None) };
        let entries = (0..9).map(|at| field(row, &format!("M_cam_from_uv_{}{}", at % 3, at / 3)));
        let entries = entries.collect::<Result<Vec<f64>>>().context(CAMERAS)?;
        // The matrix holds at any size: this one only tells whether an image has the right shape.
        let side = |name: &str, usual: usize| field::<f64>(row, name).map_or(usual, |side| side as usize);
        let size = [side("settings_output_img_height", SIZE[0]), side("settings_output_img_width", SIZE[1])];
        Ok(Some(Lens::pinhole(lens(DMat3::from_cols_slice(&entries), size), Some(size))))
    }
}
