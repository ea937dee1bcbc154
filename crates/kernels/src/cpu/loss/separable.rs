//! Losses that treat each prediction alone.

use std::marker::PhantomData;

use super::{Piece, RUN};
use crate::cpu::copy::{CopyMatrix, Transfer};
use crate::cpu::nest::Pointers;
use crate::simd::{self, Element, Routine, Vector, falling_exp};

/// A loss that is a sum over single predictions.
pub(super) trait Separable {
    /// A prediction that costs nothing against a target of zero.
    const PERFECT: f64;

    /// Takes a vector of losses into `sums`, which start at zero, and returns its slopes.
    fn take<V: Vector>(sums: &mut [V; 2], x: V, target: V) -> V;
    fn total<V: Vector>(sums: [V; 2]) -> V;
}

pub(super) struct Squared;

impl Separable for Squared {
    const PERFECT: f64 = 0.0;

    #[inline(always)]
    fn take<V: Vector>(sums: &mut [V; 2], x: V, target: V) -> V {
        let error = x - target;
        // The sums take turns, so that neither waits for its last term.
        *sums = [sums[1], error.mul_add(error, sums[0])];
        error
    }

    #[inline(always)]
    fn total<V: Vector>([even, odd]: [V; 2]) -> V {
        even + odd
    }
}

/// Each loss is `relu(x) - x · target + ln(1 + e^-|x|)`. The logarithms' arguments are multiplied
/// up instead, and kept less one so that tiny losses keep their digits.
pub(super) struct Logistic;

impl Separable for Logistic {
    const PERFECT: f64 = -1e4;

    #[inline(always)]
    fn take<V: Vector>([straight, product]: &mut [V; 2], x: V, target: V) -> V {
        let (decay, one) = (falling_exp(-x.abs()), x.constant(1.0));
        *straight = *straight + (-x).mul_add(target, x.relu());
        *product = product.mul_add(one + decay, decay);
        V::select(x.lt(x.constant(0.0)), decay, one) / (one + decay) - target
    }

    #[inline(always)]
    fn total<V: Vector>([straight, product]: [V; 2]) -> V {
        straight + product.ln_1p()
    }
}

/// Goes down each column of a piece. Operands that all lie row by row count as one column.
pub(super) struct EachNumber<L>(PhantomData<L>);

impl<T: Element, L: Separable> Routine<T> for EachNumber<L> {
    type Args = Piece<T>;

    #[inline(always)]
    unsafe fn run<V: Vector<Element = T>>(piece: &Piece<T>) {
        let Piece { at: Pointers([slopes, out, x, mut targets, _]), rows, cols, band, .. } = *piece;
        let [slope_pitch, pitch] = piece.pitches;
        // SAFETY: every access is to a column of an operand, or to the total. With several
        // columns, the band has room for all the targets.
        unsafe {
            if cols > 1 {
                let (to, from) = ((band, [rows, 1]), (targets, [1, cols]));
                CopyMatrix::entry()(&Transfer { to, from, shape: [cols, rows] });
                targets = band;
            }
            let (mut total, scale) = (V::splat(T::zero()), V::splat(piece.scale));
            for col in 0..cols {
                let at =
                    [slopes.add(col * slope_pitch), x.add(col * pitch), targets.add(col * rows)];
                total = total + Self::column(at, rows, scale);
            }
            *out = total.lane_sum();
        }
    }
}

impl<L: Separable> EachNumber<L> {
    /// Writes `len` slopes, and returns their losses as a sum in each lane.
    #[inline(always)]
    unsafe fn column<V: Vector>(
        [slopes, x, targets]: [*mut V::Element; 3],
        len: usize,
        scale: V,
    ) -> V {
        let zero = scale.constant(0.0);
        let (mut total, mut i) = (zero, 0);
        // SAFETY: the caller vouches for `len` numbers of each operand.
        unsafe {
            while i < len {
                let (mut sums, end) = ([zero; 2], len.min(i + RUN * V::LANES));
                while i + V::LANES <= end {
                    let slope = L::take(&mut sums, V::load(x.add(i)), V::load(targets.add(i)));
                    (slope * scale).store(slopes.add(i));
                    i += V::LANES;
                }
                if let count @ 1.. = end - i {
                    let x = simd::load_over(zero.constant(L::PERFECT), x.add(i), count);
                    let slope = L::take(&mut sums, x, V::load_first(targets.add(i), count));
                    (slope * scale).store_first(slopes.add(i), count);
                }
                (total, i) = (total + L::total(sums), end);
            }
        }
        total
    }
}
