//! Plain arithmetic on tensors, to prepare data and read results. No tape sees it.

use tapegrad_kernels::Float;

use super::Tensor;
use super::shape::{self, or_refuse};

impl<T: Float> Tensor<T> {
    /// Applies `f` to each element.
    pub fn map(&self, mut f: impl FnMut(T) -> T) -> Self {
        let values = self.values();
        Self::from_fn(self.shape(), |i| f(values[i]))
    }

    /// Applies `f` to each pair of elements, with broadcasting.
    #[track_caller]
    pub fn zip_map(&self, other: &Self, mut f: impl FnMut(T, T) -> T) -> Self {
        let shape = or_refuse("zip_map", shape::broadcast(self.shape(), other.shape()));
        let (left, right) = (self.broadcast_to(&shape), other.broadcast_to(&shape));
        let (left, right) = (left.values(), right.values());
        Self::from_fn(shape, |i| f(left[i], right[i]))
    }

    /// The same values in another number type.
    pub fn cast<U: Float>(&self) -> Tensor<U> {
        let values = self.values();
        Tensor::from_fn(self.shape(), |i| U::of(values[i].as_f64()))
    }

    /// The position of the first largest value along the last axis, for each row. NaN counts as
    /// the largest, as in [`Var::argmax`](crate::Var::argmax).
    #[track_caller]
    pub fn argmax_rows(&self) -> Vec<usize> {
        let width = self.shape().last().copied().unwrap_or(0);
        assert!(width > 0, "argmax_rows: the shape {:?} has no columns", self.shape());
        let beats = |a: T, b: T| a > b || (a.is_nan() && !b.is_nan());
        let best = |row: &[T]| {
            (1..width).fold(0, |best, i| if beats(row[i], row[best]) { i } else { best })
        };
        self.values().chunks(width).map(best).collect()
    }
}

macro_rules! operators {
    ($($Operator:ident $method:ident)*) => {$(
        impl<T: Float> std::ops::$Operator for &Tensor<T> {
            type Output = Tensor<T>;

            #[track_caller]
            fn $method(self, other: Self) -> Tensor<T> {
                or_refuse(stringify!($method), shape::broadcast(self.shape(), other.shape()));
                self.zip_map(other, T::$method)
            }
        }

        impl<T: Float> std::ops::$Operator<f64> for &Tensor<T> {
            type Output = Tensor<T>;

            fn $method(self, other: f64) -> Tensor<T> {
                self.map(|x| x.$method(T::of(other)))
            }
        }
    )*};
}

operators!(Add add Sub sub Mul mul Div div);
