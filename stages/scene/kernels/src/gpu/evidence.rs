//! What the context views say of each voxel: how well their colours agree. A thread owns a voxel.

use super::Arg::{Read, Write};
use super::quad::{Pair, Quad, colour, quad, store, times, transform, with_last, zero};
use super::volume::{is_voxel, place_of_row, place_of_voxel, row_at, row_of_voxel};
use super::{Buffer, Card, Format, Shape, Threads, Volume};
use cubecl::prelude::*;
use glam::{Mat3, Vec3};

/// The temperature of the agreement.
const TAU: f32 = 0.1;

/// Among the cameras' quads, the box's two corners come first. Then each view has these.
const INWARD: usize = 2;
const INTRINSICS: usize = 5;
const POSITION: usize = 8;
const EACH_VIEW: usize = 7;

pub struct View<'a> {
    /// From the window's frame to the camera's.
    pub inward: Mat3,
    pub intrinsics: Mat3,
    pub position: Vec3,
    /// Row by row.
    pub rgb: &'a [[u8; 3]],
}

pub struct Photos {
    cameras: Buffer,
    /// The means of squares of 1, 2 and 4 pixels.
    levels: [Volume; 3],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Plan {
    levels: [Shape; 3],
    grid: Shape,
    /// The channel of the grid at which the evidence begins.
    first: usize,
    describes: bool,
}

pub(super) fn columns(matrix: Mat3) -> [[f32; 4]; 3] {
    matrix.to_cols_array_2d().map(|[x, y, z]| [x, y, z, 0.0])
}

impl Photos {
    pub fn upload(card: &Card, corners: [Vec3; 2], views: &[View], [height, width]: [usize; 2]) -> Self {
        let (mut cameras, mut pixels) =
            (Vec::from(corners.map(|corner| corner.extend(0.0).to_array())), Vec::new());
        for view in views {
            cameras.extend([view.inward, view.intrinsics].into_iter().flat_map(columns));
            cameras.push(view.position.extend(0.0).to_array());
            pixels.extend(view.rgb.iter().map(|&[r, g, b]| [r, g, b, 0]));
        }
        let pixels = card.upload(&pixels);
        let level = |side: usize| {
            let shape = Shape {
                width: 4,
                ..Shape::images([views.len(), height / side, width / side], 4, Format::F32)
            };
            let level = Volume::blank(card, shape);
            let args = [Read(&pixels), Write(&level.buffer)];
            card.launch(pool::expand, Threads::each(shape.rows()), &args, (shape, [height, width, side]));
            level
        };
        Self { cameras: card.upload(&cameras), levels: [1, 2, 4].map(level) }
    }

    /// Red, green and blue from 0 to 1, and a channel of zeros.
    pub fn images(&self) -> &Volume {
        &self.levels[0]
    }

    /// Gives each voxel's base colour and confidence, as a quad. Writes those to the channels of `grid` from
    /// `first` on, and then one less the confidence.
    pub fn colour(&self, card: &Card, grid: &Volume, first: usize) -> Buffer {
        self.survey(card, grid, first, &card.blank(16), false)
    }

    /// Gives the same quads, and the lookup that lifts the views' maps. Writes 17 channels: the views' mean
    /// colour, the share that see the voxel, their mean direction and depth, the colour's variance, the
    /// confidence, the direction's and the depth's variance, and one less the confidence.
    pub fn describe(&self, card: &Card, grid: &Volume, first: usize) -> [Buffer; 2] {
        let lookup = card.blank(16 * grid.shape.voxels() * self.images().shape.items);
        [self.survey(card, grid, first, &lookup, true), lookup]
    }

    fn survey(&self, card: &Card, grid: &Volume, first: usize, lookup: &Buffer, describes: bool) -> Buffer {
        let (base, [a, b, c]) =
            (card.blank(16 * grid.shape.voxels()), self.levels.each_ref().map(|level| Read(&level.buffer)));
        let plan = Plan {
            levels: self.levels.each_ref().map(|level| level.shape),
            grid: grid.shape,
            first,
            describes,
        };
        let args = [Read(&self.cameras), a, b, c, Write(&base), Write(&grid.buffer), Write(lookup)];
        card.launch(examine::expand, Threads::each(grid.shape.voxels()), &args, plan);
        base
    }
}

/// `how` is the level's shape, the photos' height and width, and the side of a square.
#[cube]
fn pool(pixels: &Array<u32>, level: &mut Array<Quad>, #[comptime] how: (Shape, [usize; 3])) {
    let (shape, height, width, side) =
        (comptime!(how.0), comptime!(how.1[0]), comptime!(how.1[1]), comptime!(how.1[2]));
    if ABSOLUTE_POS < comptime!(shape.rows()) {
        let mut sum = zero();
        if is_voxel(ABSOLUTE_POS, shape) {
            let (view, y, x) = place_of_row(ABSOLUTE_POS, shape);
            for within in 0..comptime!(side * side) {
                sum += colour(
                    pixels[(view * height + y * side + within / side) * width + x * side + within % side],
                );
            }
        }
        level[ABSOLUTE_POS] = sum / Quad::new(comptime!((255 * side * side) as f32));
    }
}

#[cube]
fn blend(a: Quad, b: Quad, share: f32) -> Quad {
    times(a, 1.0 - share) + times(b, share)
}

/// `across` and `down` are from 0 to 1.
#[cube]
fn look(level: &Array<Quad>, view: usize, across: f32, down: f32, #[comptime] shape: Shape) -> Quad {
    let (x, y) =
        (across * comptime!((shape.size[2] - 1) as f32), down * comptime!((shape.size[1] - 1) as f32));
    let above = row_at(view, usize::cast_from(y), usize::cast_from(x), shape);
    let below = above + comptime!(shape.line());
    let (right, lower) = (x - x.floor(), y - y.floor());
    blend(blend(level[above], level[above + 1], right), blend(level[below], level[below + 1], right), lower)
}

/// The weighted mean and variance of one quad from each view. A sight's third number is its weight.
#[cube]
fn moments(values: &Array<Quad>, sights: &Array<Quad>, #[comptime] views: usize) -> (Quad, Quad) {
    let mut mean = zero();
    let mut variance = zero();
    #[unroll]
    for view in 0..views {
        let sight = sights[view];
        mean += times(values[view], sight[2]);
    }
    #[unroll]
    for view in 0..views {
        let (sight, apart) = (sights[view], values[view] - mean);
        variance += times(apart * apart, sight[2]);
    }
    (mean, variance)
}

/// Where a voxel falls in a view, 0, and 1 if it is seen. Then its direction and its depth.
#[cube]
fn project(cameras: &Array<Quad>, voxel: usize, view: usize, #[comptime] plan: Plan) -> (Quad, Quad) {
    let (size, photo) = (comptime!(plan.grid.size), comptime!(plan.levels[0].size));
    let (z, y, x) = place_of_voxel(voxel, plan.grid);
    let cell = quad(f32::cast_from(x), f32::cast_from(y), f32::cast_from(z), 0.0) + Quad::new(0.5f32);
    let cells = quad(comptime!(size[2] as f32), comptime!(size[1] as f32), comptime!(size[0] as f32), 1.0);
    let (extent, first) = (cameras[1] - cameras[0], view * EACH_VIEW);
    let offset = cameras[0] + cell / cells * extent - cameras[first + POSITION];
    let local = transform(cameras, first + INWARD, offset);
    let projected = transform(cameras, first + INTRINSICS, local);
    let across = projected[0] / projected[2].max(1e-6) / comptime!((photo[2] - 1) as f32);
    let down = projected[1] / projected[2].max(1e-6) / comptime!((photo[1] - 1) as f32);
    let seen = local[2] > 0.0 && across.min(down) >= 0.0 && across.max(down) <= 1.0;
    // A voxel that is not seen has no weight, but adds zeros to the gradient at its place. Were all of those at
    // one pixel, they would queue for it.
    let spare = quad(f32::cast_from(voxel % 61) / 61.0, f32::cast_from(voxel % 59) / 59.0, 0.0, 0.0);
    let bearing =
        with_last(times(offset, 1.0 / offset.dot(offset).sqrt()), local[2] / extent.dot(extent).sqrt());
    (select(seen, quad(across, down, 0.0, 1.0), spare), select(seen, bearing, zero()))
}

#[cube]
#[allow(clippy::too_many_arguments)]
fn examine(
    cameras: &Array<Quad>,
    whole: &Array<Quad>,
    half: &Array<Quad>,
    quarter: &Array<Quad>,
    base: &mut Array<Quad>,
    grid: &mut Array<Pair>,
    lookup: &mut Array<Quad>,
    #[comptime] plan: Plan,
) {
    let (voxel, views, format) = (ABSOLUTE_POS, comptime!(plan.levels[0].items), comptime!(plan.grid.format));
    if voxel < comptime!(plan.grid.voxels()) {
        let mut sights = Array::<Quad>::new(views);
        let mut bearings = Array::<Quad>::new(views);
        let mut colours = Array::<Quad>::new(views);
        // A descriptor is a view's colours at the three levels, as one unit vector.
        let mut descriptors = Array::<Quad>::new(comptime!(3 * views));
        let mut fine_total = zero();
        let mut middle_total = zero();
        let mut coarse_total = zero();
        let mut colour_total = zero();
        let mut count = 0.0f32;
        #[unroll]
        for view in 0..views {
            let (sight, bearing) = project(cameras, voxel, view, plan);
            let fine = look(whole, view, sight[0], sight[1], comptime!(plan.levels[0]));
            let middle = look(half, view, sight[0], sight[1], comptime!(plan.levels[1]));
            let coarse = look(quarter, view, sight[0], sight[1], comptime!(plan.levels[2]));
            let scale =
                sight[3] / (fine.dot(fine) + middle.dot(middle) + coarse.dot(coarse)).sqrt().max(1e-6);
            sights[view] = sight;
            bearings[view] = bearing;
            colours[view] = times(fine, sight[3]);
            descriptors[comptime!(3 * view)] = times(fine, scale);
            descriptors[comptime!(3 * view + 1)] = times(middle, scale);
            descriptors[comptime!(3 * view + 2)] = times(coarse, scale);
            fine_total += times(fine, scale);
            middle_total += times(middle, scale);
            coarse_total += times(coarse, scale);
            colour_total += times(fine, sight[3]);
            count += sight[3];
        }

        let square =
            fine_total.dot(fine_total) + middle_total.dot(middle_total) + coarse_total.dot(coarse_total);
        let agreement =
            (((square - count) / (count * (count - 1.0)).max(1.0)).max(-1.0).min(1.0) + 1.0) / 2.0;
        let mut spread = 0.0f32;
        let mut weights = 0.0f32;
        #[unroll]
        for view in 0..views {
            let (sight, apart) = (sights[view], colours[view] - colour_total / Quad::new(count.max(1.0)));
            let deviation = sight[3] * apart.dot(apart) / 3.0;
            let likeness = fine_total.dot(descriptors[comptime!(3 * view)])
                + middle_total.dot(descriptors[comptime!(3 * view + 1)])
                + coarse_total.dot(descriptors[comptime!(3 * view + 2)]);
            // Scores lie between −20 and 10, so the softmax needs no shift.
            let weight = sight[3] * ((likeness / square.sqrt().max(1e-6) - deviation) / TAU).exp();
            sights[view] = quad(sight[0], sight[1], weight, 0.0);
            spread += deviation;
            weights += weight;
        }
        #[unroll]
        for view in 0..views {
            sights[view] *= quad(1.0, 1.0, 1.0 / weights.max(1e-30), 1.0);
        }
        let confidence = (count - 1.0).max(0.0) / comptime!((views - 1) as f32)
            * agreement
            * (-spread / count.max(1.0) / TAU).exp();

        let (mean_colour, colour_variance) = moments(&colours, &sights, views);
        let found = with_last(select(count > 0.0, mean_colour, Quad::new(0.5f32)), confidence);
        let doubt = quad(1.0 - confidence, 0.0, 0.0, 0.0);
        let index = row_of_voxel(voxel, plan.grid) * comptime!(plan.grid.quads()) + comptime!(plan.first / 4);
        base[voxel] = found;
        if comptime!(plan.describes) {
            let (mean_bearing, bearing_variance) = moments(&bearings, &sights, views);
            store(grid, index, with_last(mean_colour, count / comptime!(views as f32)), format);
            store(grid, index + 1, mean_bearing, format);
            store(grid, index + 2, with_last(colour_variance, confidence), format);
            store(grid, index + 3, bearing_variance, format);
            store(grid, index + 4, doubt, format);
            #[unroll]
            for view in 0..views {
                lookup[voxel * views + view] = sights[view];
            }
        } else {
            store(grid, index, found, format);
            store(grid, index + 1, doubt, format);
        }
    }
}
