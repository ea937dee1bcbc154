//! Whether speed depends on using `Mlp`. The throughput is in the FLOPs of the matrix products.

use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, Criterion, Throughput};
use tapegrad::prelude::*;

const CLASSES: usize = 10;

/// An `Mlp` from plain ops, with its weights as `[inputs, outputs]`.
#[derive(Module)]
struct ByHand {
    weights: Vec<Param>,
    biases: Vec<Param>,
}

impl ByHand {
    fn like(mlp: &Mlp) -> Self {
        let weights = mlp.layers.iter().map(|layer| layer.weight.value().transpose(0, 1));
        Self {
            weights: weights.map(|weight| Param::new(weight.contiguous())).collect(),
            biases: mlp.layers.iter().flat_map(|layer| layer.bias.clone()).collect(),
        }
    }
}

impl Layer for ByHand {
    fn forward<'t>(&self, x: Var<'t>) -> Var<'t> {
        let (w, b) = (&self.weights, &self.biases);
        let h = (x.matmul(&w[0]) + &b[0]).relu();
        let h = (h.matmul(&w[1]) + &b[1]).relu();
        let h = (h.matmul(&w[2]) + &b[2]).relu();
        h.matmul(&w[3]) + &b[3]
    }
}

/// The same four products, with a gate and a skip connection.
#[derive(Module)]
struct Gated {
    layers: Vec<Linear>,
}

impl Layer for Gated {
    fn forward<'t>(&self, x: Var<'t>) -> Var<'t> {
        let [first, gate, value, last] = &self.layers[..] else { unreachable!("there are four") };
        let h = first.forward(x).relu();
        last.forward(h + gate.forward(h).sigmoid() * value.forward(h))
    }
}

pub fn per_flop(criterion: &mut Criterion) {
    for (inputs, width, rows) in [(30, 32, 200), (64, 128, 256), (32, 64, 5000)] {
        let rng = &mut seeded(0);
        let mlp = Mlp::new([inputs, width, width, width, CLASSES], Activation::Relu, rng);
        let labels = (0..rows).map(|row| row % CLASSES).collect();
        let data = Dataset::new(Tensor::randn([rows, inputs], rng), labels);
        let group = &mut criterion.benchmark_group(format!("per flop/{width} wide, {rows} rows"));
        train(group, "mlp", mlp.clone(), &data);
        train(group, "by hand", ByHand::like(&mlp), &data);
        train(group, "gated", Gated { layers: mlp.layers }, &data);
    }
}

fn train<M: Layer>(
    group: &mut BenchmarkGroup<'_, WallTime>,
    name: &str,
    mut model: M,
    data: &Dataset,
) {
    let mut step = |trainer: &mut Trainer| {
        let loss = trainer.step(&mut model, |model, tape| {
            model.forward(tape.input(data.inputs())).cross_entropy(data.labels())
        });
        loss.expect("the loss is finite")
    };
    let mut trainer = Trainer::new(Adam::new(1e-4));
    step(&mut trainer);
    let cost = trainer.runner().cost().expect("the step compiled a plan");
    group.throughput(Throughput::Elements(cost.flops as u64));
    group.bench_function(name, |bencher| bencher.iter(|| step(&mut trainer)));
}
