//! Sums, means, products and extremes.

use tapegrad_kernels::{Dims, Float};

use super::axes::axes_of;
use super::{Axes, Context};
use crate::graph::{AxisSet, Node, Op, Reduction, ShapeOf};
use crate::tape::Var;
use crate::tensor::shape::same;

fn reduced(shape: &[usize], axes: AxisSet, keep: bool) -> Dims {
    let len = |(axis, &len): (usize, &usize)| {
        if axes.contains(axis) { keep.then_some(1) } else { Some(len) }
    };
    shape.iter().enumerate().filter_map(len).collect()
}

pub(super) fn rule<'t, T: Float>(
    by: Reduction,
    axes: AxisSet,
    it: &Context<'_, 't, T>,
) -> Var<'t, T> {
    let (x, shape) = (it.inputs[0], it.inputs[0].shape());
    let lined_up = |result: Var<'t, T>| {
        if result.rank() == 0 { result } else { result.reshape(reduced(&shape, axes, true)) }
    };
    match by {
        Reduction::Sum => lined_up(it.upstream).broadcast_to(&shape),
        Reduction::Max | Reduction::Min => {
            let winners = x.eq(lined_up(it.output));
            winners.mul_or_zero(lined_up(it.upstream) / winners.reduce(Reduction::Sum, axes, true))
        }
        Reduction::FirstMax => {
            let countdown = x.countdown(axes);
            let first = (x.eq(lined_up(it.output)) * countdown).reduce(Reduction::Max, axes, true);
            first.eq(countdown).mul_or_zero(lined_up(it.upstream))
        }
    }
}

macro_rules! reductions {
    ($($all:ident $over:ident $keep:ident $what:literal
        |$x:ident, $axes:ident, $kept:ident| $value:expr;)*) => {$(
        #[doc = concat!("The ", $what, " of all elements, as a scalar.")]
        #[track_caller]
        #[inline]
        pub fn $all(self) -> Self {
            let ($x, $axes, $kept) = (self, AxisSet::all(self.rank()), false);
            $value
        }

        #[doc = concat!("The ", $what, " over some axes, which are dropped.")]
        #[track_caller]
        pub fn $over(self, axes: impl Axes) -> Self {
            let ($x, $axes, $kept) = (self, self.axis_set(stringify!($over), axes), false);
            $value
        }

        #[doc = concat!("The ", $what, " over some axes, which stay with length one.")]
        #[track_caller]
        pub fn $keep(self, axes: impl Axes) -> Self {
            let ($x, $axes, $kept) = (self, self.axis_set(stringify!($keep), axes), true);
            $value
        }
    )*};
}

impl<T: Float> Var<'_, T> {
    reductions! {
        sum sum_over sum_keep "sum" |x, axes, keep| x.reduce(Reduction::Sum, axes, keep);
        mean mean_over mean_keep "mean" |x, axes, keep| x.average(axes, keep);
        prod prod_over prod_keep "product" |x, axes, keep| x.product(axes, keep);
        max max_over max_keep "largest" |x, axes, keep| x.reduce(Reduction::Max, axes, keep);
        min min_over min_keep "smallest" |x, axes, keep| x.reduce(Reduction::Min, axes, keep);
    }

    #[track_caller]
    pub(crate) fn axis_set(self, op: &str, axes: impl Axes) -> AxisSet {
        axes_of(op, axes, &self.shape()).into_iter().collect()
    }

    #[track_caller]
    #[inline]
    pub(super) fn average(self, axes: AxisSet, keep: bool) -> Self {
        self.reduce(Reduction::Sum, axes, keep) * self.tape.constant(1.0 / self.terms(axes))
    }

    /// Multiplies halves together. With no division, every derivative is right at zeros too.
    #[track_caller]
    fn product(mut self, axes: AxisSet, keep: bool) -> Self {
        if self.is_empty() {
            return self.reduce(Reduction::Sum, axes, keep) + self.tape.constant(1.0);
        }
        for axis in axes.iter() {
            let (mut len, mut odd_ones) = (self.shape()[axis], None);
            while len > 1 {
                if len % 2 == 1 {
                    let last = self.narrow(axis, len - 1, 1);
                    odd_ones = Some(if let Some(others) = odd_ones { last * others } else { last });
                }
                len /= 2;
                self = self.narrow(axis, 0, len) * self.narrow(axis, len, len);
            }
            if let Some(odd_ones) = odd_ones {
                self *= odd_ones;
            }
        }
        if keep { self } else { self.without(axes) }
    }

    /// Drops `axes`, which all have length one.
    #[track_caller]
    pub(super) fn without(self, axes: AxisSet) -> Self {
        self.reshape(reduced(&self.shape(), axes, false))
    }

    /// `n, n - 1, …, 1` over the `n` elements of each reduction, ready to broadcast to this value.
    #[track_caller]
    fn countdown(self, axes: AxisSet) -> Self {
        let (own, terms) = (self.shape(), self.terms(axes));
        let shape: Dims =
            (0..own.len()).map(|axis| if axes.contains(axis) { own[axis] } else { 1 }).collect();
        (self.tape.constant(terms) - self.tape.arange(terms as usize)).reshape(shape)
    }

    /// How many elements go into each result of a reduction.
    #[inline]
    pub(crate) fn terms(self, axes: AxisSet) -> f64 {
        let len_of = |(axis, &len): (usize, &usize)| if axes.contains(axis) { len } else { 1 };
        self.with_shape(|shape| shape.iter().enumerate().map(len_of).product::<usize>() as f64)
    }

    #[track_caller]
    #[inline]
    pub(crate) fn reduce(self, by: Reduction, axes: AxisSet, keep: bool) -> Self {
        if axes.is_empty() {
            return self;
        }
        let op = Op::Reduce { by, axes, keep };
        self.derive(op.name(), Node::unary(op, self.id), |graph| {
            let shape = graph.shape(self.id);
            if matches!(by, Reduction::Max | Reduction::Min)
                && axes.iter().any(|axis| shape[axis] == 0)
            {
                return Err(format!("an empty axis of {shape:?} has no {}", op.name()));
            }
            Ok(ShapeOf::New(reduced(shape, axes, keep)))
        })
    }

    /// Undoes a broadcast from `shape`, by summing over the axes that it stretched.
    #[track_caller]
    pub(crate) fn sum_to(self, shape: &[usize]) -> Self {
        let own = self.shape();
        if same(&own, shape) {
            return self;
        }
        let added = own.len() - shape.len();
        let axes = (0..own.len())
            .filter(|&axis| axis < added || own[axis] != shape[axis - added])
            .collect();
        self.reduce(Reduction::Sum, axes, added == 0).reshape(shape)
    }
}
