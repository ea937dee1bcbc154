//! The softmax cross-entropy against a label for each row.

use super::{Piece, RUN};
use crate::cpu::index::checked_position;
use crate::cpu::nest::Pointers;
use crate::simd::{self, Element, MAX_LANES, Routine, Vector, falling_exp};

/// About this many numbers stay in the first cache between the passes of a softmax.
const BAND: usize = 2 << 10;

/// Replaces each `x` of a row of whole vectors by `e^(x - largest)`, and adds up those vectors.
#[inline(always)]
unsafe fn raise<V: Vector>(row: *mut V::Element, len: usize, largest: V) -> V {
    let (mut total, mut i) = (largest.constant(0.0), 0);
    while i < len {
        let (mut sum, end) = (largest.constant(0.0), len.min(i + RUN * V::LANES));
        while i < end {
            // SAFETY: the caller vouches for the row.
            unsafe {
                let power = falling_exp(V::load(row.add(i)) - largest);
                power.store(row.add(i));
                (sum, i) = (sum + power, i + V::LANES);
            }
        }
        total = total + sum;
    }
    total
}

/// Takes a band of rows through each pass together, so that their waits overlap and one vector
/// holds a number for each.
pub(super) struct Softmax;

impl Softmax {
    /// The rows in a band, and the numbers from one padded row to the next.
    #[inline(always)]
    pub fn band(cols: usize, lanes: usize) -> [usize; 2] {
        [(BAND / cols).clamp(1, lanes), cols.next_multiple_of(lanes)]
    }

    /// Copies a row to whole vectors, filled up with `-∞`, and returns its largest number.
    #[inline(always)]
    unsafe fn pad<V: Vector>(
        to: *mut V::Element,
        row: *const V::Element,
        len: usize,
    ) -> V::Element {
        let last = (len - 1) / V::LANES * V::LANES;
        // SAFETY: the caller vouches for both rows.
        unsafe {
            let least = V::splat(num_traits::Float::neg_infinity());
            let mut largest = [simd::load_over(least, row.add(last), len - last), least];
            largest[0].store(to.add(last));
            for i in (0..last).step_by(V::LANES) {
                let x = V::load(row.add(i));
                x.store(to.add(i));
                // A NaN may get lost here, since it spoils the sum anyway.
                largest = [largest[1], V::select(largest[0].lt(x), x, largest[0])];
            }
            largest[0].maximum(largest[1]).lane_max()
        }
    }
}

impl<T: Element> Routine<T> for Softmax {
    type Args = Piece<T>;

    #[inline(always)]
    unsafe fn run<V: Vector<Element = T>>(&Piece { at, rows, cols, scale, band, .. }: &Piece<T>) {
        let (Pointers([slopes, out, x, labels, _]), [height, pitch]) =
            (at, Self::band(cols, V::LANES));
        let last = pitch - V::LANES;
        // SAFETY: every access is to one of the piece's rows, the band or the total, and labels
        // are checked. A band's logits have all been read before its slopes are written.
        unsafe {
            let mut total = V::splat(T::zero());
            for first in (0..rows).step_by(height) {
                let count = height.min(rows - first);
                let (x, slopes) = (x.add(first * cols), slopes.add(first * cols));
                let [mut largest, mut gaps, mut factors] = [[T::zero(); MAX_LANES]; 3];
                let (mut sums, mut classes) = ([T::one(); MAX_LANES], [0; MAX_LANES]);
                for row in 0..count {
                    classes[row] = checked_position(*labels.add(first + row), cols);
                    largest[row] = Self::pad::<V>(band.add(row * pitch), x.add(row * cols), cols);
                    gaps[row] = largest[row] - *x.add(row * cols + classes[row]);
                }
                for row in 0..count {
                    let powers = band.add(row * pitch);
                    sums[row] = raise(powers, pitch, V::splat(largest[row])).lane_sum();
                    factors[row] = scale / sums[row];
                }
                for row in 0..count {
                    let (powers, to) = (band.add(row * pitch), slopes.add(row * cols));
                    let factor = V::splat(factors[row]);
                    for i in (0..last).step_by(V::LANES) {
                        (V::load(powers.add(i)) * factor).store(to.add(i));
                    }
                    (V::load(powers.add(last)) * factor).store_first(to.add(last), cols - last);
                    *to.add(classes[row]) = *powers.add(classes[row]) * factors[row] - scale;
                }
                total = total + (V::load(sums.as_ptr()).ln() + V::load(gaps.as_ptr()));
            }
            *out = total.lane_sum();
        }
    }
}

/// The same for predictions that lie column by column. Each lane has a row to itself.
pub(super) struct TurnedSoftmax;

impl<T: Element> Routine<T> for TurnedSoftmax {
    type Args = Piece<T>;

    #[inline(always)]
    unsafe fn run<V: Vector<Element = T>>(piece: &Piece<T>) {
        let Piece { at: Pointers([slopes, out, x, labels, _]), rows, cols, band, .. } = *piece;
        let [slope_pitch, pitch] = piece.pitches;
        // SAFETY: as above. The band has a vector for each column.
        unsafe {
            let (zero, scale) = (V::splat(T::zero()), V::splat(piece.scale));
            let mut total = zero;
            for first in (0..rows).step_by(V::LANES) {
                let count = V::LANES.min(rows - first);
                let classes = V::load_first(labels.add(first), count);
                let (mut largest, mut right, mut class) =
                    ([zero.constant(f64::NEG_INFINITY); 2], zero, zero);
                for col in 0..cols {
                    // Columns may lie so that they crowd each other out of the cache.
                    let x = V::load_first(x.add(first + col * pitch), count);
                    x.store(band.add(col * V::LANES));
                    largest = [largest[1], V::select(largest[0].lt(x), x, largest[0])];
                    (right, class) =
                        (V::select(class.eq(classes), x, right), class + x.constant(1.0));
                }
                if V::any(!(zero.le(classes) & classes.lt(class) & classes.floor().eq(classes))) {
                    (first..first + count)
                        .for_each(|row| _ = checked_position(*labels.add(row), cols));
                }
                let largest = largest[0].maximum(largest[1]);
                let sums = raise(band, cols * V::LANES, largest);
                let (factors, mut class) = (scale / sums, zero);
                for col in 0..cols {
                    let shares = V::load(band.add(col * V::LANES)) * factors;
                    (shares - scale.zero_where(!class.eq(classes)))
                        .store_first(slopes.add(first + col * slope_pitch), count);
                    class = class + class.constant(1.0);
                }
                total =
                    total + (sums.ln() + (largest - right)).zero_where(!zero.first_lanes(count));
            }
            *out = total.lane_sum();
        }
    }
}
