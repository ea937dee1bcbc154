//! Where each element of a view lies in memory.

use std::iter::repeat_n;

use tapegrad_kernels::{Dims, Operand};

use super::shape::count;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Layout {
    pub shape: Dims,
    pub strides: Dims,
    pub offset: usize,
}

impl Layout {
    /// Row by row, with no gaps.
    pub fn dense(shape: &[usize]) -> Self {
        Self::dense_with_innermost(shape, None)
    }

    /// Row by row, except that `innermost` varies fastest.
    pub fn dense_with_innermost(shape: &[usize], innermost: Option<usize>) -> Self {
        let (mut strides, mut stride) = (Dims::from_iter(repeat_n(0, shape.len())), 1);
        let others = (0..shape.len()).rev().filter(|&axis| Some(axis) != innermost);
        for axis in innermost.into_iter().chain(others) {
            strides[axis] = stride;
            stride *= shape[axis].max(1);
        }
        Self { shape: Dims::from(shape), strides, offset: 0 }
    }

    #[inline]
    pub fn len(&self) -> usize {
        count(&self.shape)
    }

    /// The distance from the first element to just past the last.
    pub fn span(&self) -> usize {
        let reach = self.axes().map(|(len, stride)| len.saturating_sub(1) * stride);
        if self.len() == 0 { 0 } else { reach.sum::<usize>() + 1 }
    }

    #[inline]
    fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, usize)> + '_ {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    pub fn is_dense(&self) -> bool {
        let mut expected = 1;
        let fits =
            |(len, stride)| len == 1 || stride == std::mem::replace(&mut expected, stride * len);
        self.axes().rev().all(fits) || self.len() == 0
    }

    /// Whether it is plain from the strides that no two elements share a place.
    pub fn is_injective(&self) -> bool {
        let mut axes: Vec<_> = self.axes().filter(|&(len, _)| len > 1).collect();
        axes.sort_unstable_by_key(|&(_, stride)| stride);
        let mut reach = 0;
        axes.into_iter().all(|(len, stride)| {
            let clear = stride > reach;
            reach += (len - 1) * stride;
            clear
        })
    }

    /// The strides that stretch this view to `rank` axes.
    pub fn broadcast_strides(&self, rank: usize) -> Dims {
        let own = self.axes().map(|(len, stride)| if len == 1 { 0 } else { stride });
        std::iter::repeat_n(0, rank - self.shape.len()).chain(own).collect()
    }

    /// The same elements in the same order under another shape, if strides can say that.
    pub fn reshaped(&self, shape: &[usize]) -> Option<Self> {
        let mut reshaped = Self { offset: self.offset, ..Self::dense(shape) };
        if self.is_dense() {
            return Some(reshaped);
        }
        // From the inside out, deal each evenly strided run of old axes to the new ones.
        let mut old = self.axes().rev().filter(|&(len, _)| len != 1);
        let (mut left, mut stride) = (1, 1);
        for (axis, &len) in shape.iter().enumerate().rev().filter(|&(_, &len)| len != 1) {
            if left == 1 {
                (left, stride) = old.next()?;
            }
            while left % len != 0 {
                left *= old.next().filter(|next| next.1 == left * stride)?.0;
            }
            reshaped.strides[axis] = stride;
            (left, stride) = (left / len, stride * len);
        }
        Some(reshaped)
    }

    /// This view as an operand of a loop nest with `rank` loops.
    pub fn operand(&self, buffer: u32, rank: usize) -> Operand {
        Operand { buffer, offset: self.offset, strides: self.broadcast_strides(rank), advance: 0 }
    }
}
