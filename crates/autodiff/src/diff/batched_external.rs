//! An external function under the batching transform.

use std::sync::Arc;

use tapegrad_kernels::Float;

use super::batch::map_rows;
use super::sweep::checked_rule;
use crate::tape::{Context, External, Gradients, Var};
use crate::tensor::Shape;
use crate::tensor::shape::count;

/// Calls a function once for each row, and batches its rule.
pub(super) struct Batched<T> {
    function: Arc<dyn External<T>>,
    rows: usize,
    /// Whether each input has a leading axis of rows.
    varies: Vec<bool>,
}

impl<T: Float> Batched<T> {
    /// The function of an external `node`, for all rows.
    pub fn of(node: Var<'_, T>, rows: usize, varies: impl Iterator<Item = bool>) -> Self {
        let function = node.tape.external_of(node.id).expect("the node is external");
        assert!(function.is_repeatable(), "vmap: {} cannot be mapped", function.name());
        Self { function, rows, varies: varies.collect() }
    }
}

impl<T: Float> External<T> for Batched<T> {
    fn name(&self) -> &'static str {
        self.function.name()
    }

    fn is_surrogate(&self) -> bool {
        self.function.is_surrogate()
    }

    fn compute(&self, inputs: &[&[T]], shapes: &[Shape], output: &mut [T]) {
        let of_row = |(shape, &varies): (&Shape, _)| Shape::from(&shape[usize::from(varies)..]);
        let shapes: Vec<_> = shapes.iter().zip(&self.varies).map(of_row).collect();
        let mut row_inputs = inputs.to_vec();
        for row in 0..self.rows {
            for number in (0..inputs.len()).filter(|&number| self.varies[number]) {
                let len = count(&shapes[number]);
                row_inputs[number] = &inputs[number][row * len..][..len];
            }
            let len = output.len() / self.rows;
            self.function.compute(&row_inputs, &shapes, &mut output[row * len..][..len]);
        }
    }

    fn rule<'t>(&self, it: Context<'_, 't, T>) -> Gradients<'t, T> {
        let Context { inputs, output, upstream } = it;
        let varying = || (0..inputs.len()).filter(|&number| self.varies[number]);
        let batches: Vec<_> =
            [output, upstream].into_iter().chain(varying().map(|n| inputs[n])).collect();
        let by_row = map_rows(self.name(), &batches, |row| {
            let mut inputs = inputs.to_vec();
            varying().zip(&row[2..]).for_each(|(number, &own)| inputs[number] = own);
            let context = Context { inputs: &inputs, output: row[0], upstream: row[1] };
            let gradients = checked_rule(&*self.function, output, context);
            let or_zeros = |(gradient, input): (Option<_>, Var<'t, T>)| {
                gradient.unwrap_or_else(|| output.tape.zeros(input.shape()))
            };
            gradients.into_iter().zip(inputs).map(or_zeros).collect()
        });
        let total = |(rows, &varies): (Var<'t, T>, _)| if varies { rows } else { rows.sum_over(0) };
        by_row.into_iter().zip(&self.varies).map(total).map(Some).collect()
    }
}
