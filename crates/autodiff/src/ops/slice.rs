//! Parts of a value that need no copy: positions, ranges, pieces and diagonals.

use std::ops::{Bound, Range, RangeBounds, RangeFrom, RangeFull, RangeInclusive, RangeTo};

use tapegrad_kernels::{Dims, Float};

use super::Axis;
use super::axes::{axes_of, axis_of, position};
use crate::graph::{AxisSet, Reindex, Step};
use crate::tape::Var;

/// A range of positions, such as `2..5`, `1..` or `..-1`. A negative end counts from the back.
pub trait Span: std::fmt::Debug {
    /// The start and the end as given.
    fn ends(&self) -> [Bound<i64>; 2];
}

macro_rules! ranges_are_spans {
    ($($Range:ident)*) => {$(
        impl<A: Axis + std::fmt::Debug> Span for $Range<A> {
            fn ends(&self) -> [Bound<i64>; 2] {
                [self.start_bound(), self.end_bound()].map(|end| end.map(|end: &A| end.number()))
            }
        }
    )*};
}

ranges_are_spans!(Range RangeFrom RangeTo RangeInclusive);

impl Span for RangeFull {
    fn ends(&self) -> [Bound<i64>; 2] {
        [Bound::Unbounded; 2]
    }
}

/// The positions among `len` that `span` names, if they are all there.
fn positions(span: &impl Span, len: usize) -> Option<Range<usize>> {
    let from_front = |end: i64| usize::try_from(if end < 0 { end + len as i64 } else { end }).ok();
    let [start, end] = span.ends();
    let start = if let Bound::Included(start) = start { from_front(start)? } else { 0 };
    let end = match end {
        Bound::Included(last) => from_front(last)? + 1,
        Bound::Excluded(end) => from_front(end)?,
        Bound::Unbounded => len,
    };
    (start <= end && end <= len).then_some(start..end)
}

impl Reindex {
    /// The view of a source of `rank` axes at one position along `axis`, which it lacks.
    pub(super) fn at(rank: usize, axis: usize, position: usize) -> Self {
        let mut view = Self::new(rank, (0..rank).filter(|&other| other != axis).map(Step::along));
        view.start[axis] = position;
        view
    }
}

impl<T: Float> Var<'_, T> {
    /// One position along `axis`, which is dropped. A negative position counts from the end.
    #[track_caller]
    pub fn at(self, axis: impl Axis, index: impl Axis) -> Self {
        let (mut shape, index) = (self.shape().0, index.number());
        let axis = axis_of("at", axis, &shape);
        let Some(index) = position(index, shape[axis]) else {
            panic!("at: index {index} is outside axis {axis} of {shape:?}");
        };
        let view = Reindex::at(shape.len(), axis, index);
        shape.remove(axis);
        self.view("at", view, &shape)
    }

    /// A range of positions along `axis`.
    ///
    /// ```
    /// use tapegrad_autodiff::{Tape, tensor};
    ///
    /// let tape = Tape::<f64>::new();
    /// let x = tape.input(&tensor![1.0, 4.0, 9.0, 16.0]);
    /// assert_eq!((x.slice(0, 1..) - x.slice(0, ..-1)).to_vec(), [3.0, 5.0, 7.0]);
    /// ```
    #[track_caller]
    pub fn slice(self, axis: impl Axis, span: impl Span) -> Self {
        self.slice_by(axis, span, 1)
    }

    /// Every `step`th position of a range along `axis`.
    #[track_caller]
    pub fn slice_by(self, axis: impl Axis, span: impl Span, step: usize) -> Self {
        let mut shape = self.shape().0;
        let axis = axis_of("slice", axis, &shape);
        let Some(range) = positions(&span, shape[axis]) else {
            panic!("slice: {span:?} is outside axis {axis} of {shape:?}");
        };
        assert!(step > 0, "slice: the step is 0");
        let mut view = Reindex::identity(shape.len());
        (view.start[axis], shape[axis]) = (range.start, range.len().div_ceil(step));
        view.steps[axis].by = step.min(range.len().max(1));
        self.view("slice", view, &shape)
    }

    /// Cuts `axis` into pieces of the given lengths, which must add up to its own.
    #[track_caller]
    pub fn split(self, axis: impl Axis, lens: impl AsRef<[usize]>) -> Vec<Self> {
        let (shape, lens) = (self.shape(), lens.as_ref());
        let axis = axis_of("split", axis, &shape);
        let total = lens.iter().try_fold(0_usize, |sum, &len| sum.checked_add(len));
        assert!(
            total == Some(shape[axis]),
            "split: the lengths {lens:?} do not add up to axis {axis} of {shape:?}"
        );
        let (mut pieces, mut start) = (Vec::with_capacity(lens.len()), 0);
        for &len in lens {
            pieces.push(self.narrow(axis, start, len));
            start += len;
        }
        pieces
    }

    /// Cuts `axis` into `N` equal pieces: `let [q, k, v] = x.chunk(-1);`.
    #[track_caller]
    pub fn chunk<const N: usize>(self, axis: impl Axis) -> [Self; N] {
        let shape = self.shape();
        let axis = axis_of("chunk", axis, &shape);
        assert!(
            N > 0 && shape[axis].is_multiple_of(N),
            "chunk: axis {axis} of {shape:?} does not divide into {N} equal pieces"
        );
        let (mut pieces, len) = ([self; N], shape[axis] / N);
        for (number, piece) in pieces.iter_mut().enumerate() {
            *piece = self.narrow(axis, number * len, len);
        }
        pieces
    }

    /// The elements at equal positions along two axes, as a last axis in place of those.
    #[track_caller]
    pub fn diagonal(self, a: impl Axis, b: impl Axis) -> Self {
        let own = self.shape();
        let pair = [axis_of("diagonal", a, &own), axis_of("diagonal", b, &own)];
        let source: AxisSet = axes_of("diagonal", pair, &own).into_iter().collect();
        let others = || (0..own.len()).filter(|&axis| !source.contains(axis));
        let shape: Dims =
            others().map(|axis| own[axis]).chain([own[pair[0]].min(own[pair[1]])]).collect();
        let steps = others().map(Step::along).chain([Step { source, by: 1 }]);
        self.view("diagonal", Reindex::new(own.len(), steps), &shape)
    }
}
