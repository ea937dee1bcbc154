//! Trigonometry, powers and the error function, on vectors.
//!
//! The polynomials are Chebyshev interpolants, made with mpmath's `chebyfit` at 50 digits.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, PI};

use super::Vector;
use crate::math::Math;

/// `(sin r - r) / r³` as a polynomial in `r²`, for `|r|` up to a little over `π/4`.
const SIN_F32: [f64; 3] = [-0.16666664410207002, 0.008332700249708166, -0.00019577721430072252];
const SIN_F64: [f64; 7] = [
    -0.16666666666666666,
    0.008333333333333331,
    -0.0001984126984126402,
    2.7557319218542833e-06,
    -2.5052105961377e-08,
    1.605848950955874e-10,
    -7.584263996034166e-13,
];

/// `(cos r - 1 + r²/2) / r⁴`, likewise.
const COS_F32: [f64; 3] = [0.04166666440691311, -0.0013888254915538887, 2.4537750767028216e-05];
const COS_F64: [f64; 6] = [
    0.041666666666666664,
    -0.001388888888888707,
    2.4801587298282115e-05,
    -2.755731702592346e-07,
    2.0876096058995368e-09,
    -1.1379086634729478e-11,
];

/// `π/2` in parts. All but the last have so few bits that their multiples are exact, for any
/// angle up to the limit.
const QUARTER_TURN_F32: [f64; 4] =
    [1.57080078125, -4.453584551811218e-06, -8.706138032721356e-10, 6.223371969669989e-14];
const QUARTER_TURN_F64: [f64; 4] =
    [1.5707963267341256, 6.077100506303966e-11, 2.0222662487111665e-21, 8.4784276603689e-32];
const ANGLE_LIMIT_F32: f64 = 6e3;
const ANGLE_LIMIT_F64: f64 = 1.6e6;

/// `(asin r - r) / r³` as a polynomial in `r²`, for `|r| ≤ 1/2`.
const ASIN_F32: [f64; 5] = [
    0.16666672414795305,
    0.07498855072600821,
    0.04500138006991017,
    0.026554542206161328,
    0.038085023561092654,
];
const ASIN_F64: [f64; 13] = [
    0.16666666666666669,
    0.07499999999998433,
    0.04464285714635543,
    0.030381944138531247,
    0.02237217294214989,
    0.017352392720869973,
    0.013971212973552933,
    0.011479177415184906,
    0.01032281435018578,
    0.005457506718640358,
    0.01740087944269402,
    -0.014851887071247204,
    0.028757851367421566,
];

/// `(atan r - r) / r³` as a polynomial in `r²`, for `|r| ≤ 1`.
const ATAN_F32: [f64; 9] = [
    -0.3333333173306352,
    0.1999973932983558,
    -0.14278568748210602,
    0.11033764115313455,
    -0.08656880430154522,
    0.06250169444749563,
    -0.03587153898204336,
    0.013507771427020535,
    -0.002386997316724113,
];
const ATAN_F64: [f64; 21] = [
    -0.3333333333333333,
    0.19999999999999554,
    -0.14285714285648404,
    0.11111111107234799,
    -0.09090908969557403,
    0.07692305354678655,
    -0.06666636435777692,
    0.05882074956371294,
    -0.05261265735709454,
    0.04752086773576656,
    -0.04308119655330471,
    0.03872640214042632,
    -0.033750132001619734,
    0.027567942297344678,
    -0.020238706986393514,
    0.012756172907694298,
    -0.006575683344151699,
    0.002622977891906089,
    -0.0007518472526973822,
    0.0001368724853148122,
    -1.1832505417555692e-05,
];

/// `erf(x) / x - 1` as a polynomial in `x²`, for `|x| ≤ 1`.
const ERF_F32: [f64; 7] = [
    0.12837916584835093,
    -0.37612626666720334,
    0.11283594715160218,
    -0.026854212010626412,
    0.005189087423433974,
    -0.000801686428716587,
    7.875875062685488e-05,
];
const ERF_F64: [f64; 13] = [
    0.1283791670955126,
    -0.3761263890318375,
    0.11283791670954879,
    -0.026866170645076792,
    0.0052239776248180145,
    -0.000854832698083379,
    0.0001205533111164271,
    -1.4925595266831182e-05,
    1.6461000484121368e-06,
    -1.6350312701054695e-07,
    1.4659775274047436e-08,
    -1.1372848856791674e-09,
    5.957176147748911e-11,
];

/// `Φ(-x) · exp(x² / 2) / t` as a polynomial in `t = 1 / (1 + 0.35 x)`: a weighted minimax fit for
/// `0 ≤ x ≤ 14`.
const NORMAL_TAIL: [f64; 7] =
    [0.139776685, 0.136865702, 0.143195304, 0.00881251972, 0.211247749, -0.184545023, 0.0446470985];

/// `ln(erfc x) + x²` as a polynomial in `x - 1`, for `1 ≤ x ≤ 4`.
const ERFC_F32: [f64; 9] = [
    -0.8496055068535158,
    -0.6389676995839995,
    0.1568952584237443,
    -0.04157574036051611,
    0.010077808029144182,
    -0.002054300956557328,
    0.0003202395664450733,
    -3.2960831372440634e-05,
    1.6371514145936436e-06,
];
/// `erfc(x) · exp(x²)` as a polynomial in `(x - 2) / (x + 2)`, for `1 ≤ x ≤ 6`.
const ERFC_F64: [f64; 16] = [
    0.2553956763105057,
    -0.4271858474139585,
    0.24165819424248763,
    -0.07897858101571269,
    0.0037328924016564484,
    0.006997461739200575,
    -0.0008471431229415333,
    -0.0009819771114740715,
    4.355265359817883e-05,
    0.00017436477257256738,
    2.7560352756678313e-05,
    -2.7640727821912852e-05,
    -1.4166339069117108e-05,
    1.859427387429402e-06,
    4.146302183268488e-06,
    -2.22812957637235e-07,
];

/// Whichever polynomial suits the type.
#[inline(always)]
fn fitted<V: Vector, const S: usize, const D: usize>(
    x: V,
    single: &[f64; S],
    double: &[f64; D],
) -> V {
    if V::SINGLE { x.polynomial(single) } else { x.polynomial(double) }
}

/// For a whole number `n`, whether it lies in the upper half of its `period`.
#[inline(always)]
fn in_upper_half<V: Vector>(n: V, period: f64) -> V::Mask {
    let periods = n * n.constant(1.0 / period);
    n.constant(0.5).le(periods - periods.floor())
}

/// Writes `x` as `n·π/2 + r` and returns `n`, `sin r` and `cos r`.
#[inline(always)]
fn quarter_turns<V: Vector>(x: V) -> (V, V, V) {
    let (n, mut r) = ((x * x.constant(FRAC_2_PI)).round(), x);
    for part in if V::SINGLE { QUARTER_TURN_F32 } else { QUARTER_TURN_F64 } {
        r = n.mul_add(x.constant(-part), r);
    }
    let z = r * r;
    let cosine = z.mul_add(fitted(z, &COS_F32, &COS_F64), x.constant(-0.5));
    (n, (r * z).mul_add(fitted(z, &SIN_F32, &SIN_F64), r), z.mul_add(cosine, x.constant(1.0)))
}

/// `value`, but from `exact` in the rare lanes whose angle is too large for [`quarter_turns`].
#[inline(always)]
fn unless_huge<V: Vector>(x: V, value: V, exact: fn(f64) -> f64) -> V {
    let huge = x.constant(if V::SINGLE { ANGLE_LIMIT_F32 } else { ANGLE_LIMIT_F64 }).lt(x.abs());
    if V::any(huge) { V::select(huge, x.zip_lanes(x, |x, _| exact(x)), value) } else { value }
}

/// `sin(x + shift·π/2)`.
#[inline(always)]
fn shifted_sin<V: Vector>(x: V, shift: f64) -> V {
    let (n, sine, cosine) = quarter_turns(x);
    let n = n + x.constant(shift);
    let value = V::select(in_upper_half(n, 2.0), cosine, sine);
    V::select(in_upper_half(n, 4.0), -value, value)
}

#[inline(always)]
pub(super) fn sin<V: Vector>(x: V) -> V {
    unless_huge(x, shifted_sin(x, 0.0), libm::sin)
}

#[inline(always)]
pub(super) fn cos<V: Vector>(x: V) -> V {
    unless_huge(x, shifted_sin(x, 1.0), libm::cos)
}

#[inline(always)]
pub(super) fn tan<V: Vector>(x: V) -> V {
    let (n, sine, cosine) = quarter_turns(x);
    let odd = in_upper_half(n, 2.0);
    unless_huge(x, V::select(odd, -cosine, sine) / V::select(odd, sine, cosine), libm::tan)
}

/// Whether `|x| > 1/2`, with half of `acos |x|` where it is and `asin |x|` where it is not.
#[inline(always)]
fn arc<V: Vector>(x: V) -> (V::Mask, V) {
    let (size, half) = (x.abs(), x.constant(0.5));
    let large = half.lt(size);
    let z = V::select(large, size.mul_add(-half, half), x * x);
    let r = V::select(large, z.sqrt(), size);
    (large, (r * z).mul_add(fitted(z, &ASIN_F32, &ASIN_F64), r))
}

#[inline(always)]
pub(super) fn asin<V: Vector>(x: V) -> V {
    let (large, angle) = arc(x);
    V::select(large, x.constant(FRAC_PI_2) - (angle + angle), angle).copysign(x)
}

#[inline(always)]
pub(super) fn acos<V: Vector>(x: V) -> V {
    let (large, angle) = arc(x);
    let near_ends =
        V::select(x.lt(x.constant(0.0)), x.constant(PI) - (angle + angle), angle + angle);
    V::select(large, near_ends, x.constant(FRAC_PI_2) - angle.copysign(x))
}

/// The angle of a point whose coordinates are not negative.
#[inline(always)]
fn first_quadrant_angle<V: Vector>(y: V, x: V) -> V {
    let steep = x.lt(y);
    let ratio = V::select(steep, x, y) / V::select(steep, y, x);
    // Two zeros and two infinities have no ratio.
    let r = V::select(x.eq(y), x.constant(0.0).less(x), ratio);
    let angle = (r * r * r).mul_add(fitted(r * r, &ATAN_F32, &ATAN_F64), r);
    V::select(steep, x.constant(FRAC_PI_2) - angle, angle)
}

#[inline(always)]
pub(super) fn atan<V: Vector>(x: V) -> V {
    first_quadrant_angle(x.abs(), x.constant(1.0)).copysign(x)
}

#[inline(always)]
pub(super) fn atan2<V: Vector>(y: V, x: V) -> V {
    let angle = first_quadrant_angle(y.abs(), x.abs());
    let leftwards = x.constant(1.0).copysign(x).lt(x.constant(0.0));
    V::select(leftwards, x.constant(PI) - angle, angle).copysign(y)
}

#[inline(always)]
pub(super) fn erf<V: Vector>(x: V) -> V {
    let (one, two) = (x.constant(1.0), x.constant(2.0));
    let near = x.mul_add(fitted(x * x, &ERF_F32, &ERF_F64), x);
    // Beyond these limits the result rounds to one.
    let size = x.abs().at_most(if V::SINGLE { 4.0 } else { 6.0 });
    let complement = match V::SINGLE {
        true => size.mul_add(-size, (size - one).polynomial(&ERFC_F32)).exp(),
        false => (-size * size).exp() * ((size - two) / (size + two)).polynomial(&ERFC_F64),
    };
    V::select(size.lt(one), near, (one - complement).copysign(x))
}

/// In `f32` this shares its exponential with the density, which GELU's slope needs beside it.
#[inline(always)]
pub(super) fn normal_cdf<V: Vector>(x: V) -> V {
    if !V::SINGLE {
        return crate::math::pointwise::normal_cdf(x);
    }
    let one = x.constant(1.0);
    let t = one / x.abs().mul_add(x.constant(0.35), one);
    let tail = t * t.polynomial(&NORMAL_TAIL) * (x.square() * x.constant(-0.5)).exp();
    V::select(x.lt(x.constant(0.0)), tail, one - tail)
}

#[inline(always)]
pub(super) fn pow<V: Vector>(base: V, exponent: V) -> V {
    if !V::SINGLE {
        return base.zip_lanes(exponent, libm::pow);
    }
    // The logarithm needs more digits than the result has, and then powers such as 3² are exact.
    let size = base.abs().zip_wide(
        exponent,
        #[inline(always)]
        |size, exponent| size.ln().mul_or_zero(exponent).exp(),
    );
    let negative = base.lt(base.constant(0.0)) & base.constant(f64::NEG_INFINITY).lt(base);
    let whole = exponent.floor().eq(exponent);
    let signed = V::select(whole & in_upper_half(exponent, 2.0), size.copysign(base), size);
    V::select(negative & !whole, base.constant(f64::NAN), signed)
}
