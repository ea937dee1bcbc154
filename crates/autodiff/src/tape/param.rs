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
    /// How often it has been written to.
    pub(crate) version: u64,
    frozen: bool,
    buffer: bool,
}

impl<T: Float> Param<T> {
    /// A trainable parameter that starts at `value`.
    pub fn new(value: Tensor<T>) -> Self {
        Self {
            id: ParamId::fresh(),
            value: value.deep_clone(),
            version: 0,
            frozen: false,
            buffer: false,
        }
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
        self.version += 1;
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
    /// A bit for each identity, by its low bits. A clear one saves a search.
    seen: u64,
    /// Their positions, once there are too many to scan.
    index: rustc_hash::FxHashMap<ParamId, usize>,
}

impl<V> Default for ByParam<V> {
    fn default() -> Self {
        Self { entries: Vec::new(), seen: 0, index: Default::default() }
    }
}

impl<V> ByParam<V> {
    const SCANNED: usize = 24;

    #[inline(always)]
    pub fn position(&self, id: ParamId) -> Option<usize> {
        match self.entries.len() > Self::SCANNED {
            true => self.index.get(&id).copied(),
            false => self.entries.iter().position(|entry| entry.0 == id),
        }
    }

    /// Whether a parameter may have an entry. It is quick, and mostly right when it has none.
    #[inline(always)]
    pub fn may_have(&self, id: ParamId) -> bool {
        self.seen >> (id.0 % 64) & 1 == 1
    }

    #[inline(always)]
    pub fn get(&self, id: ParamId) -> Option<&V> {
        self.position(id).map(|position| &self.entries[position].1)
    }

    /// Adds an entry for a parameter that has none.
    #[inline(always)]
    pub fn push(&mut self, id: ParamId, value: V) {
        self.entries.push((id, value));
        self.seen |= 1 << (id.0 % 64);
        if self.entries.len() > Self::SCANNED {
            self.extend_index();
        }
    }

    #[cold]
    fn extend_index(&mut self) {
        let missing = self.entries.iter().enumerate().skip(self.index.len());
        self.index.extend(missing.map(|(position, entry)| (entry.0, position)));
    }

    #[inline]
    pub fn clear(&mut self) {
        if self.entries.len() > Self::SCANNED {
            self.index.clear();
        }
        self.entries.clear();
        self.seen = 0;
    }
}
