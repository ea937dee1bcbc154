//! Reversal, which no view can express because strides are unsigned.

use std::sync::Arc;

use tapegrad_kernels::Float;

use super::Axes;
use super::axes::axes_of;
use super::slabs::{Slab, fill_each};
use crate::graph::Op;
use crate::tape::{Context, External, Gradients, Var};
use crate::tensor::Shape;

/// Reverses the last axis, along which a gather would have no runs to copy.
struct ReverseRows;

impl<T: Float> External<T> for ReverseRows {
    fn name(&self) -> &'static str {
        "flip"
    }

    fn compute(&self, inputs: &[&[T]], shapes: &[Shape], output: &mut [T]) {
        let row = Slab::around(shapes[0].len() - 1, &shapes[0]);
        fill_each(output, row.len, row.len, |number, out, _: &mut ()| {
            out.copy_from_slice(row.of(inputs[0], number));
            out.reverse();
        });
    }

    fn rule<'t>(&self, it: Context<'_, 't, T>) -> Gradients<'t, T> {
        vec![Some(it.upstream.flip(-1))]
    }
}

impl<T: Float> Var<'_, T> {
    /// Reverses the order along some axes.
    #[track_caller]
    pub fn flip(mut self, axes: impl Axes) -> Self {
        let (own, tape) = (self.shape(), self.tape);
        for axis in axes_of("flip", axes, &own) {
            self = match axis + 1 == own.len() {
                true => tape.external(Op::Call, Arc::new(ReverseRows), &[self], &own),
                false => self.reversed(axis),
            };
        }
        self
    }

    /// Reverses one axis by a gather.
    #[track_caller]
    pub(super) fn reversed(self, axis: usize) -> Self {
        let (len, tape) = (self.shape()[axis], self.tape);
        self.take(axis, tape.constant(len as f64 - 1.0) - tape.arange(len))
    }
}
