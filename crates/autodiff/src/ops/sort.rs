//! Sorting, and finding the largest. Of equal elements the first comes first.

use std::sync::Arc;

use tapegrad_kernels::Float;

use super::Axis;
use super::axes::axis_of;
use super::slabs::{Slab, fill_each};
use crate::graph::Op;
use crate::tape::{Context, External, Gradients, Var};
use crate::tensor::Shape;

/// The direction of a sort. NaN counts as larger than any number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// From the smallest.
    Ascending,
    /// From the largest.
    Descending,
}

/// The positions of the first `count` elements in some order, along an axis.
struct Ranking {
    name: &'static str,
    axis: usize,
    count: usize,
    order: Order,
    /// Whether NaN comes first in either order, so that it is never hidden behind a number.
    nan_first: bool,
}

impl Ranking {
    /// A number that sorts as `value` should.
    #[inline]
    fn key(&self, value: f64) -> u64 {
        // Adding zero turns -0 into 0.
        let bits = (value + 0.0).to_bits();
        let rising = bits ^ ((bits as i64 >> 63) as u64 | 1 << 63);
        match (self.order, value.is_nan()) {
            (Order::Ascending, false) => rising,
            (Order::Descending, false) => !rising,
            (Order::Ascending, true) if !self.nan_first => u64::MAX,
            (_, true) => 0,
        }
    }

    /// Finds the leading elements among every `step`th of `values`, in order. An entry has its key
    /// in the high half and its position, which breaks ties, in the low.
    fn rank<T: Float>(&self, values: &[T], step: usize, ranked: &mut Vec<u128>) {
        const GROUP: usize = 16;
        let keep_leaders = |ranked: &mut Vec<u128>| {
            let last = *ranked.select_nth_unstable(self.count - 1).1;
            ranked.truncate(self.count);
            values[last as u64 as usize * step]
        };
        // Most elements fail to pass the last leader so far, and whole groups are seen to at once.
        let (sign, mut bar) =
            (T::of(if self.order == Order::Descending { 1.0 } else { -1.0 }), T::nan());
        ranked.clear();
        for (number, group) in values.chunks(GROUP * step).enumerate() {
            let fails = |value: &T| *value * sign <= bar;
            if <&[T; GROUP]>::try_from(group)
                .is_ok_and(|all| all.iter().fold(true, |so_far, it| so_far & fails(it)))
            {
                continue;
            }
            let line = (number * GROUP..).zip(group.iter().step_by(step));
            for (position, value) in line.filter(|(_, value)| !fails(value)) {
                ranked.push(u128::from(self.key(value.as_f64())) << 64 | position as u128);
            }
            if ranked.len() >= 2 * self.count {
                bar = sign * keep_leaders(ranked);
            }
        }
        keep_leaders(ranked);
        ranked.sort_unstable();
    }
}

impl<T: Float> External<T> for Ranking {
    fn name(&self) -> &'static str {
        self.name
    }

    fn compute(&self, inputs: &[&[T]], shapes: &[Shape], output: &mut [T]) {
        let (slab, count) = (Slab::around(self.axis, &shapes[0]), self.count);
        fill_each(
            output,
            count * slab.width,
            slab.size(),
            |number, out, ranked: &mut Vec<u128>| {
                for column in 0..slab.width {
                    self.rank(&slab.of(inputs[0], number)[column..], slab.width, ranked);
                    for (out, &entry) in out[column..].iter_mut().step_by(slab.width).zip(&*ranked)
                    {
                        *out = T::of(entry as i64 as f64);
                    }
                }
            },
        );
    }

    fn rule<'t>(&self, _: Context<'_, 't, T>) -> Gradients<'t, T> {
        vec![None]
    }
}

impl<T: Float> Var<'_, T> {
    /// The position of the largest element along `axis`, which is dropped. NaN beats any number.
    #[track_caller]
    pub fn argmax(self, axis: impl Axis) -> Self {
        self.ranking("argmax", axis, Some(1), Order::Descending, true).squeeze(axis)
    }

    /// The position of the smallest element along `axis`, which is dropped. NaN beats any number.
    #[track_caller]
    pub fn argmin(self, axis: impl Axis) -> Self {
        self.ranking("argmin", axis, Some(1), Order::Ascending, true).squeeze(axis)
    }

    /// The positions that would sort the elements along `axis`, as [`gather`](Self::gather) takes them.
    #[track_caller]
    pub fn argsort(self, axis: impl Axis, order: Order) -> Self {
        self.ranking("argsort", axis, None, order, false)
    }

    /// The elements in order along `axis`.
    #[track_caller]
    pub fn sort(self, axis: impl Axis, order: Order) -> Self {
        self.gather(axis, self.ranking("sort", axis, None, order, false))
    }

    /// The `k` largest elements along `axis`, from the largest, and their positions.
    #[track_caller]
    pub fn topk(self, axis: impl Axis, k: usize) -> (Self, Self) {
        let positions = self.ranking("topk", axis, Some(k), Order::Descending, false);
        (self.gather(axis, positions), positions)
    }

    #[track_caller]
    fn ranking(
        self,
        name: &'static str,
        axis: impl Axis,
        count: Option<usize>,
        order: Order,
        nan_first: bool,
    ) -> Self {
        let mut shape = self.shape().0;
        let axis = axis_of(name, axis, &shape);
        let (len, count) = (shape[axis], count.unwrap_or(shape[axis]));
        assert!(count <= len, "{name}: axis {axis} of {shape:?} has fewer than {count} elements");
        assert!(len as u64 <= 1 << T::DIGITS, "{name}: {} cannot count to {len} exactly", T::NAME);
        shape[axis] = count;
        let ranking = Arc::new(Ranking { name, axis, count, order, nan_first });
        self.tape.external(Op::Call, ranking, &[self.detach()], &shape)
    }
}
