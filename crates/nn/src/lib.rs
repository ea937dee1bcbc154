//! Modules, layers, optimizers and training.
//!
//! ```
//! use tapegrad_autodiff::{Tensor, seeded, tensor};
//! use tapegrad_nn::{Activation, Adam, Layer, Mlp, Trainer};
//!
//! let inputs: Tensor = tensor![[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]];
//! let labels = [0, 1, 1, 0];
//! let mut model = Mlp::new([2, 8, 2], Activation::Tanh, &mut seeded(0));
//! let mut trainer = Trainer::new(Adam::new(0.05));
//! for _ in 0..200 {
//!     trainer.step(&mut model, |model, tape| {
//!         model.forward(tape.input(&inputs)).cross_entropy(&labels)
//!     })?;
//! }
//! assert_eq!(model.predict(&inputs).argmax_rows(), labels);
//! # Ok::<(), tapegrad_nn::TrainError>(())
//! ```

// The derive names this crate from outside.
extern crate self as tapegrad_nn;

mod activation;
mod benchmark;
#[cfg(feature = "files")]
mod checkpoint;
mod containers;
#[cfg(feature = "mpi")]
mod distributed;
#[cfg(feature = "files")]
mod estimator;
mod init;
mod layer;
mod layers;
mod linear;
mod mlp;
mod module;
mod one_vs_rest;
mod path;
mod summary;
mod train;

pub use activation::Activation;
pub use benchmark::Benchmark;
#[cfg(feature = "files")]
pub use checkpoint::{Checkpoint, CheckpointError};
#[cfg(feature = "mpi")]
pub use distributed::World;
#[cfg(feature = "files")]
pub use estimator::{Estimator, EstimatorError, MlpClassifier, MlpRegressor, MlpSettings};
pub use init::Init;
pub use layer::Layer;
pub use layers::*;
pub use linear::Linear;
pub use mlp::Mlp;
pub use module::{Module, Visitor};
pub use one_vs_rest::OneVsRest;
pub use path::ParamPath;
pub use summary::Summary;
#[doc(hidden)]
pub use tapegrad_autodiff::{Float, Param};
pub use tapegrad_derive::NnModule as Module;
pub use train::*;
