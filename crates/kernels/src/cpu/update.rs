//! Optimizer steps, and the check that guards them.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::simd::{Element, Routine, Vector, flushed};
use crate::threads;
use crate::update::{Rule, Update};

/// A run of weights and up to two moments of each.
struct Run<T, G> {
    at: [*mut T; 3],
    gradient: G,
    len: usize,
    update: *const Update,
}

/// Gives the gradient of a run, one vector after another.
pub(super) trait Source<T>: Copy {
    /// # Safety
    /// The run has `count ≤ LANES` more weights.
    unsafe fn next<V: Vector<Element = T>>(&mut self, count: Option<usize>) -> V;
}

impl<T> Source<T> for *const T {
    #[inline(always)]
    unsafe fn next<V: Vector<Element = T>>(&mut self, count: Option<usize>) -> V {
        let from = std::mem::replace(self, self.wrapping_add(V::LANES));
        // SAFETY: each weight of the run has its gradient here.
        unsafe {
            match count {
                None => V::load(from),
                Some(count) => V::load_first(from, count),
            }
        }
    }
}

/// Goes over a run a vector at a time. The body takes the gradient, and changes the weights and
/// their moments, `$count` in all, in place.
macro_rules! for_vectors {
    ($run:expr, $count:literal, |$values:ident, $g:ident| $body:block) => {{
        let mut $values = [V::splat(T::zero()); $count];
        let (at, len, mut gradient, mut start) = ($run.at, $run.len, $run.gradient, 0);
        while start + V::LANES <= len {
            let $g = gradient.next::<V>(None);
            for i in 0..$count {
                $values[i] = V::load(at[i].add(start));
            }
            $body
            for i in 0..$count {
                $values[i].store(at[i].add(start));
            }
            start += V::LANES;
        }
        if start < len {
            let $g = gradient.next::<V>(Some(len - start));
            for i in 0..$count {
                $values[i] = V::load_first(at[i].add(start), len - start);
            }
            $body
            for i in 0..$count {
                $values[i].store_first(at[i].add(start), len - start);
            }
        }
    }};
}

struct Step<G>(PhantomData<G>);

impl<T: Element, G: Source<T>> Routine<T> for Step<G> {
    type Args = Run<T, G>;

    #[inline(always)]
    unsafe fn run<V: Vector<Element = T>>(run: &Run<T, G>) {
        // SAFETY: the caller vouches for `len` numbers of each operand that the rule has.
        unsafe {
            let Update { rule, rate, gradient_scale, l2, decoupled_decay } = *run.update;
            let any = V::splat(T::zero());
            let (scale, l2) = (any.constant(gradient_scale), any.constant(l2));
            let (down, kept) = (any.constant(-rate), any.constant(1.0 - rate * decoupled_decay));
            match rule {
                Rule::Sgd => for_vectors!(run, 1, |values, g| {
                    let [w] = values;
                    values[0] = w.mul_add(l2, g * scale).mul_add(down, w * kept);
                }),
                Rule::Momentum { momentum, nesterov } => {
                    let momentum = any.constant(momentum);
                    for_vectors!(run, 2, |values, g| {
                        let [w, v] = values;
                        let g = w.mul_add(l2, g * scale);
                        let v = flushed(v.mul_add(momentum, g));
                        let direction = if nesterov { v.mul_add(momentum, g) } else { v };
                        values = [direction.mul_add(down, w * kept), v];
                    });
                }
                Rule::RootMeanSquare { keep, gain, epsilon } => {
                    let (keep, gain, epsilon) =
                        (any.constant(keep), any.constant(gain), any.constant(epsilon));
                    for_vectors!(run, 2, |values, g| {
                        let [w, s] = values;
                        let g = w.mul_add(l2, g * scale);
                        let s = flushed(s.mul_add(keep, gain * g * g));
                        values = [(g / (s.sqrt() + epsilon)).mul_add(down, w * kept), s];
                    });
                }
                Rule::Adam { betas: [beta1, beta2], beta_powers, epsilon } => {
                    // Both corrections for the moments' bias move out of the loop.
                    let root = (1.0 - beta_powers[1]).sqrt();
                    let down = any.constant(-rate * root / (1.0 - beta_powers[0]));
                    let epsilon = any.constant(epsilon * root);
                    let (keep1, keep2) = (any.constant(beta1), any.constant(beta2));
                    let (gain1, gain2) = (any.constant(1.0 - beta1), any.constant(1.0 - beta2));
                    // This keeps the squares from going subnormal, at no cost.
                    let least = V::splat(T::min_positive_value());
                    macro_rules! adam {
                        (|$w:ident, $g:ident| $gradient:expr, $kept:expr) => {{
                            for_vectors!(run, 3, |values, $g| {
                                let [$w, m, v] = values;
                                let g = $gradient;
                                let m = flushed(m.mul_add(keep1, gain1 * g));
                                let v = v.mul_add(keep2, (gain2 * g).mul_add(g, least));
                                values = [(m / (v.sqrt() + epsilon)).mul_add(down, $kept), m, v];
                            })
                        }};
                    }
                    // The multipliers are nearly as busy as the divider, so each one saved counts.
                    if gradient_scale == 1.0 && !(*run.update).decays() {
                        adam!(|w, g| g, w);
                    } else {
                        adam!(|w, g| w.mul_add(l2, g * scale), w * kept);
                    }
                }
            }
        }
    }
}

/// Steps runs of one parameter's weights, which it holds along with their state.
pub(super) struct Stepper<'a, T> {
    update: &'a Update,

    /// The weights and their moments.
    at: [*mut T; 3],
}

// SAFETY: it stands for exclusive borrows, and `step` has its callers keep threads apart.
unsafe impl<T> Sync for Stepper<'_, T> {}

impl<'a, T: Element> Stepper<'a, T> {
    #[inline(always)]
    pub fn new(update: &'a Update, weights: &'a mut [T], moments: &'a mut [&mut [T]]) -> Self {
        assert!(moments.len() == update.rule.moments(), "the rule has another number of moments");
        let mut moment = |number: usize| {
            let Some(moment) = moments.get_mut(number) else { return std::ptr::null_mut() };
            assert!(moment.len() == weights.len(), "a moment needs a number for each weight");
            moment.as_mut_ptr()
        };
        let (first, second) = (moment(0), moment(1));
        let at = [weights.as_mut_ptr(), first, second];
        Self { update, at }
    }

    pub fn weights(&self) -> *mut T {
        self.at[0]
    }

    /// # Safety
    /// `gradient` serves `len` weights, and the weights from `first` on are there and are this thread's.
    #[inline(always)]
    pub unsafe fn step(&self, first: usize, gradient: impl Source<T>, len: usize) {
        let at = self.at.map(|start| start.wrapping_add(first));
        // SAFETY: passed on from the caller.
        unsafe { Step::entry()(&Run { at, gradient, len, update: self.update }) }
    }
}

#[inline(always)]
pub(super) fn apply<T: Element>(
    update: &Update,
    weights: &mut [T],
    gradient: &[T],
    moments: &mut [&mut [T]],
) {
    let len = weights.len();
    assert!(gradient.len() == len, "{len} weights cannot take {} gradients", gradient.len());
    let stepper = Stepper::new(update, weights, moments);
    // SAFETY: the lengths were checked, and the parts are disjoint.
    threads::split(len, 16, threads::pass_cycles::<T>(len), |part| unsafe {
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
    threads::split(values.len(), 16, threads::pass_cycles::<T>(values.len()), scan);
    !found.into_inner()
}
