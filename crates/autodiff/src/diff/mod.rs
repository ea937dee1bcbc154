//! Derivatives, and running them as plans.

mod fault;
mod results;
mod runner;
mod sweep;

pub use fault::Fault;
pub use results::Results;
pub use runner::Runner;
use tapegrad_kernels::Float;

use crate::graph::Id;
use crate::tape::{Operand, Var};

impl<'t, T: Float> Var<'t, T> {
    /// The gradient of this scalar by a variable or a parameter. It is a variable too, so it can
    /// be differentiated again. It is zero if this value does not depend on `by`.
    ///
    /// # Panics
    /// If this value has more than one element.
    #[track_caller]
    pub fn grad(self, by: impl Operand<'t, T>) -> Self {
        let [gradient] = self.grads([by]);
        gradient
    }

    /// The gradients of this scalar by several variables or parameters, in one sweep.
    #[track_caller]
    pub fn grads<O: Operand<'t, T>, const N: usize>(self, by: [O; N]) -> [Self; N] {
        let mut vars = Vec::with_capacity(N);
        for operand in by {
            vars.push(operand.on(self.tape));
        }
        let gradients = self.vjp(self.seed(), &vars);
        std::array::from_fn(|i| gradients[i])
    }

    /// The vector-Jacobian product: what `upstream`, of this value's shape, gives when it flows
    /// back to each of `by`.
    #[track_caller]
    pub fn vjp(self, upstream: impl Operand<'t, T>, by: &[Self]) -> Vec<Self> {
        let upstream = upstream.on(self.tape);
        let (own, other) = (self.shape(), upstream.shape());
        assert!(
            own == other,
            "vjp: the value has shape {own:?} but the upstream gradient has shape {other:?}"
        );
        let mut ids: Vec<Id> = Vec::with_capacity(by.len());
        for var in by {
            ids.push(var.on(self.tape).id);
        }
        let mut gradients = Vec::with_capacity(by.len());
        for (gradient, var) in sweep::sweep(&[(self, upstream)], &ids).into_iter().zip(by) {
            gradients.push(match gradient {
                Some(gradient) => gradient,
                None => self.tape.zeros(var.shape()),
            });
        }
        gradients
    }

    /// The upstream gradient with which a scalar's own sweep starts.
    #[track_caller]
    fn seed(self) -> Self {
        let shape = self.shape();
        assert!(
            self.len() == 1,
            "grad: only a scalar has a gradient, and this has shape {shape:?}; take its sum or mean first"
        );
        self.tape.ones(shape)
    }
}
