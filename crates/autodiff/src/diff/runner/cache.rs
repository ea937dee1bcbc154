//! Finds or compiles the plan for what was just recorded, and runs it.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use tapegrad_kernels::threads::Trial;
use tapegrad_kernels::{Callee, Float, Loan};

use super::Runner;
use super::request::{Answer, Request};
use crate::diff::borrowed::Borrowed;
use crate::graph::{Graph, Id};
use crate::plan::Plan;
use crate::tape::Bindings;
use crate::tensor::Tensor;
use crate::tensor::shape::same;

/// How many plans a runner keeps. The one unused for longest goes first.
const CACHED_PLANS: usize = 16;

pub(super) struct Cached<T> {
    pub graph: Arc<Graph>,
    pub request: Request,
    pub answer: Answer,
    /// Whether the backward pass must be recorded and compared on each run too, because the
    /// forward graph does not determine it.
    pub sweeps_again: bool,
    /// The name of each bound function, which is gone by the time that a profile is read.
    pub external_names: Vec<&'static str>,
    pub borrowed: Vec<Borrowed>,
    /// Computes the rest of the answer.
    pub plan: Plan<T>,
    /// Its own choice of threads, while another plan is the latest.
    trial: Trial,
}

impl<T: Float> Runner<T> {
    /// Brings the plan for what was just recorded to the front of the cache.
    #[track_caller]
    #[inline]
    pub(super) fn select_plan(&mut self, differentiate: bool) {
        // A request does not say which parameter an earlier leaf belongs to.
        let one_leaf_each = self.tape.bindings.get_mut().superseded.is_empty();
        let recorder = self.tape.recorder.get_mut();
        let replays = |cached: &Cached<T>| {
            !cached.sweeps_again
                && one_leaf_each
                && cached.request.matches(&self.request)
                && recorder.is_start_of(&cached.graph)
        };
        let position = match self.cache.iter().position(replays) {
            Some(position) => position,
            None => self.find_or_compile(differentiate),
        };
        if position > 0 || self.results.tensors.is_empty() {
            std::mem::swap(&mut self.trial, &mut self.cache[0].trial);
            self.cache[..=position].rotate_right(1);
            std::mem::swap(&mut self.trial, &mut self.cache[0].trial);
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
            let sweeps_again = self.tape.ran_external_rule.get()
                || !self.tape.bindings.get_mut().superseded.is_empty();
            let externals = self.tape.bindings.get_mut().externals.iter();
            let external_names = externals.map(|external| external.0.name()).collect();
            self.compiled += 1;
            self.cache.truncate(CACHED_PLANS - 1);
            self.cache.push(Cached {
                graph,
                request: self.request.clone(),
                answer,
                sweeps_again,
                external_names,
                borrowed,
                plan,
                trial: Trial::default(),
            });
            self.cache.len() - 1
        })
    }

    #[inline]
    pub(super) fn run_plan(&mut self) {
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
