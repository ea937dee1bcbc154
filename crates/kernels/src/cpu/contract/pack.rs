//! Copies chunks of the factors into the layouts that tiles read best.

use super::choice::Form;
use super::scheme::Scheme;
use super::{A, B, Chunk, Contract};
use crate::cpu::copy::{Matrix, Transfer};
use crate::simd::Element;

impl<T: Element> Contract<T> {
    /// Numbers in one packed row of `A` or column of `B`.
    pub(super) fn packed_depth(&self) -> usize {
        self.scheme.chunk_k * self.scheme.chunk_runs
    }

    /// Copies `rows` rows of a chunk of `A` to `to`, and returns them with their strides.
    pub(super) unsafe fn pack_a(
        &self,
        to: *mut T,
        from: *mut T,
        rows: usize,
        chunk: &Chunk,
    ) -> Matrix<T> {
        let Scheme { m, k, chunk_m, form, .. } = self.scheme;
        let strides = if form == Form::Dot { [self.packed_depth(), 1] } else { [1, chunk_m] };
        if chunk.has_packed_a {
            return (to, strides);
        }
        for (packed, run) in self.packed_runs[0].iter().zip(&self.runs[0][chunk.runs.clone()]) {
            // SAFETY: the caller vouches for the source, and for `chunk_m` packed rows at `to`.
            unsafe {
                self.transfer(
                    to.add(*packed),
                    strides,
                    from.add(*run),
                    [m.strides[A], k.strides[A]],
                    [rows, chunk.depth],
                );
            }
        }
        (to, strides)
    }

    /// Copies `cols` columns of a chunk of `B` to `to`, one part of `packed_width` after another.
    pub(super) unsafe fn pack_b(
        &self,
        to: *mut T,
        from: *mut T,
        cols: usize,
        chunk: &Chunk,
    ) -> Matrix<T> {
        let Scheme { n, k, packed_width: part, panel, .. } = self.scheme;
        let (pitch, [step, across]) = (part * self.packed_depth(), [k.strides[B], n.strides[B]]);
        for (packed, run) in self.packed_runs[1].iter().zip(&self.runs[1][chunk.runs.clone()]) {
            // SAFETY: the caller vouches for the source, and for `chunk_n` packed columns at `to`.
            unsafe {
                let (to, from) = (to.add(*packed), from.add(*run));
                if part == 1 {
                    self.transfer(to, [1, pitch], from, [step, across], [chunk.depth, cols]);
                    continue;
                }
                // Read the source along its rows where it has them, which the prefetcher follows.
                let by_rows = if across == 1 && cols >= 4 * part { cols / part } else { 0 };
                for k in (0..chunk.depth).filter(|_| by_rows > 0) {
                    self.transfer(
                        to.add(k * part),
                        [pitch, 1],
                        from.add(k * step),
                        [part, 1],
                        [by_rows, part],
                    );
                }
                for number in by_rows..cols.div_ceil(part) {
                    let (from, width) =
                        (from.add(number * part * across), part.min(cols - number * part));
                    self.transfer(
                        to.add(number * pitch),
                        [part, 1],
                        from,
                        [step, across],
                        [chunk.depth, width],
                    );
                }
            }
        }
        (to, [part, if part > panel { panel } else { pitch }])
    }

    /// Copies a matrix, with the destination's contiguous direction as the columns.
    #[inline]
    pub(super) unsafe fn transfer(
        &self,
        to: *mut T,
        mut to_strides: [usize; 2],
        from: *mut T,
        mut from_strides: [usize; 2],
        mut shape: [usize; 2],
    ) {
        if to_strides[1] != 1 {
            [&mut to_strides, &mut from_strides, &mut shape]
                .into_iter()
                .for_each(|pair| pair.reverse());
        }
        // SAFETY: passed on from the caller.
        unsafe {
            (self.copy)(&Transfer { to: (to, to_strides), from: (from, from_strides), shape })
        }
    }
}
