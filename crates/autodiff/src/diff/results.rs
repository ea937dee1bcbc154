//! What a run returns.

use std::ops::Range;

use tapegrad_kernels::Float;

use super::Fault;
use crate::tape::{ByParam, ParamId};
use crate::tensor::Tensor;

/// The values from one run of a [`Runner`](crate::Runner). Their memory serves the next run too,
/// unless a clone is kept.
pub struct Results<T = f32> {
    /// The value, the outputs, the assigned buffers and then the gradients.
    pub(super) tensors: Vec<Tensor<T>>,
    pub(super) outputs: Range<usize>,
    pub(super) assigned: ByParam<usize>,
    pub(super) gradients: ByParam<usize>,
    pub(super) not_finite: Option<Option<Fault>>,
}

impl<T> Default for Results<T> {
    fn default() -> Self {
        Self {
            tensors: Vec::new(),
            outputs: 0..0,
            assigned: ByParam::default(),
            gradients: ByParam::default(),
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

    /// The values given to [`Tape::output`](crate::Tape::output), in order.
    pub fn outputs(&self) -> &[Tensor<T>] {
        &self.tensors[self.outputs.clone()]
    }

    /// The value given to [`Tape::assign`](crate::Tape::assign) for a buffer.
    #[inline]
    pub fn assigned(&self, buffer: ParamId) -> Option<&Tensor<T>> {
        self.assigned.get(buffer).map(|&position| &self.tensors[position])
    }

    /// The gradient by a parameter. There is none if it is not trainable or the loss does not reach it.
    #[inline]
    pub fn gradient(&self, param: ParamId) -> Option<&Tensor<T>> {
        self.gradients.get(param).map(|&position| &self.tensors[position])
    }

    /// The same, to change before it is applied.
    #[inline]
    pub fn gradient_mut(&mut self, param: ParamId) -> Option<&mut [T]> {
        self.gradients.get(param).map(|&position| self.tensors[position].values_mut())
    }

    /// Every gradient, in the order in which the parameters were first used.
    pub fn gradients(&self) -> impl ExactSizeIterator<Item = (ParamId, &Tensor<T>)> {
        self.gradients.entries.iter().map(|&(param, position)| (param, &self.tensors[position]))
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
}
