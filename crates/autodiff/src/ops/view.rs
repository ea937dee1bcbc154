//! Reshaping, slicing and joining.

use smallvec::SmallVec;
use tapegrad_kernels::{Dims, Float};

use super::axes::{axes_of, axis_of};
use super::{Axes, Axis, Context, Gradient};
use crate::graph::{Op, Reduction, Reindex, Step};
use crate::tape::{Operand, Tape, Var};
use crate::tensor::shape::{checked_count, count, or_refuse, same, stretches_to};

pub(super) fn view_of<T: Float>(node: Var<'_, T>, input: usize) -> Reindex {
    node.tape.with_graph(|graph| graph.views(node.id)[input].clone())
}

pub(super) fn view_rule<'t, T: Float>(it: &Context<'_, 't, T>) -> Gradient<'t, T> {
    let (view, source, shape) = (view_of(it.output, 0), it.inputs[0].shape(), it.output.shape());
    let repeated =
        (0..shape.len()).filter(|&axis| view.steps[axis].source.is_empty() && shape[axis] != 1);
    let summed = it.upstream.reduce(Reduction::Sum, repeated.collect(), true);
    if let Some(inverse) = view.inverse(&source, &summed.shape()) {
        return Gradient::Whole(summed.view("view", inverse, &source));
    }
    Gradient::Part(summed, Box::new(view))
}

pub(super) fn assemble_rule<'t, T: Float>(input: usize, it: &Context<'_, 't, T>) -> Var<'t, T> {
    it.upstream.crop("view", view_of(it.output, input), &it.inputs[input].shape())
}

impl<T: Float> Tape<T> {
    /// Zeros of `shape`, plus each part added through its view. No view may repeat an element
    /// along one axis, as a broadcast does.
    #[track_caller]
    pub(crate) fn assemble(
        &self,
        name: &str,
        parts: &[Var<'_, T>],
        views: &[Reindex],
        shape: &[usize],
    ) -> Var<'_, T> {
        let op = Op::Assemble(self.recorder.borrow().next_view());
        self.declare(
            name,
            op,
            &parts.iter().map(|part| part.id).collect::<SmallVec<_, 8>>(),
            views,
            shape,
        )
    }
}

impl<'t, T: Float> Var<'t, T> {
    /// This value through `view`, which must stay inside it.
    #[track_caller]
    pub(crate) fn view(self, name: &str, view: Reindex, shape: &[usize]) -> Self {
        let op = Op::View(self.tape.recorder.borrow().next_view());
        self.tape.declare(name, op, &[self.id], &[view], shape)
    }

    /// The same elements in the same order under another shape.
    #[track_caller]
    pub fn reshape(self, shape: impl AsRef<[usize]>) -> Self {
        let (own, shape) = (self.shape(), shape.as_ref());
        if same(&own, shape) {
            return self;
        }
        assert!(
            or_refuse("reshape", checked_count(shape)) == count(&own),
            "reshape: the shapes {own:?} and {shape:?} differ in size"
        );
        self.tape.declare("reshape", Op::Reshape, &[self.id], &[], shape)
    }

    /// Repeats the elements to fill `shape`, by NumPy's rule.
    #[track_caller]
    pub fn broadcast_to(self, shape: impl AsRef<[usize]>) -> Self {
        let (own, shape) = (self.shape(), shape.as_ref());
        if same(&own, shape) {
            return self;
        }
        or_refuse("broadcast_to", checked_count(shape));
        assert!(stretches_to(&own, shape), "broadcast_to: {own:?} does not stretch to {shape:?}");
        self.view("broadcast_to", Reindex::broadcast(&own, shape), shape)
    }

    /// Reorders the axes: axis `i` of the result is axis `axes[i]` of this value.
    #[track_caller]
    pub fn permute(self, axes: impl Axes) -> Self {
        let own = self.shape();
        let axes = axes_of("permute", axes, &own);
        assert!(
            axes.len() == own.len(),
            "permute: {axes:?} is not an order of the axes of {own:?}"
        );
        let shape: Dims = axes.iter().map(|&axis| own[axis]).collect();
        self.view("permute", Reindex::new(own.len(), axes.into_iter().map(Step::along)), &shape)
    }

    /// Exchanges two axes.
    #[track_caller]
    pub fn transpose(self, a: impl Axis, b: impl Axis) -> Self {
        let own = self.shape();
        let mut axes: Dims = (0..own.len()).collect();
        axes.swap(axis_of("transpose", a, &own), axis_of("transpose", b, &own));
        self.permute(&axes[..])
    }

    /// Exchanges the last two axes.
    #[track_caller]
    pub fn t(self) -> Self {
        self.transpose(-2, -1)
    }

    /// Takes `len` positions along `axis`, from `start`.
    #[track_caller]
    pub fn narrow(self, axis: impl Axis, start: usize, len: usize) -> Self {
        let (mut shape, end) = (self.shape().0, start.saturating_add(len));
        let axis = axis_of("narrow", axis, &shape);
        assert!(end <= shape[axis], "narrow: {start}..{end} is outside axis {axis} of {shape:?}");
        let mut view = Reindex::identity(shape.len());
        (view.start[axis], shape[axis]) = (start, len);
        self.view("narrow", view, &shape)
    }

    /// Joins values end to end along `axis`. Their other axes must agree.
    #[track_caller]
    pub fn concat(parts: &[Self], axis: impl Axis) -> Self {
        let first = parts.first().expect("concat: there is nothing to join");
        let (own, mut views) = (first.shape(), SmallVec::<Reindex, 4>::new());
        let (axis, mut shape) = (axis_of("concat", axis, &own), own.0.clone());
        shape[axis] = 0;
        for part in parts {
            let other = part.on(first.tape).shape();
            let fits =
                other.len() == own.len() && (0..own.len()).all(|i| i == axis || own[i] == other[i]);
            assert!(fits, "concat: the shapes {own:?} and {other:?} differ outside axis {axis}");
            let mut view = Reindex::identity(own.len());
            view.start[axis] = shape[axis];
            views.push(view);
            shape[axis] = shape[axis].saturating_add(other[axis]);
        }
        first.tape.assemble("concat", parts, &views, &shape)
    }
}
