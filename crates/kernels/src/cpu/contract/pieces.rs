//! Contractions that sum over the outermost axis of their largest operand, as the gradient by a
//! layer's input does over its weights. Other instructions share that operand among threads along
//! this axis, so cutting the sum there too keeps each part of it with one core.

use super::{A, B, C, Contract, D, SAVED};
use crate::cpu::Kernel;
use crate::cpu::nest::{Axis, Nest, Pointers};
use crate::cpu::scratch::with_scratch;
use crate::program::Epilogue;
use crate::simd::Element;
use crate::threads;

/// The least bytes of the large operand in a piece.
const PIECE_BYTES: usize = 32 << 10;

pub(super) struct InPieces<T> {
    /// A full piece and the last, each into partial sums of its own.
    pieces: [Contract<T>; 2],
    /// Steps from one piece to the next.
    along: Axis,
    /// Adds up the partial sums, as their product with a one.
    total: Contract<T>,
}

impl<T: Element> InPieces<T> {
    pub fn new(axes: &Nest, addend: bool, epilogue: Epilogue, sparse: [bool; 2]) -> Option<Self> {
        let len_of = |operand: usize| -> usize {
            axes.iter().filter(|axis| axis.strides[operand] > 0).map(|axis| axis.len).product()
        };
        let large = if len_of(A) > len_of(B) { A } else { B };
        let outermost = (0..axes.len()).max_by_key(|&i| axes[i].strides[large])?;
        let (long, results) = (axes[outermost], len_of(C).next_multiple_of(16));
        // The partial sums must stay small beside the operand, whose windows may overlap.
        let held = len_of(large).min(long.len * long.strides[large]);
        let most = (held * size_of::<T>() / PIECE_BYTES).min(held / (4 * results));
        let most = most.min(long.len / 32);
        if long.strides[C] > 0 || most < 2 {
            return None;
        }
        // Beyond two, more pieces only pay if they are much larger than their sums.
        let count = if most >= 32 { 4 } else { 2 };
        let piece = long.len.div_ceil(count);

        let mut order: Vec<_> = (0..axes.len()).filter(|&i| axes[i].strides[C] > 0).collect();
        order.sort_by_key(|&i| axes[i].strides[C]);
        let (mut partial, mut total, mut dense) = (axes.clone(), Nest::new(), 1);
        for i in order {
            let Axis { len, strides } = axes[i];
            total.push(Axis { len, strides: [strides[C], 0, dense, strides[D], strides[SAVED]] });
            partial[i].strides = [dense, strides[A], strides[B], 0, 0];
            dense *= len;
        }
        total.push(Axis { len: count, strides: [0, 0, results, 0, 0] });
        let [_, a, b, ..] = long.strides.map(|stride| stride * piece);
        Some(Self {
            pieces: [piece, long.len - (count - 1) * piece].map(|len| {
                partial[outermost].len = len;
                Contract::new(partial.clone(), false, Epilogue::None, sparse)
            }),
            along: Axis { len: count, strides: [results, a, b, 0, 0] },
            total: Contract::new(total, addend, epilogue, [false; 2]),
        })
    }
}

impl<T: Element> Kernel<T> for InPieces<T> {
    fn cycles(&self) -> usize {
        self.pieces[0].cycles() * self.along.len + self.total.cycles()
    }

    unsafe fn run(&self, &Pointers([c, a, b, d, saved]): &Pointers<T>) {
        let count = self.along.len;
        with_scratch(count * self.along.strides[C], |partial| {
            let first = Pointers([partial, a, b, partial, partial]);
            // SAFETY: the pieces cover the caller's sum, and each has partial sums of its own.
            let piece = |number: usize| unsafe {
                self.pieces[usize::from(number + 1 == count)].run(&first.step(&self.along, number));
            };
            // Many threads are better used inside each piece, and a small sum needs none.
            match threads::available() > count || threads::tasks_for(self.cycles()) < 2 {
                true => (0..count).for_each(piece),
                false => threads::for_each(count, &piece),
            }
            let mut one = T::one();
            // SAFETY: every partial sum has been written, and the rest is the caller's.
            unsafe { self.total.run(&Pointers([c, &raw mut one, partial, d, saved])) };
        });
    }
}
