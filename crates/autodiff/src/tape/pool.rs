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
    /// The start, identity and version of each parameter: of this run, and then of the last.
    params: Vec<(usize, ParamId, u64)>,
    param_count: usize,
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

    /// Adds the `values` of a parameter.
    #[inline(always)]
    pub fn add_param(&mut self, param: &Param<T>, values: &[T]) {
        let entry = (self.len, param.id(), param.version);
        self.param_count += 1;
        match self.params.get_mut(self.param_count - 1) {
            Some(last) if *last == entry => return self.len += values.len(),
            Some(last) => *last = entry,
            None => self.params.push(entry),
        }
        self.add(values.len()).copy_from_slice(values);
    }
}
