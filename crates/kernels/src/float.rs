//! The two number types.

use std::fmt::{Debug, Display, LowerExp};
use std::iter::Sum;

use crate::backend::Backend;
use crate::cpu::Cpu;

mod sealed {
    pub trait Sealed {}
}

/// `f32` or `f64`.
pub trait Float:
    num_traits::Float
    + num_traits::NumAssign
    + bytemuck::Pod
    + Sum
    + Default
    + Debug
    + Display
    + LowerExp
    + Send
    + Sync
    + sealed::Sealed
    + 'static
{
    /// `"f32"` or `"f64"`.
    const NAME: &'static str;
    /// Binary digits of precision. Whole numbers up to two to this power are exact.
    const DIGITS: u32;

    /// The nearest value to `x`.
    fn of(x: f64) -> Self;
    /// The same value as an `f64`.
    fn as_f64(self) -> f64;
    /// The kernels for this type.
    fn backend() -> &'static dyn Backend<Self>;
}

macro_rules! float {
    ($($t:ident)*) => {$(
        impl sealed::Sealed for $t {}

        impl Float for $t {
            const NAME: &'static str = stringify!($t);
            const DIGITS: u32 = $t::MANTISSA_DIGITS;

            #[inline(always)]
            fn of(x: f64) -> Self {
                x as $t
            }

            #[inline(always)]
            fn as_f64(self) -> f64 {
                self.into()
            }

            // Inlining would compile every kernel again in the caller's crate, at its opt-level.
            #[inline(never)]
            fn backend() -> &'static dyn Backend<Self> {
                &Cpu
            }
        }
    )*};
}

float!(f32 f64);
