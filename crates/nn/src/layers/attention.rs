//! Multi-head attention.

use tapegrad_autodiff::{Attention, Float, Param, Rng, Tensor, Var};

use crate::{Init, Layer, Linear, Module};

/// Attention with several heads, over `[batch, length, width]`.
///
/// As a [`Layer`] it attends from a sequence to itself. [`attend`](Self::attend) takes another
/// sequence, or a padding mask.
#[derive(Clone, Debug, Module)]
pub struct MultiHeadAttention<T: Float = f32> {
    /// The weights of the queries, the keys and the values, stacked to `[3 · width, width]`.
    pub in_proj_weight: Param<T>,
    /// Their biases, of shape `[3 · width]`.
    pub in_proj_bias: Param<T>,
    /// Mixes the heads' results.
    pub out_proj: Linear<T>,
    heads: usize,
    causal: bool,
    rotary_base: Option<f64>,
    dropout: f64,
}

impl<T: Float> MultiHeadAttention<T> {
    /// Attention in which every position sees every other.
    ///
    /// # Panics
    /// If the width does not divide among the heads.
    #[track_caller]
    pub fn new(width: usize, heads: usize, rng: &mut Rng) -> Self {
        assert!(
            heads > 0 && width.is_multiple_of(heads),
            "MultiHeadAttention: a width of {width} does not divide among {heads} heads"
        );
        Self {
            in_proj_weight: Init::Xavier.param([width.saturating_mul(3), width], rng),
            in_proj_bias: Param::new(Tensor::zeros([3 * width])),
            out_proj: Linear::with_init(width, width, Init::FanIn, rng),
            heads,
            causal: false,
            rotary_base: None,
            dropout: 0.0,
        }
    }

    /// Lets position `i` see only the positions up to `i`.
    pub fn causal(self) -> Self {
        Self { causal: true, ..self }
    }

    /// Turns queries and keys by their positions, so that scores depend on distances. In a head of
    /// depth `d`, features `i` and `i + d/2` turn by `position / base^(2i/d)`. The usual base is 10,000.
    ///
    /// # Panics
    /// If the heads' depth is odd or the base is not positive.
    #[track_caller]
    pub fn rotary(self, base: f64) -> Self {
        let depth = self.width() / self.heads;
        assert!(depth.is_multiple_of(2), "rotary: the heads have an odd depth, {depth}");
        assert!(base > 0.0, "rotary: the base {base} is not positive");
        Self { rotary_base: Some(base), ..self }
    }

    /// Drops this share of the attention weights in training.
    pub fn dropout(self, rate: f64) -> Self {
        Self { dropout: rate, ..self }
    }

    /// Attends from `x` to `context`, which gives the keys and the values. `padding`, of shape
    /// `[batch, keys]`, is not zero at the positions of `context` to ignore.
    #[track_caller]
    pub fn attend<'t>(
        &self,
        x: Var<'t, T>,
        context: Var<'t, T>,
        padding: Option<Var<'t, T>>,
    ) -> Var<'t, T> {
        let (tape, width, own, other) = (x.tape(), self.width(), x.shape(), context.shape());
        assert!(
            matches!((&*own, &*other), (&[a, _, u], &[b, _, v]) if a == b && [u, v] == [width; 2]),
            "MultiHeadAttention: the shapes {own:?} and {other:?} are not both [batch, length, {width}]"
        );
        let mut settings = Attention::new().causal(self.causal).dropout(self.dropout);
        if let Some(padding) = padding {
            let given = padding.shape();
            assert!(
                given[..] == other[..2],
                "MultiHeadAttention: padding of shape {given:?} does not fit a context of {other:?}"
            );
            settings = settings.mask(padding.logical_not().reshape([other[0], 1, 1, other[1]]));
        }

        let [wq, wk, wv] = tape.param(&self.in_proj_weight).chunk(0);
        let [bq, bk, bv] = tape.param(&self.in_proj_bias).chunk(0);
        let mut queries = self.split_heads(x.linear(wq) + bq);
        let mut keys = self.split_heads(context.linear(wk) + bk);
        let values = self.split_heads(context.linear(wv) + bv);
        if let Some(base) = self.rotary_base {
            (queries, keys) = (rotate(queries, base), rotate(keys, base));
        }
        let mixed = queries.attention(keys, values, settings);
        self.out_proj.forward(mixed.transpose(1, 2).flatten_from(2))
    }

    fn width(&self) -> usize {
        self.in_proj_weight.shape()[1]
    }

    /// From `[batch, length, width]` to `[batch, heads, length, depth]`.
    #[track_caller]
    fn split_heads<'t>(&self, x: Var<'t, T>) -> Var<'t, T> {
        let shape = x.shape();
        x.reshape([shape[0], shape[1], self.heads, shape[2] / self.heads]).transpose(1, 2)
    }
}

impl<T: Float> Layer<T> for MultiHeadAttention<T> {
    #[track_caller]
    fn forward<'t>(&self, x: Var<'t, T>) -> Var<'t, T> {
        self.attend(x, x, None)
    }
}

/// Rotary positions on `[batch, heads, length, depth]`.
#[track_caller]
fn rotate<T: Float>(x: Var<'_, T>, base: f64) -> Var<'_, T> {
    let (tape, length, pairs) = (x.tape(), x.shape()[2], x.shape()[3] / 2);
    let speeds = (tape.arange(pairs) * (-base.ln() / pairs as f64)).exp();
    let angles = tape.arange(length).unsqueeze(1) * speeds;
    let ([a, b], cos, sin) = (x.chunk(-1), angles.cos(), angles.sin());
    Var::concat(&[a * cos - b * sin, a * sin + b * cos], -1)
}
