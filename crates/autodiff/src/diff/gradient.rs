//! First derivatives of what is on a tape, in reverse and forward mode.

use tapegrad_kernels::Float;

use super::sweep::sweep;
use crate::graph::{Id, Op};
use crate::tape::{Operand, Param, ParamId, Tape, Var};

/// What a derivative can be taken by: a [`Var`], be it an input or an intermediate, or a `&Param`.
#[diagnostic::on_unimplemented(
    message = "a derivative cannot be taken by `{Self}`",
    note = "use a `&Param<{T}>` or the `Var<{T}>` that `tape.input` or `tape.scalar` returned"
)]
pub trait Variable<'t, T>: Operand<'t, T> + Copy {
    /// The parameter that it is, if any.
    fn param_id(self) -> Option<ParamId>;
}

impl<'t, T: Float> Variable<'t, T> for Var<'t, T> {
    fn param_id(self) -> Option<ParamId> {
        None
    }
}

impl<T: Float> Variable<'_, T> for &Param<T> {
    fn param_id(self) -> Option<ParamId> {
        Some(self.id())
    }
}

impl<'t, T: Float> Var<'t, T> {
    /// The gradient of this scalar by a variable or a parameter. It is a variable too, so it can
    /// be differentiated again. It is zero if this value does not depend on `by`.
    ///
    /// # Panics
    /// If this value has more than one element.
    #[track_caller]
    pub fn grad(self, by: impl Variable<'t, T>) -> Self {
        let [gradient] = self.grads([by]);
        gradient
    }

    /// The gradients of this scalar by several variables or parameters, in one sweep.
    #[track_caller]
    pub fn grads<V: Variable<'t, T>, const N: usize>(self, by: [V; N]) -> [Self; N] {
        let gradients = self.vjp(self.seed(), &by);
        std::array::from_fn(|i| gradients[i])
    }

    /// The vector-Jacobian product: what `upstream`, of this value's shape, gives when it flows
    /// back to each of `by`.
    #[track_caller]
    pub fn vjp(self, upstream: impl Operand<'t, T>, by: &[impl Variable<'t, T>]) -> Vec<Self> {
        let upstream = upstream.on(self.tape);
        let (own, other) = (self.shape(), upstream.shape());
        assert!(own == other, "{}", unfit_upstream(&own, &other));
        pull_back(self.tape, &[(self, upstream)], by)
    }

    /// The Jacobian-vector product: how fast this value changes as each variable moves along the
    /// tangent beside it.
    ///
    /// # Panics
    /// If a tangent has another shape than its variable, or a custom rule on the way reads the
    /// value of its upstream gradient.
    #[track_caller]
    pub fn jvp<V: Variable<'t, T>>(self, along: &[(V, impl Operand<'t, T> + Copy)]) -> Self {
        let by: Vec<V> = along.iter().map(|pair| pair.0).collect();
        let Some((upstream, gradients)) = self.transposed(&by) else {
            panic!("jvp: a custom rule reads the value of its upstream gradient")
        };
        let seeds = with_tangents("jvp", gradients, along);
        pull_back(self.tape, &seeds, &[upstream])[0]
    }

    /// The Hessian of this scalar by the variables, times the vectors beside them. It costs about
    /// two gradients, and never forms the Hessian.
    #[track_caller]
    pub fn hvp<V: Variable<'t, T>>(self, along: &[(V, impl Operand<'t, T> + Copy)]) -> Vec<Self> {
        let by: Vec<V> = along.iter().map(|pair| pair.0).collect();
        let gradients = self.vjp(self.seed(), &by);
        // A tangent may itself depend on the variables: as a seed it is not differentiated.
        pull_back(self.tape, &with_tangents("hvp", gradients, along), &by)
    }

    /// A stand-in for an upstream gradient, and what it gives to each of `by`. That is linear in
    /// it, so reversing it once more runs forward, unless a rule has taken its value off the tape.
    #[track_caller]
    pub(super) fn transposed(self, by: &[impl Variable<'t, T>]) -> Option<(Self, Vec<Self>)> {
        let upstream = self.tape.zeros(self.shape()).fresh();
        let gradients = self.vjp(upstream, by);
        (!upstream.has_been_read()).then_some((upstream, gradients))
    }

    /// The upstream gradient with which a scalar's own sweep starts.
    #[track_caller]
    pub(super) fn seed(self) -> Self {
        let shape = self.shape();
        assert!(self.len() == 1, "{}", no_scalar("grad", &shape));
        self.tape.ones(shape)
    }
}

pub(super) fn no_scalar(name: &str, shape: &[usize]) -> String {
    format!(
        "{name}: only a scalar has a gradient, and this has shape {shape:?}; take its sum or mean first"
    )
}

pub(super) fn unfit_upstream(own: &[usize], other: &[usize]) -> String {
    format!("vjp: the value has shape {own:?} but the upstream gradient has shape {other:?}")
}

/// Pairs each variable's gradient with its tangent, to seed a second sweep.
#[track_caller]
fn with_tangents<'t, T: Float, V>(
    name: &str,
    gradients: Vec<Var<'t, T>>,
    along: &[(V, impl Operand<'t, T> + Copy)],
) -> Vec<(Var<'t, T>, Var<'t, T>)> {
    let mut seeds = Vec::with_capacity(along.len());
    for (gradient, (_, tangent)) in gradients.into_iter().zip(along) {
        let tangent = tangent.on(gradient.tape);
        let (own, other) = (gradient.shape(), tangent.shape());
        assert!(
            own == other,
            "{name}: a variable of shape {own:?} has a tangent of shape {other:?}"
        );
        seeds.push((gradient, tangent));
    }
    seeds
}

/// What the seeds give to each of `by`, or zeros.
#[track_caller]
pub(super) fn pull_back<'t, T: Float>(
    tape: &'t Tape<T>,
    seeds: &[(Var<'t, T>, Var<'t, T>)],
    by: &[impl Variable<'t, T>],
) -> Vec<Var<'t, T>> {
    let (mut ids, mut gradients) = (Vec::with_capacity(by.len()), Vec::with_capacity(by.len()));
    for variable in by {
        ids.push(variable.on(tape).id);
    }
    let reached = sweep_all_leaves(tape, seeds, &ids, |number| by[number].param_id());
    for (gradient, id) in reached.into_iter().zip(ids) {
        gradients.push(match gradient {
            // A crop may compute past such a node, and a derivative by it must still find it.
            Some(gradient) if matches!(gradient.parts().0, Op::Assemble(_)) => gradient.fresh(),
            Some(gradient) => gradient,
            None => tape.zeros(tape.var(id).shape()),
        });
    }
    gradients
}

/// A sweep in which a node that `param_of` its position names as a parameter's leaf also gets the
/// gradients of the leaves that hold that parameter's earlier values.
pub(super) fn sweep_all_leaves<'t, T: Float>(
    tape: &'t Tape<T>,
    seeds: &[(Var<'t, T>, Var<'t, T>)],
    by: &[Id],
    param_of: impl Fn(usize) -> Option<ParamId>,
) -> Vec<Option<Var<'t, T>>> {
    let (mut ids, mut owners) = (by.to_vec(), Vec::new());
    for (number, param) in (0..by.len()).filter_map(|number| Some((number, param_of(number)?))) {
        ids.extend(tape.bindings.borrow().former_leaves(param));
        owners.resize(ids.len() - by.len(), number);
    }
    let mut gradients = sweep(seeds, &ids);
    for (former, owner) in gradients.split_off(by.len()).into_iter().zip(owners) {
        gradients[owner] = gradients[owner].into_iter().chain(former).reduce(|a, b| a + b);
    }
    gradients
}
