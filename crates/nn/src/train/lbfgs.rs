//! The limited-memory quasi-Newton method.

use std::collections::VecDeque;

use tapegrad_autodiff::{Float, Runner, Tape, Var};
use tapegrad_kernels::{Rule, Update};

use super::gradients::{self, commit, dot};
use super::line_search::{Point, strong_wolfe};
use super::optimizer::not_negative;
use super::{History, Stop, TrainError};
#[cfg(feature = "mpi")]
use crate::distributed::{Replica, World};
use crate::{Module, ParamPath};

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
        let mut objective = Objective {
            model,
            loss,
            runner: Runner::new(),
            allow_unused: self.allow_unused,
            gradient: Vec::new(),
            evaluations: 0,
            #[cfg(feature = "mpi")]
            replica: self.distributed.then(Replica::default),
        };
        #[cfg(feature = "mpi")]
        if let Some(replica) = &mut objective.replica {
            replica.adopt(objective.model, format_args!("has the {self:?}"))?;
        }
        let (mut history, mut curvature) = (History::default(), Curvature(VecDeque::new()));
        let mut loss = objective.evaluate()?;
        history.stop = loop {
            if loss <= self.small_loss {
                break Stop::SmallLoss;
            } else if objective.gradient.iter().all(|g| g.abs().as_f64() <= self.small_gradient) {
                break Stop::SmallGradient;
            } else if history.losses.len() == self.iterations {
                break Stop::Limit;
            }
            let (gradient, blind) = (objective.gradient.clone(), curvature.0.is_empty());
            let direction = curvature.direction(&gradient);
            let found = objective.search(loss, &direction)?;
            loss = found.loss;
            if found.step > 0.0 {
                history.losses.push(loss);
                let mut change = objective.gradient.clone();
                add_scaled(&mut change, -1.0, &gradient);
                curvature.remember(scaled(direction, found.step), change, self.memory);
            } else if blind {
                break Stop::Stalled;
            } else {
                // The estimate has gone stale, but steepest descent may still work.
                curvature.0.clear();
            }
        };
        history.evaluations = objective.evaluations;
        Ok(history)
    }
}

/// The loss as a function of one vector that holds every trainable parameter.
struct Objective<'a, T, M: ?Sized, F> {
    model: &'a mut M,
    loss: F,
    runner: Runner<T>,
    allow_unused: bool,
    /// From the latest evaluation that succeeded.
    gradient: Vec<T>,
    evaluations: usize,
    #[cfg(feature = "mpi")]
    replica: Option<Replica<T>>,
}

impl<T: Float, M: Module<T> + ?Sized, F> Objective<'_, T, M, F>
where
    F: for<'t> FnMut(&M, &'t Tape<T>) -> Var<'t, T>,
{
    fn differentiate(&mut self) -> Result<(), TrainError> {
        let (runner, model, loss) = (&mut self.runner, &*self.model, &mut self.loss);
        #[cfg(feature = "mpi")]
        if let Some(replica) = &mut self.replica {
            let place = format!("is at evaluation {} of L-BFGS", self.evaluations);
            return replica.compute(runner, model, 0, self.allow_unused, &place, loss).map(drop);
        }
        gradients::compute(runner, model, 0, self.allow_unused, loss).map(drop)
    }

    fn evaluate(&mut self) -> Result<f64, TrainError> {
        self.evaluations += 1;
        self.differentiate()?;
        let (results, all) = (self.runner.results(), &mut self.gradient);
        all.clear();
        for param in self.model.params().into_iter().filter(|param| param.is_trainable()) {
            match results.gradient(param.id()) {
                Some(gradient) => all.extend_from_slice(&gradient.values()),
                None => all.resize(all.len() + param.value().len(), T::zero()),
            }
        }
        Ok(results.value().item().as_f64())
    }

    fn position(&self) -> Vec<T> {
        let mut all = Vec::with_capacity(self.gradient.len());
        for param in self.model.params().into_iter().filter(|param| param.is_trainable()) {
            all.extend_from_slice(&param.value().values());
        }
        all
    }

    fn move_to(&mut self, start: &[T], step: f64, direction: &[T]) {
        let mut offset = 0;
        for param in self.model.params_mut().into_iter().filter(|param| param.is_trainable()) {
            let values = param.values_mut();
            let part = offset..offset + values.len();
            offset = part.end;
            values.copy_from_slice(&start[part.clone()]);
            if step != 0.0 {
                add_scaled(values, step, &direction[part]);
            }
        }
    }

    /// Leaves the model, its buffers and the gradient at the point that it returns.
    fn search(&mut self, loss: f64, direction: &[T]) -> Result<Point, TrainError> {
        let origin = Point { step: 0.0, loss, slope: dot(&self.gradient, direction) };
        if !(f64::MIN..0.0).contains(&origin.slope) {
            return Ok(origin);
        }
        let (start, mut latest) = (self.position(), 0.0);
        let found = strong_wolfe(origin, 1.0, |step| {
            latest = step;
            self.move_to(&start, step, direction);
            match self.evaluate() {
                Ok(loss) => Ok(Point { step, loss, slope: dot(&self.gradient, direction) }),
                Err(TrainError::NotFinite { .. }) => {
                    Ok(Point { step, loss: f64::INFINITY, slope: 0.0 })
                }
                Err(error) => Err(error),
            }
        });
        let found = found.inspect_err(|_| self.move_to(&start, 0.0, direction))?;
        if found.step != latest {
            self.move_to(&start, found.step, direction);
            self.evaluate()?;
        }
        let results = self.runner.results();
        self.model.visit_mut(&ParamPath::ROOT, &mut |_, param| commit(param, results));
        Ok(found)
    }
}

/// The latest steps, oldest first.
struct Curvature<T>(VecDeque<Secant<T>>);

struct Secant<T> {
    step: Vec<T>,
    /// How the gradient changed over the step.
    change: Vec<T>,
    /// `step · change`.
    overlap: f64,
}

impl<T: Float> Curvature<T> {
    fn remember(&mut self, step: Vec<T>, change: Vec<T>, limit: usize) {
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
    fn direction(&self, gradient: &[T]) -> Vec<T> {
        let mut direction = scaled(gradient.to_vec(), -1.0);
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
        let mut direction = scaled(direction, scale);
        for (secant, weight) in self.0.iter().zip(weights.into_iter().rev()) {
            let correction = weight - dot(&secant.change, &direction) / secant.overlap;
            add_scaled(&mut direction, correction, &secant.step);
        }
        direction
    }
}

fn scaled<T: Float>(mut values: Vec<T>, factor: f64) -> Vec<T> {
    values.iter_mut().for_each(|value| *value *= T::of(factor));
    values
}

/// `sum += factor · part`, which is a step of gradient descent at a negative rate.
fn add_scaled<T: Float>(sum: &mut [T], factor: f64, part: &[T]) {
    T::backend().update(&Update::new(Rule::Sgd, -factor), sum, part, &mut []);
}
