//! Optimizers, and the loops that drive them.

mod error;
mod gradients;
mod optimizer;
mod schedule;
mod slots;
mod trainer;

pub use error::TrainError;
pub use optimizer::{Adagrad, Adam, AdamW, Optimizer, RmsProp, Sgd};
pub use schedule::Schedule;
pub use trainer::Trainer;
