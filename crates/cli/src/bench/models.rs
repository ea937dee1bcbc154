//! `MODEL:BATCH`: whole architectures, built from the public layers and trained by Adam.

use std::f64::consts::PI;

use anyhow::Result;
use tapegrad::Benchmark;
use tapegrad::prelude::*;

use super::workload::{BATCHES, RATE, Setup, Size, choice, count, labels, mlp};

const IMAGE: [usize; 3] = [1, 28, 28];
const CLASSES: usize = 10;
const TOKENS: usize = 65;
const CONTEXT: usize = 64;
const WIDTH: usize = 64;
const TIME_STEPS: usize = 100;
const FEATURES: usize = 8;
const VISCOSITY: f64 = 0.01 / PI;

#[derive(Clone, Copy)]
enum Model {
    LeNet,
    ConvNet,
    Gpt,
    Lstm,
    Pinn,
}

pub struct ModelWorkload {
    model: Model,
    batch: usize,
}

impl ModelWorkload {
    pub fn parse(model: &str, batch: &str) -> Result<Self> {
        let models = [
            ("lenet", Model::LeNet),
            ("convnet", Model::ConvNet),
            ("gpt", Model::Gpt),
            ("lstm", Model::Lstm),
            ("pinn", Model::Pinn),
        ];
        Ok(Self { model: choice("the model", model, &models)?, batch: count("the batch", batch)? })
    }

    pub fn size(&self) -> Size {
        let (values, flops) = match self.model {
            Model::LeNet => (4e4, 1.5e6),
            Model::ConvNet => (2e5, 6e6),
            Model::Gpt => (6e5, 4.6e7),
            Model::Lstm => (3e5, 1.1e7),
            Model::Pinn => (3e3, 5e4),
        };
        Size { values: values * self.batch as f64, flops: flops * self.batch as f64 }
    }

    pub fn measure<T: Float>(&self, setup: Setup) -> Result<Benchmark, TrainError> {
        let (trainer, rng, batch) = (setup.trainer(Adam::new(RATE)), &mut seeded(0), self.batch);
        match self.model {
            Model::LeNet => classify(trainer, lenet::<T>(rng), batch, rng),
            Model::ConvNet => classify(trainer, convnet::<T>(rng), batch, rng),
            Model::Gpt => {
                let [tokens, next] = [(); 2].map(|()| classes(TOKENS, batch * CONTEXT, rng));
                trainer.benchmark(Gpt::new(rng), |model, tape, step| {
                    let tokens = tape.indices(&tokens[step % BATCHES], [batch, CONTEXT]);
                    model.forward(tokens).cross_entropy(&next[step % BATCHES])
                })
            }
            Model::Lstm => {
                let series = normal(&[batch, TIME_STEPS, FEATURES], rng);
                let targets = normal(&[batch, 1], rng);
                let model = (Lstm::new(FEATURES, WIDTH, rng), Linear::new(WIDTH, 1, rng));
                trainer.benchmark(model, |(lstm, head), tape, step| {
                    let last = lstm.last(tape.input(&series[step % BATCHES]));
                    head.forward(last).mse(&targets[step % BATCHES])
                })
            }
            Model::Pinn => {
                let (points, targets) = (normal(&[batch, 2], rng), normal(&[batch], rng));
                let model = mlp(&[2, 32, 32, 32, 1], Activation::Tanh, rng);
                trainer.benchmark(model, |model, tape, step| {
                    let points = tape.input(&points[step % BATCHES]);
                    burgers_residual(model, points).mse(&targets[step % BATCHES])
                })
            }
        }
    }
}

fn normal<T: Float>(shape: &[usize], rng: &mut Rng) -> [Tensor<T>; BATCHES] {
    [(); BATCHES].map(|()| Tensor::randn(shape, rng))
}

fn classes(limit: usize, len: usize, rng: &mut Rng) -> [Vec<usize>; BATCHES] {
    [(); BATCHES].map(|()| labels(limit, len, rng))
}

fn classify<T: Float>(
    trainer: Trainer<T>,
    model: Sequential<T>,
    batch: usize,
    rng: &mut Rng,
) -> Result<Benchmark, TrainError> {
    let images = normal(&[&[batch], &IMAGE[..]].concat(), rng);
    let labels = classes(CLASSES, batch, rng);
    trainer.benchmark(model, |model, tape, step| {
        model.forward(tape.input(&images[step % BATCHES])).cross_entropy(&labels[step % BATCHES])
    })
}

fn lenet<T: Float>(rng: &mut Rng) -> Sequential<T> {
    let mut stage = |inputs, outputs| {
        (Conv2d::new(inputs, outputs, 5, rng), Activation::Relu, MaxPool2d::new(2))
    };
    let features = Sequential::new().then(stage(1, 6)).then(stage(6, 16));
    features.then(Flatten).then(mlp(&[256, 120, 84, CLASSES], Activation::Relu, rng))
}

fn convnet<T: Float>(rng: &mut Rng) -> Sequential<T> {
    let mut stage = |inputs, outputs| {
        let conv = Conv2d::new(inputs, outputs, 3, rng).padding(1).without_bias();
        (conv, BatchNorm::new(outputs), Activation::Relu, MaxPool2d::new(2))
    };
    let features = Sequential::new().then(stage(1, 16)).then(stage(16, 32));
    features.then(Flatten).then(Linear::new(32 * 7 * 7, CLASSES, rng))
}

#[derive(Clone, Module)]
struct Gpt<T: Float> {
    tokens: Embedding<T>,
    places: Embedding<T>,
    body: ([TransformerBlock<T>; 2], LayerNorm<T>, Linear<T>),
}

impl<T: Float> Gpt<T> {
    fn new(rng: &mut Rng) -> Self {
        let block = |()| {
            TransformerBlock::pre_norm(WIDTH, 4, 4 * WIDTH, Activation::GeluTanh, rng).causal()
        };
        Self {
            body: ([(); 2].map(block), LayerNorm::new(WIDTH), Linear::new(WIDTH, TOKENS, rng)),
            tokens: Embedding::new(TOKENS, WIDTH, rng),
            places: Embedding::new(CONTEXT, WIDTH, rng),
        }
    }
}

impl<T: Float> Layer<T> for Gpt<T> {
    fn forward<'t>(&self, tokens: Var<'t, T>) -> Var<'t, T> {
        self.body.forward(self.tokens.forward(tokens) + &self.places.weight)
    }
}

/// `u_t + u·u_x - ν·u_xx` at points `(x, t)`.
fn burgers_residual<'t, T: Float>(model: &Mlp<T>, points: Var<'t, T>) -> Var<'t, T> {
    let u = model.forward(points).squeeze(1);
    // Points do not affect each other, so the gradient of the sum holds each one's derivatives.
    let slopes = u.sum().grad(points);
    let (u_x, u_t) = (slopes.at(1, 0), slopes.at(1, 1));
    let u_xx = u_x.sum().grad(points).at(1, 0);
    u_t + u * u_x - u_xx * VISCOSITY
}
