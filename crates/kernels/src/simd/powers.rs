//! Powers of two in sixteenths. AVX-512 looks them up in registers, which leaves the exponential a
//! polynomial half as long.

#[cfg(target_arch = "x86_64")]
use std::{arch::x86_64::*, mem::transmute_copy as cast};

use super::Vector;

/// `2^(i / 16)`.
#[cfg(target_arch = "x86_64")]
const SIXTEENTHS: [f64; 16] = [
    1.0,
    1.0442737824274138,
    1.0905077326652577,
    1.1387886347566916,
    1.189207115002721,
    1.241857812073484,
    1.2968395546510096,
    1.3542555469368927,
    std::f64::consts::SQRT_2,
    1.4768261459394993,
    1.5422108254079407,
    1.6104903319492543,
    1.681792830507429,
    1.7562521603732995,
    1.8340080864093424,
    1.9152065613971474,
];

/// How many steps a doubling is cut into.
#[inline(always)]
pub(super) const fn steps<V: Vector>() -> u64 {
    if cfg!(target_arch = "x86_64") && V::ROOMY { 16 } else { 1 }
}

/// `2ⁿ`, from a number whose low bits hold `n` plus the exponent's bias, in [`steps`]. It is zero
/// and infinite at the two ends of the exponent's range.
#[inline(always)]
pub(super) fn power_of_two<V: Vector>(rounded: V) -> V {
    #[cfg(target_arch = "x86_64")]
    if const { V::ROOMY } {
        /// Takes the second operand's bits where the first has ones, and otherwise the third's.
        const CHOOSE: i32 = 0xca;
        // SAFETY: a vector's size tells its level.
        return unsafe {
            let (bits, field) = (cast(&rounded), cast(&rounded.constant(f64::INFINITY)));
            let exponent = match V::SINGLE {
                true => _mm512_slli_epi32::<19>(bits),
                false => _mm512_slli_epi64::<48>(bits),
            };
            cast(&_mm512_ternarylogic_epi32::<CHOOSE>(field, exponent, cast(&fraction(rounded))))
        };
    }
    rounded.bits_to_exponent()
}

/// `2ⁿ (1 + p)` for any `n`, which `rounded` holds as above, if the level has a quick way to it.
#[inline(always)]
pub(super) fn scaled<V: Vector>(p: V, n: V, rounded: V) -> Option<V> {
    #[cfg(target_arch = "x86_64")]
    if const { V::ROOMY } {
        // SAFETY: a vector's size tells its level.
        return Some(unsafe {
            let value = p.mul_add(fraction(rounded), fraction(rounded));
            match V::SINGLE {
                true => cast(&_mm512_scalef_ps(cast(&value), cast(&n))),
                false => cast(&_mm512_scalef_pd(cast(&value), cast(&n))),
            }
        });
    }
    let _ = (p, n, rounded);
    None
}

/// Two to the sixteenths in the four lowest bits.
///
/// # Safety
/// The vectors are AVX-512's.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
unsafe fn fraction<V: Vector>(rounded: V) -> V {
    const SINGLES: [f32; 16] = {
        let (mut singles, mut i) = ([0.0; 16], 0);
        while i < 16 {
            (singles[i], i) = (SIXTEENTHS[i] as f32, i + 1);
        }
        singles
    };
    // SAFETY: the caller vouches for the level, and the tables fill their vectors.
    unsafe {
        let [low, high] = cast(&SIXTEENTHS);
        match V::SINGLE {
            true => cast(&_mm512_permutexvar_ps(cast(&rounded), cast(&SINGLES))),
            false => cast(&_mm512_permutex2var_pd(low, cast(&rounded), high)),
        }
    }
}
