//! What callbacks see and what they may answer.

use std::fmt::Display;
use std::ops::ControlFlow;

use super::{TrainError, Trainer};

/// What a callback of [`Fit`](crate::Fit) is shown.
#[non_exhaustive]
pub struct Status<'a, M: ?Sized, T = f32> {
    /// The model as it is now.
    pub model: &'a M,
    /// The trainer, to read its outputs, change its rate or save it.
    pub trainer: &'a mut Trainer<T>,
    /// The number of this epoch, counted from one over all the trainer's runs.
    pub epoch: usize,
    /// The training loss of the step or the epoch.
    pub loss: f64,
    /// After an epoch: the validation loss, if there is validation data.
    pub validation_loss: Option<f64>,
}

/// What a callback may return: nothing, a [`ControlFlow`] to stop the run, or a `Result` of either.
pub trait IntoFlow {
    /// Whether to go on.
    fn into_flow(self) -> Result<ControlFlow<()>, TrainError>;
}

impl IntoFlow for () {
    fn into_flow(self) -> Result<ControlFlow<()>, TrainError> {
        Ok(ControlFlow::Continue(()))
    }
}

impl IntoFlow for ControlFlow<()> {
    fn into_flow(self) -> Result<ControlFlow<()>, TrainError> {
        Ok(self)
    }
}

impl<V: IntoFlow, E: Display> IntoFlow for Result<V, E> {
    fn into_flow(self) -> Result<ControlFlow<()>, TrainError> {
        self.map_err(|error| TrainError::Callback { message: error.to_string() })?.into_flow()
    }
}

type Callback<'a, M, T> =
    Box<dyn FnMut(&mut Status<'_, M, T>) -> Result<ControlFlow<()>, TrainError> + 'a>;

pub(super) struct Callbacks<'a, M: ?Sized, T>(Vec<Callback<'a, M, T>>);

impl<'a, M: ?Sized, T> Callbacks<'a, M, T> {
    pub fn new() -> Self {
        Self(Vec::new())
    }

    pub fn push<V: IntoFlow>(&mut self, mut callback: impl FnMut(&mut Status<'_, M, T>) -> V + 'a) {
        self.0.push(Box::new(move |status| callback(status).into_flow()));
    }

    /// Calls each of them, and says whether any asked to stop.
    pub fn call(&mut self, mut status: Status<'_, M, T>) -> Result<bool, TrainError> {
        self.0.iter_mut().try_fold(false, |stop, call| Ok(call(&mut status)?.is_break() || stop))
    }
}
