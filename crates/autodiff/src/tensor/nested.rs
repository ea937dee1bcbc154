//! Tensors from nested arrays.

use tapegrad_kernels::Float;

use super::Tensor;

/// Builds a [`Tensor`] from numbers or nested arrays: `tensor![[1.0, 2.0], [3.0, 4.0]]`.
#[macro_export]
macro_rules! tensor {
    ($($element:expr),+ $(,)?) => {
        $crate::Tensor::from_nested(&[$($element),+])
    };
}

/// A number, or arrays of numbers nested to any depth.
pub trait Nested {
    /// Appends the length of each level.
    fn push_shape(shape: &mut Vec<usize>);
    /// Appends the numbers, row by row.
    fn push_values<T: Float>(&self, values: &mut Vec<T>);
}

macro_rules! numbers_are_nested {
    ($($number:ty)*) => {$(
        impl Nested for $number {
            fn push_shape(_: &mut Vec<usize>) {}

            fn push_values<T: Float>(&self, values: &mut Vec<T>) {
                values.push(T::of(self.as_f64()));
            }
        }
    )*};
}

numbers_are_nested!(f32 f64);

impl<Inner: Nested, const N: usize> Nested for [Inner; N] {
    fn push_shape(shape: &mut Vec<usize>) {
        shape.push(N);
        Inner::push_shape(shape);
    }

    fn push_values<T: Float>(&self, values: &mut Vec<T>) {
        self.iter().for_each(|inner| inner.push_values(values));
    }
}

impl<T: Float> Tensor<T> {
    /// Copies nested arrays. The [`tensor!`](crate::tensor!) macro calls this.
    pub fn from_nested<N: Nested>(nested: &N) -> Self {
        let (mut shape, mut values) = (Vec::new(), Vec::new());
        N::push_shape(&mut shape);
        nested.push_values(&mut values);
        Self::from_vec(values, shape)
    }
}
