//! Text as programs write it, with no quotes and the same number of cells on every line, cut into cells quickly.

use super::{cell, decimal};

/// Some whole lines, each with `width` cells.
pub struct Grid<'a> {
    text: &'a str,
    width: usize,
    /// Where each cell starts, row by row, and last the length of the text.
    starts: Vec<u32>,
}

impl<'a> Grid<'a> {
    /// `None` if any line has another number of cells. `text` must end in a line feed.
    pub fn cut(text: &'a str, separator: u8, width: usize) -> Option<Self> {
        let bytes = text.as_bytes();
        let rows = memchr::memchr_iter(b'\n', bytes).count();
        if rows * width > u32::try_from(bytes.len()).ok()? as usize {
            return None;
        }
        let mut starts = Vec::with_capacity(rows * width + 1);
        starts.push(0);
        let (pieces, rest) = bytes.as_chunks::<64>();
        let mut last = [0; 64];
        last[..rest.len()].copy_from_slice(rest);
        for (index, piece) in pieces.iter().chain([&last]).enumerate() {
            let mut ends = cell_ends(piece, separator);
            starts.extend((0..ends.count_ones()).map(|_| {
                let end = 64 * index as u32 + ends.trailing_zeros();
                ends &= ends - 1;
                end + 1
            }));
        }
        let is_regular = starts.len() == rows * width + 1
            && starts.iter().step_by(width).skip(1).all(|&start| bytes[start as usize - 1] == b'\n');
        let grid = Self { text, width, starts };
        // Several spaces are one separator.
        let has_gap = || (0..width).any(|column| grid.texts(column).any(str::is_empty));
        (is_regular && !(separator == b' ' && has_gap())).then_some(grid)
    }

    pub fn rows(&self) -> usize {
        (self.starts.len() - 1) / self.width
    }

    fn spans(&self, column: usize) -> impl Iterator<Item = (usize, usize)> {
        (0..self.rows()).map(move |row| {
            let cell = row * self.width + column;
            (self.starts[cell] as usize, self.starts[cell + 1] as usize - 1)
        })
    }

    /// The cells of one column, trimmed.
    pub fn texts(&self, column: usize) -> impl Iterator<Item = &'a str> {
        self.spans(column).map(|(start, end)| self.text[start..end].trim_ascii())
    }

    /// Adds the scores of one column to `scores`. `None` at a cell that is no score, or has a decimal comma.
    pub fn read_scores(&self, column: usize, scores: &mut Vec<f64>) -> Option<()> {
        let bytes = self.text.as_bytes();
        for (start, end) in self.spans(column) {
            let short = bytes[..end].last_chunk().and_then(|tail| decimal::parse(tail, end - start));
            let general = || {
                let text = self.text[start..end].trim_ascii();
                cell::score_without_comma(text).or_else(|| cell::is_na(text).then_some(f64::NAN))
            };
            scores.push(short.or_else(general)?);
        }
        Some(())
    }
}

/// A bit for each byte that ends a cell.
fn cell_ends(piece: &[u8; 64], separator: u8) -> u64 {
    let flags: [u8; 64] = std::array::from_fn(|at| u8::from((piece[at] == separator) | (piece[at] == b'\n')));
    // The product brings the lowest bit of each byte to the top byte.
    let gather = |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().rev().fold(0, |bits, eight| bits << 8 | gather(eight))
}
