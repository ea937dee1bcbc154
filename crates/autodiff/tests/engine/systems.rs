//! Linear systems that are large enough to be factored in several panels.

use tapegrad_autodiff::{Tape, Tensor, with_threads};

use crate::support::{assert_within, random};

const SIZES: [usize; 4] = [95, 96, 97, 301];

#[test]
fn a_solution_satisfies_its_system_with_the_same_bits_on_any_threads() {
    for n in SIZES {
        let (a, b) = (random(&[n, n], n as u64), random(&[n, 3], 0));
        let solve = || Tape::new().input(&a).solve(&b).value();
        let x = with_threads(1, solve);
        assert_within(1e-9, &Tape::new().input(&a).matmul(&x).value(), &b);
        assert_eq!(with_threads(3, solve), x);
    }
}

#[test]
fn a_determinant_changes_sign_with_each_exchange_of_rows() {
    for n in SIZES {
        // A triangle with this diagonal, whose rows are turned round by `shift`.
        let diagonal = |row: usize| 1.0 + row as f64 / 500.0;
        let noise = random(&[n, n], 1).to_vec();
        for shift in [0, 1, 50, 94] {
            let entry = |i: usize| match ((i / n + shift) % n, i % n) {
                (row, col) if row == col => diagonal(row),
                (row, col) => f64::from(row < col) * 0.05 * noise[i],
            };
            let sign = (-1_f64).powi((shift * (n - 1)) as i32);
            let expected = Tensor::scalar(sign * (0..n).map(diagonal).product::<f64>());
            let found = Tape::new().input(&Tensor::from_fn([n, n], entry)).det().value();
            assert_within(1e-10, &found, &expected);
        }
    }
}

#[test]
fn a_zero_pivot_in_any_panel_gives_a_determinant_of_zero() {
    for row in [0, 150, 300] {
        let mut a = random(&[301, 301], 2);
        a.values_mut()[row * 301..][..301].fill(0.0);
        assert_eq!(Tape::new().input(&a).det().item(), 0.0);
    }
}
