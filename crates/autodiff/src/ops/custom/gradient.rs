//! Recorded ops under a rule of the user's, in place of their own.

use std::sync::Arc;

use tapegrad_kernels::Float;

use crate::graph::{Ancestry, Id, Op};
use crate::tape::{Context, External, Gradients, Var};
use crate::tensor::Shape;

/// Records `forward`, with `backward` in place of its automatic gradient: a steadier or cheaper
/// way to the true derivative. `backward` takes the inputs, the output and the upstream gradient.
///
/// ```
/// use tapegrad_autodiff::{Tape, custom_gradient};
///
/// let tape = Tape::<f32>::new();
/// let x = tape.scalar(100.0);
/// let y = custom_gradient([x], |[x]| x.exp().ln_1p(), |[x], _, upstream| [upstream * x.sigmoid()]);
/// assert_eq!(y.grad(x).item(), 1.0);
/// ```
///
/// # Panics
/// If `forward` uses a parameter that is not among the inputs, since its gradient would be lost.
#[track_caller]
pub fn custom_gradient<'t, T: Float, const N: usize>(
    inputs: [Var<'t, T>; N],
    forward: impl for<'a> FnOnce([Var<'a, T>; N]) -> Var<'a, T>,
    backward: impl for<'a> Fn([Var<'a, T>; N], Var<'a, T>, Var<'a, T>) -> [Var<'a, T>; N]
    + Send
    + Sync
    + 'static,
) -> Var<'t, T> {
    let name = "custom_gradient";
    with_rule(name, false, of_only(name, inputs, forward(inputs)), inputs, backward)
}

/// Like [`custom_gradient`], for a gradient that is on purpose not the derivative. The gradient
/// checker reports it as such, and does not call it wrong.
///
/// ```
/// use tapegrad_autodiff::{Tape, surrogate_gradient};
///
/// let tape = Tape::<f32>::new();
/// let x = tape.scalar(1.3);
/// let straight_through = surrogate_gradient([x], |[x]| x.round(), |_, _, upstream| [upstream]);
/// assert_eq!((straight_through.item(), straight_through.grad(x).item()), (1.0, 1.0));
/// ```
#[track_caller]
pub fn surrogate_gradient<'t, T: Float, const N: usize>(
    inputs: [Var<'t, T>; N],
    forward: impl for<'a> FnOnce([Var<'a, T>; N]) -> Var<'a, T>,
    backward: impl for<'a> Fn([Var<'a, T>; N], Var<'a, T>, Var<'a, T>) -> [Var<'a, T>; N]
    + Send
    + Sync
    + 'static,
) -> Var<'t, T> {
    let name = "surrogate_gradient";
    with_rule(name, true, of_only(name, inputs, forward(inputs)), inputs, backward)
}

/// `value`, unless a gradient could flow from it to a parameter past the inputs.
#[track_caller]
fn of_only<'t, T: Float, const N: usize>(
    name: &str,
    inputs: [Var<'t, T>; N],
    value: Var<'t, T>,
) -> Var<'t, T> {
    let inside = |id: &Id| inputs.iter().all(|input| input.id != *id);
    let stray = value.tape.with_graph(|graph| {
        let body = Ancestry::of([value.id].into_iter().filter(inside), |id, next| {
            next.extend(graph.upstream_of(id).filter(inside))
        });
        body.ids.into_iter().find(|&id| matches!(graph.op(id), Op::Param(_) | Op::PooledParam(_)))
    });
    if let Some(param) = stray {
        panic!(
            "{name}: a parameter of shape {:?} would get no gradient; make it an input or detach it",
            value.tape.var(param).shape()
        );
    }
    value
}

#[track_caller]
pub(super) fn with_rule<'t, T: Float, const N: usize>(
    name: &'static str,
    surrogate: bool,
    value: Var<'t, T>,
    inputs: [Var<'t, T>; N],
    backward: impl for<'a> Fn([Var<'a, T>; N], Var<'a, T>, Var<'a, T>) -> [Var<'a, T>; N]
    + Send
    + Sync
    + 'static,
) -> Var<'t, T> {
    let rule = Arc::new(Rule::<_, N> { name, surrogate, backward });
    value.tape.external(Op::Surrogate, rule, &[&[value], &inputs[..]].concat(), &value.shape())
}

struct Rule<Backward, const N: usize> {
    name: &'static str,
    surrogate: bool,
    backward: Backward,
}

impl<T: Float, Backward, const N: usize> External<T> for Rule<Backward, N>
where
    Backward: for<'a> Fn([Var<'a, T>; N], Var<'a, T>, Var<'a, T>) -> [Var<'a, T>; N] + Send + Sync,
{
    fn name(&self) -> &'static str {
        self.name
    }

    fn is_surrogate(&self) -> bool {
        self.surrogate
    }

    fn compute(&self, _: &[&[T]], _: &[Shape], _: &mut [T]) {
        unreachable!("the value is on the tape")
    }

    fn rule<'t>(&self, it: Context<'_, 't, T>) -> Gradients<'t, T> {
        (self.backward)(std::array::from_fn(|i| it.inputs[i]), it.output, it.upstream)
            .map(Some)
            .into()
    }
}
