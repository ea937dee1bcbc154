//! The gradients of one batch in `f64`, from autodiff and from the delta rule written out.

use criterion::{BenchmarkId, Criterion};
use tapegrad::gradcheck::hand::delta_rule;
use tapegrad::prelude::*;

pub fn gradients(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("gradients");
    for (widths @ [first, hidden, classes], rows) in [([2, 4, 2], 4), ([400, 25, 10], 100)] {
        let rng = &mut seeded(0);
        let model = Mlp::<f64>::new(widths, Activation::Sigmoid, rng);
        let inputs = Tensor::randn([rows, first], rng);
        let labels: Vec<usize> = (0..rows).map(|row| row % classes).collect();
        let objective = Objective::CrossEntropy(&labels);

        let id = |name| BenchmarkId::new(name, format!("{first}-{hidden}-{classes}:{rows}"));
        group.bench_function(id("by hand"), |bencher| {
            bencher.iter(|| delta_rule(&model, &inputs, objective, 0.0))
        });
        for (name, mut runner) in [("direct", Runner::direct()), ("plan", Runner::new())] {
            group.bench_function(id(name), |bencher| {
                bencher.iter(|| {
                    let results = runner
                        .differentiate(|tape| objective.cost(model.forward(tape.input(&inputs))));
                    results.gradients().len()
                })
            });
        }
    }
}
