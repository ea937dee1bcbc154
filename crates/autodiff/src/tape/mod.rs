//! The tape: a graph, the numbers that its leaves stand for, and the values computed so far.

mod bindings;
mod direct;
mod external;
mod leaves;
mod param;
mod pool;
mod prepared;
mod requests;
mod shard;
mod transient;
mod var;

use std::cell::{Cell, RefCell};
use std::panic::Location;

pub(crate) use bindings::{Bindings, Bound, ParamLeaf};
pub(crate) use direct::Values;
pub(crate) use external::{Context, External, Gradients};
pub(crate) use param::ByParam;
pub use param::{Param, ParamId};
pub use requests::train_only;
pub use shard::{Peers, Shard, functions_on, own_shard, share_with};
use tapegrad_kernels::Float;
pub use var::{Operand, Var};

use crate::graph::{Graph, Id, Op, Recorder, Reindex};
use crate::tensor::Tensor;
use crate::tensor::shape::or_refuse;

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
    /// Whether parameters mostly stay the same from run to run.
    pub(crate) is_steady: bool,
    training: Cell<bool>,
    /// The seed, and how many random tensors have been drawn from it.
    random: Cell<(u64, u64)>,
}

impl<T: Float> Tape<T> {
    /// An empty tape.
    pub fn new() -> Self {
        Self::default()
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
