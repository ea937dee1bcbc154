//! What kernels may ask of a SIMD vector.

use std::ops::{BitAnd, BitOr, Not};

use super::{Element, special};
use crate::math::Math;

/// The most numbers that any vector holds.
pub(crate) const MAX_LANES: usize = 16;

/// A SIMD vector. Holding one proves that the processor supports it; the functions that make one
/// from nothing are unsafe for that reason, besides needing valid pointers.
pub(crate) trait Vector: Math {
    type Element: Element;
    type Mask: Copy
        + BitAnd<Output = Self::Mask>
        + BitOr<Output = Self::Mask>
        + Not<Output = Self::Mask>;
    /// The vector of `f64` at the same level.
    type Wide: Vector<Element = f64>;
    const LANES: usize;
    /// The numbers in a cell of 16 bytes, within which shuffles are cheapest.
    const CELL: usize = 16 / size_of::<Self::Element>();
    /// Whether the lanes are `f32`.
    const SINGLE: bool = size_of::<Self::Element>() == 4;

    /// Whether there are 32 registers to fill, and masked loads as quick as plain ones.
    const ROOMY: bool = size_of::<Self>() == 64;

    unsafe fn splat(value: Self::Element) -> Self;
    unsafe fn load(from: *const Self::Element) -> Self;
    unsafe fn store(self, to: *mut Self::Element);
    /// Loads `count ≤ LANES` numbers and fills the other lanes with zero.
    unsafe fn load_first(from: *const Self::Element, count: usize) -> Self;
    unsafe fn store_first(self, to: *mut Self::Element, count: usize);
    /// Copies a square of `LANES` by `LANES`, turning rows into columns.
    unsafe fn transpose(
        to: *mut Self::Element,
        to_pitch: usize,
        from: *const Self::Element,
        from_pitch: usize,
    );

    /// Loads `count ≤ CELL` numbers into each cell, from places `pitch` apart.
    unsafe fn load_cells(from: *const Self::Element, pitch: usize, count: usize) -> Self;
    unsafe fn store_cells(self, to: *mut Self::Element, pitch: usize, count: usize);
    /// Transposes the squares that the cells of the first `CELL` vectors form.
    fn transpose_cells(vectors: [Self; 4]) -> [Self; 4];

    /// Every second lane of this vector and then of `next`.
    fn evens(self, next: Self) -> Self;

    fn lt(self, other: Self) -> Self::Mask;
    fn le(self, other: Self) -> Self::Mask;
    fn eq(self, other: Self) -> Self::Mask;
    fn select(mask: Self::Mask, then: Self, otherwise: Self) -> Self;
    fn zero_where(self, mask: Self::Mask) -> Self;
    /// Caps the value and lets NaN through.
    fn at_most(self, limit: f64) -> Self;
    fn at_least(self, limit: f64) -> Self;
    fn any(mask: Self::Mask) -> bool;
    /// One bit a lane, from the lowest.
    fn bits(mask: Self::Mask) -> u64;
    /// Which lanes are among the first `count`.
    fn first_lanes(self, count: usize) -> Self::Mask;
    fn copysign(self, sign: Self) -> Self;
    fn lane_sum(self) -> Self::Element;
    /// The largest lane, if none is NaN.
    fn lane_max(self) -> Self::Element;
    /// The sum of each vector's lanes.
    fn lane_sums(vectors: [Self; 4]) -> [Self::Element; 4];
    /// Applies a function of two numbers lane by lane.
    fn zip_lanes(self, other: Self, f: impl Fn(f64, f64) -> f64) -> Self;
    /// Applies a function of two vectors in `f64`.
    fn zip_wide(self, other: Self, f: impl Fn(Self::Wide, Self::Wide) -> Self::Wide) -> Self;
    /// Moves the low bits of the significand into the exponent field.
    fn bits_to_exponent(self) -> Self;
    /// Splits a positive normal number into `m · 2ᵉ`, with `m` in `[√½, √2)`.
    fn split_exponent(self) -> (Self, Self);

    /// Turns `LANES` lines of `count ≤ CELL` numbers into `count` lines of `LANES`.
    #[inline(always)]
    unsafe fn gather_columns(
        to: *mut Self::Element,
        to_pitch: usize,
        from: *const Self::Element,
        from_pitch: usize,
        count: usize,
    ) {
        // SAFETY: the caller vouches for the level and for both sets of lines.
        unsafe {
            let mut vectors = [Self::splat(num_traits::zero()); 4];
            for (i, vector) in vectors.iter_mut().enumerate().take(Self::CELL) {
                *vector =
                    Self::load_cells(from.add(i * from_pitch), Self::CELL * from_pitch, count);
            }
            for (i, column) in Self::transpose_cells(vectors).iter().enumerate().take(Self::CELL) {
                if i < count {
                    column.store(to.add(i * to_pitch));
                }
            }
        }
    }

    /// Turns `count ≤ CELL` lines of `LANES` numbers into `LANES` lines of `count`.
    #[inline(always)]
    unsafe fn scatter_columns(
        to: *mut Self::Element,
        to_pitch: usize,
        from: *const Self::Element,
        from_pitch: usize,
        count: usize,
    ) {
        // SAFETY: the caller vouches for the level and for both sets of lines.
        unsafe {
            let mut vectors = [Self::splat(num_traits::zero()); 4];
            for (i, vector) in vectors.iter_mut().enumerate().take(Self::CELL) {
                *vector = Self::load(from.add(i.min(count - 1) * from_pitch));
            }
            for (i, cells) in Self::transpose_cells(vectors).iter().enumerate().take(Self::CELL) {
                cells.store_cells(to.add(i * to_pitch), Self::CELL * to_pitch, count);
            }
        }
    }

    #[inline(always)]
    fn is_nan(self) -> Self::Mask {
        !self.eq(self)
    }

    #[inline(always)]
    fn indicator(self, mask: Self::Mask) -> Self {
        self.constant(1.0).zero_where(!mask)
    }

    #[inline(always)]
    fn maximum(self, other: Self) -> Self {
        Self::select(other.lt(self) | self.is_nan(), self, other)
    }

    #[inline(always)]
    fn minimum(self, other: Self) -> Self {
        Self::select(self.lt(other) | self.is_nan(), self, other)
    }

    #[inline(always)]
    fn mul_or_zero(self, other: Self) -> Self {
        let zero = self.constant(0.0);
        (self * other).zero_where(self.eq(zero) | other.eq(zero))
    }

    /// Horner's rule, with the constant term first.
    #[inline(always)]
    fn polynomial<const N: usize>(self, coefficients: &[f64; N]) -> Self {
        let mut sum = self.constant(coefficients[N - 1]);
        for degree in (0..N - 1).rev() {
            sum = sum.mul_add(self, self.constant(coefficients[degree]));
        }
        sum
    }

    #[inline(always)]
    fn pow(self, exponent: Self) -> Self {
        special::pow(self, exponent)
    }

    #[inline(always)]
    fn atan2(self, x: Self) -> Self {
        special::atan2(self, x)
    }
}
