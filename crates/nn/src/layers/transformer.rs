//! The transformer block.

use tapegrad_autodiff::{Float, Rng, Var};

use super::{LayerNorm, MultiHeadAttention};
use crate::{Activation, Layer, Linear, Module};

/// Self-attention and then a two-layer network, each with a norm and a residual connection, over
/// `[batch, length, width]`. It is PyTorch's `TransformerEncoderLayer`.
///
/// ```
/// use tapegrad_autodiff::{Tensor, seeded};
/// use tapegrad_nn::{Activation, Layer, TransformerBlock};
///
/// let block: TransformerBlock =
///     TransformerBlock::pre_norm(16, 4, 64, Activation::Gelu, &mut seeded(0)).causal().rotary(1e4);
/// assert_eq!(block.predict(&Tensor::ones([2, 10, 16])).shape(), [2, 10, 16]);
/// ```
#[derive(Clone, Debug, Module)]
pub struct TransformerBlock<T: Float = f32> {
    /// Mixes the positions.
    pub self_attn: MultiHeadAttention<T>,
    /// From the width to the hidden width.
    pub linear1: Linear<T>,
    /// And back.
    pub linear2: Linear<T>,
    /// The norm of the attention.
    pub norm1: LayerNorm<T>,
    /// The norm of the two-layer network.
    pub norm2: LayerNorm<T>,
    activation: Activation,
    norm_first: bool,
    dropout: f64,
}

impl<T: Float> TransformerBlock<T> {
    /// A block whose halves are `x + f(norm(x))`, as in GPT. It has no mask and no dropout.
    #[track_caller]
    pub fn pre_norm(
        width: usize,
        heads: usize,
        hidden: usize,
        activation: Activation,
        rng: &mut Rng,
    ) -> Self {
        Self {
            self_attn: MultiHeadAttention::new(width, heads, rng),
            linear1: Linear::new(width, hidden, rng),
            linear2: Linear::new(hidden, width, rng),
            norm1: LayerNorm::new(width),
            norm2: LayerNorm::new(width),
            activation,
            norm_first: true,
            dropout: 0.0,
        }
    }

    /// A block whose halves are `norm(x + f(x))`, as in BERT and by default in PyTorch.
    #[track_caller]
    pub fn post_norm(
        width: usize,
        heads: usize,
        hidden: usize,
        activation: Activation,
        rng: &mut Rng,
    ) -> Self {
        Self { norm_first: false, ..Self::pre_norm(width, heads, hidden, activation, rng) }
    }

    /// See [`MultiHeadAttention::causal`].
    pub fn causal(self) -> Self {
        Self { self_attn: self.self_attn.causal(), ..self }
    }

    /// See [`MultiHeadAttention::rotary`].
    #[track_caller]
    pub fn rotary(self, base: f64) -> Self {
        Self { self_attn: self.self_attn.rotary(base), ..self }
    }

    /// In training, drops this share of the attention weights, of the hidden units, and of what
    /// each half adds to its input.
    pub fn dropout(self, rate: f64) -> Self {
        Self { self_attn: self.self_attn.dropout(rate), dropout: rate, ..self }
    }

    /// The output when no position sees those where `padding`, of shape `[batch, length]`, is not zero.
    #[track_caller]
    pub fn forward_padded<'t>(&self, x: Var<'t, T>, padding: Option<Var<'t, T>>) -> Var<'t, T> {
        let input = self.enter(x, &self.norm1);
        let x = self.leave(x, self.self_attn.attend(input, input, padding), &self.norm1);
        let hidden = self.activation.forward(self.linear1.forward(self.enter(x, &self.norm2)));
        self.leave(x, self.linear2.forward(hidden.dropout(self.dropout)), &self.norm2)
    }

    #[track_caller]
    fn enter<'t>(&self, x: Var<'t, T>, norm: &LayerNorm<T>) -> Var<'t, T> {
        if self.norm_first { norm.forward(x) } else { x }
    }

    #[track_caller]
    fn leave<'t>(&self, x: Var<'t, T>, change: Var<'t, T>, norm: &LayerNorm<T>) -> Var<'t, T> {
        let sum = x + change.dropout(self.dropout);
        if self.norm_first { sum } else { norm.forward(sum) }
    }
}

impl<T: Float> Layer<T> for TransformerBlock<T> {
    #[track_caller]
    fn forward<'t>(&self, x: Var<'t, T>) -> Var<'t, T> {
        self.forward_padded(x, None)
    }
}
