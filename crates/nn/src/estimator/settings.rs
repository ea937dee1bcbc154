//! The options of an estimator.

use crate::Activation;

/// The options of [`MlpClassifier`](crate::MlpClassifier) and [`MlpRegressor`](crate::MlpRegressor).
///
/// Training is AdamW in two stages. The *search* sets some rows aside and runs until their loss
/// stops falling. The *finish* goes on from the best epoch for half as long again, on all the
/// rows, while the learning rate falls to zero.
#[derive(Clone, Debug, PartialEq)]
pub struct MlpSettings {
    /// The widths of the hidden layers: one of 128. With none, the model is linear.
    pub hidden: Vec<usize>,
    /// What follows each of them: ReLU.
    pub activation: Activation,
    /// The learning rate: 0.005.
    pub rate: f64,
    /// AdamW's weight decay: 0.2.
    pub weight_decay: f64,
    /// The rows in a step. By default a sixteenth of all, from 16 to 256.
    pub batch_size: Option<usize>,
    /// The most epochs, over both stages: 200.
    pub epochs: usize,
    /// Whether to search: yes. Otherwise, and below 50 rows, the finish takes all the epochs.
    pub early_stopping: bool,
    /// Whether a classifier weighs its classes so that each counts equally: no.
    pub balanced: bool,
    /// Decides the first weights, the validation rows and the shuffling: 0.
    pub seed: u64,
    /// Whether to draw progress on a terminal: no. It needs the `progress` feature.
    pub progress: bool,
}

impl Default for MlpSettings {
    fn default() -> Self {
        Self {
            hidden: vec![128],
            activation: Activation::Relu,
            rate: 5e-3,
            weight_decay: 0.2,
            batch_size: None,
            epochs: 200,
            early_stopping: true,
            balanced: false,
            seed: 0,
            progress: false,
        }
    }
}
