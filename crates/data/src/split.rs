//! Seeded choices of rows: shuffles, held-out parts and folds.

use rand::{RngExt, seq::SliceRandom};
use tapegrad_autodiff::seeded;

/// The numbers `0..rows` in an order that depends on `seed` and `epoch` alone, on every platform.
/// Training can therefore resume at any epoch without a saved generator.
pub fn shuffled_order(rows: usize, seed: u64, epoch: usize) -> Vec<usize> {
    // Scrambling the seed first keeps (seed, epoch + 1) apart from (seed + 1, epoch).
    let stream = seeded(seed).random::<u64>().wrapping_add(epoch as u64);
    let mut order: Vec<usize> = (0..rows).collect();
    order.shuffle(&mut seeded(stream));
    order
}

/// Row numbers, divided into a part to train on and a part to hold out. Both are shuffled.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Split {
    /// The rows to train on.
    pub train: Vec<usize>,
    /// The rows held out.
    pub test: Vec<usize>,
}

impl Split {
    /// Holds out `test_fraction` of the rows, rounded so that neither part is empty.
    #[track_caller]
    pub fn random(rows: usize, test_fraction: f64, seed: u64) -> Self {
        Self::stratified(&vec![0; rows], test_fraction, seed)
    }

    /// Holds out `test_fraction` of each class, to within a row. Every class keeps a row to train
    /// on, so a class with a single row is never held out.
    #[track_caller]
    pub fn stratified(labels: &[usize], test_fraction: f64, seed: u64) -> Self {
        assert!(
            test_fraction > 0.0 && test_fraction < 1.0,
            "split: the test fraction must lie between 0 and 1, but is {test_fraction}"
        );
        assert!(labels.len() >= 2, "split: needs two rows or more, but has {}", labels.len());
        let mut quotas = test_quotas(&class_counts(labels), test_fraction);
        let mut order = shuffled_order(labels.len(), seed, 0);
        let mut held_out = vec![false; labels.len()];
        for &row in &order {
            held_out[row] = quotas[labels[row]] > 0;
            quotas[labels[row]] -= usize::from(held_out[row]);
        }
        // In the first order, the class whose quota filled first would lead the training part.
        order = shuffled_order(labels.len(), seed, 1);
        let (test, train) = order.iter().partition(|&&row| held_out[row]);
        Self { train, test }
    }

    /// `k` splits that between them hold out every row once.
    #[track_caller]
    pub fn folds(rows: usize, k: usize, seed: u64) -> Vec<Self> {
        Self::stratified_folds(&vec![0; rows], k, seed)
    }

    /// Like [`folds`](Self::folds), with each class dealt evenly among the folds.
    #[track_caller]
    pub fn stratified_folds(labels: &[usize], k: usize, seed: u64) -> Vec<Self> {
        let rows = labels.len();
        assert!((2..=rows).contains(&k), "folds: cannot cut {rows} rows into {k} folds");
        let mut deck = shuffled_order(rows, seed, 0);
        deck.sort_by_key(|&row| labels[row]);
        let mut fold_of = vec![0; rows];
        for (place, &row) in deck.iter().enumerate() {
            fold_of[row] = place % k;
        }
        let order = shuffled_order(rows, seed, 1);
        (0..k)
            .map(|fold| order.iter().partition(|&&row| fold_of[row] == fold))
            .map(|(test, train)| Self { train, test })
            .collect()
    }
}

/// How many rows of each class to hold out: the method of largest remainders.
fn test_quotas(counts: &[usize], fraction: f64) -> Vec<usize> {
    let rows: usize = counts.iter().sum();
    let wanted = ((rows as f64 * fraction).round() as usize).max(1);
    let share = |class: usize| counts[class] as f64 * fraction;
    let mut quotas: Vec<usize> = (0..counts.len()).map(|class| share(class) as usize).collect();
    let mut can_give: Vec<usize> =
        (0..counts.len()).filter(|&class| quotas[class] + 1 < counts[class]).collect();
    can_give.sort_by(|&a, &b| share(b).fract().total_cmp(&share(a).fract()));
    let short = wanted.saturating_sub(quotas.iter().sum());
    for &class in can_give.iter().take(short) {
        quotas[class] += 1;
    }
    quotas
}

/// The number of rows in each class, up to the largest label.
pub(crate) fn class_counts(labels: &[usize]) -> Vec<usize> {
    let mut counts = vec![0; labels.iter().max().map_or(0, |largest| largest + 1)];
    for &label in labels {
        counts[label] += 1;
    }
    counts
}

/// A weight for each class that makes all classes count equally in a loss: scikit-learn's
/// `class_weight="balanced"`. A class without rows gets 0.
#[track_caller]
pub fn balanced_class_weights(labels: &[usize], classes: usize) -> Vec<f64> {
    let mut counts = class_counts(labels);
    assert!(
        counts.len() <= classes,
        "balanced_class_weights: label {} is out of range for {classes} classes",
        counts.len() - 1
    );
    counts.resize(classes, 0);
    let even_share = labels.len() as f64 / counts.iter().filter(|&&count| count > 0).count() as f64;
    counts.iter().map(|&count| if count == 0 { 0.0 } else { even_share / count as f64 }).collect()
}
