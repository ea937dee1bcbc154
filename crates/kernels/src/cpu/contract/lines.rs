//! Prefetches a matrix line by line, from inside a loop that is busy with something else.

use std::hint::select_unpredictable;

use crate::cpu::copy::Matrix;
use crate::simd::prefetch_far;

const LINE: usize = 64;

/// The cache lines of a matrix that will be wanted soon. Its memory need not be valid.
#[derive(Clone, Copy)]
pub(super) struct Lines {
    row: *const u8,
    /// Bytes from a row to the next, in a row, and from its start to the next line to ask for.
    pitch: usize,
    len: usize,
    offset: usize,
    /// None are worth asking for if neither rows nor columns are contiguous.
    pub count: usize,
}

impl Lines {
    pub fn of<T>((start, mut strides): Matrix<T>, mut shape: [usize; 2]) -> Self {
        if strides[0] < strides[1] {
            strides.reverse();
            shape.reverse();
        }
        let offset = start.addr() % LINE;
        let len = (offset + shape[1] * size_of::<T>()).next_multiple_of(LINE);
        let count = if strides[1] == 1 { shape[0] * len / LINE } else { 0 };
        Self {
            row: start.cast_const().cast(),
            pitch: strides[0] * size_of::<T>(),
            len,
            offset: 0,
            count,
        }
    }

    #[inline(always)]
    pub fn ask_for_next(&mut self) {
        prefetch_far(self.row.wrapping_add(self.offset));
        let is_last = self.offset + LINE >= self.len;
        self.row = self.row.wrapping_add(select_unpredictable(is_last, self.pitch, 0));
        self.offset = select_unpredictable(is_last, 0, self.offset + LINE);
    }
}
