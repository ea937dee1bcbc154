//! Gaussian elimination with partial pivoting, a panel of columns at a time. faer does the
//! arithmetic with its own threads off. Tasks follow from the size alone, so no bit depends on how
//! many threads take them.

use std::sync::Mutex;

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::lu::partial_pivoting::factor::{lu_in_place, lu_in_place_scratch};
use faer::linalg::matmul::matmul;
use faer::linalg::triangular_solve::solve_unit_lower_triangular_in_place;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::traits::RealField;
use faer::{Accum, MatMut, MatRef, Par};
use tapegrad_kernels::{Float, threads};

/// How many columns are factored together.
const PANEL: usize = 96;

/// The row exchanges of one panel, counted from its first row.
#[derive(Default)]
struct Exchanges {
    /// Each row that has changed, with the one that it came from.
    moves: Vec<(usize, usize)>,
    swaps: usize,
}

impl Exchanges {
    /// Replaces a tall matrix with its factors.
    fn factor<T: RealField>(panel: MatMut<'_, T>) -> Self {
        let (rows, cols) = panel.shape();
        let (mut sources, mut inverse) = (vec![0_usize; rows], vec![0_usize; rows]);
        let scratch = lu_in_place_scratch::<usize, T>(rows, cols, Par::Seq, Default::default());
        let (info, _) = lu_in_place(
            panel,
            &mut sources,
            &mut inverse,
            Par::Seq,
            MemStack::new(&mut MemBuffer::new(scratch)),
            Default::default(),
        );
        let moves = sources.into_iter().enumerate().filter(|(to, from)| to != from).collect();
        Self { moves, swaps: info.transposition_count }
    }

    fn apply<T: Copy>(&self, mut matrix: MatMut<'_, T>) {
        let mut moved = Vec::new();
        for mut column in matrix.rb_mut().col_iter_mut() {
            moved.extend(self.moves.iter().map(|&(to, from)| (to, column[from])));
            moved.drain(..).for_each(|(to, value)| column[to] = value);
        }
    }
}

/// Replaces a square matrix with both of its triangular factors. It returns the row that each has
/// come from, and the number of swaps that this took.
pub(super) fn eliminate<T: Float + RealField>(mut matrix: MatMut<'_, T>) -> (Vec<usize>, usize) {
    let n = matrix.nrows();
    let (mut order, mut swaps) = (Vec::from_iter(0..n), 0);
    let mut exchanges = Exchanges::factor(matrix.rb_mut().get_mut(.., ..PANEL.min(n)));
    for start in (0..n).step_by(PANEL) {
        let (left, rest) = matrix.rb_mut().get_mut(start.., ..).split_at_col_mut(start);
        let (panel, right) = rest.split_at_col_mut(PANEL.min(n - start));
        exchanges.apply(MatMut::from_column_major_slice_mut(&mut order[start..], n - start, 1));
        for_columns(left, 2 * PANEL, |_, part| exchanges.apply(part));
        // The next panel is factored while other threads still clear this one.
        let next = Mutex::default();
        for_columns(right, PANEL, |number, mut part| {
            exchanges.apply(part.rb_mut());
            let rest = clear(panel.rb(), part);
            if number == 0 {
                *next.lock().expect("it has one task") = Exchanges::factor(rest);
            }
        });
        swaps += exchanges.swaps;
        exchanges = next.into_inner().expect("no task has panicked");
    }
    (order, swaps)
}

/// Makes the first rows of `columns` a part of the upper factor, and returns what is left below.
fn clear<'a, T: Float + RealField>(panel: MatRef<'_, T>, columns: MatMut<'a, T>) -> MatMut<'a, T> {
    let (triangle, multipliers) = panel.split_at_row(panel.ncols());
    let (mut upper, mut rest) = columns.split_at_row_mut(panel.ncols());
    solve_unit_lower_triangular_in_place(triangle, upper.rb_mut(), Par::Seq);
    matmul(rest.rb_mut(), Accum::Add, multipliers, upper.rb(), T::of(-1.0), Par::Seq);
    rest
}

/// Has threads call `work` on each `width` columns of `matrix`, with the number of that part.
pub(super) fn for_columns<T: Send + Sync>(
    mut matrix: MatMut<'_, T>,
    width: usize,
    work: impl Fn(usize, MatMut<'_, T>) + Sync,
) {
    let mut parts = Vec::new();
    while let columns @ 1.. = matrix.ncols().min(width) {
        let (part, others) = matrix.split_at_col_mut(columns);
        parts.push(Mutex::new(part));
        matrix = others;
    }
    threads::for_each(parts.len(), &|task| {
        work(task, parts[task].lock().expect("each part has one task").rb_mut());
    });
}
