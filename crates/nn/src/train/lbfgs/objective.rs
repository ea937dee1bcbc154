//! A model and its loss, as L-BFGS sees them.

use tapegrad_autodiff::{Float, Runner, Tape, Var};

use super::line_search::{Point, strong_wolfe};
use super::{Lbfgs, add_scaled};
#[cfg(feature = "mpi")]
use crate::distributed::Replica;
use crate::train::gradients::{self, commit, dot};
use crate::{Module, ParamPath, TrainError};

/// The loss as a function of one vector that holds every trainable parameter.
pub(super) struct Objective<'a, T, M: ?Sized, F> {
    model: &'a mut M,
    loss: F,
    runner: Runner<T>,
    allow_unused: bool,
    /// From the latest evaluation that succeeded.
    pub gradient: Vec<T>,
    pub evaluations: usize,
    #[cfg(feature = "mpi")]
    replica: Option<Replica<T>>,
}

impl<'a, T: Float, M: Module<T> + ?Sized, F> Objective<'a, T, M, F>
where
    F: for<'t> FnMut(&M, &'t Tape<T>) -> Var<'t, T>,
{
    pub fn new(model: &'a mut M, loss: F, settings: &Lbfgs) -> Result<Self, TrainError> {
        #[cfg(feature = "mpi")]
        let mut replica = settings.distributed.then(Replica::default);
        #[cfg(feature = "mpi")]
        if let Some(replica) = &mut replica {
            replica.adopt(model, format_args!("has the {settings:?}"))?;
        }
        Ok(Self {
            model,
            loss,
            runner: Runner::new(),
            allow_unused: settings.allow_unused,
            gradient: Vec::new(),
            evaluations: 0,
            #[cfg(feature = "mpi")]
            replica,
        })
    }

    fn differentiate(&mut self) -> Result<(), TrainError> {
        let (runner, model, loss) = (&mut self.runner, &*self.model, &mut self.loss);
        #[cfg(feature = "mpi")]
        if let Some(replica) = &mut self.replica {
            let place = format!("is at evaluation {} of L-BFGS", self.evaluations);
            return replica.compute(runner, model, 0, self.allow_unused, &place, loss).map(drop);
        }
        gradients::compute(runner, model, 0, self.allow_unused, loss).map(drop)
    }

    pub fn evaluate(&mut self) -> Result<f64, TrainError> {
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
    pub fn search(&mut self, loss: f64, direction: &[T]) -> Result<Point, TrainError> {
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
