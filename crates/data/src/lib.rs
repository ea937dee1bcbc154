//! Data for tapegrad: data sets, splits, batches, scalers and metrics.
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

mod dataset;
pub mod datasets;
pub mod metrics;
mod scaler;
mod split;

pub use dataset::{Dataset, Targets};
pub use metrics::{ClassificationReport, ConfusionMatrix, accuracy};
pub use scaler::StandardScaler;
pub use split::{Split, balanced_class_weights, shuffled_order};
