//! Optimizer steps by a gradient that is a thin product. Each piece of it is made in the first
//! cache and used at once, so the whole of it is never written to memory.

use std::cell::Cell;
use std::ops::Range;

use super::chunks;
use super::tile::{self, Job, Strip};
use crate::cpu::copy::Matrix;

use crate::cpu::few_terms;
use crate::cpu::scratch::with_scratch;
use crate::cpu::update::Stepper;
use crate::simd::{self, Element, Entry, Routine, Vector};
use crate::threads;
use crate::update::{Product, Rule, Update};

/// The least rows and the most columns in a piece. Narrower ones have more rows.
const PIECE: [usize; 2] = [6, 512];

/// Adds a multiple of the outer product of two vectors to a matrix, from its last row.
struct AddOuter;

impl<T: Element> Routine<T> for AddOuter {
    type Args = (*mut T, T, *const [T], *const [T]);

    #[inline(always)]
    unsafe fn run<V: Vector<Element = T>>(&(matrix, scale, left, right): &Self::Args) {
        let (cols, right) = (right.len(), right.cast::<T>());
        let whole = cols - cols % V::LANES;
        // SAFETY: every access is to an element of one of the three.
        unsafe {
            for (row, &factor) in (*left).iter().enumerate().rev() {
                let (row, factor) = (matrix.add(row * cols), V::splat(scale * factor));
                for col in (0..whole).step_by(V::LANES) {
                    let sum = factor.mul_add(V::load(right.add(col)), V::load(row.add(col)));
                    sum.store(row.add(col));
                }
                if let (row, rest @ 1..) = (row.add(whole), cols - whole) {
                    let term = V::load_first(right.add(whole), rest);
                    factor.mul_add(term, V::load_first(row, rest)).store_first(row, rest);
                }
            }
        }
    }
}

#[inline(never)]
pub(in crate::cpu) fn apply<T: Element>(
    update: &Update,
    weights: &mut [T],
    gradient: Product<'_, T>,
    moments: &mut [&mut [T]],
) {
    let Product { left, right, terms } = gradient;
    let (rows, cols) = (left.len() / terms, right.len() / terms);
    assert!(
        rows.checked_mul(cols) == Some(weights.len()),
        "{} weights are not {rows} by {cols}",
        weights.len()
    );
    let stepper = Stepper::new(update, weights, moments);
    if rows * cols == 0 {
        return;
    }
    // It counts for what the forward product does, so that threads share both or neither.
    let cycles = rows * (6 + cols * size_of::<T>() * (terms + 2) / 96);
    // Plain descent is itself a product with an addend, but rows shorter than a vector would each
    // wait for the last to be stored.
    let is_wide = cols >= simd::lanes::<T>();
    let is_plain = is_wide && update.rule == Rule::Sgd && !update.decays();
    if !is_plain && terms <= few_terms::MOST && is_wide {
        // SAFETY: the lengths were checked.
        return unsafe { few_terms::apply(&stepper, gradient, cycles) };
    }
    let scale = T::of(if is_plain { -update.rate * update.gradient_scale } else { 1.0 });
    if is_plain && terms == 1 {
        // One term is too little to repay setting up tiles.
        // SAFETY: the lengths were checked, and each thread has rows of its own.
        return threads::split(rows, PIECE[0], cycles, |part| unsafe {
            let first = stepper.weights().add(part.start * cols);
            AddOuter::entry()(&(first, scale, &raw const left[part], right));
        });
    }
    // SAFETY: the lengths were checked, and each thread has rows of its own.
    threads::split(rows, PIECE[0], cycles, |part| unsafe {
        with_factors(gradient, part.clone(), scale, |factors| match is_plain {
            true => factors.add_to_weights(&stepper, part.clone()),
            false => factors.step_by_pieces(&stepper, part.clone()),
        });
    });
}

/// Copies of a thread's factors, in which each term starts on a cache line.
struct Factors<T> {
    left: Matrix<T>,
    right: Matrix<T>,
    terms: usize,
    cols: usize,
    strips: [Entry<Job<T>>; 6],
}

/// Calls `work` with the factors of some rows, the left ones times `scale`. Taken all at once, they
/// stream in from whichever core made them.
fn with_factors<T: Element>(
    Product { left, right, terms }: Product<'_, T>,
    part: Range<usize>,
    scale: T,
    work: impl FnOnce(&Factors<T>),
) {
    let (rows, cols) = (left.len() / terms, right.len() / terms);
    // An odd number of cache lines keeps the terms out of each other's way.
    let [left_pitch, right_pitch] = [part.len(), cols].map(|len| (len.div_ceil(16) | 1) * 16);
    with_scratch(terms * (left_pitch + right_pitch), |start: *mut T| {
        // SAFETY: the scratch has that many numbers.
        let copies =
            unsafe { std::slice::from_raw_parts_mut(start, terms * (left_pitch + right_pitch)) };
        let (lefts, rights) = copies.split_at_mut(terms * left_pitch);
        for (copy, left) in lefts.chunks_exact_mut(left_pitch).zip(left.chunks_exact(rows)) {
            copy.iter_mut().zip(&left[part.clone()]).for_each(|(to, &factor)| *to = scale * factor);
        }
        for (copy, right) in rights.chunks_exact_mut(right_pitch).zip(right.chunks_exact(cols)) {
            copy[..cols].copy_from_slice(right);
        }
        work(&Factors {
            left: (lefts.as_mut_ptr().wrapping_sub(part.start), [1, left_pitch]),
            right: (rights.as_mut_ptr(), [right_pitch, 2 * simd::lanes::<T>()]),
            terms,
            cols,
            strips: tile::broadcast_strips(),
        });
    });
}

/// `part` in strips of at most `height` rows. The last come first, as the forward pass left those
/// in cache.
fn from_last(part: Range<usize>, height: usize) -> impl Iterator<Item = Range<usize>> {
    chunks(part.len(), height).map(move |it| part.end - it.end..part.end - it.start)
}

impl<T: Element> Factors<T> {
    /// Writes some rows and columns of the product, plus `d`, to `c`.
    ///
    /// # Safety
    /// The rows are among those that were copied, and `c` and `d` have room for them.
    #[inline(always)]
    unsafe fn multiply(&self, c: Matrix<T>, d: Matrix<T>, rows: Range<usize>, cols: Range<usize>) {
        let (b, start) = (self.right.0.wrapping_add(cols.start), 0);
        let mut strip = Strip {
            c,
            d,
            a: (self.left.0.wrapping_add(rows.start), self.left.1),
            b: (b, self.right.1),
            bands: 1,
            cols: cols.len(),
            depth: self.terms,
            runs: (&start, &start, 1),
            ahead: (Cell::new(b.cast()), 0),
        };
        // SAFETY: passed on from the caller.
        unsafe { strip.sweep(&self.strips, rows.len()) }
    }

    /// # Safety
    /// These are the factors of `part`, which is this thread's rows of the weights.
    unsafe fn add_to_weights(&self, stepper: &Stepper<'_, T>, part: Range<usize>) {
        for rows in from_last(part, 8 * PIECE[0]) {
            let weights = (stepper.weights().wrapping_add(rows.start * self.cols), [self.cols, 1]);
            // SAFETY: passed on from the caller.
            unsafe { self.multiply(weights, weights, rows, 0..self.cols) };
        }
    }

    /// # Safety
    /// As above.
    unsafe fn step_by_pieces(&self, stepper: &Stepper<'_, T>, part: Range<usize>) {
        let width = self.cols.min(PIECE[1]);
        let (height, nothing) = (PIECE[0] * (PIECE[1] / width), (std::ptr::null_mut(), [0, 0]));
        with_scratch(height * width, |piece: *mut T| {
            for rows in from_last(part, height) {
                for cols in chunks(self.cols, width) {
                    // Whole rows run on from one to the next.
                    let (runs, len) = match cols.len() == self.cols {
                        true => (1, rows.len() * self.cols),
                        false => (rows.len(), cols.len()),
                    };
                    // SAFETY: passed on from the caller. The scratch holds a piece.
                    unsafe {
                        self.multiply(
                            (piece, [cols.len(), 1]),
                            nothing,
                            rows.clone(),
                            cols.clone(),
                        );
                        for run in 0..runs {
                            let first = (rows.start + run) * self.cols + cols.start;
                            stepper.step(first, piece.add(run * len).cast_const(), len);
                        }
                    }
                }
            }
        });
    }
}
