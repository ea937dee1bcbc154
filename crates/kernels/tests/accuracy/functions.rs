//! Sweeps of every elementwise function, with errors in units in the last place (ULP).

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, PI};

use rand::RngExt;
use tapegrad_kernels::math::{Binary, Unary};
use tapegrad_kernels::{Float, Formula, Kind};

use crate::{execute, rng};

/// The most error allowed. For `f64` it includes that of the reference, which is below 1.
const LIMIT: f64 = 4.0;

fn sigmoid(x: f64) -> f64 {
    if x < 0.0 { x.exp() / (1.0 + x.exp()) } else { 1.0 / (1.0 + (-x).exp()) }
}

fn softplus(x: f64) -> f64 {
    if x > 0.0 { x + (-x).exp().ln_1p() } else { x.exp().ln_1p() }
}

fn unary(function: Unary, x: f64) -> f64 {
    match function {
        Unary::Abs => x.abs(),
        Unary::Floor => x.floor(),
        Unary::Ceil => x.ceil(),
        Unary::Round => x.round_ties_even(),
        Unary::Sqrt => x.sqrt(),
        Unary::Exp => x.exp(),
        Unary::ExpM1 => x.exp_m1(),
        Unary::Ln => x.ln(),
        Unary::Ln1p => x.ln_1p(),
        Unary::Sin => x.sin(),
        Unary::Cos => x.cos(),
        Unary::Tan => x.tan(),
        Unary::Asin => x.asin(),
        Unary::Acos => x.acos(),
        Unary::Atan => x.atan(),
        Unary::Sinh => x.sinh(),
        Unary::Cosh => x.cosh(),
        Unary::Tanh => x.tanh(),
        Unary::Erf => libm::erf(x),
        Unary::Negate => -x,
        Unary::Sign => f64::from(x > 0.0) - f64::from(x < 0.0),
        Unary::Square => x * x,
        Unary::Recip => x.recip(),
        Unary::Rsqrt => x.sqrt().recip(),
        Unary::Relu if x < 0.0 => 0.0,
        Unary::Relu => x,
        Unary::Sigmoid => sigmoid(x),
        Unary::Softplus => softplus(x),
        Unary::Silu => x * sigmoid(x),
        Unary::Gelu => x * (0.5 * libm::erfc(-x * FRAC_1_SQRT_2)),
        Unary::GeluTanh => x * sigmoid((8.0 / PI).sqrt() * (x + 0.044715 * x.powi(3))),
    }
}

/// A size below which an error counts against that size and not against the result.
fn floor<T: Float>(function: Unary, x: f64) -> f64 {
    let tiny = T::min_positive_value().as_f64();
    match function {
        // These gates are accurate beside one, so their far tails are accurate beside `x`.
        Unary::Gelu | Unary::GeluTanh => x.abs(),
        // A sigmoid that would be subnormal is zero.
        Unary::Sigmoid | Unary::Silu => tiny / T::epsilon().as_f64() * x.abs(),
        _ => tiny,
    }
}

fn error<T: Float>(ours: T, exact: f64, floor: f64) -> f64 {
    if ours == T::of(exact) || (ours.is_nan() && exact.is_nan()) {
        return 0.0;
    }
    let size = exact.abs().max(floor).max(T::min_positive_value().as_f64());
    let error = (ours.as_f64() - exact).abs()
        / (size.log2().floor() - 1.0).exp2()
        / (2.0 * T::epsilon().as_f64());
    if error.is_nan() { f64::INFINITY } else { error }
}

fn edges<T: Float>() -> Vec<T> {
    let (tiny, huge) = (T::min_positive_value(), T::max_value());
    let plain =
        [0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 6.0, 40.0, f64::INFINITY, f64::NAN].map(T::of);
    let limits = [
        tiny,
        tiny * T::epsilon(),
        huge,
        huge.ln(),
        tiny.ln(),
        huge.ln() + T::of(0.5),
        T::epsilon().recip(),
    ];
    let neighbours = |x: T| [x, x * (T::one() + T::epsilon()), x * (T::one() - T::epsilon())];
    plain.into_iter().chain(limits).flat_map(neighbours).flat_map(|x| [x, -x]).collect()
}

/// Edge values, numbers of every size, dense sweeps at several scales, and the hardest angles.
fn samples<T: Float>() -> Vec<T> {
    let (mut values, mut rng) = (edges::<T>(), rng());
    let exponents = T::max_value().as_f64().log2();
    for _ in 0..10_000 {
        let sign = if rng.random() { 1.0 } else { -1.0 };
        values.push(T::of(sign * rng.random_range(-exponents - 20.0..exponents).exp2()));
        for scale in [1.0, 6.0, 110.0, 760.0, 7e3, 2e6] {
            values.push(T::of(rng.random_range(-scale..scale)));
        }
    }
    values.extend((1..5000).flat_map(|n| [n, n * 211]).map(|n| T::of(f64::from(n) * FRAC_PI_2)));
    values
}

fn map<T: Float>(formula: Formula, inputs: &[&[T]]) -> Vec<T> {
    let mut output = vec![T::zero(); inputs[0].len()];
    let strides = vec![&[1][..]; inputs.len() + 1];
    execute(Kind::Map(formula), &[output.len()], &strides, &mut output, inputs);
    output
}

/// A complaint about the worst of some errors, if it is over the limit.
fn judge<T: Float>(
    name: &str,
    errors: impl Iterator<Item = f64>,
    at: impl Fn(usize) -> String,
) -> Option<String> {
    let (i, worst) = errors.enumerate().max_by(|a, b| a.1.total_cmp(&b.1)).expect("samples");
    let report = format!("{name} in {}: {worst:.2} ULP at {}", T::NAME, at(i));
    println!("{report}");
    (worst > LIMIT).then_some(report)
}

fn sweep_unary<T: Float>() -> Vec<String> {
    let x = samples::<T>();
    let sweep = |&function: &Unary| {
        let y = map(Formula::Unary(function), &[&x]);
        let errors = x
            .iter()
            .zip(&y)
            .map(|(x, &y)| error(y, unary(function, x.as_f64()), floor::<T>(function, x.as_f64())));
        judge::<T>(function.name(), errors, |i| format!("{:e}, giving {:e}", x[i], y[i]))
    };
    Unary::ALL.iter().filter_map(sweep).collect()
}

fn sweep_binary<T: Float>() -> Vec<String> {
    let (edges, samples, mut rng) = (edges::<T>(), samples::<T>(), rng());
    let mut pairs: Vec<(T, T)> =
        edges.iter().flat_map(|&a| edges.iter().map(move |&b| (a, b))).collect();
    for &a in &samples {
        let others =
            [samples[rng.random_range(0..samples.len())], T::of(rng.random_range(-8..8).into())];
        pairs.extend(others.map(|b| (a, b)));
    }
    let (a, b): (Vec<T>, Vec<T>) = pairs.into_iter().unzip();
    let sweep = |(function, exact): (Binary, fn(f64, f64) -> f64)| {
        let y = map(Formula::Binary(function), &[&a, &b]);
        let errors = (0..y.len()).map(|i| error(y[i], exact(a[i].as_f64(), b[i].as_f64()), 0.0));
        judge::<T>(function.name(), errors, |i| {
            format!("{:e} and {:e}, giving {:e}", a[i], b[i], y[i])
        })
    };
    [sweep((Binary::Pow, f64::powf)), sweep((Binary::Atan2, f64::atan2))]
        .into_iter()
        .flatten()
        .collect()
}

#[test]
fn functions_of_one_number_are_accurate() {
    let failures = [sweep_unary::<f32>(), sweep_unary::<f64>()].concat();
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn powers_and_angles_are_accurate() {
    let failures = [sweep_binary::<f32>(), sweep_binary::<f64>()].concat();
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn whole_powers_of_whole_numbers_are_exact() {
    for (base, exponent) in (-20..=20).flat_map(|base| (0..6).map(move |exponent| (base, exponent)))
    {
        let power = f32::backend().binary(Binary::Pow, base as f32, exponent as f32);
        assert_eq!(power, i32::pow(base, exponent) as f32, "{base}^{exponent}");
    }
}

#[test]
fn a_result_does_not_depend_on_its_neighbours() {
    let x = &samples::<f32>()[..2000];
    for &function in Unary::ALL {
        for (&x, y) in x.iter().zip(map(Formula::Unary(function), &[x])) {
            let alone = f32::backend().unary(function, x);
            assert!(
                alone == y || (alone.is_nan() && y.is_nan()),
                "{function:?}({x}): {alone} and {y}"
            );
        }
    }
}
