//! Scaled dot-product attention.

use tapegrad_kernels::Float;

use crate::tape::{Operand, Var};
use crate::tensor::shape::stretches_to;

/// The settings of [`Var::attention`]: `Attention::new().causal(true).dropout(0.1)`.
#[derive(Clone, Copy)]
pub struct Attention<'t, T = f32> {
    causal: bool,
    mask: Option<Var<'t, T>>,
    bias: Option<Var<'t, T>>,
    scale: Option<f64>,
    dropout: f64,
}

impl<T: Float> Default for Attention<'_, T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<'t, T: Float> Attention<'t, T> {
    /// Every query sees every key, and scores are scaled by `1 / √depth`.
    pub fn new() -> Self {
        Self { causal: false, mask: None, bias: None, scale: None, dropout: 0.0 }
    }

    /// Whether query `i` sees only the keys up to `i`.
    pub fn causal(self, causal: bool) -> Self {
        Self { causal, ..self }
    }

    /// Lets a query see a key only where `mask`, which broadcasts to `[.., queries, keys]`, is not zero.
    pub fn mask(self, mask: Var<'t, T>) -> Self {
        Self { mask: Some(mask), ..self }
    }

    /// Adds `bias`, which broadcasts to `[.., queries, keys]`, to the scores. It may hold `-∞`.
    pub fn bias(self, bias: Var<'t, T>) -> Self {
        Self { bias: Some(bias), ..self }
    }

    /// Scales the scores by this number instead.
    pub fn scale(self, scale: f64) -> Self {
        Self { scale: Some(scale), ..self }
    }

    /// Drops this share of the attention weights while the tape is training.
    pub fn dropout(self, rate: f64) -> Self {
        Self { dropout: rate, ..self }
    }
}

impl<'t, T: Float> Var<'t, T> {
    /// `softmax(q·kᵀ / √depth) · v`, from these queries `[.., queries, depth]`, keys
    /// `[.., keys, depth]` and values `[.., keys, width]`. A query that sees no key gives zeros.
    #[track_caller]
    pub fn attention(
        self,
        keys: impl Operand<'t, T>,
        values: impl Operand<'t, T>,
        settings: Attention<'t, T>,
    ) -> Self {
        let (tape, keys, values) = (self.tape, keys.on(self.tape), values.on(self.tape));
        let (q, k, v) = (self.shape(), keys.shape(), values.shape());
        let (queries, len, depth) = match (&*q, &*k, &*v) {
            ([.., queries, a], [.., len, b], [.., rows, _]) if a == b && len == rows => {
                (*queries, *len, *a)
            }
            _ => panic!("attention: queries {q:?}, keys {k:?} and values {v:?} do not fit"),
        };
        let scale = settings.scale.unwrap_or(1.0 / (depth as f64).sqrt());
        let mut scores = (self * scale).matmul(keys.t());

        let shape = scores.shape();
        for given in [settings.mask, settings.bias].into_iter().flatten() {
            let given = given.on(tape).shape();
            assert!(
                stretches_to(&given, &shape),
                "attention: a mask of shape {given:?} does not stretch to the scores, {shape:?}"
            );
        }
        let mut hidden = None;
        if settings.causal {
            hidden = Some(tape.arange(queries).unsqueeze(1).lt(tape.arange(len)));
        }
        if let Some(mask) = settings.mask {
            let masked = mask.logical_not();
            hidden = Some(if let Some(later) = hidden { later + masked } else { masked });
        }
        if let Some(hidden) = hidden {
            scores += hidden.mul_or_zero(tape.constant(f64::NEG_INFINITY));
        }
        if let Some(bias) = settings.bias {
            scores += bias;
        }

        if len == 0 {
            return scores.matmul(values);
        }
        let lowest = tape.constant(T::min_value().as_f64());
        let powers = (scores - scores.detach().max_keep(-1).maximum(lowest)).exp();
        let totals = powers.sum_keep(-1);
        // Dividing the result rather than the weights saves a pass over queries × keys.
        powers.dropout(settings.dropout).matmul(values) * (totals + totals.logical_not()).recip()
    }
}
