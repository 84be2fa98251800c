//! The colour and depth cameras of a capture with 7-Scenes' file names.

use super::parts;
use crate::collection::files;
use crate::import::depth::Sensor;
use crate::import::lens::{Lens, intrinsics};
use crate::import::report::some_of;
use crate::import::{Import, read};
use anyhow::{Context, Result, bail, ensure};
use glam::{DMat3, DMat4};
use std::path::{Path, PathBuf};

const MILLIMETRES: f64 = 1000.0;
const KINECT_SIZE: [usize; 2] = [480, 640];
/// What 7-Scenes' makers used for depth. They calibrated neither camera.
const KINECT_DEPTH: [f64; 4] = [585.0, 585.0, 320.0, 240.0];
const KINECT_COLOUR: [f64; 4] = [525.0, 525.0, 320.0, 240.0];
/// Row by row: LIRIS's calibration of another Kinect, with which relocalisation benchmarks register 7-Scenes.
const KINECT_DEPTH_TO_COLOUR: [[f64; 4]; 4] = [
    [0.999_965_180, 0.002_676_513, -0.007_904_101, -0.025_558_943],
    [-0.002_740_931, 0.999_963_028, -0.008_150_452, 0.000_101_096],
    [0.007_881_994, 0.008_171_833, 0.999_935_546, 0.002_031_832],
    [0.0, 0.0, 0.0, 1.0],
];

#[derive(Clone, Copy)]
pub struct Cameras {
    pub colour: Lens,
    pub depth: Sensor,
    pub per_metre: f64,
}

/// The intrinsics files of one folder, by what their names say.
#[derive(Default)]
struct Matrices {
    colour: Option<DMat3>,
    depth: Option<DMat3>,
    either: Option<DMat3>,
}

impl Cameras {
    fn registered(colour: Lens) -> Self {
        Self { colour, depth: Sensor::Colour, per_metre: MILLIMETRES }
    }

    /// From a frame's own intrinsics file.
    pub fn of_frame(import: &Import, path: &Path) -> Result<Self> {
        Ok(Self::registered(match import.given_lens() {
            Some(given) => given,
            None => Lens::pinhole(matrix(&read::numbers_in(path)?, &files::name(path))?, None),
        }))
    }

    /// From the first of the folders `above` that describes them. A capture that has none is 7-Scenes itself.
    pub fn find(import: &Import, above: &[&Path], warnings: &mut Vec<String>) -> Result<Self> {
        let given = import.given_lens();
        for folder in above {
            if let Some(mut cameras) = Self::in_folder(folder, given.is_some(), warnings)? {
                cameras.colour = given.unwrap_or(cameras.colour);
                return Ok(cameras);
            }
        }
        let Some(given) = given else { return Ok(Self::kinect("it has no intrinsics file", warnings)) };
        if above.iter().any(|folder| read::named(folder, "TestSplit.txt").is_some()) {
            warnings.push(
                "`intrinsics` is taken for both colour and depth, though in 7-Scenes they differ; \
                 without it, depth is registered to colour"
                    .to_owned(),
            );
        }
        Ok(Self::registered(given))
    }

    /// The colour camera's pose. Where there are two cameras, a pose file is of the one that took the depth.
    pub fn colour_pose(&self, pose: DMat4) -> DMat4 {
        match self.depth {
            Sensor::Beside { to_colour, .. } => pose * to_colour.inverse(),
            _ => pose,
        }
    }

    fn kinect(why: &str, warnings: &mut Vec<String>) -> Self {
        warnings.push(format!(
            "{why}, so it is taken for 7-Scenes' Kinect: depth {KINECT_DEPTH:?} is registered to colour \
             {KINECT_COLOUR:?}, 2.6 cm aside, by another Kinect's calibration; if it is registered already, \
             give `intrinsics`"
        ));
        let lens = |four| Lens::pinhole(intrinsics(four), Some(KINECT_SIZE));
        let to_colour = DMat4::from_cols_array_2d(&KINECT_DEPTH_TO_COLOUR).transpose();
        let depth = Sensor::Beside { lens: lens(KINECT_DEPTH), to_colour };
        Self { depth, ..Self::registered(lens(KINECT_COLOUR)) }
    }

    /// `is_given` tells whether `intrinsics` will take the place of the colour camera's.
    fn in_folder(folder: &Path, is_given: bool, warnings: &mut Vec<String>) -> Result<Option<Self>> {
        let Matrices { colour, depth, either } = Matrices::in_folder(folder, is_given)?;
        let lens = |matrix| Lens::pinhole(matrix, None);
        // Copies of 7-Scenes come with a file of its depth camera alone.
        if !is_given && colour.is_none() && either.or(depth) == Some(intrinsics(KINECT_DEPTH)) {
            return Ok(Some(Self::kinect("its intrinsics file holds those of 7-Scenes' depth", warnings)));
        }
        Ok(match (colour.or(either), depth) {
            (Some(colour), None) => Some(Self::registered(lens(colour))),
            (None, None) => Self::from_info(folder)?,
            (colour, Some(depth)) => {
                if colour.is_none() && !is_given {
                    warnings
                        .push("it has intrinsics for depth alone, which are taken for colour too".to_owned());
                    return Ok(Some(Self::registered(lens(depth))));
                }
                warnings.push("its colour and depth cameras are taken to lie at one place".to_owned());
                Some(Self {
                    depth: Sensor::Coaxial(lens(depth)),
                    ..Self::registered(lens(colour.unwrap_or(depth)))
                })
            }
        })
    }

    /// From the info.txt of BundleFusion and 12-Scenes.
    fn from_info(folder: &Path) -> Result<Option<Self>> {
        let Some(path) = read::named(folder, "info.txt") else { return Ok(None) };
        let text = read::text(&path)?;
        if !text.contains("m_calibrationColorIntrinsic") {
            return Ok(None);
        }
        let values = |name: &str| {
            let line =
                text.lines().filter_map(|line| line.split_once('=')).find(|(key, _)| key.trim() == name);
            let (_, value) = line.with_context(|| format!("info.txt has no `{name}`"))?;
            read::numbers(value).with_context(|| format!("cannot read `{name}` in info.txt"))
        };
        let number = |name: &str| match values(name)?[..] {
            [value] if value > 0.0 => Ok(value),
            _ => bail!("`{name}` in info.txt is not one number above 0"),
        };
        let lens = |camera: &str| {
            let placed = values(&format!("m_calibration{camera}Extrinsic"))?;
            ensure!(
                placed == DMat4::IDENTITY.to_cols_array(),
                "info.txt sets its colour and depth cameras apart; register the depth first"
            );
            let name = format!("m_calibration{camera}Intrinsic");
            let side =
                |side: &str| number(&format!("m_{}{side}", camera.to_lowercase())).map(|side| side as usize);
            Ok(Lens::pinhole(matrix(&values(&name)?, &name)?, Some([side("Height")?, side("Width")?])))
        };
        let (colour, depth) = (lens("Color")?, Sensor::Coaxial(lens("Depth")?));
        Ok(Some(Self { colour, depth, per_metre: number("m_depthShift")? }))
    }
}

impl Matrices {
    fn in_folder(folder: &Path, depth_alone: bool) -> Result<Self> {
        let name = |path: &PathBuf| files::name(path).to_lowercase();
        let mut paths = read::entries(folder);
        paths.retain(|path| {
            let name = name(path);
            name.contains("intrinsic")
                && name.ends_with(".txt")
                && !name.starts_with('.')
                && parts(path).is_none()
        });
        let mut matrices = Self::default();
        for path in &paths {
            let slot = match name(path) {
                name if name.contains("depth") => &mut matrices.depth,
                _ if depth_alone => continue,
                name if ["color", "colour", "rgb"].iter().any(|word| name.contains(word)) => {
                    &mut matrices.colour
                }
                _ => &mut matrices.either,
            };
            let matrix = matrix(&read::numbers_in(path)?, &files::name(path))?;
            ensure!(
                slot.replace(matrix).is_none_or(|other| other == matrix),
                "its intrinsics files differ: {}; keep one, or give `intrinsics`",
                some_of(paths.iter().map(|path| files::name(path)))
            );
        }
        Ok(matrices)
    }
}

/// From 3 × 3 or 4 × 4 values, row by row.
fn matrix(values: &[f64], name: &str) -> Result<DMat3> {
    let matrix = match values.len() {
        9 => DMat3::from_cols_slice(values).transpose(),
        16 => DMat3::from_mat4(DMat4::from_cols_slice(values).transpose()),
        _ => bail!("{name} does not hold a 3 × 3 matrix"),
    };
    ensure!(matrix.row(2) == glam::DVec3::Z, "the last row of {name} is not 0 0 1; write it row by row");
    Ok(matrix)
}
