//! Results that are only a part of an input, and so need no copy.

use tapegrad_kernels::Float;

use crate::graph::{Graph, Id, Op};
use crate::plan::lower::Work;
use crate::tape::Bindings;
use crate::tensor::{Layout, Tensor};

/// Below this, a copy is quicker than sharing.
const LEAST_LEN: usize = 4096;

pub(crate) struct Borrowed {
    /// Its place among the results.
    pub position: usize,
    slot: usize,
    layout: Layout,
}

impl Borrowed {
    /// Finds those of `nodes` that are a dense part of an input.
    pub fn among(graph: &Graph, nodes: &[Id]) -> Vec<Self> {
        let borrowed = |(position, &id): (usize, &Id)| {
            let is_view =
                |id: Id| matches!(Work::of(graph, id), Work::Alias | Work::Reshape | Work::View(_));
            let source = |&id: &Id| is_view(id).then(|| graph.sources(id)[0]);
            let mut views: Vec<Id> = std::iter::successors(Some(id), source).collect();
            let root = views.pop()?;
            let Op::Input(slot) = graph.op(root) else { return None };
            let look =
                |layout, &view: &Id| Work::of(graph, view).as_view(&layout, graph.shape(view));
            let layout = views.iter().rev().try_fold(Layout::dense(graph.shape(root)), look)?;
            let is_worth_it = layout.is_dense() && layout.len() >= LEAST_LEN;
            is_worth_it.then_some(Self { position, slot: slot as usize, layout })
        };
        nodes.iter().enumerate().filter_map(borrowed).collect()
    }

    pub fn tensor<T: Float>(&self, bindings: &Bindings<T>) -> Tensor<T> {
        let bound = &bindings.tensors[self.slot];
        let offset = bound.offset + self.layout.offset;
        Tensor::new(bound.data.clone(), Layout { offset, ..self.layout.clone() })
    }

    /// The items whose places are not among `borrowed`.
    #[inline]
    pub fn others<I>(borrowed: &[Self], items: impl Iterator<Item = I>) -> impl Iterator<Item = I> {
        let mut skipped = borrowed.iter().map(|it| it.position).peekable();
        let kept = items.enumerate().filter(move |item| skipped.next_if_eq(&item.0).is_none());
        kept.map(|item| item.1)
    }
}
