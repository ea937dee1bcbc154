//! The multilayer perceptron.

use tapegrad_autodiff::{Float, Rng, Var};

use crate::{Activation, Init, Layer, Linear, Module};

/// [`Linear`] layers with an activation between each pair. The last layer emits logits.
#[derive(Clone, Debug, Module)]
pub struct Mlp<T: Float = f32> {
    /// From the input to the output.
    pub layers: Vec<Linear<T>>,
    /// Follows every layer but the last.
    pub activation: Activation,
}

impl<T: Float> Mlp<T> {
    /// A network of the given widths, from the input to the output, with the weights of
    /// [`Activation::init`] and biases of zero.
    #[track_caller]
    pub fn new(widths: impl AsRef<[usize]>, activation: Activation, rng: &mut Rng) -> Self {
        Self::with_init(widths, activation, activation.init(), rng)
    }

    /// The same, with weights drawn by `init`.
    ///
    /// # Panics
    /// With fewer than two widths.
    #[track_caller]
    pub fn with_init(
        widths: impl AsRef<[usize]>,
        activation: Activation,
        init: Init,
        rng: &mut Rng,
    ) -> Self {
        let widths = widths.as_ref();
        assert!(widths.len() >= 2, "Mlp: the widths {widths:?} lack an input or an output");
        let layers =
            widths.array_windows().map(|&[from, to]| Linear::with_init(from, to, init, rng));
        Self { layers: layers.collect(), activation }
    }
}

impl<T: Float> Layer<T> for Mlp<T> {
    #[track_caller]
    #[inline]
    fn forward<'t>(&self, mut x: Var<'t, T>) -> Var<'t, T> {
        for (depth, layer) in self.layers.iter().enumerate() {
            if depth > 0 {
                x = self.activation.forward(x);
            }
            x = layer.forward(x);
        }
        x
    }
}
