//! Picking and adding by position.

use std::iter::repeat_n;

use tapegrad_kernels::{Dims, Float};

use super::axes::axis_of;
use super::{Axis, Context};
use crate::graph::{Node, Op, ShapeOf};
use crate::tape::{Operand, Tape, Var};
use crate::tensor::shape::{broadcast, count, same};

/// Positions along an axis: a list of `usize`, or a [`Var`] of any shape that holds whole numbers,
/// such as one from [`Tape::indices`] or [`Var::argmax`].
///
/// Positions known when the op is recorded are checked then, and computed ones when it runs.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be indices or labels",
    note = "use a `&[usize]`, a `&Vec<usize>` or a `Var<{T}>` of whole numbers"
)]
pub trait Indices<'t, T> {
    #[doc(hidden)]
    fn positions(&self) -> Positions<'_, 't, T>;
}

/// The two kinds of [`Indices`].
#[derive(Clone, Copy)]
pub enum Positions<'a, 't, T> {
    Listed(&'a [usize]),
    Recorded(Var<'t, T>),
}

impl<'t, T: Float, List: AsRef<[usize]> + ?Sized> Indices<'t, T> for &List {
    #[inline]
    fn positions(&self) -> Positions<'_, 't, T> {
        Positions::Listed(self.as_ref())
    }
}

impl<'t, T: Float> Indices<'t, T> for Var<'t, T> {
    fn positions(&self) -> Positions<'_, 't, T> {
        Positions::Recorded(*self)
    }
}

pub(super) fn scatter_rule<'t, T: Float>(axis: usize, it: &Context<'_, 't, T>) -> Var<'t, T> {
    it.upstream.gather_node(axis, it.inputs[1]).broadcast_to(it.inputs[0].shape())
}

impl<'t, T: Float> Var<'t, T> {
    /// The given positions along `axis`. The axes of `indices` take the place of that axis.
    ///
    /// ```
    /// use tapegrad_autodiff::{Tape, tensor};
    ///
    /// let tape = Tape::<f64>::new();
    /// let x = tape.input(&tensor![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]);
    /// assert_eq!(x.index_select(1, &[2, 0]).to_vec(), [3.0, 1.0, 6.0, 4.0]);
    /// ```
    #[track_caller]
    pub fn index_select(self, axis: impl Axis, indices: impl Indices<'t, T>) -> Self {
        let (axis, indices) = self.indexed("index_select", axis, indices);
        self.take(axis, indices)
    }

    /// The rows of this table that `tokens` name: `[.., width]` from tokens of shape `[..]`.
    #[track_caller]
    pub fn embedding(self, tokens: impl Indices<'t, T>) -> Self {
        let (axis, tokens) = self.indexed("embedding", 0, tokens);
        self.take(axis, tokens)
    }

    /// Adds slice `i` of `values` along `axis` to slice `indices[i]` of this value.
    #[track_caller]
    pub fn index_add(
        self,
        axis: impl Axis,
        indices: impl Indices<'t, T>,
        values: impl Operand<'t, T>,
    ) -> Self {
        let (own, values) = (self.shape(), values.on(self.tape));
        let (axis, indices) = self.slices_indexed("index_add", axis, indices, values);
        let mut along = Dims::from_iter(repeat_n(1, own.len()));
        along[axis] = indices.len();
        self + values.scatter_node(axis, indices.reshape(along), &own)
    }

    /// Picks along `axis` element by element: `out[i, j] = self[i, indices[i, j]]` for axis 1.
    /// `indices` has as many axes as this value, and the other axes broadcast.
    #[track_caller]
    pub fn gather(self, axis: impl Axis, indices: impl Indices<'t, T>) -> Self {
        let (axis, indices) = self.indexed("gather", axis, indices);
        self.gather_node(axis, indices)
    }

    /// Adds `values[i, j]` at `[i, indices[i, j]]`, for axis 1. `indices` and `values` have one
    /// shape, which is this value's outside `axis`.
    #[track_caller]
    pub fn scatter_add(
        self,
        axis: impl Axis,
        indices: impl Indices<'t, T>,
        values: impl Operand<'t, T>,
    ) -> Self {
        let (axis, indices) = self.indexed("scatter_add", axis, indices);
        let values = values.on(self.tape);
        let (own, index, given) = (self.shape(), indices.shape(), values.shape());
        let fits =
            index.len() == own.len() && (0..own.len()).all(|i| i == axis || index[i] == own[i]);
        assert!(
            fits && same(&index, &given),
            "scatter_add: indices {index:?} and values {given:?} do not fit axis {axis} of {own:?}"
        );
        self + values.scatter_node(axis, indices, &own)
    }

    /// Moves the elements `shift` positions on along `axis`. Those that fall off come round.
    #[track_caller]
    pub fn roll(self, axis: impl Axis, shift: isize) -> Self {
        let own = self.shape();
        let axis = axis_of("roll", axis, &own);
        let kept = own[axis] - shift.rem_euclid(own[axis].max(1) as isize) as usize;
        Self::concat(&[self.slice(axis, kept..), self.slice(axis, ..kept)], axis)
    }

    /// The axis, and the indices on the tape.
    #[track_caller]
    fn indexed(self, op: &str, axis: impl Axis, indices: impl Indices<'t, T>) -> (usize, Self) {
        let own = self.shape();
        let axis = axis_of(op, axis, &own);
        let (tape, bound) = (self.tape, own[axis]);
        match indices.positions() {
            Positions::Listed(list) => (axis, tape.indices_below(op, list, &[list.len()], bound)),
            Positions::Recorded(indices) => {
                // The gather or scatter that follows checks those that are not known yet.
                indices.on(tape).check_if_known(op, bound);
                (axis, indices)
            }
        }
    }

    /// The same for a list that names a place for each slice of `values`.
    #[track_caller]
    pub(super) fn slices_indexed(
        self,
        op: &str,
        axis: impl Axis,
        indices: impl Indices<'t, T>,
        values: Self,
    ) -> (usize, Self) {
        let ((axis, indices), own) = (self.indexed(op, axis, indices), self.shape());
        let mut expected = own.0.clone();
        expected[axis] = indices.len();
        assert!(
            indices.rank() == 1 && same(&values.shape(), &expected),
            "{op}: indices {:?} and values {:?} do not fit axis {axis} of {own:?}",
            indices.shape(),
            values.shape()
        );
        (axis, indices)
    }

    /// The axes of `indices` stay apart, so that a plan can follow a batch through them.
    #[track_caller]
    pub(super) fn take(self, axis: usize, indices: Self) -> Self {
        let (own, picks) = (self.shape(), indices.shape());
        if picks.is_empty() {
            return self.take(axis, indices.reshape([1])).squeeze(axis);
        }
        let (mut source, mut index) = (own.0.clone(), Dims::from_iter(repeat_n(1, own.len() - 1)));
        source.splice(axis..axis, picks[1..].iter().map(|_| 1));
        index.insert_from_slice_copy(axis, &picks);
        self.reshape(source).gather_node(axis + picks.len() - 1, indices.reshape(index))
    }

    /// These positions, which no gather will check, refused unless they are whole and below `bound`.
    #[track_caller]
    pub(super) fn checked(self, op: &str, bound: usize) -> Self {
        if self.check_if_known(op, bound) { self } else { self.tape.arange(bound).take(0, self) }
    }

    /// Whether the elements are known already. If so, each must be a position below `bound`.
    #[track_caller]
    fn check_if_known(self, op: &str, bound: usize) -> bool {
        let bindings = self.tape.bindings.borrow();
        let known = self.tape.with_graph(|graph| {
            let mut id = self.id;
            while graph.op(id) == Op::Reshape {
                id = graph.inputs(id)[0];
            }
            let values = match graph.op(id) {
                Op::Pooled(start) => &bindings.pool[start as usize..],
                Op::Input(slot) => bindings.tensors[slot as usize].values(),
                _ => return None,
            };
            Some(&values[..count(graph.shape(id))])
        });
        for index in known.unwrap_or_default() {
            let position = index.as_f64() as i64;
            assert!(
                (position as u64) < bound as u64 && position as f64 == index.as_f64(),
                "{op}: index {index} is not a whole number below the bound {bound}"
            );
        }
        known.is_some()
    }

    /// `out[i, j] = self[index[i, j], j]`, for `axis` 0. Both have one rank, and broadcast along
    /// the other axes, so an index of shape `[n, 1]` picks whole rows.
    #[track_caller]
    pub(crate) fn gather_node(self, axis: usize, index: Self) -> Self {
        self.derive("gather", Node::binary(Op::Gather(axis as u8), self.id, index.id), |graph| {
            let (source, index) = (graph.shape(self.id), graph.shape(index.id));
            let mut others = Dims::from(source);
            others[axis] = 1;
            let shape = broadcast(&others, index).ok().filter(|_| source.len() == index.len());
            shape
                .map(ShapeOf::New)
                .ok_or_else(|| format!("the index shape {index:?} does not fit {source:?}"))
        })
    }

    /// Zeros of `shape`, with `self[i, j]` added at `[index[i, j], j]`, for `axis` 0. The index
    /// broadcasts to this value. Any other axis of `shape` is this value's, or one to sum over it.
    #[track_caller]
    pub(crate) fn scatter_node(self, axis: usize, index: Self, shape: &[usize]) -> Self {
        self.tape.declare("scatter", Op::Scatter(axis as u8), &[self.id, index.id], &[], shape)
    }
}

impl<T: Float> Tape<T> {
    /// A last axis of length `classes` that is one at each label and zero elsewhere.
    #[track_caller]
    pub fn one_hot<'t>(&'t self, labels: impl Indices<'t, T>, classes: usize) -> Var<'t, T> {
        let labels = match labels.positions() {
            Positions::Listed(list) => self.indices_below("one_hot", list, &[list.len()], classes),
            Positions::Recorded(labels) => labels.on(self).checked("one_hot", classes),
        };
        labels.unsqueeze(-1).eq(self.arange(classes))
    }
}
