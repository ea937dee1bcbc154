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
        let mut lent = Lent(swap_runner(None));
        eval_recording(lent.0.get_or_insert_default(), Prediction { layer: self, inputs }).clone()
    }
}

/// This thread's runner, taken out for a call, since a forward pass may itself predict.
struct Lent<T: Float>(Option<Box<Runner<T>>>);

impl<T: Float> Drop for Lent<T> {
    #[inline]
    fn drop(&mut self) {
        swap_runner(self.0.take());
    }
}

type Kept<T> = Cell<Option<Box<Runner<T>>>>;

/// Exchanges this thread's runner for predictions in `T`.
#[inline(always)]
fn swap_runner<T: Float>(runner: Option<Box<Runner<T>>>) -> Option<Box<Runner<T>>> {
    thread_local!(static KEPT: (Kept<f32>, Kept<f64>) = const { (Cell::new(None), Cell::new(None)) });
    KEPT.with(|(single, double)| {
        let own = <dyn Any>::downcast_ref::<Kept<T>>(single).or(<dyn Any>::downcast_ref(double));
        own.expect("there are two number types").replace(runner)
    })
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
