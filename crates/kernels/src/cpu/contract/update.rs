//! Optimizer steps by a gradient that is a thin product. Each piece of it is made in the first
//! cache and used at once, so the whole of it is never written to memory.

use std::cell::Cell;

use super::chunks;
use super::tile::{self, Strip};

use crate::cpu::few_terms;
use crate::cpu::scratch::with_scratch;
use crate::cpu::update::Stepper;
use crate::simd::{Element, Routine, Vector};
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
    // It counts for what the forward product does, so that threads share both or neither.
    let cycles = rows * (6 + cols * size_of::<T>() * (terms + 2) / 96);
    // Plain descent is itself a product with an addend, but rows shorter than a vector would each
    // wait for the last to be stored.
    let is_wide = cols >= crate::simd::lanes::<T>();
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
    let strips = tile::broadcast_strips::<T>();
    let width = cols.clamp(1, PIECE[1]);
    let height = PIECE[0] * (PIECE[1] / width);
    threads::split(rows, PIECE[0], cycles, |part| {
        // An odd number of cache lines keeps the terms out of each other's way.
        let pitch = part.len().next_multiple_of(32) + 16;
        with_scratch(terms * pitch + height * width, |factors: *mut T| {
            let (piece, start) = (factors.wrapping_add(terms * pitch), 0);
            // Taken all at once, they stream in from whichever core made them.
            for (term, left) in left.chunks_exact(rows).enumerate() {
                for (i, &factor) in left[part.clone()].iter().enumerate() {
                    // SAFETY: the scratch starts with `pitch` numbers for each term.
                    unsafe { factors.add(term * pitch + i).write(scale * factor) };
                }
            }
            // The last rows are the ones that the forward pass left in cache.
            for strip in chunks(part.len(), height) {
                let row = part.end - strip.end;
                // SAFETY: the lengths were checked, each thread has rows of its own, and the
                // scratch ends with room for a piece.
                unsafe {
                    for span in chunks(cols, if is_plain { cols } else { width }) {
                        let (first, b) =
                            (row * cols + span.start, right.as_ptr().add(span.start).cast_mut());
                        let in_place = (stepper.weights().add(first), [cols, 1]);
                        let (c, d) = match is_plain {
                            true => (in_place, in_place),
                            false => ((piece, [span.len(), 1]), (std::ptr::null_mut(), [0, 0])),
                        };
                        Strip {
                            c,
                            d,
                            a: (factors.add(row - part.start), [1, pitch]),
                            b: (b, [cols, 2 * crate::simd::lanes::<T>()]),
                            bands: 1,
                            cols: span.len(),
                            depth: terms,
                            runs: (&start, &start, 1),
                            ahead: (Cell::new(b.cast()), 0),
                        }
                        .sweep(&strips, strip.len());
                        if is_plain {
                            continue;
                        }
                        if span.len() == cols {
                            stepper.step(first, piece.cast_const(), strip.len() * cols);
                        } else {
                            (0..strip.len()).for_each(|i| {
                                stepper.step(
                                    first + i * cols,
                                    piece.add(i * span.len()).cast_const(),
                                    span.len(),
                                )
                            });
                        }
                    }
                }
            }
        });
    });
}
