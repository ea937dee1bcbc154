//! Makes one vector of the sums of many.

use super::Vector;

/// Lane `i` is the sum of the lanes of vector `i`, for the first `count ≤ LANES`. `four` gives the
/// vectors from one on.
#[inline(always)]
pub(crate) fn sum_each<V: Vector>(zero: V, count: usize, four: impl Fn(usize) -> [V; 4]) -> V {
    // Written out, so that the results never leave the registers.
    macro_rules! fours {
        (|$vectors:ident| $sums:expr, $none:expr) => {
            fours!(|$vectors| $sums, $none, 0 4 8 12)
        };
        (|$vectors:ident| $sums:expr, $none:expr, $($first:literal)*) => {
            [$(match $first < V::LANES && $first < count {
                true => {
                    let $vectors = four($first);
                    $sums
                }
                false => $none,
            }),*]
        };
    }
    // SAFETY: `zero` proves the level, which a vector's size tells. Four fours fill any vector.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        if const { V::ROOMY && V::SINGLE } {
            use std::mem::transmute_copy as cast;

            use super::x86::{cell_sums, merge_cells};
            return cast(&merge_cells(fours!(|vectors| cell_sums(cast(&vectors)), cast(&zero))));
        }
        let _ = zero;
        V::load(fours!(|vectors| V::lane_sums(vectors), [num_traits::zero(); 4]).as_ptr().cast())
    }
}
