//! The rows of linear algebra.

use super::plain::{Array, at, build, sum};
use super::{Row, Shapes, row};
use crate::{Float, Tensor};

const SQUARES: &[Shapes] = &[&[&[2, 3, 3]], &[&[1, 1, 1]], &[&[0, 2, 2]], &[&[2, 0, 0]]];

/// Keeps the matrices far from singular, with pivots off the diagonal.
fn shift<T: Float>(n: usize) -> Tensor<T> {
    build(&[n, n], |i| 5.0 * f64::from((i[0] + 1) % n == i[1])).cast()
}

/// The determinant of some rows and columns of one of the shifted matrices, by Laplace's expansion.
fn minor(a: &Array, matrix: usize, rows: &[usize], columns: &[usize]) -> f64 {
    let [row, rest @ ..] = rows else { return 1.0 };
    sum(columns.len(), |j| {
        let entry = at(a, &[matrix, *row, columns[j]])
            + 5.0 * f64::from((row + 1) % a.shape()[1] == columns[j]);
        (-1_f64).powi(j as i32)
            * entry
            * minor(a, matrix, rest, &[&columns[..j], &columns[j + 1..]].concat())
    })
}

fn det(a: &Array, matrix: usize, without: [usize; 2]) -> f64 {
    let [rows, columns] =
        without.map(|skip| (0..a.shape()[1]).filter(|&i| i != skip).collect::<Vec<_>>());
    minor(a, matrix, &rows, &columns)
}

fn inverse(a: &Array) -> Array {
    build(a.shape(), |i| {
        (-1_f64).powi((i[1] + i[2]) as i32) * det(a, i[0], [i[2], i[1]])
            / det(a, i[0], [usize::MAX; 2])
    })
}

fn solve(a: &Array, b: &Array) -> Array {
    let inverse = inverse(a);
    build(&[2, 3, 2], |i| sum(3, |j| at(&inverse, &[i[0], i[1], j]) * at(b, &[i[0], j, i[2]])))
}

#[rustfmt::skip]
pub(super) fn rows() -> Vec<Row> {
    vec![
        row!(SQUARES, |a| (a + &shift(a.shape()[1])).det(),
            build(&a.shape()[..1], |i| det(a, i[0], [usize::MAX; 2]))),
        row!(SQUARES, |a| (-(a + &shift(a.shape()[1]))).ln_abs_det(),
            build(&a.shape()[..1], |i| det(a, i[0], [usize::MAX; 2]).abs().ln())),
        // This determinant is far below the least `f64`.
        row!(&[&[&[]]], |x| ((x - 20.0).exp() * &Tensor::eye(50)).ln_abs_det(),
            x.map(|x| 50.0 * (x - 20.0))),
        row!(&[&[&[1, 1]]], |a| a.det(),
            Tensor::scalar(a.item())).refusing(&[&[2, 3]], "det: the last two axes of [2, 3] are not a square matrix"),
        row!(SQUARES, |a| (a + &shift(a.shape()[1])).inverse(), inverse(a)),
        row!(&[&[&[2, 3, 3], &[2, 3, 2]], &[&[1, 3, 3], &[2, 3, 2]], &[&[2, 3, 3], &[3, 2]]],
            |a, b| (a + &shift(3)).solve(b), solve(a, b))
            .refusing(&[&[3, 3], &[2]], "solve: the shapes [3, 3] and [2] do not fit"),
    ]
}
