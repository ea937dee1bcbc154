//! Softmax and the losses that are built on logits.

use tapegrad_kernels::Float;
use tapegrad_kernels::math::Binary;

use super::Axis;
use super::axes::axis_of;
use crate::tape::{Operand, Var};
use crate::tensor::shape::same;

impl<'t, T: Float> Var<'t, T> {
    /// The logits less their largest, which changes no softmax and keeps `exp` finite.
    #[track_caller]
    fn shifted(self, axis: usize) -> Self {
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

    /// The mean softmax cross-entropy of logits of shape `[.., classes]`, with one label a row.
    #[track_caller]
    pub fn cross_entropy(self, labels: &[usize]) -> Self {
        let mut rows = self.shape().0;
        let last = axis_of("cross_entropy", -1, &rows);
        let classes = std::mem::replace(&mut rows[last], 1);
        let fits = labels.len() == rows.iter().product();
        assert!(
            fits,
            "cross_entropy: logits of shape {:?} do not fit {} labels",
            self.shape(),
            labels.len()
        );
        let labels = self.tape.indices_below("cross_entropy", labels, &rows, classes);
        let shifted = self.shifted(last);
        let right = labels.eq(self.tape.arange(classes)).mul_or_zero(shifted).sum_keep(last);
        (shifted.exp().sum_keep(last).ln() - right).mean()
    }

    /// The target of a loss, which is never broadcast.
    #[track_caller]
    #[inline]
    pub(crate) fn target(self, loss: &str, target: impl Operand<'t, T>) -> Self {
        let target = target.on(self.tape);
        let fits = self.with_shape(|own| target.with_shape(|other| same(own, other)));
        assert!(
            fits,
            "{loss}: the prediction has shape {:?} but the target has shape {:?}",
            self.shape(),
            target.shape()
        );
        target
    }

    /// The squared error, averaged over every element.
    #[track_caller]
    #[inline]
    pub fn mse(self, target: impl Operand<'t, T>) -> Self {
        (self - self.target("mse", target)).square().mean()
    }

    /// The cross-entropy of the sigmoid of these logits, averaged over every element.
    #[track_caller]
    #[inline]
    pub fn bce_with_logits(self, target: impl Operand<'t, T>) -> Self {
        self.binary(Binary::LogisticLoss, self.target("bce_with_logits", target)).mean()
    }

    /// The textbook cost `1/(2m) Σ (ŷ - y)²`: summed over the outputs and averaged over the `m` rows.
    #[track_caller]
    pub fn squared_error_cost(self, target: impl Operand<'t, T>) -> Self {
        let errors = (self - self.target("squared_error_cost", target)).square();
        errors.sum() * self.tape.constant(0.5 / self.rows())
    }

    /// The textbook logistic cost of these logits: summed over the outputs and averaged over the rows.
    #[track_caller]
    pub fn logistic_cost(self, target: impl Operand<'t, T>) -> Self {
        let losses = self.binary(Binary::LogisticLoss, self.target("logistic_cost", target));
        losses.sum() * self.tape.constant(1.0 / self.rows())
    }

    fn rows(self) -> f64 {
        self.with_shape(|shape| shape.first().map_or(1.0, |&rows| rows as f64))
    }
}
