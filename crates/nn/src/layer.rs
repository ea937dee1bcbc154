//! Modules with one input and one output.

use std::any::Any;
use std::cell::Cell;

use tapegrad_autodiff::internal::{Recording, eval_recording};
use tapegrad_autodiff::{Float, Runner, Tape, Tensor, Var};

use crate::Module;

/// A [`Module`] with one input and one output. Any other kind just has methods of its own.
pub trait Layer<T: Float = f32>: Module<T> {
    /// Records the output for `x`.
    // No `#[track_caller]` here: it would pass to users' layers and hide the line at fault in them.
    fn forward<'t>(&self, x: Var<'t, T>) -> Var<'t, T>;

    /// The output for `inputs` in evaluation mode, from a plan that this thread keeps for the
    /// next call. Use a [`Runner`] to decide for yourself how long plans and their memory live.
    #[track_caller]
    fn predict(&self, inputs: &Tensor<T>) -> Tensor<T> {
        thread_local!(static RUNNER: Cell<Option<Box<dyn Any>>> = const { Cell::new(None) });
        // Taken out for the call, since a forward pass may itself predict.
        let kept = RUNNER.take().and_then(|runner| runner.downcast().ok());
        let mut runner: Box<Runner<T>> = kept.unwrap_or_default();
        let outputs = eval_recording(&mut runner, Prediction { layer: self, inputs });
        RUNNER.replace(Some(runner));
        outputs
    }
}

struct Prediction<'a, L: ?Sized, T> {
    layer: &'a L,
    inputs: &'a Tensor<T>,
}

impl<T: Float, L: Layer<T> + ?Sized> Recording<T> for Prediction<'_, L, T> {
    fn record<'t>(self, tape: &'t Tape<T>) -> Var<'t, T> {
        self.layer.forward(tape.input(self.inputs))
    }
}

impl<T: Float, L: Layer<T> + ?Sized> Layer<T> for Box<L> {
    #[track_caller]
    #[inline]
    fn forward<'t>(&self, x: Var<'t, T>) -> Var<'t, T> {
        L::forward(self, x)
    }
}
