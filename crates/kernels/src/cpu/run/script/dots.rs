//! The dot products of a short vector with a few rows.

use crate::simd::{Vector, sum_each};

pub(super) struct Dots<V: Vector> {
    pub a: *const V::Element,
    /// The last two vectors of `a`. Lanes that lie outside it hold anything.
    pub ends: [V; 2],
    pub b: *const V::Element,
    pub depth: usize,
    pub pitch: usize,
}

impl<V: Vector> Dots<V> {
    /// # Safety
    /// `a` and each of `1..=LANES` rows have `depth` numbers, which is at least one.
    #[inline(always)]
    pub unsafe fn of_rows(mut self, rows: usize) -> V {
        let last = self.ends[1];
        self.ends[1] = last.zero_where(!last.first_lanes((self.depth - 1) % V::LANES + 1));
        sum_each(
            last.constant(0.0),
            rows,
            // SAFETY: passed on from the caller.
            #[inline(always)]
            |first| unsafe { self.four(self.b.add(first * self.pitch), rows - first) },
        )
    }

    /// The products with the first four of `rows` rows from `b`, lane by lane. Spare ones repeat others.
    #[inline(always)]
    unsafe fn four(&self, b: *const V::Element, rows: usize) -> [V; 4] {
        let Self { a, ends, depth, pitch, .. } = *self;
        let last = (depth - 1) / V::LANES * V::LANES;
        // SAFETY: passed on from the caller.
        unsafe {
            let starts = match rows {
                4.. => [b, b.add(pitch), b.add(2 * pitch), b.add(3 * pitch)],
                _ => [b, b.add(rows / 2 * pitch), b.add((rows - 1) * pitch), b],
            };
            let (mut sums, mut k) = ([V::splat(num_traits::zero()); 4], 0);
            while k < last {
                let left = if k + V::LANES == last { ends[0] } else { V::load(a.add(k)) };
                for (sum, start) in sums.iter_mut().zip(starts) {
                    *sum = left.mul_add(V::load(start.add(k)), *sum);
                }
                k += V::LANES;
            }
            for (sum, start) in sums.iter_mut().zip(starts) {
                *sum = ends[1].mul_add(V::load_first(start.add(last), depth - last), *sum);
            }
            sums
        }
    }
}
