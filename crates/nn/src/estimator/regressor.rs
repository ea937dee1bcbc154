//! A network that predicts a number.

use std::path::Path;

use tapegrad_data::{Dataset, Rows, Task, metrics};

use super::fitted::{Fitted, encode};
use super::{MlpSettings, Result};

/// A multilayer perceptron that predicts one number, together with the encoding of its columns.
///
/// It is used like [`MlpClassifier`](crate::MlpClassifier). The target needs no scaling either.
#[derive(Clone, Debug)]
pub struct MlpRegressor(pub(super) Fitted);

impl MlpRegressor {
    /// Fits with the default [`MlpSettings`], by mean squared error.
    ///
    /// # Panics
    /// If `rows` have no target, or more than one.
    #[track_caller]
    pub fn fit(rows: &impl Rows) -> Result<Self> {
        Self::fit_with(rows, &MlpSettings::default())
    }

    /// Fits with these settings.
    #[track_caller]
    pub fn fit_with(rows: &impl Rows, settings: &MlpSettings) -> Result<Self> {
        assert!(!settings.balanced, "fit: a regressor has no classes to balance");
        let (table, encoding) = encode(rows, Task::Regression)?;
        let data = Dataset::new(encoding.inputs_as(&table)?, encoding.scaled_targets(&table)?);
        let (network, history) =
            settings.train(&data, &vec![0; data.len()], 1, |outputs, truth| outputs.mse(truth))?;
        Ok(Self(Fitted { network, encoding, history }))
    }

    /// Reads what [`save`](Self::save) wrote. It predicts the same bits.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Fitted::load(path.as_ref(), Some(Task::Regression)).map(Self)
    }

    /// The estimate for each row, in the target's units.
    #[track_caller]
    pub fn predict<R: Rows>(&self, rows: &R) -> Result<Vec<R::Float>> {
        let outputs = self.0.outputs(&rows.to_table(), |outputs| outputs)?;
        Ok(self.encoding().unscale(&outputs.cast()))
    }

    /// R² on rows that have the target.
    #[track_caller]
    pub fn score(&self, rows: &impl Rows) -> Result<f64> {
        // Scaling both sides alike leaves R² as it is.
        let table = rows.to_table();
        let truth = self.encoding().scaled_targets::<f32, _>(&table)?;
        Ok(metrics::r2(&truth.values(), &self.0.outputs(&table, |outputs| outputs)?.values()))
    }

    pub(super) fn fitted(&self) -> &Fitted {
        &self.0
    }
}
