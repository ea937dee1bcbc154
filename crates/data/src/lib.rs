//! Data for tapegrad: data sets, splits, batches, scalers and metrics. The `files` feature adds
//! readers for tables and arrays, and the `ndarray` feature conversions.
//!
//! ```
//! use tapegrad_data::{StandardScaler, datasets};
//!
//! let (train, test) = datasets::breast_cancer::<f32>().stratified_split(0.2, 7);
//! let scaler = StandardScaler::fit(train.inputs());
//! let train = train.map_inputs(|x| scaler.transform(x));
//! for epoch in 0..3 {
//!     for (inputs, labels) in train.shuffled(7, epoch).batches(64) {
//!         assert_eq!(inputs.shape(), [labels.len(), 30]);
//!     }
//! }
//! assert_eq!(test.len(), 114);
//! ```

#[cfg(feature = "files")]
pub mod arrays;
mod dataset;
pub mod datasets;
#[cfg(feature = "files")]
mod error;
#[cfg(feature = "files")]
mod file;
pub mod metrics;
#[cfg(feature = "ndarray")]
mod ndarrays;
mod scaler;
mod split;
#[cfg(feature = "files")]
mod table;

pub use dataset::{Dataset, Targets};
pub use metrics::{ClassificationReport, ConfusionMatrix, accuracy};
pub use scaler::StandardScaler;
pub use split::{Split, balanced_class_weights, shuffled_order};

#[cfg(feature = "files")]
pub use error::DataError;
#[cfg(feature = "files")]
pub use file::replace_file;
#[cfg(feature = "ndarray")]
pub use ndarrays::{from_ndarray, to_ndarray};
#[cfg(feature = "files")]
pub use table::{ColumnKind, DecimalMark, Rows, Table, TableEncoding, TableReader, Task};
