//! Functions outside the primitives, which a tape binds beside its graph.

use std::sync::Arc;

use tapegrad_kernels::Float;

use super::{Operand, Tape, Var};
use crate::graph::{Id, Op};
use crate::tensor::Shape;

/// A function outside the primitives, with its derivative rule.
pub(crate) trait External<T>: Send + Sync {
    fn name(&self) -> &'static str;

    /// Whether its rule is on purpose not its derivative, as a straight-through estimator's is not.
    fn is_surrogate(&self) -> bool {
        false
    }

    /// Whether it may be computed on one input after another, as `vmap` does.
    fn is_repeatable(&self) -> bool {
        true
    }

    /// Fills `output` from the inputs, each row by row. A surrogate is never asked.
    fn compute(&self, inputs: &[&[T]], shapes: &[Shape], output: &mut [T]);

    /// Its derivative rule. A surrogate's inputs leave out its value.
    fn rule<'t>(&self, it: Context<'_, 't, T>) -> Gradients<'t, T>;
}

/// What a rule has to go on.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a, 't, T> {
    pub inputs: &'a [Var<'t, T>],
    pub output: Var<'t, T>,
    pub upstream: Var<'t, T>,
}

/// What a rule gives: the gradient of each input that has one.
pub(crate) type Gradients<'t, T> = Vec<Option<Var<'t, T>>>;

impl<T: Float> Tape<T> {
    /// Records [`Op::Call`] or [`Op::Surrogate`], whichever `op` is.
    #[track_caller]
    pub(crate) fn external(
        &self,
        op: fn(u32) -> Op,
        function: Arc<dyn External<T>>,
        inputs: &[Var<'_, T>],
        shape: &[usize],
    ) -> Var<'_, T> {
        let mut ids = Vec::with_capacity(inputs.len());
        for input in inputs {
            ids.push(input.on(self).id);
        }
        let slot = self.bindings.borrow().externals.len() as u32;
        let var = self.declare(function.name(), op(slot), &ids, &[], shape);
        self.bindings
            .borrow_mut()
            .externals
            .push((function, inputs.iter().map(|input| input.shape()).collect()));
        var
    }

    /// The function that a node uses, unless it is a primitive.
    pub(crate) fn external_of(&self, id: Id) -> Option<Arc<dyn External<T>>> {
        let slot = self.with_graph(|graph| graph.op(id).external_slot())?;
        Some(self.bindings.borrow().externals[slot].0.clone())
    }

    pub(crate) fn op_name(&self, id: Id) -> &'static str {
        let primitive = || self.with_graph(|graph| graph.op(id).name());
        self.external_of(id).map_or_else(primitive, |external| external.name())
    }
}
