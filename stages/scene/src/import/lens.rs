//! A camera's intrinsics and distortion.

use anyhow::{Context, Result};
use glam::{DMat3, DMat4, DVec2, DVec3, DVec4};

/// From a camera with y up and z back, to one with y down and z forward.
pub const FLIP: DMat4 = DMat4::from_diagonal(DVec4::new(1.0, -1.0, -1.0, 1.0));

#[derive(Clone, Copy)]
pub struct Lens {
    /// With pixel centres at integers.
    pub matrix: DMat3,
    /// The size of the images that `matrix` is for. `None` is that of the capture's first.
    pub size: Option<[usize; 2]>,
    pub distortion: Distortion,
}

/// OpenCV's two models, with the coefficients that nerfstudio has.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Distortion {
    /// Whether the radius is the ray's angle to the axis, and not its tangent.
    pub fisheye: bool,
    /// k1 to k4.
    pub radial: [f64; 4],
    /// p1 and p2.
    pub tangential: [f64; 2],
}

pub fn intrinsics([fx, fy, cx, cy]: [f64; 4]) -> DMat3 {
    DMat3::from_cols(DVec3::X * fx, DVec3::Y * fy, DVec3::new(cx, cy, 1.0))
}

/// The focal length at which `side` pixels span `angle` radians.
pub fn focal(angle: f64, side: usize) -> f64 {
    side as f64 / 2.0 / (angle / 2.0).tan()
}

/// The intrinsics of the same view, once its image is resized.
pub fn resized(matrix: DMat3, from: [usize; 2], to: [usize; 2]) -> DMat3 {
    let [sy, sx] = [0, 1].map(|axis| to[axis] as f64 / from[axis] as f64);
    intrinsics([sx, sy, (sx - 1.0) / 2.0, (sy - 1.0) / 2.0]) * matrix
}

pub fn same_shape(a: [usize; 2], b: [usize; 2]) -> bool {
    let aspect = |[height, width]: [usize; 2]| width as f64 / height as f64;
    (aspect(a) / aspect(b) - 1.0).abs() < 0.02
}

/// The number of the pixel in which `at` lies, if it is in the image.
pub fn nearest(at: DVec2, [height, width]: [usize; 2]) -> Option<usize> {
    // Halving an image puts each centre between two pixels, where rounding must not be what chooses.
    let DVec2 { x, y } = (at + 0.5 + 1e-6).floor();
    (x >= 0.0 && y >= 0.0 && x < width as f64 && y < height as f64).then(|| y as usize * width + x as usize)
}

impl Lens {
    pub fn pinhole(matrix: DMat3, size: Option<[usize; 2]>) -> Self {
        Self { matrix, size, distortion: Distortion::default() }
    }
}

impl Distortion {
    pub fn is_none(&self) -> bool {
        *self == Self::default()
    }

    /// Where a camera with this distortion and these intrinsics shows `ray`.
    pub fn project(&self, matrix: DMat3, ray: DVec3) -> DVec2 {
        let seen = matrix * self.bend(ray.truncate() / ray.z).extend(1.0);
        seen.truncate() / seen.z
    }

    fn bend(&self, mut at: DVec2) -> DVec2 {
        let radius = at.length();
        if self.fisheye && radius > 0.0 {
            at *= radius.atan() / radius;
        }
        let (DVec2 { x, y }, r2) = (at, at.length_squared());
        let ([k1, k2, k3, k4], [p1, p2]) = (self.radial, self.tangential);
        let radial = 1.0 + r2 * (k1 + r2 * (k2 + r2 * (k3 + r2 * k4)));
        let tangential = DVec2::new(
            2.0 * p1 * x * y + p2 * (r2 + 2.0 * x * x),
            2.0 * p2 * x * y + p1 * (r2 + 2.0 * y * y),
        );
        at * radial + tangential
    }

    /// The pinhole camera to undistort to: `matrix`, zoomed in just until each of its pixels was photographed.
    pub fn pinhole(&self, matrix: DMat3, size @ [height, width]: [usize; 2]) -> Result<DMat3> {
        if self.is_none() {
            return Ok(matrix);
        }
        let rows = (0..height).flat_map(|y| [[0, y], [width - 1, y]]);
        let border: Vec<_> = rows.chain((0..width).flat_map(|x| [[x, 0], [x, height - 1]])).collect();
        let is_filled = |pinhole: &DMat3| {
            let unproject = pinhole.inverse();
            border.iter().all(|&[x, y]| {
                let ray = unproject * DVec3::new(x as f64, y as f64, 1.0);
                // Beyond the angles that it was fitted to, the polynomial may turn back into the image.
                let at = ray.truncate() / ray.z;
                let goes_outwards = (self.bend(at) - self.bend(0.99 * at)).dot(at) >= 0.0;
                goes_outwards && nearest(self.project(matrix, ray), size).is_some()
            })
        };
        let zoomed = |step: u32| {
            let zoom = 1.0 + f64::from(step) / 200.0;
            matrix * DMat3::from_diagonal(DVec3::new(zoom, zoom, 1.0))
        };
        (0..=200).map(zoomed).find(is_filled).context(
            "its distortion leaves under half of its view; check the coefficients, or undistort the images first",
        )
    }
}
