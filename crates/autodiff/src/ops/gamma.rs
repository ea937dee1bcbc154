//! The logarithm of the gamma function, and its derivatives.

use std::sync::Arc;

use tapegrad_kernels::Float;

use super::slabs::fill_each;
use crate::graph::Op;
use crate::tape::{Context, External, Gradients, Var};
use crate::tensor::Shape;

/// A derivative of `ln |Γ|`, or at order zero that function itself.
struct LnGamma {
    order: i32,
}

impl<T: Float> External<T> for LnGamma {
    fn name(&self) -> &'static str {
        ["ln_gamma", "digamma", "polygamma"][self.order.min(2) as usize]
    }

    fn compute(&self, inputs: &[&[T]], _: &[Shape], output: &mut [T]) {
        const RUN: usize = 256;
        fill_each(output, RUN, 16 * RUN, |number, out, (): &mut ()| {
            for (out, x) in out.iter_mut().zip(&inputs[0][number * RUN..]) {
                *out = T::of(match self.order {
                    0 => libm::lgamma(x.as_f64()),
                    // A constant order lets the compiler unroll the commonest case.
                    1 => polygamma(0, x.as_f64()),
                    order => polygamma(order - 1, x.as_f64()),
                });
            }
        });
    }

    fn rule<'t>(&self, it: Context<'_, 't, T>) -> Gradients<'t, T> {
        vec![Some(it.upstream.mul_or_zero(it.inputs[0].ln_gamma_derivative(self.order + 1)))]
    }
}

/// Derivative `n` of the digamma function.
#[inline(always)]
fn polygamma(n: i32, x: f64) -> f64 {
    let sign = if n % 2 == 0 { 1.0 } else { -1.0 };
    let scale = -sign * (1..=n).map(f64::from).product::<f64>();
    if x < 0.0 {
        // By the reflection formula, `ψₙ(x) - (-1)ⁿ ψₙ(1 - x)` has period one.
        let [above, mirrored, below] =
            [x - x.floor(), 1.0 - x, x.floor() + 1.0 - x].map(|x| hurwitz_zeta(n + 1, x));
        return scale * (above + sign * (mirrored - below));
    }
    scale * hurwitz_zeta(n + 1, x)
}

/// `Σ (x + k)⁻ˢ` over `k ≥ 0`, by the Euler-Maclaurin formula. For `s` of one, the sum's finite part.
#[inline(always)]
fn hurwitz_zeta(s: i32, x: f64) -> f64 {
    /// The Bernoulli numbers `B₂ₖ`, each over `(2k)!`.
    const WEIGHTS: [f64; 7] = [
        1.0 / 12.0,
        -1.0 / 720.0,
        1.0 / 30_240.0,
        -1.0 / 1_209_600.0,
        1.0 / 47_900_160.0,
        -691.0 / 1_307_674_368_000.0,
        1.0 / 74_724_249_600.0,
    ];
    let power = |base: f64, exponent: i32| (0..exponent).fold(1.0, |product, _| product * base);
    // After this many terms the series is good to the last digit.
    let (order, terms) = (f64::from(s), 8 + 2 * s);
    let head: f64 = (0..terms).map(|k| power((x + f64::from(k)).recip(), s)).sum();
    let x = x + f64::from(terms);
    let step = x.recip();
    let (mut series, mut term, mut rising) = (0.5, order * step, order);
    for weight in WEIGHTS {
        series += weight * term;
        term *= (rising + 1.0) * (rising + 2.0) * step * step;
        rising += 2.0;
    }
    let integral = if s == 1 { -x.ln() } else { power(step, s - 1) / (order - 1.0) };
    head + integral + series * power(step, s)
}

impl<T: Float> Var<'_, T> {
    /// `ln |Γ(x)|`, which is `ln (x - 1)!` for a positive whole number.
    ///
    /// ```
    /// let tape = tapegrad_autodiff::Tape::<f64>::new();
    /// assert!((tape.scalar(5.0).ln_gamma().exp().item() - 24.0).abs() < 1e-12);
    /// ```
    #[track_caller]
    pub fn ln_gamma(self) -> Self {
        self.ln_gamma_derivative(0)
    }

    /// The derivative of [`ln_gamma`](Self::ln_gamma).
    #[track_caller]
    pub fn digamma(self) -> Self {
        self.ln_gamma_derivative(1)
    }

    #[track_caller]
    fn ln_gamma_derivative(self, order: i32) -> Self {
        self.tape.external(Op::Call, Arc::new(LnGamma { order }), &[self], &self.shape())
    }
}
