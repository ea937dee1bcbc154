//! Derivatives, and running them as plans.

mod fault;
mod gradient;
mod results;
mod runner;
mod sweep;

pub use fault::Fault;
pub use gradient::Variable;
pub use results::Results;
pub use runner::Runner;
