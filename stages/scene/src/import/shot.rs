//! A frame as a capture describes it, and its conversion to a scene's conventions.

use super::depth::Depth;
use super::lens::{self, Lens};
use super::read;
use crate::collection::{Frame, files, pixel};
use anyhow::{Result, ensure};
use glam::{DMat3, DMat4, DVec3, DVec4};
use image::imageops::{FilterType, interpolate_bilinear, resize};
use image::{Rgba, RgbaImage};
use std::path::PathBuf;

pub struct Shot {
    pub colour: PathBuf,
    pub depth: Option<Depth>,
    pub masks: Vec<Mask>,
    pub lens: Lens,
    /// Camera to world, in metres, with y down and z forward.
    pub pose: DMat4,
}

/// An image that marks pixels to ignore. They lose their depth, and so are neither scored nor trained on.
pub struct Mask {
    pub path: PathBuf,
    /// Whether black marks them, as in nerfstudio, or all that is not black, as in instant-ngp.
    pub ignores_black: bool,
}

impl Shot {
    /// `native` is the size of the capture's first image, and `size` the one to give.
    pub fn load(&self, native: [usize; 2], size @ [height, width]: [usize; 2]) -> Result<Frame> {
        let pose = rigid(self.pose)?;
        let image = files::image(&self.colour)?.into_rgba8();
        let (found, meant) = (size_of(&image), self.lens.size.unwrap_or(native));
        ensure!(
            lens::same_shape(found, meant),
            "its image has the size {found:?}, but its intrinsics are for {meant:?}"
        );
        ensure!(self.lens.matrix.inverse().is_finite(), "its intrinsics are not finite, or have no inverse");
        let taken =
            Lens { matrix: lens::resized(self.lens.matrix, meant, found), size: Some(found), ..self.lens };
        let intrinsics = taken.distortion.pinhole(lens::resized(self.lens.matrix, meant, size), size)?;
        let unproject = intrinsics.inverse();
        let rays: Vec<DVec3> = (0..height * width).map(|index| unproject * pixel(index, width)).collect();

        let image = resample(on_black(image), &taken, intrinsics, size);
        let mut hits: Vec<bool> = image.pixels().map(|pixel| pixel[3] > 0).collect();
        let mut depth = match &self.depth {
            Some(file) => {
                let map = file.read(&taken, found)?;
                rays.iter().map(|&ray| map.along(ray)).collect()
            }
            None => vec![0.0; rays.len()],
        };
        for mask in &self.masks {
            for index in mask.ignored(&taken, found, &rays)? {
                depth[index] = 0.0;
                // A ray that is known to hit nothing would be scored.
                hits[index] = true;
            }
        }
        let rgb = image.pixels().map(|pixel| [pixel[0], pixel[1], pixel[2]]).collect();
        let hits = hits.contains(&false).then_some(hits);
        Ok(Frame { size, intrinsics, pose, rgb, depth, normal: None, hits })
    }
}

impl Mask {
    /// Which of `rays` it marks. `taken` is the lens of the colour image, which has the size `found`.
    fn ignored(&self, taken: &Lens, found: [usize; 2], rays: &[DVec3]) -> Result<Vec<usize>> {
        let image = files::image(&self.path)?.into_rgba16();
        let size = [image.height() as usize, image.width() as usize];
        ensure!(lens::same_shape(size, found), "its mask has the size {size:?}, but its image {found:?}");
        // JPEG's black is not exact. Elsewhere, white may be written as 1.
        let is_jpeg = matches!(read::extension(&self.path).as_str(), "jpg" | "jpeg");
        let lightest_black = if is_jpeg { u16::MAX / 2 } else { 0 };
        let (pixels, matrix) = (image.as_chunks::<4>().0, lens::resized(taken.matrix, found, size));
        let is_ignored = |ray: DVec3| {
            lens::nearest(taken.distortion.project(matrix, ray), size).is_none_or(|index| {
                let [red, green, blue, alpha] = pixels[index];
                (red.max(green).max(blue) <= lightest_black || alpha == 0) == self.ignores_black
            })
        };
        Ok((0..rays.len()).filter(|&index| is_ignored(rays[index])).collect())
    }
}

fn size_of(image: &RgbaImage) -> [usize; 2] {
    [image.height() as usize, image.width() as usize]
}

fn on_black(mut image: RgbaImage) -> RgbaImage {
    for Rgba([colour @ .., alpha]) in image.pixels_mut() {
        *colour = colour.map(|channel| (u16::from(channel) * u16::from(*alpha) / 255) as u8);
    }
    image
}

fn at_size(image: RgbaImage, size @ [height, width]: [usize; 2]) -> RgbaImage {
    match size_of(&image) == size {
        true => image,
        false => resize(&image, width as u32, height as u32, FilterType::Triangle),
    }
}

/// What a pinhole camera with `intrinsics` and `size` would have shown.
fn resample(image: RgbaImage, taken: &Lens, intrinsics: DMat3, size: [usize; 2]) -> RgbaImage {
    if taken.distortion.is_none() {
        return at_size(image, size);
    }
    // Interpolating blurs, so it is done at twice the size, where the image has that much.
    let found = size_of(&image);
    let fine @ [height, width] = [0, 1].map(|axis| found[axis].clamp(size[axis], 2 * size[axis]));
    let (image, matrix) = (at_size(image, fine), lens::resized(taken.matrix, found, fine));
    let unproject = lens::resized(intrinsics, size, fine).inverse();
    let straight = RgbaImage::from_fn(width as u32, height as u32, |x, y| {
        let at = taken.distortion.project(matrix, unproject * DVec3::new(x.into(), y.into(), 1.0)).as_vec2();
        let (x, y) = (at.x.clamp(0.0, (width - 1) as f32), at.y.clamp(0.0, (height - 1) as f32));
        interpolate_bilinear(&image, x, y).unwrap_or(Rgba([0, 0, 0, 255]))
    });
    at_size(straight, size)
}

/// The pose with the nearest exact rotation.
fn rigid(pose: DMat4) -> Result<DMat4> {
    ensure!(pose.is_finite(), "its pose is not finite");
    let given = DMat3::from_mat4(pose);
    let near = (given.transpose() * given).abs_diff_eq(DMat3::IDENTITY, 0.02)
        && pose.row(3).abs_diff_eq(DVec4::W, 1e-3);
    ensure!(near, "its pose is not a rotation and a shift");
    // Nothing in one pose tells a left-handed world from a camera with one axis reversed.
    ensure!(
        given.determinant() > 0.0,
        "its pose is mirrored (determinant -1); negate one row if the world is left-handed, \
         or the column of the camera's axis that is reversed"
    );
    let rotation = (0..4).fold(given, |rotation, _| (rotation + rotation.inverse().transpose()) * 0.5);
    Ok(DMat4::from_translation(pose.w_axis.truncate()) * DMat4::from_mat3(rotation))
}
