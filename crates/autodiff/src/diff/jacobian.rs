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
}

/// A row for each element of `shape`, which is one there and zero elsewhere.
#[track_caller]
fn basis<'t, T: Float>(tape: &'t Tape<T>, shape: &[usize]) -> Var<'t, T> {
    let (len, positions) = (count(shape), tape.arange(count(shape)));
    positions.reshape([len, 1]).eq(positions).reshape([&[len], shape].concat())
}
