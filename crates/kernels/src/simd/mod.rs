//! Vector instructions, chosen at run time.

mod exponential;
mod lanes;
mod masked;
mod order;
mod peak;
mod powers;
mod prefetch;
mod special;
mod sums;
mod vector;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::sync::LazyLock;

pub(crate) use exponential::{falling_exp, logistic_loss};
use fearless_simd::{Simd, SimdFloat};
use lanes::Lanes;
pub(crate) use masked::{extreme, flushed, load_over};
pub(crate) use order::Order;
pub use peak::peak_gflops;
pub(crate) use prefetch::{prefetch, prefetch_far, prefetch_to_write};
pub(crate) use sums::sum_each;
pub(crate) use vector::{MAX_LANES, Vector};

use crate::float::Float;

/// A set of vector instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// What every processor of the target has: SSE2, NEON, WebAssembly SIMD or plain numbers.
    Baseline,
    /// AVX2 with FMA.
    Avx2,
    /// AVX-512, as on Ice Lake, Zen 4 and later.
    Avx512,
}

impl Level {
    /// The levels that this processor can run, from the narrowest.
    pub fn available() -> Vec<Self> {
        #[cfg(target_arch = "x86_64")]
        let wider = {
            let found = fearless_simd::Level::new();
            let avx512 = found.as_avx512().filter(|_| !cfg!(disable_dispatch_avx512));
            [found.as_avx2().map(|_| Self::Avx2), avx512.map(|_| Self::Avx512)]
        };
        #[cfg(not(target_arch = "x86_64"))]
        let wider = [None];
        std::iter::once(Self::Baseline).chain(wider.into_iter().flatten()).collect()
    }

    /// The level in use: the widest, unless the environment variable `TAPEGRAD_SIMD` names another.
    ///
    /// # Panics
    /// If the variable names a level that this processor lacks.
    #[inline]
    pub fn current() -> Self {
        static CURRENT: LazyLock<Level> = LazyLock::new(|| {
            let levels = Level::available();
            let Ok(wanted) = std::env::var("TAPEGRAD_SIMD") else {
                return levels[levels.len() - 1];
            };
            let names: Vec<_> = levels.iter().map(|level| level.name()).collect();
            match names.iter().position(|name| name.eq_ignore_ascii_case(&wanted)) {
                Some(found) => levels[found],
                None => panic!("TAPEGRAD_SIMD is {wanted:?}, but this processor has {names:?}"),
            }
        });
        *CURRENT
    }

    /// The name that `TAPEGRAD_SIMD` takes.
    pub fn name(self) -> &'static str {
        match self {
            Self::Baseline => "baseline",
            Self::Avx2 => "avx2",
            Self::Avx512 => "avx512",
        }
    }
}

/// How many numbers a vector of the current level holds.
pub(crate) fn lanes<T>() -> usize {
    (16 << Level::current() as usize) / size_of::<T>()
}

/// [`Vector::ROOMY`] for the current level.
pub(crate) fn is_roomy() -> bool {
    Level::current() == Level::Avx512
}

/// A number type with its vectors.
pub(crate) trait Element: Float + fearless_simd::SimdFloatElement {
    type Packed<S: Simd>: SimdFloat<S, Element = Self>;
}

impl Element for f32 {
    type Packed<S: Simd> = S::f32s;
}

impl Element for f64 {
    type Packed<S: Simd> = S::f64s;
}

type Baseline = cfg_select! {
    target_arch = "x86_64" => fearless_simd::Sse2,
    target_arch = "aarch64" => fearless_simd::Neon,
    all(target_arch = "wasm32", target_feature = "simd128") => fearless_simd::WasmSimd128,
    _ => fearless_simd::Fallback,
};

/// A compiled [`Routine`], with the safety contract of its `run`.
pub(crate) type Entry<Args> = unsafe fn(&Args);

/// An inner loop, written once and compiled for each level.
pub(crate) trait Routine<T: Element>: Sized {
    type Args;

    /// Must be `#[inline(always)]`, like everything that it calls on vectors.
    ///
    /// # Safety
    /// The processor supports `V`, and the pointers in `args` cover what `args` describes.
    unsafe fn run<V: Vector<Element = T>>(args: &Self::Args);

    /// The version for the current level.
    #[inline]
    fn entry() -> Entry<Self::Args> {
        match Level::current() {
            #[cfg(all(target_arch = "x86_64", not(disable_dispatch_avx512)))]
            Level::Avx512 => Self::run_with::<fearless_simd::Avx512>,
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => Self::run_with::<fearless_simd::Avx2>,
            _ => Self::run_with::<Baseline>,
        }
    }

    /// # Safety
    /// As for `run`, with `S` the current level.
    unsafe fn run_with<S: Simd>(args: &Self::Args) {
        // SAFETY: the caller vouches for the level and for the pointers.
        unsafe {
            lanes::token::<S>().vectorize(
                #[inline(always)]
                || Self::run::<Lanes<S, T>>(args),
            );
        }
    }
}
