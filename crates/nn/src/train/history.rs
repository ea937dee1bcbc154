//! The record of a training run.

/// What one call of [`Fit::run`](crate::Fit::run) or [`Lbfgs::minimize`](crate::Lbfgs::minimize) did.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct History {
    /// The mean training loss during each epoch, or the loss after each iteration of L-BFGS.
    pub losses: Vec<f64>,
    /// The validation loss after each epoch, if there is validation data.
    pub validation_losses: Vec<f64>,
    /// How many gradients it computed.
    pub evaluations: usize,
    /// The epoch whose weights early stopping restored, counted from one as
    /// [`Trainer::epochs`](crate::Trainer::epochs) does.
    pub best_epoch: Option<usize>,
    /// Why it ended.
    pub stop: Stop,
}

/// Why a run ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// It used all its epochs or iterations.
    #[default]
    Limit,
    /// The loss became small enough.
    SmallLoss,
    /// The gradient became small enough.
    SmallGradient,
    /// The loss stopped falling: early stopping ran out of patience, or L-BFGS found no lower point.
    Stalled,
    /// A callback asked.
    Callback,
}
