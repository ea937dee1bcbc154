//! What a trainer and `predict` need of a runner, and users do not.

use tapegrad_kernels::Float;

use super::Runner;
use crate::diff::Results;
use crate::tape::{Operand, Tape, Var};
use crate::tensor::Tensor;

/// Stands in for a closure, which cannot record its ops at the line of its caller's caller.
pub trait Recording<T> {
    /// Records a value.
    #[track_caller]
    fn record<'t>(self, tape: &'t Tape<T>) -> Var<'t, T>;
}

/// As [`Runner::eval`], for parameters that mostly stay the same from call to call.
#[track_caller]
pub fn eval_recording<T: Float>(
    runner: &mut Runner<T>,
    recording: impl Recording<T>,
) -> &Tensor<T> {
    runner.tape.is_steady = true;
    runner.begin();
    let value = recording.record(&runner.tape).on(&runner.tape).id;
    runner.finish(value, false).value()
}

/// Lets plans leave a weight matrix's gradient over a few rows as its two factors, for an optimizer
/// that takes [`held_gradient`](crate::internal::held_gradient). Asking for such a gradient
/// whole still works, but is slower than without this.
#[inline]
pub fn keep_factors<T>(runner: &mut Runner<T>, keep: bool) {
    runner.request.factors = keep && !runner.direct;
}

/// The results of the latest run, to change before they are used.
#[track_caller]
pub fn results_mut<T: Float>(runner: &mut Runner<T>) -> &mut Results<T> {
    runner.results();
    &mut runner.results
}

/// A runner keeps short runs to one thread when it finds that faster. This does the same to other
/// work, such as an optimizer's after each run, until the result is dropped.
#[inline]
pub fn same_threads<T>(runner: &Runner<T>) -> impl Drop + use<T> {
    runner.trial.apply()
}
