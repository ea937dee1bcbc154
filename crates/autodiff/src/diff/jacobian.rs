//! Whole matrices of derivatives, from one batched sweep.

use tapegrad_kernels::Float;

use super::Variable;
use super::batch::map_rows;
use super::gradient::pull_back;
use crate::tape::{Tape, Var};
use crate::tensor::shape::count;

impl<'t, T: Float> Var<'t, T> {
    /// The derivative of each element by each element of `by`. Its shape is this value's followed
    /// by that of `by`. It takes reverse or forward mode, whichever is less work.
    #[track_caller]
    pub fn jacobian(self, by: impl Variable<'t, T>) -> Self {
        let (tape, own, other) = (self.tape, self.shape(), by.on(self.tape).shape());
        let shape = [&own[..], &other[..]].concat();
        // Forward mode needs rules that are linear in their upstream gradient, as true ones are.
        if count(&own) > 2 * count(&other)
            && self.surrogates().is_empty()
            && let Some((upstream, gradients)) = self.transposed(&[by])
        {
            let push =
                |tangent: &[Self]| pull_back(tape, &[(gradients[0], tangent[0])], &[upstream]);
            let columns = map_rows("jacobian", &[basis(tape, &other)], push)[0];
            return columns.reshape([count(&other), count(&own)]).t().reshape(shape);
        }
        let pull = |upstream: &[Self]| self.vjp(upstream[0], &[by]);
        map_rows("jacobian", &[basis(tape, &own)], pull)[0].reshape(shape)
    }

    /// The second derivatives of this scalar. Its shape is that of `by`, twice.
    #[track_caller]
    pub fn hessian(self, by: impl Variable<'t, T>) -> Self {
        self.grad(by).jacobian(by)
    }

    /// The second derivatives of this scalar by several variables or parameters, as one square
    /// matrix. Their elements follow each other along its sides, each row by row.
    ///
    /// ```
    /// use tapegrad_autodiff::{Tape, tensor};
    ///
    /// let tape = Tape::<f64>::new();
    /// let (x, y) = (tape.scalar(2.0), tape.scalar(3.0));
    /// assert_eq!((x * x * y).joint_hessian(&[x, y]).value(), tensor![[6.0, 4.0], [4.0, 0.0]]);
    /// ```
    #[track_caller]
    pub fn joint_hessian(self, by: &[impl Variable<'t, T>]) -> Self {
        assert!(!by.is_empty(), "joint_hessian: there is nothing to differentiate by");
        let joined = |parts: Vec<Self>| {
            Self::concat(&parts.into_iter().map(Self::flatten).collect::<Vec<_>>(), 0)
        };
        let gradient = joined(self.vjp(self.seed(), by));
        let pull = |upstream: &[Self]| vec![joined(gradient.vjp(upstream[0], by))];
        map_rows("joint_hessian", &[basis(self.tape, &gradient.shape())], pull)[0]
    }
}

/// A row for each element of `shape`, which is one there and zero elsewhere.
#[track_caller]
fn basis<'t, T: Float>(tape: &'t Tape<T>, shape: &[usize]) -> Var<'t, T> {
    let (len, positions) = (count(shape), tape.arange(count(shape)));
    positions.reshape([len, 1]).eq(positions).reshape([&[len], shape].concat())
}
