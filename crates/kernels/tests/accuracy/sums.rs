//! Long sums in `f32`, where adding in order would stall.

use tapegrad_kernels::{Fold, Kind};

use crate::execute;

const TERMS: usize = 10_000_000;

#[test]
fn ten_million_terms_keep_six_digits() {
    // Terms of one sign and nearly one size round the same way, which is the worst case.
    let period: Vec<f32> = (0..1000).map(|i| 0.1 + (i % 7) as f32 * 1e-3).collect();
    let values = period.repeat(TERMS / period.len());
    // The number of sums, and the strides between sums and between terms.
    let layouts = [
        ("whole", 1, 0, 1),
        ("rows", 2, TERMS / 2, 1),
        ("2 columns", 2, 1, 2),
        ("40 columns", 40, 1, 40),
    ];
    for (name, count, across, along) in layouts {
        let (mut sums, len) = (vec![0.0; count], TERMS / count);
        execute(
            Kind::Reduce(Fold::Sum),
            &[count, len],
            &[&[1, 0], &[across, along]],
            &mut sums,
            &[&values],
        );
        for (i, &sum) in sums.iter().enumerate() {
            // Each sum goes through the period a whole number of times.
            let once = (0..period.len()).map(|term| f64::from(values[i * across + term * along]));
            let exact = once.sum::<f64>() * (len / period.len()) as f64;
            assert!((f64::from(sum) / exact - 1.0).abs() < 1e-6, "{name}: {sum} is not {exact}");
        }
    }
}
