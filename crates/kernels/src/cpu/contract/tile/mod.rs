//! The register tiles of a matrix product `C = A·B + D`.

mod broadcast;
mod dot;

use std::cell::Cell;

use broadcast::Broadcast;
use dot::Dot;

use crate::cpu::copy::Matrix;
use crate::cpu::reclaim;
use crate::math::Unary;
use crate::program::Epilogue;
use crate::simd::{self, Element, Entry, Level, Routine};

/// Bands of a few rows of a product. The routine fixes how many rows.
#[derive(Clone)]
pub(super) struct Strip<T> {
    pub c: Matrix<T>,
    /// Null when there is nothing to add.
    pub d: Matrix<T>,
    /// With its strides along `m` and `k`.
    pub a: Matrix<T>,
    /// With its strides along `k` and from one panel of columns to the next.
    pub b: Matrix<T>,
    pub bands: usize,
    pub cols: usize,
    /// The length of each run of `k`.
    pub depth: usize,
    /// Where each run starts in `a` and in `b`.
    pub runs: (*const usize, *const usize, usize),
    /// Memory that will be wanted soon, and how many bytes of it to ask for at each step of `k`.
    pub ahead: (Cell<*const u8>, usize),
}

/// The epilogues that cost less than a second pass over the result would. Broadcast tiles apply
/// them in registers, but not at the baseline level: each one slows the build.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    None,
    Relu,
    ReluSlope,
    TanhSlope,
    SigmoidSlope,
}

impl Ending {
    pub fn of(epilogue: Epilogue) -> Self {
        match epilogue {
            _ if Level::current() == Level::Baseline => Self::None,
            Epilogue::Unary(Unary::Relu) => Self::Relu,
            Epilogue::Chain(Unary::Relu) => Self::ReluSlope,
            Epilogue::Chain(Unary::Tanh) => Self::TanhSlope,
            Epilogue::Chain(Unary::Sigmoid) => Self::SigmoidSlope,
            _ => Self::None,
        }
    }
}

/// A strip and how it ends.
pub(super) struct Job<T> {
    strip: *const Strip<T>,
    ending: Ending,
    /// What a slope is made from, with the pitch of its contiguous rows.
    saved: (*const T, usize),
}

impl<T: Element> Strip<T> {
    /// Whether vectors can go straight to `c`, and come straight from `d`.
    #[inline(always)]
    fn is_plain(&self) -> bool {
        (self.c.1[1] == 1 || self.cols == 1) && self.d.1[1] <= 1
    }

    /// Covers `rows` rows, given the routine for each number of rows from one.
    #[inline(always)]
    pub unsafe fn sweep(&mut self, routines: &[Entry<Job<T>>], rows: usize) {
        // SAFETY: passed on from the caller.
        unsafe { self.sweep_to_end(routines, rows, Ending::None, (std::ptr::null(), 0)) }
    }

    /// The same with an ending, for which the strip must be plain.
    #[inline(always)]
    pub unsafe fn sweep_to_end(
        &mut self,
        routines: &[Entry<Job<T>>],
        mut rows: usize,
        ending: Ending,
        mut saved: (*const T, usize),
    ) {
        let tallest = routines.len();
        while rows > 0 {
            // Two middling bands are faster than a tall one and a stub.
            let (height, bands) = match rows {
                _ if rows <= tallest => (rows, 1),
                _ if rows <= 2 * tallest => (rows.div_ceil(2), 2 - rows % 2),
                _ => (tallest, rows / tallest - usize::from(!rows.is_multiple_of(tallest))),
            };
            let bands =
                if reclaim::is_pending() { self.pace_reclaims(height, bands) } else { bands };
            self.bands = bands;
            // SAFETY: the caller vouches for these rows.
            unsafe { routines[height - 1](&Job { strip: self, ending, saved }) };
            saved.0 = saved.0.wrapping_add(height * bands * saved.1);
            self.advance(height * bands);
            rows -= height * bands;
        }
    }

    /// Wins back some lines, and says how many of `bands` bands may pass before the next are due.
    #[inline(never)]
    fn pace_reclaims(&self, height: usize, bands: usize) -> usize {
        let vectors = self.cols.div_ceil(simd::lanes::<T>());
        let cycles = height * vectors * (self.depth * self.runs.2 + 4) / 2 + 20;
        let bands = bands.min(reclaim::PERIOD.div_ceil(cycles));
        reclaim::advance(bands * cycles);
        bands
    }

    /// Moves down by `rows` rows.
    #[inline(always)]
    fn advance(&mut self, rows: usize) {
        for (start, [pitch, _]) in [&mut self.c, &mut self.a, &mut self.d] {
            *start = start.wrapping_add(rows * *pitch);
        }
    }

    /// Writes sums to `c` from `col` on, at any strides.
    #[inline(always)]
    unsafe fn write_each(&self, row: usize, col: usize, sums: &[T]) {
        let Self { c: (c, [c_row, c_col]), d: (d, [d_row, d_col]), .. } = *self;
        for (col, &sum) in (col..).zip(sums) {
            // SAFETY: the caller vouches for these elements of `c` and `d`.
            unsafe {
                let addend =
                    if d.is_null() { T::zero() } else { *d.add(row * d_row + col * d_col) };
                *c.add(row * c_row + col * c_col) = sum + addend;
            }
        }
    }
}

macro_rules! strips {
    ($($name:ident: $Tile:ident [$($rows:literal)*; $count:literal])*) => {$(
        /// The routine for each number of rows, from one.
        #[inline]
        pub(super) fn $name<T: Element>() -> [Entry<Job<T>>; $count] {
            [$(<$Tile<$rows> as Routine<T>>::entry()),*]
        }
    )*};
}

strips!(broadcast_strips: Broadcast [1 2 3 4 5 6; 6] dot_strips: Dot [1 2 3 4 5 6; 6]);

/// A loop over the rows of a tile that is sure to be unrolled. Otherwise the compiler would keep
/// the tile in memory, even while it is being summed.
#[inline(always)]
fn each_row<Row, const ROWS: usize>(tile: &mut [Row; ROWS], body: impl Fn(usize, &mut Row)) {
    macro_rules! rows {
        ($($i:literal)*) => {$(
            if const { $i < ROWS } {
                body($i, &mut tile[$i]);
            }
        )*};
    }
    const { assert!(ROWS <= 6) };
    rows!(0 1 2 3 4 5);
}

/// The most rows in a strip of the `Dot` form.
pub(super) const fn dot_rows(roomy: bool) -> usize {
    if roomy { 6 } else { 3 }
}
