//! Random values and dropout. All are functions of the tape's seed.

use std::f64::consts::TAU;

use tapegrad_kernels::Float;

use crate::tape::{Tape, Var};

impl<T: Float> Tape<T> {
    /// New random numbers from the standard normal distribution.
    #[track_caller]
    pub fn randn(&self, shape: impl AsRef<[usize]>) -> Var<'_, T> {
        // The Box-Muller transform.
        let radius = (self.rand(&shape).ln() * self.constant(-2.0)).sqrt();
        radius * (self.rand(&shape) * self.constant(TAU)).cos()
    }

    /// A new random mask, each element of which is one with the given probability.
    #[track_caller]
    pub fn bernoulli(&self, shape: impl AsRef<[usize]>, probability: f64) -> Var<'_, T> {
        check_share("bernoulli: the probability", probability);
        self.rand(shape).lt(probability)
    }
}

impl<T: Float> Var<'_, T> {
    /// While the tape [is training](Tape::is_training), zeroes each element with probability `rate`
    /// and scales the others to keep the mean. Otherwise it changes nothing.
    #[track_caller]
    pub fn dropout(self, rate: f64) -> Self {
        check_share("dropout: the rate", rate);
        if rate == 0.0 || !self.tape.is_training() {
            return self;
        }
        let kept = self.tape.bernoulli(self.shape(), 1.0 - rate);
        self.mul_or_zero(kept.mul_or_zero((1.0 - rate).recip()))
    }
}

#[track_caller]
pub(super) fn check_share(what: &str, share: f64) {
    assert!((0.0..=1.0).contains(&share), "{what} {share} is not between 0 and 1");
}
