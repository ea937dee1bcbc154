//! Small layers with no parameters.

use tapegrad_autodiff::{Float, Var};

use crate::{Layer, Module};

/// In training, zeroes this share of the elements and scales the others to keep the mean.
#[derive(Clone, Copy, Debug, PartialEq, Module)]
pub struct Dropout(pub f64);

impl<T: Float> Layer<T> for Dropout {
    #[track_caller]
    fn forward<'t>(&self, x: Var<'t, T>) -> Var<'t, T> {
        x.dropout(self.0)
    }
}

/// Merges every axis but the batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Module)]
pub struct Flatten;

impl<T: Float> Layer<T> for Flatten {
    #[track_caller]
    fn forward<'t>(&self, x: Var<'t, T>) -> Var<'t, T> {
        x.flatten_from(1)
    }
}

/// A function as a layer: `Lambda(|x| x.leaky_relu(0.2))`. It cannot capture, so no parameter can
/// hide in it.
#[derive(Clone, Copy, Debug, Module)]
pub struct Lambda<T: Float = f32>(#[module(skip)] pub for<'t> fn(Var<'t, T>) -> Var<'t, T>);

impl<T: Float> Layer<T> for Lambda<T> {
    fn forward<'t>(&self, x: Var<'t, T>) -> Var<'t, T> {
        self.0(x)
    }
}
