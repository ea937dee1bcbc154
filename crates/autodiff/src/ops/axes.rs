//! How ops are told which axes to work on.

use std::ops::RangeFull;

use crate::graph::AxisSet;
use crate::tensor::shape::or_refuse;

/// One axis. A negative number counts from the end, so `-1` is the last.
pub trait Axis: Copy {
    /// The number as given.
    fn number(self) -> i64;
}

/// Some axes: one, an array or slice of them, or `..` for all.
pub trait Axes {
    /// Calls `visit` with each number as given, for a tensor with `rank` axes.
    fn for_each(&self, rank: usize, visit: impl FnMut(i64));
}

macro_rules! integers_are_axes {
    ($($integer:ty)*) => {$(
        impl Axis for $integer {
            #[inline]
            fn number(self) -> i64 {
                self.try_into().unwrap_or(i64::MAX)
            }
        }

        impl Axes for $integer {
            fn for_each(&self, _: usize, mut visit: impl FnMut(i64)) {
                visit(self.number());
            }
        }
    )*};
}

integers_are_axes!(i32 isize usize);

impl<A: Axis> Axes for &[A] {
    fn for_each(&self, _: usize, visit: impl FnMut(i64)) {
        self.iter().map(|axis| axis.number()).for_each(visit);
    }
}

impl<A: Axis, const N: usize> Axes for [A; N] {
    fn for_each(&self, rank: usize, visit: impl FnMut(i64)) {
        self.as_slice().for_each(rank, visit);
    }
}

impl Axes for RangeFull {
    fn for_each(&self, rank: usize, visit: impl FnMut(i64)) {
        (0..rank as i64).for_each(visit);
    }
}

/// A position among `len`, where a negative number counts from the end.
#[inline]
pub(crate) fn position(number: i64, len: usize) -> Option<usize> {
    let position = if number < 0 { number + len as i64 } else { number };
    usize::try_from(position).ok().filter(|&position| position < len)
}

fn checked_axis(number: i64, shape: &[usize]) -> Result<usize, String> {
    position(number, shape.len()).ok_or_else(|| format!("the shape {shape:?} has no axis {number}"))
}

/// The axis of `shape` that `axis` names. `op` heads the refusal.
#[track_caller]
pub(crate) fn axis_of(op: &str, axis: impl Axis, shape: &[usize]) -> usize {
    or_refuse(op, checked_axis(axis.number(), shape))
}

/// The axes of `shape` that `axes` names, in the order given and each at most once.
#[track_caller]
pub(crate) fn axes_of(op: &str, axes: impl Axes, shape: &[usize]) -> tapegrad_kernels::Dims {
    let (mut list, mut seen, mut refusal) = (tapegrad_kernels::Dims::new(), AxisSet(0), Ok(()));
    axes.for_each(shape.len(), |number| match checked_axis(number, shape) {
        Ok(axis) if seen.contains(axis) => {
            refusal = Err(format!("axis {axis} of {shape:?} is named twice"))
        }
        Ok(axis) => {
            seen = seen | AxisSet::only(axis);
            list.push(axis);
        }
        Err(reason) => refusal = Err(reason),
    });
    or_refuse(op, refusal);
    list
}
