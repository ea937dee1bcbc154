//! Derivatives of functions. Each wraps its argument in a node of its own, so that nested ones
//! never confuse their variables.
//!
//! Stable Rust cannot make a closure panic at its caller's line, so the refusals of the closures
//! that these return begin with the line that made them.

use std::cell::Cell;
use std::panic::Location;

use tapegrad_kernels::Float;

use super::Variable;
use super::batch::map_rows;
use super::gradient::{no_scalar, unfit_upstream};
use crate::tape::{Operand, Var};

/// The function that gives the gradient of `f`, which must return a scalar.
///
/// ```
/// use tapegrad_autodiff::{Tape, grad};
///
/// let tape = Tape::<f64>::new();
/// let second = grad(grad(|x| x * x * x));
/// assert_eq!(second(tape.scalar(2.0)).item(), 12.0);
/// ```
#[track_caller]
pub fn grad<'t, T: Float>(
    f: impl Fn(Var<'t, T>) -> Var<'t, T> + Copy,
) -> impl Fn(Var<'t, T>) -> Var<'t, T> + Copy {
    let both = value_and_grad(f);
    move |x| both(x).1
}

/// The function that gives the value of `f` and its gradient, from one call of `f`.
#[track_caller]
pub fn value_and_grad<'t, T: Float>(
    f: impl Fn(Var<'t, T>) -> Var<'t, T> + Copy,
) -> impl Fn(Var<'t, T>) -> (Var<'t, T>, Var<'t, T>) + Copy {
    let site = Location::caller();
    move |x| {
        let x = x.fresh();
        let y = f(x);
        assert!(y.len() == 1, "{site}: {}", no_scalar("grad", &y.shape()));
        (y, y.grad(x))
    }
}

/// The function that gives the [Jacobian](Var::jacobian) of `f`.
pub fn jacobian<'t, T: Float>(
    f: impl Fn(Var<'t, T>) -> Var<'t, T> + Copy,
) -> impl Fn(Var<'t, T>) -> Var<'t, T> + Copy {
    move |x| {
        let x = x.fresh();
        f(x).jacobian(x)
    }
}

/// The function that gives the [Hessian](Var::hessian) of `f`, which must return a scalar.
#[track_caller]
pub fn hessian<'t, T: Float>(
    f: impl Fn(Var<'t, T>) -> Var<'t, T> + Copy,
) -> impl Fn(Var<'t, T>) -> Var<'t, T> + Copy {
    jacobian(grad(f))
}

/// `f(x)`, and the function that takes an upstream gradient back to `x`.
#[track_caller]
pub fn vjp<'t, T: Float>(
    f: impl FnOnce(Var<'t, T>) -> Var<'t, T>,
    x: Var<'t, T>,
) -> (Var<'t, T>, impl Fn(Var<'t, T>) -> Var<'t, T> + Copy) {
    let x = x.fresh();
    let (y, site) = (f(x), Location::caller());
    (y, move |upstream| {
        let (own, other) = (y.shape(), upstream.shape());
        assert!(own == other, "{site}: {}", unfit_upstream(&own, &other));
        y.vjp(upstream, &[x])[0]
    })
}

/// `f(x)`, and how fast it changes as `x` moves along `tangent`.
#[track_caller]
pub fn jvp<'t, T: Float>(
    f: impl FnOnce(Var<'t, T>) -> Var<'t, T>,
    x: Var<'t, T>,
    tangent: impl Operand<'t, T> + Copy,
) -> (Var<'t, T>, Var<'t, T>) {
    let x = x.fresh();
    let y = f(x);
    (y, y.jvp(&[(x, tangent)]))
}

/// The Hessian of `f` at `x`, times `vector`.
#[track_caller]
pub fn hvp<'t, T: Float>(
    f: impl FnOnce(Var<'t, T>) -> Var<'t, T>,
    x: Var<'t, T>,
    vector: impl Operand<'t, T> + Copy,
) -> Var<'t, T> {
    let x = x.fresh();
    f(x).hvp(&[(x, vector)])[0]
}

/// What `f` gives for each row of the `batches`, stacked along a new first axis.
///
/// `f` is called once, and each of its ops then runs on all rows together. Each row draws its own
/// random numbers. If `f` reads a value that depends on its row or on those numbers, it is called
/// for every row.
///
/// ```
/// use tapegrad_autodiff::{Tape, grad, tensor, vmap};
///
/// let tape = Tape::<f64>::new();
/// let points = tape.input(&tensor![1.0, 2.0, 3.0]);
/// assert_eq!(vmap([points], |[x]| grad(|x| x * x)(x)).to_vec(), [2.0, 4.0, 6.0]);
/// ```
///
/// # Panics
/// If the batches differ in the length of their first axis.
#[track_caller]
pub fn vmap<'t, T: Float, const N: usize>(
    batches: [Var<'t, T>; N],
    f: impl Fn([Var<'t, T>; N]) -> Var<'t, T>,
) -> Var<'t, T> {
    const { assert!(N > 0, "vmap needs a batch") };
    map_rows("vmap", &batches, |row| vec![f(std::array::from_fn(|i| row[i]))])[0]
}

/// The gradient of each row's own `loss` by each of `by`, with the rows along a new first axis.
/// It runs as [`vmap`] does.
///
/// ```
/// use tapegrad_autodiff::{Param, Tape, per_sample_grads, tensor};
///
/// let (tape, w) = (Tape::<f64>::new(), Param::new(tensor![1.0, 1.0]));
/// let (xs, ys) = (tape.input(&tensor![[1.0, 2.0], [3.0, 4.0]]), tape.input(&tensor![2.0, 8.0]));
/// let gradients = per_sample_grads([xs, ys], &[&w], |[x, y]| x.matmul(&w).mse(y));
/// assert_eq!(gradients[0].value(), tensor![[2.0, 4.0], [-6.0, -8.0]]);
/// ```
#[track_caller]
pub fn per_sample_grads<'t, T: Float, const N: usize>(
    batches: [Var<'t, T>; N],
    by: &[impl Variable<'t, T>],
    loss: impl Fn([Var<'t, T>; N]) -> Var<'t, T>,
) -> Vec<Var<'t, T>> {
    const { assert!(N > 0, "per_sample_grads needs a batch") };
    let refused = Cell::new(None);
    let gradients = map_rows("per_sample_grads", &batches, |row| {
        let loss = loss(std::array::from_fn(|i| row[i]));
        if loss.len() != 1 {
            refused.set(Some(loss.shape()));
            return Vec::new();
        }
        loss.vjp(loss.seed(), by)
    });
    if let Some(shape) = refused.take() {
        panic!("{}", no_scalar("per_sample_grads", &shape));
    }
    gradients
}
