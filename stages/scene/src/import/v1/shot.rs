//! A frame as a capture describes it, and its conversion to a scene's conventions.

use crate::collection::{Frame, files, pixel};
use anyhow::{Context, Result, bail, ensure};
use glam::{DMat3, DMat4, DVec4};
use image::imageops::{FilterType, resize};
use std::path::PathBuf;

pub use crate::import::lens::{FLIP, intrinsics};
pub use crate::import::read::hdf5;

/// One camera's walk.
pub struct Capture {
    pub id: String,
    /// The format's own split for it.
    pub split: Option<String>,
    /// Each frame's number, and what it is or why it cannot be had.
    pub shots: Vec<(u64, Result<Shot>)>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy)]
pub enum Lens {
    /// Intrinsics with pixel centres at integers, for images of this size, or else of the capture's.
    Pixels(DMat3, Option<[usize; 2]>),
    /// The angle across the image, in radians.
    Angle(f64),
}

pub struct Shot {
    pub colour: PathBuf,
    pub depth: Option<Depth>,
    pub lens: Lens,
    /// Camera to world, in metres, with y down and z forward.
    pub pose: DMat4,
}

pub struct Depth {
    pub path: PathBuf,
    pub per_metre: f64,
    /// Whether it runs along the camera's axis, not along the ray.
    pub planar: bool,
}

/// The numbers of a line or a small file, between spaces or commas.
pub fn numbers(text: &str) -> Result<Vec<f64>> {
    let words = text.split(|c: char| c.is_whitespace() || c == ',').filter(|word| !word.is_empty());
    words.map(|word| word.parse().ok().with_context(|| format!("`{word}` is not a number"))).collect()
}

impl Depth {
    /// Its size, and its values in metres, with 0 for unknown.
    fn read(&self) -> Result<([usize; 2], Vec<f64>)> {
        let (shape, values) = match self.path.extension().and_then(|extension| extension.to_str()) {
            Some("hdf5") => hdf5(&self.path)?,
            Some("npy") => files::array(&self.path)
                .map(|(shape, values)| (shape, values.into_iter().map(f64::from).collect()))?,
            _ => {
                let image::DynamicImage::ImageLuma16(image) = files::image(&self.path)? else {
                    bail!("{} is not a 16-bit grey image, as depth must be", files::name(&self.path));
                };
                let values = image.iter().map(|&value| if value == u16::MAX { 0.0 } else { value.into() });
                (vec![image.height() as usize, image.width() as usize], values.collect())
            }
        };
        let (&[height @ (1..), width @ (1..)] | &[height @ (1..), width @ (1..), 1]) = &shape[..] else {
            bail!("{} has the shape {shape:?}, not a height and a width", files::name(&self.path));
        };
        let metres = |value: f64| if value.is_finite() && value > 0.0 { value / self.per_metre } else { 0.0 };
        Ok(([height, width], values.into_iter().map(metres).collect()))
    }
}

fn same_shape(a: [usize; 2], b: [usize; 2]) -> bool {
    ((a[0] * b[1]) as f64 / (a[1] * b[0]) as f64 - 1.0).abs() < 0.02
}

impl Shot {
    pub fn size(&self) -> Result<[usize; 2]> {
        files::image(&self.colour).map(|image| [image.height() as usize, image.width() as usize])
    }

    /// `native` is the size of the capture's first image, and `size` the one to give.
    pub fn load(&self, native: [usize; 2], size @ [height, width]: [usize; 2]) -> Result<Frame> {
        let pose = rigid(self.pose)?;
        let image = files::image(&self.colour)?.into_rgba8();
        let found = [image.height() as usize, image.width() as usize];
        let (lens, meant) = match self.lens {
            Lens::Pixels(lens, Some(meant)) => (lens, meant),
            Lens::Pixels(lens, None) => (lens, native),
            Lens::Angle(angle) => {
                let [height, width] = found.map(|side| side as f64);
                let focal = width / 2.0 / (angle / 2.0).tan();
                (intrinsics([focal, focal, (width - 1.0) / 2.0, (height - 1.0) / 2.0]), found)
            }
        };
        ensure!(
            same_shape(found, meant),
            "its image has the size {found:?}, but its intrinsics are for {meant:?}"
        );
        let [sy, sx] = [0, 1].map(|axis| size[axis] as f64 / meant[axis] as f64);
        let lens = intrinsics([sx, sy, (sx - 1.0) / 2.0, (sy - 1.0) / 2.0]) * lens;
        let unproject = lens.inverse();
        ensure!(unproject.is_finite(), "its intrinsics are not finite, or have no inverse");

        let mut depth = vec![0.0; height * width];
        if let Some(file) = &self.depth {
            let (theirs, values) = file.read()?;
            ensure!(same_shape(theirs, found), "its depth has the size {theirs:?}, but its image {found:?}");
            // The nearest value, since a mean across an edge lies on no surface.
            let nearest = |at: usize, axis: usize| (2 * at + 1) * theirs[axis] / (2 * size[axis]);
            for (index, depth) in depth.iter_mut().enumerate() {
                let (value, ray) = (
                    values[nearest(index / width, 0) * theirs[1] + nearest(index % width, 1)],
                    unproject * pixel(index, width),
                );
                *depth = if file.planar { value * ray.length() / ray.z.abs() } else { value } as f32;
            }
        }
        let mut image = image;
        image.pixels_mut().for_each(|pixel| {
            (0..3).for_each(|c| pixel[c] = (u16::from(pixel[c]) * u16::from(pixel[3]) / 255) as u8)
        });
        if found != size {
            image = resize(&image, width as u32, height as u32, FilterType::Triangle);
        }
        let hits: Vec<bool> = image.pixels().map(|pixel| pixel[3] > 0).collect();
        let rgb = image.pixels().map(|pixel| [pixel[0], pixel[1], pixel[2]]).collect();
        Ok(Frame {
            size,
            intrinsics: lens,
            pose,
            rgb,
            depth,
            normal: None,
            hits: hits.contains(&false).then_some(hits),
        })
    }
}

/// The pose with the nearest exact rotation.
fn rigid(pose: DMat4) -> Result<DMat4> {
    ensure!(pose.is_finite(), "its pose is not finite");
    let given = DMat3::from_mat4(pose);
    let near = (given.transpose() * given).abs_diff_eq(DMat3::IDENTITY, 0.02)
        && pose.row(3).abs_diff_eq(DVec4::W, 1e-3);
    ensure!(near, "its pose is not a rotation and a shift");
    let rotation = (0..4).fold(given, |rotation, _| (rotation + rotation.inverse().transpose()) * 0.5);
    Ok(DMat4::from_translation(pose.w_axis.truncate()) * DMat4::from_mat3(rotation))
}
