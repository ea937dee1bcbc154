//! What finite differences are taken of: one input of a function, with the rest held fixed.

use tapegrad_autodiff::inspect::OpSite;

/// A direction that moves the entries from `start` on, and no others.
#[derive(Clone, Copy)]
pub(crate) struct Line<'a> {
    pub start: usize,
    pub direction: &'a [f64],
}

impl Line<'_> {
    pub fn entries(self, values: &[f64]) -> &[f64] {
        &values[self.start..][..self.direction.len()]
    }

    /// The slope along this line of a function with this gradient.
    pub fn slope(self, gradient: &[f64]) -> f64 {
        dot(self.entries(gradient), self.direction)
    }
}

/// A scalar function of the input, to be run near the point on one thread.
pub(crate) trait Function {
    /// Its value a `step` along `line`, less that at the point.
    fn change(&mut self, line: Line<'_>, step: f64) -> f64;

    /// The slope along `line` that the gradient under test gives, a `step` along it.
    fn claim_at(&mut self, line: Line<'_>, step: f64) -> f64;

    /// In forward mode, the slope under test at the point.
    fn forward_slope(&mut self, _line: Line<'_>) -> Option<f64> {
        None
    }

    /// The slope along `line` and its error, chained from differences of each op alone.
    fn slope_by_ops(&self, _line: Line<'_>) -> Option<[f64; 2]> {
        None
    }

    /// An op that is known to take another branch a `step` along `line`.
    fn kink(&self, _line: Line<'_>, _step: f64) -> Option<OpSite> {
        None
    }
}

pub(crate) struct Subject<'a> {
    pub point: Vec<f64>,
    /// The gradient under test.
    pub gradient: Vec<f64>,
    /// How far rounding may have moved each of its entries.
    pub rounding: Vec<f64>,
    pub by_hand: Option<Vec<f64>>,
    /// The precision of the type that the gradient was computed in.
    pub gradient_epsilon: f64,
    /// The precision that the function is run in.
    pub epsilon: f64,
    /// How far rounding may move the function's value.
    pub noise: f64,
    pub function: &'a (dyn Fn() -> Box<dyn Function + 'a> + Sync),
}

/// The relative error below which slopes agree.
pub(crate) fn tolerance(epsilon: f64) -> f64 {
    if epsilon > f64::EPSILON { 1e-2 } else { 1e-6 }
}

pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// The Euclidean norm of the finite values, safe from overflow and underflow.
pub(crate) fn norm(values: &[f64]) -> f64 {
    let finite = || values.iter().filter(|value| value.is_finite());
    let largest = finite().fold(f64::MIN_POSITIVE, |largest, value| value.abs().max(largest));
    largest * finite().map(|value| (value / largest) * (value / largest)).sum::<f64>().sqrt()
}

pub(crate) fn root_mean_square(values: &[f64]) -> f64 {
    norm(values) / (values.len().max(1) as f64).sqrt()
}
