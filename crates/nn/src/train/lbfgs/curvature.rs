//! An estimate of the inverse Hessian from the latest steps.

use std::collections::VecDeque;

use tapegrad_autodiff::Float;

use super::{add_scaled, scaled};
use crate::train::gradients::dot;

/// The latest steps, oldest first.
#[derive(Default)]
pub(super) struct Curvature<T>(VecDeque<Secant<T>>);

struct Secant<T> {
    step: Vec<T>,
    /// How the gradient changed over the step.
    change: Vec<T>,
    /// `step · change`.
    overlap: f64,
}

impl<T: Float> Curvature<T> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn remember(&mut self, step: Vec<T>, change: Vec<T>, limit: usize) {
        let overlap = dot(&step, &change);
        // Any other would spoil the estimate's positive definiteness.
        if overlap > 0.0 {
            if self.0.len() == limit {
                self.0.pop_front();
            }
            self.0.push_back(Secant { step, change, overlap });
        }
    }

    /// Minus the estimated inverse Hessian times the gradient, by the two-loop recursion. With no
    /// estimate yet, it is the steepest descent, no longer than one.
    pub fn direction(&self, gradient: &[T]) -> Vec<T> {
        let mut direction = scaled(gradient, -1.0);
        let mut weights = Vec::with_capacity(self.0.len());
        for secant in self.0.iter().rev() {
            let weight = dot(&secant.step, &direction) / secant.overlap;
            add_scaled(&mut direction, -weight, &secant.change);
            weights.push(weight);
        }
        let scale = match self.0.back() {
            Some(latest) => latest.overlap / dot(&latest.change, &latest.change),
            None => dot(gradient, gradient).sqrt().recip().min(1.0),
        };
        let mut direction = scaled(&direction, scale);
        for (secant, weight) in self.0.iter().zip(weights.into_iter().rev()) {
            let correction = weight - dot(&secant.change, &direction) / secant.overlap;
            add_scaled(&mut direction, correction, &secant.step);
        }
        direction
    }
}
