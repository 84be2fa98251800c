//! Fitting density to the true depth, with no network and no gate: the best geometry that the grid can hold.
//!
//! It renders depth alone, from each cell's eight corners side by side, so that a sample is one vector to read and
//! one to add to.

use pipe_kernels::{exp, sigmoid, softplus, wide};
use pipe_model::{Ray, Target};
use rayon::prelude::*;

/// Rays are cut into this many parts, whose gradients are added in order, whatever the thread count.
const SHARDS: usize = 8;
/// Samples are worked on this many at a time, as vectors.
const LANES: usize = 16;
/// Samples that less light reaches are lost in an f32 depth's rounding.
const DARK: f32 = 1e-9;

type Lanes<T = f32> = [T; LANES];
/// By z, y and x, with x the fastest.
type Corners = [f32; 8];

pub struct Problem {
    /// z, y, x.
    size: [usize; 3],
    samples: usize,
    /// Each visible ray, with its true depth.
    rays: Vec<(Ray, f32)>,
    /// For each cell, the voxel at each corner. Cells reach one beyond the grid, where there is none.
    voxels: Vec<[Option<u32>; 8]>,
}

pub struct Fitted {
    /// The best iterate.
    pub logits: Vec<f32>,
    /// The mean relative error of depth before each step, and after the last.
    pub errors: Vec<f64>,
}

impl Fitted {
    /// The share by which the later half of the steps cut the least error. It is near 0 once the fit has levelled off.
    pub fn late_gain(&self) -> f64 {
        let least = |errors: &[f64]| errors.iter().copied().fold(f64::INFINITY, f64::min).max(1e-12);
        1.0 - least(&self.errors) / least(&self.errors[..self.errors.len().div_ceil(2)])
    }
}

/// A vector of one ray's samples.
#[derive(Clone, Default)]
struct Batch {
    cells: Lanes<u32>,
    /// How far into its cell each lies, along x, y and z.
    inside: [Lanes; 3],
    distances: Lanes,
    /// The share of light that passes each, and the light that reaches it.
    passing: Lanes,
    light: Lanes,
    /// How fast the passing share falls as the logit rises.
    slopes: Lanes,
}

impl Problem {
    pub fn new(size @ [d, h, w]: [usize; 3], targets: &[Target], samples: usize) -> Self {
        let corners = |cell: usize| {
            let cell = [cell / (w + 1) / (h + 1), cell / (w + 1) % (h + 1), cell % (w + 1)];
            std::array::from_fn(|corner| {
                let [z, y, x] =
                    [0, 1, 2].map(|axis| (cell[axis] + (corner >> (2 - axis) & 1)).wrapping_sub(1));
                (z < d && y < h && x < w).then(|| ((z * h + y) * w + x) as u32)
            })
        };
        let visible = targets.iter().filter(|target| target.visible);
        Self {
            size,
            samples,
            rays: visible.map(|target| (target.ray, target.depth)).collect(),
            voxels: (0..(d + 1) * (h + 1) * (w + 1)).map(corners).collect(),
        }
    }

    /// Adam on the logits.
    pub fn fit(&self, start: &[f32], steps: u32, rate: f32, mut each: impl FnMut()) -> Fitted {
        let (mut logits, mut moments) = (start.to_vec(), vec![[0.0f32; 2]; start.len()]);
        let mut fitted = Fitted { logits: logits.clone(), errors: Vec::new() };
        let (mut least, mut decays) = (f64::INFINITY, [1.0f64; 2]);
        for step in 0..=steps {
            let (error, gradient) = self.error_and_gradient(&logits);
            fitted.errors.push(error);
            if error < least {
                least = error;
                fitted.logits.copy_from_slice(&logits);
            }
            if step == steps {
                break;
            }
            decays = [decays[0] * 0.9, decays[1] * 0.999];
            let corrections = decays.map(|decay| (1.0 - decay) as f32);
            for ((logit, [first, second]), gradient) in logits.iter_mut().zip(&mut moments).zip(gradient) {
                *first = 0.9 * *first + 0.1 * gradient;
                *second = 0.999 * *second + 0.001 * gradient * gradient;
                *logit -= rate / corrections[0] * *first / ((*second / corrections[1]).sqrt() + 1e-8);
            }
            each();
        }
        fitted
    }

    pub fn error_and_gradient(&self, logits: &[f32]) -> (f64, Vec<f32>) {
        let logit = |voxel: Option<u32>| voxel.map_or(0.0, |voxel| logits[voxel as usize]);
        let cells: Vec<Corners> = self.voxels.iter().map(|voxels| voxels.map(logit)).collect();
        let shard = |rays: &[(Ray, f32)]| {
            wide(
                #[inline(always)]
                || self.shard(&cells, rays),
            )
        };
        let shards: Vec<_> =
            self.rays.par_chunks(self.rays.len().div_ceil(SHARDS).max(1)).map(shard).collect();
        let (mut gradient, count) = (vec![0.0; logits.len()], self.rays.len());
        for (cell, voxels) in self.voxels.iter().enumerate() {
            let add = |sum: Corners, (_, sums): &(f64, Vec<Corners>)| {
                std::array::from_fn(|at| sum[at] + sums[cell][at])
            };
            for (voxel, sum) in voxels.iter().zip(shards.iter().fold([0.0; 8], add)) {
                voxel.iter().for_each(|&voxel| gradient[voxel as usize] += sum / count as f32);
            }
        }
        (shards.iter().map(|(error, _)| error).sum::<f64>() / count as f64, gradient)
    }

    /// The sum of some rays' relative errors, and its gradient at each cell's corners.
    #[inline(always)]
    fn shard(&self, cells: &[Corners], rays: &[(Ray, f32)]) -> (f64, Vec<Corners>) {
        let (mut error, mut sums) = (0.0, vec![[0.0; 8]; cells.len()]);
        let mut batches = vec![Batch::default(); self.samples.div_ceil(LANES)];
        for (ray, truth) in rays {
            let (mut depth, mut light, mut lit) = (0.0, 1.0, 0);
            while lit < batches.len() && light > DARK {
                let batch = &mut batches[lit];
                self.place(ray, lit * LANES, batch);
                self.read(cells, ray, lit * LANES, batch);
                for lane in 0..LANES {
                    batch.light[lane] = light;
                    depth += light * (1.0 - batch.passing[lane]) * batch.distances[lane];
                    light = if light > DARK { light * batch.passing[lane] } else { 0.0 };
                }
                lit += 1;
            }
            let (miss, scale) = (depth - truth, truth.max(1e-6));
            error += f64::from(miss.abs() / scale);
            if miss != 0.0 {
                spread(&batches[..lit], miss.signum() / scale, &mut sums);
            }
        }
        (error, sums)
    }

    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn place(&self, ray: &Ray, first: usize, batch: &mut Batch) {
        let [d, h, w] = self.size.map(|size| size as f32);
        let (sizes, strides) = ([w, h, d], [1.0, w + 1.0, (h + 1.0) * (w + 1.0)]);
        for lane in 0..LANES {
            let (distance, mut cell) = (ray.distance(first + lane, self.samples), 0.0);
            for axis in 0..3 {
                let place = (ray.origin[axis] + ray.direction[axis] * distance) * sizes[axis] + 0.5;
                let place = if place > 0.0 { place } else { 0.0 };
                let lower = if place < sizes[axis] { place.floor() } else { sizes[axis] };
                batch.inside[axis][lane] = place - lower;
                cell += lower * strides[axis];
            }
            // Adding this leaves a small whole number in the low bits. A cast would not become vector code.
            batch.cells[lane] = (cell + 8_388_608.0).to_bits() & 0x7f_ffff;
            batch.distances[lane] = distance;
        }
    }

    /// Lanes past the last sample let all light pass.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn read(&self, cells: &[Corners], ray: &Ray, first: usize, batch: &mut Batch) {
        let mut corners = [[0.0; LANES]; 8];
        for lane in 0..LANES {
            let cell = &cells[batch.cells[lane] as usize];
            for corner in 0..8 {
                corners[corner][lane] = cell[corner];
            }
        }
        let (stretch, left) = (ray.span / self.samples as f32, (self.samples - first) as u32);
        let mix = |a: f32, b: f32, share: f32| a + (b - a) * share;
        for lane in 0..LANES {
            let [x, y, z] = [batch.inside[0][lane], batch.inside[1][lane], batch.inside[2][lane]];
            let along_x = |pair: usize| mix(corners[2 * pair][lane], corners[2 * pair + 1][lane], x);
            let logit = mix(mix(along_x(0), along_x(1), y), mix(along_x(2), along_x(3), y), z);
            // The limits keep every product a normal number, and so fast.
            let logit = if logit > -30.0 { logit } else { -30.0 };
            let step = if (lane as u32) < left { stretch } else { 0.0 };
            let thickness = softplus(logit) * step;
            batch.passing[lane] = exp(-if thickness < 25.0 { thickness } else { 25.0 });
            batch.slopes[lane] =
                batch.passing[lane] * step * sigmoid(if logit < 30.0 { logit } else { 30.0 });
        }
    }
}

/// Adds to `sums` the gradient of a ray's depth, times `factor`.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn spread(batches: &[Batch], factor: f32, sums: &mut [Corners]) {
    // The depth that all the samples behind this one give, for each unit of light that passes it.
    let mut behind = 0.0;
    for batch in batches.iter().rev() {
        for lane in (0..LANES).rev() {
            let gain = batch.distances[lane] - behind;
            behind = batch.distances[lane] - batch.passing[lane] * gain;
            let gradient = factor * batch.slopes[lane] * batch.light[lane] * gain;
            let (x, y, z) = (batch.inside[0][lane], batch.inside[1][lane], batch.inside[2][lane]);
            let sum = &mut sums[batch.cells[lane] as usize];
            let mut added = *sum;
            for corner in 0..8 {
                added[corner] += gradient * share(corner, 0, x) * share(corner, 1, y) * share(corner, 2, z);
            }
            *sum = added;
        }
    }
}

/// A corner's share along one axis: `inside` at the upper end, and the rest at the lower.
#[inline(always)]
fn share(corner: usize, axis: usize, inside: f32) -> f32 {
    (inside - if corner >> axis & 1 == 1 { 0.0 } else { 1.0 }).abs()
}
