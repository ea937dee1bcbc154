//! Shifting and scaling columns to mean 0 and variance 1.

use tapegrad_autodiff::{Float, Tensor};

/// A running mean and variance (Welford's method), which stay accurate far from zero.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Moments {
    pub count: usize,
    pub mean: f64,
    pub squared_deviations: f64,
}

impl Moments {
    pub fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let mut moments = Self::default();
        values.into_iter().for_each(|value| moments.add(value));
        moments
    }

    fn add(&mut self, value: f64) {
        self.count += 1;
        let surprise = value - self.mean;
        self.mean += surprise / self.count as f64;
        self.squared_deviations += surprise * (value - self.mean);
    }

    pub fn is_constant(&self) -> bool {
        self.squared_deviations == 0.0
    }

    /// The standard deviation, or 1 where dividing by it would give NaN.
    pub fn scale(&self) -> f64 {
        if self.is_constant() { 1.0 } else { (self.squared_deviations / self.count as f64).sqrt() }
    }
}

/// Gives each column mean 0 and variance 1, as scikit-learn's scaler of that name does.
///
/// Fit it on the training rows only. The first axis counts rows and every other position is a
/// column. A constant column is shifted but not scaled.
#[derive(Clone, Debug, PartialEq)]
pub struct StandardScaler {
    /// What is subtracted from each column.
    pub mean: Vec<f64>,
    /// What each column is then divided by.
    pub scale: Vec<f64>,
}

impl StandardScaler {
    /// Measures the columns of `rows`.
    #[track_caller]
    pub fn fit<T: Float>(rows: &Tensor<T>) -> Self {
        let shape = rows.shape();
        assert!(
            !shape.is_empty() && !shape.contains(&0),
            "StandardScaler::fit: shape {shape:?} has no rows to measure"
        );
        let mut columns = vec![Moments::default(); rows.len() / shape[0]];
        for row in rows.values().chunks(columns.len()) {
            columns.iter_mut().zip(row).for_each(|(column, value)| column.add(value.as_f64()));
        }
        let (mean, scale) = columns.iter().map(|column| (column.mean, column.scale())).unzip();
        Self { mean, scale }
    }

    /// `(x - mean) / scale`.
    #[track_caller]
    pub fn transform<T: Float>(&self, rows: &Tensor<T>) -> Tensor<T> {
        self.map(rows, |x, mean, scale| (x - mean) / scale)
    }

    /// `x * scale + mean`, which brings predictions back to the original units.
    #[track_caller]
    pub fn inverse_transform<T: Float>(&self, rows: &Tensor<T>) -> Tensor<T> {
        self.map(rows, |x, mean, scale| x * scale + mean)
    }

    #[track_caller]
    fn map<T: Float>(&self, rows: &Tensor<T>, f: impl Fn(f64, f64, f64) -> f64) -> Tensor<T> {
        let (shape, columns) = (rows.shape(), self.mean.len());
        assert!(
            !shape.is_empty() && shape[1..].iter().product::<usize>() == columns,
            "StandardScaler: fitted on {columns} columns, but given shape {shape:?}"
        );
        let mut values = rows.to_vec();
        for row in values.chunks_mut(columns) {
            for ((x, &mean), &scale) in row.iter_mut().zip(&self.mean).zip(&self.scale) {
                *x = T::of(f(x.as_f64(), mean, scale));
            }
        }
        Tensor::from_vec(values, shape)
    }
}
