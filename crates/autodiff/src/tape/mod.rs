//! The tape, and the ways that numbers get onto it.

mod bindings;
mod direct;
mod param;
mod prepared;
mod shard;
mod transient;
mod var;

use std::cell::{Cell, RefCell};
use std::panic::Location;
use std::sync::Arc;

pub(crate) use bindings::Bound;
pub(crate) use bindings::{Bindings, External, ParamLeaf};
pub(crate) use direct::Values;
pub(crate) use param::ByParam;
pub use param::{Param, ParamId};
pub use shard::{Peers, Shard};
use tapegrad_kernels::{Dims, Float, RANDOM_KEY_LEN, random_key};
pub use var::{Operand, Var};

use crate::graph::{AxisSet, Graph, Id, Node, Op, Recorder, Reindex, ShapeOf, Step};
use crate::tensor::Tensor;
use crate::tensor::shape::{checked_count, or_refuse};

/// Records ops, so that they can be evaluated and differentiated.
///
/// A tape keeps every value that it has computed until it is dropped. For a loop, make a tape for
/// each round, or better, use a [`Runner`](crate::Runner).
#[derive(Default)]
pub struct Tape<T = f32> {
    pub(crate) recorder: RefCell<Recorder>,
    pub(crate) bindings: RefCell<Bindings<T>>,
    pub(crate) values: RefCell<Values<T>>,
    /// Whether a rule from outside has run. Such a rule may hold numbers that change.
    pub(crate) ran_external_rule: Cell<bool>,
    training: Cell<bool>,
    /// The seed, and how many random tensors have been drawn from it.
    random: Cell<(u64, u64)>,
}

impl<T: Float> Tape<T> {
    /// An empty tape.
    pub fn new() -> Self {
        Self::default()
    }

    /// A variable with no axes.
    #[track_caller]
    #[inline]
    pub fn scalar(&self, value: T) -> Var<'_, T> {
        self.pooled([value], &[])
    }

    /// A variable that holds `tensor`, without a copy.
    #[track_caller]
    #[inline]
    pub fn input(&self, tensor: &Tensor<T>) -> Var<'_, T> {
        let op = Op::Input(self.bind(tensor));
        if tensor.dense_len.is_some() {
            return self.declare("input", op, &[], &[], tensor.shape());
        }
        let memory = self.declare("input", op, &[], &[], &[tensor.layout.span()]);
        let steps =
            tensor.layout.strides.iter().map(|&by| {
                if by == 0 { Step::STAY } else { Step { source: AxisSet::only(0), by } }
            });
        memory.view("input", Reindex::new(1, steps), tensor.shape())
    }

    /// The variable for a parameter's current value. Ops call this on a `&Param`.
    #[track_caller]
    #[inline]
    pub fn param(&self, param: &Param<T>) -> Var<'_, T> {
        let bindings = self.bindings.borrow();
        let position = bindings.params.position(param.id());
        if let Some(leaf) = position.map(|position| bindings.params.entries[position].1) {
            // The tape shares the numbers, so an update since then has had to move them.
            if crate::tensor::Storage::ptr_eq(
                &bindings.tensors[leaf.slot as usize].data,
                &param.value().data,
            ) {
                return self.var(leaf.node);
            }
        }
        drop(bindings);
        let slot = self.bind(param.value());
        let var = self.declare("param", Op::Param(slot), &[], &[], param.shape());
        let leaf = ParamLeaf { node: var.id, slot, trainable: param.is_trainable() };
        let Bindings { params, superseded, .. } = &mut *self.bindings.borrow_mut();
        match position {
            Some(position) => {
                let former = std::mem::replace(&mut params.entries[position].1, leaf);
                superseded.push((param.id(), former.node));
            }
            None => params.push(param.id(), leaf),
        }
        var
    }

    /// Has [`Runner::differentiate`](crate::Runner::differentiate) treat the parameters used so
    /// far as frozen, except those that `list` names to its argument.
    #[inline]
    pub fn train_only(&self, list: impl FnOnce(&mut dyn FnMut(&Param<T>))) {
        let params = &mut self.bindings.borrow_mut().params;
        params.entries.iter_mut().for_each(|entry| entry.1.trainable = false);
        list(&mut |param| {
            if let Some(position) = params.position(param.id()) {
                params.entries[position].1.trainable = param.is_trainable();
            }
        });
    }

    /// A variable that holds positions, such as class labels or tokens, row by row.
    ///
    /// # Panics
    /// If one is too large for `T` to hold exactly: 2²⁴ is the limit in `f32`.
    #[track_caller]
    pub fn indices(&self, indices: &[usize], shape: impl AsRef<[usize]>) -> Var<'_, T> {
        self.indices_below("indices", indices, shape.as_ref(), usize::MAX)
    }

    /// A variable that is one where `mask` is true and zero elsewhere, row by row.
    #[track_caller]
    pub fn mask(&self, mask: &[bool], shape: impl AsRef<[usize]>) -> Var<'_, T> {
        check_fills("mask", mask.len(), shape.as_ref());
        self.pooled(mask.iter().map(|&set| if set { T::one() } else { T::zero() }), shape.as_ref())
    }

    /// `0, 1, …, len - 1`.
    #[track_caller]
    pub fn arange(&self, len: usize) -> Var<'_, T> {
        assert!(len as u64 <= 1 << T::DIGITS, "arange: {} cannot count to {len} exactly", T::NAME);
        self.declare("arange", Op::Iota, &[], &[], &[len])
    }

    /// A variable with `value` everywhere.
    #[track_caller]
    pub fn full(&self, shape: impl AsRef<[usize]>, value: f64) -> Var<'_, T> {
        self.scalar(T::of(value)).broadcast_to(shape)
    }

    /// A variable of zeros.
    #[track_caller]
    pub fn zeros(&self, shape: impl AsRef<[usize]>) -> Var<'_, T> {
        self.constant(0.0).broadcast_to(shape)
    }

    /// A variable of ones.
    #[track_caller]
    pub fn ones(&self, shape: impl AsRef<[usize]>) -> Var<'_, T> {
        self.constant(1.0).broadcast_to(shape)
    }

    /// New random numbers, uniform between 0 and 1 and never equal to either. If the
    /// first axis has the rows of a [shard](Tape::shard), each gets what it would in the whole batch.
    #[track_caller]
    pub fn rand(&self, shape: impl AsRef<[usize]>) -> Var<'_, T> {
        let (seed, drawn) = self.random.get();
        self.random.set((seed, drawn + 1));
        let skip = self.numbers_before_shard(or_refuse("rand", checked_count(shape.as_ref())));
        let key = self.pooled(random_key::<T>(seed, drawn, skip), &[RANDOM_KEY_LEN]);
        self.declare("rand", Op::Random, &[key.id], &[], shape.as_ref())
    }

    /// Makes the random numbers from here on a function of `seed`. A new tape's seed is 0.
    #[inline]
    pub fn reseed(&self, seed: u64) {
        self.random.set((seed, 0));
    }

    /// Whether layers such as dropout should act as in training. On a new tape they should not.
    #[inline]
    pub fn is_training(&self) -> bool {
        self.training.get()
    }

    /// Switches between training and evaluation for what is recorded from here on.
    #[inline]
    pub fn set_training(&self, training: bool) {
        self.training.set(training);
    }

    /// Asks a [`Runner`](crate::Runner) for this value too, in [`Results::outputs`](crate::Results::outputs).
    #[track_caller]
    pub fn output(&self, value: Var<'_, T>) {
        self.bindings.borrow_mut().outputs.push(value.on(self).id);
    }

    /// Proposes the next value of a buffer, such as a running mean. A [`Runner`](crate::Runner)
    /// returns it in [`Results::assigned`](crate::Results::assigned), for the owner to commit.
    ///
    /// # Panics
    /// If `buffer` is trainable, or `value` has another shape.
    #[track_caller]
    pub fn assign(&self, buffer: &Param<T>, value: Var<'_, T>) {
        assert!(!buffer.is_trainable(), "assign: this parameter is trained; use `Param::buffer`");
        let (own, other) = (buffer.shape(), value.on(self).shape());
        assert!(
            own == &*other,
            "assign: a buffer of shape {own:?} cannot take the shape {other:?}"
        );
        let assigned = &mut self.bindings.borrow_mut().assigned;
        match assigned.position(buffer.id()) {
            Some(position) => assigned.entries[position].1 = value.id,
            None => assigned.push(buffer.id(), value.id),
        }
    }

    /// The value last proposed for a buffer on this tape, or else its own.
    #[track_caller]
    pub fn latest(&self, buffer: &Param<T>) -> Var<'_, T> {
        let proposed = self.bindings.borrow().assigned.get(buffer.id()).copied();
        match proposed {
            Some(id) => self.var(id),
            None => self.param(buffer),
        }
    }

    /// The number of nodes recorded.
    pub fn len(&self) -> usize {
        self.recorder.borrow().len()
    }

    /// Whether nothing has been recorded.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub(crate) fn var(&self, id: Id) -> Var<'_, T> {
        Var { tape: self, id }
    }

    #[inline]
    pub(crate) fn with_graph<R>(&self, read: impl FnOnce(&Graph) -> R) -> R {
        read(self.recorder.borrow().graph())
    }

    pub(crate) fn op_name(&self, id: Id) -> String {
        match self.with_graph(|graph| graph.op(id)) {
            Op::Call(slot) | Op::Surrogate(slot) => {
                self.bindings.borrow().externals[slot as usize].0.name().to_owned()
            }
            op => op.name().to_owned(),
        }
    }

    /// A number that is the same in every replay, as those in formulas and rules are. One that a
    /// user supplies belongs in [`Tape::scalar`], or each new value would need a new plan.
    #[track_caller]
    #[inline]
    pub(crate) fn constant(&self, value: f64) -> Var<'_, T> {
        self.var(0).derive("constant", Node::constant(value), |_| Ok(ShapeOf::New(Dims::new())))
    }

    /// Records a node that states its own shape. See [`Recorder::declare`].
    #[track_caller]
    #[inline(always)]
    pub(crate) fn declare(
        &self,
        name: &str,
        op: Op,
        inputs: &[Id],
        views: &[Reindex],
        shape: &[usize],
    ) -> Var<'_, T> {
        let recorded =
            self.recorder.borrow_mut().declare(op, inputs, views, shape, Location::caller());
        self.var(or_refuse(name, recorded))
    }

    /// Records [`Op::Call`] or [`Op::Surrogate`], whichever `op` is.
    #[track_caller]
    pub(crate) fn external(
        &self,
        op: fn(u32) -> Op,
        function: Arc<dyn External<T>>,
        inputs: &[Var<'_, T>],
        shape: &[usize],
    ) -> Var<'_, T> {
        let mut ids = Vec::with_capacity(inputs.len());
        for input in inputs {
            ids.push(input.on(self).id);
        }
        let slot = self.bindings.borrow().externals.len() as u32;
        let var = self.declare(function.name(), op(slot), &ids, &[], shape);
        self.bindings
            .borrow_mut()
            .externals
            .push((function, inputs.iter().map(|input| input.shape()).collect()));
        var
    }

    /// Positions that must all be below `bound`.
    #[track_caller]
    pub(crate) fn indices_below(
        &self,
        name: &str,
        indices: &[usize],
        shape: &[usize],
        bound: usize,
    ) -> Var<'_, T> {
        check_fills(name, indices.len(), shape);
        let mut largest = 0;
        let var = self.pooled_with(shape, |pool| {
            let start = pool.len();
            pool.resize(start + indices.len(), T::zero());
            largest = T::backend().positions(indices, &mut pool[start..]);
        });
        assert!(
            largest < bound || indices.is_empty(),
            "{name}: index {largest} is not below the bound {bound}"
        );
        assert!(
            largest as u64 <= 1 << T::DIGITS,
            "{name}: {} cannot hold the index {largest} exactly",
            T::NAME
        );
        var
    }

    #[track_caller]
    #[inline]
    fn pooled(&self, values: impl IntoIterator<Item = T>, shape: &[usize]) -> Var<'_, T> {
        self.pooled_with(shape, |pool| pool.extend(values))
    }

    /// A variable of the numbers that `append` adds to the pool.
    #[track_caller]
    #[inline]
    fn pooled_with(&self, shape: &[usize], append: impl FnOnce(&mut Vec<T>)) -> Var<'_, T> {
        let start = u32::try_from(self.bindings.borrow().pool.len());
        let start = start.expect("a tape holds at most 2³² scalars and labels");
        append(&mut self.bindings.borrow_mut().pool);
        self.declare("input", Op::Pooled(start), &[], &[], shape)
    }

    #[inline]
    fn bind(&self, tensor: &Tensor<T>) -> u32 {
        let tensors = &mut self.bindings.borrow_mut().tensors;
        tensors.push(Bound { data: tensor.data.clone(), offset: tensor.layout.offset });
        tensors.len() as u32 - 1
    }

    /// Lets direct runs drop the values of the nodes from `start` to here, once they have used them.
    pub(crate) fn forget_after_use(&self, start: Id) {
        self.values.borrow_mut().transient.add(start..self.len() as Id);
    }

    pub(crate) fn evaluate(&self, id: Id) -> Tensor<T> {
        let (values, bindings) = (&mut self.values.borrow_mut(), &self.bindings.borrow());
        self.with_graph(|graph| {
            values.evaluate(graph, bindings, &[id]);
            values.get(graph, id)
        })
    }
}

#[track_caller]
fn check_fills(name: &str, len: usize, shape: &[usize]) {
    assert!(
        or_refuse(name, checked_count(shape)) == len,
        "{name}: {len} values cannot fill the shape {shape:?}"
    );
}
