//! Transposes of every small shape, since each range of sizes has a routine of its own.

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
