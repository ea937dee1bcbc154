//! Picking and adding by position.

use tapegrad_kernels::Float;

use super::Context;
use crate::graph::{Node, Op, ShapeOf};
use crate::tape::Var;
use crate::tensor::shape::broadcast;

pub(super) fn scatter_rule<'t, T: Float>(axis: usize, it: &Context<'_, 't, T>) -> Var<'t, T> {
    it.upstream.gather_node(axis, it.inputs[1]).broadcast_to(it.inputs[0].shape())
}

impl<T: Float> Var<'_, T> {
    /// `out[i, j] = self[index[i, j], j]`, for `axis` 0. Both have one rank, and broadcast along
    /// the other axes, so an index of shape `[n, 1]` picks whole rows.
    #[track_caller]
    pub(crate) fn gather_node(self, axis: usize, index: Self) -> Self {
        self.derive("gather", Node::binary(Op::Gather(axis as u8), self.id, index.id), |graph| {
            let (source, index) = (graph.shape(self.id), graph.shape(index.id));
            let mut others = tapegrad_kernels::Dims::from_slice(source);
            others[axis] = 1;
            let shape = broadcast(&others, index).ok().filter(|_| source.len() == index.len());
            shape
                .map(ShapeOf::New)
                .ok_or_else(|| format!("the index shape {index:?} does not fit {source:?}"))
        })
    }

    /// Zeros of `shape`, with `self[i, j]` added at `[index[i, j], j]`, for `axis` 0. The index
    /// broadcasts to this value. Any other axis of `shape` is this value's, or one to sum over it.
    #[track_caller]
    pub(crate) fn scatter_node(self, axis: usize, index: Self, shape: &[usize]) -> Self {
        self.tape.declare("scatter", Op::Scatter(axis as u8), &[self.id, index.id], &[], shape)
    }
}
