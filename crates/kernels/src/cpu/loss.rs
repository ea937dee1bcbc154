//! A loss and its slope in one pass. The two share most of their arithmetic, and a sum needs far
//! fewer logarithms than it has terms.

use std::marker::PhantomData;

use super::Kernel;
use super::index::checked_position;
use super::nest::{Axis, Pointers};
use super::scratch::with_scratch;
use crate::program::Loss;
use crate::simd::{self, Element, Entry, MAX_LANES, Routine, Vector, falling_exp};
use crate::threads;

/// About this many numbers are added up by one thread.
const PIECE: usize = 8 << 10;
/// The most vectors that go into one running total, which keeps long sums accurate.
const RUN: usize = 32;
/// About this many numbers stay in the first cache between the passes of a softmax.
const BAND: usize = 2 << 10;

/// Whole rows, and where their total goes.
struct Piece<T> {
    at: Pointers<T>,
    rows: usize,
    cols: usize,
    /// From one column to the next in the slopes and in the predictions.
    pitches: [usize; 2],
    scale: T,
    /// Room for the padded rows of one band.
    band: *mut T,
}

/// A loss that is a sum over single predictions.
trait Separable {
    /// A prediction that costs nothing against a target of zero.
    const PERFECT: f64;

    /// Takes a vector of losses into `sums`, which start at zero, and returns its slopes.
    fn take<V: Vector>(sums: &mut [V; 2], x: V, target: V) -> V;
    fn total<V: Vector>(sums: [V; 2]) -> V;
}

struct Squared;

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
struct Logistic;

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

struct EachNumber<L>(PhantomData<L>);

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

/// Takes a band of rows through each pass together, so that their waits overlap and one vector
/// holds a number for each.
struct Softmax;

impl Softmax {
    /// The rows in a band, and the numbers from one padded row to the next.
    #[inline(always)]
    fn band(cols: usize, lanes: usize) -> [usize; 2] {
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

    /// Replaces a padded row by `e^(x - largest)`, and returns the sum of those.
    #[inline(always)]
    unsafe fn raise<V: Vector>(row: *mut V::Element, len: usize, largest: V) -> V::Element {
        let (mut total, mut i) = (largest.constant(0.0), 0);
        while i < len {
            let (mut sum, end) = (largest.constant(0.0), len.min(i + RUN * V::LANES));
            while i < end {
                // SAFETY: the caller vouches for the row, which is of whole vectors.
                unsafe {
                    let power = falling_exp(V::load(row.add(i)) - largest);
                    power.store(row.add(i));
                    (sum, i) = (sum + power, i + V::LANES);
                }
            }
            total = total + sum;
        }
        total.lane_sum()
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
                    sums[row] = Self::raise(band.add(row * pitch), pitch, V::splat(largest[row]));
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
struct TurnedSoftmax;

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
                    let x = V::load_first(x.add(first + col * pitch), count);
                    largest = [largest[1], V::select(largest[0].lt(x), x, largest[0])];
                    (right, class) =
                        (V::select(class.eq(classes), x, right), class + x.constant(1.0));
                }
                if V::any(!(zero.le(classes) & classes.lt(class) & classes.floor().eq(classes))) {
                    (first..first + count)
                        .for_each(|row| _ = checked_position(*labels.add(row), cols));
                }
                let (largest, mut sums) = (largest[0].maximum(largest[1]), zero);
                for start in (0..cols).step_by(RUN) {
                    let mut sum = zero;
                    for col in start..cols.min(start + RUN) {
                        let power =
                            falling_exp(V::load_first(x.add(first + col * pitch), count) - largest);
                        power.store(band.add(col * V::LANES));
                        sum = sum + power;
                    }
                    sums = sums + sum;
                }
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

pub(super) struct LossAndSlope<T> {
    entry: Entry<Piece<T>>,
    scale: T,
    rows: Axis,
    cols: Axis,
    piece_rows: usize,
    band_len: usize,
    cycles: usize,
}

impl<T: Element> LossAndSlope<T> {
    pub fn new(loss: Loss, scale: f64, [mut rows, mut cols]: [Axis; 2]) -> Self {
        let lanes = simd::lanes::<T>();
        let vectors = (rows.len * cols.len).div_ceil(lanes);
        if loss != Loss::Softmax {
            (rows, cols) = (cols.with_len(rows.len * cols.len), Axis::UNIT);
        }
        let (entry, cycles, band_len) = match loss {
            Loss::Squared => (EachNumber::<Squared>::entry(), 2 * vectors, 0),
            Loss::Logistic => (EachNumber::<Logistic>::entry(), 10 * vectors, 0),
            Loss::Softmax if cols.strides[0] == 1 => {
                let [height, pitch] = Softmax::band(cols.len, lanes);
                (Softmax::entry(), rows.len * (30 + 9 * pitch / lanes), height * pitch)
            }
            Loss::Softmax => (
                TurnedSoftmax::entry(),
                rows.len.div_ceil(lanes) * (60 + 8 * cols.len),
                cols.len * lanes,
            ),
        };
        let unit = if rows.strides[0] == 1 { MAX_LANES } else { 1 };
        let piece_rows = PIECE.div_ceil(cols.len).next_multiple_of(unit);
        Self { entry, scale: T::of(scale), rows, cols, piece_rows, band_len, cycles }
    }

    /// # Safety
    /// As for [`Kernel::run`], over the piece with this number, and for the place of its total.
    #[inline(always)]
    unsafe fn run_piece(&self, at: &Pointers<T>, number: usize, total: *mut T) {
        let &Self { entry, scale, ref rows, ref cols, piece_rows, band_len, .. } = self;
        let (mut at, rows) =
            (at.step(rows, number * piece_rows), piece_rows.min(rows.len - number * piece_rows));
        let (cols, pitches) = (cols.len, [cols.strides[0], cols.strides[2]]);
        at.0[1] = total;
        // SAFETY: passed on from the caller.
        with_scratch(band_len, |band| unsafe {
            entry(&Piece { at, rows, cols, pitches, scale, band })
        });
    }
}

impl<T: Element> Kernel<T> for LossAndSlope<T> {
    fn cycles(&self) -> usize {
        self.cycles
    }

    unsafe fn run(&self, at: &Pointers<T>) {
        if self.rows.len <= self.piece_rows {
            // SAFETY: passed on from the caller.
            return unsafe { self.run_piece(at, 0, at.0[1]) };
        }
        let pieces = self.rows.len.div_ceil(self.piece_rows);
        with_scratch(pieces, |totals: *mut T| {
            let shared = Pointers([totals; _]);
            // SAFETY: each piece has its own rows of the caller's, and its own total.
            let piece =
                |number: usize| unsafe { self.run_piece(at, number, { shared }.0[0].add(number)) };
            threads::split(pieces, 1, self.cycles, |part| part.for_each(piece));
            // SAFETY: every piece has written its total, and the caller vouches for the place of theirs.
            unsafe { at.0[1].write(T::of((0..pieces).map(|i| (*totals.add(i)).as_f64()).sum())) };
        });
    }
}
