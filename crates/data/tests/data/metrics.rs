//! The expected figures come from scikit-learn 1.9.

use tapegrad_autodiff::Tensor;
use tapegrad_data::metrics::*;
use tapegrad_data::{StandardScaler, balanced_class_weights, datasets};

const TRUTH: [usize; 13] = [0, 0, 0, 0, 0, 1, 1, 1, 2, 2, 2, 2, 4];
const PREDICTED: [usize; 13] = [0, 0, 1, 0, 1, 1, 1, 2, 2, 2, 3, 2, 0];
const NAMES: [&str; 6] = ["ant", "bee", "a rather long name", "dog", "eel", "absent"];

#[track_caller]
fn assert_close(actual: f64, expected: f64) {
    assert!((actual - expected).abs() <= 1e-13 * expected.abs(), "{actual} is not {expected}");
}

#[test]
fn the_report_prints_as_scikit_learns() {
    let expected = "                    precision    recall  f1-score   support

               ant   0.750000  0.600000  0.666667         5
               bee   0.500000  0.666667  0.571429         3
a rather long name   0.750000  0.750000  0.750000         4
               dog   0.000000  0.000000  0.000000         0
               eel   0.000000  0.000000  0.000000         1

          accuracy                       0.615385        13
         macro avg   0.400000  0.403333  0.397619        13
      weighted avg   0.634615  0.615385  0.619048        13
";
    assert_eq!(format!("{:.6}", ClassificationReport::new(&TRUTH, &PREDICTED, &NAMES)), expected);
}

#[test]
fn the_confusion_matrix_has_the_truth_in_its_rows() {
    let expected =
        [[3, 2, 0, 0, 0], [0, 2, 1, 0, 0], [0, 0, 3, 1, 0], [0, 0, 0, 0, 0], [1, 0, 0, 0, 0]];
    assert_eq!(ConfusionMatrix::new(&TRUTH, &PREDICTED, &NAMES[..5]).counts(), expected);
    assert_eq!(
        ConfusionMatrix::new(&[0, 0, 1], &[0, 1, 1], &["a", "b"]).to_string(),
        "true \\ predicted  a  b\n               a  1  1\n               b  0  1\n"
    );
}

#[test]
#[should_panic(expected = "label 4 is out of range for 4 classes")]
fn a_label_without_a_name_is_refused() {
    ConfusionMatrix::new(&TRUTH, &PREDICTED, &NAMES[..4]);
}

#[test]
fn regression_metrics() {
    let (truth, predicted) = ([3.0, -0.5, 2.0, 7.0, 4.25], [2.5, 0.0, 2.0, 8.0, 3.0]);
    assert_close(r2(&truth, &predicted), 0.9002442996742671);
    assert_close(mae(&truth, &predicted), 0.65);
    assert_close(rmse(&truth, &predicted), 0.7826237921249264);
    assert_eq!((r2(&[2.0, 2.0], &[2.0, 2.0]), r2(&[2.0, 2.0], &[2.0, 3.0])), (1.0, 0.0));
}

#[test]
fn roc_auc_counts_ties_half() {
    let scores = [0.1, 0.4, 0.35, 0.4, 0.9, 0.8, 0.2];
    assert_close(roc_auc(&[0, 1, 1, 0, 1, 0, 0], &scores), 0.7083333333333333);
    assert!(roc_auc(&[1; 7], &scores).is_nan());
    let tenths = [5, 3, 2, 3, 4, 3, 2, 5, 3, 1, 1, 8, 5, 2, 3, 3, 3, 4];
    let scores = Tensor::from_fn([6, 3], |i| f64::from(tenths[i]) / 10.0);
    assert_close(roc_auc_ovr(&[0, 1, 2, 2, 1, 0], &scores), 0.6666666666666666);
}

#[test]
fn class_weights_are_balanced() {
    assert_eq!(balanced_class_weights(&TRUTH, 5), [0.65, 1.0833333333333333, 0.8125, 0.0, 3.25]);
}

#[test]
fn the_scaler_matches_scikit_learns() {
    let scaler = StandardScaler::fit(datasets::breast_cancer::<f64>().inputs());
    assert_close(scaler.mean[0], 14.127291739894552);
    assert_close(scaler.mean[29], 0.0839458172231986);
    assert_close(scaler.scale[0], 3.520950760711062);
    assert_close(scaler.scale[29], 0.01804538930859499);
}

#[test]
fn the_scaler_handles_constant_and_distant_columns() {
    let rows = Tensor::from_vec(vec![0.1, 1e12 + 1.0, 0.1, 1e12 + 3.0], [2, 2]);
    let scaler = StandardScaler::fit(&rows);
    let scaled = scaler.transform(&rows);
    assert_eq!(scaled.to_vec(), [0.0, -1.0, 0.0, 1.0]);
    assert_eq!(scaler.inverse_transform(&scaled).to_vec(), rows.to_vec());
}
