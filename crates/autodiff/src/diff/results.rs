//! What a run returns.

use std::ops::Range;
use std::sync::OnceLock;

use tapegrad_kernels::{Float, Gradient, Product};

use super::Fault;
use crate::graph::{AxisSet, Graph, Id, Op, Pattern};
use crate::tape::{Bindings, ByParam, Param, ParamId, Tape};
use crate::tensor::Tensor;

/// The values from one run of a [`Runner`](crate::Runner). Their memory serves the next run too,
/// unless a clone is kept.
pub struct Results<T = f32> {
    /// The value, the outputs, the assigned buffers and then the gradients.
    pub(super) tensors: Vec<Tensor<T>>,
    pub(super) outputs: Range<usize>,
    assigned: ByParam<usize>,
    gradients: ByParam<Held>,
    /// By the position of two factors: their product, once somebody has asked for it.
    products: Vec<OnceLock<Tensor<T>>>,
    /// By place among the gradients: those that the run did not give.
    added: Vec<Tensor<T>>,
    pub(super) not_finite: Option<Option<Fault>>,
}

/// Where a gradient is among the tensors.
#[derive(Clone, Copy)]
enum Held {
    Whole(usize),
    /// As two factors, from this position on.
    Factors(usize),
    /// Not there, but at this place among those added since.
    Added(usize),
}

/// The two factors of a gradient, if they are far smaller than it is: those of a weight matrix
/// over a batch of a few rows.
pub(super) fn thin_factors(graph: &Graph, gradient: Id) -> Option<[Id; 2]> {
    let Op::Contract(Pattern { a, b, out }) = graph.op(gradient) else { return None };
    let (&[left, right], &[rows, cols]) = (graph.inputs(gradient), graph.shape(gradient)) else {
        return None;
    };
    let first_labels = [a, b].map(|labels: AxisSet| labels.iter().next());
    let is_outer = first_labels[0] == first_labels[1]
        && (a.len(), b.len(), (a | b).len()) == (2, 2, 3)
        && !out.contains(first_labels[0]?);
    let terms = *graph.shape(left).first()?;
    let least_len = || (4 * terms * (rows + cols)).max((128 * terms * terms).min(2048));
    let is_thin = (1..=16).contains(&terms) && cols >= 8 && rows * cols >= least_len();
    (is_outer && is_thin).then_some(if a.0 < b.0 { [left, right] } else { [right, left] })
}

impl<T> Default for Results<T> {
    fn default() -> Self {
        Self {
            tensors: Vec::new(),
            outputs: 0..0,
            assigned: ByParam::default(),
            gradients: ByParam::default(),
            products: Vec::new(),
            added: Vec::new(),
            not_finite: None,
        }
    }
}

impl<T: Float> Results<T> {
    /// The value that the closure returned.
    #[inline]
    pub fn value(&self) -> &Tensor<T> {
        &self.tensors[0]
    }

    /// The values given to [`Tape::output`], in order.
    pub fn outputs(&self) -> &[Tensor<T>] {
        &self.tensors[self.outputs.clone()]
    }

    /// The value given to [`Tape::assign`] for a buffer.
    #[inline]
    pub fn assigned(&self, buffer: ParamId) -> Option<&Tensor<T>> {
        self.assigned.get(buffer).map(|&position| &self.tensors[position])
    }

    /// Whether a parameter has a gradient: whether it is trainable and the loss reaches it.
    #[inline]
    pub fn has_gradient(&self, param: ParamId) -> bool {
        self.gradients.position(param).is_some()
    }

    /// The gradient by a parameter, if it has one.
    #[inline]
    pub fn gradient(&self, param: ParamId) -> Option<&Tensor<T>> {
        self.gradients.get(param).map(|&held| self.whole(held))
    }

    /// The same, to change before it is applied.
    pub fn gradient_mut(&mut self, param: ParamId) -> Option<&mut [T]> {
        self.gradient(param)?;
        match *self.gradients.get(param)? {
            Held::Whole(position) => Some(self.tensors[position].values_mut()),
            Held::Factors(position) => Some(self.products[position].get_mut()?.values_mut()),
            Held::Added(place) => Some(self.added[place].values_mut()),
        }
    }

    /// Every gradient, in the order in which the parameters were first used.
    pub fn gradients(&self) -> impl ExactSizeIterator<Item = (ParamId, &Tensor<T>)> {
        self.gradients.entries.iter().map(|&(param, held)| (param, self.whole(held)))
    }

    /// After [`Runner::differentiate`](crate::Runner::differentiate): whether the loss, every
    /// gradient and every assigned buffer is finite.
    #[inline]
    pub fn is_finite(&self) -> bool {
        self.not_finite.is_none()
    }

    /// If they are not, where that began. There is no answer when only the plan's order of
    /// summation overflows.
    pub fn fault(&self) -> Option<&Fault> {
        self.not_finite.as_ref()?.as_ref()
    }

    /// Notes whose each tensor is. `counts` says how many each trained parameter has.
    #[inline(always)]
    pub(super) fn index(&mut self, bindings: &Bindings<T>, counts: &[usize]) {
        self.outputs = 1..1 + bindings.outputs.len();
        self.assigned.clear();
        self.gradients.clear();
        let mut position = self.outputs.end;
        for entry in &bindings.assigned.entries {
            self.assigned.push(entry.0, position);
            position += 1;
        }
        for (&count, (param, _)) in counts.iter().zip(bindings.trained()) {
            match count {
                0 => {}
                1 => self.gradients.push(param, Held::Whole(position)),
                _ => {
                    self.products.resize_with(self.tensors.len(), OnceLock::new);
                    self.products[position].take();
                    self.gradients.push(param, Held::Factors(position));
                }
            }
            position += count;
        }
    }

    #[inline(always)]
    fn whole(&self, held: Held) -> &Tensor<T> {
        match held {
            Held::Whole(position) => &self.tensors[position],
            Held::Factors(position) => self.product(position),
            Held::Added(place) => &self.added[place],
        }
    }

    #[inline(never)]
    fn product(&self, position: usize) -> &Tensor<T> {
        let (left, right) = (&self.tensors[position], &self.tensors[position + 1]);
        self.products[position].get_or_init(|| Tape::new().input(left).t().matmul(right).value())
    }

    /// Checks what a training step relies on.
    #[inline]
    pub(super) fn check_finite(&self) -> bool {
        // Factors that stay finite at this scale are too small for their product to overflow.
        let is_moderate = |factor: &Tensor<T>| {
            T::backend().all_finite(dense(factor), T::max_value().sqrt() * T::of(8.0))
        };
        let is_finite = |held: Held| match held {
            Held::Factors(at) if self.tensors[at..][..2].iter().all(is_moderate) => true,
            _ => self.whole(held).is_finite(),
        };
        self.value().is_finite()
            && self.assigned.entries.iter().all(|entry| self.tensors[entry.1].is_finite())
            && self.gradients.entries.iter().all(|entry| is_finite(entry.1))
    }
}

/// A parameter's gradient as it is held. See [`keep_factors`](crate::internal::keep_factors).
#[inline(always)]
pub fn held_gradient<T: Float>(results: &Results<T>, param: ParamId) -> Option<Gradient<'_, T>> {
    Some(match *results.gradients.get(param)? {
        Held::Factors(position) if results.products[position].get().is_none() => {
            let (left, right) = (&results.tensors[position], &results.tensors[position + 1]);
            let terms = left.shape()[0];
            Gradient::Factors(Product { left: dense(left), right: dense(right), terms })
        }
        held => Gradient::Whole(dense(results.whole(held))),
    })
}

#[inline(always)]
fn dense<T: Float>(result: &Tensor<T>) -> &[T] {
    result.as_slice().expect("results are dense")
}

/// A parameter's gradient to change, starting from zeros if it has none.
pub fn gradient_or_zeros<'r, T: Float>(
    results: &'r mut Results<T>,
    param: &Param<T>,
) -> &'r mut [T] {
    if !results.has_gradient(param.id()) {
        let place = results.gradients.entries.len();
        results.added.resize_with(place, || Tensor::zeros([]));
        results.added.push(Tensor::zeros(param.shape()));
        results.gradients.push(param.id(), Held::Added(place));
    }
    results.gradient_mut(param.id()).expect("it has a gradient now")
}

/// What describes a batch as a whole, to change: the value, the outputs that have no axes, and
/// the assigned buffers.
pub fn summaries_mut<T: Float>(results: &mut Results<T>) -> impl Iterator<Item = &mut [T]> {
    let (outputs, end) =
        (results.outputs.clone(), results.outputs.end + results.assigned.entries.len());
    let all = results.tensors[..end].iter_mut().enumerate();
    all.filter(move |(position, tensor)| tensor.shape().is_empty() || !outputs.contains(position))
        .map(|(_, tensor)| tensor.values_mut())
}
