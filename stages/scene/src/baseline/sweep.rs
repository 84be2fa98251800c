//! The plane sweep: each pixel takes the distance at which the photos agree best around it.

use crate::photos::{Cell, Photo};
use glam::{Vec3, Vec3A};
use pipe_kernels::{exp, wide};
use pipe_model::CONTEXT;
use rayon::prelude::*;

/// Planes are worked on this many at a time, as vectors.
const LANES: usize = 16;
/// The rows that share one running sum. It is fixed, so that rounding is the same at any thread count.
const BAND: usize = 20;

type Lanes<T = f32> = [T; LANES];

pub struct Sweep {
    pub planes: usize,
    pub near: f64,
    pub far: f64,
    pub window: usize,
    pub unseen: f32,
    pub temperature: f32,
}

impl Sweep {
    /// The distance along each ray of one view. `directions` go row by row.
    pub fn depths(
        &self,
        photos: &[Photo; CONTEXT],
        origin: Vec3,
        directions: &[Vec3],
        width: usize,
    ) -> Vec<f32> {
        let inverses = self.inverse_distances();
        let distances: Vec<Lanes> =
            inverses.as_chunks::<LANES>().0.iter().map(|lanes| lanes.map(f32::recip)).collect();
        // A row holds each pixel's costs side by side, already summed along the row.
        let sum_row = |directions: &[Vec3]| {
            wide(
                #[inline(always)]
                || self.summed_along(&self.costs(photos, origin, directions, &distances), inverses.len()),
            )
        };
        let rows: Vec<Vec<f32>> = directions.par_chunks(width).map(sum_row).collect();
        let mut depths = vec![0.0; directions.len()];
        depths.par_chunks_mut(BAND * width).enumerate().for_each(|(band, depths)| {
            wide(
                #[inline(always)]
                || self.choose(&rows, band * BAND, &inverses, depths),
            );
        });
        depths
    }

    /// Even from `near` to `far`, with the last repeated up to a whole number of vectors.
    fn inverse_distances(&self) -> Vec<f32> {
        let last = self.planes - 1;
        let step = (1.0 / self.far - 1.0 / self.near) / last as f64;
        let inverse = |plane: usize| (1.0 / self.near + step * plane.min(last) as f64) as f32;
        (0..self.planes.next_multiple_of(LANES)).map(inverse).collect()
    }

    /// For each ray and plane: the deviation of the colours in the photos that hold the point.
    #[inline(always)]
    fn costs(
        &self,
        photos: &[Photo; CONTEXT],
        origin: Vec3,
        directions: &[Vec3],
        distances: &[Lanes],
    ) -> Vec<f32> {
        let starts = photos.each_ref().map(|photo| photo.projection * (origin - photo.position));
        let mut costs: Vec<Lanes> = Vec::with_capacity(directions.len() * distances.len());
        let mut places = [Places::EMPTY; CONTEXT];
        for &direction in directions {
            for distances in distances {
                for view in 0..CONTEXT {
                    let step = photos[view].projection * direction;
                    places[view].fill(&photos[view], starts[view], step, distances);
                }
                costs.push(self.disagreement(photos, &places));
            }
        }
        costs.into_flattened()
    }

    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn disagreement(&self, photos: &[Photo; CONTEXT], places: &[Places; CONTEXT]) -> Lanes {
        let (mut counts, mut squares) = ([0.0f32; LANES], [0.0f32; LANES]);
        for lane in 0..LANES {
            counts[lane] = places.iter().fold(0.0, |count, view| count + view.inside[lane]);
        }
        for lane in 0..LANES {
            if counts[lane] < 2.0 {
                continue;
            }
            let (mut colours, mut sum) = ([Vec3A::ZERO; CONTEXT], Vec3A::ZERO);
            for view in 0..CONTEXT {
                colours[view] = photos[view].blend(places[view].cell(lane));
                sum += colours[view] * places[view].inside[lane];
            }
            let (mean, mut total) = (sum / counts[lane], Vec3A::ZERO);
            for view in 0..CONTEXT {
                total += (colours[view] - mean) * (colours[view] - mean) * places[view].inside[lane];
            }
            squares[lane] = total.x + total.y + total.z;
        }
        let mut costs = [0.0; LANES];
        for lane in 0..LANES {
            let deviation = (squares[lane] / (3.0 * (counts[lane] - 1.0)) + 1e-6).sqrt();
            costs[lane] = if counts[lane] < 2.0 { self.unseen } else { deviation };
        }
        costs
    }

    /// Each pixel's sum over the part of the window's width that lies in the row. `planes` counts the repeats too.
    #[inline(always)]
    fn summed_along(&self, costs: &[f32], planes: usize) -> Vec<f32> {
        let (width, reach) = (costs.len() / planes, self.window / 2);
        let of = |column: usize| &costs[column * planes..][..planes];
        let (mut sums, mut running) = (Vec::with_capacity(costs.len()), vec![0.0; planes]);
        for column in 0..reach.min(width) {
            add(&mut running, of(column), 1.0);
        }
        for column in 0..width {
            if column + reach < width {
                add(&mut running, of(column + reach), 1.0);
            }
            sums.extend_from_slice(&running);
            if column >= reach {
                add(&mut running, of(column - reach), -1.0);
            }
        }
        sums
    }

    /// Sums `rows` down the window's height, and fills the depths of the band that starts at the row `first`.
    #[inline(always)]
    fn choose(&self, rows: &[Vec<f32>], first: usize, inverses: &[f32], depths: &mut [f32]) {
        let (height, width, reach) = (rows.len(), rows[0].len() / inverses.len(), self.window / 2);
        let covered = |place: usize, size: usize| (place + reach + 1).min(size) - place.saturating_sub(reach);
        let (mut running, mut weights) = (vec![0.0; rows[0].len()], vec![0.0; self.planes]);
        for row in &rows[first.saturating_sub(reach)..(first + reach).min(height)] {
            add(&mut running, row, 1.0);
        }
        for (row, depths) in (first..).zip(depths.chunks_mut(width)) {
            if row + reach < height {
                add(&mut running, &rows[row + reach], 1.0);
            }
            for (column, (depth, sums)) in depths.iter_mut().zip(running.chunks(inverses.len())).enumerate() {
                let area = (covered(row, height) * covered(column, width)) as f32;
                *depth = soft_minimum(&sums[..self.planes], inverses, area * self.temperature, &mut weights);
            }
            if row >= reach {
                add(&mut running, &rows[row - reach], -1.0);
            }
        }
    }
}

/// Where one ray's points lie in one photo.
struct Places {
    first: Lanes<u32>,
    across: Lanes,
    down: Lanes,
    /// 1 in the frame, and 0 outside it.
    inside: Lanes,
}

impl Places {
    const EMPTY: Self =
        Self { first: [0; LANES], across: [0.0; LANES], down: [0.0; LANES], inside: [0.0; LANES] };

    /// `start` and `step` are the ray's origin and direction, projected.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn fill(&mut self, photo: &Photo, start: Vec3, step: Vec3, distances: &Lanes) {
        for lane in 0..LANES {
            let spot = photo.spot(start + step * distances[lane]);
            Cell { first: self.first[lane], across: self.across[lane], down: self.down[lane] } =
                photo.cell(spot);
            self.inside[lane] = if spot.is_inside { 1.0 } else { 0.0 };
        }
    }

    #[inline(always)]
    fn cell(&self, lane: usize) -> Cell {
        Cell { first: self.first[lane], across: self.across[lane], down: self.down[lane] }
    }
}

#[inline(always)]
fn add(to: &mut [f32], from: &[f32], sign: f32) {
    for (to, from) in to.iter_mut().zip(from) {
        *to += sign * from;
    }
}

/// The distance whose inverse is the mean of the planes', each weighted by e to the minus its cost over `scale`.
#[inline(always)]
fn soft_minimum(costs: &[f32], inverses: &[f32], scale: f32, weights: &mut [f32]) -> f32 {
    let least = costs.iter().fold(f32::INFINITY, |least, &cost| least.min(cost));
    for (weight, cost) in weights.iter_mut().zip(costs) {
        // The floor keeps the products below normal numbers, and so fast.
        *weight = exp(((least - cost) / scale).max(-50.0));
    }
    let (mut total, mut weighted) = (0.0, 0.0);
    for (weight, inverse) in weights.iter().zip(inverses) {
        (total, weighted) = (total + weight, weighted + weight * inverse);
    }
    total / weighted
}
