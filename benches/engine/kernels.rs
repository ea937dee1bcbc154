//! Single ops, each as a plan of its own, so the times include recording and dispatch.

use criterion::{BenchmarkId, Criterion, Throughput};
use gemm::Parallelism;
use tapegrad::prelude::*;

/// `[m, k]` by `[k, n]`.
const PRODUCTS: [(&str, [usize; 3]); 8] = [
    ("large", [1024, 1024, 1024]),
    ("large", [256, 784, 1024]),
    ("thin", [5000, 400, 25]),
    ("thin", [25, 5000, 400]),
    ("thin", [1, 400, 25]),
    ("small", [64, 128, 10]),
    ("small", [200, 30, 20]),
    ("small", [4, 4, 4]),
];

/// Ours beside the `gemm` crate, on all threads. The throughput is in FLOPs.
pub fn matmul(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("matmul");
    for (kind, [m, k, n]) in PRODUCTS {
        let rng = &mut seeded(0);
        let (a, b) = (Tensor::<f32>::randn([m, k], rng), Tensor::randn([k, n], rng));
        let (mut runner, mut theirs) = (Runner::new(), vec![0.0; m * n]);
        let (left, right) = (a.to_vec(), b.to_vec());

        with_gemm(&mut theirs, &left, &right, [m, k, n]);
        let ours = runner.eval(|tape| tape.input(&a).matmul(&b)).into_vec();
        let tolerance = 1e-4 * (k as f32).sqrt();
        assert!(ours.iter().zip(&theirs).all(|(x, y)| (x - y).abs() < tolerance), "they differ");

        let id = |name| BenchmarkId::new(name, format!("{kind} {m}x{k}x{n}"));
        group.throughput(Throughput::Elements((2 * m * k * n) as u64));
        group.bench_function(id("tapegrad"), |bencher| {
            bencher.iter(|| runner.run(|tape| tape.input(&a).matmul(&b)).value().len())
        });
        group.bench_function(id("gemm"), |bencher| {
            bencher.iter(|| with_gemm(&mut theirs, &left, &right, [m, k, n]))
        });
    }
}

#[allow(unsafe_code, reason = "the gemm crate has no safe entry point")]
fn with_gemm(out: &mut [f32], a: &[f32], b: &[f32], [m, k, n]: [usize; 3]) {
    assert_eq!([out.len(), a.len(), b.len()], [m * n, m * k, k * n]);
    let (out, a, b) = (out.as_mut_ptr(), a.as_ptr(), b.as_ptr());
    let (a_row, b_row, threads) = (k as isize, n as isize, Parallelism::Rayon(0));
    // SAFETY: the matrices are dense, row by row, of the lengths just checked, and `out` is apart.
    unsafe {
        gemm::gemm(
            m, n, k, out, 1, b_row, false, a, 1, a_row, b, 1, b_row, 0.0, 1.0, false, false, false,
            threads,
        );
    }
}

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
