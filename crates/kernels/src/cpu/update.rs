//! Optimizer steps, and the check that guards them.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::simd::{Element, Entry, Routine, Vector, flushed};
use crate::threads;
use crate::update::{Rule, Update};

/// A run of weights, their gradients and up to two moments of each.
struct Run<T> {
    at: [*mut T; 4],
    len: usize,
    update: *const Update,
}

/// Goes over the first `$count` operands of a run a vector at a time. The body changes them
/// in place, and all but the gradient are written back.
macro_rules! for_vectors {
    ($run:expr, $count:literal, |$values:ident| $body:block) => {{
        let mut $values = [V::splat(T::zero()); $count];
        let (at, len, mut start) = ($run.at, $run.len, 0);
        while start + V::LANES <= len {
            for i in 0..$count {
                $values[i] = V::load(at[i].add(start));
            }
            $body
            for i in (0..$count).filter(|&i| i != 1) {
                $values[i].store(at[i].add(start));
            }
            start += V::LANES;
        }
        if start < len {
            for i in 0..$count {
                $values[i] = V::load_first(at[i].add(start), len - start);
            }
            $body
            for i in (0..$count).filter(|&i| i != 1) {
                $values[i].store_first(at[i].add(start), len - start);
            }
        }
    }};
}

struct Step;

impl<T: Element> Routine<T> for Step {
    type Args = Run<T>;

    #[inline(always)]
    unsafe fn run<V: Vector<Element = T>>(run: &Run<T>) {
        // SAFETY: the caller vouches for `len` numbers of each operand that the rule has.
        unsafe {
            let Update { rule, rate, gradient_scale, l2, decoupled_decay } = *run.update;
            let any = V::splat(T::zero());
            let (scale, l2) = (any.constant(gradient_scale), any.constant(l2));
            let (down, kept) = (any.constant(-rate), any.constant(1.0 - rate * decoupled_decay));
            match rule {
                Rule::Sgd => for_vectors!(run, 2, |values| {
                    let [w, g] = values;
                    values[0] = w.mul_add(l2, g * scale).mul_add(down, w * kept);
                }),
                Rule::Momentum { momentum, nesterov } => {
                    let momentum = any.constant(momentum);
                    for_vectors!(run, 3, |values| {
                        let [w, g, v] = values;
                        let g = w.mul_add(l2, g * scale);
                        let v = flushed(v.mul_add(momentum, g));
                        let direction = if nesterov { v.mul_add(momentum, g) } else { v };
                        values = [direction.mul_add(down, w * kept), g, v];
                    });
                }
                Rule::RootMeanSquare { keep, gain, epsilon } => {
                    let (keep, gain, epsilon) =
                        (any.constant(keep), any.constant(gain), any.constant(epsilon));
                    for_vectors!(run, 3, |values| {
                        let [w, g, s] = values;
                        let g = w.mul_add(l2, g * scale);
                        let s = flushed(s.mul_add(keep, gain * g * g));
                        values = [(g / (s.sqrt() + epsilon)).mul_add(down, w * kept), g, s];
                    });
                }
                Rule::Adam { betas: [beta1, beta2], beta_powers, epsilon } => {
                    // Both corrections for the moments' bias move out of the loop.
                    let root = (1.0 - beta_powers[1]).sqrt();
                    let down = any.constant(-rate * root / (1.0 - beta_powers[0]));
                    let epsilon = any.constant(epsilon * root);
                    let (keep1, gain1) = (any.constant(beta1), any.constant(1.0 - beta1));
                    let (keep2, gain2) = (any.constant(beta2), any.constant(1.0 - beta2));
                    for_vectors!(run, 4, |values| {
                        let [w, g, m, v] = values;
                        let g = w.mul_add(l2, g * scale);
                        let m = flushed(m.mul_add(keep1, gain1 * g));
                        let v = flushed(v.mul_add(keep2, gain2 * g * g));
                        values = [(m / (v.sqrt() + epsilon)).mul_add(down, w * kept), g, m, v];
                    });
                }
            }
        }
    }
}

/// Steps runs of one parameter's weights, which it holds along with their state.
pub(super) struct Stepper<'a, T> {
    update: &'a Update,
    entry: Entry<Run<T>>,
    weights: *mut T,
    state: *mut T,
    len: usize,
}

// SAFETY: it stands for two exclusive borrows, and `step` has its callers keep threads apart.
unsafe impl<T> Sync for Stepper<'_, T> {}

impl<'a, T: Element> Stepper<'a, T> {
    #[inline(always)]
    pub fn new(update: &'a Update, weights: &'a mut [T], state: &'a mut [T]) -> Self {
        let len = weights.len();
        assert!(
            state.len() == update.rule.moments() * len,
            "{len} weights cannot take {} numbers of state",
            state.len()
        );
        let (weights, state) = (weights.as_mut_ptr(), state.as_mut_ptr());

        Self { update, entry: <Step as Routine<T>>::entry(), weights, state, len }
    }

    pub fn weights(&self) -> *mut T {
        self.weights
    }

    pub fn cycles(&self) -> usize {
        self.len * size_of::<T>() * (1 + 2 * self.update.rule.moments()) / 16
    }

    /// # Safety
    /// `gradient` has `len` numbers, and the weights from `first` on are there and are this thread's.
    #[inline(always)]
    pub unsafe fn step(&self, first: usize, gradient: *const T, len: usize) {
        let (weights, moments) = (self.weights.wrapping_add(first), self.state.wrapping_add(first));
        let at = [weights, gradient.cast_mut(), moments, moments.wrapping_add(self.len)];
        // SAFETY: passed on from the caller. The gradient is only read.
        unsafe { (self.entry)(&Run { at, len, update: self.update }) }
    }
}

#[inline(always)]
pub(super) fn apply<T: Element>(
    update: &Update,
    weights: &mut [T],
    gradient: &[T],
    state: &mut [T],
) {
    let len = weights.len();
    assert!(gradient.len() == len, "{len} weights cannot take {} gradients", gradient.len());
    let stepper = Stepper::new(update, weights, state);
    // SAFETY: the lengths were checked, and the parts are disjoint.
    threads::split(len, 16, stepper.cycles(), |part| unsafe {
        stepper.step(part.start, gradient.as_ptr().add(part.start), part.len());
    });
}

struct FindNotFinite;

impl<T: Element> Routine<T> for FindNotFinite {
    type Args = (*const [T], T, *const AtomicBool);

    #[inline(always)]
    unsafe fn run<V: Vector<Element = T>>(&(values, scale, found): &Self::Args) {
        // SAFETY: the caller vouches for both pointers, and each load is from a chunk of `values`.
        unsafe {
            // Zero times anything is zero, unless that is NaN or infinite.
            let (zero, scale) = (V::splat(T::zero()), V::splat(scale));
            let (mut sums, chunks) = ([zero; 8], (*values).chunks_exact(8 * V::LANES));
            let mut sum = zero;
            for chunk in chunks.remainder().chunks(V::LANES) {
                sum = (V::load_first(chunk.as_ptr(), chunk.len()) * scale).mul_add(zero, sum);
            }
            if chunks.len() > 0 {
                for chunk in chunks {
                    for (i, sum) in sums.iter_mut().enumerate() {
                        *sum =
                            (V::load(chunk.as_ptr().add(i * V::LANES)) * scale).mul_add(zero, *sum);
                    }
                }
                for part in sums {
                    sum = sum + part;
                }
            }
            if V::any(sum.is_nan()) {
                (*found).store(true, Ordering::Relaxed);
            }
        }
    }
}

pub(super) fn all_finite<T: Element>(values: &[T], scale: T) -> bool {
    let (found, entry) = (AtomicBool::new(false), <FindNotFinite as Routine<T>>::entry());
    // SAFETY: both pointers come from live references.
    let scan = |part| unsafe { entry(&(&raw const values[part], scale, &raw const found)) };
    threads::split(values.len(), 16, size_of_val(values) / 12, scan);
    !found.into_inner()
}
