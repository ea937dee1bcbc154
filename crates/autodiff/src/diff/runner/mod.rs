//! Runs closures as cached plans.

mod cache;
mod internal;
mod report;
mod request;

use std::sync::atomic::AtomicU64;

use cache::Cached;
pub(crate) use cache::Lender;
pub use internal::{Recording, eval_recording, keep_factors, results_mut, same_threads};
use request::{Answer, Request};
use tapegrad_kernels::Float;
use tapegrad_kernels::threads::Trial;

use super::{Fault, Results};
use crate::graph::Id;
use crate::tape::{Operand, Tape, Var};
use crate::tensor::Tensor;

/// Runs a closure again and again at full speed.
///
/// Each run calls the closure, which only records, and compares what it records with the graphs
/// seen before. A match replays that graph's compiled plan on the new numbers; anything else is
/// compiled first. So the result is always what the closure says, whatever it captures and
/// however it branches. Each run starts in evaluation mode, and its random numbers go on from
/// the last run's.
///
/// ```
/// use tapegrad_autodiff::{Param, Runner, tensor};
///
/// let mut w = Param::<f64>::new(tensor![0.0]);
/// let mut runner = Runner::new();
/// for _ in 0..100 {
///     let results = runner.differentiate(|tape| (tape.param(&w) - 3.0).square().sum());
///     w.values_mut()[0] -= 0.1 * results.gradient(w.id()).unwrap().item();
/// }
/// assert!((w.value().item() - 3.0).abs() < 1e-6);
/// ```
#[derive(Default)]
pub struct Runner<T = f32> {
    tape: Tape<T>,
    direct: bool,
    is_running: bool,
    /// The latest first.
    cache: Vec<Cached<T>>,
    compiled: usize,
    request: Request,
    results: Results<T>,
    arena: Vec<T>,
    trial: Trial,
    /// While profiling: the time of each of the latest plan's instructions, over this many runs.
    profile: Option<(Vec<AtomicU64>, u32)>,
}

impl<T: Float> Runner<T> {
    /// A runner that compiles plans.
    pub fn new() -> Self {
        Self::default()
    }

    /// A runner that evaluates one op at a time, as a [`Tape`] does. It is the reference for plans.
    pub fn direct() -> Self {
        Self { direct: true, ..Self::default() }
    }

    /// Computes the value that `record` returns.
    #[track_caller]
    pub fn eval(&mut self, record: impl for<'t> FnOnce(&'t Tape<T>) -> Var<'t, T>) -> Tensor<T> {
        self.run(record).value().clone()
    }

    /// Computes the value that `record` returns and those that it gives to [`Tape::output`].
    #[track_caller]
    #[inline]
    pub fn run(&mut self, record: impl for<'t> FnOnce(&'t Tape<T>) -> Var<'t, T>) -> &Results<T> {
        self.begin();
        let value = record(&self.tape).on(&self.tape).id;
        self.finish(value, false)
    }

    /// Computes the scalar loss that `record` returns, and its gradient by every trainable
    /// parameter that it reaches.
    #[track_caller]
    #[inline]
    pub fn differentiate(
        &mut self,
        record: impl for<'t> FnOnce(&'t Tape<T>) -> Var<'t, T>,
    ) -> &mut Results<T> {
        self.begin();
        let loss = record(&self.tape).on(&self.tape).id;
        self.finish(loss, true)
    }

    /// The results of the latest run.
    ///
    /// # Panics
    /// If there has been none.
    #[track_caller]
    pub fn results(&self) -> &Results<T> {
        assert!(!self.results.tensors.is_empty(), "results: nothing has run yet");
        &self.results
    }

    #[inline]
    fn begin(&mut self) {
        // Only a run that panicked has left anything behind.
        if std::mem::replace(&mut self.is_running, true) {
            self.release();
        }
        self.tape.recorder.get_mut().restart(self.cache.first().map(|cached| &cached.graph));
        self.tape.ran_external_rule.set(false);
        self.tape.set_training(false);
    }

    #[inline]
    fn release(&mut self) {
        self.tape.bindings.get_mut().clear();
        self.tape.values.get_mut().clear();
    }

    #[track_caller]
    fn finish(&mut self, value: Id, differentiate: bool) -> &mut Results<T> {
        let recorded = self.tape.recorder.get_mut().len();
        self.request.renew(recorded, value, differentiate, self.tape.bindings.get_mut());
        if !self.direct {
            self.select_plan(differentiate);
        }
        self.trial.start_step();
        let _threads = self.trial.apply();
        let direct_answer = if self.direct {
            Some(self.run_directly(differentiate))
        } else {
            self.run_plan();
            None
        };
        let answer = direct_answer.as_ref().unwrap_or_else(|| &self.cache[0].answer);

        self.results.index(self.tape.bindings.get_mut(), &answer.counts);
        self.results.not_finite =
            (differentiate && !self.results.check_finite()).then(|| self.trace_fault());
        self.release();
        self.is_running = false;
        &mut self.results
    }

    #[cold]
    fn trace_fault(&mut self) -> Option<Fault> {
        // The other processes that share the batch take no part in this second backward pass.
        self.tape.bindings.get_mut().sharing = None;
        let factors = std::mem::replace(&mut self.request.factors, false);
        let nodes = self.answer(true).nodes;
        self.request.factors = factors;
        let mut guarded = nodes[..1].iter().chain(&nodes[self.results.outputs.end..]);
        guarded.find_map(|&id| self.tape.var(id).find_fault())
    }

    #[track_caller]
    #[inline(never)]
    fn run_directly(&mut self, differentiate: bool) -> Answer {
        self.results.tensors.clear();
        let answer = self.answer(differentiate);
        let Tape { recorder, bindings, values, .. } = &mut self.tape;
        let (graph, values) = (recorder.get_mut().graph(), values.get_mut());
        values.evaluate(graph, bindings.get_mut(), &answer.nodes);
        self.results
            .tensors
            .extend(answer.nodes.iter().map(|&id| values.get(graph, id).contiguous()));
        answer
    }
}
