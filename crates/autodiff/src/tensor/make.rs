//! New tensors, from numbers or from a rule for each position.

use tapegrad_kernels::Float;

use super::shape::{checked_count, or_refuse};
use super::{Layout, Storage, Tensor};

impl<T: Float> Tensor<T> {
    /// Takes `values`, row by row, without copying them.
    ///
    /// # Panics
    /// If the shape has another number of elements.
    #[track_caller]
    pub fn from_vec(values: Vec<T>, shape: impl AsRef<[usize]>) -> Self {
        let shape = shape.as_ref();
        let len = or_refuse("tensor", checked_count(shape));
        assert!(
            len == values.len(),
            "tensor: {} values cannot fill the shape {shape:?}",
            values.len()
        );
        Self::new(Storage::new(values), Layout::dense(shape))
    }

    /// Copies `values`, row by row.
    #[track_caller]
    pub fn from_slice(values: &[T], shape: impl AsRef<[usize]>) -> Self {
        Self::from_vec(values.to_vec(), shape)
    }

    /// A tensor with no axes and one element.
    pub fn scalar(value: T) -> Self {
        Self::from_vec(vec![value], [])
    }

    /// A tensor with `value` everywhere.
    #[track_caller]
    pub fn full(shape: impl AsRef<[usize]>, value: T) -> Self {
        const CACHE_LINE: usize = 64;
        let len = or_refuse("tensor", checked_count(shape.as_ref()));
        // A vector that straddles cache lines is slow, and a part of one holds up loads beside it.
        let line = CACHE_LINE / size_of::<T>();
        let data = vec![value; len.next_multiple_of(line) + line];
        let offset = data.as_ptr().align_offset(CACHE_LINE).min(line);
        Self::new(Storage::new(data), Layout { offset, ..Layout::dense(shape.as_ref()) })
    }

    /// A tensor of zeros.
    #[track_caller]
    pub fn zeros(shape: impl AsRef<[usize]>) -> Self {
        Self::full(shape, T::zero())
    }

    /// A tensor of ones.
    #[track_caller]
    pub fn ones(shape: impl AsRef<[usize]>) -> Self {
        Self::full(shape, T::one())
    }

    /// Calls `element` with each position, counted row by row.
    #[track_caller]
    pub fn from_fn(shape: impl AsRef<[usize]>, mut element: impl FnMut(usize) -> T) -> Self {
        let mut tensor = Self::zeros(shape);
        tensor.values_mut().iter_mut().enumerate().for_each(|(i, value)| *value = element(i));
        tensor
    }

    /// The identity matrix.
    #[track_caller]
    pub fn eye(size: usize) -> Self {
        Self::from_fn([size, size], |i| if i / size == i % size { T::one() } else { T::zero() })
    }

    /// `len` evenly spaced numbers from `start` to `end`, both included.
    pub fn linspace(start: f64, end: f64, len: usize) -> Self {
        let steps = len.saturating_sub(1).max(1) as f64;
        Self::from_fn([len], |i| T::of(start + (end - start) * (i as f64 / steps)))
    }
}

impl<T: Float> From<Vec<T>> for Tensor<T> {
    fn from(values: Vec<T>) -> Self {
        let len = values.len();
        Self::from_vec(values, [len])
    }
}

impl<T: Float> From<&[T]> for Tensor<T> {
    fn from(values: &[T]) -> Self {
        values.to_vec().into()
    }
}
