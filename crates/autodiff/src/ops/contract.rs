//! Matrix products.

use std::panic::Location;

use tapegrad_kernels::Float;

use super::Context;
use crate::graph::{AxisSet, Node, Op, Pattern, ShapeOf};
use crate::tape::{Operand, Var};
use crate::tensor::shape::{MAX_RANK, broadcast};

/// The three tensors of a contraction play the same part: each is the others' contraction.
pub(super) fn rule<'t, T: Float>(
    Pattern { a, b, out }: Pattern,
    input: usize,
    it: &Context<'_, 't, T>,
) -> Var<'t, T> {
    let (own, other) = if input == 0 { (a, b) } else { (b, a) };
    it.upstream.contract("matmul", it.inputs[1 - input], Pattern { a: out, b: other, out: own })
}

#[inline(always)]
fn linear_pattern(rank: usize) -> Pattern {
    let (rows, outputs, inputs) =
        (AxisSet::all(rank - 1), AxisSet::only(rank - 1), AxisSet::only(rank));
    Pattern { a: rows | inputs, b: outputs | inputs, out: rows | outputs }
}

impl<'t, T: Float> Var<'t, T> {
    #[track_caller]
    #[inline(always)]
    pub(crate) fn contract(self, name: &str, other: Self, pattern: Pattern) -> Self {
        self.derive(name, Node::binary(Op::Contract(pattern), self.id, other.id), move |graph| {
            let (a, b) = (graph.shape(self.id), graph.shape(other.id));
            let extents = pattern
                .extents(a, b)
                .ok_or_else(|| format!("the shapes {a:?} and {b:?} do not fit"))?;
            Ok(ShapeOf::New(pattern.out.iter().map(|label| extents[label]).collect()))
        })
    }

    /// `self · weightᵀ`: the last axis, of length `in`, through a weight of shape `[out, in]`.
    #[track_caller]
    #[inline]
    pub fn linear(self, weight: impl Operand<'t, T>) -> Self {
        let weight = weight.on(self.tape);
        // A replay of the common case need not look up the rank.
        let of_rows = Node::binary(Op::Contract(linear_pattern(2)), self.id, weight.id);
        let replayed = self.tape.recorder.borrow_mut().replay(of_rows, Location::caller());
        match replayed {
            Some(id) => self.tape.var(id),
            None => self.linear_of_any_rank(weight),
        }
    }

    #[track_caller]
    #[inline(never)]
    fn linear_of_any_rank(self, weight: Self) -> Self {
        assert!(
            (1..MAX_RANK).contains(&self.rank()),
            "linear: the shapes {:?} and {:?} do not fit",
            self.shape(),
            weight.shape()
        );
        self.contract("linear", weight, linear_pattern(self.rank()))
    }

    /// The matrix product over the last two axes, by NumPy's rules: other axes broadcast, and a
    /// vector is a row on the left and a column on the right.
    ///
    /// ```
    /// use tapegrad_autodiff::{Tape, tensor};
    ///
    /// let tape = Tape::<f64>::new();
    /// let a = tape.input(&tensor![[1.0, 2.0], [3.0, 4.0]]);
    /// assert_eq!(a.matmul(&tensor![1.0, 10.0]).to_vec(), [21.0, 43.0]);
    /// ```
    #[track_caller]
    pub fn matmul(self, other: impl Operand<'t, T>) -> Self {
        let other = other.on(self.tape);
        let (a, b) = (self.shape(), other.shape());
        let [a_batch, b_batch] = [&a, &b].map(|shape| &shape[..shape.len().saturating_sub(2)]);
        let inner_fits = !a.is_empty() && a.last() == b.get(b_batch.len());
        let Some(batch) = broadcast(a_batch, b_batch)
            .ok()
            .filter(|batch| inner_fits && batch.len() + 3 <= MAX_RANK)
        else {
            panic!("matmul: the shapes {a:?} and {b:?} do not fit");
        };
        // An operand has the label of each batch axis along which it is not stretched.
        let labels = |own: &[usize]| -> AxisSet {
            let added = batch.len() - own.len();
            (added..batch.len()).filter(|&label| own[label - added] == batch[label]).collect()
        };
        let (a_labels, b_labels) = (labels(a_batch), labels(b_batch));
        let unstretched = |labels: AxisSet, matrix: &[usize]| -> crate::Shape {
            labels.iter().map(|label| batch[label]).chain(matrix.iter().copied()).collect()
        };
        let left = self.reshape(unstretched(a_labels, &a[a_batch.len()..]));
        let right = other.reshape(unstretched(b_labels, &b[b_batch.len()..]));
        let label =
            |offset: usize, present: bool| AxisSet(u16::from(present) << (batch.len() + offset));
        let (m, k, n) = (label(0, a.len() > 1), label(1, true), label(2, b.len() > 1));
        left.contract(
            "matmul",
            right,
            Pattern {
                a: a_labels | m | k,
                b: b_labels | k | n,
                out: AxisSet::all(batch.len()) | m | n,
            },
        )
    }
}
