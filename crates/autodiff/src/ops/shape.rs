//! Adding, dropping and merging axes; stacking, repeating and padding.

use smallvec::SmallVec;
use tapegrad_kernels::{Dims, Float};

use super::Axis;
use super::axes::{axis_of, position};
use crate::graph::{Reindex, Step};
use crate::tape::{Operand, Var};
use crate::tensor::shape::{checked_count, count, or_refuse, same};

impl<'t, T: Float> Var<'t, T> {
    /// All the elements along one axis.
    #[track_caller]
    pub fn flatten(self) -> Self {
        self.reshape([self.len()])
    }

    /// Merges `axis` and all after it into one. `flatten_from(1)` keeps only the batch apart.
    #[track_caller]
    pub fn flatten_from(self, axis: impl Axis) -> Self {
        let mut shape = self.shape().0;
        let axis = axis_of("flatten_from", axis, &shape);
        shape[axis] = count(&shape[axis..]);
        self.reshape(&shape[..=axis])
    }

    /// Drops an axis of length one.
    #[track_caller]
    pub fn squeeze(self, axis: impl Axis) -> Self {
        let mut shape = self.shape().0;
        let axis = axis_of("squeeze", axis, &shape);
        assert!(shape[axis] == 1, "squeeze: axis {axis} of {shape:?} does not have length 1");
        shape.remove(axis);
        self.reshape(shape)
    }

    /// Adds an axis of length one, which is axis `axis` of the result.
    #[track_caller]
    pub fn unsqueeze(self, axis: impl Axis) -> Self {
        let mut shape = self.shape().0;
        shape.insert(new_axis("unsqueeze", axis, &shape), 1);
        self.reshape(shape)
    }

    /// Joins values of one shape along a new axis, which is axis `axis` of the result.
    #[track_caller]
    pub fn stack(parts: &[Self], axis: impl Axis) -> Self {
        let first = parts.first().expect("stack: there is nothing to join");
        let (own, mut views) = (first.shape(), SmallVec::<Reindex, 4>::new());
        let (axis, mut shape) = (new_axis("stack", axis, &own), own.0.clone());
        shape.insert(axis, parts.len());
        or_refuse("stack", checked_count(&shape));
        for (number, part) in parts.iter().enumerate() {
            let other = part.on(first.tape).shape();
            assert!(same(&own, &other), "stack: the shapes {own:?} and {other:?} differ");
            views.push(Reindex::at(shape.len(), axis, number));
        }
        first.tape.assemble("stack", parts, &views, &shape)
    }

    /// Tiles the value: the last axes are repeated `times` times each. Extra counts add axes in front.
    #[track_caller]
    pub fn repeat(self, times: impl AsRef<[usize]>) -> Self {
        let (own, times) = (self.shape(), times.as_ref());
        let rank = own.len().max(times.len());
        let (mut shape, mut tiles, mut view) =
            (Dims::new(), Dims::new(), Reindex::new(own.len(), []));
        for axis in 0..rank {
            let source = (axis + own.len()).checked_sub(rank);
            let copies = (axis + times.len()).checked_sub(rank).map_or(1, |axis| times[axis]);
            let len = source.map_or(1, |axis| own[axis]);
            for (len, step) in [(copies, Step::STAY), (len, source.map_or(Step::STAY, Step::along))]
            {
                if len != 1 {
                    tiles.push(len);
                    view.steps.push(step);
                }
            }
            shape.push(len.saturating_mul(copies));
        }
        self.view("repeat", view, &tiles).reshape(shape)
    }

    /// Adds zeros `(before, after)` each of the last axes. The last pair is for the last axis.
    #[track_caller]
    pub fn pad(self, widths: impl AsRef<[(usize, usize)]>) -> Self {
        let (own, widths) = (self.shape(), widths.as_ref());
        let Some(first) = own.len().checked_sub(widths.len()) else {
            panic!("pad: the shape {own:?} has fewer than {} axes", widths.len());
        };
        let (mut shape, mut view) = (own.0.clone(), Reindex::identity(own.len()));
        for (axis, &(before, after)) in (first..).zip(widths) {
            view.start[axis] = before;
            shape[axis] = shape[axis].saturating_add(before).saturating_add(after);
        }
        if same(&own, &shape) { self } else { self.tape.assemble("pad", &[self], &[view], &shape) }
    }

    /// As [`pad`](Self::pad), with `value` in place of the zeros.
    #[track_caller]
    pub fn pad_with(
        self,
        widths: impl AsRef<[(usize, usize)]>,
        value: impl Operand<'t, T>,
    ) -> Self {
        let (own, widths) = (self.shape(), widths.as_ref());
        let padded = self.pad(widths);
        if padded.id == self.id {
            return self;
        }
        let inside = self.tape.ones(&own[own.len() - widths.len()..]).pad(widths);
        padded + inside.logical_not().mul_or_zero(value)
    }
}

/// Where a new axis goes in `shape`.
#[track_caller]
fn new_axis(op: &str, axis: impl Axis, shape: &[usize]) -> usize {
    let Some(axis) = position(axis.number(), shape.len() + 1) else {
        panic!("{op}: the shape {shape:?} has no place for a new axis {}", axis.number());
    };
    axis
}
