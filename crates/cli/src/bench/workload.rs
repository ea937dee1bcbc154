//! The kinds of workload, and the rules that they share.

use anyhow::{Result, anyhow, bail, ensure};
use tapegrad::prelude::*;
use tapegrad::{Benchmark, Optimizer};

use super::mlp::MlpWorkload;
use super::models::ModelWorkload;

/// The learning rate of every workload.
pub const RATE: f64 = 1e-4;
/// How many batches of random data a workload cycles through.
pub const BATCHES: usize = 8;

const MAX_BYTES: f64 = 4e9;
const MAX_FLOPS: f64 = 2e12;

/// What runs when no workload is named.
pub const TABLE: &[&str] = &[
    "2-4-1:tanh:mse:sgd:4",
    "30-20-10-1:relu:bce:adam:200",
    "400-25-10:sigmoid:bce:sgd:1",
    "400-25-10:sigmoid:bce:sgd:5000",
    "4-32-16-4:tanh:mse:adam:10000",
    "784-128-10:relu:ce:adam:64",
    "784-1024-1024-10:relu:ce:adam:256",
    "lenet:64",
    "gpt:16",
    "pinn:1024",
];

/// A model, its loss and its data. A new kind is a variant, with an arm in each method.
pub enum Workload {
    Mlp(MlpWorkload),
    Model(ModelWorkload),
}

/// Roughly what a workload needs, in floats so that no size overflows.
pub struct Size {
    /// The numbers in memory at once.
    pub values: f64,
    /// The operations in a step.
    pub flops: f64,
}

/// The options that apply to every workload.
#[derive(Clone, Copy)]
pub struct Setup {
    pub direct: bool,
}

impl Setup {
    pub fn trainer<T: Float>(self, optimizer: impl Into<Optimizer>) -> Trainer<T> {
        let trainer = Trainer::new(optimizer);
        if self.direct { trainer.direct() } else { trainer }
    }
}

impl Workload {
    /// Reads the notation, and refuses what would be too large in `T`.
    pub fn parse<T: Float>(name: &str) -> Result<Self> {
        let workload = match name.split(':').collect::<Vec<_>>()[..] {
            [widths, activation, loss, optimizer, batch] => {
                Self::Mlp(MlpWorkload::parse(widths, activation, loss, optimizer, batch)?)
            }
            [model, batch] => Self::Model(ModelWorkload::parse(model, batch)?),
            _ => bail!(
                "expected WIDTHS:ACTIVATION:LOSS:OPTIMIZER:BATCH, such as 784-128-10:relu:ce:adam:64, \
                 or MODEL:BATCH, such as lenet:64"
            ),
        };
        let Size { values, flops } = workload.size();
        let bytes = values * size_of::<T>() as f64;
        ensure!(
            bytes <= MAX_BYTES,
            "it needs about {:.1} GB, and the limit is {} GB",
            bytes / 1e9,
            MAX_BYTES / 1e9
        );
        ensure!(
            flops <= MAX_FLOPS,
            "a step takes about {flops:.1e} operations, and the limit is {MAX_FLOPS:e}"
        );
        Ok(workload)
    }

    fn size(&self) -> Size {
        match self {
            Self::Mlp(mlp) => mlp.size(),
            Self::Model(model) => model.size(),
        }
    }

    pub fn measure<T: Float>(&self, setup: Setup) -> Result<Benchmark, TrainError> {
        match self {
            Self::Mlp(mlp) => mlp.measure::<T>(setup),
            Self::Model(model) => model.measure::<T>(setup),
        }
    }
}

/// A network that starts as PyTorch's would.
pub fn mlp<T: Float>(widths: &[usize], activation: Activation, rng: &mut Rng) -> Mlp<T> {
    let layers = widths.array_windows().map(|&[from, to]| Linear::new(from, to, rng));
    Mlp { layers: layers.collect(), activation }
}

/// `len` random whole numbers below `limit`.
pub fn labels(limit: usize, len: usize, rng: &mut Rng) -> Vec<usize> {
    let drawn = Tensor::<f64>::uniform([len], 0.0, limit as f64, rng);
    drawn.values().iter().map(|&x| (x as usize).min(limit - 1)).collect()
}

/// A count of one or more, such as a width or a batch size.
pub fn count(what: &str, text: &str) -> Result<usize> {
    let count = text.parse::<u32>().ok().filter(|&count| count > 0);
    let error = || anyhow!("{what} must be a whole number from 1 to {}, not `{text}`", u32::MAX);
    Ok(count.ok_or_else(error)? as usize)
}

/// The option that `text` names.
pub fn choice<V: Copy>(what: &str, text: &str, options: &[(&str, V)]) -> Result<V> {
    let names: Vec<&str> = options.iter().map(|option| option.0).collect();
    let chosen = options.iter().find(|option| option.0.eq_ignore_ascii_case(text));
    Ok(chosen.ok_or_else(|| anyhow!("{what} must be one of {}, not `{text}`", names.join(", ")))?.1)
}
