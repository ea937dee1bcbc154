//! Why training could not go on.

use std::fmt;

use tapegrad_autodiff::Fault;

/// Why training could not go on. A refused step changes no weight, buffer or optimizer state.
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub enum TrainError {
    /// The loss, a gradient or a buffer's new value is NaN or infinite.
    NotFinite {
        /// Where that began, unless only a sum of finite values overflowed, or it was on another rank.
        fault: Option<Fault>,
    },
    /// The loss does not depend on some trainable parameters.
    Unreached {
        /// Their paths.
        params: Vec<String>,
    },
    /// A callback of [`Fit`](crate::Fit) returned an error. The steps before it stand.
    Callback {
        /// What that error said.
        message: String,
    },
    /// The ranks of a distributed job have different models or settings, or one has left or fallen
    /// out of step. All of them get this error, and can exchange nothing more.
    Ranks {
        /// What two of them have or do.
        difference: String,
    },
}

impl fmt::Display for TrainError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotFinite { fault } => {
                f.write_str("the loss or a gradient is not finite, so the step changed nothing: ")?;
                match fault {
                    Some(fault) => write!(f, "{fault}"),
                    None if cfg!(feature = "mpi") => {
                        f.write_str("a sum overflowed, or it began on another rank")
                    }
                    None => f.write_str("a sum overflowed"),
                }
            }
            Self::Callback { message } => write!(f, "a callback failed: {message}"),
            Self::Ranks { difference } => write!(f, "the ranks disagree: {difference}"),
            Self::Unreached { params } => write!(
                f,
                "the loss does not depend on `{}`. Freeze what should not be trained or, if the \
                 model branches, add `.allow_unused()` where the trainer is made",
                params.join("`, `")
            ),
        }
    }
}

// `unwrap` and a `main` that returns the error both print this form.
impl fmt::Debug for TrainError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for TrainError {}
