//! Tiles whose vectors run along the result.

use super::{Ending, Job, Strip, each_row};
use crate::cpu::expression::{Branchless, Expression, ReluChain};
use crate::math::pointwise;
use crate::simd::{Element, Routine, Vector, prefetch};

/// Vectors run along the columns of `B`, and each number of `A` is broadcast.
/// A panel of `B` is two vectors wide.
pub(super) struct Broadcast<const ROWS: usize>;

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
                    (a, b) = (opaque(a.wrapping_add(a_step)), b.wrapping_add(b_step));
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
            if const { V::LANES > V::CELL } {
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
            ($Chain:ty) => {
                // SAFETY: passed on from the caller.
                unsafe { Self::chain::<V, $Chain, WIDE, RAGGED>(sums, saved, last) }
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
            Ending::ReluSlope => chain!(ReluChain),
            Ending::TanhSlope => chain!(Branchless<pointwise::Tanh>),
            Ending::SigmoidSlope => chain!(Branchless<pointwise::Sigmoid>),
        }
    }

    /// Multiplies a tile by the slope of a function whose values were saved.
    #[inline(always)]
    unsafe fn chain<V: Vector, E: Expression, const WIDE: usize, const RAGGED: bool>(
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
                    *sum = E::evaluate([*sum, y, y]);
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

/// The same pointer, of which the compiler then knows nothing. Otherwise it would give each row of
/// a tile a running pointer, and their additions would hold up the multipliers.
#[inline(always)]
fn opaque<T>(pointer: *mut T) -> *mut T {
    #[cfg(target_arch = "x86_64")]
    let mut pointer = pointer;
    #[cfg(target_arch = "x86_64")]
    // SAFETY: there is no instruction.
    unsafe {
        std::arch::asm!("/* {} */", inout(reg) pointer, options(pure, readonly, nostack, preserves_flags));
    }
    pointer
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
