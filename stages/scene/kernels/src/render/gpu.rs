//! On a GPU, a thread owns a ray. The backward pass marches again from the front: what lies behind a sample
//! is the pixel less what lay before it. There four threads share a ray, and each adds to one channel of both
//! grids, so a voxel's sums are one transaction. They add in fixed point.
//!
//! A pixel is two quads: colour and depth, and the normal and visibility.

use crate::gpu::Arg::{Index, Read, Write};
use crate::gpu::fixed::{self, HEADROOM, Sums};
use crate::gpu::quad::{Quad, pick, softplus, times, total, with_last, zero};
use crate::gpu::surface::through_unit;
use crate::gpu::{Buffer, Card, Format, Threads};
use cubecl::prelude::*;

/// A grid's depth, height and width.
type Size = [usize; 3];

/// What is rendered. Each grid has a quad for each voxel.
pub struct Scene<'a> {
    /// The normal and the density logit.
    pub geometry: &'a Buffer,
    /// The last of each quad is not used.
    pub colour: &'a Buffer,
    /// Of those two.
    pub sizes: [Size; 2],
    /// Each is a [`Ray`](crate::Ray). There must be one.
    pub rays: &'a Buffer,
    pub samples: usize,
}

impl Scene<'_> {
    /// The normals are weighted sums, not yet of unit length.
    pub fn forward(&self, card: &Card) -> Buffer {
        let image = card.blank(self.rays.bytes());
        let args =
            [Read(self.geometry), Read(self.colour), Read(self.rays), Write(&image), Index(self.samples)];
        card.launch(march::expand, Threads::each(self.rays.bytes() / 32), &args, self.sizes);
        image
    }

    /// The gradients of the two grids. `grad` is that of the image with its normals made unit, and is overwritten.
    pub fn backward(&self, card: &Card, image: &Buffer, grad: Buffer) -> [Buffer; 2] {
        let (rays, [geometry, colour]) = (self.rays.bytes() / 32, self.sizes.map(slots));
        card.launch(loosen::expand, Threads::each(rays), &[Read(image), Write(&grad)], 2usize);
        let sums = Sums::new(card, &grad, Format::F32, geometry + colour);
        let args = [
            Read(self.geometry),
            Read(self.colour),
            Read(self.rays),
            Read(image),
            Read(&grad),
            Read(&sums.magnitude),
            Write(&sums.slots),
            Write(&sums.fault),
            Index(self.samples),
        ];
        card.launch(retrace::expand, Threads::each(4 * rays), &args, self.sizes);
        [sums.settle(card, 0, geometry, Format::F32), sums.settle(card, geometry, colour, Format::F32)]
    }
}

fn slots(size: Size) -> usize {
    4 * size.iter().product::<usize>()
}

/// One of the two cells along `axis` around a point, and its share: 0 outside.
#[cube]
fn side(
    point: Quad,
    #[comptime] axis: usize,
    #[comptime] upper: usize,
    #[comptime] size: Size,
) -> (usize, f32) {
    let cells = comptime!(size[2 - axis] as f32);
    let place = point[axis] * cells - 0.5;
    let cell = place.floor() + comptime!(upper as f32);
    let held = cell.max(0.0).min(comptime!(cells - 1.0));
    (usize::cast_from(held), select(cell == held, 1.0 - (place - cell).abs(), 0.0))
}

#[cube]
fn corner(point: Quad, #[comptime] which: usize, #[comptime] size: Size) -> (usize, f32) {
    let (x, across) = side(point, 0usize, comptime!(which & 1), size);
    let (y, down) = side(point, 1usize, comptime!(which >> 1 & 1), size);
    let (z, along) = side(point, 2usize, comptime!(which >> 2), size);
    ((z * comptime!(size[1]) + y) * comptime!(size[2]) + x, across * down * along)
}

#[cube]
fn sample(grid: &Array<Quad>, point: Quad, #[comptime] size: Size) -> Quad {
    let mut sum = zero();
    #[unroll]
    for which in 0..8usize {
        let (voxel, share) = corner(point, which, size);
        sum += times(grid[voxel], share);
    }
    sum
}

/// The transpose of `sample` for one channel, whose slot in the first voxel is `slot`.
#[cube]
fn spread(sums: &mut Array<Atomic<i64>>, slot: usize, point: Quad, units: f32, #[comptime] size: Size) {
    #[unroll]
    for which in 0..8usize {
        let (voxel, share) = corner(point, which, size);
        fixed::add(sums, slot + 4 * voxel, units * share);
    }
}

#[cube]
fn march(
    geometry: &Array<Quad>,
    colour: &Array<Quad>,
    rays: &Array<Quad>,
    image: &mut Array<Quad>,
    samples: u32,
    #[comptime] sizes: [Size; 2],
) {
    if 2 * ABSOLUTE_POS < rays.len() {
        let (origin, direction) = (rays[2 * ABSOLUTE_POS], rays[2 * ABSOLUTE_POS + 1]);
        let step = direction[3] / f32::cast_from(samples);
        let mut front = zero();
        let mut back = zero();
        let mut light = 1.0f32;
        for index in 0..samples {
            let t = origin[3] + step * (f32::cast_from(index) + 0.5);
            let point = origin + times(direction, t);
            let matter = sample(geometry, point, comptime!(sizes[0]));
            let passes = (-softplus(matter[3]) * step).exp();
            front += times(with_last(sample(colour, point, comptime!(sizes[1])), t), light * (1.0 - passes));
            back += times(with_last(matter, 1.0), light * (1.0 - passes));
            light *= passes;
        }
        image[2 * ABSOLUTE_POS] = front;
        image[2 * ABSOLUTE_POS + 1] = back;
    }
}

/// From the gradient of each unit normal to that of the sum. A pixel has so many `quads`.
#[cube]
fn loosen(image: &Array<Quad>, grad: &mut Array<Quad>, #[comptime] quads: usize) {
    let index = quads * ABSOLUTE_POS + 1;
    if index < image.len() {
        let given = grad[index];
        grad[index] = with_last(through_unit(image[index], given), given[3]);
    }
}

/// The slots of `sums` are the geometry's, then the colour's.
#[cube]
#[allow(clippy::too_many_arguments)]
fn retrace(
    geometry: &Array<Quad>,
    colour: &Array<Quad>,
    rays: &Array<Quad>,
    image: &Array<Quad>,
    grad: &Array<Quad>,
    magnitude: &Array<Quad>,
    sums: &mut Array<Atomic<i64>>,
    fault: &mut Array<u32>,
    samples: u32,
    #[comptime] sizes: [Size; 2],
) {
    let (own, channel) = (ABSOLUTE_POS / 4 * 2, ABSOLUTE_POS % 4);
    let ray = own.min(rays.len() - 2);
    let (origin, direction) = (rays[ray], rays[ray + 1]);
    let step = direction[3] / f32::cast_from(samples);
    let scale = select(ray == own, fixed::scale(magnitude), 0.0);
    let (of_front, of_back) = (times(grad[ray], scale), times(grad[ray + 1], scale));
    let (of_colour, of_normal) = (pick(with_last(of_front, 0.0), channel), pick(of_back, channel));
    let mut behind = of_front.dot(image[ray]) + of_back.dot(image[ray + 1]);
    // A ray's weights sum to at most 1, so all but the density take at most one share.
    let mut allowed = (HEADROOM - 1.0) * total(of_front.abs() + of_back.abs());
    let mut light = 1.0f32;
    for index in 0..samples {
        let t = origin[3] + step * (f32::cast_from(index) + 0.5);
        let point = origin + times(direction, t);
        let matter = sample(geometry, point, comptime!(sizes[0]));
        let passes = (-softplus(matter[3]) * step).exp();
        let weight = light * (1.0 - passes);
        let seen = of_front.dot(with_last(sample(colour, point, comptime!(sizes[1])), t))
            + of_back.dot(with_last(matter, 1.0));
        behind -= weight * seen;
        light *= passes;
        let of_logit = (light * seen - behind) * step / (1.0 + (-matter[3]).exp());
        allowed -= of_logit.abs();
        let of_matter = select(channel == 3, of_logit, of_normal * weight);
        spread(sums, channel, point, select(allowed >= 0.0, of_matter, 0.0), comptime!(sizes[0]));
        let slot = channel + comptime!(slots(sizes[0]));
        spread(sums, slot, point, select(allowed >= 0.0, of_colour * weight, 0.0), comptime!(sizes[1]));
    }
    fixed::account(fault, allowed);
}
