//! Losses that treat each prediction alone.

use std::marker::PhantomData;

use super::{Piece, RUN};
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

pub(super) struct EachNumber<L>(PhantomData<L>);

impl<T: Element, L: Separable> Routine<T> for EachNumber<L> {
    type Args = Piece<T>;

    #[inline(always)]
    unsafe fn run<V: Vector<Element = T>>(piece: &Piece<T>) {
        let (Pointers([slopes, out, x, targets, _]), len) = (piece.at, piece.rows * piece.cols);
        // SAFETY: every access is to one of the `len` numbers of an operand, or to the total.
        unsafe {
            let (zero, scale) = (V::splat(T::zero()), V::splat(piece.scale));
            let (mut total, mut i) = (zero, 0);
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
            *out = total.lane_sum();
        }
    }
}
