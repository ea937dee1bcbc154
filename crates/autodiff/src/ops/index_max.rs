//! The largest of the slices that go to each position, as a graph's nodes pool their messages.

use std::sync::Arc;

use tapegrad_kernels::Float;

use super::slabs::{Slab, fill_each};
use super::{Axis, Indices};
use crate::graph::Op;
use crate::tape::{Context, External, Gradients, Operand, Var};
use crate::tensor::Shape;

/// Its inputs are the starting values, the indices, already checked, and the slices.
struct IndexMax {
    axis: usize,
}

impl<T: Float> External<T> for IndexMax {
    fn name(&self) -> &'static str {
        "index_max"
    }

    fn compute(&self, inputs: &[&[T]], shapes: &[Shape], output: &mut [T]) {
        let [own, sent] = [0, 2].map(|input| Slab::around(self.axis, &shapes[input]));
        fill_each(output, own.size(), sent.size(), |number, out, (): &mut ()| {
            out.copy_from_slice(own.of(inputs[0], number));
            for (index, slice) in inputs[1].iter().zip(sent.of(inputs[2], number).chunks(own.width))
            {
                for (best, &x) in out[index.as_f64() as usize * own.width..].iter_mut().zip(slice) {
                    *best = if x > *best || x.is_nan() { x } else { *best };
                }
            }
        });
    }

    fn rule<'t>(&self, it: Context<'_, 't, T>) -> Gradients<'t, T> {
        let (axis, Context { inputs, output, upstream }) = (self.axis, it);
        let &[own, indices, sent] = inputs else { unreachable!("it has three inputs") };
        let (kept, won) = (own.eq(output), sent.eq(output.take(axis, indices)));
        let share = upstream.mul_or_zero(kept.index_add(axis, indices, won).recip());
        vec![Some(share.mul_or_zero(kept)), None, Some(share.take(axis, indices).mul_or_zero(won))]
    }
}

impl<'t, T: Float> Var<'t, T> {
    /// As [`index_add`](Self::index_add), but each element becomes the largest of itself and what
    /// is sent to it. A tie shares the gradient equally, and NaN wins.
    ///
    /// ```
    /// use tapegrad_autodiff::{Tape, tensor};
    ///
    /// // A softmax over the edges that end at each node.
    /// let (tape, ends) = (Tape::<f64>::new(), [0, 1, 0]);
    /// let scores = tape.input(&tensor![900.0, -900.0, 900.0]);
    /// let largest = tape.full([2], f64::NEG_INFINITY).index_max(0, &ends, scores.detach());
    /// let powers = (scores - largest.index_select(0, &ends)).exp();
    /// let totals = tape.zeros([2]).index_add(0, &ends, powers);
    /// assert_eq!((powers / totals.index_select(0, &ends)).to_vec(), [0.5, 1.0, 0.5]);
    /// ```
    #[track_caller]
    pub fn index_max(
        self,
        axis: impl Axis,
        indices: impl Indices<'t, T>,
        values: impl Operand<'t, T>,
    ) -> Self {
        let (own, values) = (self.shape(), values.on(self.tape));
        let (axis, indices) = self.slices_indexed("index_max", axis, indices, values);
        let inputs = [self, indices.checked("index_max", own[axis]).detach(), values];
        self.tape.external(Op::Call, Arc::new(IndexMax { axis }), &inputs, &own)
    }
}
