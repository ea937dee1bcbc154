//! The exponential, the logarithm and their relatives, on vectors.
//!
//! The polynomials are Chebyshev interpolants, made with mpmath's `chebyfit` at 50 digits.

use std::f64::consts::{LN_2, LOG2_E};

use super::{Vector, powers};
use crate::float::Float;

/// `(eʳ - 1 - r) / r²` for `|r| ≤ ln(2) / 2`.
const EXP_F32: [f64; 5] =
    [0.5, 0.16666576989698775, 0.041666554617204574, 0.008363179052722578, 0.0013926183587713494];
const EXP_F64: [f64; 11] = [
    0.5,
    0.1666666666666667,
    0.04166666666666667,
    0.008333333333326136,
    0.0013888888888883748,
    0.00019841269874820627,
    2.4801587325547743e-05,
    2.7557255400206422e-06,
    2.75572736431103e-07,
    2.5105217004720745e-08,
    2.0914686968086876e-09,
];

/// The same for `|r| ≤ ln(2) / 32`.
const FINE_EXP_F32: [f64; 2] = [0.5000097768731268, 0.16666862203692234];
const FINE_EXP_F64: [f64; 5] =
    [0.5, 0.16666666665301144, 0.041666666664959766, 0.008333449724528355, 0.0013889034377693012];

/// `(2 atanh(s) / s - 2) / s²` as a polynomial in `s²`, for `|s| ≤ (√2 - 1) / (√2 + 1)`.
const LN_F32: [f64; 3] = [0.6666668505073791, 0.3998877599783465, 0.2958015670534363];
const LN_F64: [f64; 7] = [
    0.666666666666667,
    0.3999999999989938,
    0.28571428626031065,
    0.2222221112572281,
    0.18182889786191042,
    0.15331699633543858,
    0.14616721179861816,
];

/// The same for `|s| ≤ 1/3`.
const WIDE_LN_F32: [f64; 5] = [
    0.6666666732052742,
    0.3999970633192972,
    0.28592357994302836,
    0.21706575800880373,
    0.2322432922402335,
];
const WIDE_LN_F64: [f64; 10] = [
    0.6666666666666666,
    0.40000000000014585,
    0.2857142856710876,
    0.22222222717427864,
    0.18181789436132859,
    0.15385570064958623,
    0.13314144209654935,
    0.12001072809590713,
    0.08800738486144674,
    0.1616404561194353,
];

/// `tanh(x) / x` as a ratio of polynomials in `x²`: a minimax fit for `|x| ≤ 9.02`, by Lawson's
/// reweighted least squares. In `f32` it is good to 4 ULP and twice as fast as the exponential.
const TANH_ABOVE: [f64; 5] = [1.0, 0.13382687, 0.0034974576, 2.063582e-05, 1.33842875e-08];
const TANH_BELOW: [f64; 5] = [1.0, 0.46716008, 0.02588436, 0.00032885172, 7.790248e-07];

/// The same for `|x| ≤ ln(2) / 4` in `f64`. It is exact at zero and at Chebyshev points.
const SMALL_TANH_ABOVE: [f64; 3] = [1.0, 0.11109934965554692, 0.0010574175273433482];
const SMALL_TANH_BELOW: [f64; 3] = [1.0, 0.44443268298887445, 0.015868311858848717];

/// `ln 2` in two parts. The first has so few bits that its multiples by an exponent are exact.
const LN_2_HIGH: f64 = 2839.0 / 4096.0;
const LN_2_LOW: f64 = 3.194_618_494_530_941_7e-5;

/// What the exponent field holds for 2⁰.
#[inline(always)]
pub(super) fn bias<V: Vector>() -> f64 {
    if V::SINGLE { 127.0 } else { 1023.0 }
}

/// Adding this rounds to `n`, a whole number of `steps` to the unit, and leaves `n + bias` in the
/// low bits.
#[inline(always)]
fn rounder<V: Vector>(like: V, steps: u64) -> V {
    like.constant(((3_u64 << (<V::Element as Float>::DIGITS - 2)) / steps) as f64 + bias::<V>())
}

/// Writes `eˣ` as `2ⁿ (1 + p)` and returns `n + rounder` and `p`. `steps` is one or sixteen.
#[inline(always)]
fn reduce<V: Vector>(x: V, steps: u64) -> (V, V) {
    let rounded = x.mul_add(x.constant(LOG2_E), rounder(x, steps));
    let n = rounded - rounder(x, steps);
    let r = n.mul_add(x.constant(-LN_2_LOW), n.mul_add(x.constant(-LN_2_HIGH), x));
    let tail = match (steps, V::SINGLE) {
        (1, true) => r.polynomial(&EXP_F32),
        (1, false) => r.polynomial(&EXP_F64),
        (_, true) => r.polynomial(&FINE_EXP_F32),
        (_, false) => r.polynomial(&FINE_EXP_F64),
    };
    (rounded, (r * r).mul_add(tail, r))
}

/// Writes `eˣ` as `scale · (1 + p)` and returns both, where the exponent's field can hold it.
#[inline(always)]
fn scale_and_rest<V: Vector>(x: V) -> (V, V) {
    let (rounded, p) = reduce(x, powers::steps::<V>());
    (powers::power_of_two(rounded), p)
}

/// `eˣ · 2^shift`, right through overflow and underflow.
#[inline(always)]
fn scaled_exp<V: Vector>(x: V, shift: f64) -> V {
    let limit = 1.25 * bias::<V>() * LN_2;
    let steps = powers::steps::<V>();
    let (rounded, p) = reduce(x.at_most(limit).at_least(-limit), steps);
    let n = rounded - rounder(x, steps);
    if let Some(power) =
        powers::scaled(p, if shift == 0.0 { n } else { n + x.constant(shift) }, rounded)
    {
        return power;
    }
    // 2ⁿ may be out of range when the result is not, so apply it in two halves.
    let half = n.mul_add(x.constant(0.5), rounder(x, 1));
    let rest = (rounded - half) + (rounder(x, 1) + x.constant(shift));
    let scale = half.bits_to_exponent();
    // A product that underflows is slow, and masked scores are full of those.
    p.mul_add(scale, scale) * rest.bits_to_exponent().zero_where(x.lt(x.constant(-limit)))
}

#[inline(always)]
pub(super) fn exp<V: Vector>(x: V) -> V {
    scaled_exp(x, 0.0)
}

/// `eˣ - 1` where `2ⁿ` is a normal number.
#[inline(always)]
fn moderate_exp_m1<V: Vector>(x: V) -> V {
    let (rounded, p) = reduce(x, 1);
    let scale = rounded.bits_to_exponent();
    p.mul_add(scale, scale - x.constant(1.0))
}

/// Beyond this, `eˣ ± 1` rounds to `eˣ` in either type.
const SATURATED: f64 = 40.0;

#[inline(always)]
pub(super) fn exp_m1<V: Vector>(x: V) -> V {
    let moderate = moderate_exp_m1(x.at_least(-SATURATED).at_most(SATURATED));
    let large = x.constant(SATURATED).lt(x);
    if V::any(large) { V::select(large, exp(x), moderate) } else { moderate }
}

#[inline(always)]
pub(super) fn tanh<V: Vector>(x: V) -> V {
    // The fits need a fused multiply-add to stay within four ULP, and narrow vectors may lack one.
    if const { V::LANES == V::CELL } {
        let t = moderate_exp_m1((x + x).at_most(SATURATED).at_least(-SATURATED));
        return t / (t + x.constant(2.0));
    }
    if V::SINGLE {
        // The fit passes one soon after its range, so the caps make it saturate exactly.
        let x = x.at_most(10.0).at_least(-10.0);
        let ratio = x * (x * x).polynomial(&TANH_ABOVE) / (x * x).polynomial(&TANH_BELOW);
        return ratio.at_most(1.0).at_least(-1.0);
    }
    // With `x = n ln(2) / 2 + r`, add the tangents `less / more` and `odd / even` in one division.
    // The curve flattens faster than the error of a one-part `ln 2` grows.
    let x = x.at_most(SATURATED / 2.0).at_least(-SATURATED / 2.0);
    let rounded = x.mul_add(x.constant(2.0 * LOG2_E), rounder(x, 1));
    let r = (rounded - rounder(x, 1)).mul_add(x.constant(-LN_2 / 2.0), x);
    let odd = r * (r * r).polynomial(&SMALL_TANH_ABOVE);
    let even = (r * r).polynomial(&SMALL_TANH_BELOW);
    let power = rounded.bits_to_exponent();
    let (less, more) = (power - x.constant(1.0), power + x.constant(1.0));
    less.mul_add(even, more * odd) / more.mul_add(even, less * odd)
}

#[inline(always)]
pub(super) fn sigmoid<V: Vector>(x: V) -> V {
    // At the upper limit 2ⁿ is infinite, so the result is exactly zero rather than subnormal.
    let (scale, p) = scale_and_rest((-x).at_most((bias::<V>() + 1.0) * LN_2).at_least(-SATURATED));
    let one = x.constant(1.0);
    one / (p + one).mul_add(scale, one)
}

/// `eˣ` for `x ≤ 0`, or zero where that would be subnormal.
#[inline(always)]
pub(crate) fn falling_exp<V: Vector>(x: V) -> V {
    // At the limit 2ⁿ is zero.
    let (scale, p) = scale_and_rest(x.at_least(-bias::<V>() * LN_2));
    p.mul_add(scale, scale)
}

/// The cross-entropy of `sigmoid(x)` against `target`.
#[inline(always)]
pub(crate) fn logistic_loss<V: Vector>(x: V, target: V) -> V {
    let power = falling_exp(-x.abs());
    let s = power / (power + x.constant(2.0));
    let z = s * s;
    let tail = if V::SINGLE { z.polynomial(&WIDE_LN_F32) } else { z.polynomial(&WIDE_LN_F64) };
    (x.relu() - x * target) + s.mul_add(z.mul_add(tail, -power), power)
}

#[inline(always)]
pub(super) fn cosh<V: Vector>(x: V) -> V {
    let half_exp = scaled_exp(x.abs(), -1.0);
    half_exp + x.constant(0.25) / half_exp
}

#[inline(always)]
pub(super) fn sinh<V: Vector>(x: V) -> V {
    let t = moderate_exp_m1(x.abs().at_most(SATURATED));
    let mut size = x.constant(0.5) * (t + t / (t + x.constant(1.0)));
    let large = x.constant(SATURATED).lt(x.abs());
    if V::any(large) {
        size = V::select(large, scaled_exp(x.abs(), -1.0), size);
    }
    size.copysign(x)
}

/// `ln(x · 2^shift) + correction` for a positive normal `x`.
#[inline(always)]
fn normal_ln<V: Vector>(x: V, shift: V, correction: V) -> V {
    let (m, exponent) = x.split_exponent();
    let (f, exponent) = (m - x.constant(1.0), exponent + shift);
    let s = f / (m + x.constant(1.0));
    let z = s * s;
    let tail = if V::SINGLE { z.polynomial(&LN_F32) } else { z.polynomial(&LN_F64) };
    let small = s.mul_add(z.mul_add(tail, -f), exponent.mul_add(x.constant(LN_2_LOW), correction));
    exponent.mul_add(x.constant(LN_2_HIGH), small + f)
}

/// `ln(x) + correction` for any `x`.
#[inline(always)]
fn corrected_ln<V: Vector>(x: V, correction: V) -> V {
    let (zero, infinity) = (x.constant(0.0), x.constant(f64::INFINITY));
    let tiny = x.lt(x.constant(<V::Element as num_traits::Float>::min_positive_value().as_f64()));
    if !V::any(tiny | !x.lt(infinity)) {
        return normal_ln(x, zero, correction);
    }
    let lifted = V::select(tiny, x * x.constant((1_u64 << 60) as f64), x);
    let value = normal_ln(lifted, V::select(tiny, x.constant(-60.0), zero), correction);
    let edge = V::select(x.eq(zero), -infinity, V::select(x.lt(zero), x.constant(f64::NAN), x));
    V::select(zero.lt(x) & x.lt(infinity), value, edge)
}

#[inline(always)]
pub(super) fn ln<V: Vector>(x: V) -> V {
    corrected_ln(x, x.constant(0.0))
}

#[inline(always)]
pub(super) fn ln_1p<V: Vector>(x: V) -> V {
    let sum = x.constant(1.0) + x;
    // What the sum lost to rounding, times the slope of the logarithm there.
    corrected_ln(sum, (x - (sum - x.constant(1.0))) / sum)
}
