//! Values on a tape, and what may stand in for one.

use std::fmt;
use std::panic::Location;

use smallvec::SmallVec;
use tapegrad_kernels::Float;

use super::{Param, Tape};
use crate::graph::{Graph, Id, Node, Op, ShapeOf};
use crate::tensor::shape::{count, or_refuse};
use crate::tensor::{Shape, Tensor};

/// A value on a [`Tape`]. It is `Copy`, and ops on it record new ones.
///
/// An op that is given the wrong shapes panics at the caller's line and names them.
pub struct Var<'t, T = f32> {
    pub(crate) tape: &'t Tape<T>,
    pub(crate) id: Id,
}

impl<T> Copy for Var<'_, T> {}

impl<T> Clone for Var<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<'t, T: Float> Var<'t, T> {
    /// The tape that it is on.
    #[inline]
    pub fn tape(self) -> &'t Tape<T> {
        self.tape
    }

    /// The length of each axis.
    #[inline]
    pub fn shape(self) -> Shape {
        self.with_shape(|shape| shape.into())
    }

    /// The number of axes.
    #[inline]
    pub fn rank(self) -> usize {
        self.with_shape(<[usize]>::len)
    }

    /// The number of elements.
    #[inline]
    pub fn len(self) -> usize {
        self.with_shape(count)
    }

    /// Whether there are no elements.
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// Computes the value, and whatever it needs that the tape has not computed yet.
    pub fn value(self) -> Tensor<T> {
        self.tape.evaluate(self.id)
    }

    /// The value of a variable with one element.
    #[track_caller]
    pub fn item(self) -> T {
        self.value().item()
    }

    /// The elements of the value, row by row.
    pub fn to_vec(self) -> Vec<T> {
        self.value().to_vec()
    }

    /// The same value, through which no gradient flows.
    #[track_caller]
    pub fn detach(self) -> Self {
        self.same_shape(Op::Detach)
    }

    /// The same value as a node of its own, so that a gradient by it counts only its own uses.
    #[track_caller]
    pub(crate) fn fresh(self) -> Self {
        self.same_shape(Op::Identity)
    }

    /// The op that made it, and that op's inputs.
    #[inline]
    pub(crate) fn parts(self) -> (Op, SmallVec<Self, 4>) {
        self.tape.with_graph(|graph| {
            (graph.op(self.id), graph.inputs(self.id).iter().map(|&id| self.tape.var(id)).collect())
        })
    }

    /// Whether its value, or one computed from it, has left the tape. What was recorded since
    /// may then depend on it in ways that the graph does not show.
    pub(crate) fn has_been_read(self) -> bool {
        self.tape.values.borrow().was_computed(self.id)
    }

    #[inline]
    pub(crate) fn with_shape<R>(self, read: impl FnOnce(&[usize]) -> R) -> R {
        self.tape.with_graph(|graph| read(graph.shape(self.id)))
    }

    /// Records an op of one input that keeps its shape.
    #[track_caller]
    #[inline(always)]
    pub(crate) fn same_shape(self, op: Op) -> Self {
        self.derive(op.name(), Node::unary(op, self.id), |_| Ok(ShapeOf::Node(self.id)))
    }

    /// Records a node on the same tape. `shape` checks the inputs, and `name` heads its refusal.
    #[track_caller]
    #[inline(always)]
    pub(crate) fn derive(
        self,
        name: &str,
        node: Node,
        shape: impl FnOnce(&Graph) -> Result<ShapeOf, String>,
    ) -> Self {
        let recorded = self.tape.recorder.borrow_mut().derive(node, Location::caller(), shape);
        self.tape.var(or_refuse(name, recorded))
    }
}

impl<T: Float> fmt::Display for Var<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.value(), f)
    }
}

impl<T: Float> fmt::Debug for Var<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Var<{}>{:?} from {}", T::NAME, self.shape(), self.tape.op_name(self.id))
    }
}

/// Anything that an op takes beside a [`Var`]: another one, a parameter, a tensor or a number.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an operand of a `Var<{T}>`",
    note = "use a `Var<{T}>`, a `&Param<{T}>`, a `&Tensor<{T}>` or a float such as `2.0`"
)]
pub trait Operand<'t, T> {
    /// Puts it on `tape`, if it is not there already.
    #[track_caller]
    fn on(self, tape: &'t Tape<T>) -> Var<'t, T>;
}

impl<'t, T: Float> Operand<'t, T> for Var<'t, T> {
    #[inline]
    fn on(self, tape: &'t Tape<T>) -> Self {
        assert!(std::ptr::eq(self.tape, tape), "these variables are on two different tapes");
        self
    }
}

impl<'t, T: Float> Operand<'t, T> for &Param<T> {
    #[inline]
    fn on(self, tape: &'t Tape<T>) -> Var<'t, T> {
        tape.param(self)
    }
}

impl<'t, T: Float> Operand<'t, T> for &Tensor<T> {
    #[inline]
    fn on(self, tape: &'t Tape<T>) -> Var<'t, T> {
        tape.input(self)
    }
}

impl<'t, T: Float> Operand<'t, T> for f64 {
    #[inline]
    fn on(self, tape: &'t Tape<T>) -> Var<'t, T> {
        tape.scalar(T::of(self))
    }
}

impl<'t, T: Float> Operand<'t, T> for f32 {
    #[inline]
    fn on(self, tape: &'t Tape<T>) -> Var<'t, T> {
        f64::from(self).on(tape)
    }
}
