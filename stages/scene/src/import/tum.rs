//! TUM RGB-D: three lists with their own clocks.

use super::capture::{Capture, Take};
use super::depth::{Depth, Sensor};
use super::lens::{Lens, intrinsics};
use super::shot::Shot;
use super::{Import, read};
use crate::collection::files;
use anyhow::{Context, Result, bail, ensure};
use glam::{DMat4, DQuat, DVec3};
use std::path::Path;

pub const LOOKED_FOR: &str = "rgb.txt, depth.txt and groundtruth.txt";
/// How far apart in seconds a frame's colour, depth and pose may be.
const SLACK: f64 = 0.02;
const SIZE: [usize; 2] = [480, 640];
const DEFAULT_CAMERA: [f64; 4] = [525.0, 525.0, 319.5, 239.5];

/// One of the benchmark's three.
struct Camera {
    names: [&'static str; 2],
    intrinsics: [f64; 4],
    is_distorted: bool,
}

const CAMERAS: [Camera; 3] = [
    Camera { names: ["freiburg1", "fr1"], intrinsics: [517.3, 516.5, 318.6, 255.3], is_distorted: true },
    Camera { names: ["freiburg2", "fr2"], intrinsics: [520.9, 521.0, 325.1, 249.7], is_distorted: true },
    Camera { names: ["freiburg3", "fr3"], intrinsics: [535.4, 539.2, 320.1, 247.6], is_distorted: false },
];

struct List {
    /// The text above the first row.
    heading: String,
    /// In the order of time.
    rows: Vec<Row>,
}

struct Row {
    time: f64,
    rest: String,
}

pub fn recognises(folder: &Path) -> bool {
    read::named(folder, "rgb.txt").is_some()
}

pub fn capture(import: &Import, folder: &Path, id: &str) -> Result<Capture> {
    let mut warnings = Vec::new();
    let mut list = |name| List::read(folder, name, &mut warnings);
    let (colours, depths, poses) = (list("rgb.txt")?, list("depth.txt")?, list("groundtruth.txt")?);
    let lens = match import.given_lens() {
        Some(given) => given,
        None => own_lens(folder, id, &colours.heading, &mut warnings)?,
    };
    let listed =
        colours.rows.iter().chain(&depths.rows).filter_map(|row| files::inside(folder, &row.rest).ok());
    warnings.extend(read::unlisted(&listed.collect::<Vec<_>>()));
    let shot = |colour: &Row| {
        let &[x, y, z, qx, qy, qz, qw] = &read::numbers(poses.near(colour.time, "pose")?)?[..] else {
            bail!("its pose is not `tx ty tz qx qy qz qw`");
        };
        let rotation = DQuat::from_xyzw(qx, qy, qz, qw);
        let length = rotation.length();
        ensure!((length - 1.0).abs() < 0.02, "its pose's quaternion has the length {length:.3}, not 1");
        let path = files::inside(folder, depths.near(colour.time, "depth")?)?;
        Ok(Shot {
            colour: files::inside(folder, &colour.rest)?,
            depth: Some(Depth { path, per_metre: 5000.0, planar: true, sensor: Sensor::Colour }),
            masks: Vec::new(),
            lens,
            pose: DMat4::from_rotation_translation(rotation / length, DVec3::new(x, y, z)),
        })
    };
    let takes = (0..).zip(&colours.rows).map(|(number, row)| Take { number, shot: shot(row) }).collect();
    Ok(Capture { id: id.to_owned(), sequence: id.to_owned(), split: None, takes, warnings })
}

/// From calibration.txt, as ETH3D adds it, or of the camera that the list's heading or the folder names.
fn own_lens(folder: &Path, id: &str, heading: &str, warnings: &mut Vec<String>) -> Result<Lens> {
    if let Some(path) = read::named(folder, "calibration.txt") {
        let Ok(four) = read::numbers_in(&path)?.try_into() else {
            // This text goes into the report as a dropped scene's reason, so rewording it needs a new version.
            bail!("calibration.txt does not hold just `fx fy cx cy`; correct it, or give `intrinsics`");
        };
        return Ok(Lens::pinhole(intrinsics(four), None));
    }
    let named_in = |text: &str| {
        let text = text.to_lowercase();
        let mut words = text.rsplit(|c: char| !c.is_alphanumeric());
        words.find_map(|word| CAMERAS.iter().find(|camera| camera.names.contains(&word)))
    };
    let camera = named_in(heading).or_else(|| named_in(id));
    match camera {
        Some(Camera { names: [name, _], intrinsics, is_distorted: true }) => warnings.push(format!(
            "it has {name}'s intrinsics {intrinsics:?}, and keeps that lens's distortion, as the benchmark advises"
        )),
        Some(_) => {}
        None => warnings.push(format!("its intrinsics are taken to be {DEFAULT_CAMERA:?}; give `intrinsics`")),
    }
    Ok(Lens::pinhole(intrinsics(camera.map_or(DEFAULT_CAMERA, |camera| camera.intrinsics)), Some(SIZE)))
}

impl List {
    fn read(folder: &Path, name: &str, warnings: &mut Vec<String>) -> Result<Self> {
        let path = read::named(folder, name).with_context(|| format!("{name} is missing"))?;
        let mut list = Self { heading: String::new(), rows: Vec::new() };
        for (line, text) in (1..).zip(read::text(&path)?.lines()) {
            let text = text.trim_matches(read::is_separator);
            let (first, rest) = text.split_once(read::is_separator).unwrap_or((text, ""));
            let is_comment = text.is_empty() || text.starts_with('#');
            match first.parse::<f64>() {
                Ok(time) if time.is_finite() => {
                    list.rows.push(Row { time, rest: rest.trim_matches(read::is_separator).to_owned() })
                }
                _ if list.rows.is_empty() => {
                    if !is_comment {
                        warnings.push(format!(
                            "{name}:{line}: `{first}` is not a time, so it is taken for a heading"
                        ));
                    }
                    list.heading += &format!("{text}\n");
                }
                _ if is_comment => {}
                _ => bail!("{name}:{line}: `{first}` is not a time in seconds"),
            }
        }
        ensure!(!list.rows.is_empty(), "no line of {name} begins with a time in seconds");
        list.rows.sort_by(|a, b| a.time.total_cmp(&b.time));
        Ok(list)
    }

    /// The rest of the row that is nearest to `time`.
    fn near(&self, time: f64, what: &str) -> Result<&str> {
        let (after, gap) =
            (self.rows.partition_point(|row| row.time < time), |row: &Row| (row.time - time).abs());
        let near = self.rows[after.saturating_sub(1)..].iter().take(2).filter(|row| gap(row) <= SLACK);
        let row = near.min_by(|a, b| gap(a).total_cmp(&gap(b)));
        Ok(&row.with_context(|| format!("it has no {what} within 20 ms"))?.rest)
    }
}
