//! Why a checkpoint could not be read or written.

use std::path::{Path, PathBuf};
use std::{fmt, io};

/// Why a checkpoint could not be read or written. The message names the file, and the tensor if
/// one is at fault.
pub struct CheckpointError {
    path: PathBuf,
    problem: Problem,
}

pub(super) enum Problem {
    Io(io::Error),
    Content(String),
}

impl Problem {
    pub fn in_file(self, path: &Path) -> CheckpointError {
        CheckpointError { path: path.to_owned(), problem: self }
    }
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

/// Returns from the function with a [`Problem::Content`].
macro_rules! refuse {
    ($($message:tt)*) => { return Err(Problem::Content(format!($($message)*))) };
}

pub(super) use refuse;

impl CheckpointError {
    /// Whether the file or its folder does not exist, as before a first run.
    pub fn is_not_found(&self) -> bool {
        matches!(&self.problem, Problem::Io(error) if error.kind() == io::ErrorKind::NotFound)
    }
}

impl fmt::Display for CheckpointError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.problem {
            Problem::Io(error) => write!(f, "{}: {error}", self.path.display()),
            Problem::Content(message) => write!(f, "{}: {message}", self.path.display()),
        }
    }
}

// `unwrap` and a `main` that returns the error both print this form.
impl fmt::Debug for CheckpointError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for CheckpointError {}
