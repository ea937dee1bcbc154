//! Each function of one number, beside its slope.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::{Math, Pointwise};

/// Spells out `impl Pointwise`, with the inlining that a SIMD kernel cannot do without.
macro_rules! pointwise {
    ($($Function:ident: |$x:ident| $value:expr, |$at:pat_param, $y:pat_param| $slope:expr;)*) => {$(
        pub(crate) struct $Function;

        impl Pointwise for $Function {
            #[inline(always)]
            fn value<M: Math>($x: M) -> M {
                $value
            }

            #[inline(always)]
            fn slope<M: Math>($at: M, $y: M) -> M {
                $slope
            }
        }
    )*};
}

pointwise! {
    Abs: |x| x.abs(), |x, _| x.sign();
    Floor: |x| x.floor(), |x, _| zero(x);
    Ceil: |x| x.ceil(), |x, _| zero(x);
    Round: |x| x.round(), |x, _| zero(x);
    Sqrt: |x| x.sqrt(), |_, y| y.constant(0.5) / y;
    Exp: |x| x.exp(), |_, y| y;
    ExpM1: |x| x.exp_m1(), |x, _| x.exp();
    Ln: |x| x.ln(), |x, _| x.recip();
    Ln1p: |x| x.ln_1p(), |x, _| (one(x) + x).recip();
    Sin: |x| x.sin(), |x, _| x.cos();
    Cos: |x| x.cos(), |x, _| -x.sin();
    Tan: |x| x.tan(), |_, y| y.mul_add(y, one(y));
    Asin: |x| x.asin(), |x, _| ((one(x) - x) * (one(x) + x)).rsqrt();
    Acos: |x| x.acos(), |x, y| -Asin::slope(x, y);
    Atan: |x| x.atan(), |x, _| x.mul_add(x, one(x)).recip();
    Sinh: |x| x.sinh(), |x, _| x.cosh();
    Cosh: |x| x.cosh(), |x, _| x.sinh();
    Tanh: |x| x.tanh(), |_, y| one(y) - y.square();
    Erf: |x| x.erf(), |x, _| x.constant(FRAC_2_SQRT_PI) * (-x.square()).exp();

    Negate: |x| -x, |x, _| x.constant(-1.0);
    Sign: |x| zero(x).less(x) - x.less(zero(x)), |x, _| zero(x);
    Square: |x| x * x, |x, _| x + x;
    Recip: |x| one(x) / x, |_, y| -y.square();
    Rsqrt: |x| x.sqrt().recip(), |_, y| y.constant(-0.5) * y.square() * y;
    Relu: |x| x.less(zero(x)).choose(zero(x), x), |_, y| zero(y).less(y);
    Sigmoid: |x| (one(x) + (-x).exp()).recip(), |_, y| y * (one(y) - y);
    Softplus: |x| x.relu() + (-x.abs()).exp().ln_1p(), |x, _| x.sigmoid();
    Silu: |x| x * x.sigmoid(), |x, _| gated_slope(x, x, one(x));
    Gelu: |x| x * x.normal_cdf(), |x, _| x.mul_add(normal_density(x), x.normal_cdf());
    GeluTanh: |x| x * (x * gelu_gate(x, 1.0)).sigmoid(),
        |x, _| gated_slope(x, x * gelu_gate(x, 1.0), gelu_gate(x, 3.0));
}

#[inline(always)]
fn zero<M: Math>(like: M) -> M {
    like.constant(0.0)
}

#[inline(always)]
fn one<M: Math>(like: M) -> M {
    like.constant(1.0)
}

/// The slope of `x · sigmoid(u)`, given `u` and its own slope.
#[inline(always)]
fn gated_slope<M: Math>(x: M, u: M, u_slope: M) -> M {
    let gate = u.sigmoid();
    // A saturated gate must give zero even where the other factors overflow.
    let spread = gate * (one(x) - gate);
    zero(x).less(spread).choose((spread * x).mul_add(u_slope, gate), gate)
}

/// With `(1 + tanh v) / 2 = sigmoid(2v)`, tanh-GELU is `x · sigmoid(x · gelu_gate(x, 1))`.
/// A `cubic_factor` of 3 gives the slope of that sigmoid's argument.
#[inline(always)]
fn gelu_gate<M: Math>(x: M, cubic_factor: f64) -> M {
    const LINEAR: f64 = 2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
    // The constant that Hendrycks and Gimpel fitted.
    const CUBIC: f64 = LINEAR * 0.044_715;
    x.square().mul_add(x.constant(CUBIC * cubic_factor), x.constant(LINEAR))
}

#[inline(always)]
pub(crate) fn normal_cdf<M: Math>(x: M) -> M {
    (x * x.constant(FRAC_1_SQRT_2)).erf().mul_add(x.constant(0.5), x.constant(0.5))
}

#[inline(always)]
fn normal_density<M: Math>(x: M) -> M {
    (x.square() * x.constant(-0.5)).exp() * x.constant(0.5 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2)
}
