//! A loss and its slope in one pass. The two share most of their arithmetic, and a sum needs far
//! fewer logarithms than it has terms.

mod separable;
mod softmax;

use separable::{EachNumber, Logistic, Squared};
use softmax::{Softmax, TurnedSoftmax};

use super::Kernel;
use super::nest::{Axis, Pointers};
use super::scratch::with_scratch;
use crate::program::Loss;
use crate::simd::{self, Element, Entry, MAX_LANES, Routine};
use crate::threads;

/// About this many numbers are added up by one thread.
const PIECE: usize = 8 << 10;
/// The most vectors that go into one running total, which keeps long sums accurate.
const RUN: usize = 32;

/// Whole rows, and where their total goes.
struct Piece<T> {
    at: Pointers<T>,
    rows: usize,
    cols: usize,
    /// From one column to the next in the slopes and in the predictions.
    pitches: [usize; 2],
    scale: T,
    /// Room for the padded rows of one band, or for the turned targets.
    band: *mut T,
}

pub(super) struct LossAndSlope<T> {
    entry: Entry<Piece<T>>,
    scale: T,
    rows: Axis,
    cols: Axis,
    piece_rows: usize,
    band_len: usize,
    cycles: usize,
}

impl<T: Element> LossAndSlope<T> {
    pub fn new(loss: Loss, scale: f64, [mut rows, mut cols]: [Axis; 2]) -> Self {
        let lanes = simd::lanes::<T>();
        let vectors = (rows.len * cols.len).div_ceil(lanes);
        let is_turned = cols.strides[0] != 1;
        if loss != Loss::Softmax && !is_turned {
            (rows, cols) = (cols.with_len(rows.len * cols.len), Axis::UNIT);
        }
        let unit = if rows.strides[0] == 1 { MAX_LANES } else { 1 };
        let piece_rows = PIECE.div_ceil(cols.len).next_multiple_of(unit);
        // Each column of the targets is copied to the band, to lie as the predictions do.
        let (turning, turned_len) = match is_turned {
            true => (5 * vectors + 10 * cols.len, piece_rows.min(rows.len) * cols.len),
            false => (0, 0),
        };
        let (entry, cycles, band_len) = match loss {
            Loss::Squared => (EachNumber::<Squared>::entry(), 2 * vectors + turning, turned_len),
            Loss::Logistic => (EachNumber::<Logistic>::entry(), 10 * vectors + turning, turned_len),
            Loss::Softmax if !is_turned => {
                let [height, pitch] = Softmax::band(cols.len, lanes);
                (Softmax::entry(), rows.len * (30 + 9 * pitch / lanes), height * pitch)
            }
            Loss::Softmax => (
                TurnedSoftmax::entry(),
                rows.len.div_ceil(lanes) * (60 + 8 * cols.len),
                cols.len * lanes,
            ),
        };
        Self { entry, scale: T::of(scale), rows, cols, piece_rows, band_len, cycles }
    }

    /// # Safety
    /// As for [`Kernel::run`], over the piece with this number, and for the place of its total.
    #[inline(always)]
    unsafe fn run_piece(&self, at: &Pointers<T>, number: usize, total: *mut T) {
        let &Self { entry, scale, ref rows, ref cols, piece_rows, band_len, .. } = self;
        let (mut at, rows) =
            (at.step(rows, number * piece_rows), piece_rows.min(rows.len - number * piece_rows));
        let (cols, pitches) = (cols.len, [cols.strides[0], cols.strides[2]]);
        at.0[1] = total;
        // SAFETY: passed on from the caller.
        with_scratch(band_len, |band| unsafe {
            entry(&Piece { at, rows, cols, pitches, scale, band })
        });
    }
}

impl<T: Element> Kernel<T> for LossAndSlope<T> {
    fn cycles(&self) -> usize {
        self.cycles
    }

    unsafe fn run(&self, at: &Pointers<T>) {
        if self.rows.len <= self.piece_rows {
            // SAFETY: passed on from the caller.
            return unsafe { self.run_piece(at, 0, at.0[1]) };
        }
        let pieces = self.rows.len.div_ceil(self.piece_rows);
        with_scratch(pieces, |totals: *mut T| {
            let shared = Pointers([totals; _]);
            // SAFETY: each piece has its own rows of the caller's, and its own total.
            let piece =
                |number: usize| unsafe { self.run_piece(at, number, { shared }.0[0].add(number)) };
            threads::split(pieces, 1, self.cycles, |part| part.for_each(piece));
            // SAFETY: every piece has written its total, and the caller vouches for the place of theirs.
            unsafe { at.0[1].write(T::of((0..pieces).map(|i| (*totals.add(i)).as_f64()).sum())) };
        });
    }
}
