//! Activation functions as values.

use tapegrad_autodiff::{Float, Var};

use crate::{Init, Layer, Module};

/// A function of each element, as a layer.
#[derive(Clone, Copy, Debug, PartialEq, Module)]
pub enum Activation {
    /// `x`.
    Identity,
    /// `max(x, 0)`.
    Relu,
    /// `x` above zero, and this slope times `x` elsewhere.
    LeakyRelu(f64),
    /// `x` above zero, and this scale times `eˣ - 1` elsewhere.
    Elu(f64),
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
    /// The activation that `{:?}` prints as `name`.
    ///
    /// ```
    /// use tapegrad_nn::Activation;
    ///
    /// assert_eq!(Activation::named("LeakyRelu(0.2)"), Some(Activation::LeakyRelu(0.2)));
    /// assert_eq!(Activation::named("LeakyRelu"), None);
    /// ```
    pub fn named(name: &str) -> Option<Self> {
        use Activation::*;
        let setting = name.split(['(', ')']).nth(1).and_then(|it| it.parse().ok()).unwrap_or(0.0);
        let plain = [Identity, Relu, Tanh, Sigmoid, Gelu, GeluTanh, Silu, Softplus];
        let mut all = plain.into_iter().chain([LeakyRelu(setting), Elu(setting)]);
        all.find(|activation| format!("{activation:?}") == name)
    }

    /// The initialisation that keeps signals at one scale through this function.
    pub fn init(self) -> Init {
        match self {
            Self::Identity | Self::Tanh | Self::Sigmoid => Init::Xavier,
            Self::Relu | Self::LeakyRelu(_) | Self::Elu(_) => Init::He,
            Self::Gelu | Self::GeluTanh | Self::Silu | Self::Softplus => Init::He,
        }
    }
}

impl<T: Float> Layer<T> for Activation {
    #[track_caller]
    #[inline]
    fn forward<'t>(&self, x: Var<'t, T>) -> Var<'t, T> {
        match *self {
            Self::Identity => x,
            Self::Relu => x.relu(),
            Self::LeakyRelu(slope) => x.leaky_relu(slope),
            Self::Elu(scale) => x.elu(scale),
            Self::Tanh => x.tanh(),
            Self::Sigmoid => x.sigmoid(),
            Self::Gelu => x.gelu(),
            Self::GeluTanh => x.gelu_tanh(),
            Self::Silu => x.silu(),
            Self::Softplus => x.softplus(),
        }
    }
}
