//! Running sums and products.

use std::sync::Arc;

use tapegrad_kernels::Float;

use super::Axis;
use super::axes::axis_of;
use super::slabs::{Slab, fill_each};
use crate::graph::Op;
use crate::tape::{Context, External, Gradients, Var};
use crate::tensor::Shape;

/// The family of scans, which is closed under differentiation.
#[derive(Clone, Copy)]
enum Kind {
    /// `yᵢ = yᵢ₋₁ + xᵢ`.
    Sum,
    /// The transpose of `Sum`: `zᵢ = zᵢ₊₁ + xᵢ`.
    SumBack,
    /// `yᵢ = yᵢ₋₁ · xᵢ`.
    Product,
    /// `yᵢ = aᵢ yᵢ₋₁ + xᵢ`, from the inputs `x` and `a`.
    Linear,
    /// The transpose of `Linear`: `zᵢ = aᵢ₊₁ zᵢ₊₁ + xᵢ`.
    LinearBack,
}

struct Scan {
    kind: Kind,
    axis: usize,
}

impl<T: Float> External<T> for Scan {
    fn name(&self) -> &'static str {
        if matches!(self.kind, Kind::Sum | Kind::SumBack) { "cumsum" } else { "cumprod" }
    }

    fn compute(&self, inputs: &[&[T]], shapes: &[Shape], output: &mut [T]) {
        let slab = Slab::around(self.axis, &shapes[0]);
        let (x, a) = (inputs[0], inputs[inputs.len() - 1]);
        // Zero beats NaN, as in every other rule.
        let times = |a: f64, b: f64| if a == 0.0 || b == 0.0 { 0.0 } else { a * b };
        let same = |y: f64| (y, y);
        match self.kind {
            Kind::Sum => run::<T, false>(slab, [x, a], output, 0.0, |y, x, _| same(y + x)),
            Kind::SumBack => run::<T, true>(slab, [x, a], output, 0.0, |z, x, _| same(z + x)),
            Kind::Product => run::<T, false>(slab, [x, a], output, 1.0, |y, x, _| same(y * x)),
            Kind::Linear => {
                run::<T, false>(slab, [x, a], output, 0.0, |y, x, a| same(times(a, y) + x))
            }
            Kind::LinearBack => {
                run::<T, true>(slab, [x, a], output, 0.0, |z, x, a| (z + x, times(a, z + x)));
            }
        }
    }

    fn rule<'t>(&self, it: Context<'_, 't, T>) -> Gradients<'t, T> {
        let Context { inputs, output, upstream } = it;
        let (axis, a) = (self.axis, inputs[inputs.len() - 1]);
        match self.kind {
            Kind::Sum => vec![Some(scan(Kind::SumBack, axis, &[upstream]))],
            Kind::SumBack => vec![Some(scan(Kind::Sum, axis, &[upstream]))],
            Kind::Product => {
                let z = scan(Kind::LinearBack, axis, &[upstream, a]);
                vec![Some(z.mul_or_zero(delayed(output, axis, 1.0)))]
            }
            Kind::Linear => {
                let z = scan(Kind::LinearBack, axis, &[upstream, a]);
                vec![Some(z), Some(z.mul_or_zero(delayed(output, axis, 0.0)))]
            }
            Kind::LinearBack => {
                let y = scan(Kind::Linear, axis, &[upstream, a]);
                vec![Some(y), Some(output.mul_or_zero(delayed(y, axis, 0.0)))]
            }
        }
    }
}

/// Carries a state along the axis, in `f64` so that long sums stay accurate. From the state and
/// an element of each input, `step` gives an element of the output and the next state.
fn run<T: Float, const BACK: bool>(
    slab: Slab,
    inputs: [&[T]; 2],
    output: &mut [T],
    start: f64,
    step: impl Fn(f64, f64, f64) -> (f64, f64) + Sync,
) {
    let advance = |state: &mut f64, out: &mut T, x: T, a: T| {
        let (value, next) = step(*state, x.as_f64(), a.as_f64());
        (*out, *state) = (T::of(value), next);
    };
    let position = |i: usize| if BACK { slab.len - 1 - i } else { i };
    fill_each(output, slab.size(), slab.size(), |number, out, states: &mut Vec<f64>| {
        let [x, a] = inputs.map(|input| slab.of(input, number));
        if slab.width == 1 {
            let mut state = start;
            (0..slab.len).map(position).for_each(|i| advance(&mut state, &mut out[i], x[i], a[i]));
            return;
        }
        states.clear();
        states.resize(slab.width, start);
        for row in (0..slab.len).map(|i| position(i) * slab.width) {
            let elements = out[row..].iter_mut().zip(&x[row..]).zip(&a[row..]);
            for (state, ((out, &x), &a)) in states.iter_mut().zip(elements) {
                advance(state, out, x, a);
            }
        }
    });
}

#[track_caller]
fn scan<'t, T: Float>(kind: Kind, axis: usize, inputs: &[Var<'t, T>]) -> Var<'t, T> {
    let x = inputs[0];
    if x.is_empty() {
        return x;
    }
    x.tape.external(Op::Call, Arc::new(Scan { kind, axis }), inputs, &x.shape())
}

/// `y` moved one position on along `axis`, with `first` in the gap.
fn delayed<T: Float>(y: Var<'_, T>, axis: usize, first: f64) -> Var<'_, T> {
    let gap = y.tape.constant(first).broadcast_to(y.narrow(axis, 0, 1).shape());
    Var::concat(&[gap, y.slice(axis, ..-1)], axis)
}

impl<T: Float> Var<'_, T> {
    /// The running sum along `axis`.
    #[track_caller]
    pub fn cumsum(self, axis: impl Axis) -> Self {
        scan(Kind::Sum, axis_of("cumsum", axis, &self.shape()), &[self])
    }

    /// The running product along `axis`. Its derivatives are right at zeros too.
    #[track_caller]
    pub fn cumprod(self, axis: impl Axis) -> Self {
        scan(Kind::Product, axis_of("cumprod", axis, &self.shape()), &[self])
    }
}
