//! Seeded random tensors.

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use tapegrad_kernels::Float;

use super::Tensor;

/// The generator behind every seed. It gives the same numbers on every platform.
pub type Rng = rand::rngs::Xoshiro256PlusPlus;

/// A generator that starts from `seed`.
pub fn seeded(seed: u64) -> Rng {
    Rng::seed_from_u64(seed)
}

// Numbers are drawn as `f64`, so a seed gives the same tensor in either type, up to rounding.
impl<T: Float> Tensor<T> {
    /// Numbers drawn evenly from `low` to `high`.
    #[track_caller]
    pub fn uniform(shape: impl AsRef<[usize]>, low: f64, high: f64, rng: &mut Rng) -> Self {
        Self::from_fn(shape, |_| T::of(low + (high - low) * rng.random::<f64>()))
    }

    /// Numbers drawn from a normal distribution.
    #[track_caller]
    pub fn normal(shape: impl AsRef<[usize]>, mean: f64, deviation: f64, rng: &mut Rng) -> Self {
        Self::from_fn(shape, |_| T::of(mean + deviation * rng.sample::<f64, _>(StandardNormal)))
    }

    /// Numbers drawn from the standard normal distribution.
    #[track_caller]
    pub fn randn(shape: impl AsRef<[usize]>, rng: &mut Rng) -> Self {
        Self::normal(shape, 0.0, 1.0, rng)
    }
}
