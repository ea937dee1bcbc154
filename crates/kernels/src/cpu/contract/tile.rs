//! The register tiles of a matrix product `C = A·B + D`.

use std::cell::Cell;

use crate::cpu::copy::Matrix;
use crate::math::{Pointwise, Unary, pointwise};
use crate::program::Epilogue;
use crate::simd::{self, Element, Entry, Routine, Vector, prefetch};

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
/// them in registers, but only at the roomy level: each one slows the build.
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
            _ if !simd::is_roomy() => Self::None,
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
            self.bands = bands;
            // SAFETY: the caller vouches for these rows.
            unsafe { routines[height - 1](&Job { strip: self, ending, saved }) };
            saved.0 = saved.0.wrapping_add(height * bands * saved.1);
            self.advance(height * bands);
            rows -= height * bands;
        }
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

/// Vectors run along the columns of `B`, and each number of `A` is broadcast.
/// A panel of `B` is two vectors wide.
struct Broadcast<const ROWS: usize>;

impl<const ROWS: usize> Broadcast<ROWS> {
    /// Computes `WIDE` vectors of each row. If `RAGGED`, the last has only `last` lanes.
    #[inline(always)]
    unsafe fn tile<V: Vector, const WIDE: usize, const RAGGED: bool>(
        strip: &Strip<V::Element>,
        job: &Job<V::Element>,
        col: usize,
        last: usize,
    ) {
        let Strip { a: (a, [a_row, a_step]), b: (b, [b_step, b_panel]), runs, .. } = *strip;
        let lanes_of = |vector: usize| if RAGGED && vector == WIDE - 1 { last } else { V::LANES };
        // SAFETY: the caller vouches for these columns of the strip.
        unsafe {
            let zero = V::splat(num_traits::zero());
            let mut sums = [[zero; WIDE]; ROWS];
            let b = b.wrapping_add(col / (2 * V::LANES) * b_panel);
            let (mut ahead, pace) = (strip.ahead.0.get(), strip.ahead.1);
            for run in 0..runs.2 {
                let (mut a, mut b) =
                    (a.wrapping_add(*runs.0.add(run)), b.wrapping_add(*runs.1.add(run)));
                for _ in 0..strip.depth {
                    let mut right = [zero; WIDE];
                    for (j, right) in right.iter_mut().enumerate() {
                        let from = b.add(j / 2 * b_panel + j % 2 * V::LANES);
                        *right = Self::load::<V, WIDE, RAGGED>(from, j, last);
                    }
                    for (i, sums) in sums.iter_mut().enumerate() {
                        let left = V::splat(*a.add(i * a_row));
                        for j in 0..WIDE {
                            sums[j] = left.mul_add(right[j], sums[j]);
                        }
                    }
                    prefetch(b.wrapping_add(WIDE * V::LANES));
                    prefetch(ahead);
                    ahead = ahead.wrapping_add(pace);
                    (a, b) = (a.wrapping_add(a_step), b.wrapping_add(b_step));
                }
            }
            strip.ahead.0.set(ahead);

            if !strip.is_plain() {
                let spilled = sums;
                return spill(
                    &strip.clone(),
                    col,
                    spilled.as_ptr().cast(),
                    [ROWS, WIDE * V::LANES],
                    (WIDE - 1) * V::LANES + lanes_of(WIDE - 1),
                );
            }
            let Strip { c: (c, [c_row, _]), d: (d, [d_row, d_col]), .. } = *strip;
            // If the compiler knew that these exclude each other, it would merge the two loops and
            // pass the addends through memory.
            if !d.is_null() && d_col == 0 {
                for (i, sums) in sums.iter_mut().enumerate() {
                    for sum in sums {
                        *sum = *sum + V::splat(*d.add(i * d_row));
                    }
                }
            }
            if !d.is_null() && std::hint::black_box(d_col) == 1 {
                for (i, sums) in sums.iter_mut().enumerate() {
                    for (j, sum) in sums.iter_mut().enumerate() {
                        *sum = *sum
                            + Self::load::<V, WIDE, RAGGED>(
                                d.add(i * d_row + col + j * V::LANES),
                                j,
                                last,
                            );
                    }
                }
            }
            if const { V::ROOMY } {
                Self::end::<V, WIDE, RAGGED>(&mut sums, job, col, last);
            }
            for (i, sums) in sums.iter().enumerate() {
                for (j, sum) in sums.iter().enumerate() {
                    let to = c.add(i * c_row + col + j * V::LANES);
                    if RAGGED && j == WIDE - 1 { sum.store_first(to, last) } else { sum.store(to) }
                }
            }
        }
    }

    /// Loads vector `number` of a row of a tile.
    #[inline(always)]
    unsafe fn load<V: Vector, const WIDE: usize, const RAGGED: bool>(
        from: *const V::Element,
        number: usize,
        last: usize,
    ) -> V {
        // SAFETY: the caller vouches for that row.
        unsafe {
            if RAGGED && number == WIDE - 1 { V::load_first(from, last) } else { V::load(from) }
        }
    }

    /// Applies a job's ending to a tile.
    #[inline(always)]
    unsafe fn end<V: Vector, const WIDE: usize, const RAGGED: bool>(
        sums: &mut [[V; WIDE]; ROWS],
        job: &Job<V::Element>,
        col: usize,
        last: usize,
    ) {
        let saved = (job.saved.0.wrapping_add(col), job.saved.1);
        macro_rules! chain {
            ($Function:ident) => {
                // SAFETY: passed on from the caller.
                unsafe { Self::chain::<V, pointwise::$Function, WIDE, RAGGED>(sums, saved, last) }
            };
        }
        match job.ending {
            Ending::None => {}
            Ending::Relu => {
                for sums in sums {
                    for sum in sums {
                        *sum = sum.relu();
                    }
                }
            }
            Ending::ReluSlope => chain!(Relu),
            Ending::TanhSlope => chain!(Tanh),
            Ending::SigmoidSlope => chain!(Sigmoid),
        }
    }

    /// Multiplies a tile by the slope of `F`, whose values were saved.
    #[inline(always)]
    unsafe fn chain<V: Vector, F: Pointwise, const WIDE: usize, const RAGGED: bool>(
        sums: &mut [[V; WIDE]; ROWS],
        (saved, pitch): (*const V::Element, usize),
        last: usize,
    ) {
        each_row(
            sums,
            #[inline(always)]
            |i, sums| {
                for (j, sum) in sums.iter_mut().enumerate() {
                    // SAFETY: the caller vouches for a saved value for each sum.
                    let y = unsafe {
                        Self::load::<V, WIDE, RAGGED>(saved.add(i * pitch + j * V::LANES), j, last)
                    };
                    *sum = sum.mul_or_zero(F::slope(y, y));
                }
            },
        );
    }

    /// Covers as many columns from `col` on as whole tiles of `WIDE` vectors can, but for `spared`.
    #[inline(always)]
    unsafe fn tiles<V: Vector, const WIDE: usize>(
        strip: &Strip<V::Element>,
        job: &Job<V::Element>,
        col: &mut usize,
        spared: usize,
    ) {
        while *col + WIDE * V::LANES + spared <= strip.cols {
            // SAFETY: the tile ends inside the strip.
            unsafe { Self::tile::<V, WIDE, false>(strip, job, *col, V::LANES) };
            *col += WIDE * V::LANES;
        }
    }
}

/// Writes a tile that has been stored as a matrix of the given shape.
#[inline(never)]
unsafe fn spill<T: Element>(
    strip: &Strip<T>,
    col: usize,
    sums: *const T,
    shape: [usize; 2],
    cols: usize,
) {
    for row in 0..shape[0] {
        // SAFETY: the caller vouches for the matrix and for its place in the strip.
        unsafe {
            strip.write_each(row, col, std::slice::from_raw_parts(sums.add(row * shape[1]), cols))
        };
    }
}

impl<T: Element, const ROWS: usize> Routine<T> for Broadcast<ROWS> {
    type Args = Job<T>;

    #[inline(always)]
    unsafe fn run<V: Vector<Element = T>>(job: &Job<T>) {
        // SAFETY: a job lives no longer than its strip.
        let shared = unsafe { &*job.strip };
        // No store can change a copy, so its arithmetic moves out of the loops.
        let (strip, job) = (&mut shared.clone(), &mut Job { ..*job });
        for _ in 0..strip.bands {
            let mut col = 0;
            // SAFETY: the tiles cover the columns of the strip and no more.
            unsafe {
                // Few rows need wide tiles to have enough independent sums in flight.
                if const { ROWS == 1 } {
                    Self::tiles::<V, 8>(strip, job, &mut col, 0);
                }
                // Tiles of two and three vectors are faster than one of four and a sliver.
                let has_sliver = V::ROOMY && ROWS > 2 && strip.cols.div_ceil(V::LANES) % 4 == 1;
                let spared = if has_sliver { V::LANES + 1 } else { 0 };
                if const { ROWS <= 2 || V::ROOMY } {
                    Self::tiles::<V, 4>(strip, job, &mut col, spared);
                }
                if const { !V::ROOMY } {
                    Self::tiles::<V, 2>(strip, job, &mut col, 0);
                }
                while col < strip.cols {
                    let left = strip.cols - col;
                    let cols = if left > 4 * V::LANES { 2 * V::LANES } else { left };
                    let last = (cols - 1) % V::LANES + 1;
                    match cols.div_ceil(V::LANES) {
                        1 => Self::tile::<V, 1, true>(strip, job, col, last),
                        3 if const { V::ROOMY } => Self::tile::<V, 3, true>(strip, job, col, last),
                        4 if const { V::ROOMY } => Self::tile::<V, 4, true>(strip, job, col, last),
                        _ => Self::tile::<V, 2, true>(strip, job, col, last),
                    }
                    col += cols;
                }
            }
            strip.advance(ROWS);
            job.saved.0 = job.saved.0.wrapping_add(ROWS * job.saved.1);
        }
        shared.ahead.0.set(strip.ahead.0.get());
    }
}

/// The most rows in a strip of the `Dot` form.
pub(super) const fn dot_rows(roomy: bool) -> usize {
    if roomy { 6 } else { 3 }
}

/// Vectors run along `k` in both operands, and each sum's lanes are added at the end.
/// A panel of `B` is one column.
struct Dot<const ROWS: usize>;

impl<const ROWS: usize> Dot<ROWS> {
    /// Computes `count ≤ WIDE` columns of each row.
    #[inline(always)]
    unsafe fn tile<V: Vector, const WIDE: usize>(
        strip: &Strip<V::Element>,
        col: usize,
        count: usize,
    ) {
        let Strip { a: (a, [a_row, _]), b: (b, [_, b_col]), runs, depth, .. } = *strip;
        // SAFETY: the caller vouches for these columns. Spare columns repeat the last real one.
        unsafe {
            let zero = V::splat(num_traits::zero());
            let mut sums = [[zero; 4]; ROWS];
            let (mut ahead, pace) = (strip.ahead.0.get(), strip.ahead.1);
            for run in 0..runs.2 {
                let a = a.wrapping_add(*runs.0.add(run));
                let mut columns = [b; WIDE];
                for (j, column) in columns.iter_mut().enumerate() {
                    *column = b.wrapping_add(*runs.1.add(run) + (col + j.min(count - 1)) * b_col);
                }
                macro_rules! accumulate {
                    ($k:expr, $load:ident $(, $lanes:expr)?) => {
                        let mut left = [zero; ROWS];
                        for (i, left) in left.iter_mut().enumerate() {
                            *left = V::$load(a.add(i * a_row + $k) $(, $lanes)?);
                        }
                        for (j, column) in columns.iter().enumerate() {
                            let right = V::$load(column.add($k) $(, $lanes)?);
                            for i in 0..ROWS {
                                sums[i][j] = left[i].mul_add(right, sums[i][j]);
                            }
                        }
                    };
                }
                let mut k = 0;
                while k + V::LANES <= depth {
                    accumulate!(k, load);
                    prefetch(ahead);
                    (k, ahead) = (k + V::LANES, ahead.wrapping_add(pace));
                }
                if k < depth {
                    accumulate!(k, load_first, depth - k);
                }
            }
            strip.ahead.0.set(ahead);

            let Strip { c: (c, [c_row, c_col]), d: (d, [d_row, d_col]), .. } = *strip;
            // A loop that also wrote would be too long to unroll, and keep the sums in memory.
            let mut totals = [[num_traits::zero(); 4]; ROWS];
            for (totals, sums) in totals.iter_mut().zip(sums) {
                *totals = V::lane_sums(sums);
            }
            if WIDE == 4 && c_col == 1 && d_col <= 1 {
                for (i, mut totals) in totals.into_iter().enumerate() {
                    if !d.is_null() {
                        let d = d.add(i * d_row + col * d_col);
                        let addends = if d_col == 0 { [*d; 4] } else { d.cast::<[_; 4]>().read() };
                        for j in 0..4 {
                            totals[j] += addends[j];
                        }
                    }
                    c.add(i * c_row + col).cast::<[V::Element; 4]>().write(totals);
                }
            } else {
                for (i, totals) in totals.iter().enumerate() {
                    strip.write_each(i, col, &totals[..count.min(WIDE)]);
                }
            }
        }
    }
}

impl<T: Element, const ROWS: usize> Routine<T> for Dot<ROWS> {
    type Args = Job<T>;

    #[inline(always)]
    unsafe fn run<V: Vector<Element = T>>(job: &Job<T>) {
        // SAFETY: a job lives no longer than its strip.
        let shared = unsafe { &*job.strip };
        // No store can change a copy, so its arithmetic moves out of the loops.
        let strip = &mut shared.clone();
        if const { ROWS > dot_rows(V::ROOMY) } {
            unreachable!("the sums would not fit in registers");
        }
        for _ in 0..strip.bands {
            let mut col = 0;
            // SAFETY: the tiles cover the columns of the strip and no more.
            unsafe {
                while col + 4 <= strip.cols {
                    Self::tile::<V, 4>(strip, col, 4);
                    col += 4;
                }
                while col < strip.cols {
                    Self::tile::<V, 2>(strip, col, (strip.cols - col).min(2));
                    col += 2;
                }
            }
            strip.advance(ROWS);
        }
        shared.ahead.0.set(strip.ahead.0.get());
    }
}
