//! A convolution of images with a stride of 2 is one that is 1 wide, of each window's nine pixels side by side.
//!
//! A thread owns one quad of the result.

use crate::gpu::Arg::{Read, Write};
use crate::gpu::quad::{Pair, load, store, zero};
use crate::gpu::volume::{is_voxel, place_of_row, place_of_voxel, row_at};
use crate::gpu::{Card, Format, Shape, Threads, Volume};
use cubecl::prelude::*;

/// The channels of the result are `[tap, channel]`.
pub fn unfold(card: &Card, images: &Volume, format: Format) -> Volume {
    let [count, height, width] = images.shape.size;
    let shape =
        Shape::images([count, height.div_ceil(2), width.div_ceil(2)], 9 * images.shape.channels, format);
    let windows = Volume::blank(card, shape);
    let args = [Read(&images.buffer), Write(&windows.buffer)];
    card.launch(
        unfold_images::expand,
        Threads::each(shape.rows() * shape.quads()),
        &args,
        [images.shape, shape],
    );
    windows
}

/// Adds the gradient of what [`unfold`] gave to that of its images.
pub fn fold(card: &Card, windows: &Volume, images: &Volume) {
    let threads = Threads::each(images.shape.voxels() * images.shape.channels / 4);
    let args = [Read(&windows.buffer), Write(&images.buffer)];
    card.launch(fold_windows::expand, threads, &args, [images.shape, windows.shape]);
}

#[cube]
fn unfold_images(images: &Array<Pair>, windows: &mut Array<Pair>, #[comptime] shapes: [Shape; 2]) {
    let (from, to) = (comptime!(shapes[0]), comptime!(shapes[1]));
    let (quads, live) = (comptime!(to.quads()), comptime!(from.channels / 4));
    if ABSOLUTE_POS < comptime!(to.rows() * quads) {
        let (row, own) = (ABSOLUTE_POS / quads, ABSOLUTE_POS % quads);
        let (image, window_y, window_x) = place_of_row(row, to);
        let tap = own / live;
        // Each wraps below 0.
        let (y, x) = (2 * window_y + tap / 3 - 1, 2 * window_x + tap % 3 - 1);
        let inside =
            is_voxel(row, to) && tap < 9 && y < comptime!(from.size[1]) && x < comptime!(from.size[2]);
        let source = select(inside, row_at(image, y, x, from), 0usize) * comptime!(from.quads()) + own % live;
        store(windows, ABSOLUTE_POS, select(inside, load(images, source, from.format), zero()), to.format);
    }
}

#[cube]
fn fold_windows(windows: &Array<Pair>, images: &mut Array<Pair>, #[comptime] shapes: [Shape; 2]) {
    let (to, from) = (comptime!(shapes[0]), comptime!(shapes[1]));
    let live = comptime!(to.channels / 4);
    if ABSOLUTE_POS < comptime!(to.voxels() * live) {
        let (image, y, x) = place_of_voxel(ABSOLUTE_POS / live, to);
        let index = row_at(image, y, x, to) * comptime!(to.quads()) + ABSOLUTE_POS % live;
        let mut sum = load(images, index, to.format);
        // The taps that reach a pixel have its parity. A window past the edge is a row of zeros.
        for tap_y in range_stepped((y + 1) % 2, 3usize, 2usize) {
            for tap_x in range_stepped((x + 1) % 2, 3usize, 2usize) {
                let row = row_at(image, (y + 1 - tap_y) / 2, (x + 1 - tap_x) / 2, from);
                let own = (3 * tap_y + tap_x) * live + ABSOLUTE_POS % live;
                sum += load(windows, row * comptime!(from.quads()) + own, from.format);
            }
        }
        store(images, index, sum, to.format);
    }
}
