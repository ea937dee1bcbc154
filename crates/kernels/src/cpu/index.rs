//! Gather and scatter. Indices are whole numbers held as floats, and each is checked.

use super::Kernel;
use super::map::Applier;
use super::nest::{self, Axis, Nest, Pointers};
use crate::math::Binary;
use crate::program::Formula;
use crate::simd::Element;

/// The loops over the operands `[out, source, index]`.
pub(super) struct Indexed {
    /// At least two loops.
    axes: Nest,
    bound: usize,
    pitch: usize,
}

impl Indexed {
    pub fn new(axes: Nest, bound: usize, pitch: usize) -> Self {
        let mut axes = axes;
        // The indexed operand has no stride along the indexed loop, so it cannot give the order.
        axes.sort_by_key(|axis| std::cmp::Reverse(axis.strides[0].max(axis.strides[1])));
        while axes.len() < 2 {
            axes.insert(0, Axis::UNIT);
        }
        Self { axes, bound, pitch }
    }

    #[inline(always)]
    fn offset<T: Element>(&self, index: T) -> usize {
        // Adding 2⁵² leaves a whole number in the low bits, which is faster than a saturating cast.
        const CARRIER: f64 = (1_u64 << 52) as f64;
        let carried = index.as_f64() + CARRIER;
        let position = carried.to_bits().wrapping_sub(CARRIER.to_bits());
        if position >= self.bound as u64 || carried - CARRIER != index.as_f64() {
            refuse(index, self.bound);
        }
        position as usize * self.pitch
    }
}

#[cold]
fn refuse<T: Element>(index: T, bound: usize) -> ! {
    panic!("index {index} is not a whole number below {bound}")
}

/// Runs of this length that share an index are worth a vector routine.
const LONG_RUN: usize = 8;

pub(super) struct Gather(pub Indexed);

impl<T: Element> Kernel<T> for Gather {
    unsafe fn run(&self, &at: &Pointers<T>) {
        let (Self(indexed), copy) = (self, Applier::new(Formula::Copy));
        let shared = usize::from(indexed.axes[0].len == 1);
        let parallel = nest::separates_writes(&indexed.axes, shared);
        let cycles = nest::points(&indexed.axes) * usize::from(parallel);
        nest::for_each_sheet(&indexed.axes, shared, cycles, &at, |at, rows, inner| {
            let [to, from, by, ..] = inner.strides;
            // SAFETY: the caller vouches for the nest at any index below the bound.
            nest::for_each(&[*rows], *at, |mut at| unsafe {
                if by == 0 && inner.len >= LONG_RUN {
                    at.0[1] = at.0[1].add(indexed.offset(*at.0[2]));
                    return copy.apply(&at, &Axis::UNIT, inner);
                }
                for i in 0..inner.len {
                    *at.0[0].add(i * to) =
                        *at.0[1].add(i * from + indexed.offset(*at.0[2].add(i * by)));
                }
            });
        });
    }
}

pub(super) struct Scatter(pub Indexed);

impl<T: Element> Kernel<T> for Scatter {
    unsafe fn run(&self, &at: &Pointers<T>) {
        let (Self(indexed), add) = (self, Applier::new(Formula::Binary(Binary::Add)));
        let [outer @ .., inner] = &indexed.axes[..] else { unreachable!("`new` leaves a loop") };
        let [to, from, by, ..] = inner.strides;
        // SAFETY: the caller vouches for the nest at any index below the bound.
        nest::for_each(outer, at, |Pointers([out, source, index, ..])| unsafe {
            if by == 0 && to > 0 && inner.len >= LONG_RUN {
                let out = out.add(indexed.offset(*index));
                let run = Axis { len: inner.len, strides: [to, to, from, 0, 0] };
                return add.apply(&Pointers([out, out, source, out, out]), &Axis::UNIT, &run);
            }
            for i in 0..inner.len {
                *out.add(i * to + indexed.offset(*index.add(i * by))) += *source.add(i * from);
            }
        });
    }
}
