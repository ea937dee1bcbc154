//! Optimizer steps by a sum of very few outer products. Each vector of that is made as it is
//! needed, while the processor waits for the optimizer's roots and divisions.

use super::scratch::with_scratch;
use super::update::{Source, Stepper};
use crate::simd::{Element, MAX_LANES, Vector, prefetch};
use crate::threads;
use crate::update::Product;

/// With more terms than this, register tiles are quicker.
pub(super) const MOST: usize = 3;

/// # Safety
/// The product is of the weights' shape, and its rows are no shorter than a vector.
pub(super) unsafe fn apply<T: Element>(
    stepper: &Stepper<'_, T>,
    product: Product<'_, T>,
    cycles: usize,
) {
    let Product { left, right, terms } = product;
    let (rows, cols) = (left.len() / terms, right.len() / terms);
    let pitch = cols + MAX_LANES;
    threads::split(rows * cols, MAX_LANES, cycles, |part| {
        with_scratch(terms * pitch + MAX_LANES, |padded: *mut T| {
            // SAFETY: the scratch holds each row of `right` between zeros, and the parts are disjoint.
            unsafe {
                padded.write_bytes(0, MAX_LANES);
                let padded = padded.add(MAX_LANES);
                for (term, row) in right.chunks_exact(cols).enumerate() {
                    padded.add(term * pitch).copy_from_nonoverlapping(row.as_ptr(), cols);
                    padded.add(term * pitch + cols).write_bytes(0, MAX_LANES);
                }
                let (row, col) = (part.start / cols, part.start % cols);
                for term in left.chunks_exact(rows).filter(|_| part.len() < rows * cols) {
                    term[row..part.end.div_ceil(cols)]
                        .chunks(64 / size_of::<T>())
                        .for_each(|line| prefetch(line.as_ptr()));
                }
                let cursor =
                    Cursor { left: left.as_ptr(), right: padded, terms, rows, cols, row, col };
                stepper.step(part.start, cursor, part.len());
            }
        });
    });
}

/// A place in the product. It runs on from row to row, which keeps the weights' vectors whole.
#[derive(Clone, Copy)]
struct Cursor<T> {
    left: *const T,
    /// With a vector of zeros before and after each row.
    right: *const T,
    terms: usize,
    rows: usize,
    cols: usize,
    row: usize,
    col: usize,
}

impl<T: Element> Cursor<T> {
    /// Adds a vector of the current row, from `offset` in it, to `sum`.
    #[inline(always)]
    unsafe fn add_to<V: Vector<Element = T>>(&self, mut sum: V, offset: isize) -> V {
        // SAFETY: the caller vouches for the row, and the vector ends inside the zeros.
        unsafe {
            let (left, right) = (self.left.add(self.row), self.right.offset(offset));
            for term in 0..MOST {
                let row = V::load(right.add(term * (self.cols + MAX_LANES)));
                sum = V::splat(*left.add(term * self.rows)).mul_add(row, sum);
                if term + 1 == self.terms {
                    break;
                }
            }
            sum
        }
    }
}

impl<T: Element> Source<T> for Cursor<T> {
    #[inline(always)]
    unsafe fn next<V: Vector<Element = T>>(&mut self, _: Option<usize>) -> V {
        // SAFETY: there are weights left, so the cursor is inside the product.
        unsafe {
            let sum = self.add_to(V::splat(T::zero()), self.col as isize);
            self.col += V::LANES;
            if self.col < self.cols {
                return sum;
            }
            (self.row, self.col) = (self.row + 1, self.col - self.cols);
            match self.row < self.rows {
                true => self.add_to(sum, self.col as isize - V::LANES as isize),
                false => sum,
            }
        }
    }
}
