//! Optimizers, and the loops that drive them.

mod callback;
mod early_stopping;
mod error;
mod fit;
pub(crate) mod gradients;
mod history;
mod lbfgs;
mod optimizer;
pub(crate) mod progress;
#[cfg(feature = "progress")]
mod progress_bar;
mod ranks;
pub(crate) mod schedule;
pub(crate) mod slots;
mod trainer;

pub use callback::{IntoFlow, Status};
pub use error::TrainError;
pub use fit::Fit;
pub use history::{History, Stop};
pub use lbfgs::Lbfgs;
pub use optimizer::{Adagrad, Adam, AdamW, Optimizer, RmsProp, Sgd};
pub use schedule::Schedule;
pub use trainer::Trainer;
