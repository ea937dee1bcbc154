//! Arrays of numbers.

mod arithmetic;
mod display;
mod layout;
mod make;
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
    pub(crate) key: shape::Key,
}

impl<T: Float> Tensor<T> {
    pub(crate) fn new(data: Storage<T>, layout: Layout) -> Self {
        let (dense_len, key) =
            (layout.is_dense().then(|| layout.len()), shape::Key::of(&layout.shape));
        Self { data, layout, dense_len, key }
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
        match (self.dense_len, Storage::get_mut(&mut self.data)) {
            (Some(len @ 1..), Some(data)) => &mut data[self.layout.offset..][..len],
            _ => &mut [],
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
