//! The plane sweep: each pixel takes the distance at which the photos agree best around it.

use crate::photos::{Cell, Photo, Square, blend};
use glam::Vec3;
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
        let mut seen = vec![[Seen::default(); CONTEXT]; distances.len()];
        // Each of the three passes is a long chain of steps. Apart, the processor overlaps many of them.
        for &direction in directions {
            for view in 0..CONTEXT {
                let step = photos[view].projection * direction;
                for (seen, distances) in seen.iter_mut().zip(distances) {
                    seen[view].place(&photos[view], starts[view], step, distances);
                }
            }
            for seen in &mut seen {
                for (seen, photo) in seen.iter_mut().zip(photos) {
                    seen.fetch(photo);
                }
            }
            for seen in &seen {
                costs.push(self.disagreement(seen));
            }
        }
        costs.into_flattened()
    }

    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn disagreement(&self, seen: &[Seen; CONTEXT]) -> Lanes {
        let (mut counts, mut squares) = ([0.0f32; LANES], [0.0f32; LANES]);
        let (mut colours, mut means) = ([[[0.0f32; LANES]; 3]; CONTEXT], [[0.0f32; LANES]; 3]);
        for (view, colours) in seen.iter().zip(&mut colours) {
            for lane in 0..LANES {
                let colour = blend(view.squares[lane], view.across[lane], view.down[lane]);
                (colours[0][lane], colours[1][lane], colours[2][lane]) = colour.into();
                counts[lane] += view.inside[lane];
                for channel in 0..3 {
                    means[channel][lane] += colours[channel][lane] * view.inside[lane];
                }
            }
        }
        for lane in 0..LANES {
            let share = 1.0 / counts[lane];
            for channel in 0..3 {
                means[channel][lane] *= share;
            }
        }
        for (view, colours) in seen.iter().zip(&colours) {
            for lane in 0..LANES {
                let apart = |channel: usize| colours[channel][lane] - means[channel][lane];
                squares[lane] +=
                    (apart(0) * apart(0) + apart(1) * apart(1) + apart(2) * apart(2)) * view.inside[lane];
            }
        }
        let mut costs = [0.0; LANES];
        for lane in 0..LANES {
            let deviation = (squares[lane] / (3.0 * 255.0 * 255.0 * (counts[lane] - 1.0)) + 1e-6).sqrt();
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
        let mut running = vec![0.0; rows[0].len()];
        let counted: Vec<f32> = (0..inverses.len()).map(|plane| f32::from(plane < self.planes)).collect();
        for row in &rows[first.saturating_sub(reach)..(first + reach).min(height)] {
            add(&mut running, row, 1.0);
        }
        for (row, depths) in (first..).zip(depths.chunks_mut(width)) {
            if row + reach < height {
                add(&mut running, &rows[row + reach], 1.0);
            }
            for (column, (depth, sums)) in depths.iter_mut().zip(running.chunks(inverses.len())).enumerate() {
                let area = (covered(row, height) * covered(column, width)) as f32;
                *depth = soft_minimum(sums, inverses, &counted, area * self.temperature);
            }
            if row >= reach {
                add(&mut running, &rows[row - reach], -1.0);
            }
        }
    }
}

/// What one photo shows of one ray's points.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
struct Seen {
    indices: Lanes<u32>,
    squares: Lanes<Square>,
    across: Lanes,
    down: Lanes,
    /// 1 in the frame, and 0 outside it.
    inside: Lanes,
}

impl Seen {
    /// `start` and `step` are the ray's origin and direction, projected.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn place(&mut self, photo: &Photo, start: Vec3, step: Vec3, distances: &Lanes) {
        for lane in 0..LANES {
            let spot = photo.spot(start + step * distances[lane]);
            Cell { index: self.indices[lane], across: self.across[lane], down: self.down[lane] } =
                photo.cell(spot);
            self.inside[lane] = if spot.is_inside { 1.0 } else { 0.0 };
        }
    }

    #[inline(always)]
    fn fetch(&mut self, photo: &Photo) {
        for (square, &index) in self.squares.iter_mut().zip(&self.indices) {
            *square = photo.square(index);
        }
    }
}

#[inline(always)]
fn add(to: &mut [f32], from: &[f32], sign: f32) {
    for (to, from) in to.iter_mut().zip(from) {
        *to += sign * from;
    }
}

/// The distance whose inverse is the mean of the planes', each weighted by e to the minus its cost over `scale`.
/// `counted` is 0 for the repeats of the last plane.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn soft_minimum(costs: &[f32], inverses: &[f32], counted: &[f32], scale: f32) -> f32 {
    let [costs, inverses, counted] = [costs, inverses, counted].map(|values| values.as_chunks::<LANES>().0);
    let lesser = |a: f32, b: f32| if a < b { a } else { b };
    let mut least = [f32::INFINITY; LANES];
    for costs in costs {
        for lane in 0..LANES {
            least[lane] = lesser(least[lane], costs[lane]);
        }
    }
    let (least, steepness) = (reduce(least, lesser), 1.0 / scale);
    let (mut total, mut weighted) = ([0.0; LANES], [0.0; LANES]);
    for ((costs, inverses), counted) in costs.iter().zip(inverses).zip(counted) {
        for lane in 0..LANES {
            // The limit keeps the product below a normal number, and so fast.
            let weight = exp(-lesser((costs[lane] - least) * steepness, 50.0)) * counted[lane];
            total[lane] += weight;
            weighted[lane] += weight * inverses[lane];
        }
    }
    reduce(total, |a, b| a + b) / reduce(weighted, |a, b| a + b)
}

/// By halves, which takes four steps and not fifteen.
#[inline(always)]
fn reduce(lanes: Lanes, join: impl Fn(f32, f32) -> f32) -> f32 {
    let eight: [f32; 8] = std::array::from_fn(|lane| join(lanes[lane], lanes[lane + 8]));
    let four: [f32; 4] = std::array::from_fn(|lane| join(eight[lane], eight[lane + 4]));
    join(join(four[0], four[2]), join(four[1], four[3]))
}
