//! Runs closures as cached plans.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tapegrad_kernels::threads::Trial;
use tapegrad_kernels::{Callee, Float, Loan};

use super::Results;
use super::borrowed::Borrowed;
use super::gradient::sweep_all_leaves;
use super::results::{Held, thin_factors};
use crate::graph::{Graph, Id};
use crate::plan::{Cost, Plan, Timing};
use crate::tape::{Bindings, Operand, Tape, Var};
use crate::tensor::Tensor;
use crate::tensor::shape::same;

/// How many plans a runner keeps. The one unused for longest goes first.
const CACHED_PLANS: usize = 16;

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

/// What a run asks of the graph that its closure recorded.
#[derive(Clone, Default)]
struct Request {
    /// How many nodes the closure recorded.
    recorded: usize,
    /// The value, the outputs and the assigned buffers.
    values: Vec<Id>,
    /// The parameters to differentiate by.
    by: Vec<Id>,
    /// Whether thin products may be returned as their factors.
    factors: bool,
}

/// The nodes that answer a request.
#[derive(Clone, PartialEq)]
struct Answer {
    /// The requested values, then the gradients that exist.
    nodes: Vec<Id>,
    /// How many of them each parameter has: none, a gradient, or its two factors.
    counts: Vec<usize>,
}

struct Cached<T> {
    graph: Arc<Graph>,
    request: Request,
    answer: Answer,
    /// Whether the backward pass must be recorded and compared on each run too.
    has_external_rule: bool,
    /// The name of each bound function, which is gone by the time that a profile is read.
    external_names: Vec<&'static str>,
    borrowed: Vec<Borrowed>,
    /// Computes the rest of the answer.
    plan: Plan<T>,
}

impl Request {
    #[inline]
    fn matches(&self, other: &Self) -> bool {
        let same = |a: &[Id], b: &[Id]| a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a == b);
        (self.recorded, self.factors) == (other.recorded, other.factors)
            && same(&self.values, &other.values)
            && same(&self.by, &other.by)
    }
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

    /// Lets plans leave a weight matrix's gradient over a few rows as its two factors, for an
    /// optimizer that takes [`Results::gradient_factors`]. Asking for such a gradient whole still
    /// works, but is slower than without this.
    #[inline]
    pub fn keep_factors(&mut self, keep: bool) {
        self.request.factors = keep && !self.direct;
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

    /// The first half of [`Runner::eval`], for a `#[track_caller]` function: a closure would hide
    /// its caller's line. Give the value to [`Tape::output`], then call [`Runner::finish_eval`].
    #[doc(hidden)]
    pub fn start_eval(&mut self) -> &Tape<T> {
        self.begin();
        &self.tape
    }

    /// Computes the last output recorded since [`Runner::start_eval`].
    #[doc(hidden)]
    #[track_caller]
    pub fn finish_eval(&mut self) -> Tensor<T> {
        let value = self.tape.bindings.get_mut().outputs.pop().expect("a value was recorded");
        self.finish(value, false).value().clone()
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

    /// The same, to change before they are used.
    #[track_caller]
    pub fn results_mut(&mut self) -> &mut Results<T> {
        self.results();
        &mut self.results
    }

    /// A runner keeps short runs to one thread when it finds that faster. This does the same to
    /// other work, such as an optimizer's after each run, until the result is dropped.
    #[inline]
    pub fn same_threads(&self) -> impl Drop + use<T> {
        self.trial.apply()
    }

    /// How many plans it has compiled. A count that keeps rising means that the graph keeps changing.
    pub fn plans_compiled(&self) -> usize {
        self.compiled
    }

    /// The size of the latest plan.
    pub fn cost(&self) -> Option<Cost> {
        self.cache.first().map(|cached| cached.plan.listing.cost)
    }

    /// The instructions of the latest plan, a line each.
    pub fn plan_text(&self) -> Option<String> {
        self.cache.first().map(|cached| cached.plan.listing.to_text(&cached.graph))
    }

    pub(crate) fn latest_plan(&self) -> Option<(&Graph, &crate::plan::Listing)> {
        self.cache.first().map(|cached| (&*cached.graph, &cached.plan.listing))
    }

    /// Starts timing each instruction, which slows small ones down.
    pub fn start_profile(&mut self) {
        self.profile = Some((Vec::new(), 0));
    }

    /// Stops timing, and returns the mean time of each of the latest plan's instructions.
    pub fn finish_profile(&mut self) -> Vec<Timing> {
        let (Some((totals, runs)), Some(cached)) = (self.profile.take(), self.cache.first()) else {
            return Vec::new();
        };
        let times =
            totals.iter().map(|total| Duration::from_nanos(total.load(Ordering::Relaxed)) / runs);
        cached.plan.listing.timings(&cached.graph, &cached.external_names, times)
    }

    #[inline]
    fn begin(&mut self) {
        self.release();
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
        let (bindings, request) = (self.tape.bindings.get_mut(), &mut self.request);
        let trained = |entry: &&(_, crate::tape::ParamLeaf)| differentiate && entry.1.trainable;
        request.recorded = self.tape.recorder.get_mut().len();
        request.values.clear();
        request.values.push(value);
        request.values.extend(
            bindings
                .outputs
                .iter()
                .copied()
                .chain(bindings.assigned.entries.iter().map(|entry| entry.1)),
        );
        request.by.clear();
        request.by.extend(bindings.params.entries.iter().filter(trained).map(|entry| entry.1.node));

        self.trial.start_step();
        let _threads = self.trial.apply();
        let direct_answer = if self.direct {
            Some(self.run_directly(differentiate))
        } else {
            self.select_plan(differentiate);
            self.run_plan();
            None
        };
        let answer = direct_answer.as_ref().unwrap_or_else(|| &self.cache[0].answer);

        let (bindings, results) = (self.tape.bindings.get_mut(), &mut self.results);
        results.outputs = 1..1 + bindings.outputs.len();
        results.assigned.clear();
        results.gradients.clear();
        let mut position = results.outputs.end;
        for entry in &bindings.assigned.entries {
            results.assigned.push(entry.0, position);
            position += 1;
        }
        for (entry, &count) in bindings.params.entries.iter().filter(trained).zip(&answer.counts) {
            match count {
                0 => {}
                1 => results.gradients.push(entry.0, Held::Whole(position)),
                _ => {
                    results.products.resize_with(results.tensors.len(), OnceLock::new);
                    results.products[position].take();
                    results.gradients.push(entry.0, Held::Factors(position));
                }
            }
            position += count;
        }
        self.results.not_finite =
            (differentiate && !results.check_finite()).then(|| self.trace_fault());
        self.release();
        &mut self.results
    }

    #[cold]
    fn trace_fault(&mut self) -> Option<super::Fault> {
        // The other processes that share the batch take no part in this second backward pass.
        self.tape.bindings.get_mut().sharing = None;
        let factors = std::mem::replace(&mut self.request.factors, false);
        let nodes = self.answer(true).nodes;
        self.request.factors = factors;
        let mut guarded = nodes[..1].iter().chain(&nodes[self.results.outputs.end..]);
        guarded.find_map(|&id| self.tape.var(id).find_fault())
    }

    /// Records the backward pass.
    #[track_caller]
    fn answer(&self, differentiate: bool) -> Answer {
        let (loss, mut nodes) =
            (self.tape.var(self.request.values[0]), self.request.values.clone());
        let gradients = if differentiate {
            let params = self.tape.bindings.borrow().params.entries.clone();
            let trained: Vec<_> = params.into_iter().filter(|entry| entry.1.trainable).collect();
            let param_of = |number: usize| Some(trained[number].0);
            sweep_all_leaves(&self.tape, &[(loss, loss.seed())], &self.request.by, param_of)
        } else {
            Vec::new()
        };
        let add = |gradient: Option<Var<'_, T>>| {
            let Some(gradient) = gradient else { return 0 };
            let factors = self
                .tape
                .with_graph(|graph| thin_factors(graph, gradient.id))
                .filter(|_| self.request.factors);
            let held =
                factors.as_ref().map_or(std::slice::from_ref(&gradient.id), |factors| factors);
            nodes.extend(held);
            held.len()
        };
        Answer { counts: gradients.into_iter().map(add).collect(), nodes }
    }

    #[track_caller]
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

    /// Brings the plan for what was just recorded to the front of the cache.
    #[track_caller]
    #[inline]
    fn select_plan(&mut self, differentiate: bool) {
        // A request does not say which parameter an earlier leaf belongs to.
        let one_leaf_each = self.tape.bindings.get_mut().superseded.is_empty();
        let recorder = self.tape.recorder.get_mut();
        let replays = |cached: &Cached<T>| {
            !cached.has_external_rule
                && one_leaf_each
                && cached.request.matches(&self.request)
                && recorder.is_start_of(&cached.graph)
        };
        let position = match self.cache.iter().position(replays) {
            Some(position) => position,
            None => self.find_or_compile(differentiate),
        };
        if position > 0 || self.results.tensors.is_empty() {
            self.cache[..=position].rotate_right(1);
            let (cached, old) = (&self.cache[0], std::mem::take(&mut self.results.tensors));
            let mut old = old.into_iter();
            let room = |&id: &Id| {
                let shape = cached.graph.shape(id);
                old.next()
                    .filter(|old| same(old.shape(), shape))
                    .unwrap_or_else(|| Tensor::zeros(shape))
            };
            self.results.tensors = cached.answer.nodes.iter().map(room).collect();
            self.profile.iter_mut().for_each(|profile| *profile = (Vec::new(), 0));
        }
    }

    #[track_caller]
    #[inline(never)]
    fn find_or_compile(&mut self, differentiate: bool) -> usize {
        let answer = self.answer(differentiate);
        let recorder = self.tape.recorder.get_mut();
        let replays =
            |cached: &Cached<T>| cached.answer == answer && recorder.is_start_of(&cached.graph);
        self.cache.iter().position(replays).unwrap_or_else(|| {
            let graph = recorder.finish();
            let borrowed = Borrowed::among(&graph, &answer.nodes);
            let computed: Vec<_> =
                Borrowed::others(&borrowed, answer.nodes.iter().copied()).collect();
            let plan = Plan::new(&graph, &computed);
            let has_external_rule = self.tape.ran_external_rule.get()
                || !self.tape.bindings.get_mut().superseded.is_empty();
            let externals = self.tape.bindings.get_mut().externals.iter();
            let external_names = externals.map(|external| external.0.name()).collect();
            self.compiled += 1;
            self.cache.truncate(CACHED_PLANS - 1);
            self.cache.push(Cached {
                graph,
                request: self.request.clone(),
                answer,
                has_external_rule,
                external_names,
                borrowed,
                plan,
            });
            self.cache.len() - 1
        })
    }

    #[inline]
    fn run_plan(&mut self) {
        let Cached { plan: Plan { executable, constants, listing }, borrowed, .. } =
            &mut self.cache[0];
        let (bindings, tensors) = (&*self.tape.bindings.get_mut(), &mut self.results.tensors);
        borrowed.iter().for_each(|it| tensors[it.position] = it.tensor(bindings));
        let nanoseconds = self.profile.as_mut().map_or(&[][..], |(totals, runs)| {
            totals.resize_with(listing.cost.instructions, AtomicU64::default);
            *runs += 1;
            totals
        });
        let mut lender = Lender { constants, bindings, outputs: tensors, borrowed };
        executable.run(&mut lender, &mut self.arena, nanoseconds);
    }
}

/// Lends a plan its memory, in the order that plans number it.
pub(crate) struct Lender<'a, T> {
    pub constants: &'a [T],
    pub bindings: &'a Bindings<T>,
    pub outputs: &'a mut [Tensor<T>],
    /// The outputs that the plan does not compute.
    pub borrowed: &'a [Borrowed],
}

impl<T: Float> tapegrad_kernels::Bindings<T> for Lender<'_, T> {
    fn lend<'a>(&'a mut self, to: &mut Loan<'a, '_, T>) -> &'a dyn Callee<T> {
        to.input(self.constants);
        to.input(&self.bindings.pool);
        self.bindings.tensors.iter().for_each(|bound| to.input(bound.values()));
        Borrowed::others(self.borrowed, self.outputs.iter_mut())
            .for_each(|output| to.output(output.values_mut()));
        self.bindings
    }
}
