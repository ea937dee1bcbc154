//! Tensors, the tape, derivatives of any order, and compiled plans.
//!
//! ```
//! use tapegrad_autodiff::Tape;
//!
//! let tape = Tape::<f64>::new();
//! let (x, y) = (tape.scalar(2.0), tape.scalar(3.0));
//! let z = x * x * y + x.sin();
//! let [dx, dy] = z.grads([x, y]);
//! assert_eq!(dy.item(), 4.0);
//! let dxx = dx.grad(x);
//! assert!((dxx.item() - (6.0 - 2.0_f64.sin())).abs() < 1e-15);
//! ```
//!
//! Recording on a [`Tape`] checks shapes and does no arithmetic. Reading a [`Var`] computes what
//! it needs, one op at a time. A [`Runner`] compiles what a closure records and replays it.

// Each module imports only from those above it.
mod tensor;

mod graph;

mod plan;

mod tape;

mod ops;

mod diff;

pub mod inspect;

mod listing;

/// What `tapegrad-nn` builds training from. The `tapegrad` crate does not export it.
pub mod internal {
    pub use crate::diff::{
        Recording, eval_recording, gradient_or_zeros, held_gradient, keep_factors, results_mut,
        same_threads, summaries_mut,
    };
    pub use crate::tape::{Peers, Shard, functions_on, own_shard, share_with, train_only};
}

pub use diff::{Fault, Results, Runner, Variable};
pub use diff::{
    checkpoint, grad, hessian, hvp, jacobian, jvp, per_sample_grads, value_and_grad, vjp, vmap,
};
pub use ops::{Attention, Axes, Axis, Conv, CrossEntropy, Indices, Order, PerAxis, Pool, Span};
pub use ops::{CustomOp, Elementwise, custom_gradient, surrogate_gradient};
pub use plan::{Cost, Timing};
pub use tape::{Operand, Param, ParamId, Tape, Var};
pub use tapegrad_kernels::Float;
pub use tapegrad_kernels::math::Math;
pub use tapegrad_kernels::threads::with_threads;
pub use tensor::{Nested, Rng, Shape, Tensor, seeded};
