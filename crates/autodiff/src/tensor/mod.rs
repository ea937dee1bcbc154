//! Arrays of numbers.

mod display;
mod layout;
mod nested;
mod random;
pub(crate) mod shape;
mod views;

use std::borrow::Cow;
use std::ops::Index;

pub(crate) use layout::Layout;
pub use nested::Nested;
pub use random::{Rng, seeded};
pub use shape::Shape;
use shape::{checked_count, or_refuse};
use tapegrad_kernels::{Float, Formula, Instruction, Kind};

/// Shared numbers. Unlike the standard `Arc`, this one tells whether it is unique with a plain
/// load, and every training step asks that of every weight and gradient.
pub(crate) type Storage<T> = triomphe::Arc<Vec<T>>;

/// An n-dimensional array of `f32` or `f64`.
///
/// Clones and views share their numbers until one of them is written to. A tensor only holds
/// data: to compute with it, put it on a [`Tape`](crate::Tape).
///
/// ```
/// use tapegrad_autodiff::{Tensor, tensor};
///
/// let a: Tensor<f64> = tensor![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]];
/// assert_eq!(a.transpose(0, 1).to_vec(), [1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
/// assert_eq!((&a + &tensor![10.0, 20.0, 30.0])[[1, 2]], 36.0);
/// ```
#[derive(Clone)]
pub struct Tensor<T = f32> {
    pub(crate) data: Storage<T>,
    pub(crate) layout: Layout,
    /// `layout.len()` if the layout is dense. Training steps ask often.
    pub(crate) dense_len: Option<usize>,
}

impl<T: Float> Tensor<T> {
    pub(crate) fn new(data: Storage<T>, layout: Layout) -> Self {
        Self { dense_len: layout.is_dense().then(|| layout.len()), data, layout }
    }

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
        // Vectors that straddle cache lines load more slowly.
        let slack = if len < CACHE_LINE { 0 } else { CACHE_LINE / size_of::<T>() };
        let data = vec![value; len + slack];
        let offset = data.as_ptr().align_offset(CACHE_LINE).min(slack);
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

    /// The length of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.layout.shape.len()
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.dense_len.unwrap_or_else(|| self.layout.len())
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The elements, if they lie row by row with no gaps.
    #[inline]
    pub fn as_slice(&self) -> Option<&[T]> {
        self.dense_len
            .map(|len| if len == 0 { &[] } else { &self.data[self.layout.offset..][..len] })
    }

    /// The elements, row by row. They are copied only from a strided view.
    #[inline]
    pub fn values(&self) -> Cow<'_, [T]> {
        self.as_slice().map_or_else(|| Cow::Owned(self.to_vec()), Cow::Borrowed)
    }

    /// The elements to write to, row by row. Shared or strided ones are copied first.
    #[inline(always)]
    pub fn values_mut(&mut self) -> &mut [T] {
        if self.dense_len.is_none() || !self.data.is_unique() {
            *self = self.deep_clone();
        }
        match self.len() {
            0 => &mut [],
            len => &mut Storage::make_mut(&mut self.data)[self.layout.offset..][..len],
        }
    }

    /// A copy of the elements, row by row.
    pub fn to_vec(&self) -> Vec<T> {
        self.as_slice().map(<[T]>::to_vec).unwrap_or_else(|| {
            let mut values = vec![T::zero(); self.len()];
            self.copy_to(&mut values);
            values
        })
    }

    /// The elements, row by row, without a copy if the tensor came from a `Vec` and is not shared.
    pub fn into_vec(self) -> Vec<T> {
        if self.dense_len == Some(self.data.len()) {
            Storage::unwrap_or_clone(self.data)
        } else {
            self.to_vec()
        }
    }

    /// The same elements with no gaps. It copies only a strided view.
    pub fn contiguous(&self) -> Self {
        if self.dense_len.is_some() { self.clone() } else { self.deep_clone() }
    }

    /// A dense, aligned copy that shares nothing.
    #[inline(never)]
    pub(crate) fn deep_clone(&self) -> Self {
        let mut copy = Self::zeros(self.shape());
        self.copy_to(copy.values_mut());
        copy
    }

    fn copy_to(&self, values: &mut [T]) {
        if let Some(own) = self.as_slice() {
            return values.copy_from_slice(own);
        }
        let operands = [
            Layout::dense(self.shape()).operand(0, self.rank()),
            self.layout.operand(1, self.rank()),
        ];
        let (kind, extents) = (Kind::Map(Formula::Copy), self.layout.shape.clone());
        let copy = Instruction { kind, extents, operands: operands.into_iter().collect() };
        T::backend().prepare(&copy).run(values, &[&self.data]);
    }

    /// The only element.
    ///
    /// # Panics
    /// If there is not exactly one.
    #[track_caller]
    #[inline]
    pub fn item(&self) -> T {
        assert!(
            self.len() == 1,
            "item: the shape {:?} does not have exactly one element",
            self.shape()
        );
        self.data[self.layout.offset]
    }

    /// Whether no element is NaN or infinite.
    #[inline(always)]
    pub fn is_finite(&self) -> bool {
        match self.as_slice() {
            // So few are quicker to look at than to hand over.
            Some(few) if few.len() <= 8 => few.iter().all(|x| x.is_finite()),
            _ => T::backend().all_finite(&self.values(), T::one()),
        }
    }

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

    /// The position of the first largest value along the last axis, for each row.
    #[track_caller]
    pub fn argmax_rows(&self) -> Vec<usize> {
        let width = self.shape().last().copied().unwrap_or(0);
        assert!(width > 0, "argmax_rows: the shape {:?} has no columns", self.shape());
        let best =
            |row: &[T]| (1..width).fold(0, |best, i| if row[i] > row[best] { i } else { best });
        self.values().chunks(width).map(best).collect()
    }
}

impl<T: Float, const N: usize> Index<[usize; N]> for Tensor<T> {
    type Output = T;

    #[track_caller]
    fn index(&self, index: [usize; N]) -> &T {
        let inside = N == self.rank() && index.iter().zip(self.shape()).all(|(i, len)| i < len);
        assert!(inside, "the index {index:?} is outside the shape {:?}", self.shape());
        let steps = index.iter().zip(&self.layout.strides).map(|(i, stride)| i * stride);
        &self.data[self.layout.offset + steps.sum::<usize>()]
    }
}

impl<T: Float> PartialEq for Tensor<T> {
    fn eq(&self, other: &Self) -> bool {
        self.shape() == other.shape() && self.values() == other.values()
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
