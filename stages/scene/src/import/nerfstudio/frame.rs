//! One frame of a transforms file, with nerfstudio's keys or instant-ngp's.

use crate::collection::files;
use crate::import::depth::{Depth, Sensor};
use crate::import::lens::{self, Distortion, FLIP, Lens, intrinsics};
use crate::import::shot::{Mask, Shot};
use crate::import::{Import, read};
use anyhow::{Context, Result, bail, ensure};
use glam::DMat4;
use serde::Deserialize;
use serde_json::{Map, Value};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub type Keys = Map<String, Value>;

/// The keys that are read from a frame alone.
pub const FILE_KEYS: [&str; 3] = ["file_path", "depth_file_path", "depth_path"];
/// The keys that are read from a frame, or else from the top of its file.
#[rustfmt::skip]
pub const KEYS: [&str; 29] = [
    "transform_matrix", "mask_path", "w", "h", "cx", "cy", "fl_x", "fl_y", "x_fov", "y_fov", "camera_angle_x",
    "camera_angle_y", "camera_model", "is_fisheye", "latlong", "equirectangular", "orthographic",
    "distortion_params", "k1", "k2", "k3", "k4", "k5", "k6", "p1", "p2",
    "depth_unit_scale_factor", "integer_depth_scale", "enable_depth_loading",
];

pub struct Fields<'a> {
    pub folder: &'a Path,
    pub own: &'a Keys,
    pub shared: &'a Keys,
}

/// The image that `path` names. Blender leaves out the extension.
pub fn image_at(folder: &Path, path: &str) -> Result<PathBuf> {
    let named: PathBuf = files::inside(folder, path)?.components().collect();
    if named.is_file() {
        return Ok(named);
    }
    let others =
        ["png", "jpg", "jpeg", "PNG", "JPG", "JPEG"].map(|extension| named.with_added_extension(extension));
    Ok(others.into_iter().find(|path| path.is_file()).unwrap_or(named))
}

fn given<'a>(keys: &'a Keys, name: &str) -> Option<&'a Value> {
    keys.get(name).filter(|value| !value.is_null())
}

/// nerfstudio takes a number in quotes too.
fn as_number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())
}

/// Null is refused here: Python writes NaN for what it failed to compute.
fn number(keys: &Keys, name: &str) -> Result<Option<f64>> {
    let Some(value) = keys.get(name) else { return Ok(None) };
    let number = as_number(value);
    ensure!(number.is_some_and(f64::is_finite), "its `{name}` is {value}, not a finite number");
    Ok(number)
}

fn text<'a>(value: Option<&'a Value>, name: &str) -> Result<Option<&'a str>> {
    value
        .map(|value| value.as_str().with_context(|| format!("its `{name}` is {value}, not text")))
        .transpose()
}

/// The focal length along `axis`, in any of its three spellings.
fn focal(keys: &Keys, axis: char, side: usize) -> Result<Option<f64>> {
    let degrees = number(keys, &format!("{axis}_fov"))?;
    let name = format!("camera_angle_{axis}");
    let angle = degrees.map(f64::to_radians).or(number(keys, &name)?);
    match (number(keys, &format!("fl_{axis}"))?, angle) {
        (None, Some(angle)) => {
            let is_possible = angle > 0.0 && angle < std::f64::consts::PI;
            ensure!(is_possible, "its view is {angle} radians wide; give `{name}` in radians, below π");
            Ok(Some(lens::focal(angle, side)))
        }
        (pixels, _) => Ok(pixels),
    }
}

impl Fields<'_> {
    pub fn image(&self) -> Result<PathBuf> {
        let path = text(given(self.own, "file_path"), "file_path")?.context("it has no `file_path`")?;
        image_at(self.folder, path)
    }

    pub fn shot(&self, import: &Import, warnings: &mut BTreeSet<String>) -> Result<Shot> {
        let colour = self.image()?;
        let (distortion, depth) = (self.distortion()?, self.depth(import, warnings)?);
        let lens = import.given_lens().map_or_else(|| self.pinhole(&colour), Ok)?;
        if distortion.fisheye {
            warnings.insert(
                "its fisheye images are undistorted to a pinhole of their focal length, which crops them; \
                 depth is taken to run along the camera's axis"
                    .to_owned(),
            );
        }
        let masks = self.masks(&colour, warnings)?;
        Ok(Shot { colour, depth, masks, lens: Lens { distortion, ..lens }, pose: self.pose()? })
    }

    fn get(&self, name: &str) -> Option<&Value> {
        given(self.own, name).or_else(|| given(self.shared, name))
    }

    fn number(&self, name: &str) -> Result<Option<f64>> {
        number(if self.own.contains_key(name) { self.own } else { self.shared }, name)
    }

    fn flag(&self, name: &str) -> Result<Option<bool>> {
        let Some(value) = self.get(name) else { return Ok(None) };
        match value.to_string().trim_matches('"').to_lowercase().as_str() {
            "true" | "1" => Ok(Some(true)),
            "false" | "0" => Ok(Some(false)),
            _ => bail!("its `{name}` is {value}, not true or false"),
        }
    }

    fn pose(&self) -> Result<DMat4> {
        let rows = self.get("transform_matrix").context("it has no `transform_matrix`")?;
        let rows = Vec::<[Value; 4]>::deserialize(rows).ok().filter(|rows| matches!(rows.len(), 3 | 4));
        let mut matrix = DMat4::IDENTITY.to_cols_array_2d();
        for (row, given) in
            matrix.iter_mut().zip(rows.context("its `transform_matrix` is not 4 × 4 numbers")?)
        {
            *row = given.map(|value| as_number(&value).unwrap_or(f64::NAN));
        }
        Ok(DMat4::from_cols_array_2d(&matrix).transpose() * FLIP)
    }

    fn pinhole(&self, image: &Path) -> Result<Lens> {
        let stated = match (self.number("h")?, self.number("w")?) {
            (Some(height), Some(width)) => Some([height as usize, width as usize]),
            (None, None) => None,
            _ => bail!("it has only one of `w` and `h`"),
        };
        let [height, width] = stated.map_or_else(|| read::image_size(image), Ok)?;
        let along = |axis, side| anyhow::Ok(focal(self.own, axis, side)?.or(focal(self.shared, axis, side)?));
        let (fx, fy) = (along('x', width)?, along('y', height)?);
        let fx = fx.or(fy).context("it has neither `fl_x` nor `camera_angle_x`; give `intrinsics`")?;
        // These formats put a pixel's centre at a half.
        let centre = |name, side: usize| anyhow::Ok(self.number(name)?.unwrap_or(side as f64 / 2.0) - 0.5);
        let matrix = intrinsics([fx, fy.unwrap_or(fx), centre("cx", width)?, centre("cy", height)?]);
        Ok(Lens::pinhole(matrix, Some([height, width])))
    }

    fn distortion(&self) -> Result<Distortion> {
        const MEND: &str = "undistort the images to a pinhole first";
        let model = text(self.get("camera_model"), "camera_model")?.unwrap_or("OPENCV");
        let is_fisheye = match model.trim().to_uppercase().as_str() {
            "SIMPLE_PINHOLE" | "PINHOLE" | "SIMPLE_RADIAL" | "RADIAL" | "OPENCV" => false,
            "OPENCV_FISHEYE" | "SIMPLE_RADIAL_FISHEYE" | "RADIAL_FISHEYE" => true,
            _ => bail!("its `camera_model` is {model}, which is not read; {MEND}"),
        };
        for name in ["latlong", "equirectangular", "orthographic"] {
            ensure!(self.flag(name)? != Some(true), "its camera is `{name}`, which is not read; {MEND}");
        }
        ensure!(self.get("ftheta_p0").is_none(), "its lens is an f-theta one, which is not read; {MEND}");
        let coefficient = |name| self.number(name).map(Option::unwrap_or_default);
        ensure!(coefficient("k5")? == 0.0 && coefficient("k6")? == 0.0, "`k5` and `k6` are not read; {MEND}");
        let mut coefficients = [0.0; 6];
        match self.get("distortion_params") {
            Some(list) => {
                let listed = Deserialize::deserialize(list).ok();
                coefficients = listed.context("its `distortion_params` is not [k1, k2, k3, k4, p1, p2]")?;
            }
            None => {
                for (value, name) in coefficients.iter_mut().zip(["k1", "k2", "k3", "k4", "p1", "p2"]) {
                    *value = coefficient(name)?;
                }
            }
        }
        let [radial @ .., p1, p2] = coefficients;
        Ok(Distortion {
            fisheye: is_fisheye || self.flag("is_fisheye")? == Some(true),
            radial,
            tangential: [p1, p2],
        })
    }

    fn depth(&self, import: &Import, warnings: &mut BTreeSet<String>) -> Result<Option<Depth>> {
        let path = |name| text(given(self.own, name), name);
        let (nerfstudio, ngp) = (path("depth_file_path")?, path("depth_path")?);
        let Some(path) = nerfstudio.or(ngp) else { return Ok(None) };
        ensure!(
            ngp.is_none_or(|other| other == path),
            "its `depth_file_path` and `depth_path` differ; keep one"
        );
        if self.flag("enable_depth_loading")? == Some(false) {
            warnings.insert("its depth is not read, as its `enable_depth_loading` is false".to_owned());
            return Ok(None);
        }
        let per_metre = if let Some(given) = import.depth_scale {
            given
        } else if let Some(metres) = self.metres_per_unit()? {
            metres.recip()
        } else {
            // Millimetres are nerfstudio's default. instant-ngp has none.
            if nerfstudio.is_none() {
                let assumed = "it has no `integer_depth_scale`, so its depth is taken to be millimetres";
                warnings.insert(format!("{assumed}; give `depth_scale`"));
            }
            1000.0
        };
        Ok(Some(Depth {
            path: files::inside(self.folder, path)?,
            per_metre,
            planar: true,
            sensor: Sensor::Colour,
        }))
    }

    fn metres_per_unit(&self) -> Result<Option<f64>> {
        let (nerfstudio, ngp) =
            (self.number("depth_unit_scale_factor")?, self.number("integer_depth_scale")?);
        let Some(metres) = nerfstudio.or(ngp) else { return Ok(None) };
        ensure!(
            ngp.is_none_or(|other| other == metres),
            "its `depth_unit_scale_factor` and `integer_depth_scale` differ; give `depth_scale`"
        );
        ensure!(metres > 0.0, "its unit of depth is {metres} metres; give `depth_scale`");
        Ok(Some(metres))
    }

    /// nerfstudio names a mask. instant-ngp looks for files beside the image.
    fn masks(&self, image: &Path, warnings: &mut BTreeSet<String>) -> Result<Vec<Mask>> {
        let mut masks = Vec::new();
        if let Some(path) = text(self.get("mask_path"), "mask_path")? {
            masks.push(Mask { path: files::inside(self.folder, path)?, ignores_black: true });
        }
        let stem = image.file_stem().unwrap_or_default().to_string_lossy();
        let dynamic = image.with_file_name(format!("dynamic_mask_{stem}.png"));
        if dynamic.is_file() {
            masks.push(Mask { path: dynamic, ignores_black: false });
        }
        if image.with_file_name(format!("rays_{stem}.dat")).is_file() {
            warnings
                .insert("its files rays_NAME.dat are not read; rays follow from its intrinsics".to_owned());
        }
        let alpha = format!("alpha.{}", read::extension(image));
        if image.with_extension(&alpha).is_file() || image.with_added_extension(&alpha).is_file() {
            warnings.insert(format!("its files NAME.{alpha} are not read; put the alpha in the images"));
        }
        Ok(masks)
    }
}
