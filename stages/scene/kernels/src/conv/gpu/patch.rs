//! Copying rows to shared memory. In each round a thread copies one line, always the same one of its row.

use crate::gpu::quad::Line;
use cubecl::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Patch {
    pub rows: usize,
    /// An even number, of each row.
    pub lines: usize,
    pub source_rows: usize,
    pub source_pitch: usize,
    /// Those of the cube.
    pub threads: usize,
}

impl Patch {
    /// It is odd, so that the eight rows of a matrix lie in different banks.
    pub fn pitch(self) -> usize {
        self.lines + 1
    }

    /// In lines.
    pub fn size(self) -> usize {
        self.rows * self.pitch()
    }

    fn rows_in_round(self) -> usize {
        self.threads / self.lines
    }

    pub fn rounds(self) -> usize {
        self.rows.div_ceil(self.rows_in_round())
    }
}

#[cube]
fn own_row(round: usize, #[comptime] patch: Patch) -> usize {
    UNIT_POS as usize / patch.lines + round * comptime!(patch.rows_in_round())
}

/// This thread's line of the patch that begins at `first_row` and `first_line`. The row may have wrapped below 0.
#[cube]
pub(super) fn fetch(
    source: &Array<Line>,
    first_row: usize,
    first_line: usize,
    round: usize,
    #[comptime] patch: Patch,
) -> Line {
    let row = (first_row + own_row(round, patch)).min(comptime!(patch.source_rows - 1));
    // The row is held within the source. A check would make the thread wait here for what it loads.
    source.read_unchecked(row * patch.source_pitch + first_line + UNIT_POS as usize % patch.lines)
}

/// Puts what was fetched in the patch that begins at the line `at`. A row outside the source is zeros. `T` is a
/// line or a word.
#[cube]
pub(super) fn place<T: CubePrimitive>(
    shared: &mut SharedMemory<T>,
    at: usize,
    fetched: Line,
    first_row: usize,
    round: usize,
    #[comptime] patch: Patch,
) {
    let (row, bytes) = (own_row(round, patch), T::type_size());
    if (UNIT_POS as usize) < comptime!(patch.rows_in_round() * patch.lines) && row < patch.rows {
        let value = select(first_row + row < patch.source_rows, fetched, Line::new(0u32));
        let to = at + row * comptime!(patch.pitch()) + UNIT_POS as usize % patch.lines;
        if comptime!(bytes == 16) {
            shared[to] = T::cast_from(value);
        } else {
            #[unroll]
            for word in 0..4usize {
                shared[4 * to + word] = T::cast_from(value[word]);
            }
        }
    }
}
