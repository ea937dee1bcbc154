//! Transposes and maps of every small shape, since each range of sizes has a routine of its own.

use tapegrad_kernels::math::Binary;
use tapegrad_kernels::{Float, Formula, Kind};

use crate::execute;

fn transposes<T: Float>() {
    for (rows, cols, gap) in (1..36).flat_map(|a| (1..36).flat_map(move |b| [(a, b, 0), (a, b, 1)]))
    {
        let (from_pitch, to_pitch) = (rows + gap, cols + gap);
        let source: Vec<_> = (0..cols * from_pitch).map(|i| T::of(i as f64)).collect();
        let mut copy = vec![-T::one(); rows * to_pitch];
        let strides = [&[to_pitch, 1][..], &[1, from_pitch]];
        execute(Kind::Map(Formula::Copy), &[rows, cols], &strides, &mut copy, &[&source]);
        for (i, &found) in copy.iter().enumerate() {
            let (row, col) = (i / to_pitch, i % to_pitch);
            let expected = if col < cols { source[col * from_pitch + row] } else { -T::one() };
            assert!(found == expected, "[{row}, {col}] of {rows} by {cols} with a gap of {gap}");
        }
    }
}

#[test]
fn transposes_move_every_number_and_nothing_else() {
    transposes::<f32>();
    transposes::<f64>();
}

/// Rows of exactly one vector take a route of their own, unless a source is constant along each.
fn short_rows<T: Float>() {
    let sources = [[20, 1], [0, 1], [3, 0], [0, 0]];
    for (rows, cols) in (1..6).flat_map(|rows| (1..18).map(move |cols| (rows, cols))) {
        for strides @ [by_row, by_col] in sources {
            let source: Vec<_> = (0..rows * 20).map(|i| T::of(i as f64)).collect();
            let mut out = vec![-T::one(); rows * 19];
            let (kind, all) = (Formula::Binary(Binary::Mul), [&[19, 1][..], &[20, 1], &strides]);
            execute(Kind::Map(kind), &[rows, cols], &all, &mut out, &[&source, &source]);
            for (i, &found) in out.iter().enumerate() {
                let (row, col) = (i / 19, i % 19);
                let product = (row * 20 + col) * (row * by_row + col * by_col);
                let expected = if col < cols { T::of(product as f64) } else { -T::one() };
                assert!(found == expected, "[{row}, {col}] of {rows} by {cols} at {strides:?}");
            }
        }
    }
}

#[test]
fn maps_over_short_rows_leave_the_gaps_alone() {
    short_rows::<f32>();
    short_rows::<f64>();
}
