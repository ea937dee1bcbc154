use rand::RngExt;
use tapegrad_autodiff::{Tensor, seeded};
use tapegrad_data::{Dataset, Split, datasets, shuffled_order};

fn count(labels: &[usize], rows: &[usize], class: usize) -> usize {
    rows.iter().filter(|&&row| labels[row] == class).count()
}

fn sorted(mut rows: Vec<usize>) -> Vec<usize> {
    rows.sort_unstable();
    rows
}

#[test]
fn the_bundled_data_is_whole() {
    let digits = datasets::digits::<f64>();
    assert_eq!(digits.inputs().shape(), [5000, 400]);
    let ink: f64 = digits.inputs().values().iter().map(|pixel| (pixel * 255.0).round()).sum();
    assert_eq!(ink, 67_616_410.0);
    assert!(digits.labels().iter().enumerate().all(|(row, &label)| label == row / 500));

    let cancer = datasets::breast_cancer::<f32>();
    assert_eq!(cancer.inputs().shape(), [569, 30]);
    assert_eq!(cancer.labels().iter().sum::<usize>(), 212);

    let series = datasets::electrical_equipment::<f64>();
    assert_eq!((series.months[256], series.values.to_vec()[256]), ("2016-05", 97.86));
}

#[test]
fn stratified_splits_keep_each_share_and_every_class() {
    let mut rng = seeded(1);
    for seed in 0..200 {
        let rows = rng.random_range(2..80);
        let labels: Vec<usize> = (0..rows).map(|_| rng.random_range(0..6)).collect();
        let fraction = rng.random_range(0.01..0.99);
        let Split { train, test } = Split::stratified(&labels, fraction, seed);
        for &class in &labels {
            let (kept, held) = (count(&labels, &train, class), count(&labels, &test, class));
            assert!(kept > 0 && (held as f64 - (kept + held) as f64 * fraction).abs() <= 1.0);
        }
        assert_eq!(sorted([train, test].concat()), Vec::from_iter(0..rows));
    }
    assert_eq!(Split::random(569, 0.2, 0).test.len(), 114);
    assert_ne!(sorted(Split::random(50, 0.2, 0).test), sorted(Split::random(50, 0.2, 1).test));
}

#[test]
fn folds_hold_out_every_row_once() {
    let labels: Vec<usize> = (0..53).map(|row| usize::from(row < 10)).collect();
    let folds = Split::stratified_folds(&labels, 5, 3);
    for Split { train, test } in &folds {
        assert_eq!(count(&labels, test, 1), 2);
        assert!((10..=11).contains(&test.len()));
        assert_eq!(sorted([&train[..], test].concat()), Vec::from_iter(0..53));
    }
    assert_eq!(sorted(folds.into_iter().flat_map(|f| f.test).collect()), Vec::from_iter(0..53));
}

#[test]
fn an_epoch_depends_on_seed_and_number_alone() {
    assert_eq!(shuffled_order(30, 5, 2), shuffled_order(30, 5, 2));
    for (seed, epoch) in [(5, 3), (6, 2), (6, 1), (2, 5)] {
        assert_ne!(shuffled_order(30, 5, 2), shuffled_order(30, seed, epoch));
    }
}

#[test]
fn batches_keep_rows_with_their_labels_and_copy_no_inputs() {
    let data = Dataset::new(Tensor::from_fn([10, 2], |i| (i / 2) as f32), Vec::from_iter(0..10));
    let data = data.shuffled(1, 0);
    let mut seen = Vec::new();
    for (inputs, labels) in data.batches(4) {
        assert_eq!(inputs.values().as_ptr(), data.inputs().values()[seen.len() * 2..].as_ptr());
        assert!(labels.iter().enumerate().all(|(row, &label)| inputs[[row, 1]] == label as f32));
        seen.extend(labels);
    }
    assert_eq!(seen, shuffled_order(10, 1, 0));
    assert_eq!(data.batches(4).len(), 3);
}

#[test]
fn labels_become_one_hot_rows() {
    let data = Dataset::new(Tensor::<f32>::zeros([2, 1]), vec![2, 0]);
    assert_eq!(data.one_hot(data.classes()).targets().to_vec(), [0.0, 0.0, 1.0, 1.0, 0.0, 0.0]);
}

#[test]
fn windows_precede_their_targets() {
    let series = Tensor::from_fn([7], |step| step as f32);
    let (past, future) = Dataset::sliding_windows(&series, 3, 2).split_in_order(1);
    assert_eq!(past.inputs().to_vec(), [0.0, 1.0, 2.0, 1.0, 2.0, 3.0]);
    assert_eq!(past.targets().to_vec(), [4.0, 5.0]);
    assert_eq!(future.inputs().to_vec(), [2.0, 3.0, 4.0]);
    assert_eq!(future.targets().to_vec(), [6.0]);
}

#[test]
#[should_panic(expected = "inputs of shape [3, 2] do not match 2 targets")]
fn rows_must_match_targets() {
    Dataset::new(Tensor::<f32>::zeros([3, 2]), vec![0, 1]);
}
