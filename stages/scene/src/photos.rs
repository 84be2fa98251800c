//! A window's context photos, and what each shows of a point.

use crate::collection::Window;
use glam::{Mat3, Vec3};
use pipe_model::{CONTEXT, Camera};

/// A pixel and its neighbours to the right, below, and both. Each is red, green and blue from the low byte up.
pub type Square = [u32; 4];

/// A context photo, laid out for bilinear sampling.
pub struct Photo {
    pub position: Vec3,
    /// From an offset to its position, in the window's axes, to homogeneous pixel coordinates.
    pub projection: Mat3,
    /// The last column and row.
    last: [f32; 2],
    /// For each pixel, the square of four that it starts.
    squares: Vec<Square>,
    width: u32,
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
        let pixel = |row: usize, column: usize| {
            let [red, green, blue] = rgb[row.min(height - 1) * width + column.min(width - 1)];
            u32::from_le_bytes([red, green, blue, 0])
        };
        let mut squares = Vec::with_capacity(rgb.len());
        for y in 0..height {
            squares.extend(
                (0..width).map(|x| [pixel(y, x), pixel(y, x + 1), pixel(y + 1, x), pixel(y + 1, x + 1)]),
            );
        }
        Self {
            position: camera.position,
            projection: camera.intrinsics * camera.rotation.transpose(),
            last: [(width - 1) as f32, (height - 1) as f32],
            squares,
            width: width as u32,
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

    /// From 0 to 1.
    pub fn colour(&self, spot: Spot) -> Vec3 {
        let Cell { index, across, down } = self.cell(spot);
        blend(self.square(index), across, down) / 255.0
    }

    #[inline(always)]
    pub fn cell(&self, spot: Spot) -> Cell {
        let (column, row) = (spot.x.floor(), spot.y.floor());
        // Adding this leaves a small whole number in the low bits. A cast would not become vector code.
        let whole = |value: f32| (value + 8_388_608.0).to_bits() & 0xffff;
        Cell { index: whole(row) * self.width + whole(column), across: spot.x - column, down: spot.y - row }
    }

    #[inline(always)]
    pub fn square(&self, index: u32) -> Square {
        self.squares[index as usize]
    }
}

/// The square around a spot, and how far into it the spot lies.
#[derive(Clone, Copy)]
pub struct Cell {
    pub index: u32,
    pub across: f32,
    pub down: f32,
}

/// The colour at a place in a square, from 0 to 255.
#[inline(always)]
pub fn blend(square: Square, across: f32, down: f32) -> Vec3 {
    let channel = |shift: u32| {
        let value = |corner: usize| (square[corner] >> shift & 255) as i32 as f32;
        let (upper, lower) =
            (value(0) + (value(1) - value(0)) * across, value(2) + (value(3) - value(2)) * across);
        upper + (lower - upper) * down
    };
    Vec3::new(channel(0), channel(8), channel(16))
}
