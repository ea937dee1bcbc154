//! The first half of every step: gradients that are fit to apply.

use tapegrad_autodiff::internal::train_only;
use tapegrad_autodiff::{Float, Param, Results, Runner, Tape, Var};

use super::TrainError;
use crate::{Module, ParamPath};

/// Runs `loss` in training mode, with random numbers from `seed`, and checks the results.
#[track_caller]
#[inline]
pub(crate) fn compute<'r, T: Float, M: Module<T> + ?Sized>(
    runner: &'r mut Runner<T>,
    model: &M,
    seed: u64,
    allow_unused: bool,
    loss: impl for<'t> FnOnce(&M, &'t Tape<T>) -> Var<'t, T>,
) -> Result<&'r mut Results<T>, TrainError> {
    let mut trainable = 0;
    let results = runner.differentiate(|tape| {
        tape.set_training(true);
        tape.reseed(seed);
        let loss = loss(model, tape);
        // The loss may use other models, whose gradients would be wasted.
        train_only(tape, |train| {
            model.visit(&ParamPath::ROOT, &mut |_, param| {
                trainable += usize::from(param.is_trainable());
                train(param);
            });
        });
        loss
    });
    if !results.is_finite() {
        return Err(TrainError::NotFinite { fault: results.fault().cloned() });
    }
    if !allow_unused && results.gradients().len() < trainable {
        check_reached(model, results)?;
    }
    Ok(results)
}

/// Checks that every trainable parameter has a gradient.
#[inline]
pub(crate) fn check_reached<T: Float, M: Module<T> + ?Sized>(
    model: &M,
    results: &Results<T>,
) -> Result<(), TrainError> {
    let unreached = |param: &Param<T>| param.is_trainable() && !results.has_gradient(param.id());
    let mut any = false;
    model.visit(&ParamPath::ROOT, &mut |_, param| any |= unreached(param));
    if any {
        let params = model.named_params().into_iter().filter(|(_, param)| unreached(param));
        return Err(TrainError::Unreached { params: params.map(|(name, _)| name).collect() });
    }
    Ok(())
}

/// Gives a buffer the value that the run proposed for it, if any.
#[inline]
pub(super) fn commit<T: Float>(buffer: &mut Param<T>, results: &Results<T>) {
    if let Some(value) = results.assigned(buffer.id()) {
        buffer.set(value);
    }
}

pub(super) fn dot<T: Float>(a: &[T], b: &[T]) -> f64 {
    T::backend().dot(a, b)
}
