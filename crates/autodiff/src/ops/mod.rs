//! The ops on [`Var`], each primitive beside its derivative rule.
//!
//! A rule is written in ops, so it can be differentiated again. It may use
//! [`Tape::constant`](crate::Tape) but never a scalar input, because a replay does not run it.

mod activation;
mod attention;
mod axes;
mod contract;
mod conv;
mod cross_entropy;
mod custom;
mod einsum;
mod elementwise;
mod flip;
mod gamma;
mod index;
mod index_max;
#[cfg(feature = "linalg")]
mod linalg;
mod loss;
mod mask;
mod moments;
mod pool;
mod random;
mod reduce;
mod scan;
mod shape;
mod shards;
mod slabs;
mod slice;
mod softmax;
mod sort;
#[cfg(test)]
mod table;
mod view;
mod window;

pub use attention::Attention;
pub use axes::{Axes, Axis};
pub use conv::Conv;
pub use cross_entropy::CrossEntropy;
pub use custom::{CustomOp, Elementwise, custom_gradient, surrogate_gradient};
pub use index::Indices;
pub use pool::Pool;
pub use slice::Span;
pub use sort::Order;
use tapegrad_kernels::Float;
pub use window::PerAxis;

use crate::graph::{Op, Reindex};
use crate::tape::{Context, Var};

/// What a node adds to the gradient of one input.
pub(crate) enum Gradient<'t, T> {
    None,
    /// At the input's shape or, from an op that broadcasts, at the output's.
    Whole(Var<'t, T>),
    /// For the elements that a view reaches. The driver adds all such parts in one step.
    Part(Var<'t, T>, Box<Reindex>),
    /// Whatever `upstream` gives when it flows back from `value` to `by`.
    Through {
        value: Var<'t, T>,
        by: Var<'t, T>,
        upstream: Var<'t, T>,
    },
}

/// The gradient for input number `input` of a primitive, which must be one that passes gradients.
pub(crate) fn rule<'t, T: Float>(op: Op, input: usize, it: &Context<'_, 't, T>) -> Gradient<'t, T> {
    Gradient::Whole(match op {
        Op::Identity | Op::Checkpoint(_) | Op::Barrier | Op::Recomputed => it.upstream,
        Op::Unary(function) => elementwise::unary_rule(function, it),
        Op::Chain(function) => return elementwise::chain_rule(function, input, it),
        Op::Binary(function) => elementwise::binary_rule(function, input, it),
        Op::Reduce { by, axes, .. } => reduce::rule(by, axes, it),
        Op::Contract(pattern) => contract::rule(pattern, input, it),
        Op::Reshape => it.upstream.reshape(it.inputs[0].shape()),
        Op::View(_) => return view::view_rule(it),
        Op::Assemble(_) => view::assemble_rule(input, it),
        Op::Gather(axis) => {
            it.upstream.scatter_node(axis.into(), it.inputs[1], &it.inputs[0].shape())
        }
        Op::Scatter(axis) => index::scatter_rule(axis.into(), it),
        Op::Call(_) | Op::Surrogate(_) => unreachable!("an external op brings its own rule"),
        Op::Input(_)
        | Op::Param(_)
        | Op::Pooled(_)
        | Op::PooledParam(_)
        | Op::Constant
        | Op::Iota
        | Op::Random
        | Op::Detach => {
            unreachable!("no gradient passes through {}", op.name())
        }
    })
}
