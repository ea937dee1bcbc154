//! Loads whose lanes come from anywhere in a short stretch of memory.

use super::{MAX_LANES, Vector};

/// Which number each lane takes, out of a stretch that is no longer than a vector.
#[derive(Clone, Copy)]
pub(crate) struct Order {
    /// By 32-bit word, which is what x86 shuffles.
    words: [u8; MAX_LANES],
    /// The length of the stretch, and a bit for each of its words.
    len: u16,
    mask: u16,
}

impl Order {
    /// Lanes beyond `positions` repeat the first, which keeps every function off its slow path.
    pub fn new<T>(positions: &[usize]) -> Self {
        let size = size_of::<T>() / 4;
        let word =
            |word: usize| positions.get(word / size).unwrap_or(&positions[0]) * size + word % size;
        let len = positions.iter().max().map_or(0, |last| last + 1);
        assert!(len <= super::lanes::<T>(), "the positions {positions:?} do not fit in a vector");
        Self {
            words: std::array::from_fn(|i| word(i) as u8),
            len: len as u16,
            mask: ((1_u32 << (len * size)) - 1) as u16,
        }
    }

    /// # Safety
    /// `V` is of the current level and of this order's number type, and the stretch is readable.
    #[inline(always)]
    pub unsafe fn load<V: Vector>(&self, from: *const V::Element) -> V {
        // SAFETY: every position is inside the stretch, and a vector's size tells its level.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            if const { size_of::<V>() > 16 } {
                use std::arch::x86_64::*;
                use std::mem::transmute_copy;
                let words = _mm_loadu_si128(self.words.as_ptr().cast());
                return if size_of::<V>() == 64 {
                    let stretch = _mm512_maskz_loadu_ps(self.mask, from.cast());
                    transmute_copy(&_mm512_permutexvar_ps(_mm512_cvtepu8_epi32(words), stretch))
                } else {
                    let stretch = transmute_copy(&V::load_first(from, self.len.into()));
                    transmute_copy(&_mm256_permutevar8x32_ps(stretch, _mm256_cvtepu8_epi32(words)))
                };
            }
            let (mut lanes, size) = ([*from; MAX_LANES], size_of::<V::Element>() / 4);
            for (i, lane) in lanes.iter_mut().enumerate().take(V::LANES) {
                *lane = *from.add(usize::from(self.words[i * size]) / size);
            }
            V::load(lanes.as_ptr())
        }
    }
}
