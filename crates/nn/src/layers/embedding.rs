//! The table of token vectors.

use tapegrad_autodiff::{Float, Param, Rng, Var};

use crate::{Init, Layer, Module};

/// Turns tokens of shape `[..]`, such as those of
/// [`Tape::indices`](tapegrad_autodiff::Tape::indices), into vectors of shape `[.., width]`.
///
/// To tie a model's last layer to this table, end it with `x.linear(&embedding.weight)`.
#[derive(Clone, Debug, Module)]
pub struct Embedding<T: Float = f32> {
    /// Of shape `[tokens, width]`.
    pub weight: Param<T>,
}

impl<T: Float> Embedding<T> {
    /// A table of standard normal numbers.
    #[track_caller]
    pub fn new(tokens: usize, width: usize, rng: &mut Rng) -> Self {
        Self::with_init(tokens, width, Init::Normal(1.0), rng)
    }

    /// A table drawn by `init`.
    #[track_caller]
    pub fn with_init(tokens: usize, width: usize, init: Init, rng: &mut Rng) -> Self {
        Self { weight: init.param([tokens, width], rng) }
    }
}

impl<T: Float> Layer<T> for Embedding<T> {
    #[track_caller]
    fn forward<'t>(&self, tokens: Var<'t, T>) -> Var<'t, T> {
        tokens.tape().param(&self.weight).embedding(tokens)
    }
}
