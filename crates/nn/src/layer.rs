//! Modules with one input and one output.

use std::any::Any;
use std::cell::Cell;

use tapegrad_autodiff::{Float, Runner, Tensor, Var};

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
        let tape = runner.start_eval();
        tape.set_training(false);
        tape.output(self.forward(tape.input(inputs)));
        let outputs = runner.finish_eval();
        RUNNER.set(Some(runner));
        outputs
    }
}

impl<T: Float, L: Layer<T> + ?Sized> Layer<T> for Box<L> {
    #[track_caller]
    #[inline]
    fn forward<'t>(&self, x: Var<'t, T>) -> Var<'t, T> {
        L::forward(self, x)
    }
}
