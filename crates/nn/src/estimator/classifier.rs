//! A network that predicts a class.

use std::path::Path;

use tapegrad_autodiff::{CrossEntropy, Tensor};
use tapegrad_data::{ClassificationReport, Dataset, Rows, Task, balanced_class_weights};

use super::fitted::{Fitted, encode};
use super::{EstimatorError, MlpSettings, Result};

/// A multilayer perceptron that predicts a class, together with the encoding of its columns.
///
/// It takes a [`Table`](tapegrad_data::Table) with a target, or a [`Dataset`], with no scaling
/// needed. The network is in `f32` whatever the rows' type.
///
/// ```
/// use tapegrad_data::{accuracy, datasets};
/// use tapegrad_nn::MlpClassifier;
///
/// let (train, test) = datasets::breast_cancer::<f32>().stratified_split(0.2, 0);
/// let model = MlpClassifier::fit(&train)?;
/// assert!(accuracy(test.labels(), &model.predict(test.inputs())?) > 0.9);
/// # Ok::<(), tapegrad_nn::EstimatorError>(())
/// ```
#[derive(Clone, Debug)]
pub struct MlpClassifier(pub(super) Fitted);

impl MlpClassifier {
    /// Fits with the default [`MlpSettings`]. Each different value of the target is a class.
    ///
    /// # Panics
    /// If `rows` have no target.
    #[track_caller]
    pub fn fit(rows: &impl Rows) -> Result<Self> {
        Self::fit_with(rows, &MlpSettings::default())
    }

    /// Fits with these settings.
    #[track_caller]
    pub fn fit_with(rows: &impl Rows, settings: &MlpSettings) -> Result<Self> {
        let (table, encoding) = encode(rows, Task::Classification)?;
        let data = Dataset::new(encoding.inputs_as(&table)?, encoding.labels(&table)?);
        let classes = encoding.classes().len();
        let weights = settings.balanced.then(|| {
            Tensor::from_vec(balanced_class_weights(data.labels(), classes), [classes]).cast()
        });
        let (network, history) =
            settings.train(&data, data.labels(), classes, |logits, labels| {
                let Some(weights) = &weights else { return logits.cross_entropy(labels) };
                // Over rows, not over weights, which would undo them in a batch of one class.
                let weighted = CrossEntropy::new().weights(logits.tape().input(weights));
                logits.cross_entropy_each(labels, weighted).mean()
            })?;
        Ok(Self(Fitted { network, encoding, history }))
    }

    /// Reads what [`save`](Self::save) wrote. It predicts the same bits.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Fitted::load(path.as_ref(), Some(Task::Classification)).map(Self)
    }

    /// The classes as the training rows spell them.
    pub fn classes(&self) -> Vec<&str> {
        self.encoding().classes()
    }

    /// The likeliest class of each row: its text for a table, and its number for a tensor.
    #[track_caller]
    pub fn predict<R: Rows>(&self, rows: &R) -> Result<Vec<R::Label>> {
        let label = |class: &&str| {
            class.parse::<R::Label>().map_err(|_| {
                EstimatorError::Model(format!("the class {class:?} needs a table to predict for"))
            })
        };
        let labels = self.classes().iter().map(label).collect::<Result<Vec<_>>>()?;
        let likeliest = self.predict_proba(rows)?.argmax_rows();
        Ok(likeliest.into_iter().map(|class| labels[class].clone()).collect())
    }

    /// The probability of each of the [`classes`](Self::classes), of shape `[rows, classes]`.
    #[track_caller]
    pub fn predict_proba(&self, rows: &impl Rows) -> Result<Tensor> {
        self.0.outputs(&rows.to_table(), |logits| logits.softmax(-1))
    }

    /// Precision, recall and F1 for each class, on rows that have the target.
    #[track_caller]
    pub fn report(&self, rows: &impl Rows) -> Result<ClassificationReport> {
        let table = rows.to_table();
        let (truth, predicted) = (self.encoding().labels(&table)?, self.predict_proba(&table)?);
        Ok(ClassificationReport::new(&truth, &predicted.argmax_rows(), &self.classes()))
    }

    /// The accuracy on rows that have the target.
    #[track_caller]
    pub fn score(&self, rows: &impl Rows) -> Result<f64> {
        Ok(self.report(rows)?.accuracy)
    }

    pub(super) fn fitted(&self) -> &Fitted {
        &self.0
    }
}
