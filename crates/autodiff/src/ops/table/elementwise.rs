//! The rows of functions that work element by element.

use std::f64::consts::{FRAC_2_SQRT_PI, PI, SQRT_2};

use tapegrad_kernels::math::Binary;

use super::plain::{at, build, sigmoid, zip};
use super::{Row, Shapes, row};
use crate::{Param, Tape, Tensor, checkpoint, custom_gradient, tensor};

const ANY: &[Shapes] = &[&[&[3, 7]], &[&[]], &[&[2, 0]]];
const PAIRS: &[Shapes] =
    &[&[&[3, 7], &[3, 7]], &[&[3, 1, 2], &[4, 1]], &[&[], &[3]], &[&[], &[]], &[&[0, 2], &[2]]];
const MATRICES: &[Shapes] = &[&[&[2, 3, 4]], &[&[0, 3]]];

macro_rules! unary {
    ($method:ident($($argument:expr),*), $plain:expr) => {
        row!(ANY, |x| x.$method($($argument),*), x.map($plain))
    };
}

macro_rules! binary {
    (|$a:ident, $b:ident| $op:expr, $plain:expr) => {
        row!(PAIRS, |$a, $b| $op, zip($a, $b, |$a, $b| $plain))
    };
}

/// By its Taylor series.
fn erf(x: f64) -> f64 {
    let terms = (0..60).scan(x, |power, n| {
        let term = *power / f64::from(2 * n + 1);
        *power *= -x * x / f64::from(n + 1);
        Some(term)
    });
    FRAC_2_SQRT_PI * terms.sum::<f64>()
}

/// By Stirling's series, far enough out that three terms do.
fn ln_gamma(x: f64) -> f64 {
    let far = x + 40.0;
    let series = (1.0 / 12.0 - (1.0 / 360.0 - 1.0 / 1260.0 / (far * far)) / (far * far)) / far;
    let shift = (0..40).map(|k| x + f64::from(k)).product::<f64>().abs().ln();
    (far - 0.5) * far.ln() - far + 0.5 * (2.0 * PI).ln() + series - shift
}

/// The same way.
fn digamma(x: f64) -> f64 {
    let far = x + 1000.0;
    let shift: f64 = (0..1000).map(|k| (x + f64::from(k)).recip()).sum();
    far.ln() - 0.5 / far - 1.0 / (12.0 * far * far) - shift
}

#[rustfmt::skip]
pub(super) fn rows() -> Vec<Row> {
    vec![
        unary!(abs(), f64::abs),
        unary!(floor(), f64::floor),
        unary!(ceil(), f64::ceil),
        unary!(round(), f64::round_ties_even),
        unary!(sign(), f64::signum),
        unary!(negate(), |x| -x),
        unary!(square(), |x| x * x),
        unary!(recip(), f64::recip).within(0.3, 3.0),
        unary!(sqrt(), f64::sqrt).within(0.3, 3.0),
        unary!(rsqrt(), |x| x.powf(-0.5)).within(0.3, 3.0),
        unary!(exp(), f64::exp),
        unary!(exp_m1(), f64::exp_m1),
        unary!(ln(), f64::ln).within(0.3, 3.0),
        unary!(ln_1p(), f64::ln_1p).within(-0.7, 3.0),
        unary!(sin(), f64::sin),
        unary!(cos(), f64::cos),
        unary!(tan(), f64::tan).within(-1.3, 1.3),
        unary!(asin(), f64::asin).within(-0.9, 0.9),
        unary!(acos(), f64::acos).within(-0.9, 0.9),
        unary!(atan(), f64::atan),
        unary!(sinh(), f64::sinh),
        unary!(cosh(), f64::cosh),
        unary!(tanh(), f64::tanh),
        unary!(erf(), erf),
        unary!(ln_gamma(), ln_gamma).within(0.3, 20.0),
        unary!(ln_gamma(), ln_gamma).within(-2.8, -2.2),
        unary!(digamma(), digamma).within(0.3, 20.0),
        unary!(digamma(), digamma).within(-2.8, -2.2),
        unary!(relu(), |x| x.max(0.0)),
        unary!(sigmoid(), sigmoid),
        unary!(log_sigmoid(), |x| sigmoid(x).ln()),
        unary!(softplus(), |x| x.exp().ln_1p()),
        unary!(silu(), |x| x * sigmoid(x)),
        unary!(gelu(), |x| 0.5 * x * (1.0 + erf(x / SQRT_2))),
        unary!(gelu_tanh(),
            |x| 0.5 * x * (1.0 + ((2.0 / PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh())),
        unary!(clamp(-0.5, 1.0), |x| x.clamp(-0.5, 1.0)),
        unary!(pow(3.0), |x| x.powi(3)),
        row!(ANY, |x| x.sqrt().is_nan() + (x.relu() / 0.0).ln().is_finite(),
            x.map(|x| f64::from(x < 0.0))),
        row!(ANY, |x| x.is_finite(), x.map(|_| 1.0)),

        binary!(|a, b| a + b,
            a + b).refusing(&[&[2, 3], &[2]], "add: the shapes [2, 3] and [2] do not broadcast"),
        binary!(|a, b| a - b, a - b),
        binary!(|a, b| a * b, a * b),
        binary!(|a, b| a / b, a / b).within(0.3, 3.0),
        binary!(|a, b| a.mul_or_zero(b), a * b),
        binary!(|a, b| a.pow(b), a.powf(b)).within(0.3, 3.0),
        binary!(|a, b| a.atan2(b), a.atan2(b)),
        binary!(|a, b| a.maximum(b), a.max(b)),
        binary!(|a, b| a.minimum(b), a.min(b)),
        binary!(|a, b| a.binary(Binary::Clip, b.abs()), a.clamp(-b.abs(), b.abs())),
        binary!(|a, b| a.binary(Binary::Huber, b.abs()),
            0.5 * (a * a - (a.abs() - b.abs()).max(0.0).powi(2))),
        binary!(|a, b| a.binary(Binary::LeakySlope, b), if a > 0.0 { 1.0 } else { b }),
        binary!(|a, b| a.clamp_min(b), a.max(b)),
        binary!(|a, b| a.clamp_max(b), a.min(b)),
        binary!(|a, b| a.leaky_relu(b), if a > 0.0 { a } else { a * b }),
        binary!(|a, b| a.elu(b), if a > 0.0 { a } else { b * a.exp_m1() }),
        // Rounding makes ties.
        binary!(|a, b| a.floor().lt(b.floor()), f64::from(a.floor() < b.floor())),
        binary!(|a, b| a.floor().le(b.floor()), f64::from(a.floor() <= b.floor())),
        binary!(|a, b| a.floor().gt(b.floor()), f64::from(a.floor() > b.floor())),
        binary!(|a, b| a.floor().ge(b.floor()), f64::from(a.floor() >= b.floor())),
        binary!(|a, b| a.floor().eq(b.floor()), f64::from(a.floor() == b.floor())),
        binary!(|a, b| a.floor().ne(b.floor()), f64::from(a.floor() != b.floor())),
        binary!(|a, b| a.relu().logical_and(b.relu()), f64::from(a > 0.0 && b > 0.0)),
        binary!(|a, b| a.relu().logical_or(b.relu()), f64::from(a > 0.0 || b > 0.0)),
        binary!(|a, b| a.relu().select(a.sqrt(), b), if a > 0.0 { a.sqrt() } else { b }),
        binary!(|a, b| a.masked_fill(b.gt(0.0), 5.0), if b > 0.0 { 5.0 } else { a }),

        row!(MATRICES, |x| x.tril(1),
            build(x.shape(), |i| at(x, i) * f64::from(i[i.len() - 1] <= i[i.len() - 2] + 1)))
            .refusing(&[&[3]], "tril: the shape [3] has fewer than 2 axes"),
        row!(MATRICES, |x| x.triu(-1),
            build(x.shape(), |i| at(x, i) * f64::from(i[i.len() - 1] + 1 >= i[i.len() - 2]))),
        row!(&[&[&[3, 2]]], |x| x * &Param::new(Tensor::linspace(2.0, 3.0, 2)),
            zip(x, &tensor![2.0, 3.0], |x, w| x * w)),
        row!(&[&[&[3, 2]]], |x| &Param::new(Tensor::linspace(2.0, 3.0, 2)) - x,
            zip(x, &tensor![2.0, 3.0], |x, w| w - x)),
        row!(&[&[&[3, 2]]], |x| &Tensor::linspace(2.0, 3.0, 2) / x,
            zip(x, &tensor![2.0, 3.0], |x, w| w / x)).within(0.3, 3.0),
        row!(ANY, |x| custom_gradient([x], |[x]| x.exp(), |[_], y, upstream| [y * upstream]),
            x.map(f64::exp)),
        row!(ANY, |x| checkpoint(x, |x| x.sin().square()), x.map(|x| x.sin().powi(2))),
        row!(ANY, |x| { x.tape().set_training(true); x.tape().reseed(5); x.dropout(0.25) }, {
            let tape = Tape::new();
            tape.reseed(5);
            let draws: Tensor<f64> = tape.rand(x.shape()).value();
            zip(x, &draws, |x, draw| if draw < 0.75 { x / 0.75 } else { 0.0 })
        }),
    ]
}
