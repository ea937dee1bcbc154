//! `WIDTHS:ACTIVATION:LOSS:OPTIMIZER:BATCH`.

use anyhow::{Result, ensure};
use tapegrad::prelude::*;
use tapegrad::{Benchmark, Optimizer};

use super::workload::{BATCHES, RATE, Setup, Size, choice, count, labels, mlp};

#[derive(Clone, Copy)]
enum Loss {
    CrossEntropy,
    Binary,
    Squared,
}

pub struct MlpWorkload {
    widths: Vec<usize>,
    activation: Activation,
    loss: Loss,
    optimizer: Optimizer,
    batch: usize,
}

impl MlpWorkload {
    pub fn parse(
        widths: &str,
        activation: &str,
        loss: &str,
        optimizer: &str,
        batch: &str,
    ) -> Result<Self> {
        use Activation::{Relu, Sigmoid, Tanh};
        let widths = widths.split('-').map(|width| count("a width", width));
        let widths = widths.collect::<Result<Vec<_>>>()?;
        ensure!(widths.len() >= 2, "the widths need an input and an output, as in 784-10");
        let activations = [("relu", Relu), ("tanh", Tanh), ("sigmoid", Sigmoid)];
        let losses = [("ce", Loss::CrossEntropy), ("bce", Loss::Binary), ("mse", Loss::Squared)];
        let optimizers = [("sgd", Sgd::new(RATE).into()), ("adam", Adam::new(RATE).into())];
        Ok(Self {
            widths,
            activation: choice("the activation", activation, &activations)?,
            loss: choice("the loss", loss, &losses)?,
            optimizer: choice("the optimizer", optimizer, &optimizers)?,
            batch: count("the batch", batch)?,
        })
    }

    fn ends(&self) -> (usize, usize) {
        (self.widths[0], self.widths[self.widths.len() - 1])
    }

    pub fn size(&self) -> Size {
        let weights: f64 =
            self.widths.array_windows().map(|&[from, to]| from as f64 * to as f64).sum();
        let units: f64 = self.widths.iter().map(|&width| width as f64).sum();
        let (batch, (inputs, outputs)) = (self.batch as f64, self.ends());
        let data = BATCHES as f64 * (inputs as f64 + outputs as f64);
        // A weight has a gradient and two moments; a unit has a value and a gradient.
        Size { values: 4.0 * weights + batch * (data + 2.0 * units), flops: 6.0 * batch * weights }
    }

    pub fn measure<T: Float>(&self, setup: Setup) -> Result<Benchmark, TrainError> {
        let (rng, (first, last)) = (&mut seeded(0), self.ends());
        let model = mlp::<T>(&self.widths, self.activation, rng);
        let inputs = [(); BATCHES].map(|()| Tensor::randn([self.batch, first], rng));
        let (mut classes, mut targets) = (Vec::new(), Vec::new());
        for _ in 0..BATCHES {
            match self.loss {
                Loss::CrossEntropy => classes.push(labels(last, self.batch, rng)),
                Loss::Binary | Loss::Squared => {
                    let bits = labels(2, self.batch * last, rng);
                    targets.push(Tensor::from_fn([self.batch, last], |i| T::of(bits[i] as f64)));
                }
            }
        }
        setup.trainer(self.optimizer).benchmark(model, |model, tape, step| {
            let batch = step % BATCHES;
            let logits = model.forward(tape.input(&inputs[batch]));
            match self.loss {
                Loss::CrossEntropy => logits.cross_entropy(&classes[batch]),
                Loss::Binary => logits.bce_with_logits(&targets[batch]),
                Loss::Squared => logits.mse(&targets[batch]),
            }
        })
    }
}
