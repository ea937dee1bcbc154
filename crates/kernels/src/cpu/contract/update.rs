//! Optimizer steps by a gradient that is a thin product. Each piece of it is made in the first
//! cache and used at once, so the whole of it is never written to memory.

use std::cell::Cell;

use super::chunks;
use super::tile::{self, Strip};
use crate::cpu::copy::Matrix;
use crate::cpu::few_terms;
use crate::cpu::scratch::with_scratch;
use crate::cpu::update::Stepper;
use crate::simd::{Element, Routine, Vector};
use crate::threads;
use crate::update::{Product, Rule, Update};

/// The least rows and the most columns in a piece. Narrower ones have more rows.
const PIECE: [usize; 2] = [6, 512];

/// Adds the outer product of `a` and `b` to `c`.
struct OuterProduct<T> {
    c: Matrix<T>,

    a: *const T,
    b: *const T,
    shape: [usize; 2],
}

struct Outer;

impl<T: Element> Routine<T> for Outer {
    type Args = OuterProduct<T>;

    #[inline(always)]
    unsafe fn run<V: Vector<Element = T>>(product: &OuterProduct<T>) {
        let OuterProduct { c: (c, [pitch, _]), a, b, shape: [rows, cols] } = *product;
        // SAFETY: every access is to an element of one of the three.
        unsafe {
            let whole = cols - cols % V::LANES;
            for row in (0..rows).rev() {
                let (c, a) = (c.add(row * pitch), V::splat(*a.add(row)));
                for col in (0..whole).step_by(V::LANES) {
                    a.mul_add(V::load(b.add(col)), V::load(c.add(col))).store(c.add(col));
                }
                if let (c, rest @ 1..) = (c.add(whole), cols - whole) {
                    let addend = V::load_first(c, rest);
                    a.mul_add(V::load_first(b.add(whole), rest), addend).store_first(c, rest);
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
    state: &mut [T],
) {
    let Product { left, right, terms } = gradient;
    let (rows, cols) = (left.len() / terms, right.len() / terms);
    assert!(
        rows.checked_mul(cols) == Some(weights.len()),
        "{} weights are not {rows} by {cols}",
        weights.len()
    );
    let (stepper, strips) = (Stepper::new(update, weights, state), tile::broadcast_strips::<T>());
    // Plain descent is itself a product with an addend.
    let is_plain = update.rule == Rule::Sgd && update.l2 == 0.0 && update.decoupled_decay == 0.0;
    if !is_plain && terms <= few_terms::MOST && cols >= crate::simd::lanes::<T>() {
        // SAFETY: the lengths were checked.
        return unsafe { few_terms::apply(&stepper, gradient) };
    }
    let scale = T::of(if is_plain { -update.rate * update.gradient_scale } else { 1.0 });
    let outer = <Outer as Routine<T>>::entry();
    let width = cols.clamp(1, PIECE[1]);
    let height = PIECE[0] * (PIECE[1] / width);
    threads::split(rows, PIECE[0], stepper.cycles() + rows * cols * terms / 16, |part| {
        with_scratch(height * (width + terms), |piece: *mut T| {
            let (factors, start) = (piece.wrapping_add(height * width), 0);
            // The last rows are the ones that the forward pass left in cache.
            for strip in chunks(part.len(), height) {
                let row = part.end - strip.end;
                // SAFETY: the lengths were checked, each thread has rows of its own, and the
                // scratch holds a piece and then `height` numbers for each term.
                unsafe {
                    for term in 0..terms {
                        for (i, &factor) in
                            left[term * rows + row..][..strip.len()].iter().enumerate()
                        {
                            *factors.add(term * height + i) = scale * factor;
                        }
                    }
                    for span in chunks(cols, if is_plain { cols } else { width }) {
                        let (first, b) =
                            (row * cols + span.start, right.as_ptr().add(span.start).cast_mut());
                        let in_place = (stepper.weights().add(first), [cols, 1]);
                        let (c, d) = match is_plain {
                            true => (in_place, in_place),
                            false => ((piece, [span.len(), 1]), (std::ptr::null_mut(), [0, 0])),
                        };
                        if is_plain && terms == 1 {
                            // One term is too little to repay setting up tiles.
                            let shape = [strip.len(), span.len()];
                            outer(&OuterProduct { c, a: factors, b, shape });
                        } else {
                            Strip {
                                c,
                                d,
                                a: (factors, [1, height]),
                                b: (b, [cols, 2 * crate::simd::lanes::<T>()]),
                                bands: 1,
                                cols: span.len(),
                                depth: terms,
                                runs: (&start, &start, 1),
                                ahead: (Cell::new(b.cast()), 0),
                            }
                            .sweep(&strips, strip.len());
                        }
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
