//! What x86 does much faster than the portable forms. `V` is a vector of 32 or 64 bytes, whose
//! size tells the level, and every function needs that level.

use std::arch::x86_64::*;
use std::mem::transmute_copy;

/// Eight set words and then eight clear ones: a window on it is a mask.
static RAMP: [i32; 16] = [-1, -1, -1, -1, -1, -1, -1, -1, 0, 0, 0, 0, 0, 0, 0, 0];

/// Loads the first `words` 32-bit words of a vector.
#[inline(always)]
pub(super) unsafe fn load_words<V>(from: *const f32, words: usize) -> V {
    // SAFETY: masked-off words are not touched, and `words ≤ 8` keeps the window inside `RAMP`.
    unsafe {
        if size_of::<V>() == 64 {
            return transmute_copy(&_mm512_maskz_loadu_ps(((1_u32 << words) - 1) as u16, from));
        }
        let mask = _mm256_loadu_si256(RAMP.as_ptr().add(8 - words).cast());
        transmute_copy(&_mm256_maskload_ps(from, mask))
    }
}

/// Stores the first `words` 32-bit words of a vector.
#[inline(always)]
pub(super) unsafe fn store_words<V>(vector: V, mut to: *mut f32, words: usize) {
    // SAFETY: the pieces add up to `words`, which the caller vouches for.
    unsafe {
        if size_of::<V>() == 64 {
            return _mm512_mask_storeu_ps(
                to,
                ((1_u32 << words) - 1) as u16,
                transmute_copy(&vector),
            );
        }
        // AVX2's masked store is microcoded on AMD, so store halves, quarters and eighths.
        let vector: __m256 = transmute_copy(&vector);
        if words == 8 {
            return _mm256_storeu_ps(to, vector);
        }
        let mut rest = _mm256_castps256_ps128(vector);
        if words & 4 != 0 {
            _mm_storeu_ps(to, rest);
            (to, rest) = (to.add(4), _mm256_extractf128_ps::<1>(vector));
        }
        if words & 2 != 0 {
            to.cast::<f64>().write_unaligned(_mm_cvtsd_f64(_mm_castps_pd(rest)));
            (to, rest) = (to.add(2), _mm_movehl_ps(rest, rest));
        }
        if words & 1 != 0 {
            _mm_store_ss(to, rest);
        }
    }
}

/// Transposes a square whose rows are 32 bytes. The loads do the work across the two halves.
#[inline(always)]
pub(super) unsafe fn transpose<T>(to: *mut T, to_pitch: usize, from: *const T, from_pitch: usize) {
    let half = 16 / size_of::<T>();
    // SAFETY: every access stays inside the two squares, which the caller vouches for.
    unsafe {
        for column in [0, half] {
            let mut rows = [_mm256_setzero_ps(); 4];
            for (i, row) in rows.iter_mut().enumerate().take(half) {
                let low = from.add(i * from_pitch + column);
                *row = _mm256_loadu2_m128(low.add(half * from_pitch).cast(), low.cast());
            }
            let [a, b, c, d] = rows;
            let quarters = if half == 4 {
                let (ab_low, cd_low) = (_mm256_unpacklo_ps(a, b), _mm256_unpacklo_ps(c, d));
                [[ab_low, cd_low], [_mm256_unpackhi_ps(a, b), _mm256_unpackhi_ps(c, d)]]
            } else {
                [[a, b], [c, d]]
            };
            for (i, &[left, right]) in quarters.iter().enumerate().take(half / 2) {
                let to = to.add((column + 2 * i) * to_pitch);
                _mm256_storeu_ps(to.cast(), _mm256_shuffle_ps::<0x44>(left, right));
                _mm256_storeu_ps(to.add(to_pitch).cast(), _mm256_shuffle_ps::<0xee>(left, right));
            }
        }
    }
}

/// Sums the lanes of four vectors at once.
#[inline(always)]
pub(super) unsafe fn lane_sums<V, T>(vectors: [V; 4]) -> [T; 4] {
    // SAFETY: the casts are between vectors and arrays of one size and number type.
    unsafe {
        if size_of::<V>() == 64 && size_of::<T>() == 4 {
            let [a, b, c, d]: [__m512; 4] = transmute_copy(&vectors);
            let ab = _mm512_add_ps(_mm512_unpacklo_ps(a, b), _mm512_unpackhi_ps(a, b));
            let cd = _mm512_add_ps(_mm512_unpacklo_ps(c, d), _mm512_unpackhi_ps(c, d));
            let quarters =
                _mm512_add_ps(_mm512_shuffle_ps::<0x44>(ab, cd), _mm512_shuffle_ps::<0xee>(ab, cd));
            let [low, high]: [__m256; 2] = transmute_copy(&quarters);
            let [low, high]: [__m128; 2] = transmute_copy(&_mm256_add_ps(low, high));
            return transmute_copy(&_mm_add_ps(low, high));
        }
        if size_of::<T>() == 4 {
            let [a, b, c, d]: [__m256; 4] = transmute_copy(&vectors);
            let ab = _mm256_add_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
            let cd = _mm256_add_ps(_mm256_unpacklo_ps(c, d), _mm256_unpackhi_ps(c, d));
            let halves =
                _mm256_add_ps(_mm256_shuffle_ps::<0x44>(ab, cd), _mm256_shuffle_ps::<0xee>(ab, cd));
            let sums =
                _mm_add_ps(_mm256_castps256_ps128(halves), _mm256_extractf128_ps::<1>(halves));
            return transmute_copy(&sums);
        }
        let mut halves = [_mm256_setzero_pd(); 4];
        for (half, vector) in halves.iter_mut().zip(&vectors) {
            *half = transmute_copy(vector);
            if size_of::<V>() == 64 {
                *half = _mm256_add_pd(*half, _mm512_extractf64x4_pd::<1>(transmute_copy(vector)));
            }
        }
        let [a, b, c, d] = halves;
        let (ab, cd) = (_mm256_hadd_pd(a, b), _mm256_hadd_pd(c, d));
        let crossed = _mm256_permute2f128_pd::<0x21>(ab, cd);
        transmute_copy(&_mm256_add_pd(_mm256_blend_pd::<0b1100>(ab, cd), crossed))
    }
}
