//! Softmax cross-entropy. The classes are along the last axis.

use tapegrad_kernels::Float;

use super::axes::axis_of;
use super::index::{Indices, Positions};
use super::random::check_share;
use crate::tape::{Operand, Var};

/// The settings of [`Var::cross_entropy_with`]: `CrossEntropy::new().ignore(PAD).smoothing(0.1)`.
#[derive(Clone, Copy, Default)]
pub struct CrossEntropy<'t, T = f32> {
    weights: Option<Var<'t, T>>,
    ignored: Option<usize>,
    smoothing: f64,
}

impl<'t, T: Float> CrossEntropy<'t, T> {
    /// The plain loss.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives each class a weight. A mean over labels then divides by the sum of their weights.
    pub fn weights(self, weights: Var<'t, T>) -> Self {
        Self { weights: Some(weights), ..self }
    }

    /// Leaves out the rows with this label, which need not be a class.
    pub fn ignore(self, label: usize) -> Self {
        Self { ignored: Some(label), ..self }
    }

    /// Spreads this share of each target evenly over all classes.
    pub fn smoothing(self, smoothing: f64) -> Self {
        Self { smoothing, ..self }
    }

    /// `values`, whose last axis has the classes, times the weight of each class.
    #[track_caller]
    fn weigh(&self, values: Var<'t, T>) -> Var<'t, T> {
        let Some(weights) = self.weights else { return values };
        let (own, given) = (values.shape(), weights.shape());
        assert!(
            own[own.len() - 1..] == *given,
            "cross_entropy: weights of shape {given:?} do not fit logits of shape {own:?}"
        );
        values.mul_or_zero(weights)
    }
}

impl<'t, T: Float> Var<'t, T> {
    /// The mean softmax cross-entropy of logits of shape `[.., classes]`, with one label a row.
    #[track_caller]
    pub fn cross_entropy(self, labels: impl Indices<'t, T>) -> Self {
        let (labels, last) = self.labels(labels.positions());
        let shifted = self.shifted(last);
        let right = shifted.gather_node(last, labels);
        (shifted.exp().sum_keep(last).ln() - right).mean()
    }

    /// The mean cross-entropy with class weights, an ignored label or smoothing. It is zero if no
    /// row counts.
    #[track_caller]
    pub fn cross_entropy_with(
        self,
        labels: impl Indices<'t, T>,
        settings: CrossEntropy<'t, T>,
    ) -> Self {
        let (losses, counts) = self.labelled_losses(labels, settings);
        let total = counts.sum().sum_over_shards();
        losses.sum().sum_over_shards() / (total + total.logical_not())
    }

    /// The cross-entropy of each row, in the shape of the logits less their last axis.
    #[track_caller]
    pub fn cross_entropy_each(
        self,
        labels: impl Indices<'t, T>,
        settings: CrossEntropy<'t, T>,
    ) -> Self {
        self.labelled_losses(labels, settings).0.squeeze(-1)
    }

    /// The mean cross-entropy against a probability for each class of each row.
    #[track_caller]
    pub fn soft_cross_entropy(self, target: impl Operand<'t, T>) -> Self {
        self.soft_cross_entropy_each(target, CrossEntropy::new()).mean()
    }

    /// The cross-entropy of each row against a probability for each class.
    #[track_caller]
    pub fn soft_cross_entropy_each(
        self,
        target: impl Operand<'t, T>,
        settings: CrossEntropy<'t, T>,
    ) -> Self {
        let (mut target, own) = (self.target("cross_entropy", target), self.shape());
        let (last, smoothing) = (axis_of("cross_entropy", -1, &own), settings.smoothing);
        check_share("cross_entropy: the smoothing", smoothing);
        assert!(settings.ignored.is_none(), "cross_entropy: probabilities have no label to ignore");
        if smoothing > 0.0 {
            target = target * (1.0 - smoothing) + smoothing / own[last] as f64;
        }
        -settings.weigh(target).mul_or_zero(self.log_softmax(last)).sum_over(last)
    }

    /// The labels, checked and in the shape `[.., 1]`, with the last axis.
    #[track_caller]
    #[inline]
    fn labels(self, labels: Positions<'_, 't, T>) -> (Self, usize) {
        const OP: &str = "cross_entropy";
        let mut rows = self.shape().0;
        let last = axis_of(OP, -1, &rows);
        let classes = std::mem::replace(&mut rows[last], 1);
        let labels = match labels {
            Positions::Listed(list) => {
                assert!(
                    list.len() == rows.iter().product(),
                    "{OP}: logits of shape {:?} do not fit {} labels",
                    self.shape(),
                    list.len()
                );
                self.tape.indices_below(OP, list, &rows, classes)
            }
            Positions::Recorded(labels) => {
                let (own, given) = (self.shape(), labels.on(self.tape).shape());
                assert!(
                    own[..last] == *given,
                    "{OP}: logits of shape {own:?} do not fit labels of shape {given:?}"
                );
                labels.checked(OP, classes).reshape(rows)
            }
        };
        (labels, last)
    }

    /// The loss of each row, and how much the row counts in a mean, both of shape `[.., 1]`.
    #[track_caller]
    fn labelled_losses(
        self,
        labels: impl Indices<'t, T>,
        settings: CrossEntropy<'t, T>,
    ) -> (Self, Self) {
        let CrossEntropy { ignored, smoothing, .. } = settings;
        check_share("cross_entropy: the smoothing", smoothing);
        // An ignored label need not be a class, so zero stands in for it.
        let ((labels, last), counted) = match labels.positions() {
            Positions::Listed(list) => {
                let counts = |&label: &usize| Some(label) != ignored;
                let (kept, counted): (Vec<_>, Vec<_>) =
                    list.iter().map(|it| if counts(it) { (*it, true) } else { (0, false) }).unzip();
                let labels = self.labels(Positions::Listed(&kept));
                (labels, self.tape.mask(&counted, labels.0.shape()))
            }
            Positions::Recorded(labels) => {
                let counted = labels.ne(ignored.map_or(f64::NAN, |label| label as f64));
                let kept = if ignored.is_some() { labels * counted } else { labels };
                (self.labels(Positions::Recorded(kept)), counted.unsqueeze(-1))
            }
        };

        let terms = settings.weigh(self.log_softmax(last));
        let mut losses = terms.gather_node(last, labels) * (smoothing - 1.0);
        if smoothing > 0.0 {
            losses -= terms.mean_keep(last) * smoothing;
        }
        let counts = match settings.weights {
            Some(weights) => weights.take(0, labels) * counted,
            None => counted,
        };
        (counted.mul_or_zero(losses), counts)
    }
}
