//! Measures the rate that no kernel can beat.

use std::hint::black_box;
use std::time::Instant;

use super::{Element, Routine, Vector, lanes};
use crate::float::Float;
use crate::threads;

/// Independent chains, enough to keep every multiply-add unit busy.
const CHAINS: usize = 12;
const ROUNDS: usize = 200_000;

struct MultiplyAdd;

impl<T: Element> Routine<T> for MultiplyAdd {
    type Args = [T; CHAINS];

    #[inline(always)]
    unsafe fn run<V: Vector<Element = T>>(starts: &[T; CHAINS]) {
        // SAFETY: the caller vouches for the level.
        let half = unsafe { V::splat(black_box(T::of(0.5))) };
        let mut chains = [half; CHAINS];
        for (chain, &start) in chains.iter_mut().zip(starts) {
            *chain = half.constant(start.as_f64());
        }
        for _ in 0..ROUNDS {
            for chain in &mut chains {
                *chain = chain.mul_add(half, half);
            }
        }
        black_box(chains);
    }
}

fn measure<T: Element>() -> f64 {
    let (entry, tasks) = (<MultiplyAdd as Routine<T>>::entry(), threads::available());
    let starts = black_box([T::zero(); CHAINS]);
    let seconds = |_| {
        let start = Instant::now();
        // SAFETY: the routine follows no pointers.
        threads::for_each(tasks, &|_| unsafe { entry(&starts) });
        start.elapsed().as_secs_f64()
    };
    let best = (0..60).map(seconds).fold(f64::INFINITY, f64::min);
    (2 * lanes::<T>() * CHAINS * ROUNDS) as f64 * tasks as f64 / best / 1e9
}

/// Measures the multiply-add peak of the threads in use, in GFLOP/s. Takes about 30 ms.
pub fn peak_gflops<T: Float>() -> f64 {
    peak_of(T::DIGITS)
}

#[inline(never)]
fn peak_of(digits: u32) -> f64 {
    if digits == f32::MANTISSA_DIGITS { measure::<f32>() } else { measure::<f64>() }
}
