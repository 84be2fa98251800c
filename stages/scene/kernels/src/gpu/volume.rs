//! How activations and their gradients lie in memory: a row of channels for each voxel.
//!
//! Each line of voxels is followed by a row of zeros, and each plane by a line of them. A voxel's neighbour is
//! then a fixed number of rows away, even across a border. A row is filled up with zeros too, to a width that
//! the convolutions' tiles divide. Every kernel keeps all of those zeros.

use super::{Buffer, Card};
use cubecl::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    F32,
    Bf16,
}

impl Format {
    pub(crate) fn bytes(self) -> usize {
        match self {
            Self::F32 => 4,
            Self::Bf16 => 2,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    /// Planes, height and width.
    pub(crate) size: [usize; 3],
    /// 1 for a grid. Images are an item each, and one plane.
    pub(crate) items: usize,
    pub(crate) channels: usize,
    /// The numbers in a row.
    pub(crate) width: usize,
    pub(crate) format: Format,
}

/// The width of a row of so many channels. Past 48, it is one that tiles of 32 or 48 divide.
pub(crate) fn width(channels: usize) -> usize {
    let least = channels.next_multiple_of(16);
    if least == 16 || least % 48 == 0 { least } else { least.next_multiple_of(32) }
}

impl Shape {
    pub fn grid(size: [usize; 3], channels: usize, format: Format) -> Self {
        Self { size, items: 1, channels, width: width(channels), format }
    }

    /// `size` is their number, height and width.
    pub fn images(size: [usize; 3], channels: usize, format: Format) -> Self {
        Self { items: size[0], ..Self::grid(size, channels, format) }
    }

    pub fn with_channels(self, channels: usize) -> Self {
        Self { channels, width: width(channels), ..self }
    }

    pub fn with_format(self, format: Format) -> Self {
        Self { format, ..self }
    }

    pub(crate) fn voxels(self) -> usize {
        self.size.iter().product()
    }

    /// The rows from a voxel to the one below it.
    pub(crate) fn line(self) -> usize {
        self.size[2] + 1
    }

    /// The rows from a voxel to the one behind it.
    pub(crate) fn plane(self) -> usize {
        (self.size[1] + 1) * self.line()
    }

    pub(crate) fn rows(self) -> usize {
        self.size[0] * self.plane()
    }

    /// In a row.
    pub(crate) fn quads(self) -> usize {
        self.width / 4
    }

    pub(crate) fn bytes(self) -> usize {
        self.rows() * self.width * self.format.bytes()
    }
}

/// A clone shares the numbers.
#[derive(Clone)]
pub struct Volume {
    pub shape: Shape,
    pub(crate) buffer: Buffer,
}

impl Volume {
    /// For a kernel that writes all of it, zeros too.
    pub(crate) fn blank(card: &Card, shape: Shape) -> Self {
        Self { shape, buffer: card.blank(shape.bytes()) }
    }

    /// For kernels that each write some channels of every voxel.
    pub fn zeros(card: &Card, shape: Shape) -> Self {
        Self { shape, buffer: card.zeros(shape.bytes()) }
    }
}

#[cube]
pub(crate) fn row_at(z: usize, y: usize, x: usize, #[comptime] shape: Shape) -> usize {
    z * comptime!(shape.plane()) + y * comptime!(shape.line()) + x
}

/// The z, y and x of a row.
#[cube]
pub(crate) fn place_of_row(row: usize, #[comptime] shape: Shape) -> (usize, usize, usize) {
    let (plane, line) = (comptime!(shape.plane()), comptime!(shape.line()));
    (row / plane, row % plane / line, row % line)
}

/// The z, y and x of a voxel, by its number among the voxels alone.
#[cube]
pub(crate) fn place_of_voxel(voxel: usize, #[comptime] shape: Shape) -> (usize, usize, usize) {
    let (height, width) = (comptime!(shape.size[1]), comptime!(shape.size[2]));
    (voxel / width / height, voxel / width % height, voxel % width)
}

#[cube]
pub(crate) fn row_of_voxel(voxel: usize, #[comptime] shape: Shape) -> usize {
    let (z, y, x) = place_of_voxel(voxel, shape);
    row_at(z, y, x, shape)
}

/// False for a row of the padding.
#[cube]
pub(crate) fn is_voxel(row: usize, #[comptime] shape: Shape) -> bool {
    let (_z, y, x) = place_of_row(row, shape);
    y < comptime!(shape.size[1]) && x < comptime!(shape.size[2])
}
