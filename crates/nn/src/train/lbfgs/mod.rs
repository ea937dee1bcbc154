//! The limited-memory quasi-Newton method.

mod curvature;
mod line_search;
mod objective;

use curvature::Curvature;
use objective::Objective;
use tapegrad_autodiff::{Float, Tape, Var};
use tapegrad_kernels::{Gradient, Rule, Update};

use super::optimizer::not_negative;
use super::{History, Stop, TrainError};
use crate::Module;
#[cfg(feature = "mpi")]
use crate::distributed::World;

/// L-BFGS with a strong-Wolfe line search, for a smooth loss on all the data at once.
///
/// ```
/// use tapegrad_autodiff::{Param, tensor};
/// use tapegrad_nn::Lbfgs;
///
/// let mut point = [-1.2, 1.0].map(|start| Param::<f64>::new(tensor![start]));
/// Lbfgs::new(100).minimize(&mut point, |[x, y], tape| {
///     let (x, y) = (tape.param(x), tape.param(y));
///     ((1.0 - x).square() + 100.0 * (y - x * x).square()).sum()
/// })?;
/// assert!((point[0].value().item() - 1.0).abs() < 1e-6);
/// # Ok::<(), tapegrad_nn::TrainError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lbfgs {
    iterations: usize,
    memory: usize,
    small_gradient: f64,
    small_loss: f64,
    allow_unused: bool,
    #[cfg(feature = "mpi")]
    distributed: bool,
}

impl Lbfgs {
    /// Runs this many iterations at most. Each usually computes one gradient.
    pub fn new(iterations: usize) -> Self {
        let small_loss = f64::NEG_INFINITY;
        Self {
            iterations,
            memory: 20,
            small_gradient: 1e-7,
            small_loss,
            allow_unused: false,
            #[cfg(feature = "mpi")]
            distributed: false,
        }
    }

    /// Estimates the curvature from this many past steps (20). Each costs two copies of the weights.
    #[track_caller]
    pub fn memory(self, steps: usize) -> Self {
        assert!(steps > 0, "memory: L-BFGS needs at least one step");
        Self { memory: steps, ..self }
    }

    /// Stops once no element of the gradient is larger than this (1e-7).
    #[track_caller]
    pub fn until_gradient(self, size: f64) -> Self {
        Self { small_gradient: not_negative("the gradient's size", size), ..self }
    }

    /// Stops once the loss is at most this.
    pub fn until_loss(self, loss: f64) -> Self {
        Self { small_loss: loss, ..self }
    }

    /// Accepts a loss that does not reach every trainable parameter.
    pub fn allow_unused(self) -> Self {
        Self { allow_unused: true, ..self }
    }

    /// Shares every evaluation with the other ranks of `world`, starting from rank 0's values. The
    /// loss must be the mean over the rows that [`Tape::shard`] names.
    #[cfg(feature = "mpi")]
    pub fn distributed(self, _world: &World) -> Self {
        Self { distributed: true, ..self }
    }

    /// Moves the model to a minimum of the scalar that `loss` records, which must be the same
    /// function on every call. It runs in training mode, with the same random numbers each time.
    /// Each call starts with no memory of past steps, so two short runs differ from one long one.
    ///
    /// # Errors
    /// If the loss or its gradient is not finite at the start, or the loss does not reach a
    /// trainable parameter. The model is then at its last accepted point. A trial point that is
    /// not finite only shortens the step.
    pub fn minimize<T: Float, M: Module<T> + ?Sized>(
        &self,
        model: &mut M,
        loss: impl for<'t> FnMut(&M, &'t Tape<T>) -> Var<'t, T>,
    ) -> Result<History, TrainError> {
        let mut objective = Objective::new(model, loss, self)?;
        let (mut history, mut curvature) = (History::default(), Curvature::default());
        let mut loss = objective.evaluate()?;
        history.stop = loop {
            if loss <= self.small_loss {
                break Stop::SmallLoss;
            } else if objective.gradient.iter().all(|g| g.abs().as_f64() <= self.small_gradient) {
                break Stop::SmallGradient;
            } else if history.losses.len() == self.iterations {
                break Stop::Limit;
            }
            let (gradient, blind) = (objective.gradient.clone(), curvature.is_empty());
            let direction = curvature.direction(&gradient);
            let found = objective.search(loss, &direction)?;
            loss = found.loss;
            if found.step > 0.0 {
                history.losses.push(loss);
                let mut change = objective.gradient.clone();
                add_scaled(&mut change, -1.0, &gradient);
                curvature.remember(scaled(&direction, found.step), change, self.memory);
            } else if blind {
                break Stop::Stalled;
            } else {
                // The estimate has gone stale, but steepest descent may still work.
                curvature = Curvature::default();
            }
        };
        history.evaluations = objective.evaluations;
        Ok(history)
    }
}

fn scaled<T: Float>(values: &[T], factor: f64) -> Vec<T> {
    let mut scaled = vec![T::zero(); values.len()];
    add_scaled(&mut scaled, factor, values);
    scaled
}

/// `sum += factor · part`, which is a step of gradient descent at a negative rate.
fn add_scaled<T: Float>(sum: &mut [T], factor: f64, part: &[T]) {
    T::backend().update(&Update::new(Rule::Sgd, -factor), sum, Gradient::Whole(part), &mut []);
}
