//! Evaluates nodes one at a time, with no optimising pass, and remembers their values.

use std::collections::VecDeque;

use smallvec::SmallVec;
use tapegrad_kernels::math::Binary;
use tapegrad_kernels::{Callee, Float, Formula};

use super::bindings::Bindings;
use super::prepared;
use super::transient::Transient;
use crate::graph::{Ancestry, Graph, Id};
use crate::plan::lower::{Source, Work};
use crate::tensor::shape::{count, same};
use crate::tensor::{Layout, Tensor};

/// Where a node's value is kept. Scalars are kept bare, since a tape may hold millions.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Slot(u32);

impl Slot {
    const EMPTY: Self = Self(u32::MAX);
    /// Computed once, and let go of.
    const DROPPED: Self = Self(u32::MAX - 1);
}

#[derive(Default)]
pub(crate) struct Values<T> {
    /// Positions in `scalars` or `tensors`, according to the node's shape.
    slots: Vec<Slot>,
    scalars: Vec<T>,
    tensors: Vec<Held<T>>,
    /// The last run's results, whose memory this run takes over in the same order.
    spare: VecDeque<Box<Tensor<T>>>,
    pub transient: Transient,
}

struct Held<T> {
    /// Boxed, since it moves several times in each run.
    tensor: Box<Tensor<T>>,
    /// Whether it was computed, rather than bound or viewed.
    computed: bool,
}

impl<T> Held<T> {
    fn given(tensor: Tensor<T>) -> Self {
        Self { tensor: Box::new(tensor), computed: false }
    }
}

impl<T: Float> Values<T> {
    #[inline]
    pub fn clear(&mut self) {
        self.transient.clear();
        if !self.slots.is_empty() {
            self.slots.clear();
            self.scalars.clear();
            self.spare.clear();
            self.spare.extend(
                self.tensors.drain(..).filter(|held| held.computed).map(|held| held.tensor),
            );
        }
    }

    /// Computes whatever the `roots` need that is not known yet.
    pub fn evaluate(&mut self, graph: &Graph, bindings: &Bindings<T>, roots: &[Id]) {
        let len = roots.iter().max().map_or(0, |&last| last as usize + 1);
        self.slots.resize(len.max(self.slots.len()), Slot::EMPTY);
        let unknown = |id: &Id| matches!(self.slots[*id as usize], Slot::EMPTY | Slot::DROPPED);
        let needed = Ancestry::of(roots.iter().copied().filter(unknown), |id, parents| {
            graph.sources(id).iter().filter(|id| unknown(id)).for_each(|&id| parents.push(id));
        });
        let mut last_uses = self.transient.last_uses(graph, &needed.ids, roots);
        for id in needed.ids {
            let slot = if graph.is_scalar(id) {
                let value = self
                    .on_scalars(graph, bindings, id)
                    .unwrap_or_else(|| self.on_tensors(graph, bindings, id).tensor.item());
                self.scalars.push(value);
                self.scalars.len()
            } else {
                let held = self.on_tensors(graph, bindings, id);
                self.tensors.push(held);
                self.tensors.len()
            };
            self.slots[id as usize] = Slot(slot as u32 - 1);
            while let Some((_, used)) = last_uses.pop_if(|(reader, _)| *reader == id) {
                let slot = std::mem::replace(&mut self.slots[used as usize], Slot::DROPPED);
                self.tensors[slot.0 as usize] = Held::given(Tensor::zeros([0]));
            }
        }
    }

    pub fn was_computed(&self, id: Id) -> bool {
        self.slots.get(id as usize).is_some_and(|&slot| slot != Slot::EMPTY)
    }

    /// Gives an evaluated node another value, which later nodes will be computed from.
    pub fn replace(&mut self, graph: &Graph, id: Id, tensor: Tensor<T>) {
        let slot = self.slots[id as usize].0 as usize;
        if graph.is_scalar(id) {
            self.scalars[slot] = tensor.item();
        } else {
            self.tensors[slot] = Held::given(tensor);
        }
    }

    /// The value of an evaluated node.
    pub fn get(&self, graph: &Graph, id: Id) -> Tensor<T> {
        let slot = self.slots[id as usize].0 as usize;
        if graph.is_scalar(id) {
            Tensor::scalar(self.scalars[slot])
        } else {
            Tensor::clone(&self.tensors[slot].tensor)
        }
    }

    /// The value of a scalar node that needs no instruction.
    #[inline]
    fn on_scalars(&self, graph: &Graph, bindings: &Bindings<T>, id: Id) -> Option<T> {
        let sources = graph.sources(id);
        let input = |number: usize| self.scalars[self.slots[sources[number] as usize].0 as usize];
        Some(match Work::of(graph, id) {
            Work::Source(Source::Pooled(start) | Source::PooledParam(start)) => {
                bindings.pool[start as usize]
            }
            Work::Source(Source::Constant(bits)) => T::of(f64::from_bits(bits)),
            Work::Alias => input(0),
            Work::Map(Formula::Unary(function)) => T::backend().unary(function, input(0)),
            // The commonest ops cost less than the call to a kernel, and round the same.
            Work::Map(Formula::Binary(function)) => match (function, input(0), input(1)) {
                (Binary::Add, a, b) => a + b,
                (Binary::MulOrZero, a, b) if a.is_zero() || b.is_zero() => T::zero(),
                (Binary::Mul | Binary::MulOrZero, a, b) => a * b,
                (_, a, b) => T::backend().binary(function, a, b),
            },
            Work::Map(Formula::Chain(function)) => {
                T::backend().chain(function, [0, 1, 2].map(input))
            }
            _ => return None,
        })
    }

    #[inline(never)]
    fn on_tensors(&mut self, graph: &Graph, bindings: &Bindings<T>, id: Id) -> Held<T> {
        let (work, shape, sources) = (Work::of(graph, id), graph.shape(id), graph.sources(id));
        match work {
            Work::Source(Source::Input(slot) | Source::Param(slot)) => {
                let bound = &bindings.tensors[slot as usize];
                return Held::given(Tensor::new(
                    bound.data.clone(),
                    Layout { offset: bound.offset, ..Layout::dense(shape) },
                ));
            }
            Work::Source(Source::Pooled(start) | Source::PooledParam(start)) => {
                let (mut tensor, values) = (self.room_for(shape), &bindings.pool[start as usize..]);
                tensor.values_mut().copy_from_slice(&values[..count(shape)]);
                return Held { tensor, computed: true };
            }
            Work::Source(Source::Constant(bits)) => {
                return Held::given(Tensor::scalar(T::of(f64::from_bits(bits))));
            }
            Work::Source(Source::Iota) => {
                return Held::given(Tensor::from_fn(shape, |i| T::of(i as f64)));
            }
            Work::Alias | Work::Reshape | Work::View(_) => {
                let input = self.get(graph, sources[0]);
                if let Some(layout) = work.as_view(&input.layout, shape) {
                    return Held::given(Tensor::new(input.data, layout));
                }
            }
            _ => {}
        }

        let mut tensor = if shape.is_empty() {
            Box::new(Tensor::scalar(T::zero()))
        } else {
            self.room_for(shape)
        };
        if let Work::Call(function) = work {
            let inputs: SmallVec<_, 3> =
                sources.iter().map(|&input| self.get(graph, input)).collect();
            let inputs: SmallVec<_, 3> = inputs.iter().map(Tensor::values).collect();
            bindings.call(
                function,
                &inputs.iter().map(|input| &**input).collect::<SmallVec<_, 3>>(),
                tensor.values_mut(),
            );
            return Held { tensor, computed: true };
        }
        let scalar = Layout::default();
        let (mut slices, mut layouts) = (SmallVec::<&[T], 3>::new(), SmallVec::<_, 3>::new());

        for &input in sources {
            let slot = self.slots[input as usize].0 as usize;
            if graph.is_scalar(input) {
                slices.push(&self.scalars[slot..=slot]);
                layouts.push(&scalar);
            } else {
                let Tensor { data, layout, .. } = &*self.tensors[slot].tensor;
                slices.push(data.get(layout.offset..).unwrap_or_default());
                layouts.push(layout);
            }
        }
        prepared::run(work, shape, &layouts, tensor.values_mut(), &slices);
        Held { tensor, computed: true }
    }

    /// A tensor to overwrite. Fresh memory would have to be cleared and paged in.
    fn room_for(&mut self, shape: &[usize]) -> Box<Tensor<T>> {
        let spare = self
            .spare
            .pop_front()
            .filter(|spare| same(spare.shape(), shape) && spare.data.is_unique());
        spare.unwrap_or_else(|| Box::new(Tensor::zeros(shape)))
    }
}
