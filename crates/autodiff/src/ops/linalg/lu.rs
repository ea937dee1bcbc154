//! The LU factors of one matrix, and what follows from them.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::lu::partial_pivoting::solve;
use faer::perm::PermRef;
use faer::traits::RealField;
use faer::{MatMut, MatRef, Par};
use tapegrad_kernels::Float;

use super::elimination::{eliminate, for_columns};

/// How many right-hand sides make one task.
const COLUMNS: usize = 256;

/// How many numbers hold the factors of a matrix of size `n`.
pub(super) fn packed_len(n: usize) -> usize {
    n * n + n + 1
}

/// The factors of a matrix of size `n`, as [`packed_len`] numbers that a tensor can hold: both
/// triangles, the permutation, and the permutation's sign.
///
/// faer reads by columns what a tensor holds by rows, so these are the factors of the transpose.
#[derive(Clone, Copy)]
pub(super) struct Lu<'a, T> {
    pub n: usize,
    pub packed: &'a [T],
}

impl<'a, T: Float + RealField> Lu<'a, T> {
    /// Writes the factors of `matrix` to `packed`.
    pub fn factor(n: usize, matrix: &[T], packed: &'a mut [T]) -> Self {
        let (triangles, rest) = packed.split_at_mut(n * n);
        triangles.copy_from_slice(matrix);
        let (order, swaps) = eliminate(MatMut::from_column_major_slice_mut(triangles, n, n));
        rest.iter_mut().zip(order).for_each(|(to, row)| *to = T::of(row as f64));
        rest[n] = T::of(if swaps.is_multiple_of(2) { 1.0 } else { -1.0 });
        Self { n, packed }
    }

    fn pivots(self) -> impl Iterator<Item = f64> {
        (0..self.n).map(move |i| self.packed[i * (self.n + 1)].as_f64())
    }

    /// Whether a pivot is zero. Those after it are then NaN.
    pub fn is_singular(self) -> bool {
        self.pivots().take_while(|pivot| !pivot.is_nan()).any(|pivot| pivot == 0.0)
    }

    pub fn determinant(self) -> f64 {
        let sign = self.packed[self.packed.len() - 1].as_f64();
        if self.is_singular() { 0.0 } else { sign * self.pivots().product::<f64>() }
    }

    pub fn ln_determinant(self) -> f64 {
        let logarithms = self.pivots().map(|pivot| pivot.abs().ln());
        if self.is_singular() { f64::NEG_INFINITY } else { logarithms.sum() }
    }

    /// Replaces `b`, which has `n` rows, with `A⁻¹b` or `A⁻ᵀb`.
    pub fn solve(self, transposed: bool, b: &mut [T]) {
        let (n, columns) = (self.n, b.len() / self.n);
        let (triangles, rest) = self.packed.split_at(n * n);
        let forward: Vec<usize> = rest[..n].iter().map(|row| row.as_f64() as usize).collect();
        let mut inverse = vec![0; n];
        forward.iter().enumerate().for_each(|(i, &row)| inverse[row] = i);
        let order = PermRef::new_checked(&forward, &inverse, n);
        let lu = MatRef::from_column_major_slice(triangles, n, n);
        let solve =
            if transposed { solve::solve_in_place } else { solve::solve_transpose_in_place };
        for_columns(MatMut::from_row_major_slice_mut(b, n, columns), COLUMNS, |_, part| {
            let mut scratch = MemBuffer::new(solve::solve_in_place_scratch::<usize, T>(
                n,
                part.ncols(),
                Par::Seq,
            ));
            solve(lu, lu, order, part, Par::Seq, MemStack::new(&mut scratch));
        });
    }

    /// Writes `det(A) · A⁻ᵀ`, which is the gradient of the determinant, unless `A` is singular.
    pub fn cofactors(self, out: &mut [T]) {
        let determinant = T::of(self.determinant());
        out.fill(T::of(0.0));
        out.iter_mut().step_by(self.n + 1).for_each(|entry| *entry = determinant);
        self.solve(true, out);
    }
}

/// The cofactors of a singular matrix. They are polynomials in its entries, so moving the
/// diagonal by a rounding error moves them by no more, and makes the matrix regular.
pub(super) fn singular_cofactors<T: Float>(n: usize, matrix: &[T], out: &mut [T]) {
    let matrix: Vec<f64> = matrix.iter().map(|entry| entry.as_f64()).collect();
    let largest = matrix.iter().fold(0.0_f64, |largest, entry| entry.abs().max(largest));
    let mut nudge = f64::EPSILON * if largest > 0.0 { largest } else { f64::EPSILON };
    let mut packed = vec![0.0; packed_len(n)];
    loop {
        let mut nudged = matrix.clone();
        nudged.iter_mut().step_by(n + 1).for_each(|entry| *entry += nudge);
        let factors = Lu::factor(n, &nudged, &mut packed);
        if !factors.is_singular() || nudge.is_infinite() {
            factors.cofactors(&mut nudged);
            return out.iter_mut().zip(nudged).for_each(|(to, entry)| *to = T::of(entry));
        }
        nudge = (2.0 * nudge).max(f64::MIN_POSITIVE);
    }
}
