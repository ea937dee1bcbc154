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
        store_few_words(rest, to, words % 4);
    }
}

/// Stores fewer than four words.
#[inline(always)]
unsafe fn store_few_words(mut cell: __m128, mut to: *mut f32, words: usize) {
    // SAFETY: the pieces add up to `words`, which the caller vouches for.
    unsafe {
        if words & 2 != 0 {
            to.cast::<f64>().write_unaligned(_mm_cvtsd_f64(_mm_castps_pd(cell)));
            (to, cell) = (to.add(2), _mm_movehl_ps(cell, cell));
        }
        if words & 1 != 0 {
            _mm_store_ss(to, cell);
        }
    }
}

/// Loads `count` numbers into each 16 bytes of a vector, from places `pitch` apart.
#[inline(always)]
pub(super) unsafe fn load_cells<V, T>(from: *const T, pitch: usize, count: usize) -> V {
    let words = count * size_of::<T>() / 4;
    // SAFETY: the caller vouches for the numbers, and masked-off words are not touched.
    unsafe {
        let mut cells = [_mm_setzero_ps(); 4];
        for (i, cell) in cells.iter_mut().enumerate().take(size_of::<V>() / 16) {
            let from = from.add(i * pitch).cast();
            *cell = match (words, size_of::<V>()) {
                (4, _) => _mm_loadu_ps(from),
                (_, 64) => _mm_maskz_loadu_ps((1 << words) - 1, from),
                _ => _mm_maskload_ps(from, _mm_loadu_si128(RAMP.as_ptr().add(8 - words).cast())),
            };
        }
        let [a, b, c, d] = cells;
        let low = _mm256_set_m128(b, a);
        if size_of::<V>() == 32 {
            return transmute_copy(&low);
        }
        let three = _mm512_insertf32x4::<2>(_mm512_castps256_ps512(low), c);
        transmute_copy(&_mm512_insertf32x4::<3>(three, d))
    }
}

/// Stores `count` numbers from each 16 bytes of a vector, to places `pitch` apart.
#[inline(always)]
pub(super) unsafe fn store_cells<V, T>(vector: V, to: *mut T, pitch: usize, count: usize) {
    let words = count * size_of::<T>() / 4;
    // SAFETY: the caller vouches for the numbers, and the cells lie inside the vector.
    unsafe {
        for i in 0..size_of::<V>() / 16 {
            let (cell, to) =
                (*(&raw const vector).cast::<__m128>().add(i), to.add(i * pitch).cast());
            match (words, size_of::<V>()) {
                (4, _) => _mm_storeu_ps(to, cell),
                (_, 64) => _mm_mask_storeu_ps(to, (1 << words) - 1, cell),
                _ => store_few_words(cell, to, words),
            }
        }
    }
}

/// Transposes the squares of `T` that lie in each 16 bytes of four vectors, or of the first two.
#[inline(always)]
pub(super) unsafe fn transpose_cells<V: Copy, T>([a, b, c, d]: [V; 4]) -> [V; 4] {
    macro_rules! shuffle {
        ($narrow:expr, $wide:expr, $a:ident, $b:ident) => {
            match size_of::<V>() {
                32 => transmute_copy::<_, V>(&$narrow(transmute_copy(&$a), transmute_copy(&$b))),
                _ => transmute_copy::<_, V>(&$wide(transmute_copy(&$a), transmute_copy(&$b))),
            }
        };
    }
    macro_rules! zip {
        (words $a:ident $b:ident) => {
            (
                shuffle!(_mm256_unpacklo_ps, _mm512_unpacklo_ps, $a, $b),
                shuffle!(_mm256_unpackhi_ps, _mm512_unpackhi_ps, $a, $b),
            )
        };
        (pairs $a:ident $b:ident) => {
            (
                shuffle!(_mm256_unpacklo_pd, _mm512_unpacklo_pd, $a, $b),
                shuffle!(_mm256_unpackhi_pd, _mm512_unpackhi_pd, $a, $b),
            )
        };
    }
    // SAFETY: the casts are between vectors of one size.
    unsafe {
        if size_of::<T>() == 8 {
            let (low, high) = zip!(pairs a b);
            return [low, high, c, d];
        }
        let ((ab_low, ab_high), (cd_low, cd_high)) = (zip!(words a b), zip!(words c d));
        let (low, high) = (zip!(pairs ab_low cd_low), zip!(pairs ab_high cd_high));
        [low.0, low.1, high.0, high.1]
    }
}

/// Sums each 16 bytes of four vectors, into the four lanes of those bytes.
#[inline(always)]
pub(super) unsafe fn cell_sums([a, b, c, d]: [__m512; 4]) -> __m512 {
    // SAFETY: the caller vouches for the level.
    unsafe {
        let ab = _mm512_add_ps(_mm512_unpacklo_ps(a, b), _mm512_unpackhi_ps(a, b));
        let cd = _mm512_add_ps(_mm512_unpacklo_ps(c, d), _mm512_unpackhi_ps(c, d));
        _mm512_add_ps(_mm512_shuffle_ps::<0x44>(ab, cd), _mm512_shuffle_ps::<0xee>(ab, cd))
    }
}

/// Adds up the four cells of each vector, and gives each total a cell.
#[inline(always)]
pub(super) unsafe fn merge_cells([a, b, c, d]: [__m512; 4]) -> __m512 {
    macro_rules! halve {
        ($a:expr, $b:expr) => {
            _mm512_add_ps(
                _mm512_shuffle_f32x4::<0x88>($a, $b),
                _mm512_shuffle_f32x4::<0xdd>($a, $b),
            )
        };
    }
    // SAFETY: the caller vouches for the level.
    unsafe {
        let (ab, cd) = (halve!(a, b), halve!(c, d));
        halve!(ab, cd)
    }
}

/// Sums the lanes of four vectors at once.
#[inline(always)]
pub(super) unsafe fn lane_sums<V, T>(vectors: [V; 4]) -> [T; 4] {
    // SAFETY: the casts are between vectors and arrays of one size and number type.
    unsafe {
        if size_of::<V>() == 64 && size_of::<T>() == 4 {
            let quarters = cell_sums(transmute_copy(&vectors));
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
