//! What a run asks of a graph, and the nodes that answer.

use tapegrad_kernels::Float;

use super::Runner;
use crate::diff::gradient::sweep_all_leaves;
use crate::diff::results::thin_factors;
use crate::graph::Id;
use crate::tape::{Bindings, Var};
use crate::tensor::shape::same;

/// What a run asks of the graph that its closure recorded.
#[derive(Clone, Default)]
pub(super) struct Request {
    /// How many nodes the closure recorded.
    pub recorded: usize,
    /// The value, the outputs and the assigned buffers.
    pub values: Vec<Id>,
    /// The parameters to differentiate by.
    pub by: Vec<Id>,
    /// Whether thin products may be returned as their factors.
    pub factors: bool,
}

/// The nodes that answer a request.
#[derive(Clone, PartialEq)]
pub(super) struct Answer {
    /// The requested values, then the gradients that exist.
    pub nodes: Vec<Id>,
    /// How many of them each parameter has: none, a gradient, or its two factors.
    pub counts: Vec<usize>,
}

impl Request {
    /// Asks for `value`, for what the closure has requested, and perhaps for gradients.
    #[inline(always)]
    pub fn renew<T>(&mut self, recorded: usize, value: Id, differentiate: bool, of: &Bindings<T>) {
        self.recorded = recorded;
        self.values.clear();
        self.values.push(value);
        of.requested().for_each(|id| self.values.push(id));
        self.by.clear();
        if differentiate {
            of.trained().for_each(|(_, leaf)| self.by.push(leaf));
        }
    }
    #[inline]
    pub fn matches(&self, other: &Self) -> bool {
        (self.recorded, self.factors) == (other.recorded, other.factors)
            && same(&self.values, &other.values)
            && same(&self.by, &other.by)
    }
}

impl<T: Float> Runner<T> {
    /// Records the backward pass.
    #[track_caller]
    pub(super) fn answer(&self, differentiate: bool) -> Answer {
        let (loss, mut nodes) =
            (self.tape.var(self.request.values[0]), self.request.values.clone());
        let gradients = if differentiate {
            let trained: Vec<_> = self.tape.bindings.borrow().trained().collect();
            let param_of = |number: usize| Some(trained[number].0);
            sweep_all_leaves(&self.tape, &[(loss, loss.seed())], &self.request.by, param_of)
        } else {
            Vec::new()
        };
        let add = |gradient: Option<Var<'_, T>>| {
            let Some(gradient) = gradient else { return 0 };
            let factors = self
                .tape
                .with_graph(|graph| thin_factors(graph, gradient.id))
                .filter(|_| self.request.factors);
            let held =
                factors.as_ref().map_or(std::slice::from_ref(&gradient.id), |factors| factors);
            nodes.extend(held);
            held.len()
        };
        Answer { counts: gradients.into_iter().map(add).collect(), nodes }
    }
}
