//! Views as affine maps of indices. Slices, transposes, broadcasts, diagonals and sliding windows
//! are all of this one kind, so they share one rule.

use std::iter::repeat_n;

use smallvec::SmallVec;
use tapegrad_kernels::Dims;

use super::AxisSet;
use crate::tensor::Layout;
use crate::tensor::shape::stretches_to;

/// What one step along an axis of a view does: it moves `by` along each of the `source` axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Step {
    pub source: AxisSet,
    pub by: usize,
}

impl Step {
    /// Repeats the same element.
    pub const STAY: Self = Self { source: AxisSet(0), by: 1 };

    pub fn along(axis: usize) -> Self {
        Self { source: AxisSet::only(axis), by: 1 }
    }
}

/// Maps an index of a view to an index of its source. The view's shape is kept apart.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Reindex {
    /// The source index of the view's first element.
    pub start: Dims,
    /// One for each axis of the view.
    pub steps: SmallVec<Step, 7>,
}

impl Reindex {
    /// A view of a source of `rank` axes that starts at its first element.
    pub fn new(rank: usize, steps: impl IntoIterator<Item = Step>) -> Self {
        Self { start: Dims::from_iter(repeat_n(0, rank)), steps: steps.into_iter().collect() }
    }

    pub fn identity(rank: usize) -> Self {
        Self::new(rank, (0..rank).map(Step::along))
    }

    /// Stretches `source` to `shape` by NumPy's rule.
    pub fn broadcast(source: &[usize], shape: &[usize]) -> Self {
        let step = |axis: usize| match (axis + source.len()).checked_sub(shape.len()) {
            Some(own) if source[own] == shape[axis] => Step::along(own),
            _ => Step::STAY,
        };
        Self::new(source.len(), (0..shape.len()).map(step))
    }

    pub fn is_broadcast(&self, source: &[usize], shape: &[usize]) -> bool {
        stretches_to(source, shape) && *self == Self::broadcast(source, shape)
    }

    /// Whether two of its axes move along one axis of the source.
    pub fn has_windows(&self) -> bool {
        let sources = self.steps.iter().map(|step| step.source);
        sources.clone().map(AxisSet::len).sum::<usize>()
            > sources.fold(AxisSet(0), |all, source| all | source).len()
    }

    /// Whether the innermost axis of a dense source of `rank` axes is one of its outer axes.
    pub fn is_across(&self, rank: usize) -> bool {
        let outer = &self.steps[..self.steps.len().saturating_sub(1)];
        let last_moves = self.steps.last().is_some_and(|step| !step.source.is_empty());
        rank > 0 && last_moves && outer.contains(&Step::along(rank - 1))
    }

    pub fn apply(&self, source: &Layout, shape: &[usize]) -> Layout {
        let stride = |step: &Step| {
            step.by * step.source.iter().map(|axis| source.strides[axis]).sum::<usize>()
        };
        let skipped = self.start.iter().zip(&source.strides).map(|(start, stride)| start * stride);
        Layout {
            shape: Dims::from(shape),
            strides: self.steps.iter().map(stride).collect(),
            offset: source.offset + skipped.sum::<usize>(),
        }
    }

    /// The first and last position that a view of `shape` reaches along a source axis.
    pub fn range(&self, axis: usize, shape: &[usize]) -> (usize, usize) {
        let moving = self.steps.iter().zip(shape).filter(|(step, _)| step.source.contains(axis));
        let reach: usize = moving.map(|(step, len)| step.by * len.saturating_sub(1)).sum();
        (self.start[axis], self.start[axis] + reach)
    }

    /// The axis of the view that runs over the whole of a source axis, if no other touches it.
    pub fn axis_over(&self, axis: usize, source: &[usize], shape: &[usize]) -> Option<usize> {
        let mut touching = (0..shape.len()).filter(|&own| self.steps[own].source.contains(axis));
        let own = touching.next()?;
        let whole = self.steps[own] == Step::along(axis) && shape[own] == source[axis];
        (whole && touching.next().is_none()).then_some(own)
    }

    /// The view that undoes this one, if this one only reorders axes and adds or drops unit ones.
    pub fn inverse(&self, source: &[usize], shape: &[usize]) -> Option<Self> {
        let step = |axis: usize| match self.axis_over(axis, source, shape) {
            Some(own) => Some(Step::along(own)),
            None => (source[axis] == 1).then_some(Step::STAY),
        };
        let steps: SmallVec<_, _> = (0..source.len()).map(step).collect::<Option<_>>()?;
        let used = steps.iter().fold(AxisSet(0), |used, step: &Step| used | step.source);
        let complete = (0..shape.len()).all(|own| used.contains(own) || shape[own] == 1);
        complete.then(|| Self { start: Dims::from_iter(repeat_n(0, shape.len())), steps })
    }
}
