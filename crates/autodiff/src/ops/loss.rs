//! Losses between a prediction and a target of the same shape.
//!
//! Each is a mean. Its `_each` form gives the loss of every element, to weigh, mask or sum.

use tapegrad_kernels::Float;
use tapegrad_kernels::math::Binary;

use crate::tape::{Operand, Var};
use crate::tensor::shape::{same, stretches_to};

impl<'t, T: Float> Var<'t, T> {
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
        self.mse_each(target).mean()
    }

    /// The squared error of each element.
    #[track_caller]
    #[inline]
    pub fn mse_each(self, target: impl Operand<'t, T>) -> Self {
        (self - self.target("mse", target)).square()
    }

    /// The absolute error, averaged over every element.
    #[track_caller]
    pub fn l1_loss(self, target: impl Operand<'t, T>) -> Self {
        self.l1_loss_each(target).mean()
    }

    /// The absolute error of each element.
    #[track_caller]
    pub fn l1_loss_each(self, target: impl Operand<'t, T>) -> Self {
        (self - self.target("l1_loss", target)).abs()
    }

    /// Half the squared error up to an error of `delta` and linear beyond, averaged over every element.
    #[track_caller]
    pub fn huber_loss(self, target: impl Operand<'t, T>, delta: f64) -> Self {
        self.huber_loss_each(target, delta).mean()
    }

    /// The [Huber loss](Self::huber_loss) of each element.
    #[track_caller]
    pub fn huber_loss_each(self, target: impl Operand<'t, T>, delta: f64) -> Self {
        assert!(delta > 0.0, "huber_loss: delta is {delta}, which is not positive");
        (self - self.target("huber_loss", target))
            .binary(Binary::Huber, self.tape.scalar(T::of(delta)))
    }

    /// The cross-entropy of the sigmoid of these logits, averaged over every element.
    #[track_caller]
    #[inline]
    pub fn bce_with_logits(self, target: impl Operand<'t, T>) -> Self {
        self.bce_with_logits_each(target).mean()
    }

    /// The cross-entropy of the sigmoid of each logit.
    #[track_caller]
    #[inline]
    pub fn bce_with_logits_each(self, target: impl Operand<'t, T>) -> Self {
        self.binary(Binary::LogisticLoss, self.target("bce_with_logits", target))
    }

    /// As [`bce_with_logits_each`](Self::bce_with_logits_each), but positive targets count
    /// `positive_weight` times. That is a number, or one for each class along the last axis.
    #[track_caller]
    pub fn weighted_bce_with_logits_each(
        self,
        target: impl Operand<'t, T>,
        positive_weight: impl Operand<'t, T>,
    ) -> Self {
        let (target, weight) =
            (self.target("bce_with_logits", target), positive_weight.on(self.tape));
        let (own, given) = (self.shape(), weight.shape());
        assert!(
            stretches_to(&given, &own),
            "bce_with_logits: a weight of shape {given:?} does not stretch to {own:?}"
        );
        (-self).softplus() * target * weight + self.softplus() * (self.tape.constant(1.0) - target)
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
