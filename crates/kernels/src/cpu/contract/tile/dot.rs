//! Tiles whose vectors run along the sum.

use super::{Job, Strip, dot_rows};
use crate::simd::{Element, Routine, Vector, prefetch};

/// Vectors run along `k` in both operands, and each sum's lanes are added at the end.
/// A panel of `B` is one column.
pub(super) struct Dot<const ROWS: usize>;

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
