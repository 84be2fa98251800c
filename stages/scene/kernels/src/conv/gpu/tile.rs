//! What a warp does in a convolution: it multiplies two matrices that its cube has put in shared memory.
//!
//! The product is made of blocks of 16 × 16. Lane `4g + t` of the 32 holds the rows `g` and `g + 8` of each
//! block, and the columns `2t`, `2t + 1`, `2t + 8` and `2t + 9`, as NVIDIA's `mma` instruction has them. Its
//! `ldmatrix` loads a block of an operand as four matrices of 8 × 8, and takes the address of each of their 32
//! rows from a lane. With no tensor cores, a lane reads what it needs from the very addresses that the other
//! lanes would have given. So any device tests the indexing.

use crate::gpu::Format;
use crate::gpu::quad::{Line, Quad, high, low};
use burn::tensor::bf16;
use cubecl::cmma::{MatrixIdent, MmaDefinition};
use cubecl::prelude::*;

pub(super) const WARP: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Tile {
    /// The product's blocks, down and across.
    pub down: usize,
    pub across: usize,
    /// The lines from a row to the next, of the left operand and of the right.
    pub pitches: [usize; 2],
    /// Whether the sum runs down the operands' rows, 16 at a time. If not it runs along them, two lines at a time.
    pub transposed: bool,
    pub format: Format,
    pub tensor_cores: bool,
}

/// The blocks of a tile along a row of this width.
pub(super) fn blocks(width: usize) -> usize {
    [3, 2].into_iter().find(|blocks| width.is_multiple_of(16 * blocks)).unwrap_or(1)
}

/// A lane's numbers of the product, row by row: two rows and four columns for each block.
#[cube]
pub(super) fn zeros(#[comptime] tile: Tile) -> Array<f32> {
    let mut sums = Array::<f32>::new(comptime!(8 * tile.down * tile.across));
    #[unroll]
    for index in 0..comptime!(8 * tile.down * tile.across) {
        sums[index] = 0.0;
    }
    sums
}

/// This lane's `g` and `2t`: its first row and first column.
#[cube]
pub(super) fn corner() -> (usize, usize) {
    (UNIT_POS as usize % WARP / 4, UNIT_POS as usize % 4 * 2)
}

/// The line that `lane` gives to `ldmatrix`, for a block of the left (0) or right (1) operand.
#[cube]
fn address(
    lane: usize,
    #[comptime] block: usize,
    #[comptime] operand: usize,
    #[comptime] tile: Tile,
) -> usize {
    // `mma` wants the left's matrices with the halves of the sum outermost, and the right's with them innermost.
    let (matrix, row, pitch) = (lane / 8, lane % 8, comptime!(tile.pitches[operand]));
    let half = (matrix >> comptime!(1 - operand)) % 2;
    let eighth = (matrix >> operand) % 2 + comptime!(2 * block);
    if comptime!(tile.transposed) {
        (8 * half + row) * pitch + eighth * comptime!(tile.format.bytes() / 2)
    } else {
        (8 * eighth + row) * pitch + half
    }
}

/// Adds one step of the product of the operands that begin at the lines `left` and `right`.
#[cube]
pub(super) fn multiply<T: CubePrimitive>(
    sums: &mut Array<f32>,
    shared: &SharedMemory<T>,
    left: usize,
    right: usize,
    #[comptime] tile: Tile,
) {
    if comptime!(tile.tensor_cores) {
        on_tensor_cores::<T>(sums, shared, left, right, tile);
    } else if comptime!(tile.transposed) {
        down_rows::<T>(sums, shared, left, right, tile);
    } else {
        along_rows::<T>(sums, shared, left, right, tile);
    }
}

type Halves = Vector<bf16, Const<2>>;
type Floats = Vector<f32, Const<2>>;

#[cube]
#[allow(unsafe_code)]
fn load_block<T: CubePrimitive>(
    mma: &MmaDefinition<bf16, bf16, f32>,
    shared: &SharedMemory<T>,
    line: usize,
    #[comptime] transposed: bool,
) -> Array<Halves> {
    let row = shared.slice(line, line + 1);
    // SAFETY: only the slice's address is used, and the line there holds bf16.
    let row = unsafe { row.downcast_unchecked::<bf16>() };
    mma.load_matrix::<bf16, Const<2>>(&row, MatrixIdent::A, 4usize, transposed)
}

#[cube]
fn on_tensor_cores<T: CubePrimitive>(
    sums: &mut Array<f32>,
    shared: &SharedMemory<T>,
    left: usize,
    right: usize,
    #[comptime] tile: Tile,
) {
    let mma = MmaDefinition::<bf16, bf16, f32>::new(16usize, 8usize, 16usize);
    let (lane, columns) = (UNIT_POS as usize % WARP, comptime!(4 * tile.across));
    let mut rights = Array::<Halves>::new(columns);
    #[unroll]
    for block in 0..tile.across {
        let loaded =
            load_block::<T>(&mma, shared, right + address(lane, block, 1usize, tile), tile.transposed);
        #[unroll]
        for matrix in 0..4usize {
            rights[comptime!(4 * block + matrix)] = loaded[matrix];
        }
    }
    let mut b = Array::<Halves>::new(2usize);
    let mut c = Array::<Floats>::new(2usize);
    #[unroll]
    for block in 0..tile.down {
        let a = load_block::<T>(&mma, shared, left + address(lane, block, 0usize, tile), tile.transposed);
        #[unroll]
        for eighth in 0..comptime!(2 * tile.across) {
            #[unroll]
            for register in 0..2usize {
                let first = comptime!((2 * block + register) * columns + 2 * eighth);
                let mut two = Floats::empty();
                two[0] = sums[first];
                two[1] = sums[comptime!(first + 1)];
                c[register] = two;
                b[register] = rights[comptime!(2 * eighth + register)];
            }
            mma.execute_inplace::<Const<2>, Const<2>, Const<2>>(&a, &b, &mut c);
            #[unroll]
            for register in 0..2usize {
                let first = comptime!((2 * block + register) * columns + 2 * eighth);
                let two = c[register];
                sums[first] = two[0];
                sums[comptime!(first + 1)] = two[1];
            }
        }
    }
}

/// A line of f32, or the even (0) or odd (1) numbers of a line of bf16.
#[cube]
fn numbers(line: Line, part: usize, #[comptime] format: Format) -> Quad {
    if comptime!(format == Format::Bf16) {
        Quad::reinterpret((line >> Line::new(16 * part as u32)) << Line::new(16u32))
    } else {
        Quad::reinterpret(line)
    }
}

/// `T` is a line.
#[cube]
fn along_rows<T: CubePrimitive>(
    sums: &mut Array<f32>,
    shared: &SharedMemory<T>,
    left: usize,
    right: usize,
    #[comptime] tile: Tile,
) {
    let (own_row, own_column) = corner();
    let (columns, parts) = (comptime!(4 * tile.across), comptime!(4 / tile.format.bytes()));
    let mut rights = Array::<Quad>::new(columns);
    for step in 0..comptime!(2 * parts) {
        let (half, part) = (step / parts, step % parts);
        #[unroll]
        for column in 0..columns {
            let lane = 8 * (half + comptime!(column & 2)) + own_column + comptime!(column % 2);
            let line = shared[right + address(lane, comptime!(column / 4), 1usize, tile)];
            rights[column] = numbers(Line::cast_from(line), part, tile.format);
        }
        #[unroll]
        for row in 0..comptime!(2 * tile.down) {
            let lane = 8 * (2 * half + comptime!(row % 2)) + own_row;
            let line = shared[left + address(lane, comptime!(row / 2), 0usize, tile)];
            let value = numbers(Line::cast_from(line), part, tile.format);
            #[unroll]
            for column in 0..columns {
                sums[comptime!(row * columns + column)] += value.dot(rights[column]);
            }
        }
    }
}

/// One of the eight numbers from `line` on. `T` is a word.
#[cube]
fn number<T: CubePrimitive>(
    shared: &SharedMemory<T>,
    line: usize,
    index: usize,
    #[comptime] format: Format,
) -> f32 {
    if comptime!(format == Format::Bf16) {
        let word = u32::cast_from(shared[4 * line + index / 2]);
        select(index % 2 == 1, high(word), low(word))
    } else {
        f32::reinterpret(u32::cast_from(shared[4 * line + index]))
    }
}

#[cube]
fn down_rows<T: CubePrimitive>(
    sums: &mut Array<f32>,
    shared: &SharedMemory<T>,
    left: usize,
    right: usize,
    #[comptime] tile: Tile,
) {
    let (own_row, own_column) = corner();
    let columns = comptime!(4 * tile.across);
    let mut rights = Array::<f32>::new(columns);
    for step in 0..16usize {
        let (half, within) = (step / 8, step % 8);
        #[unroll]
        for column in 0..columns {
            let lane = 8 * (half + comptime!(column & 2)) + within;
            let line = right + address(lane, comptime!(column / 4), 1usize, tile);
            rights[column] = number::<T>(shared, line, own_column + comptime!(column % 2), tile.format);
        }
        #[unroll]
        for row in 0..comptime!(2 * tile.down) {
            let lane = 8 * (2 * half + comptime!(row % 2)) + within;
            let line = left + address(lane, comptime!(row / 2), 0usize, tile);
            let value = number::<T>(shared, line, own_row, tile.format);
            #[unroll]
            for column in 0..columns {
                sums[comptime!(row * columns + column)] += value * rights[column];
            }
        }
    }
}
