//! Linear systems, inverses and determinants. A matrix is factored once, for its value and for
//! derivatives of every order.

mod elimination;
mod lu;

use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
use faer::traits::RealField;
use lu::Lu;
use smallvec::SmallVec;
use tapegrad_kernels::{Dims, Float};

use super::slabs::fill_each;
use crate::graph::Op;
use crate::tape::{Context, External, Gradients, Operand, Var};
use crate::tensor::Shape;
use crate::tensor::shape::{broadcast, count};

/// The first input of each is a stack of matrices `A`, and the second their factors.
#[derive(Clone, Copy)]
enum Routine {
    /// Has only the first input.
    Factor,
    /// `A⁻¹b` or `A⁻ᵀb`, for the third input `b`.
    Solve {
        transposed: bool,
    },
    Determinant,
    LnDeterminant,
    Cofactors,
}

impl Routine {
    fn on_each<T: Float + RealField>(self, inputs: &[&[T]], shape: &[usize], output: &mut [T]) {
        let [batch @ .., _, n] = shape else { unreachable!("checked when recorded") };
        let (n, matrices) = (*n, count(batch).max(1));
        let size = output.len() / matrices;
        fill_each(output, size, n * size.max(n), |number, out, _: &mut ()| {
            let own = |input: usize| {
                let len = inputs[input].len() / matrices;
                &inputs[input][number * len..][..len]
            };
            let factors = || Lu { n, packed: own(1) };
            match self {
                Self::Factor => _ = Lu::factor(n, own(0), out),
                Self::Solve { transposed } => {
                    out.copy_from_slice(own(2));
                    factors().solve(transposed, out);
                }
                Self::Determinant => out[0] = T::of(factors().determinant()),
                Self::LnDeterminant => out[0] = T::of(factors().ln_determinant()),
                Self::Cofactors if factors().is_singular() => {
                    lu::singular_cofactors(n, own(0), out)
                }
                Self::Cofactors => factors().cofactors(out),
            }
        });
    }
}

// These are not generic, so that faer is compiled here once and not in each user's crate.
#[inline(never)]
fn in_f32(routine: Routine, inputs: &[&[f32]], shape: &[usize], output: &mut [f32]) {
    routine.on_each(inputs, shape, output);
}

#[inline(never)]
fn in_f64(routine: Routine, inputs: &[&[f64]], shape: &[usize], output: &mut [f64]) {
    routine.on_each(inputs, shape, output);
}

/// The same slices, under another name for their type.
fn cast_each<'a, T: Float, Same: Float>(slices: &[&'a [T]]) -> SmallVec<&'a [Same], 3> {
    slices.iter().map(|slice| cast_slice(slice)).collect()
}

impl<T: Float> External<T> for Routine {
    fn name(&self) -> &'static str {
        match self {
            Self::Factor => "lu",
            Self::Solve { .. } => "solve",
            Self::Determinant | Self::Cofactors => "det",
            Self::LnDeterminant => "ln_abs_det",
        }
    }

    fn compute(&self, inputs: &[&[T]], shapes: &[Shape], output: &mut [T]) {
        match T::DIGITS {
            f32::MANTISSA_DIGITS => {
                in_f32(*self, &cast_each(inputs), &shapes[0], cast_slice_mut(output))
            }
            _ => in_f64(*self, &cast_each(inputs), &shapes[0], cast_slice_mut(output)),
        }
    }

    fn rule<'t>(&self, it: Context<'_, 't, T>) -> Gradients<'t, T> {
        let Context { inputs, output, upstream } = it;
        let &[matrix, factors, ..] = inputs else { return vec![None] };
        let a = Factored { matrix, factors };
        match *self {
            Self::Factor => unreachable!("it has one input"),
            Self::Solve { transposed } => {
                let by_b = a.solve(!transposed, upstream);
                let (left, right) = if transposed { (output, by_b) } else { (by_b, output) };
                vec![Some((-left).matmul(right.t())), None, Some(by_b)]
            }
            Self::Determinant => {
                let cofactors = a.apply(Self::Cofactors, None, &matrix.shape());
                vec![Some(upstream.unsqueeze(-1).unsqueeze(-1).mul_or_zero(cofactors)), None]
            }
            Self::LnDeterminant => {
                let slope = a.solve(true, identity_like(matrix));
                vec![Some(upstream.unsqueeze(-1).unsqueeze(-1).mul_or_zero(slope)), None]
            }
            Self::Cofactors => {
                let trace = (upstream * output).sum_keep([-2, -1]);
                let b = trace * identity_like(matrix) - upstream.t().matmul(output);
                vec![Some(a.solve(true, b)), None]
            }
        }
    }
}

/// A stack of square matrices. Gradients go to `matrix`, and arithmetic is done with `factors`.
#[derive(Clone, Copy)]
struct Factored<'t, T> {
    matrix: Var<'t, T>,
    factors: Var<'t, T>,
}

impl<'t, T: Float> Factored<'t, T> {
    #[track_caller]
    fn new(op: &str, matrix: Var<'t, T>) -> Self {
        let own = matrix.shape();
        let shape: Dims = match &*own {
            [batch @ .., n, m] if n == m => {
                batch.iter().copied().chain([lu::packed_len(*n)]).collect()
            }
            _ => panic!("{op}: the last two axes of {own:?} are not a square matrix"),
        };
        let factors =
            matrix.tape.external(Op::Call, Arc::new(Routine::Factor), &[matrix.detach()], &shape);
        Self { matrix, factors }
    }

    #[track_caller]
    fn apply(self, routine: Routine, b: Option<Var<'t, T>>, shape: &[usize]) -> Var<'t, T> {
        let inputs = [self.matrix, self.factors, b.unwrap_or(self.matrix)];
        let inputs = &inputs[..2 + usize::from(b.is_some())];
        self.matrix.tape.external(Op::Call, Arc::new(routine), inputs, shape)
    }

    #[track_caller]
    fn solve(self, transposed: bool, b: Var<'t, T>) -> Var<'t, T> {
        self.apply(Routine::Solve { transposed }, Some(b), &b.shape())
    }
}

#[track_caller]
fn identity_like<T: Float>(matrix: Var<'_, T>) -> Var<'_, T> {
    let shape = matrix.shape();
    let positions = matrix.tape.arange(shape[shape.len() - 1]);
    positions.unsqueeze(1).eq(positions).broadcast_to(shape)
}

impl<'t, T: Float> Var<'t, T> {
    /// The `x` with `self · x = b`. `b` is one vector `[n]` or matrices `[.., n, k]`, and leading
    /// axes broadcast. A singular matrix gives infinities or NaN.
    #[track_caller]
    pub fn solve(self, b: impl Operand<'t, T>) -> Self {
        let (a, b) = (Factored::new("solve", self), b.on(self.tape));
        let columns = if b.rank() == 1 { b.unsqueeze(1) } else { b };
        let (own, other) = (self.shape(), columns.shape());
        let fitted = match (&*own, &*other) {
            ([left @ .., _, n], [right @ .., rows, k]) if n == rows => {
                broadcast(left, right).ok().map(|batch| (batch, *n, *k))
            }
            _ => None,
        };
        let Some((batch, n, k)) = fitted else {
            panic!("solve: the shapes {own:?} and {:?} do not fit", b.shape());
        };
        let stacked = |last: &[usize]| -> Dims { batch.iter().chain(last).copied().collect() };
        let x = if count(&own[..own.len() - 2]) == 1 && count(&batch) > 1 {
            // One matrix serves all, so its copies are avoided by putting the columns side by side.
            let a = Factored { matrix: self.reshape([n, n]), factors: a.factors.flatten() };
            let wide = columns.reshape([count(&batch), n, k]).transpose(0, 1);
            let x = a.solve(false, wide.flatten_from(1));
            x.reshape(wide.shape()).transpose(0, 1).reshape(stacked(&[n, k]))
        } else {
            let matrix = self.broadcast_to(stacked(&[n, n]));
            let a =
                Factored { matrix, factors: a.factors.broadcast_to(stacked(&[lu::packed_len(n)])) };
            a.solve(false, columns.broadcast_to(stacked(&[n, k])))
        };
        if b.rank() == 1 { x.squeeze(-1) } else { x }
    }

    /// The inverse of each matrix in the last two axes. A singular one gives infinities or NaN.
    #[track_caller]
    pub fn inverse(self) -> Self {
        Factored::new("inverse", self).solve(false, identity_like(self))
    }

    /// The determinant of each matrix in the last two axes. Its gradient is right at singular ones too.
    #[track_caller]
    pub fn det(self) -> Self {
        let (a, own) = (Factored::new("det", self), self.shape());
        a.apply(Routine::Determinant, None, &own[..own.len() - 2])
    }

    /// `ln |det|` of each matrix in the last two axes. It stays finite where the determinant of a
    /// large covariance matrix would overflow or vanish. A singular matrix gives `-∞`.
    #[track_caller]
    pub fn ln_abs_det(self) -> Self {
        let (a, own) = (Factored::new("ln_abs_det", self), self.shape());
        a.apply(Routine::LnDeterminant, None, &own[..own.len() - 2])
    }
}
