//! Inputs paired with targets, and the ways to cut them into parts and batches.

use tapegrad_autodiff::{Float, Tape, Tensor, Var};

use crate::split::{Split, class_counts, shuffled_order};

/// What a model should predict, row by row: class labels (`Vec<usize>`) or values (`Tensor`).
pub trait Targets: Clone {
    /// The number of rows.
    fn row_count(&self) -> usize;
    /// `len` neighbouring rows from `start` on.
    fn row_range(&self, start: usize, len: usize) -> Self;
    /// The given rows in the given order.
    fn rows_at(&self, rows: &[usize]) -> Self;
}

impl Targets for Vec<usize> {
    fn row_count(&self) -> usize {
        self.len()
    }

    fn row_range(&self, start: usize, len: usize) -> Self {
        self[start..start + len].to_vec()
    }

    fn rows_at(&self, rows: &[usize]) -> Self {
        rows.iter().map(|&row| self[row]).collect()
    }
}

impl<T: Float> Targets for Tensor<T> {
    #[track_caller]
    fn row_count(&self) -> usize {
        *self.shape().first().expect("a tensor of shape [] has no rows")
    }

    fn row_range(&self, start: usize, len: usize) -> Self {
        self.narrow(0, start, len)
    }

    fn rows_at(&self, rows: &[usize]) -> Self {
        self.select_rows(rows)
    }
}

/// Inputs and their targets, with one example in each row (the first axis).
///
/// `Dataset<T>` holds class labels, and `Dataset<T, Tensor<T>>` holds values to regress on.
#[derive(Clone, Debug)]
pub struct Dataset<T: Float = f32, Y = Vec<usize>> {
    inputs: Tensor<T>,
    targets: Y,
}

impl<T: Float, Y: Targets> Dataset<T, Y> {
    /// Pairs each row of `inputs` with the same row of `targets`.
    #[track_caller]
    pub fn new(inputs: Tensor<T>, targets: Y) -> Self {
        assert!(
            inputs.row_count() == targets.row_count(),
            "Dataset::new: inputs of shape {:?} do not match {} targets",
            inputs.shape(),
            targets.row_count()
        );
        Self { inputs, targets }
    }

    /// All inputs.
    pub fn inputs(&self) -> &Tensor<T> {
        &self.inputs
    }

    /// All targets.
    pub fn targets(&self) -> &Y {
        &self.targets
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.targets.row_count()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The same targets with changed inputs: scaled or reshaped, say.
    #[track_caller]
    pub fn map_inputs(&self, change: impl FnOnce(&Tensor<T>) -> Tensor<T>) -> Self {
        Self::new(change(&self.inputs), self.targets.clone())
    }

    /// A copy of the given rows in the given order.
    #[track_caller]
    pub fn select_rows(&self, rows: &[usize]) -> Self {
        Self { inputs: self.inputs.select_rows(rows), targets: self.targets.rows_at(rows) }
    }

    /// A copy with the rows in an order that depends on `seed` and `epoch` alone.
    pub fn shuffled(&self, seed: u64, epoch: usize) -> Self {
        self.select_rows(&shuffled_order(self.len(), seed, epoch))
    }

    /// The rows in order, `size` at a time; the last batch may be shorter. The tensors are views,
    /// so they cost no copy. For training, call this on [`shuffled`](Self::shuffled).
    #[track_caller]
    pub fn batches(&self, size: usize) -> impl ExactSizeIterator<Item = (Tensor<T>, Y)> {
        assert!(size > 0, "batches: the batch size must be at least 1");
        (0..self.len()).step_by(size).map(move |start| {
            let batch = self.row_range(start, size.min(self.len() - start));
            (batch.inputs, batch.targets)
        })
    }

    /// The inputs, on `tape`, and the targets of the rows that [`Tape::shard`] gives this process:
    /// all of them, unless training is distributed.
    #[track_caller]
    pub fn shard<'t>(&self, tape: &'t Tape<T>) -> (Var<'t, T>, Y) {
        let rows = tape.shard(self.len());
        let own = self.row_range(rows.start, rows.len());
        (tape.input(&own.inputs), own.targets)
    }

    /// The training and test parts of a [`Split::random`].
    #[track_caller]
    pub fn split(&self, test_fraction: f64, seed: u64) -> (Self, Self) {
        self.parts(&Split::random(self.len(), test_fraction, seed))
    }

    /// The earlier rows and the last `test_rows`, unshuffled: the fair split of a time series.
    #[track_caller]
    pub fn split_in_order(&self, test_rows: usize) -> (Self, Self) {
        let rows = self.len();
        assert!(test_rows < rows, "split_in_order: cannot hold out {test_rows} of {rows} rows");
        (self.row_range(0, rows - test_rows), self.row_range(rows - test_rows, test_rows))
    }

    /// The training and test parts of each of `k` folds, for cross-validation.
    #[track_caller]
    pub fn folds(&self, k: usize, seed: u64) -> impl ExactSizeIterator<Item = (Self, Self)> {
        Split::folds(self.len(), k, seed).into_iter().map(|split| self.parts(&split))
    }

    fn parts(&self, split: &Split) -> (Self, Self) {
        (self.select_rows(&split.train), self.select_rows(&split.test))
    }

    fn row_range(&self, start: usize, len: usize) -> Self {
        Self {
            inputs: self.inputs.row_range(start, len),
            targets: self.targets.row_range(start, len),
        }
    }
}

impl<T: Float> Dataset<T> {
    /// The class of each row.
    pub fn labels(&self) -> &[usize] {
        &self.targets
    }

    /// One more than the largest label.
    pub fn classes(&self) -> usize {
        class_counts(&self.targets).len()
    }

    /// The training and test parts of a [`Split::stratified`], which keeps each class's share.
    #[track_caller]
    pub fn stratified_split(&self, test_fraction: f64, seed: u64) -> (Self, Self) {
        self.parts(&Split::stratified(&self.targets, test_fraction, seed))
    }

    /// Like [`folds`](Self::folds), with each class dealt evenly among the folds.
    #[track_caller]
    pub fn stratified_folds(
        &self,
        k: usize,
        seed: u64,
    ) -> impl ExactSizeIterator<Item = (Self, Self)> {
        Split::stratified_folds(&self.targets, k, seed).into_iter().map(|split| self.parts(&split))
    }

    /// The same inputs, with each label as a row of `classes` zeros and a single one.
    #[track_caller]
    pub fn one_hot(&self, classes: usize) -> Dataset<T, Tensor<T>> {
        let mut values = vec![T::zero(); self.len() * classes];
        for (row, &label) in self.targets.iter().enumerate() {
            assert!(
                label < classes,
                "one_hot: label {label} is out of range for {classes} classes"
            );
            values[row * classes + label] = T::one();
        }
        Dataset::new(self.inputs.clone(), Tensor::from_vec(values, [self.len(), classes]))
    }
}

impl<T: Float> Dataset<T, Tensor<T>> {
    /// Turns a series into examples for forecasting, in time order. Each input is `window`
    /// neighbouring steps, and its target is the step `ahead` after the last of them.
    ///
    /// A series of shape `[steps]` or `[steps, k]` gives inputs of shape `[rows, window * k]` and
    /// targets of shape `[rows, k]`.
    #[track_caller]
    pub fn sliding_windows(series: &Tensor<T>, window: usize, ahead: usize) -> Self {
        let steps = series.row_count();
        assert!(
            window > 0 && ahead > 0 && window.saturating_add(ahead) <= steps,
            "sliding_windows: a series of shape {:?} has no window of {window} with a target \
             {ahead} ahead",
            series.shape()
        );
        let (values, k) = (series.values(), series.len() / steps);
        let first_target = window + ahead - 1;
        let rows = steps - first_target;
        let inputs = (0..rows).flat_map(|row| &values[row * k..][..window * k]).copied().collect();
        Self::new(
            Tensor::from_vec(inputs, [rows, window * k]),
            Tensor::from_slice(&values[first_target * k..], [rows, k]),
        )
    }
}
