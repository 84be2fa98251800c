//! A frame's depth file, and how it lies against the colour image.

use super::lens::{self, Distortion, Lens};
use super::read;
use crate::collection::{files, pixel};
use anyhow::{Result, bail, ensure};
use glam::{DMat3, DMat4, DVec3};
use std::path::PathBuf;

pub struct Depth {
    pub path: PathBuf,
    pub per_metre: f64,
    /// Whether it runs along the camera's axis, not along the ray.
    pub planar: bool,
    pub sensor: Sensor,
}

/// The camera that took the depth.
#[derive(Clone, Copy)]
pub enum Sensor {
    /// The colour camera, or one whose depth has been registered to it.
    Colour,
    /// Another lens at the colour camera's place.
    Coaxial(Lens),
    /// Another camera, with planar depth. `to_colour` takes its points into the colour camera's axes.
    Beside { lens: Lens, to_colour: DMat4 },
}

/// Depth as seen from the colour camera's place.
pub struct DepthMap {
    size: [usize; 2],
    /// 0 where unknown.
    metres: Vec<f64>,
    planar: bool,
    matrix: DMat3,
    distortion: Distortion,
}

impl Depth {
    /// `colour` is the lens of the colour image, which has the size `found`.
    pub fn read(&self, colour: &Lens, found: [usize; 2]) -> Result<DepthMap> {
        let (size, metres) = self.values()?;
        let at_size = |lens: &Lens, meant: [usize; 2], what: &str| {
            ensure!(
                lens::same_shape(size, meant),
                "its depth has the size {size:?}, but its {what} {meant:?}"
            );
            Ok(lens::resized(lens.matrix, meant, size))
        };
        let map = |lens: &Lens, matrix| DepthMap {
            size,
            metres,
            planar: self.planar,
            matrix,
            distortion: lens.distortion,
        };
        let own = |lens: &Lens| at_size(lens, lens.size.unwrap_or(size), "intrinsics are for");
        Ok(match &self.sensor {
            Sensor::Colour => map(colour, at_size(colour, found, "image")?),
            Sensor::Coaxial(lens) => map(lens, own(lens)?),
            Sensor::Beside { lens, to_colour } => {
                map(lens, own(lens)?).moved(*to_colour, at_size(colour, found, "image")?)
            }
        })
    }

    /// Its size, and its values in metres.
    fn values(&self) -> Result<([usize; 2], Vec<f64>)> {
        let name = files::name(&self.path);
        let (shape, values) = match read::extension(&self.path).as_str() {
            "hdf5" => read::hdf5(&self.path)?,
            "npy" => {
                let (shape, values) = files::array(&self.path)?;
                (shape, values.into_iter().map(f64::from).collect())
            }
            _ => {
                let image::DynamicImage::ImageLuma16(image) = files::image(&self.path)? else {
                    bail!("{name} is not a 16-bit grey image, as depth must be");
                };
                let values = image.iter().map(|&value| if value == u16::MAX { 0.0 } else { value.into() });
                (vec![image.height() as usize, image.width() as usize], values.collect())
            }
        };
        let (&[height @ (1..), width @ (1..)] | &[height @ (1..), width @ (1..), 1]) = &shape[..] else {
            bail!("{name} has the shape {shape:?}, not a height and a width");
        };
        let metres = |value: f64| if value.is_finite() && value > 0.0 { value / self.per_metre } else { 0.0 };
        Ok(([height, width], values.into_iter().map(metres).collect()))
    }
}

impl DepthMap {
    /// The distance along `ray`, or 0. It is the nearest pixel's, since a mean across an edge lies on no surface.
    pub fn along(&self, ray: DVec3) -> f32 {
        let index = lens::nearest(self.distortion.project(self.matrix, ray), self.size);
        let value = index.map_or(0.0, |index| self.metres[index]);
        (if self.planar { value * ray.length() / ray.z.abs() } else { value }) as f32
    }

    /// The same surfaces from another camera, with the intrinsics `matrix`. The nearest hides the rest.
    fn moved(self, to_other: DMat4, matrix: DMat3) -> Self {
        let (unproject, mut metres) = (self.matrix.inverse(), vec![0.0; self.metres.len()]);
        for (index, &depth) in self.metres.iter().enumerate().filter(|(_, depth)| **depth > 0.0) {
            let point = to_other.transform_point3(unproject * pixel(index, self.size[1]) * depth);
            if point.z > 0.0
                && let Some(there) = lens::nearest(self.distortion.project(matrix, point), self.size)
                && (metres[there] == 0.0 || point.z < metres[there])
            {
                metres[there] = point.z;
            }
        }
        Self { metres, matrix, ..self }
    }
}
