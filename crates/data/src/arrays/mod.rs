//! Arrays of numbers in files: MNIST's IDX format, and NumPy's `.npy` and `.npz`.
//!
//! Every reader converts the stored numbers to the tensor's type. Memory follows the bytes that
//! are really there, never what a header promises.

mod element;
mod idx;
mod npy;

pub use idx::{read_idx, read_idx_dataset, read_idx_from};
pub use npy::{read_npy, read_npy_from, read_npz, read_npz_from, write_npy, write_npz};
use tapegrad_autodiff::{Float, Tensor};

use crate::error::{DataError, Result};

/// Turns a tensor of shape `[rows]` or `[rows, 1]` that was read from a file into class labels.
pub fn to_labels<T: Float>(tensor: &Tensor<T>) -> Result<Vec<usize>> {
    /// Up to here, `f32` holds every whole number.
    const LABELS: std::ops::Range<f64> = 0.0..16_777_216.0;
    if !matches!(tensor.shape(), [_] | [_, 1]) {
        let shape = tensor.shape();
        return Err(DataError::new(format!("labels need shape [rows], but have {shape:?}")));
    }
    let label = |(row, value): (usize, &T)| match value.as_f64() {
        label if label.fract() == 0.0 && LABELS.contains(&label) => Ok(label as usize),
        _ => Err(DataError::new(format!("{value} at index {row} is not a class number"))),
    };
    tensor.values().iter().enumerate().map(label).collect()
}
