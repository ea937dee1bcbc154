//! Conversions between tensors and the arrays of the `ndarray` crate.

use ndarray::{ArrayD, ArrayRef, Dimension};
use tapegrad_autodiff::{Float, Tensor};

/// Copies an array or view, of any memory order, into a tensor of the same shape.
pub fn from_ndarray<T: Float, D: Dimension>(array: &ArrayRef<T, D>) -> Tensor<T> {
    Tensor::from_vec(array.iter().copied().collect(), array.shape())
}

/// Copies a tensor into a row-major array of the same shape.
pub fn to_ndarray<T: Float>(tensor: &Tensor<T>) -> ArrayD<T> {
    ArrayD::from_shape_vec(tensor.shape(), tensor.to_vec()).expect("a tensor fills its shape")
}
