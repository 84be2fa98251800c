//! A window's context photos, and what each shows of a point.

use crate::collection::Window;
use glam::{Mat3, Vec3, Vec3A};
use pipe_model::{CONTEXT, Camera};

/// A context photo, laid out for bilinear sampling.
pub struct Photo {
    pub position: Vec3,
    /// From an offset to its position, in the window's axes, to homogeneous pixel coordinates.
    pub projection: Mat3,
    /// The last column and row.
    last: [f32; 2],
    /// The colours from 0 to 1, with one more column and row, so that every place has four neighbours.
    pixels: Vec<Vec3A>,
    stride: usize,
}

/// Where a point lies in a photo, or at the nearest place on its edge.
#[derive(Clone, Copy)]
pub struct Spot {
    pub x: f32,
    pub y: f32,
    /// Whether the point is in the frame, hidden or not.
    pub is_inside: bool,
}

impl Photo {
    pub fn all_of(window: &Window) -> [Self; CONTEXT] {
        std::array::from_fn(|index| Self::new(window.camera(index), window.rgb(index), window.size()))
    }

    fn new(camera: Camera, rgb: &[[u8; 3]], [height, width]: [usize; 2]) -> Self {
        let stride = width + 1;
        let mut pixels = vec![Vec3A::ZERO; (height + 1) * stride];
        for (to, from) in pixels.chunks_mut(stride).zip(rgb.chunks(width)) {
            to.iter_mut().zip(from).for_each(|(to, from)| *to = Vec3A::from(from.map(f32::from)) / 255.0);
        }
        Self {
            position: camera.position,
            projection: camera.intrinsics * camera.rotation.transpose(),
            last: [(width - 1) as f32, (height - 1) as f32],
            pixels,
            stride,
        }
    }

    pub fn find(&self, point: Vec3) -> Spot {
        self.spot(self.projection * (point - self.position))
    }

    /// It has no branch, so that a loop over it becomes vector code.
    #[inline(always)]
    pub fn spot(&self, projected: Vec3) -> Spot {
        let scale = 1.0 / if projected.z > 1e-6 { projected.z } else { 1e-6 };
        let (x, y) = (projected.x * scale, projected.y * scale);
        let held = |place: f32, last: f32| {
            let place = if place > 0.0 { place } else { 0.0 };
            if place < last { place } else { last }
        };
        let (held_x, held_y) = (held(x, self.last[0]), held(y, self.last[1]));
        Spot { x: held_x, y: held_y, is_inside: (projected.z > 0.0) & (held_x == x) & (held_y == y) }
    }

    #[inline(always)]
    pub fn colour(&self, spot: Spot) -> Vec3A {
        self.blend(self.cell(spot))
    }

    #[inline(always)]
    pub fn cell(&self, spot: Spot) -> Cell {
        let (column, row) = (spot.x.floor(), spot.y.floor());
        // Adding this leaves a small whole number in the low bits. A cast would not become vector code.
        let whole = |value: f32| (value + 8_388_608.0).to_bits() & 0xffff;
        Cell {
            first: whole(row) * self.stride as u32 + whole(column),
            across: spot.x - column,
            down: spot.y - row,
        }
    }

    #[inline(always)]
    pub fn blend(&self, Cell { first, across, down }: Cell) -> Vec3A {
        let around = &self.pixels[first as usize..][..self.stride + 2];
        let (left, right) = (around[0], around[1]);
        let (lower_left, lower_right) = (around[self.stride], around[self.stride + 1]);
        let (left, right) = (left + (lower_left - left) * down, right + (lower_right - right) * down);
        left + (right - left) * across
    }
}

/// The four pixels around a spot.
#[derive(Clone, Copy)]
pub struct Cell {
    pub first: u32,
    pub across: f32,
    pub down: f32,
}
