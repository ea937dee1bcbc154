//! Single ops, each as a plan of its own, so the times include recording and dispatch.

use criterion::{Criterion, Throughput};
use tapegrad::prelude::*;

/// Elementwise functions and reductions. The throughput is in elements.
pub fn vectors(criterion: &mut Criterion) {
    type Op = for<'t> fn(Var<'t>) -> Var<'t>;
    let ops: [(&str, Op); 7] = [
        ("add", |x| x + x),
        ("exp", |x| x.exp()),
        ("tanh", |x| x.tanh()),
        ("gelu", |x| x.gelu()),
        ("sum", |x| x.sum()),
        ("sum of columns", |x| x.sum_over(0)),
        ("softmax", |x| x.softmax(-1)),
    ];
    let mut group = criterion.benchmark_group("kernels");
    let x = Tensor::randn([256, 256], &mut seeded(0));
    group.throughput(Throughput::Elements(x.len() as u64));
    for (name, op) in ops {
        let mut runner = Runner::new();
        group.bench_function(name, |bencher| {
            bencher.iter(|| runner.run(|tape| op(tape.input(&x))).value().len())
        });
    }
}
