//! Softmax and its logarithms.

use tapegrad_kernels::Float;

use super::axes::axis_of;
use super::{Axes, Axis};
use crate::graph::{AxisSet, Reduction};
use crate::tape::Var;

impl<T: Float> Var<'_, T> {
    /// The logits less their largest, which changes no softmax and keeps `exp` finite.
    #[track_caller]
    pub(super) fn shifted(self, axis: usize) -> Self {
        if self.is_empty() { self } else { self - self.detach().max_keep(axis) }
    }

    /// `eˣ / Σ eˣ` along `axis`.
    #[track_caller]
    pub fn softmax(self, axis: impl Axis) -> Self {
        let axis = axis_of("softmax", axis, &self.shape());
        let powers = self.shifted(axis).exp();
        powers * powers.sum_keep(axis).recip()
    }

    /// The logarithm of the softmax along `axis`, accurate at any logit.
    #[track_caller]
    pub fn log_softmax(self, axis: impl Axis) -> Self {
        let axis = axis_of("log_softmax", axis, &self.shape());
        let shifted = self.shifted(axis);
        shifted - shifted.exp().sum_keep(axis).ln()
    }

    /// `ln Σ eˣ` over some axes, which are dropped. It does not overflow.
    #[track_caller]
    pub fn logsumexp_over(self, axes: impl Axes) -> Self {
        let axes = self.axis_set("logsumexp_over", axes);
        self.log_of_sum(axes).without(axes)
    }

    /// `ln Σ eˣ` over some axes, which stay with length one.
    #[track_caller]
    pub fn logsumexp_keep(self, axes: impl Axes) -> Self {
        self.log_of_sum(self.axis_set("logsumexp_keep", axes))
    }

    #[track_caller]
    fn log_of_sum(self, axes: AxisSet) -> Self {
        let mut shift = self.tape.constant(0.0);
        if !self.is_empty() {
            let largest = self.detach().reduce(Reduction::Max, axes, true);
            shift = largest.is_finite().mul_or_zero(largest);
        }
        (self - shift).exp().reduce(Reduction::Sum, axes, true).ln() + shift
    }
}
