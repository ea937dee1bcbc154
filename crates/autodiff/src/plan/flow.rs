//! The form of a graph that the passes rewrite.

use smallvec::SmallVec;
use tapegrad_kernels::math::Binary;
use tapegrad_kernels::{Dims, Formula};

use super::lower::{Source, Work};
use crate::graph::{Id, Step};
use crate::tensor::shape::count;

/// How a value is computed, once the batch has been cut into blocks of rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Role {
    /// All at once.
    #[default]
    Whole,
    /// Block by block.
    Rows,
    /// As a sum to which each block adds.
    Summed,
    /// As the sum of two `Summed` values, which then share its running total.
    Total,
}

#[derive(Clone, Debug)]
pub(super) struct Value<'g> {
    pub work: Work<'g>,
    pub inputs: SmallVec<usize, 4>,
    pub shape: Dims,
    /// The node that it stands for.
    pub node: Id,
    /// The output that it is computed into.
    pub output: Option<u32>,
    /// The axis along which the batch runs.
    pub row_axis: Option<usize>,
    /// Whether it is a matrix that lies column by column.
    pub by_columns: bool,
    pub role: Role,
    /// Even stages run whole and odd ones in blocks.
    pub stage: usize,
}

impl<'g> Value<'g> {
    pub fn new(
        work: Work<'g>,
        inputs: impl IntoIterator<Item = usize>,
        shape: &[usize],
        node: Id,
    ) -> Self {
        let (inputs, shape) = (inputs.into_iter().collect(), Dims::from(shape));
        Self {
            work,
            inputs,
            shape,
            node,
            output: None,
            row_axis: None,
            by_columns: false,
            role: Role::Whole,
            stage: 0,
        }
    }

    pub fn len(&self) -> usize {
        count(&self.shape)
    }

    /// Whether it is a leaf or, usually, only another look at its input.
    pub fn is_free(&self) -> bool {
        matches!(self.work, Work::Source(_) | Work::Alias | Work::View(_) | Work::Reshape)
    }

    pub fn constant(&self) -> Option<f64> {
        if let Work::Source(Source::Constant(bits)) = self.work {
            Some(f64::from_bits(bits))
        } else {
            None
        }
    }
}

/// Values, each after its inputs.
#[derive(Clone, Default)]
pub(super) struct Flow<'g> {
    pub values: Vec<Value<'g>>,
    /// The number of rows in the batch, or zero if there is no batch.
    pub rows: usize,
}

impl<'g> Flow<'g> {
    /// The value whose numbers this one looks at, or itself.
    pub fn holder<'a>(&'a self, mut value: &'a Value<'g>) -> &'a Value<'g> {
        while let (true, Some(&input)) = (value.is_free(), value.inputs.first()) {
            value = &self.values[input];
        }
        value
    }

    /// Whether a transpose has left a value's rows side by side in memory.
    pub fn lies_across(&self, value: &Value<'_>) -> bool {
        let Some(axis) = value.row_axis.filter(|_| value.len() > self.rows) else { return false };
        match value.work {
            Work::View(view) => view.steps[axis] == Step::along(view.start.len().saturating_sub(1)),
            _ => axis > 0 && axis + 1 == value.shape.len(),
        }
    }
    /// How often each value is read. Being an output counts.
    pub fn uses(&self) -> Vec<usize> {
        let mut uses = vec![0; self.values.len()];
        for (number, value) in self.values.iter().enumerate().rev() {
            uses[number] += usize::from(value.output.is_some());
            if uses[number] > 0 {
                value.inputs.iter().for_each(|&input| uses[input] += 1);
            }
        }
        uses
    }

    /// Drops the values that no output needs.
    pub fn prune(&mut self) {
        let (uses, mut renumbered) = (self.uses(), Vec::with_capacity(self.values.len()));
        let mut kept = 0;
        self.values.retain_mut(|value| {
            let used = uses[renumbered.len()] > 0;
            renumbered.push(kept);
            kept += usize::from(used);
            value.inputs.iter_mut().for_each(|input| *input = renumbered[*input]);
            used
        });
    }

    /// The multiply-adds in a contraction.
    pub fn products(&self, value: &Value<'_>) -> usize {
        let Work::Contract { pattern, .. } = value.work else { return 0 };
        let [a, b] = [0, 1].map(|input| &self.values[value.inputs[input]].shape);
        pattern
            .extents(a, b)
            .map_or(0, |extents| extents.iter().fold(1, |all, &len| len.saturating_mul(all)))
    }

    /// A rough measure of the time that a value takes, in cycles of one core.
    pub fn effort(&self, value: &Value<'_>) -> usize {
        let touched = value
            .inputs
            .iter()
            .map(|&input| self.values[input].len())
            .fold(value.len(), usize::max);
        match value.work {
            _ if value.is_free() => 0,
            Work::Contract { .. } => self.products(value) / 12 + value.len() / 2,
            Work::Map(Formula::Unary(_) | Formula::Binary(Binary::LogisticLoss)) => touched,
            _ => touched / 2,
        }
    }
}
