//! The criterion benchmarks. `cargo bench --bench engine -- NAME` runs those that match.

mod by_hand;
mod fit;
mod kernels;
mod networks;
mod runs;

use std::time::Duration;

use criterion::Criterion;

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(100))
        .measurement_time(Duration::from_millis(400))
        .sample_size(10)
        .nresamples(2000)
        .configure_from_args();
    kernels::vectors(&mut criterion);
    runs::recording(&mut criterion);
    runs::steps(&mut criterion);
    runs::prediction(&mut criterion);
    networks::per_flop(&mut criterion);
    by_hand::gradients(&mut criterion);
    fit::breast_cancer(&mut criterion);
    criterion.final_summary();
}
