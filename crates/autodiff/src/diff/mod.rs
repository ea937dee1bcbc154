//! Derivatives, and running them as plans.

mod batch;
mod batched_external;
mod borrowed;
mod checkpoint;
mod fault;
mod gradient;
mod jacobian;
mod results;
mod runner;
mod sweep;
mod transforms;

pub use checkpoint::checkpoint;
pub use fault::Fault;
pub use gradient::Variable;
pub use results::{Results, gradient_or_zeros, held_gradient, summaries_mut};
pub(crate) use runner::Lender;
pub use runner::{Recording, Runner, eval_recording, keep_factors, results_mut, same_threads};
pub(crate) use sweep::sweep;
pub use transforms::{
    grad, hessian, hvp, jacobian, jvp, per_sample_grads, value_and_grad, vjp, vmap,
};
