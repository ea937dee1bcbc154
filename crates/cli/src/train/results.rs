//! How a model does on held-out rows, beside a guess that ignores the inputs.

use std::fmt;

use anyhow::Result;
use serde_json::{Value, json};
use tapegrad::data::metrics::{mae, r2, rmse, roc_auc_ovr};
use tapegrad::data::{ClassificationReport, ConfusionMatrix, Table, accuracy};
use tapegrad::{Estimator, MlpClassifier, MlpRegressor};

/// With more classes, the confusion matrix is too wide to print.
const MAX_PRINTED_CLASSES: usize = 12;

pub struct Results {
    rows: usize,
    /// What the baseline always says.
    guess: String,
    scores: Vec<Score>,
    pub detail: Detail,
}

struct Score {
    name: &'static str,
    key: &'static str,
    model: f64,
    baseline: f64,
}

pub enum Detail {
    Classes { report: ClassificationReport, confusion: ConfusionMatrix },
    Numbers { truth: Vec<f64>, predicted: Vec<f64> },
}

impl Results {
    pub fn of(model: &Estimator, train: &Table<f64>, test: &Table<f64>) -> Result<Self> {
        match model {
            Estimator::Classifier(model) => Self::of_classes(model, train, test),
            Estimator::Regressor(model) => Self::of_numbers(model, train, test),
        }
    }

    fn of_classes(model: &MlpClassifier, train: &Table<f64>, test: &Table<f64>) -> Result<Self> {
        let classes = model.classes();
        let mut counts = vec![0_usize; classes.len()];
        model.encoding().labels(train)?.into_iter().for_each(|label| counts[label] += 1);
        let commonest = (0..classes.len()).rev().max_by_key(|&class| counts[class]).unwrap_or(0);

        let (truth, probabilities) = (model.encoding().labels(test)?, model.predict_proba(test)?);
        let (predicted, guesses) = (probabilities.argmax_rows(), vec![commonest; truth.len()]);
        let report = ClassificationReport::new(&truth, &predicted, &classes);
        let trivial = ClassificationReport::new(&truth, &guesses, &classes);
        let score = |name, key, model, baseline| Score { name, key, model, baseline };
        let scores = vec![
            score("accuracy", "accuracy", report.accuracy, accuracy(&truth, &guesses)),
            score("macro F1", "macro_f1", report.macro_average.f1, trivial.macro_average.f1),
            score("ROC AUC", "roc_auc", roc_auc_ovr(&truth, &probabilities), 0.5),
        ];
        let confusion = ConfusionMatrix::new(&truth, &predicted, &classes);
        let guess = format!("the commonest class, {:?}", classes[commonest]);
        Ok(Self { rows: test.len(), guess, scores, detail: Detail::Classes { report, confusion } })
    }

    fn of_numbers(model: &MlpRegressor, train: &Table<f64>, test: &Table<f64>) -> Result<Self> {
        let target = model.encoding().target();
        let mean = train.numbers(target)?.iter().sum::<f64>() / train.len() as f64;
        let (truth, predicted) = (test.numbers(target)?, model.predict(test)?);
        let guesses = vec![mean; truth.len()];
        let score = |name, key, metric: fn(&[f64], &[f64]) -> f64| Score {
            name,
            key,
            model: metric(&truth, &predicted),
            baseline: metric(&truth, &guesses),
        };
        let scores =
            vec![score("R²", "r2", r2), score("MAE", "mae", mae), score("RMSE", "rmse", rmse)];
        let guess = format!("the training mean, {}", figure(mean));
        Ok(Self { rows: test.len(), guess, scores, detail: Detail::Numbers { truth, predicted } })
    }

    /// The main score, in words.
    pub fn headline(&self) -> String {
        let Score { name, model, .. } = self.scores[0];
        format!("{} held-out rows: {name} {}", self.rows, figure(model))
    }

    pub fn json(&self) -> Value {
        let mut object = match &self.detail {
            Detail::Classes { confusion, .. } => json!({
                "task": "classification",
                "classes": confusion.names(),
                "confusion": confusion.counts(),
            }),
            Detail::Numbers { .. } => json!({ "task": "regression" }),
        };
        for score in &self.scores {
            object[score.key] = json!(score.model);
            object["baseline"][score.key] = json!(score.baseline);
        }
        object
    }
}

impl fmt::Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "On {} held-out rows, beside always guessing {}:\n\n", self.rows, self.guess)?;
        write!(f, "{:10}{:>12}{:>12}", "", "model", "baseline")?;
        for &Score { name, model, baseline, .. } in &self.scores {
            write!(f, "\n{name:10}{:>12}{:>12}", figure(model), figure(baseline))?;
        }
        if let Detail::Classes { report, confusion } = &self.detail {
            write!(f, "\n\n{}", report.to_string().trim_end())?;
            if confusion.names().len() <= MAX_PRINTED_CLASSES {
                write!(f, "\n\n{}", confusion.to_string().trim_end())?;
            }
        }
        Ok(())
    }
}

/// About four significant digits, at any size.
fn figure(value: f64) -> String {
    match value.abs() {
        size if size.is_nan() => "-".to_owned(),
        size if size >= 1e9 || (size > 0.0 && size < 1e-3) => format!("{value:.3e}"),
        size if size < 1.0 => format!("{value:.4}"),
        size => format!("{value:.*}", (3.0 - size.log10().floor()).max(0.0) as usize),
    }
}
