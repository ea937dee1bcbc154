//! The thin layer over `fearless_simd` that makes its vectors a [`Vector`].

use std::ops::{Add, Div, Mul, Neg, Sub};

use fearless_simd::{Select, Simd, SimdBase, SimdFloat};

use super::{Element, MAX_LANES, Vector, exponential, special};
use crate::float::Float;
use crate::math::Math;

/// Whether the native minimum and maximum return a NaN in their second operand.
const MIN_MAX_KEEP_NAN: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));

/// The native vector of `T` at level `S`.
pub(super) struct Lanes<S: Simd, T: Element>(T::Packed<S>);

impl<S: Simd, T: Element> Copy for Lanes<S, T> {}

impl<S: Simd, T: Element> Clone for Lanes<S, T> {
    #[inline(always)]
    fn clone(&self) -> Self {
        *self
    }
}

/// # Safety
/// The processor supports `S`.
#[inline(always)]
pub(super) unsafe fn token<S: Simd>() -> S {
    const { assert!(size_of::<S>() == 0) };
    // SAFETY: a token has no bytes, and the caller vouches for what it stands for.
    unsafe { std::mem::zeroed() }
}

impl<S: Simd, T: Element> Lanes<S, T> {
    /// Transposes the square that the first `LANES` of some vectors form.
    #[inline(always)]
    fn transposed<const N: usize>(mut rows: [Self; N]) -> [Self; N] {
        // Each perfect shuffle rotates the bits of an element's position by one.
        for _ in 0..Self::LANES.ilog2() {
            let old = rows;
            for i in 0..Self::LANES / 2 {
                (rows[2 * i].0, rows[2 * i + 1].0) =
                    old[i].0.interleave(old[i + Self::LANES / 2].0);
            }
        }
        rows
    }
}

macro_rules! operators {
    ($($Operator:ident $method:ident)*) => {$(
        impl<S: Simd, T: Element> $Operator for Lanes<S, T> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0.$method(other.0))
            }
        }
    )*};
}

operators!(Add add Sub sub Mul mul Div div);

impl<S: Simd, T: Element> Neg for Lanes<S, T> {
    type Output = Self;
    #[inline(always)]
    fn neg(self) -> Self {
        Self(-self.0)
    }
}

macro_rules! functions {
    (native: $($method:ident $native:ident)*) => {$(
        #[inline(always)]
        fn $method(self) -> Self {
            Self(self.0.$native())
        }
    )*};
    ($module:ident: $($method:ident)*) => {$(
        #[inline(always)]
        fn $method(self) -> Self {
            $module::$method(self)
        }
    )*};
}

impl<S: Simd, T: Element> Math for Lanes<S, T> {
    #[inline(always)]
    fn constant(self, value: f64) -> Self {
        // SAFETY: `self` proves the level.
        unsafe { Self::splat(T::of(value)) }
    }

    #[inline(always)]
    fn less(self, other: Self) -> Self {
        self.indicator(self.lt(other))
    }

    #[inline(always)]
    fn choose(self, then: Self, otherwise: Self) -> Self {
        Self::select(self.eq(self.constant(0.0)), otherwise, then)
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        Self(self.0.mul_add(factor.0, addend.0))
    }

    #[inline(always)]
    fn relu(self) -> Self {
        self.at_least(0.0)
    }

    functions!(native: abs abs floor floor ceil ceil round round_ties_even sqrt sqrt);
    functions!(exponential: exp exp_m1 ln ln_1p tanh sigmoid sinh cosh);
    functions!(special: sin cos tan asin acos atan erf normal_cdf);
}

impl<S: Simd, T: Element> Vector for Lanes<S, T> {
    type Element = T;
    type Mask = <T::Packed<S> as SimdBase<S>>::Mask;
    type Wide = Lanes<S, f64>;
    const LANES: usize = <T::Packed<S>>::LEN;

    #[inline(always)]
    unsafe fn splat(value: T) -> Self {
        // SAFETY: the caller vouches for the level.
        Self(SimdBase::splat(unsafe { token() }, value))
    }

    #[inline(always)]
    unsafe fn load(from: *const T) -> Self {
        // SAFETY: the caller vouches for `LANES` readable numbers, which is all that a vector is.
        unsafe { from.cast::<Self>().read_unaligned() }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut T) {
        // SAFETY: the caller vouches for `LANES` writable numbers.
        unsafe { to.cast::<Self>().write_unaligned(self) }
    }

    #[inline(always)]
    unsafe fn load_first(from: *const T, count: usize) -> Self {
        // SAFETY: the caller vouches for the level and for `count` readable numbers.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            if const { size_of::<Self>() > 16 } {
                return super::x86::load_words(from.cast(), count * size_of::<T>() / 4);
            }
            let mut vector = Self::splat(T::zero());
            for lane in 0..Self::LANES {
                if lane < count {
                    vector.0[lane] = *from.add(lane);
                }
            }
            vector
        }
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut T, count: usize) {
        // SAFETY: the caller vouches for `count` writable numbers.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            if const { size_of::<Self>() > 16 } {
                return super::x86::store_words(self, to.cast(), count * size_of::<T>() / 4);
            }
            for lane in 0..Self::LANES {
                if lane < count {
                    *to.add(lane) = self.0[lane];
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn transpose(to: *mut T, to_pitch: usize, from: *const T, from_pitch: usize) {
        // SAFETY: the caller vouches for the level and for both squares.
        unsafe {
            if const { !Self::ROOMY } {
                // The loads do the work across cells.
                for column in (0..Self::LANES).step_by(Self::CELL) {
                    let to = to.add(column * to_pitch);
                    Self::gather_columns(to, to_pitch, from.add(column), from_pitch, Self::CELL);
                }
                return;
            }
            let mut rows = [Self::splat(T::zero()); MAX_LANES];
            for (i, row) in rows.iter_mut().enumerate().take(Self::LANES) {
                *row = Self::load(from.add(i * from_pitch));
            }
            for (i, row) in Self::transposed(rows).iter().enumerate().take(Self::LANES) {
                row.store(to.add(i * to_pitch));
            }
        }
    }

    #[inline(always)]
    unsafe fn load_cells(from: *const T, pitch: usize, count: usize) -> Self {
        // SAFETY: the caller vouches for the level and for the numbers of every cell.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            if const { size_of::<Self>() > 16 } {
                return super::x86::load_cells(from, pitch, count);
            }
            let _ = pitch;
            if count == Self::CELL { Self::load(from) } else { Self::load_first(from, count) }
        }
    }

    #[inline(always)]
    unsafe fn store_cells(self, to: *mut T, pitch: usize, count: usize) {
        // SAFETY: the caller vouches for the numbers of every cell.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            if const { size_of::<Self>() > 16 } {
                return super::x86::store_cells(self, to, pitch, count);
            }
            let _ = pitch;
            if count == Self::CELL { self.store(to) } else { self.store_first(to, count) }
        }
    }

    #[inline(always)]
    fn transpose_cells(vectors: [Self; 4]) -> [Self; 4] {
        #[cfg(target_arch = "x86_64")]
        if const { size_of::<Self>() > 16 } {
            // SAFETY: a vector of this size proves its level.
            return unsafe { super::x86::transpose_cells::<Self, T>(vectors) };
        }
        Self::transposed(vectors)
    }

    #[inline(always)]
    fn evens(self, next: Self) -> Self {
        Self(self.0.deinterleave(next.0).0)
    }

    #[inline(always)]
    fn lt(self, other: Self) -> Self::Mask {
        self.0.simd_lt(other.0)
    }

    #[inline(always)]
    fn le(self, other: Self) -> Self::Mask {
        self.0.simd_le(other.0)
    }

    #[inline(always)]
    fn eq(self, other: Self) -> Self::Mask {
        self.0.simd_eq(other.0)
    }

    #[inline(always)]
    fn select(mask: Self::Mask, then: Self, otherwise: Self) -> Self {
        Self(mask.select(then.0, otherwise.0))
    }

    #[inline(always)]
    fn zero_where(self, mask: Self::Mask) -> Self {
        if const { size_of::<Self::Mask>() == size_of::<Self>() } {
            let bits: <T::Packed<S> as SimdFloat<S>>::Bits =
                // SAFETY: a mask of this size is a vector whose lanes are all ones or all zeros.
                unsafe { std::mem::transmute_copy(&mask) };
            return Self(SimdFloat::from_bits(self.0.to_bits() & !bits));
        }
        Self::select(mask, self.constant(0.0), self)
    }

    #[inline(always)]
    fn at_most(self, limit: f64) -> Self {
        let limit = self.constant(limit);
        if MIN_MAX_KEEP_NAN {
            Self(limit.0.min(self.0))
        } else {
            Self::select(limit.lt(self), limit, self)
        }
    }

    #[inline(always)]
    fn at_least(self, limit: f64) -> Self {
        let limit = self.constant(limit);
        if MIN_MAX_KEEP_NAN {
            Self(limit.0.max(self.0))
        } else {
            Self::select(self.lt(limit), limit, self)
        }
    }

    #[inline(always)]
    fn any(mask: Self::Mask) -> bool {
        fearless_simd::SimdMask::any_true(mask)
    }

    #[inline(always)]
    fn bits(mask: Self::Mask) -> u64 {
        fearless_simd::SimdMask::to_bitmask(mask)
    }

    #[inline(always)]
    fn first_lanes(self, count: usize) -> Self::Mask {
        let mut positions = self;
        for lane in 0..Self::LANES {
            positions.0[lane] = T::of(lane as f64);
        }
        positions.lt(self.constant(f64::from(count as i32)))
    }

    #[inline(always)]
    fn copysign(self, sign: Self) -> Self {
        Self(self.0.copysign(sign.0))
    }

    #[inline(always)]
    fn lane_sum(self) -> T {
        self.0.reduce_sum()
    }

    #[inline(always)]
    fn lane_max(self) -> T {
        self.0.reduce_max()
    }

    #[inline(always)]
    fn lane_sums([a, b, c, d]: [Self; 4]) -> [T; 4] {
        #[cfg(target_arch = "x86_64")]
        if const { size_of::<Self>() > 16 } {
            // SAFETY: a vector of this size proves its level.
            return unsafe { super::x86::lane_sums([a, b, c, d]) };
        }
        [a.lane_sum(), b.lane_sum(), c.lane_sum(), d.lane_sum()]
    }

    #[inline(always)]
    fn zip_lanes(mut self, other: Self, f: impl Fn(f64, f64) -> f64) -> Self {
        for (lane, other) in self.0.as_mut_slice().iter_mut().zip(other.0.as_slice()) {
            *lane = T::of(f(lane.as_f64(), other.as_f64()));
        }
        self
    }

    #[inline(always)]
    fn zip_wide(mut self, other: Self, f: impl Fn(Self::Wide, Self::Wide) -> Self::Wide) -> Self {
        // SAFETY: `self` proves the level.
        let [mut a, mut b] = [unsafe { Self::Wide::splat(0.0) }; 2];
        for part in 0..Self::LANES / Self::Wide::LANES {
            let first = part * Self::Wide::LANES;
            for lane in 0..Self::Wide::LANES {
                (a.0[lane], b.0[lane]) =
                    (self.0[first + lane].as_f64(), other.0[first + lane].as_f64());
            }
            let result = f(a, b);
            for lane in 0..Self::Wide::LANES {
                self.0[first + lane] = T::of(result.0[lane]);
            }
        }
        self
    }

    #[inline(always)]
    fn bits_to_exponent(self) -> Self {
        Self(SimdFloat::from_bits(self.0.to_bits() << (<T as Float>::DIGITS - 1)))
    }

    #[inline(always)]
    fn split_exponent(self) -> (Self, Self) {
        let fraction_bits = <T as Float>::DIGITS - 1;
        let low = self.constant(std::f64::consts::FRAC_1_SQRT_2).0.to_bits();
        let shifted = self.0.to_bits() + (self.constant(1.0).0.to_bits() - low);
        let fraction = shifted & !self.constant(f64::NEG_INFINITY).0.to_bits();
        // A small integer in the low bits of 2^fraction_bits is that float plus the integer.
        let carrier = (1_u64 << fraction_bits) as f64;
        let exponent = (shifted >> fraction_bits) | self.constant(carrier).0.to_bits();
        let bias = self.constant(carrier + exponential::bias::<Self>());
        (Self(SimdFloat::from_bits(fraction + low)), Self(SimdFloat::from_bits(exponent)) - bias)
    }
}
