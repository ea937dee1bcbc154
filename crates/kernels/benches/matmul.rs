//! Our matrix products beside those of the `gemm` crate, on all threads. The throughput is in FLOPs.

use std::time::Duration;

use criterion::{BenchmarkId, Criterion, Throughput};
use gemm::Parallelism;
use tapegrad_kernels::{Epilogue, Float, Instruction, Kind, Operand, Prepared};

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

fn prepare([m, k, n]: [usize; 3]) -> Box<dyn Prepared<f32>> {
    let operand = |(buffer, strides): (u32, [usize; 3])| Operand {
        buffer,
        offset: 0,
        strides: strides[..].into(),
        advance: 0,
    };
    f32::backend().prepare(&Instruction {
        kind: Kind::Contract { addend: false, epilogue: Epilogue::None, sparse: [false; 2] },
        extents: [m, k, n][..].into(),
        operands: (0..).zip([[n, 0, 1], [k, 1, 0], [0, n, 1]]).map(operand).collect(),
    })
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

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(100))
        .measurement_time(Duration::from_millis(400))
        .sample_size(10)
        .configure_from_args();
    let mut group = criterion.benchmark_group("matmul");
    for (kind, shape @ [m, k, n]) in PRODUCTS {
        // Small whole numbers add up exactly in any order.
        let [a, b] = [m * k, k * n].map(|len| Vec::from_iter((0..len).map(|i| (i % 7) as f32)));
        let (kernel, mut ours, mut theirs) = (prepare(shape), vec![0.0; m * n], vec![0.0; m * n]);
        kernel.run(&mut ours, &[&a, &b]);
        with_gemm(&mut theirs, &a, &b, shape);
        assert!(ours == theirs, "the products of {shape:?} differ");

        let id = |name| BenchmarkId::new(name, format!("{kind} {m}x{k}x{n}"));
        group.throughput(Throughput::Elements((2 * m * k * n) as u64));
        group.bench_function(id("tapegrad"), |it| it.iter(|| kernel.run(&mut ours, &[&a, &b])));
        group.bench_function(id("gemm"), |it| it.iter(|| with_gemm(&mut theirs, &a, &b, shape)));
    }
}
