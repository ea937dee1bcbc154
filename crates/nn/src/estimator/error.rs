//! Why an estimator could not be fitted, used, saved or loaded.

use std::fmt;

use tapegrad_data::DataError;

use crate::{CheckpointError, TrainError};

/// Why an estimator could not be fitted, used, saved or loaded.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum EstimatorError {
    /// The rows do not suit it.
    #[error(transparent)]
    Data(#[from] DataError),
    /// A step was refused.
    #[error(transparent)]
    Train(#[from] TrainError),
    /// Its file could not be read or written.
    #[error(transparent)]
    Checkpoint(#[from] CheckpointError),
    /// The network is too large, overflowed, or is not the one that was asked for.
    #[error("{0}")]
    Model(String),
}

// `unwrap` and a `main` that returns the error both print this form.
impl fmt::Debug for EstimatorError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
