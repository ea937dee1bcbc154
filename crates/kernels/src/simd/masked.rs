//! What AVX-512 does in one or two instructions with a mask, and other levels in several.

#[cfg(target_arch = "x86_64")]
use std::{arch::x86_64::*, mem::transmute_copy as cast};

use super::Vector;

/// Loads `count ≤ LANES` numbers, and takes the other lanes from `spare`.
#[inline(always)]
pub(crate) unsafe fn load_over<V: Vector>(spare: V, from: *const V::Element, count: usize) -> V {
    // SAFETY: the caller vouches for `count` numbers, and a vector's size tells its level.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        if const { V::ROOMY } {
            let words = (1_u32 << (count * size_of::<V::Element>() / 4)) - 1;
            return cast(&_mm512_mask_loadu_ps(cast(&spare), words as u16, from.cast()));
        }
        V::select(spare.first_lanes(count), V::load_first(from, count), spare)
    }
}

/// The larger of each pair if `MAX` and otherwise the smaller, or NaN if either is.
#[inline(always)]
pub(crate) fn extreme<V: Vector, const MAX: bool>(a: V, b: V) -> V {
    #[cfg(target_arch = "x86_64")]
    if const { V::ROOMY } {
        // The instructions pass on a NaN in `b`, and the mask keeps one in `a`.
        macro_rules! masked {
            ($compare:ident, $max:ident, $min:ident) => {{
                let (a, b) = (cast(&a), cast(&b));
                let numbers = $compare::<_CMP_ORD_Q>(a, a);
                cast(&if MAX { $max(a, numbers, a, b) } else { $min(a, numbers, a, b) })
            }};
        }
        // SAFETY: a vector's size tells its level.
        return unsafe {
            match V::SINGLE {
                true => masked!(_mm512_cmp_ps_mask, _mm512_mask_max_ps, _mm512_mask_min_ps),
                false => masked!(_mm512_cmp_pd_mask, _mm512_mask_max_pd, _mm512_mask_min_pd),
            }
        };
    }
    if MAX { a.maximum(b) } else { a.minimum(b) }
}

/// Zero in place of numbers that are close to subnormal, as a moment is once its gradient has died
/// away. Many processors are slow on those.
#[inline(always)]
pub(crate) fn flushed<V: Vector>(x: V) -> V {
    // The exponent field of such a number has nothing above its three lowest bits.
    #[cfg(target_arch = "x86_64")]
    if const { V::ROOMY } {
        // SAFETY: a vector's size tells its level.
        return unsafe {
            let bits = cast(&x);
            cast(&if V::SINGLE {
                _mm512_maskz_mov_epi32(
                    _mm512_test_epi32_mask(bits, _mm512_set1_epi32(0xf8 << 23)),
                    bits,
                )
            } else {
                _mm512_maskz_mov_epi64(
                    _mm512_test_epi64_mask(bits, _mm512_set1_epi64(0x7f8 << 52)),
                    bits,
                )
            })
        };
    }
    let least = if V::SINGLE { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
    x.zero_where(x.abs().lt(x.constant(128.0 * least)))
}
