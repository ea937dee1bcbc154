//! How good predictions are. Every function takes the truth first, and gives scikit-learn's number.

mod confusion;
mod report;

use tapegrad_autodiff::{Float, Tensor};

pub use confusion::ConfusionMatrix;
pub use report::{ClassificationReport, Scores};

use crate::scaler::Moments;

#[track_caller]
fn check_lengths(metric: &str, truth: usize, predicted: usize) {
    assert!(truth == predicted, "{metric}: {truth} true values, but {predicted} predictions");
}

/// The share of predictions that are right.
#[track_caller]
pub fn accuracy(truth: &[usize], predicted: &[usize]) -> f64 {
    check_lengths("accuracy", truth.len(), predicted.len());
    truth.iter().zip(predicted).filter(|(a, b)| a == b).count() as f64 / truth.len() as f64
}

#[track_caller]
fn mean_error<T: Float>(metric: &str, truth: &[T], predicted: &[T], size: fn(f64) -> f64) -> f64 {
    check_lengths(metric, truth.len(), predicted.len());
    let errors = truth.iter().zip(predicted).map(|(a, b)| size(a.as_f64() - b.as_f64()));
    errors.sum::<f64>() / truth.len() as f64
}

/// The mean absolute error.
#[track_caller]
pub fn mae<T: Float>(truth: &[T], predicted: &[T]) -> f64 {
    mean_error("mae", truth, predicted, f64::abs)
}

/// The root of the mean squared error.
#[track_caller]
pub fn rmse<T: Float>(truth: &[T], predicted: &[T]) -> f64 {
    mean_error("rmse", truth, predicted, |error| error * error).sqrt()
}

/// R², the share of one target's variance that the predictions explain: 1 is perfect, and 0 is as
/// good as the mean. For a constant truth it is 1 or 0, and for fewer than two rows NaN.
#[track_caller]
pub fn r2<T: Float>(truth: &[T], predicted: &[T]) -> f64 {
    let unexplained = mean_error("r2", truth, predicted, |error| error * error);
    let moments = Moments::of(truth.iter().map(|value| value.as_f64()));
    if truth.len() < 2 || unexplained.is_nan() {
        f64::NAN
    } else if moments.is_constant() {
        f64::from(unexplained == 0.0)
    } else {
        1.0 - unexplained * truth.len() as f64 / moments.squared_deviations
    }
}

/// The area under the ROC curve: the chance that a row of class 1 scores above a row of class 0,
/// with ties counting half. It is NaN if a class is absent or a score is NaN.
#[track_caller]
pub fn roc_auc<T: Float>(truth: &[usize], scores: &[T]) -> f64 {
    check_lengths("roc_auc", truth.len(), scores.len());
    if let Some(label) = truth.iter().find(|&&label| label > 1) {
        panic!("roc_auc: label {label} is neither 0 nor 1; for more classes use roc_auc_ovr");
    }
    area_under_curve(scores.iter().zip(truth).map(|(s, &label)| (s.as_f64(), label == 1)).collect())
}

/// The mean [`roc_auc`] of each class in `truth` against the rest, from `scores` of shape
/// `[rows, classes]`.
#[track_caller]
pub fn roc_auc_ovr<T: Float>(truth: &[usize], scores: &Tensor<T>) -> f64 {
    let counts = crate::split::class_counts(truth);
    let shape = scores.shape();
    assert!(
        matches!(shape, &[rows, classes] if rows == truth.len() && classes >= counts.len()),
        "roc_auc_ovr: {} labels of {} classes, but scores of shape {shape:?}",
        truth.len(),
        counts.len()
    );
    let values = scores.values();
    let area = |class: usize| {
        let rows = values.chunks(shape[1]).zip(truth);
        area_under_curve(rows.map(|(row, &label)| (row[class].as_f64(), label == class)).collect())
    };
    let areas: Vec<f64> = (0..counts.len()).filter(|&class| counts[class] > 0).map(area).collect();
    areas.iter().sum::<f64>() / areas.len() as f64
}

/// Takes each row's score and whether the row is a positive.
fn area_under_curve(mut rows: Vec<(f64, bool)>) -> f64 {
    if rows.iter().any(|(score, _)| score.is_nan()) {
        return f64::NAN;
    }
    rows.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let (mut wins, mut positives, mut negatives) = (0.0, 0.0, 0.0);
    for tie in rows.chunk_by(|a, b| a.0 == b.0) {
        let tied_positives = tie.iter().filter(|(_, positive)| *positive).count() as f64;
        let tied_negatives = tie.len() as f64 - tied_positives;
        wins += tied_positives * (negatives + tied_negatives / 2.0);
        positives += tied_positives;
        negatives += tied_negatives;
    }
    wins / (positives * negatives)
}
