//! Descriptions of optimizer steps. The formulas are PyTorch's.

/// One step on one parameter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Update {
    /// How the gradient becomes a direction.
    pub rule: Rule,
    /// The learning rate.
    pub rate: f64,
    /// Multiplies the gradient first, as clipping and averaging need.
    pub gradient_scale: f64,
    /// Adds this multiple of the weight to the gradient.
    pub l2: f64,
    /// Shrinks the weight by `rate` times this, apart from the gradient.
    pub decoupled_decay: f64,
}

impl Update {
    /// A step with no scaling and no decay.
    #[inline]
    pub fn new(rule: Rule, rate: f64) -> Self {
        Self { rule, rate, gradient_scale: 1.0, l2: 0.0, decoupled_decay: 0.0 }
    }

    /// Whether it shrinks the weights in either way.
    #[inline]
    pub(crate) fn decays(&self) -> bool {
        self.l2 != 0.0 || self.decoupled_decay != 0.0
    }
}

/// How a gradient `g` becomes the direction of a step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    /// `g`.
    Sgd,
    /// `v ← momentum·v + g`, then `v`, or `g + momentum·v` with Nesterov's correction.
    Momentum {
        /// The share of the velocity that is kept.
        momentum: f64,
        /// Whether to look ahead.
        nesterov: bool,
    },
    /// `s ← keep·s + gain·g²`, then `g / (√s + ε)`: RMSprop, or Adagrad with both at one.
    RootMeanSquare {
        /// The share of the squares that is kept.
        keep: f64,
        /// The weight of the new square.
        gain: f64,
        /// Keeps the divisor from zero.
        epsilon: f64,
    },
    /// Adam, whose moments are the mean gradient and the mean squared gradient.
    Adam {
        /// The decay rates of the two moments.
        betas: [f64; 2],
        /// Each rate to the power of the step's number, which counts from one.
        beta_powers: [f64; 2],
        /// Keeps the divisor from zero.
        epsilon: f64,
    },
}

impl Rule {
    /// How many numbers of state each weight needs. They start at zero.
    #[inline]
    pub fn moments(&self) -> usize {
        match self {
            Self::Sgd => 0,
            Self::Momentum { .. } | Self::RootMeanSquare { .. } => 1,
            Self::Adam { .. } => 2,
        }
    }
}

/// What weights move against.
#[derive(Clone, Copy, Debug)]
pub enum Gradient<'a, T> {
    /// A number for each weight.
    Whole(&'a [T]),
    /// For a matrix of weights: a thin product that has not been multiplied out.
    Factors(Product<'a, T>),
}

/// A matrix given as `leftᵀ · right`: the sum of a few outer products.
#[derive(Clone, Copy, Debug)]
pub struct Product<'a, T> {
    /// `terms` rows, each as long as a column of the matrix.
    pub left: &'a [T],
    /// `terms` rows, each as long as a row of the matrix.
    pub right: &'a [T],
    /// How many outer products there are. It is at least one.
    pub terms: usize,
}
