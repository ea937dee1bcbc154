//! The numbers that a tape copies, because that is quicker than sharing so few.

use std::ops::Deref;

use tapegrad_kernels::Float;

use super::{Param, ParamId};

/// A list that keeps its numbers when it is cleared, so that a parameter which has not changed
/// since the last run need not be copied to the same place again.
#[derive(Clone)]
pub(crate) struct Pool<T> {
    numbers: Vec<T>,
    len: usize,
    /// The parameters of this run, and then the rest of the last run's.
    params: Vec<Held>,
    param_count: usize,
}

/// Where one version of a parameter lies.
#[derive(Clone, Copy)]
struct Held {
    id: ParamId,
    version: u64,
    start: u32,
    end: u32,
}

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self { numbers: Vec::new(), len: 0, params: Vec::new(), param_count: 0 }
    }
}

impl<T> Deref for Pool<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &self.numbers[..self.len]
    }
}

impl<T> Pool<T> {
    #[inline]
    pub fn clear(&mut self) {
        self.params.truncate(self.param_count);
        (self.len, self.param_count) = (0, 0);
    }

    /// Where the next numbers will start.
    #[inline]
    pub fn end(&self) -> u32 {
        u32::try_from(self.len).expect("a tape holds at most 2³² scalars and labels")
    }
}

impl<T: Float> Pool<T> {
    /// Adds `count` numbers, for the caller to fill in.
    #[inline(always)]
    pub fn add(&mut self, count: usize) -> &mut [T] {
        let added = self.len..self.len + count;
        if added.end > self.numbers.len() {
            self.grow(added.end);
        }
        self.len = added.end;
        &mut self.numbers[added]
    }

    #[cold]
    fn grow(&mut self, len: usize) {
        self.numbers.resize(len, T::zero());
    }

    /// Adds a parameter if its numbers are still there, and returns their start.
    #[inline(always)]
    pub fn add_again(&mut self, param: &Param<T>) -> Option<u32> {
        let Held { id, version, start, end } = *self.params.get(self.param_count)?;
        (id == param.id() && version == param.version && start as usize == self.len).then(|| {
            (self.len, self.param_count) = (end as usize, self.param_count + 1);
            start
        })
    }

    /// Adds the `values` of a parameter, and returns their start.
    #[inline(always)]
    pub fn add_param(&mut self, param: &Param<T>, values: &[T]) -> u32 {
        let start = self.end();
        self.add(values.len()).copy_from_slice(values);
        let held = Held { id: param.id(), version: param.version, start, end: self.end() };
        match self.params.get_mut(self.param_count) {
            Some(last) => *last = held,
            None => self.params.push(held),
        }
        self.param_count += 1;
        start
    }
}
