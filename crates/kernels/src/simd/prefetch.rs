//! Hints to the caches. They do nothing except on x86-64.

macro_rules! prefetches {
    ($($name:ident $instruction:literal $doc:literal)*) => {$(
        #[doc = $doc]
        #[inline(always)]
        pub(crate) fn $name<T>(address: *const T) {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: a prefetch never faults, and an x86-64 that lacks one ignores it.
            unsafe {
                std::arch::asm!(concat!($instruction, " [{}]"), in(reg) address, options(nostack, preserves_flags, readonly));
            }
            #[cfg(not(target_arch = "x86_64"))]
            let _ = address;
        }
    )*};
}

prefetches! {
    prefetch_far "prefetcht1" "Asks for the cache line at `address` to be brought as far as the second cache."
    prefetch_to_write "prefetchw" "Asks for the cache line at `address` and for the right to write it."
}

/// Asks for the cache line at `address`, which need not be valid. Unlike the others, this can take
/// its address as it stands in an inner loop.
#[inline(always)]
pub(crate) fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and SSE is part of every x86-64.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
