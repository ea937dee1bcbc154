//! One network recorded, trained directly, trained by plan, and predicting.

use criterion::{BenchmarkId, Criterion, Throughput};
use tapegrad::prelude::*;

const NETWORKS: [(&[usize], usize); 3] =
    [(&[2, 4, 1], 4), (&[30, 20, 10, 1], 200), (&[784, 128, 10], 64)];

struct Case {
    name: String,
    model: Mlp,
    inputs: Tensor,
    targets: Tensor,
}

impl Case {
    fn new((widths, rows): (&[usize], usize)) -> Self {
        let (rng, names) = (&mut seeded(0), widths.iter().map(usize::to_string));
        Self {
            name: format!("{}:{rows}", names.collect::<Vec<_>>().join("-")),
            model: Mlp::new(widths, Activation::Relu, rng),
            inputs: Tensor::randn([rows, widths[0]], rng),
            targets: Tensor::randn([rows, widths[widths.len() - 1]], rng),
        }
    }
}

/// Recording on a new tape, with no arithmetic. The throughput is in nodes.
pub fn recording(criterion: &mut Criterion) {
    let Case { model, inputs, targets, .. } = Case::new(NETWORKS[1]);
    let loss = |tape: &Tape| _ = model.forward(tape.input(&inputs)).mse(&targets);
    let chain = |tape: &Tape| {
        let (a, b) = (tape.scalar(0.9), tape.scalar(0.1));
        _ = (0..10_000).fold(tape.scalar(0.5), |y, _| (y * a + b).sin());
    };
    let mut group = criterion.benchmark_group("recording");
    for (name, record) in [("mlp", &loss as &dyn Fn(&Tape)), ("scalar chain", &chain)] {
        let nodes = || {
            let tape = Tape::new();
            record(&tape);
            tape.len()
        };
        group.throughput(Throughput::Elements(nodes() as u64));
        group.bench_function(name, |bencher| bencher.iter(nodes));
    }
}

/// A step one op at a time, a replayed step, and the first step, which compiles the plan.
pub fn steps(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("step");
    let new_trainer = || Trainer::new(Adam::new(1e-4));
    for Case { name, model, inputs, targets } in NETWORKS.map(Case::new) {
        let step = |trainer: &mut Trainer, model: &mut Mlp| {
            let loss =
                trainer.step(model, |it, tape| it.forward(tape.input(&inputs)).mse(&targets));
            loss.expect("the loss is finite")
        };
        for (mode, mut trainer) in [("direct", new_trainer().direct()), ("plan", new_trainer())] {
            let mut model = model.clone();
            group.bench_function(BenchmarkId::new(mode, &name), |bencher| {
                bencher.iter(|| step(&mut trainer, &mut model))
            });
        }
        let mut model = model;
        group.bench_function(BenchmarkId::new("first", &name), |bencher| {
            bencher.iter(|| step(&mut new_trainer(), &mut model))
        });
    }
}

/// `Layer::predict`. The throughput is in rows.
pub fn prediction(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("predict");
    let cases = [(NETWORKS[1].0, 1), (NETWORKS[1].0, 10_000), (NETWORKS[2].0, 1000)];
    for Case { name, model, inputs, .. } in cases.map(Case::new) {
        group.throughput(Throughput::Elements(inputs.shape()[0] as u64));
        group.bench_function(name, |bencher| bencher.iter(|| model.predict(&inputs)));
    }
}
