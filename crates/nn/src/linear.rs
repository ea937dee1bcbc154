//! The fully connected layer.

use tapegrad_autodiff::{Float, Param, Rng, Tensor, Var};

use crate::{Init, Layer, Module};

/// `x · weightᵀ + bias`, over the last axis of `x`.
#[derive(Clone, Debug, Module)]
pub struct Linear<T: Float = f32> {
    /// Of shape `[outputs, inputs]`.
    pub weight: Param<T>,
    /// Of shape `[outputs]`.
    pub bias: Option<Param<T>>,
}

impl<T: Float> Linear<T> {
    /// A layer whose weight and bias are uniform within `±1 / √inputs`, as in PyTorch.
    #[track_caller]
    pub fn new(inputs: usize, outputs: usize, rng: &mut Rng) -> Self {
        let init = Init::Uniform((inputs.max(1) as f64).sqrt().recip());
        Self { weight: init.param([outputs, inputs], rng), bias: Some(init.param([outputs], rng)) }
    }

    /// A layer whose weight is drawn by `init` and whose bias is zero.
    #[track_caller]
    pub fn with_init(inputs: usize, outputs: usize, init: Init, rng: &mut Rng) -> Self {
        let bias = Some(Param::new(Tensor::zeros([outputs])));
        Self { weight: init.param([outputs, inputs], rng), bias }
    }

    /// The same layer with no bias.
    pub fn without_bias(self) -> Self {
        Self { bias: None, ..self }
    }
}

impl<T: Float> Layer<T> for Linear<T> {
    #[track_caller]
    #[inline]
    fn forward<'t>(&self, x: Var<'t, T>) -> Var<'t, T> {
        let product = x.linear(&self.weight);
        match &self.bias {
            Some(bias) => product + bias,
            None => product,
        }
    }
}
