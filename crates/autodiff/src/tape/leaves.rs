//! The ways that numbers get onto a tape.

use std::panic::Location;

use tapegrad_kernels::{Dims, Float, RANDOM_KEY_LEN, random_key};

use super::{Bindings, Bound, Param, ParamLeaf, Tape, Var};
use crate::graph::{AxisSet, Node, Op, Reindex, ShapeOf, Step};
use crate::tensor::Tensor;
use crate::tensor::shape::{Key, checked_count, count, or_refuse};

/// Up to this many numbers are quicker to copy than to share.
const COPIED: usize = 256;
/// The same for a parameter that seldom changes, and so is seldom copied.
const COPIED_ONCE: usize = 4 * COPIED;

impl<T: Float> Tape<T> {
    /// A variable with no axes.
    #[track_caller]
    #[inline]
    pub fn scalar(&self, value: T) -> Var<'_, T> {
        self.pooled([value], &[])
    }

    /// A variable that holds `tensor`. Only a tiny one is copied.
    #[track_caller]
    #[inline]
    pub fn input(&self, tensor: &Tensor<T>) -> Var<'_, T> {
        let Some(values) = tensor.as_slice() else { return self.strided(tensor) };
        let bindings = &mut *self.bindings.borrow_mut();
        if values.len() > COPIED {
            return self.leaf_of(Op::Input(bindings.share(tensor)), tensor);
        }
        let start = bindings.pool.end();
        bindings.pool.add(values.len()).copy_from_slice(values);
        self.leaf_of(Op::Pooled(start), tensor)
    }

    #[track_caller]
    #[inline(never)]
    fn strided(&self, tensor: &Tensor<T>) -> Var<'_, T> {
        let op = Op::Input(self.bindings.borrow_mut().share(tensor));
        let memory = self.shaped_leaf(op, &[tensor.layout.span()]);
        let steps =
            tensor.layout.strides.iter().map(|&by| {
                if by == 0 { Step::STAY } else { Step { source: AxisSet::only(0), by } }
            });
        memory.view("input", Reindex::new(1, steps), tensor.shape())
    }

    /// The variable for a parameter's current value. Ops call this on a `&Param`.
    #[track_caller]
    #[inline]
    pub fn param(&self, param: &Param<T>) -> Var<'_, T> {
        let bindings = &mut *self.bindings.borrow_mut();
        if bindings.params.may_have(param.id())
            && let Some(var) = self.param_again(bindings, param)
        {
            return var;
        }
        let leaf = self.param_leaf(bindings, param);
        bindings.params.push(param.id(), leaf);
        self.var(leaf.node)
    }

    /// The variable for a parameter, if it has been used before.
    #[track_caller]
    #[inline(never)]
    fn param_again(&self, bindings: &mut Bindings<T>, param: &Param<T>) -> Option<Var<'_, T>> {
        let position = bindings.params.position(param.id())?;
        let mut leaf = bindings.params.entries[position].1;
        if leaf.version != param.version {
            bindings.superseded.push((param.id(), leaf.node));
            leaf = self.param_leaf(bindings, param);
            bindings.params.entries[position].1 = leaf;
        }
        Some(self.var(leaf.node))
    }

    #[track_caller]
    #[inline(always)]
    fn param_leaf(&self, bindings: &mut Bindings<T>, param: &Param<T>) -> ParamLeaf {
        let (tensor, copied) = (param.value(), if self.is_steady { COPIED_ONCE } else { COPIED });
        let pooled = bindings.pool.add_again(param).or_else(|| {
            let few = tensor.as_slice().filter(|values| values.len() <= copied)?;
            Some(bindings.pool.add_param(param, few))
        });
        let var = match pooled {
            Some(start) => self.leaf_of(Op::PooledParam(start), tensor),
            None => self.leaf_of(Op::Param(bindings.share(tensor)), tensor),
        };
        ParamLeaf { node: var.id, version: param.version, trainable: param.is_trainable() }
    }

    /// A variable that holds positions, such as class labels or tokens, row by row.
    ///
    /// # Panics
    /// If one is too large for `T` to hold exactly: 2²⁴ is the limit in `f32`.
    #[track_caller]
    pub fn indices(&self, indices: &[usize], shape: impl AsRef<[usize]>) -> Var<'_, T> {
        self.indices_below("indices", indices, shape.as_ref(), usize::MAX)
    }

    /// A variable that is one where `mask` is true and zero elsewhere, row by row.
    #[track_caller]
    pub fn mask(&self, mask: &[bool], shape: impl AsRef<[usize]>) -> Var<'_, T> {
        check_fills("mask", mask.len(), shape.as_ref());
        self.pooled(mask.iter().map(|&set| if set { T::one() } else { T::zero() }), shape.as_ref())
    }

    /// `0, 1, …, len - 1`.
    #[track_caller]
    pub fn arange(&self, len: usize) -> Var<'_, T> {
        assert!(len as u64 <= 1 << T::DIGITS, "arange: {} cannot count to {len} exactly", T::NAME);
        self.declare("arange", Op::Iota, &[], &[], &[len])
    }

    /// A variable with `value` everywhere.
    #[track_caller]
    pub fn full(&self, shape: impl AsRef<[usize]>, value: f64) -> Var<'_, T> {
        self.scalar(T::of(value)).broadcast_to(shape)
    }

    /// A variable of zeros.
    #[track_caller]
    pub fn zeros(&self, shape: impl AsRef<[usize]>) -> Var<'_, T> {
        self.constant(0.0).broadcast_to(shape)
    }

    /// A variable of ones.
    #[track_caller]
    pub fn ones(&self, shape: impl AsRef<[usize]>) -> Var<'_, T> {
        self.constant(1.0).broadcast_to(shape)
    }

    /// New random numbers, uniform between 0 and 1 and never equal to either. If the
    /// first axis has the rows of a [shard](Tape::shard), each gets what it would in the whole batch.
    #[track_caller]
    pub fn rand(&self, shape: impl AsRef<[usize]>) -> Var<'_, T> {
        let (seed, drawn) = self.random.get();
        self.random.set((seed, drawn + 1));
        let skip = self.numbers_before_shard(or_refuse("rand", checked_count(shape.as_ref())));
        let key = self.pooled(random_key::<T>(seed, drawn, skip), &[RANDOM_KEY_LEN]);
        self.declare("rand", Op::Random, &[key.id], &[], shape.as_ref())
    }

    /// Makes the random numbers from here on a function of `seed`. A new tape's seed is 0.
    #[inline]
    pub fn reseed(&self, seed: u64) {
        self.random.set((seed, 0));
    }

    /// A number that is the same in every replay, as those in formulas and rules are. One that a
    /// user supplies belongs in [`Tape::scalar`], or each new value would need a new plan.
    #[track_caller]
    #[inline]
    pub(crate) fn constant(&self, value: f64) -> Var<'_, T> {
        self.var(0).derive("constant", Node::constant(value), |_| Ok(ShapeOf::New(Dims::new())))
    }

    /// Positions that must all be below `bound`.
    #[track_caller]
    pub(crate) fn indices_below(
        &self,
        name: &str,
        indices: &[usize],
        shape: &[usize],
        bound: usize,
    ) -> Var<'_, T> {
        check_fills(name, indices.len(), shape);
        let mut largest = 0;
        let var = self.pooled_with(shape, |room| largest = T::backend().positions(indices, room));
        assert!(
            largest < bound || indices.is_empty(),
            "{name}: index {largest} is not below the bound {bound}"
        );
        assert!(
            largest as u64 <= 1 << T::DIGITS,
            "{name}: {} cannot hold the index {largest} exactly",
            T::NAME
        );
        var
    }

    #[track_caller]
    #[inline]
    fn pooled(&self, values: impl IntoIterator<Item = T>, shape: &[usize]) -> Var<'_, T> {
        self.pooled_with(shape, |room| {
            room.iter_mut().zip(values).for_each(|(to, value)| *to = value)
        })
    }

    /// A variable of the numbers that `fill` writes to the pool.
    #[track_caller]
    #[inline]
    fn pooled_with(&self, shape: &[usize], fill: impl FnOnce(&mut [T])) -> Var<'_, T> {
        let start = self.bindings.borrow().pool.end();
        fill(self.bindings.borrow_mut().pool.add(count(shape)));
        self.shaped_leaf(Op::Pooled(start), shape)
    }

    #[track_caller]
    #[inline(always)]
    fn leaf_of(&self, op: Op, tensor: &Tensor<T>) -> Var<'_, T> {
        self.leaf(op, tensor.key, &tensor.layout.shape)
    }

    #[track_caller]
    #[inline]
    fn shaped_leaf(&self, op: Op, shape: &[usize]) -> Var<'_, T> {
        self.leaf(op, Key::of(shape), &Dims::from(shape))
    }

    #[track_caller]
    #[inline(always)]
    fn leaf(&self, op: Op, key: Key, shape: &Dims) -> Var<'_, T> {
        let recorded = self.recorder.borrow_mut().leaf(op, key, shape, Location::caller());
        self.var(or_refuse("input", recorded))
    }
}

impl<T: Float> Bindings<T> {
    #[inline]
    fn share(&mut self, tensor: &Tensor<T>) -> u32 {
        self.tensors.push(Bound { data: tensor.data.clone(), offset: tensor.layout.offset });
        self.tensors.len() as u32 - 1
    }
}

#[track_caller]
fn check_fills(name: &str, len: usize, shape: &[usize]) {
    assert!(
        or_refuse(name, checked_count(shape)) == len,
        "{name}: {len} values cannot fill the shape {shape:?}"
    );
}
