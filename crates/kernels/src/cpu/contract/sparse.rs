//! Products whose left factor is about half zeros, as after a ReLU. Each row of it adds up the
//! rows of a small block of the right factor, and skips those that it would multiply by zero.

use super::scheme::Scheme;
use super::{A, B, C, Contract, D, chunks};
use crate::cpu::nest::Pointers;
use crate::simd::{self, Element, Routine, Vector, prefetch};

/// Vectors across a block of the right factor: as many sums as fit in registers.
pub(super) const WIDE: usize = 12;
/// The most rows in such a block. Which of them to add must fit in one word.
const DEEP: usize = 64;
/// Its size in bytes, which leaves a little of the first cache for the rest.
const BLOCK_BYTES: usize = 24 << 10;

/// Adds `a · b` to `sums`. All three are packed.
struct Sweep<T> {
    /// Rows of `WIDE` vectors.
    sums: *mut T,
    /// Rows of `DEEP` numbers, of which `depth` count.
    a: *const T,
    /// `depth` rows of `WIDE` vectors.
    b: *const T,
    rows: usize,
    depth: usize,
    /// Whether the sums start at zero.
    fresh: bool,
}

/// Computes the first `USED` vectors of each row.
struct SkipZeros<const USED: usize>;

impl<T: Element, const USED: usize> Routine<T> for SkipZeros<USED> {
    type Args = Sweep<T>;

    #[inline(always)]
    unsafe fn run<V: Vector<Element = T>>(&Sweep { sums, a, b, rows, depth, fresh }: &Sweep<T>) {
        let counted = u64::MAX >> (DEEP - depth);
        // SAFETY: all accesses are inside the three packed matrices, and `counted` keeps the rows
        // of `b` below `depth`.
        unsafe {
            let zero = V::splat(T::zero());
            for row in 0..rows {
                let (a, to) = (a.add(row * DEEP), sums.add(row * WIDE * V::LANES));
                let mut zeros = 0;
                for k in (0..DEEP).step_by(V::LANES) {
                    zeros |= V::bits(V::load(a.add(k)).eq(zero)) << k;
                }
                for line in (0..DEEP).step_by(64 / size_of::<T>()) {
                    prefetch(a.wrapping_add(2 * DEEP + line));
                }
                let mut sums = [zero; USED];
                if !fresh {
                    for (j, sum) in sums.iter_mut().enumerate() {
                        *sum = V::load(to.add(j * V::LANES));
                    }
                }
                let mut left = !zeros & counted;
                while left != 0 {
                    let k = left.trailing_zeros() as usize;
                    left &= left - 1;
                    let (factor, b) = (V::splat(*a.add(k)), b.add(k * WIDE * V::LANES));
                    for (j, sum) in sums.iter_mut().enumerate() {
                        *sum = factor.mul_add(V::load(b.add(j * V::LANES)), *sum);
                    }
                }
                for (j, sum) in sums.iter().enumerate() {
                    sum.store(to.add(j * V::LANES));
                }
            }
        }
    }
}

/// The rows of one block of the right factor.
fn block_depth<T>(panel: usize) -> usize {
    (BLOCK_BYTES / (panel * size_of::<T>())).min(DEEP)
}

/// The numbers of scratch memory for a block of `B`, the sums and a chunk of `A`.
pub(super) fn room<T>(&Scheme { panel, chunk_m, chunk_k, .. }: &Scheme) -> usize {
    (DEEP + chunk_m) * panel + chunk_m * chunk_k.div_ceil(block_depth::<T>(panel)) * DEEP
}

impl<T: Element> Contract<T> {
    /// Computes `rows` by `cols` of one product whose sum is one loop of at least one step.
    pub(super) unsafe fn sparse_product(
        &self,
        at: Pointers<T>,
        rows: usize,
        cols: usize,
        scratch: *mut T,
    ) {
        let Scheme { ref m, ref n, ref k, panel, chunk_m, chunk_k, .. } = self.scheme;
        let step = block_depth::<T>(panel);
        let [block, sums, packed] =
            [0, DEEP, DEEP + chunk_m].map(|rows| scratch.wrapping_add(rows * panel));
        let across = |operand: usize| [m.strides[operand], n.strides[operand]];
        for (rows, depth) in chunks(rows, chunk_m)
            .flat_map(|rows| chunks(k.len, chunk_k).map(move |depth| (rows.clone(), depth)))
        {
            let (at, rows) = (at.step(m, rows.start).step(k, depth.start), rows.len());
            // Each block of the sum, with where its part of `A` is packed.
            let blocks = || {
                chunks(depth.len(), step)
                    .zip((0..).map(|number| packed.wrapping_add(number * rows * DEEP)))
            };
            // SAFETY: the parts lie inside the caller's product, and `scratch` has `room` numbers.
            unsafe {
                for (part, a) in blocks() {
                    let from = at.step(k, part.start).0[A];
                    self.transfer(
                        a,
                        [DEEP, 1],
                        from,
                        [m.strides[A], k.strides[A]],
                        [rows, part.len()],
                    );
                }
                for cols in chunks(cols, panel) {
                    let (at, cols) = (at.step(n, cols.start), cols.len());
                    let start = if depth.start == 0 { D } else { C };
                    let mut fresh = at.0[start].is_null();
                    if !fresh {
                        self.transfer(sums, [panel, 1], at.0[start], across(start), [rows, cols]);
                    }
                    let sweep = match cols.div_ceil(simd::lanes::<T>()) {
                        ..=4 => <SkipZeros<4> as Routine<T>>::entry(),
                        5..=8 => <SkipZeros<8> as Routine<T>>::entry(),
                        _ => <SkipZeros<WIDE> as Routine<T>>::entry(),
                    };
                    for (part, a) in blocks() {
                        let from = at.step(k, part.start).0[B];
                        self.transfer(
                            block,
                            [panel, 1],
                            from,
                            [k.strides[B], n.strides[B]],
                            [part.len(), cols],
                        );
                        sweep(&Sweep { sums, a, b: block, rows, depth: part.len(), fresh });
                        fresh = false;
                    }
                    self.transfer(at.0[C], across(C), sums, [panel, 1], [rows, cols]);
                    if depth.end == k.len {
                        self.finish(at.0, rows, cols);
                    }
                }
            }
        }
    }
}
