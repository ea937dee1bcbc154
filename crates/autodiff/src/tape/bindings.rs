//! The numbers and functions that the leaves of a graph stand for in one run.

use std::sync::Arc;

use super::External;
use super::param::{ByParam, ParamId};
use super::pool::Pool;
use super::shard::Sharing;
use crate::graph::Id;
use crate::tensor::{Shape, Storage};

/// The numbers of a bound tensor: they start at `offset`.
#[derive(Clone)]
pub(crate) struct Bound<T> {
    pub data: Storage<T>,
    pub offset: usize,
}

impl<T> Bound<T> {
    #[inline]
    pub fn values(&self) -> &[T] {
        self.data.get(self.offset..).unwrap_or_default()
    }

    /// The same to write to, after a copy if they are shared.
    pub fn values_mut(&mut self) -> &mut [T]
    where
        T: Clone,
    {
        &mut Storage::make_mut(&mut self.data)[self.offset..]
    }
}

/// The latest leaf of a parameter.
#[derive(Clone, Copy)]
pub(crate) struct ParamLeaf {
    pub node: Id,
    /// How often the parameter had been written to.
    pub version: u64,
    pub trainable: bool,
}

pub(crate) struct Bindings<T> {
    pub tensors: Vec<Bound<T>>,
    pub pool: Pool<T>,
    /// Each with the shapes of its inputs.
    pub externals: Vec<(Arc<dyn External<T>>, Vec<Shape>)>,
    pub params: ByParam<ParamLeaf>,
    /// The leaves of parameters that have been updated since.
    pub superseded: Vec<(ParamId, Id)>,
    /// What [`Tape::assign`](super::Tape::assign) has asked for.
    pub assigned: ByParam<Id>,
    /// What [`Tape::output`](super::Tape::output) has asked for.
    pub outputs: Vec<Id>,
    /// Set while other processes share the batch.
    pub sharing: Option<Box<Sharing>>,
}

impl<T> Default for Bindings<T> {
    fn default() -> Self {
        Self {
            tensors: Vec::new(),
            pool: Pool::default(),
            externals: Vec::new(),
            params: ByParam::default(),
            superseded: Vec::new(),
            assigned: ByParam::default(),
            outputs: Vec::new(),
            sharing: None,
        }
    }
}

impl<T> Bindings<T> {
    /// The outputs, then the values assigned to buffers.
    #[inline]
    pub fn requested(&self) -> impl Iterator<Item = Id> {
        self.outputs.iter().copied().chain(self.assigned.entries.iter().map(|entry| entry.1))
    }

    /// The trainable parameters, each with its latest leaf.
    #[inline]
    pub fn trained(&self) -> impl Iterator<Item = (ParamId, Id)> {
        let trainable = self.params.entries.iter().filter(|entry| entry.1.trainable);
        trainable.map(|&(param, leaf)| (param, leaf.node))
    }

    /// The leaves that hold a parameter's earlier values.
    pub fn former_leaves(&self, param: ParamId) -> impl Iterator<Item = Id> {
        self.superseded.iter().filter(move |entry| entry.0 == param).map(|entry| entry.1)
    }

    /// Lets go of the tensors, so that their owners can write to them without a copy.
    #[inline]
    pub fn clear(&mut self) {
        self.tensors.clear();
        self.pool.clear();
        self.externals.clear();
        self.params.clear();
        self.superseded.clear();
        self.assigned.clear();
        self.outputs.clear();
        self.sharing = None;
    }
}

impl<T> tapegrad_kernels::Callee<T> for Bindings<T> {
    fn call(&self, function: u32, inputs: &[&[T]], output: &mut [T]) {
        let (external, shapes) = &self.externals[function as usize];
        external.compute(inputs, shapes, output);
    }
}
