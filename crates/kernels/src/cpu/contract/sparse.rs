//! Products whose left factor is about half zeros, as after a ReLU. Each row of it adds up the
//! rows of a small block of the right factor, and skips those that it would multiply by zero.

use super::lines::Lines;
use super::scheme::{Scheme, even_chunk};
use super::{A, B, C, Contract, D, chunks};
use crate::cpu::nest::Pointers;
use crate::cpu::scratch::with_scratch;
use crate::simd::{self, Element, Entry, Routine, Vector, prefetch};

/// The most vectors across a block of the right factor: as many sums as fit in registers.
pub(super) const WIDE: usize = 13;
/// The most rows in such a block. Which of them to add must fit in one word.
const DEEP: usize = 64;
/// Its most bytes, which must stay in the first cache.
const BLOCK_BYTES: usize = 32 << 10;

/// A packed block of the left factor.
#[derive(Clone, Copy)]
struct Left<T> {
    /// Rows of `pitch` numbers, of which `depth` count.
    numbers: *mut T,
    /// For each row, a bit for each number that is not zero.
    marks: *mut u64,
    rows: usize,
    pitch: usize,
    depth: usize,
}

/// Fills in the marks. With those at hand, a sweep knows where each row ends long before its
/// arithmetic gets there, which hides the mispredicted branch.
struct Mark;

impl<T: Element> Routine<T> for Mark {
    type Args = Left<T>;

    #[inline(always)]
    unsafe fn run<V: Vector<Element = T>>(&Left { numbers, marks, rows, pitch, depth }: &Left<T>) {
        // SAFETY: the caller vouches for the block, whose pitch is a whole number of vectors.
        unsafe {
            for row in 0..rows {
                let mut zeros = 0;
                for k in (0..depth).step_by(V::LANES) {
                    zeros |=
                        V::bits(V::load(numbers.add(row * pitch + k)).eq(V::splat(T::zero()))) << k;
                }
                *marks.add(row) = !zeros & (u64::MAX >> (DEEP - depth));
            }
        }
    }
}

/// Computes `a · b + from`. All but `a` have rows of as many vectors as the routine takes.
struct Sweep<T> {
    a: Left<T>,
    b: *const T,
    /// Each with its pitch. `from` is null if there is nothing to add.
    from: (*mut T, usize),
    to: (*mut T, usize),
    next_block: Lines,
}

struct SkipZeros<const VECTORS: usize>;

impl<T: Element, const VECTORS: usize> Routine<T> for SkipZeros<VECTORS> {
    type Args = Sweep<T>;

    #[inline(always)]
    unsafe fn run<V: Vector<Element = T>>(sweep: &Sweep<T>) {
        let Sweep { a, b, from, to, mut next_block } = *sweep;
        let lines_each = next_block.count.div_ceil(a.rows).min(8);
        // SAFETY: all accesses are inside the three packed matrices, as only rows of `b` are marked.
        unsafe {
            for row in 0..a.rows {
                let (factors, to) = (a.numbers.add(row * a.pitch), to.0.add(row * to.1));
                (0..lines_each).for_each(|_| next_block.ask_for_next());
                for line in (0..a.pitch).step_by(64 / size_of::<T>()) {
                    prefetch(factors.wrapping_add(2 * a.pitch + line));
                }
                let mut sums = [V::splat(T::zero()); VECTORS];
                if !from.0.is_null() {
                    for (j, sum) in sums.iter_mut().enumerate() {
                        *sum = V::load(from.0.add(row * from.1 + j * V::LANES));
                    }
                }
                let mut left = *a.marks.add(row);
                while left != 0 {
                    let k = left.trailing_zeros() as usize;
                    left &= left - 1;
                    let (factor, b) = (V::splat(*factors.add(k)), b.add(k * VECTORS * V::LANES));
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

/// The narrowest routine that takes `cols` columns, and its width.
fn sweep_for<T: Element>(cols: usize) -> (Entry<Sweep<T>>, usize) {
    let lanes = simd::lanes::<T>();
    macro_rules! first_of {
        ($($vectors:tt)*) => {$(
            if cols <= $vectors * lanes {
                return (<SkipZeros<$vectors> as Routine<T>>::entry(), $vectors * lanes);
            }
        )*};
    }
    first_of!(4 8 10 11 12 WIDE);
    unreachable!("a panel has at most {WIDE} vectors")
}

/// The numbers of scratch memory for a block of `B`, the sums and a chunk of `A`. Padding at most
/// doubles the last.
pub(super) fn room(&Scheme { panel, chunk_m, chunk_k, .. }: &Scheme) -> usize {
    (DEEP + chunk_m) * panel + chunk_m * (2 * chunk_k + DEEP)
}

/// A chunk of the left factor, packed as one block after another.
struct Blocks<T> {
    first: Left<T>,
    /// The steps of the sum in them all.
    depth: usize,
}

impl<T: Copy> Blocks<T> {
    /// Each block, with its first step of the sum.
    fn iter(&self) -> impl Iterator<Item = (usize, Left<T>)> {
        let Left { numbers, marks, rows, pitch, depth } = self.first;
        chunks(self.depth, depth).enumerate().map(move |(number, part)| {
            let numbers = numbers.wrapping_add(number * rows * pitch);
            let marks = marks.wrapping_add(number * rows);
            (part.start, Left { numbers, marks, rows, pitch, depth: part.len() })
        })
    }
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
        // Each sum takes its terms in order, so its bits do not depend on these two.
        let width = even_chunk(cols, panel, simd::lanes::<T>());
        let step = (BLOCK_BYTES / (width * size_of::<T>())).min(DEEP) / 8 * 8;
        let (numbers, pitch) =
            (scratch.wrapping_add((DEEP + chunk_m) * panel), step.next_multiple_of(16));
        for (rows, depth) in chunks(rows, chunk_m)
            .flat_map(|rows| chunks(k.len, chunk_k).map(move |depth| (rows.clone(), depth)))
        {
            let (at, rows) = (at.step(m, rows.start).step(k, depth.start), rows.len());
            // SAFETY: the parts lie inside the caller's product, `scratch` has `room` numbers, and
            // there is a mark for each row of each block.
            with_scratch(rows * depth.len().div_ceil(step), |marks| unsafe {
                let first = Left { numbers, marks, rows, pitch, depth: step };
                let blocks = Blocks { first, depth: depth.len() };
                for (first, a) in blocks.iter() {
                    let (from, strides) = (at.step(k, first).0[A], [m.strides[A], k.strides[A]]);
                    self.transfer(a.numbers, [pitch, 1], from, strides, [rows, a.depth]);
                    <Mark as Routine<T>>::entry()(&a);
                }
                for cols in chunks(cols, width) {
                    let (at, addend) =
                        (at.step(n, cols.start), if depth.start == 0 { D } else { C });
                    self.add_panel(at, cols.len(), &blocks, addend, scratch);
                    if depth.end == k.len {
                        self.finish(at.0, rows, cols.len());
                    }
                }
            });
        }
    }

    /// Makes `cols` columns of the result from `blocks` and operand `addend`. `scratch` has room
    /// for a block of `B` and then the sums.
    unsafe fn add_panel(
        &self,
        at: Pointers<T>,
        cols: usize,
        blocks: &Blocks<T>,
        addend: usize,
        scratch: *mut T,
    ) {
        let Scheme { ref m, ref n, ref k, panel, .. } = self.scheme;
        let ((sweep, width), shape) = (sweep_for::<T>(cols), [blocks.first.rows, cols]);
        let (block, sums) = (scratch, scratch.wrapping_add(DEEP * panel));
        let across = |operand: usize| [m.strides[operand], n.strides[operand]];
        // An operand is used where it lies if its rows fill the vectors.
        let in_place = |operand: usize| {
            (cols == width && n.strides[operand] == 1)
                .then_some((at.0[operand], m.strides[operand]))
        };
        // SAFETY: the caller vouches for the panel and for the room.
        unsafe {
            let mut from = match in_place(addend) {
                _ if at.0[addend].is_null() => (std::ptr::null_mut(), 0),
                Some(from) => from,
                None => {
                    self.transfer(sums, [width, 1], at.0[addend], across(addend), shape);
                    (sums, width)
                }
            };
            for (first, a) in blocks.iter() {
                let strides = [k.strides[B], n.strides[B]];
                self.transfer(block, [width, 1], at.step(k, first).0[B], strides, [a.depth, cols]);
                let is_last = first + a.depth == blocks.depth;
                let next = if is_last { at.step(n, cols) } else { at.step(k, first + a.depth) };
                let next_block = Lines::of((next.0[B], strides), [blocks.first.depth, cols]);
                let to = in_place(C).filter(|_| is_last).unwrap_or((sums, width));
                sweep(&Sweep { a, b: block, from, to, next_block });
                from = to;
            }
            if in_place(C).is_none() {
                self.transfer(at.0[C], across(C), sums, [width, 1], shape);
            }
        }
    }
}
