//! Tensors that a model owns and training changes.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};

use tapegrad_kernels::Float;

use crate::tensor::Tensor;

/// Tells one [`Param`] from every other in the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ParamId(u64);

impl ParamId {
    fn fresh() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// A tensor that a model owns: a weight, or a buffer such as a running mean.
///
/// Use `&param` wherever an op takes an operand. A parameter that is used twice gets the sum of
/// its gradients, which is how weights are tied. A clone is a new, independent parameter.
pub struct Param<T = f32> {
    id: ParamId,
    value: Tensor<T>,
    frozen: bool,
    buffer: bool,
}

impl<T: Float> Param<T> {
    /// A trainable parameter that starts at `value`.
    pub fn new(value: Tensor<T>) -> Self {
        Self { id: ParamId::fresh(), value: value.deep_clone(), frozen: false, buffer: false }
    }

    /// State that is saved with a model but never gets a gradient. See [`Tape::assign`](crate::Tape::assign).
    pub fn buffer(value: Tensor<T>) -> Self {
        Self { buffer: true, ..Self::new(value) }
    }

    /// Its identity, under which its gradient is returned.
    #[inline]
    pub fn id(&self) -> ParamId {
        self.id
    }

    /// Its current value.
    #[inline]
    pub fn value(&self) -> &Tensor<T> {
        &self.value
    }

    /// The length of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        self.value.shape()
    }

    /// Its elements to write to, row by row. What a tape has already recorded keeps the old ones.
    #[inline]
    pub fn values_mut(&mut self) -> &mut [T] {
        self.value.values_mut()
    }

    /// Replaces its value.
    ///
    /// # Panics
    /// If the shape differs.
    #[track_caller]
    pub fn set(&mut self, value: &Tensor<T>) {
        let (own, other) = (self.shape(), value.shape());
        assert!(own == other, "set: a parameter of shape {own:?} cannot take the shape {other:?}");
        self.values_mut().copy_from_slice(&value.values());
    }

    /// Whether training changes it by its gradient.
    #[inline]
    pub fn is_trainable(&self) -> bool {
        !self.frozen && !self.buffer
    }

    /// Whether it was made by [`Param::buffer`].
    #[inline]
    pub fn is_buffer(&self) -> bool {
        self.buffer
    }

    /// Keeps training from changing it, or lets it again. A buffer stays without a gradient.
    pub fn set_frozen(&mut self, frozen: bool) {
        self.frozen = frozen;
    }
}

impl<T: Clone> Clone for Param<T> {
    fn clone(&self) -> Self {
        Self { id: ParamId::fresh(), value: self.value.clone(), ..*self }
    }
}

impl<T: Float> fmt::Debug for Param<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.buffer {
            " buffer"
        } else if self.frozen {
            " frozen"
        } else {
            ""
        };
        write!(f, "Param<{}>{:?}{kind}", T::NAME, self.shape())
    }
}

/// A list of values by parameter. Most models have few, and then a scan beats a hash.
pub(crate) struct ByParam<V> {
    pub entries: Vec<(ParamId, V)>,
    /// The positions of the entries after the scanned ones.
    index: rustc_hash::FxHashMap<ParamId, usize>,
}

impl<V> Default for ByParam<V> {
    fn default() -> Self {
        Self { entries: Vec::new(), index: Default::default() }
    }
}

impl<V> ByParam<V> {
    const SCANNED: usize = 16;

    #[inline(always)]
    pub fn position(&self, id: ParamId) -> Option<usize> {
        let scanned = self.entries.iter().take(Self::SCANNED).position(|entry| entry.0 == id);
        if scanned.is_some() || self.index.is_empty() {
            scanned
        } else {
            self.index.get(&id).copied()
        }
    }

    #[inline(always)]
    pub fn get(&self, id: ParamId) -> Option<&V> {
        self.position(id).map(|position| &self.entries[position].1)
    }

    /// Adds an entry for a parameter that has none.
    #[inline(always)]
    pub fn push(&mut self, id: ParamId, value: V) {
        if self.entries.len() >= Self::SCANNED {
            self.index.insert(id, self.entries.len());
        }
        self.entries.push((id, value));
    }

    #[inline]
    pub fn clear(&mut self) {
        self.entries.clear();
        if !self.index.is_empty() {
            self.index.clear();
        }
    }
}
