//! Cameras, and a target view's pixels as rays with their truth.

use crate::{Config, Ray};
use glam::{Mat3, Vec3};

/// Axes are x right, y down and z forward. Pixel centres are at integers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Camera {
    pub intrinsics: Mat3,
    /// From the camera's frame to the window's.
    pub rotation: Mat3,
    pub position: Vec3,
}

impl Camera {
    /// From a pixel to its direction in the window's frame.
    pub(crate) fn unproject(&self) -> Mat3 {
        self.rotation * self.intrinsics.inverse()
    }
}

/// What is known of a view that is to be predicted. Each slice goes row by row.
pub struct Truth<'a> {
    pub camera: Camera,
    /// Height and width.
    pub size: [usize; 2],
    pub rgb: &'a [[u8; 3]],
    /// Along the ray; 0 where unknown.
    pub depth: &'a [f32],
    /// In the world's axes, with the rotation from those to the window's.
    pub normal: Option<(&'a [[f32; 3]], Mat3)>,
    /// False where the ray is known to hit nothing.
    pub hits: Option<&'a [bool]>,
}

/// One target pixel.
#[derive(Clone, Copy, Debug, Default)]
pub struct Target {
    pub ray: Ray,
    pub direction: Vec3,
    pub depth: f32,
    /// Black where nothing in the box is visible.
    pub rgb: Vec3,
    pub normal: Option<Vec3>,
    /// Whether its depth is known, or it is known to hit nothing.
    pub known: bool,
    /// Whether it is known and passes through the box.
    pub scored: bool,
    /// Whether its surface lies in the box.
    pub visible: bool,
}

impl Config {
    /// `direction` has unit length.
    pub fn ray(&self, origin: Vec3, direction: Vec3) -> Ray {
        let (low, high) = self.corners();
        let safe = Vec3::select(direction.abs().cmplt(Vec3::splat(1e-9)), Vec3::splat(1e-9), direction);
        let (a, b) = ((low - origin) / safe, (high - origin) / safe);
        let (near, far) = (a.min(b).max_element().max(0.0), a.max(b).min_element());
        let (origin, direction) = (((origin - low) / (high - low)).into(), (direction / (high - low)).into());
        // A miss can be very far away, and must not bring that into any sum.
        if far > near {
            Ray { origin, near, direction, span: far - near }
        } else {
            Ray { origin, direction, ..Ray::default() }
        }
    }
}

impl Truth<'_> {
    /// Gives each pixel's target, by its number.
    pub fn targets(&self, config: &Config) -> impl Fn(usize) -> Target + Sync {
        let ([height, width], unproject) = (self.size, self.camera.unproject());
        let direction = move |pixel: usize| {
            (unproject * Vec3::new((pixel % width) as f32, (pixel / width) as f32, 1.0)).normalize()
        };
        let derived = move |pixel: usize| {
            let inner =
                (1..height - 1).contains(&(pixel / width)) && (1..width - 1).contains(&(pixel % width));
            let around = inner.then(|| [pixel + 1, pixel - 1, pixel + width, pixel - width])?;
            let smooth = around
                .iter()
                .all(|&other| (self.depth[other] - self.depth[pixel]).abs() < 0.05 * self.depth[pixel]);
            let [right, left, below, above] =
                smooth.then(|| around.map(|other| direction(other) * self.depth[other]))?;
            Some((right - left).cross(below - above).normalize_or_zero())
        };
        move |pixel| {
            let (direction, empty) = (direction(pixel), self.hits.is_some_and(|hits| !hits[pixel]));
            let (ray, depth) =
                (config.ray(self.camera.position, direction), if empty { 0.0 } else { self.depth[pixel] });
            let known = depth > 0.0 || empty;
            let scored = known && ray.span > 0.0;
            let visible = scored && !empty && depth >= ray.near && depth <= ray.near + ray.span;
            let normal = visible.then(|| match self.normal {
                Some((normals, rotation)) => (rotation * Vec3::from(normals[pixel])).try_normalize(),
                None => derived(pixel),
            });
            let normal =
                normal.flatten().map(|normal| if normal.dot(direction) > 0.0 { -normal } else { normal });
            let rgb = if visible { Vec3::from(self.rgb[pixel].map(f32::from)) / 255.0 } else { Vec3::ZERO };
            Target { ray, direction, depth, rgb, normal, known, scored, visible }
        }
    }
}
