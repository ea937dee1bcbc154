//! First-order optimizers. Formulas and defaults are PyTorch's.

use tapegrad_kernels::{Rule, Update};

/// Any of [`Sgd`], [`Adam`], [`AdamW`], [`RmsProp`] and [`Adagrad`], which all convert into it.
/// These hold settings only: the state is the [`Trainer`](crate::Trainer)'s.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Optimizer(pub(crate) Update);

#[track_caller]
pub(super) fn not_negative(name: &str, value: f64) -> f64 {
    assert!(value.is_finite() && value >= 0.0, "{name} must be finite and not negative: {value}");
    value
}

#[track_caller]
pub(super) fn fraction(name: &str, value: f64) -> f64 {
    assert!((0.0..1.0).contains(&value), "{name} must be at least 0 and below 1: {value}");
    value
}

macro_rules! optimizers {
    ($($(#[$doc:meta])* $Name:ident: $rule:expr, $decay:ident = $default:literal $decay_doc:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub struct $Name(Update);

        impl $Name {
            /// The optimizer with this learning rate.
            #[track_caller]
            pub fn new(rate: f64) -> Self {
                let update = Update::new($rule, not_negative("the learning rate", rate));
                Self(Update { $decay: $default, ..update })
            }

            #[doc = $decay_doc]
            #[track_caller]
            pub fn weight_decay(self, decay: f64) -> Self {
                Self(Update { $decay: not_negative("weight decay", decay), ..self.0 })
            }
        }

        impl From<$Name> for Optimizer {
            fn from(optimizer: $Name) -> Self {
                Self(optimizer.0)
            }
        }
    )*};
}

const ADAM: Rule = Rule::Adam { betas: [0.9, 0.999], beta_powers: [1.0; 2], epsilon: 1e-8 };

optimizers! {
    /// Gradient descent, with momentum if asked.
    Sgd: Rule::Sgd,
    l2 = 0.0 "Adds `decay` times each parameter to its gradient.";
    /// Adam, with betas of 0.9 and 0.999 and an epsilon of 1e-8.
    Adam: ADAM,
    l2 = 0.0 "Adds `decay` times each parameter to its gradient. See also [`AdamW`].";
    /// [`Adam`] with a weight decay, of 0.01, that bypasses the moments.
    AdamW: ADAM,
    decoupled_decay = 0.01 "Shrinks each parameter by `decay` times the learning rate.";
    /// RMSprop, with an alpha of 0.99 and an epsilon of 1e-8.
    RmsProp: Rule::RootMeanSquare { keep: 0.99, gain: 1.0 - 0.99, epsilon: 1e-8 },
    l2 = 0.0 "Adds `decay` times each parameter to its gradient.";
    /// Adagrad, with an epsilon of 1e-10.
    Adagrad: Rule::RootMeanSquare { keep: 1.0, gain: 1.0, epsilon: 1e-10 },
    l2 = 0.0 "Adds `decay` times each parameter to its gradient.";
}

impl Sgd {
    /// Steps along a velocity that keeps this share of itself and gains each gradient.
    #[track_caller]
    pub fn momentum(self, momentum: f64) -> Self {
        let momentum = fraction("momentum", momentum);
        Self(Update { rule: Rule::Momentum { momentum, nesterov: false }, ..self.0 })
    }

    /// Momentum with Nesterov's look ahead.
    #[track_caller]
    pub fn nesterov(self, momentum: f64) -> Self {
        let momentum = fraction("momentum", momentum);
        Self(Update { rule: Rule::Momentum { momentum, nesterov: true }, ..self.0 })
    }
}

impl RmsProp {
    /// The share of the mean squared gradient that each step keeps.
    #[track_caller]
    pub fn alpha(mut self, alpha: f64) -> Self {
        if let Rule::RootMeanSquare { keep, gain, .. } = &mut self.0.rule {
            (*keep, *gain) = (fraction("alpha", alpha), 1.0 - alpha);
        }
        self
    }
}

macro_rules! with_betas {
    ($($Name:ident)*) => {$(
        impl $Name {
            /// The shares of the mean gradient and of the mean squared gradient that each step keeps.
            #[track_caller]
            pub fn betas(mut self, first: f64, second: f64) -> Self {
                if let Rule::Adam { betas, .. } = &mut self.0.rule {
                    *betas = [fraction("a beta", first), fraction("a beta", second)];
                }
                self
            }
        }
    )*};
}

with_betas!(Adam AdamW);

macro_rules! with_epsilon {
    ($($Name:ident)*) => {$(
        impl $Name {
            /// What is added to the root of the squared gradients before dividing by it.
            #[track_caller]
            pub fn epsilon(mut self, value: f64) -> Self {
                // At zero, a weight with no gradient would become 0 / 0.
                assert!(value.is_finite() && value > 0.0, "epsilon must be positive: {value}");
                if let Rule::Adam { epsilon, .. } | Rule::RootMeanSquare { epsilon, .. } =
                    &mut self.0.rule
                {
                    *epsilon = value;
                }
                self
            }
        }
    )*};
}

with_epsilon!(Adam AdamW RmsProp Adagrad);
