//! Times the transforms on a 64-32-10 network, and a scalar graph of a million nodes.
//! `benches/peers/python/derivatives.py` times the same transforms in jitted JAX.
//!
//! Each line ends in the sum of squares of the results, which the two sides must share.

use std::hint::black_box;
use std::time::Instant;

use tapegrad::prelude::*;

const ROWS: usize = 256;

/// The median seconds of one call, over seven blocks of about 50 ms.
fn seconds(mut call: impl FnMut()) -> f64 {
    let mut block = || {
        let (start, mut calls) = (Instant::now(), 0);
        while start.elapsed().as_millis() < 50 {
            call();
            calls += 1;
        }
        start.elapsed().as_secs_f64() / f64::from(calls)
    };
    block();
    let mut times: [f64; 7] = std::array::from_fn(|_| block());
    times.sort_by(f64::total_cmp);
    times[3]
}

/// Numbers that any language can make again.
fn wave(shape: &[usize], scale: f64) -> Tensor {
    Tensor::from_fn(shape, |i| (scale * ((i * i) as f64).sin()) as f32)
}

fn logits<'t>([w1, b1, w2, b2]: &[Param; 4], x: Var<'t>) -> Var<'t> {
    (x.linear(w1) + b1).tanh().linear(w2) + b2
}

/// Times a whole run: recording, matching the plan and running it.
fn report(name: &str, record: impl for<'t> Fn(&'t Tape) -> Vec<Var<'t>>) {
    if std::env::args().skip(1).any(|word| !word.starts_with('-') && !name.contains(&word)) {
        return;
    }
    let (mut runner, run) = (Runner::new(), |runner: &mut Runner| {
        black_box(runner.run(|tape| {
            record(tape).into_iter().for_each(|result| tape.output(result));
            tape.scalar(0.0)
        }));
    });
    let microseconds = 1e6 * seconds(|| run(&mut runner));
    let numbers = runner.results().outputs().iter().flat_map(Tensor::to_vec);
    let check: f64 = numbers.map(|x| f64::from(x).powi(2)).sum();
    println!("{name:<24}{microseconds:>9.1} µs   {check:.4e}");
}

fn transforms() {
    let shapes: [&[usize]; 4] = [&[32, 64], &[32], &[10, 32], &[10]];
    let params = shapes.map(|shape| Param::new(wave(shape, 0.2)));
    let (by, vectors) = (params.each_ref(), shapes.map(|shape| wave(shape, 1.0)));
    let (xs, labels) = (wave(&[ROWS, 64], 1.0), Vec::from_iter((0..ROWS).map(|row| row % 10)));
    let first = xs.narrow(0, 0, 1).reshape([64]);

    report("per-sample gradients", |tape| {
        per_sample_grads([tape.input(&xs), tape.one_hot(&labels, 10)], &by, |[x, label]| {
            -(logits(&params, x).log_softmax(0) * label).sum()
        })
    });
    report("jacobian, one row", |tape| vec![jacobian(|x| logits(&params, x))(tape.input(&first))]);
    report("jacobian, each row", |tape| {
        vec![vmap([tape.input(&xs)], |[x]| logits(&params, x).jacobian(x))]
    });
    report("hessian-vector product", |tape| {
        let along: [_; 4] = std::array::from_fn(|i| (by[i], &vectors[i]));
        logits(&params, tape.input(&xs)).cross_entropy(&labels).hvp(&along)
    });
}

/// Records, differentiates and reads it once, on memory that the process has not touched yet.
fn scalar_graph() {
    let (start, tape) = (Instant::now(), Tape::<f64>::new());
    let [x, a, b] = [0.5, 0.9, 0.1].map(|value| tape.scalar(value));
    let y = (0..1_000_000 / 3).fold(x, |y, _| (y * a + b).sin());
    let [_, da, _] = y.grads([x, a, b]).map(Var::item);
    let milliseconds = 1e3 * start.elapsed().as_secs_f64();
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap_or("unknown");
    println!("{:<24}{milliseconds:>9.1} ms   {da:.4e}   peak {}", "scalar graph", peak.trim());
}

fn main() {
    scalar_graph();
    transforms();
}
