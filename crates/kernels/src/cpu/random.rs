//! Random numbers as a function of a key and a position, so that any thread can make any of them.

use super::Kernel;
use super::nest::Pointers;
use crate::program::{RANDOM_KEY_LEN, RANDOM_STEP, scramble};
use crate::simd::{Element, Routine, Vector};
use crate::threads;

pub(super) struct Random {
    pub len: usize,
}

impl<T: Element> Routine<T> for Random {
    /// The destination, its length and the generator's state.
    type Args = (*mut T, usize, u64);

    #[inline(always)]
    unsafe fn run<V: Vector<Element = T>>(&(to, len, mut state): &Self::Args) {
        // One bit fewer than the type holds leaves room for the half step that avoids 0 and 1.
        let bits = T::DIGITS - 1;
        let step = T::of(1.0 / (1_u64 << bits) as f64);
        // SAFETY: the caller vouches for `len` numbers that nothing else touches.
        for value in unsafe { std::slice::from_raw_parts_mut(to, len) } {
            state = state.wrapping_add(RANDOM_STEP);
            let drawn = scramble(state) >> (64 - bits);
            let drawn = if V::SINGLE { f64::from(drawn as i32) } else { drawn as i64 as f64 };
            *value = (T::of(drawn) + T::of(0.5)) * step;
        }
    }
}

impl<T: Element> Kernel<T> for Random {
    unsafe fn run(&self, &at: &Pointers<T>) {
        // SAFETY: a checked instruction has a whole key as its source.
        let key = unsafe { at.0[1].cast::<[T; RANDOM_KEY_LEN]>().read() };
        let state = key.iter().rev().fold(0, |state: u64, part| state << 16 | part.as_f64() as u64);
        threads::split(self.len, 16, 2 * self.len, |part| {
            let (at, state) =
                (at, state.wrapping_add((part.start as u64).wrapping_mul(RANDOM_STEP)));
            // SAFETY: the parts of the contiguous destination do not overlap.
            unsafe { <Self as Routine<T>>::entry()(&(at.0[0].add(part.start), part.len(), state)) }
        });
    }
}
