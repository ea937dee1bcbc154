//! From a table to a fitted network in one call.

mod classifier;
mod error;
mod fitted;
mod regressor;
mod settings;
mod training;

use std::path::Path;

pub use classifier::MlpClassifier;
pub use error::EstimatorError;
use fitted::Fitted;
pub use regressor::MlpRegressor;
pub use settings::MlpSettings;
use tapegrad_data::{TableEncoding, Task};

use crate::{History, Mlp};

type Result<T> = std::result::Result<T, EstimatorError>;

/// Either kind of estimator, for a program that learns the task from a file.
#[derive(Clone, Debug)]
pub enum Estimator {
    /// It predicts a class.
    Classifier(MlpClassifier),
    /// It predicts a number.
    Regressor(MlpRegressor),
}

impl Estimator {
    /// Reads what either kind saved.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let fitted = Fitted::load(path.as_ref(), None)?;
        Ok(match fitted.encoding.task() {
            Task::Classification => Self::Classifier(MlpClassifier(fitted)),
            Task::Regression => Self::Regressor(MlpRegressor(fitted)),
        })
    }

    fn fitted(&self) -> &Fitted {
        match self {
            Self::Classifier(it) => it.fitted(),
            Self::Regressor(it) => it.fitted(),
        }
    }
}

macro_rules! shared_methods {
    ($($Name:ident)*) => {$(
        impl $Name {
            /// Writes the weights and the encoding to one safetensors file. If that fails, an
            /// older file at `path` is still whole.
            pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
                self.fitted().save(path.as_ref())
            }

            /// How columns become inputs. Print it to read that in words.
            pub fn encoding(&self) -> &TableEncoding {
                &self.fitted().encoding
            }

            /// The network, which takes encoded inputs.
            pub fn network(&self) -> &Mlp {
                &self.fitted().network
            }

            /// The losses of the search, then the training losses of the finish, as
            /// [`MlpSettings`] describes them. It is empty after loading.
            pub fn history(&self) -> &History {
                &self.fitted().history
            }
        }
    )*};
}

shared_methods!(Estimator MlpClassifier MlpRegressor);
