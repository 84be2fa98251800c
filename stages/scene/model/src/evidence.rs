//! What the context views say of each voxel, before anything is learned: how well their colours agree.

use crate::{Camera, Config};
use glam::{Mat3A, Vec2, Vec3, Vec3A};
use rayon::prelude::*;
use std::sync::OnceLock;

/// How many views the model is given.
pub const CONTEXT: usize = 4;
/// The temperature of the agreement.
const TAU: f32 = 0.1;
/// Each view's colour, direction and depth at a voxel.
pub(crate) const DESCRIBED: usize = 7;

/// A context view. It has no depth, so none can reach the model.
pub struct Photo<'a> {
    pub camera: Camera,
    /// Row by row.
    pub rgb: &'a [[u8; 3]],
}

/// All that the model takes of a window. The host works out its grids when they are first asked for. A GPU
/// works out its own.
pub struct Evidence {
    pub(crate) config: Config,
    pub(crate) size: [usize; 2],
    photos: [(Camera, Vec<[u8; 3]>); CONTEXT],
    survey: OnceLock<Survey>,
}

/// Grids are `[channel, z, y, x]`.
pub(crate) struct Survey {
    /// `[view, 3, y, x]`.
    pub(crate) images: Vec<f32>,
    /// As [`pipe_kernels::Lookup`].
    pub(crate) lookup: Vec<f32>,
    /// The means of what the views describe, the variances, the share that see it, confidence, and one less that.
    pub(crate) constants: Vec<f32>,
    pub(crate) base: Vec<f32>,
    /// On the colour grid: base colour, confidence, and one less that.
    pub(crate) typed: Vec<f32>,
}

struct Level {
    pixels: Vec<Vec3A>,
    width: usize,
    last: Vec2,
}

impl Level {
    /// The means of squares of `side` pixels. It has one more row and pixel, so a lookup needs no branch.
    fn new(rgb: &[[u8; 3]], [height, width]: [usize; 2], side: usize) -> Self {
        let (rows, columns) = (height / side, width / side);
        let mut pixels = vec![Vec3A::ZERO; (rows + 1) * columns + 1];
        for (y, row) in rgb.chunks(width).take(rows * side).enumerate() {
            for (sum, square) in pixels[y / side * columns..].iter_mut().zip(row.chunks_exact(side)) {
                *sum += square.iter().map(|pixel| Vec3A::from(pixel.map(f32::from))).sum::<Vec3A>();
            }
        }
        pixels.iter_mut().for_each(|sum| *sum /= 255.0 * (side * side) as f32);
        Self { pixels, width: columns, last: Vec2::new(columns as f32 - 1.0, rows as f32 - 1.0) }
    }

    #[inline]
    fn at(&self, place: Vec2) -> Vec3A {
        let place = place * self.last;
        let (x, y) = (place.x as u32, place.y as u32);
        let (near, across) =
            (&self.pixels[y as usize * self.width + x as usize..][..self.width + 2], place.x - x as f32);
        near[0]
            .lerp(near[1], across)
            .lerp(near[self.width].lerp(near[self.width + 1], across), place.y - y as f32)
    }
}

struct View {
    position: Vec3A,
    inward: Mat3A,
    intrinsics: Mat3A,
    levels: [Level; 3],
}

/// One view of one voxel. All but `seen` count for nothing where that is false.
#[derive(Clone, Copy, Default)]
struct Sight {
    seen: bool,
    place: Vec2,
    offset: Vec3A,
    depth: f32,
    colour: Vec3A,
    descriptor: [Vec3A; 3],
    weight: f32,
}

struct Voxel {
    sights: [Sight; CONTEXT],
    count: f32,
    confidence: f32,
    base: Vec3A,
}

fn dot(a: &[Vec3A; 3], b: &[Vec3A; 3]) -> f32 {
    (a[0] * b[0] + a[1] * b[1] + a[2] * b[2]).element_sum()
}

impl View {
    #[inline]
    fn sight(&self, point: Vec3A) -> Sight {
        let offset = point - self.position;
        let local = self.inward * offset;
        let projected = self.intrinsics * local;
        let place = projected.truncate() / projected.z.max(1e-6) / self.levels[0].last;
        if !(local.z > 0.0 && place.cmpge(Vec2::ZERO).all() && place.cmple(Vec2::ONE).all()) {
            return Sight::default();
        }
        let colours = [self.levels[0].at(place), self.levels[1].at(place), self.levels[2].at(place)];
        let scale = dot(&colours, &colours).sqrt().max(1e-6).recip();
        Sight {
            seen: true,
            place,
            offset,
            depth: local.z,
            colour: colours[0],
            descriptor: colours.map(|c| c * scale),
            weight: 0.0,
        }
    }
}

#[inline]
fn examine(views: &[View], point: Vec3A) -> Voxel {
    let mut sights: [Sight; CONTEXT] = std::array::from_fn(|view| views[view].sight(point));
    let count = sights.iter().filter(|sight| sight.seen).count() as f32;
    if count == 0.0 {
        return Voxel { sights, count, confidence: 0.0, base: Vec3A::splat(0.5) };
    }
    let total = [0, 1, 2].map(|level| sights.iter().map(|sight| sight.descriptor[level]).sum::<Vec3A>());
    let (square, mean) =
        (dot(&total, &total), sights.iter().map(|sight| sight.colour).sum::<Vec3A>() / count);
    let agreement = (((square - count) / (count * (count - 1.0)).max(1.0)).clamp(-1.0, 1.0) + 1.0) / 2.0;
    let (mut spread, mut sum, unit) = (0.0, 0.0, square.sqrt().max(1e-6).recip());
    for sight in sights.iter_mut().filter(|sight| sight.seen) {
        let deviation = (sight.colour - mean).length_squared() / 3.0;
        // Scores lie between −20 and 10, so the softmax needs no shift.
        sight.weight = ((dot(&sight.descriptor, &total) * unit - deviation) / TAU).exp();
        (spread, sum) = (spread + deviation, sum + sight.weight);
    }
    sights.iter_mut().for_each(|sight| sight.weight /= sum);
    let confidence = (count - 1.0) / (CONTEXT - 1) as f32 * agreement * (-spread / count / TAU).exp();
    Voxel { count, confidence, base: sights.iter().map(|sight| sight.colour * sight.weight).sum(), sights }
}

/// `describe` of each voxel, as `[channel, z, y, x]`.
fn survey<const N: usize>(
    config: &Config,
    [d, h, w]: [usize; 3],
    views: &[View],
    describe: impl Fn(&Voxel) -> [f32; N] + Sync,
) -> Vec<f32> {
    let ((low, high), mut grid) = (config.corners(), vec![0.0; N * d * h * w]);
    let mut planes: Vec<Vec<&mut [f32]>> = (0..d).map(|_| Vec::new()).collect();
    grid.chunks_mut(h * w).enumerate().for_each(|(index, plane)| planes[index % d].push(plane));
    planes.into_par_iter().enumerate().for_each(|(z, mut planes)| {
        for (y, x) in (0..h).flat_map(|y| (0..w).map(move |x| (y, x))) {
            let share =
                (Vec3::new(x as f32, y as f32, z as f32) + 0.5) / Vec3::new(w as f32, h as f32, d as f32);
            let values = describe(&examine(views, (low + share * (high - low)).into()));
            planes.iter_mut().zip(values).for_each(|(plane, value)| plane[y * w + x] = value);
        }
    });
    grid
}

impl Survey {
    fn new(config: &Config, photos: &[Photo; CONTEXT], size: [usize; 2]) -> Self {
        let view = |Photo { camera, rgb }: &Photo| View {
            position: camera.position.into(),
            inward: camera.rotation.transpose().into(),
            intrinsics: camera.intrinsics.into(),
            levels: [1, 2, 4].map(|side| Level::new(rgb, size, side)),
        };
        let (views, (low, high)): (Vec<View>, _) = (photos.par_iter().map(view).collect(), config.corners());
        const CONSTANTS: usize = 2 * DESCRIBED + 3;
        let mut constants = survey(config, config.grid, &views, |voxel| {
            let mut values = [0.0; CONSTANTS + 3 + 3 * CONTEXT];
            let described = voxel.sights.map(|Sight { colour, offset, depth, .. }| {
                let direction = offset.normalize_or_zero();
                [
                    colour.x,
                    colour.y,
                    colour.z,
                    direction.x,
                    direction.y,
                    direction.z,
                    depth / (high - low).length(),
                ]
            });
            for channel in 0..DESCRIBED {
                let weighted = |term: &dyn Fn(f32) -> f32| {
                    voxel.sights.iter().zip(&described).map(|(s, all)| s.weight * term(all[channel])).sum()
                };
                let mean = weighted(&|value| value);
                (values[channel], values[DESCRIBED + channel]) =
                    (mean, weighted(&|value| (value - mean) * (value - mean)));
            }
            let rest = [voxel.count / CONTEXT as f32, voxel.confidence, 1.0 - voxel.confidence]
                .into_iter()
                .chain(voxel.base.to_array());
            let rest = rest
                .chain(voxel.sights.iter().flat_map(|sight| [sight.place.x, sight.place.y, sight.weight]));
            values[2 * DESCRIBED..].iter_mut().zip(rest).for_each(|(value, from)| *value = from);
            values
        });
        let voxels: usize = config.grid.iter().product();
        let places = constants.split_off((CONSTANTS + 3) * voxels);
        let lookup = places
            .chunks(3 * voxels)
            .flat_map(|view| (0..voxels).flat_map(move |voxel| [0, 1, 2].map(|i| view[i * voxels + voxel])));
        let typed = survey(config, config.colour_grid(), &views, |Voxel { base, confidence, .. }| {
            [base.x, base.y, base.z, *confidence, 1.0 - confidence]
        });
        let mut images = Vec::with_capacity(CONTEXT * 3 * size[0] * size[1]);
        for (photo, channel) in photos.iter().flat_map(|photo| [0, 1, 2].map(|channel| (photo, channel))) {
            images.extend(photo.rgb.iter().map(|pixel| f32::from(pixel[channel]) / 255.0));
        }
        Self {
            images,
            lookup: lookup.collect(),
            base: constants.split_off(CONSTANTS * voxels),
            constants,
            typed,
        }
    }
}

impl Evidence {
    /// `size` is the photos' height and width, each at least 8.
    pub fn gather(config: &Config, photos: &[Photo; CONTEXT], size: [usize; 2]) -> Self {
        let photos = photos.each_ref().map(|photo| (photo.camera, photo.rgb.to_vec()));
        Self { config: config.clone(), size, photos, survey: OnceLock::new() }
    }

    pub(crate) fn photos(&self) -> [Photo<'_>; CONTEXT] {
        self.photos.each_ref().map(|(camera, rgb)| Photo { camera: *camera, rgb })
    }

    /// Not for a task of rayon's to call first, since one that it stole meanwhile could wait for it.
    pub(crate) fn survey(&self) -> &Survey {
        self.survey.get_or_init(|| Survey::new(&self.config, &self.photos(), self.size))
    }

    #[cfg(all(test, feature = "wgpu"))]
    pub(crate) fn is_surveyed(&self) -> bool {
        self.survey.get().is_some()
    }

    /// From 0 to 1, on the model's grid. No part of it is learned.
    pub fn confidence(&self) -> &[f32] {
        let voxels: usize = self.config.grid.iter().product();
        &self.survey().constants[(2 * DESCRIBED + 1) * voxels..][..voxels]
    }

    /// Works out its grids, and gives the memory that it then holds.
    pub fn bytes(&self) -> usize {
        let Survey { images, lookup, constants, base, typed } = self.survey();
        let grids: usize = [images, lookup, constants, base, typed].iter().map(|part| 4 * part.len()).sum();
        grids + CONTEXT * 3 * self.size[0] * self.size[1]
    }
}
