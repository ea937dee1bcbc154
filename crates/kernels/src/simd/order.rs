//! Moves the lanes of a vector into an order that is known only at run time.

use super::{MAX_LANES, Vector};

/// Which lane each lane takes. It goes by 32-bit words, which is what x86 shuffles.
#[derive(Clone, Copy)]
pub(crate) struct Order([u8; MAX_LANES]);

impl Order {
    /// Lanes beyond `positions` repeat the first, which keeps every function off its slow path.
    pub fn new<T>(positions: &[usize]) -> Self {
        let lanes = super::lanes::<T>();
        assert!(positions.iter().all(|&it| it < lanes), "{positions:?} are not all lanes");
        Self::from_fn::<T>(|lane| *positions.get(lane).unwrap_or(&positions[0]))
    }

    /// `source` gives the lane that each takes.
    #[inline(always)]
    pub fn from_fn<T>(source: impl Fn(usize) -> usize) -> Self {
        let size = size_of::<T>() / 4;
        Self(std::array::from_fn(|word| (source(word / size) * size + word % size) as u8))
    }

    /// `vector` is of this order's number type.
    #[inline(always)]
    pub fn of<V: Vector>(&self, vector: V) -> V {
        // SAFETY: a vector's size tells its level, and the arrays are as long as any vector.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            if const { size_of::<V>() > 16 } {
                use std::arch::x86_64::*;
                use std::mem::transmute_copy as cast;
                let words = _mm_loadu_si128(self.0.as_ptr().cast());
                return match size_of::<V>() {
                    64 => cast(&_mm512_permutexvar_ps(_mm512_cvtepu8_epi32(words), cast(&vector))),
                    _ => {
                        cast(&_mm256_permutevar8x32_ps(cast(&vector), _mm256_cvtepu8_epi32(words)))
                    }
                };
            }
            let ([mut old, mut new], size) =
                ([[num_traits::zero(); MAX_LANES]; 2], size_of::<V::Element>() / 4);
            vector.store(old.as_mut_ptr());
            for (i, lane) in new.iter_mut().enumerate().take(V::LANES) {
                *lane = old[usize::from(self.0[i * size]) / size % MAX_LANES];
            }
            V::load(new.as_ptr())
        }
    }
}
