//! Starting values for weights.

use tapegrad_autodiff::{Float, Param, Rng, Tensor};

/// How to draw a weight of shape `[outputs, inputs, kernel..]`. Its fan-in and fan-out are the
/// inputs and the outputs, each times the size of the kernel.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Init {
    /// Uniform with variance `2 / (fan_in + fan_out)`, for tanh and sigmoid units.
    Xavier,
    /// Normal with variance `2 / fan_in`, for ReLU units.
    He,
    /// Uniform within `±1 / √fan_in`, as PyTorch's layers start.
    FanIn,
    /// Uniform within plus or minus this limit.
    Uniform(f64),
    /// Normal with this standard deviation.
    Normal(f64),
    /// All zeros.
    Zeros,
}

impl Init {
    /// A new trainable parameter.
    #[track_caller]
    pub fn param<T: Float>(self, shape: impl AsRef<[usize]>, rng: &mut Rng) -> Param<T> {
        let shape = shape.as_ref();
        let kernel: f64 = shape.iter().skip(2).map(|&len| len as f64).product();
        let fan = |axis: usize| (shape.get(axis).map_or(1.0, |&len| len as f64) * kernel).max(1.0);
        let (fan_out, fan_in) = (fan(0), fan(1));
        Param::new(match self {
            Self::Xavier => {
                return Self::Uniform((6.0 / (fan_in + fan_out)).sqrt()).param(shape, rng);
            }
            Self::He => return Self::Normal((2.0 / fan_in).sqrt()).param(shape, rng),
            Self::FanIn => return Self::Uniform(fan_in.sqrt().recip()).param(shape, rng),
            Self::Uniform(limit) => Tensor::uniform(shape, -limit, limit, rng),
            Self::Normal(deviation) => Tensor::normal(shape, 0.0, deviation, rng),
            Self::Zeros => Tensor::zeros(shape),
        })
    }
}
