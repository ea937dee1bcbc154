//! Activation functions as values.

use tapegrad_autodiff::{Float, Var};

use crate::{Init, Layer, Module};

/// A function of each element, as a layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Module)]
pub enum Activation {
    /// `x`.
    Identity,
    /// `max(x, 0)`.
    Relu,
    /// The hyperbolic tangent.
    Tanh,
    /// `1 / (1 + e⁻ˣ)`.
    Sigmoid,
    /// `x · Φ(x)`, where `Φ` is the normal distribution function.
    Gelu,
    /// The tanh approximation of [`Activation::Gelu`].
    GeluTanh,
    /// `x · sigmoid(x)`.
    Silu,
    /// `ln(1 + eˣ)`.
    Softplus,
}

impl Activation {
    /// Every variant.
    pub const ALL: [Self; 8] = {
        use Activation::*;
        [Identity, Relu, Tanh, Sigmoid, Gelu, GeluTanh, Silu, Softplus]
    };

    /// The initialisation that keeps signals at one scale through this function.
    pub fn init(self) -> Init {
        match self {
            Self::Identity | Self::Tanh | Self::Sigmoid => Init::Xavier,
            Self::Relu | Self::Gelu | Self::GeluTanh | Self::Silu | Self::Softplus => Init::He,
        }
    }
}

impl<T: Float> Layer<T> for Activation {
    #[track_caller]
    #[inline]
    fn forward<'t>(&self, x: Var<'t, T>) -> Var<'t, T> {
        match self {
            Self::Identity => x,
            Self::Relu => x.relu(),
            Self::Tanh => x.tanh(),
            Self::Sigmoid => x.sigmoid(),
            Self::Gelu => x.gelu(),
            Self::GeluTanh => x.gelu_tanh(),
            Self::Silu => x.silu(),
            Self::Softplus => x.softplus(),
        }
    }
}
